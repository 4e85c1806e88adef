import shutil
from pathlib import Path

import numpy as np
import pytest
from sounds import RATE, noisy, pitch, tone, write
from support import probabilities, write_table

from zoo import ZooError, run
from zoo.augment.background import Background
from zoo.config.recipe import read_grid
from zoo.runner.plan import plan


def recipe(data="clips/"):
    return {"data": data, "backbone": "tiny", "augment": [{"name": "background", "path": "noises", "p": 1}]}


def test_it_adds_the_file_at_its_ratio_from_any_rate_and_length():
    step = Background(path="", min_snr_db=20, max_snr_db=20)
    step.use([(write("hum.flac", tone(1000, 0.25, 44_100), 44_100), 0.25)])
    added = step.waveform(tone(), RATE, np.random.default_rng(0)) - tone()
    assert (pitch(added), added.std()) == (pytest.approx(1000, abs=2), pytest.approx(tone().std() / 10, rel=0.01))


def test_backgrounds_obey_the_split(clips):
    rows = [
        (f"{p.parent.name}/{p.name}", p.parent.name, int(p.stem) % 2 + 1, int(p.stem) % 4) for p in clips.rglob("*.wav")
    ]
    write_table(clips / "t.csv", [("path", "label", "fold", "group"), *rows])
    for number, name in enumerate(("free.wav", "test/a.wav", "train/a.wav", "fold2/a.wav")):
        write(Path("noises", name), noisy(100, 2, number))
    shutil.copy(clips / "low/0.wav", "noises/of fold 1.wav")
    [one] = plan(read_grid(recipe("clips/t.csv")))
    [found] = one.backgrounds.values()
    allowed = [
        {own.clip.path for own in found.for_training(one.final_examples, fold.train)} for fold in one.folds_to_fit
    ]
    always = {"free.wav", "train/a.wav"}
    assert allowed == [always | {"fold2/a.wav"}, always | {"of fold 1.wav"}, always | {"fold2/a.wav", "of fold 1.wav"}]


def test_other_backgrounds_are_neither_cached_nor_resumed(clips):
    scores = []
    for hertz in (100, 5000):
        write("noises/a.wav", noisy(hertz, 2))
        scores.append(probabilities(run(recipe(), ["split.folds=2"], out="out")))
    assert not np.allclose(*scores)


@pytest.mark.parametrize(("content", "message"), [(None, "not a folder with audio"), (b"text", r"a\.wav")])
def test_a_bad_folder_is_named_before_any_training(clips, content, message):
    Path("noises").mkdir()
    if content:
        Path("noises/a.wav").write_bytes(content)
    with pytest.raises(ZooError, match=message):
        run(recipe())
