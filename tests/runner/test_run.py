import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import matthews_corrcoef
from sounds import RATE, noisy, write
from support import command, probabilities, read_rows, write_classes, write_table

from zoo import load_model, run
from zoo.errors import ZooError
from zoo.registry import heads
from zoo.report.results import read_results
from zoo.training.loop import Loop


@pytest.fixture
def recipe(clips):
    return {"data": {"path": str(clips)}, "backbone": "tiny"}


def test_what_a_run_writes(trained):
    stored = json.loads((trained.folder / "results.json").read_text())
    assert stored == {"format_version": 2, "runs": list(trained)}
    assert [row["id"] for row in read_rows(trained.folder / "results.csv")] == [one["id"] for one in trained]
    for one in trained:
        folder = trained.folder / one["id"]
        rows = read_rows(folder / "predictions.csv")
        assert list(rows[0]) == [
            "path",
            "start",
            "end",
            "seed",
            "fold",
            "label",
            "predicted",
            "p_high",
            "p_low",
            "p_mid",
        ]
        assert len({row["path"] for row in rows}) == len(rows) == one["clips"] == 24
        assert one["metrics"]["mcc"] == matthews_corrcoef(
            *zip(*((r["label"], r["predicted"]) for r in rows), strict=True)
        )
        assert one["intervals"]["accuracy"][0] < one["metrics"]["accuracy"] == 1
        assert {path.name for path in (folder / "model").iterdir()} == {"config.json", "model.safetensors", "README.md"}
        assert one["cost"]["wall_s"] > 0 < one["cost"]["peak_ram_mib"]
        assert (one["cost"]["peak_gpu_mib"] is None) == (one["cost"]["device"] == "cpu")
    assert [one["verdict"] for one in trained] == ["best", "undecided"]


@pytest.mark.parametrize(
    "overrides",
    [[], ["head=bilstm", "train.patience=1"], ["train.unfreeze=1", "train.epochs=2", "augment=[noise, mixup]"]],
)
def test_held_out_clips_influence_nothing(clips, overrides):
    shutil.copytree(clips, "data/train")
    models = []
    for labels, seconds in ((("high", "low", "mid"), 0.5), (("mid", "high", "low"), 4)):
        write_classes(Path("data/test"), labels, each=4, seconds=seconds)
        results = run({"data": "data/", "backbone": "tiny"}, [*overrides, "train.device=cpu"], out=f"out{seconds}")
        config = json.loads((results.best_model / "config.json").read_text()) | {"about": None}
        models.append((config, load_file(results.best_model / "model.safetensors")))
    np.testing.assert_equal(*models)


def test_one_failure_does_not_lose_the_others(recipe):
    results = run(recipe | {"grid": {"backbone": [{"name": "yamnet", "weights": "./absent"}, "tiny"]}})
    assert [(one["backbone"], one["status"]) for one in results] == [("tiny", "ok"), ("yamnet", "failed")]
    assert "absent" in results[1]["error"]


def test_another_recipes_results_are_never_overwritten(recipe, capsys):
    first = run(recipe)
    before = (first.folder / "results.json").read_bytes()
    with pytest.raises(ZooError, match="another recipe"):
        run(recipe, ["head.depths=last"], out=first.folder)
    with pytest.raises(ZooError, match="another recipe"):
        run(recipe, ["data=demo"], out=first.folder)
    assert run(recipe, ["head.depths=last"]).folder != first.folder
    assert "so this run goes to runs/recipe-" in capsys.readouterr().err
    assert (first.folder / "results.json").read_bytes() == before
    assert len(run(recipe, ["grid.head.depths=[all, last]"], out=first.folder)) == 2


def test_a_rerun_resumes_unless_the_data_changed(recipe, clips, capsys):
    first = probabilities(run(recipe))
    np.testing.assert_array_equal(probabilities(run(recipe)), first)
    assert "6 of 6 fits are already done" in capsys.readouterr().err
    (run(recipe).best_model / "model.safetensors").unlink()
    assert load_model(run(recipe).best_model).labels == ["high", "low", "mid"]
    write(clips / "low/0.wav", noisy(300, 0.6, 77))
    Path("runs/recipe/tiny-linear/jobs/.DS_Store").touch()
    assert run(recipe)[0]["metrics"]["accuracy"] < 1
    earlier = read_results(Path("runs/recipe/earlier/1"))
    assert (earlier[0]["metrics"]["accuracy"], len(load_model(earlier.best_model).labels)) == (1, 3)


def test_an_edited_head_is_not_resumed(recipe, monkeypatch):
    monkeypatch.setattr(heads, "entries", dict(heads.entries))
    scores = []
    for body in ("super().array_logits(x)", "-super().array_logits(x)"):
        cell = {"Linear": heads.component("linear"), "__name__": "builtins"}  # As in a notebook, it has no file.
        exec(f"class Mine(Linear):\n  def array_logits(self, x): return {body}", cell)
        heads.register("mine")(cell["Mine"])
        scores.append(run(recipe, head="mine")[0]["metrics"]["accuracy"])
    assert scores == [1, 0]


@pytest.mark.parametrize("head", ["linear", "mlp"])
def test_a_classs_only_recording_is_never_set_aside(clips, head):
    rows = [
        (f"{c}/{i}.wav", c, f"{c}{i // 4}", "train" if i < 4 else "test")
        for c in ("low", "mid", "high")
        for i in range(8)
    ]
    [result] = run(
        write_table(clips / "t.csv", [("path", "label", "group", "split"), *rows]), backbone="tiny", head=head
    )
    assert result["metrics"]["accuracy"] == 1
    assert result["metrics"]["ece"] < 0.1


def test_the_final_model_learns_from_every_clip_and_takes_the_folds_calibration(recipe, monkeypatch):
    sizes, epoch = [], Loop.epoch
    monkeypatch.setattr(
        Loop, "epoch", lambda self, x, rows, *rest: sizes.append(len(rows)) or epoch(self, x, rows, *rest)
    )
    results = run(recipe, ["head=mlp", "train.epochs=1", "train.with_linear=false"])
    assert max(sizes[:-1]) <= 20 < sizes[-1] == 24
    assert load_model(results.best_model).config.temperature == np.median(
        [f["temperature"] for f in results[0]["folds"]]
    )


def test_each_clip_is_scored_once_a_seed(recipe):
    results = run(recipe, seed=[0, 1, 2])
    rows = read_rows(results.best_model.parent / "predictions.csv")
    assert len({(row["path"], row["seed"]) for row in rows}) == len(rows) == 72
    assert results[0]["metrics"]["ece"] == pytest.approx(
        np.mean([one["metrics"]["ece"] for one in results[0]["seeds"]])
    )


def test_awkward_labels_survive_and_stay_text(clips):
    labels = ["007", "=1+1", "<script>", "NA", "no"]
    write_classes(clips, list("abcde"), each=5)
    rows = [(f"{folder}/{i}.wav", label) for folder, label in zip("abcde", labels, strict=True) for i in range(5)]
    results = run(write_table(clips / "t.csv", [("path", "label"), *rows]), backbone="tiny")
    model = load_model(results.best_model)
    assert [model.predict(clips / f"{folder}/0.wav").label for folder in "abcde"] == labels
    written = {row["label"] for row in read_rows(results.best_model.parent / "predictions.csv")}
    assert written == {"007", "'=1+1", "<script>", "NA", "no"}
    for page in (results.folder / "report.html", results.best_model / "README.md"):
        assert "<script>" not in page.read_text()


def test_a_leak_is_marked_everywhere(clips, capsys):
    rows = [(f"{label}/{i}.wav", label, f"{label}{i // 4}") for label in ("low", "mid") for i in range(8)]
    results = run(write_table(clips / "t.csv", [("path", "label", "group"), *rows]), backbone="tiny", split="random")
    card = (results.best_model / "README.md").read_text()
    for text in (
        capsys.readouterr().err,
        results[0]["warnings"][0],
        (results.folder / "report.html").read_text(),
        card,
    ):
        assert "This split leaks" in text
    assert ".wav" not in card.partition("```")[0]


@pytest.mark.parametrize("head", ["linear", "bilstm"])
def test_a_class_absent_from_a_fold_and_a_single_training_group(clips, head):
    rows = [(f"{label}/{i}.wav", label, i % 2, i % 2) for label in ("low", "mid") for i in range(8)]
    table = write_table(clips / "t.csv", [("path", "label", "fold", "group"), *rows, ("high/0.wav", "high", 0, 0)])
    [result] = run(table, backbone="tiny", head=head)
    assert result["metrics"]["accuracy"] == pytest.approx(16 / 17)
    assert any("high in fold 0" in warning for warning in result["warnings"])
    assert any("not calibrated" in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    "overrides", [[], ["head=ridge"], ["head=bilstm", "train.lr=0.01", "train.epochs=40", "train.validation=0.3"]]
)
def test_overlapping_sounds_through_to_predict(overrides):
    sounds, rows = {"hum": 200, "beep": 1500, "whine": 5000}, []

    def scene(names, seed):
        return sum((noisy(sounds[name], 0.5, seed) / 3 for name in names), noisy(60, 0.5, seed) / 3)

    for index in range(64):
        names = [name for bit, name in enumerate(sounds) if index >> bit & 1]
        rows.append((write(f"{index}.wav", scene(names, index)), "|".join(names) or "|"))
    results = run(write_table("t.csv", [("path", "label"), *rows]), [*overrides, "split.folds=2"], backbone="tiny")
    assert results[0]["metrics"]["map"] > 0.95
    model = load_model(results.best_model)
    both = model.predict(scene(["hum", "whine"], 100), RATE)
    assert (set(both.labels), model.predict(scene([], 101), RATE).labels) == ({"hum", "whine"}, [])
    assert sum(both.scores.values()) > 1.2


@pytest.mark.parametrize("head", ["linear", "bilstm"])
def test_class_weights_favour_a_rare_class(head):
    for index in range(60):
        write(f"clips/{'rare' if index < 10 else 'common'}/{index}.wav", noisy(seconds=0.3, seed=index))
    grid = {"train.class_weights": ["none", "balanced"]}
    head = {"name": head, "l2": 10} if head == "linear" else head
    results = run(
        "clips", ["split.test=0.3", "train.validation=0", "train.epochs=5"], backbone="tiny", head=head, grid=grid
    )
    rare = {
        one["varied"]["train.class_weights"]: probabilities(results, i)[..., 1].mean() for i, one in enumerate(results)
    }
    assert rare["balanced"] > rare["none"]


def test_a_metric_of_the_evaluate_library(recipe, monkeypatch, tmp_path):
    evaluate = pytest.importorskip("evaluate", reason="the evaluate extra is not installed")
    monkeypatch.setattr(evaluate.config, "HF_MODULES_CACHE", tmp_path / "modules")
    Path("hits.py").write_text("""
import datasets
import evaluate
class Hits(evaluate.Metric):
    def _info(self):
        features = datasets.Features({name: datasets.Value("int32") for name in ("predictions", "references")})
        return evaluate.MetricInfo(description="", citation="", inputs_description="", features=features)
    def _compute(self, predictions, references, times=1):
        return {"hits": times * sum(p == r for p, r in zip(predictions, references))}
""")
    assert run(recipe, metrics=[{"name": "hits.py", "times": 2}])[0]["metrics"]["hits"] == 48


@pytest.mark.parametrize("learnable", [True, False])
def test_a_rare_class_counts_by_default_and_a_useless_model_is_called_so(learnable, capsys):
    for index in range(126):
        rare = index < 6
        write(f"clips/{'rare' if rare else 'common'}/{index}.wav", noisy(440 + 500 * (rare and learnable), 0.2, index))
    status, out, _ = command(capsys, "run", "clips", "backbone=tiny")
    [result] = read_results(Path("runs/clips"))
    assert (status, result["ranked_by"], result["baseline"], result["groups"]) == (0, "uar", 0.5, "inferred")
    assert (result["metrics"]["uar"] > 0.9) == learnable != ("does not clearly beat" in out)
    assert "UAR" in out
