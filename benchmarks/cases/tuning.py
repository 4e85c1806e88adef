"""Beside those who fine-tune: autrainer, and transformers."""

from harness import HERE, Row, Timed, timed


def _steps(inputs, variant):
    """The seconds of training for each clip."""
    done = timed(inputs.python, HERE / "throughput.py", variant)
    return Timed(float(done.output), done.peak_mib, "")


def resnet(inputs):
    done = timed(inputs.autrainer, HERE / "peers/autrainer_route.py", inputs.table("esc10"), inputs.fresh())
    theirs = Timed(float(done.output), 0, "")
    yield Row.of("Fine-tune ResNet-50", "Python", "Each 5 s clip", _steps(inputs, "resnet50"), "autrainer", theirs)
    augmented, note = _steps(inputs, "resnet50 augmented"), "The peer does not augment"
    yield Row.of("The same, with stretch and shift", "Python", "Each 5 s clip", augmented, "autrainer", theirs, note)


def ast(inputs):
    theirs = _steps(inputs, "transformers 512")
    for task, variant, same in (
        ("Fine-tune AST", "ast", "network"),
        ("The same, with Patchout 0.4", "ast patchout", "job"),
        ("The same, with a stride of 16", "ast stride", "job"),
    ):
        note = f"The peer takes {theirs.peak_mib:,.0f} MiB"
        yield Row.of(task, "Python", "Each 4 s clip", _steps(inputs, variant), "transformers", theirs, note, same)
