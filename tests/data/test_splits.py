import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from sounds import noisy, write
from support import write_table

from zoo.data.audit.corpus import Corpus, audit
from zoo.data.audit.probe import AudioInfo
from zoo.data.audit.scan import Scratch
from zoo.data.clips import Clip, Dataset
from zoo.data.datasets import esc, urbansound8k
from zoo.data.datasets.emodb import emodb
from zoo.data.groups.inference import find_groups
from zoo.data.readers.files import files
from zoo.data.splits import SplitSettings, make_protocol, stratify
from zoo.errors import ZooError


def unheard(clips):
    """A corpus from its table alone."""
    dataset = Dataset("d", Path(), list(clips), curated=True)
    facts = [AudioInfo(str(i), 1, 0.5) for i in range(len(dataset.clips))]
    return Corpus(dataset, facts, Scratch(), find_groups(dataset, facts))


def split(corpus, **settings):
    return make_protocol(corpus, SplitSettings(**settings))


def spoken(count=40, **columns):
    return unheard(
        Clip(f"{i}.wav", (str(i % 2),), group=str(i // 4), **{k: f(i) for k, f in columns.items()})
        for i in range(count)
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=2, max_size=80), st.integers(2, 5))
def test_dealing_keeps_groups_whole_and_fills_every_part(rows, parts):
    labels, groups = np.array(rows).T
    parts = min(parts, len(set(groups)))
    dealt = stratify(np.eye(4, dtype=bool)[labels], groups, [1] * parts, 0)
    assert set(dealt) == set(range(parts))
    assert all(len(set(dealt[groups == group])) == 1 for group in groups)


def test_dealing_is_stratified():
    labels = np.repeat([0, 1, 2], [100, 20, 10])
    dealt = stratify(np.eye(3, dtype=bool)[labels], np.arange(130), [0.8, 0.2], 0)
    assert np.bincount(labels[dealt == 1]).tolist() == [20, 4, 2]


def test_speakers_segments_and_copies_stay_together(clips):
    shutil.copy(write(clips / "long0.wav", noisy(seconds=6)), clips / "long1.wav")
    write(clips / "copy.flac", soundfile.read(clips / "low/0.wav", dtype="int16")[0])
    rows = [
        (f"{c}/{i}.wav", c, "ann" if c == "mid" and i < 4 else "", "", "") for c in ("low", "mid") for i in range(8)
    ]
    rows += [(f"long{i % 2}.wav", "low", "", i, i + 1) for i in range(6)] + [("copy.flac", "low", "", "", "")]
    table = write_table(clips / "t.csv", [("path", "label", "group", "start", "end"), *rows])
    protocol = split(audit(files(path=str(table))))
    fold_of = {row: fold.name for fold in protocol.folds for row in fold.test}
    for together in (range(8, 12), range(16, 22), (0, 22)):
        assert len({fold_of[row] for row in together}) == 1
    assert (protocol.leak, protocol.tested.tolist()) == (0, list(range(23)))


def test_a_forced_leak_is_reported_with_its_share():
    protocol = split(spoken(fold=lambda i: "1" if i < 18 else "2"))
    assert protocol.leak == 4 / 40
    assert "10.0% of the test clips" in str(protocol.warnings[0])
    assert split(spoken(), name="random").leak > 0.9
    assert split(spoken(fold=lambda i: str(i % 3)), name="groups").leak == 0


def test_identical_audio_across_a_users_split_leaks(clips):
    shutil.copytree(clips, "data/train")
    shutil.copytree(clips, "data/test")
    assert split(audit(files(path="data"))).leak == 1


def test_fold_lists():
    corpus = spoken(fold=lambda i: f"0{i // 8}")
    [fold] = split(corpus, validation=[1], test=[3, 4]).folds
    assert (len(fold.train), fold.validation.tolist(), fold.test.min()) == (16, list(range(8, 16)), 24)
    for settings, cause in (
        ({"test": [9]}, "no fold 9"),
        ({"folds": 2}, "its own split"),
        ({"train": [1], "test": [1]}, "more than once"),
    ):
        with pytest.raises(ZooError, match=cause):
            split(corpus, **settings)


def test_a_half_filled_fold_column_is_refused():
    with pytest.raises(ZooError, match=r"these have none: 0\.wav"):
        split(spoken(fold=lambda i: str(i // 8) if i else None))


def test_one_recording_cannot_be_split():
    with pytest.raises(ZooError, match="one group"):
        split(spoken(4))


@pytest.mark.parametrize(
    ("module", "name", "size", "folds"), [(esc, "esc50.csv", 2000, 5), (urbansound8k, "UrbanSound8K.csv", 8732, 10)]
)
def test_the_complete_official_tables_pass(reference, module, name, size, folds):
    Path(module.TABLE).parent.mkdir()
    shutil.copy(reference(name), module.TABLE)
    clips = list(module._clips(Path()))
    protocol = split(unheard(clips))
    assert (len(clips), len(protocol.folds), protocol.warnings) == (size, folds, [])
    assert split(unheard(replace(c, group=c.group.partition("/")[0]) for c in clips)).leak > 0


def test_a_random_split_of_urbansound8k_leaks(real_data):
    dataset = urbansound8k.urbansound8k(path=str(real_data("urbansound8k")))
    assert dataset.partial == (len(dataset.clips) < 8732) == any("partial" in str(w) for w in dataset.warnings)
    assert split(unheard(dataset.clips), name="random").leak > 0.9


def test_emodb_leaves_each_speaker_out(real_data):
    corpus = audit(emodb(path=str(real_data("emodb"))))
    protocol = split(corpus)
    assert (len(protocol.tested), len(corpus.dataset.labels), protocol.leak) == (535, 7, 0)
    assert protocol.name == "each of 10 speakers left out"
