"""Beside those who fine-tune: autrainer, and transformers."""

import json

from harness import HERE, Row, Timed, timed

from cases.training import zoo_run


def _autrainer(inputs, mode):
    done = timed(inputs.autrainer, HERE / "peers/autrainer_route.py", mode, inputs.esc10_table, inputs.fresh())
    return done, json.loads(done.output)


def _steps(inputs, variant):
    """The seconds of training for each clip."""
    done = timed(inputs.python, HERE / "throughput.py", variant)
    return Timed(float(done.output), done.peak_mib, "")


def race(inputs):
    ours, (theirs, folds) = zoo_run(inputs, "esc10", "backbone=resnet50"), _autrainer(inputs, "race")
    best = sum(max(fold["accuracies"]) for fold in folds) / len(folds)
    epochs = ", ".join(str(len(fold["accuracies"])) for fold in folds)
    note = f"Accuracy {100 * ours.output:.1f} against {100 * best:.1f}, after {epochs} epochs"
    yield Row.of("Reach 90% with ResNet-50", "Command", "ESC-10", ours, "autrainer", theirs, note)


def equal_settings(inputs):
    plain, augmented = _steps(inputs, "resnet50"), _steps(inputs, "resnet50 augmented")
    theirs = Timed(_autrainer(inputs, "equal")[1][0]["seconds_a_clip"], 0, "")
    yield Row.of("Fine-tune ResNet-50", "Python", "Each 5 s clip", plain, "autrainer", theirs)
    note = "The peer does not augment"
    yield Row.of("The same, with stretch and shift", "Python", "Each 5 s clip", augmented, "autrainer", theirs, note)


def ast(inputs):
    peers = {frames: _steps(inputs, f"transformers {frames}") for frames in (512, 1024)}
    for task, variant in (("Fine-tune AST", "ast"), ("The same, with Patchout 0.4", "ast patchout")):
        ours = _steps(inputs, variant)
        for frames, theirs in peers.items():
            note = f"The peer takes {theirs.peak_mib:,.0f} MiB"
            yield Row.of(task, "Python", "Each 4 s clip", ours, f"transformers, {frames:,} frames", theirs, note)
