import os
from pathlib import Path

import numpy as np
import pytest
from sounds import noisy, write
from support import probabilities

from zoo import run
from zoo.training import features


@pytest.fixture
def hears(clips, monkeypatch):
    """Runs a recipe. Returns how many clips the backbone heard, and the results."""
    heard, hear = [], features.hear

    def counting(*arguments):
        for clip in hear(*arguments):
            heard.append(clip)
            yield clip

    def hears(*overrides):
        heard.clear()
        out = f"out{len(list(Path().glob('out*')))}"
        results = run({"data": {"path": clips}, "backbone": "tiny", "train": {"epochs": 1}}, overrides, out=out)
        return len(heard), results

    monkeypatch.setattr(features, "hear", counting)
    return hears


def entries():
    return sorted(Path("cache/features").glob("*/*.npz"))


def test_a_clip_is_heard_once_for_all_folds_heads_and_runs(hears):
    count, results = hears("grid.head.depths=[all, last]")
    assert (count, [one["cost"]["cache_hit"] for one in results]) == (24, [False, False])
    count, results = hears("head=bilstm")
    assert (count, results[0]["cost"]["cache_hit"]) == (0, True)


def test_what_the_estimate_hears_is_not_taken_for_an_earlier_runs(hears, capsys):
    count, [result] = hears("train.unfreeze=1", "train.epochs=30", "split.test=0.25")
    assert ("Estimate" in capsys.readouterr().err, count, result["cost"]["cache_hit"]) == (True, 18, False)


def test_an_edit_misses_even_with_the_same_size_and_time(hears, clips):
    hears()
    before = (clips / "low/0.wav").stat()
    os.utime(write(clips / "low/0.wav", noisy(999, 0.6)), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert hears()[0] == 1


def test_other_weights_miss(hears):
    hears()
    assert hears("seed=1")[0] == 24  # The tiny backbone's weights follow the seed.


def test_damaged_entries_are_made_again(hears):
    _, first = hears()
    cut, flipped = entries()[:2]
    cut.write_bytes(cut.read_bytes()[:300])
    content = bytearray(flipped.read_bytes())
    content[250] ^= 0xFF
    flipped.write_bytes(content)
    count, second = hears()
    assert count == 2
    np.testing.assert_allclose(probabilities(first), probabilities(second), atol=1e-3)


def test_views_are_cached_and_never_made_of_held_out_clips(hears):
    augmented = "augment=[noise]", "train.views=2", "split.test=0.25"
    assert hears(*augmented)[0] == 24 + 2 * 18
    assert hears(*augmented, "head=bilstm")[0] == 0


def test_the_cache_keeps_to_its_limit(hears, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_GIB", str(10_000 / 2**30))
    assert hears("train.unfreeze=1")[1][0]["status"] == "ok"
    assert 0 < sum(entry.stat().st_size for entry in entries()) <= 10_000
