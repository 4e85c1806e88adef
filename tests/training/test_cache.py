import os
from collections import Counter
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sounds import noisy, write
from support import cached_keys, probabilities

from zoo import run
from zoo.errors import ZooError
from zoo.runner.folder import claim
from zoo.store.digest import code_digest
from zoo.training import features, views


@pytest.fixture
def counted(clips, monkeypatch):
    """Runs a recipe. Returns how many clips the backbone extracted, and the results."""
    extracted, extract = [], features.extract

    def counting(*arguments):
        for clip in extract(*arguments):
            extracted.append(clip)
            yield clip

    def counted(*overrides):
        extracted.clear()
        out = f"out{len(list(Path().glob('out*')))}"
        train = {"epochs": 1, "degraded_views": False}
        results = run({"data": {"path": clips}, "backbone": "tiny", "train": train}, overrides, out=out)
        return len(extracted), results

    monkeypatch.setattr(features, "extract", counting)
    return counted


def entries():
    return sorted(Path("cache/features").glob("*/*"))


def test_a_clip_is_extracted_once_for_all_folds_heads_and_runs(counted):
    count, results = counted("grid.head.depths=[all, last]")
    assert (count, [one["cost"]["cache_hit"] for one in results]) == (24, [False, False])
    count, results = counted("head=mlp")
    assert (count, results[0]["cost"]["cache_hit"]) == (0, True)


def test_sequences_are_cached_only_for_a_head_that_needs_them_and_in_the_same_pass(counted):
    counted()
    assert (len(cached_keys()), len(entries())) == (24, 1)
    assert counted("seed=1", "grid.head=[linear, bilstm]")[0] == 24
    assert counted("seed=1", "head=lstm")[0] == 0


def test_a_file_that_is_edited_during_a_run_leaves_nothing_in_the_cache(counted, clips, monkeypatch):
    expected, original = probabilities(counted()[1]), (clips / "low/0.wav").read_bytes()
    monkeypatch.setenv("ZOO_CACHE_DIR", "another")
    with monkeypatch.context() as patch:
        patch.setattr(
            "zoo.runner.run.claim", lambda *given: write(clips / "low/0.wav", noisy(999, 0.6)) and claim(*given)
        )
        assert "low/0.wav: it changed while" in counted()[1][0]["error"]
    (clips / "low/0.wav").write_bytes(original)
    np.testing.assert_allclose(probabilities(counted()[1]), expected, atol=1e-4)


def test_a_cache_that_cannot_be_written_is_one_message(counted, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_DIR", "clips/low/0.wav/cache")
    with pytest.raises(ZooError, match=r"cannot be written.*ZOO_CACHE_DIR"):
        counted()


def test_what_the_estimate_extracts_is_not_taken_for_an_earlier_runs(counted, capsys):
    count, [result] = counted("train.unfreeze=1", "train.epochs=30", "split.test=0.25")
    assert ("Estimate" in capsys.readouterr().err, count, result["cost"]["cache_hit"]) == (True, 42, False)


def test_an_edit_misses_even_with_the_same_size_and_time(counted, clips):
    counted()
    before = (clips / "low/0.wav").stat()
    os.utime(write(clips / "low/0.wav", noisy(999, 0.6)), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counted()[0] == 1


def test_other_weights_miss(counted):
    counted()
    assert counted("seed=1")[0] == 24  # The tiny backbone's weights follow the seed.


@pytest.mark.parametrize(("place", "lost"), [(0, 1), (-20, 24), (-1, 24), (None, 24)])
def test_damaged_entries_are_made_again(counted, place, lost):
    _, first = counted()
    [pack] = entries()
    content = bytearray(pack.read_bytes())
    if place is None:
        del content[300:]
    else:
        content[place] ^= 0xFF
    pack.write_bytes(content)
    count, second = counted()
    assert (count, counted()[0]) == (lost, 0)
    np.testing.assert_allclose(probabilities(first), probabilities(second), atol=1e-3)


def test_views_are_cached_and_never_made_of_held_out_clips(counted):
    augmented = "augment=[noise]", "train.views=2", "split.test=0.25"
    assert counted(*augmented)[0] == 24 + 2 * 18
    assert counted(*augmented, "head=mlp")[0] == 0


def test_degraded_views_are_few_cached_and_never_made_of_held_out_clips(counted, monkeypatch):
    degraded = "train.degraded_views=true", "split.test=0.25"
    assert counted(*degraded)[0] == 24 + 18
    assert counted(*degraded, "head=mlp")[0] == 0
    monkeypatch.setattr(views, "MAX_DEGRADED_CLIPS", 6)
    assert counted(*degraded, "seed=1")[0] == 24 + 6


def test_the_cache_keeps_to_its_limit(counted, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_GIB", str(10_000 / 2**30))
    assert counted("train.unfreeze=1")[1][0]["status"] == "ok"
    assert 0 < sum(entry.stat().st_size for entry in entries()) <= 10_000


def test_a_comment_is_no_change_of_code():
    def key(source):
        Path("own.py").write_text(source)
        return code_digest(module_from_spec(spec_from_file_location("own", "own.py")))

    assert key("x = '#1'\n") == key("# A note.\n\nx = '#1'  # Another.\n") != key("x = '#2'\n")


def test_a_compressed_file_is_decoded_once_in_a_cold_run(monkeypatch):
    for number in range(12):
        write(f"clips/{number % 2}/{number}.ogg", noisy(300 + 3000 * (number % 2), 0.6, number))
    opened, opening = Counter(), soundfile.SoundFile.__init__

    def counting(self, file, *given, **more):
        opened[os.fsdecode(file)] += 1
        opening(self, file, *given, **more)

    monkeypatch.setattr(soundfile.SoundFile, "__init__", counting)
    run("clips", backbone={"name": "auto", "of": ["tiny", "mfcc"]}, report={"mistakes": 0})
    assert [count for name, count in opened.items() if name.endswith(".ogg")] == [1] * 12
