from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from sounds import RATE, noisy, write
from support import probabilities, scene, small_backbone, write_classes

from zoo import ZooError, evaluate, load_model, run
from zoo.config.recipe import read_grid
from zoo.inference.detector import frame_scores
from zoo.runner.plan import plan

QUICK = ["backbone=tiny", "split.folds=2"]


def frame_of(folder):
    paths = sorted(Path(folder).rglob("*.wav"))
    return pandas.DataFrame(
        {"path": paths, "label": [p.parent.name for p in paths], "speaker": [int(p.stem) % 4 for p in paths]}
    )


def test_a_dataframe_is_its_table_however_it_is_typed(clips):
    frame = frame_of("clips")
    frame.to_csv("t.csv", index=False)
    expected = probabilities(run("t.csv", QUICK))
    typed = (
        frame.astype({"label": "category", "speaker": "Int64"}).set_index("path").assign(start=np.nan, end=pandas.NA)
    )
    for number, given in enumerate(
        (frame, typed, {"data": {"path": frame.rename(columns={"label": "kind"}), "columns": {"label": "kind"}}})
    ):
        np.testing.assert_allclose(probabilities(run(given, QUICK, out=f"out{number}")), expected, atol=1e-5)
    frame.loc[5, "label"] = None
    with pytest.raises(ZooError, match=r"row 5: .* has no label"):
        run(frame, QUICK)
    with pytest.raises(ZooError, match=r"no column 'label'\. It has: path, speaker"):
        run(frame.drop(columns="label"), QUICK)


def test_sources_are_joined_and_their_groups_can_be_kept_apart(clips):
    write_classes(Path("more"), ["high", "bird"], 4, 0.5)
    for take in range(4):
        write(f"single/whistle/{take}.wav", noisy(7000, 0.5, take))
    frame_of("more").assign(fold=[1, 2] * 4).to_csv("more.csv", index=False)
    Path("r.yaml").write_text("data: [more.csv, {path: single/}]\nbackbone: tiny\n")
    [one] = plan(
        read_grid(
            "r.yaml",
            {
                "data": [frame_of("clips"), "more.csv", "single"],
                "data.infer_groups": False,
                "data.separate_groups": True,
            },
        )
    )
    assert (len(one.corpus.audio_info), len(set(one.corpus.group_ids)), len(one.corpus.dataset.labels)) == (36, 12, 5)
    assert "folds are made anew" in str(one.warnings[0])
    first = run("r.yaml", ["split.folds=2"])
    assert run(first.best_model.parent / "recipe.yaml", out=first.folder)[0]["metrics"] == first[0]["metrics"]


def test_a_source_without_a_split_is_all_trained_on(clips):
    frame_of(write_classes(Path("own"), seconds=0.5)).assign(split=["train", "test"] * 12).to_csv(
        "own.csv", index=False
    )
    [one] = plan(read_grid({"data": ["clips", "own.csv"], "backbone": "tiny"}))
    assert [(len(fold.train), len(fold.test)) for fold in one.protocol.folds] == [(36, 12)]


def test_results_and_predictions_are_tables(trained, detecting):
    model, paths = load_model(trained.best_model), pandas.Series([str(write("<b>.wav", noisy(300))), "absent.wav"])
    predictions, events = model.predict(paths), load_model(detecting.best_model).detect(scene([(1, 2, "low")], 9), RATE)
    frame = predictions.to_dataframe()
    assert (list(frame.path), frame.label[0], frame.p_high[0] > 0.5, "absent" in frame.error[1]) == (
        list(paths),
        "high",
        True,
        True,
    )
    assert "&lt;b&gt;" in predictions._repr_html_() and "<td>high</td>" in predictions[0]._repr_html_()
    assert (
        list(events.to_dataframe().label),
        list(model.timeline(noisy(seconds=1.2), RATE).to_dataframe().start_s),
    ) == (["low"], [0, 0.6])
    assert list(trained.to_dataframe().accuracy) == [one["metrics"]["accuracy"] for one in trained]
    assert (len(trained.predictions()), "95% interval" in trained._repr_html_()) == (24, True)


@pytest.mark.parametrize(
    "settings", [{"head": "bilstm"}, {"backbone": small_backbone("concat"), "cleanup": {"min_max": True}}]
)
def test_the_module_gives_the_models_scores_and_trains(clips, settings):
    model = load_model(
        run({"data": "clips", "backbone": "tiny"} | settings, ["split.test=0.3", "train.epochs=2"]).best_model
    )
    module, rate = model.module(), model.config.sample_rate
    waves = [torch.from_numpy(noisy(2000, seconds)) for seconds in (0.2, 0.2, 5.3)]
    logits = module(torch.nn.utils.rnn.pad_sequence(waves, batch_first=True), list(map(len, waves)))
    before = np.array([one.probabilities for one in model.predict(waves, rate)])
    np.testing.assert_allclose(logits.softmax(1).detach(), before, atol=1e-4)
    logits[:, 0].sum().backward()
    assert all(
        any(p.grad is not None and p.grad.any() for p in part.parameters()) for part in (module.backbone, module.head)
    )
    torch.optim.SGD(module.parameters(), 1).step()
    np.testing.assert_array_equal(model.predict(waves, rate)[0].probabilities, before[0])


@pytest.mark.parametrize("seconds", [3, 19])
def test_a_detectors_module_gives_its_frames(detecting, seconds):
    model, wave = load_model(detecting.best_model), scene([(1, 2, "low")], seconds)
    expected = np.concatenate(list(frame_scores(next(model.each_recording([model.source(wave, RATE)])))))
    np.testing.assert_allclose(model.module()(torch.from_numpy(wave)[None])[0].sigmoid().detach(), expected, atol=1e-4)


def test_going_on_from_a_saved_model_keeps_its_backbone_and_tells_of_its_leak(clips):
    tuning = {"unfreeze": "all", "epochs": 1, "validation": 0}
    old = run(
        {"data": "clips", "backbone": small_backbone("whisper"), "train": tuning},
        ["split.folds=2", "cleanup.min_max=true"],
    )
    write_classes(Path("new"), ["bird", "frog", "high"], 4, 0.5)
    for path in Path("new").rglob("*.wav"):
        write(path, noisy(700 * len(path.parent.name) + ord(path.parent.name[0]) ** 2 % 3000, 0.5, 50 + int(path.stem)))
    warm_start = ["backbone.weights=runs/recipe/best", "split.folds=2"]
    fresh, mixed = run("new", warm_start), run({"data": ["clips", "new"]}, warm_start, out="mixed")
    embeddings = [load_model(one.best_model).embed(noisy(), RATE) for one in (old, fresh)]
    np.testing.assert_array_equal(*embeddings)
    assert (fresh[0]["leak"], mixed[0]["leak"], "low; mid" in " ".join(fresh[0]["warnings"])) == (0, 24 / 36, True)
    assert evaluate(fresh.best_model, "clips")[0]["leak"] == 1
    with pytest.raises(ZooError, match="built on whisper, not mn04"):
        run("new", ["backbone=mn04", *warm_start])


def test_tensorboard_gets_each_epoch_and_the_scores(clips):
    from accelerate import PartialState
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    [result] = run("clips", [*QUICK, "head=mlp", "train.epochs=3", "track=tensorboard"], out="out")
    logs = Path("out/logs", result["id"])
    whole, fold = (EventAccumulator(str(folder)).Reload() for folder in (logs, logs / "seed 0, fold 0"))
    assert whole.Scalars("accuracy")[0].value == pytest.approx(result["metrics"]["accuracy"])
    losses = [epoch["train_loss"] for epoch in result["folds"][0]["history"]]
    assert [one.value for one in fold.Scalars("head/train_loss")] == pytest.approx(losses)
    assert not PartialState._shared_state
    with pytest.raises(ZooError, match="Did you mean 'tensorboard'"):
        run("clips", ["track=tensorbord"])
