"""What a model has learnt from is found again: in other formats, in other tables, and through any saved backbone."""

import shutil
from pathlib import Path

import pytest
import soundfile
import soxr
from sounds import noisy, write
from support import write_classes, write_table

from zoo import ZooError, evaluate, run, suggest
from zoo.config.recipe import read_grid
from zoo.runner.plan import plan

QUICK = ["backbone=tiny", "split.folds=2"]


def converted(original, folder):
    wave, rate = soundfile.read(original)
    Path(folder).mkdir(parents=True, exist_ok=True)
    soundfile.write(Path(folder, f"{original.stem}.wav"), soxr.resample(wave, rate, 22_050) / 2, 22_050)


def test_converted_copies_of_a_benchmarks_clips_are_a_leak_and_no_suggestion(real_data):
    audio = sorted((real_data("emodb") / "wav").glob("0[38]a0*"))
    learnt = [file for file in audio if file.stem[4] != "7"]
    Path("copy/wav").mkdir(parents=True)
    for file in learnt:
        shutil.copy(file, "copy/wav")
    model = run({"data": {"name": "emodb", "path": "copy"}, "backbone": "tiny"}).best_model
    angry = [file for file in audio if file.stem[5] == "W"]
    for file in angry:
        converted(file, "new/anger")
    fresh = sorted(file.stem for file in angry if file not in learnt)
    assert evaluate(model, "new/")[0]["leak"] == 1 - len(fresh) / len(angry)
    assert sorted(Path(row["path"]).stem for row in suggest(model, "new", 50)) == fresh
    shutil.rmtree("copy")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("ZOO_DATA_DIR")
        assert "cannot be searched for" in " ".join(evaluate(model, "new/", out="again")[0]["warnings"])


def visit(name, takes):
    rows = [(write(f"{name}/{n}.wav", noisy(300 + 1500 * (n % 2), 0.6, n)), "ab"[n % 2], f"P{n % 4}") for n in takes]
    return write_table(f"{name}.csv", [("path", "label", "patient"), *rows])


def test_a_group_that_the_model_was_trained_on_is_a_leak():
    model = run(visit("first", range(12)), QUICK).best_model
    assert evaluate(model, visit("second", range(20, 28)))[0]["leak"] == 1
    assert evaluate(model, "second.csv", ["data.separate_groups=true"], out="apart")[0]["leak"] == 0
    with pytest.raises(ZooError, match="None of that audio is new"):
        suggest(model, "first")


def test_a_leak_is_found_through_any_part_of_a_concat(clips):
    tuning = ["train={unfreeze: 1, epochs: 1}", "backbone={name: mn04, weights: none}", "split.test=0.3"]
    other = run(write_classes(Path("other"), ["x", "y"], 4, 0.4), tuning).best_model
    tuned = run("clips", tuning).best_model
    parts = [{"name": "mn04", "weights": str(model.absolute())} for model in (other, tuned)]
    [one] = plan(read_grid({"data": "clips", "backbone": {"name": "concat", "of": parts}}))
    assert one.protocol.leak > 0.5
