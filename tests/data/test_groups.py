"""Relatives that only the audio shows."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soxr
from scipy.signal import fftconvolve
from sounds import RATE, noisy, write
from support import write_table

from zoo import load_model, run
from zoo.data.audit.corpus import audit
from zoo.data.datasets.emodb import emodb
from zoo.data.datasets.urbansound8k import urbansound8k
from zoo.data.groups import clustering, similarity
from zoo.data.groups.inference import find_groups, found_apart
from zoo.data.readers.files import files
from zoo.data.splits import SplitSettings, make_protocol


def recording(seed, seconds=2):
    """Noise in a room of its own."""
    rng = np.random.default_rng(seed)
    room = rng.normal(size=200) * np.exp(-np.arange(200) / 60)
    wave = fftconvolve(rng.normal(size=seconds * RATE), room, "same")
    return (0.2 * wave / np.abs(wave).max()).astype("float32")


def write_slices(place):
    """Six recordings a class, in five slices each. Returns the true group of each path."""
    return {
        write(place(source, index), wave).name: source
        for source in range(12)
        for index, wave in enumerate(np.split(recording(source, 5), 5))
    }


def test_slices_of_a_recording_stay_together():
    truth = write_slices(lambda source, index: f"f/{'ab'[source % 2]}/{(source * 5 + index) * 37 % 60}.wav")
    corpus = audit(files(path="f"))
    pairs = {
        (truth[Path(clip.path).name], group) for clip, group in zip(corpus.dataset.clips, corpus.group_ids, strict=True)
    }
    assert len(pairs) == 12 >= len(set(corpus.group_ids)) > 9
    protocol = make_protocol(corpus, SplitSettings())
    assert (protocol.name, protocol.leak, corpus.groups.origin) == ("5-fold, inferred groups", 0, "inferred")
    apart = audit(files(path="f", infer_groups=False))
    assert (len(set(apart.group_ids)), apart.groups.origin) == (60, "none")


def pairs_in(numbers):
    return numbers[:, None] == numbers


def sources_of(corpus):
    return np.array([Path(clip.path).name.split("-")[0] for clip in corpus.dataset.clips])


def write_presence():
    """Twelve recordings in five slices each, with a faint call in some of them."""
    for source in range(12):
        for index, wave in enumerate(np.split(recording(source, 5), 5)):
            present = index <= source % 4
            call = 0.05 * noisy(2000 + 100 * index) * np.hanning(RATE) if present else 0
            write(f"f/{'call' if present else 'none'}/{source}-{index}.wav", wave + call)
    return audit(files(path="f"))


def relabelled(corpus, labels):
    clips = [replace(clip, labels=own) for clip, own in zip(corpus.dataset.clips, labels, strict=True)]
    return replace(corpus.dataset, clips=clips)


def test_a_recording_stays_whole_whatever_its_labels():
    corpus, rng = write_presence(), np.random.default_rng(0)
    together = pairs_in(sources_of(corpus))
    assert (pairs_in(corpus.group_ids) == together).all()
    single = [(label,) for label in rng.choice(["a", "b", "c"], 60)]
    several = [tuple(rng.choice(["a", "b", "c"], rng.integers(3), replace=False)) for _ in range(60)]
    for dataset in (relabelled(corpus, single), replace(relabelled(corpus, several), multi_label=True)):
        assert (pairs_in(find_groups(dataset, corpus.audio_info).numbers) == together).all()


def test_groups_do_not_depend_on_order_or_names(monkeypatch):
    corpus = write_presence()
    monkeypatch.setattr(clustering, "BLOCK", 8)
    expected = find_groups(corpus.dataset, corpus.audio_info).numbers
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(60)
        clips = [replace(corpus.dataset.clips[row], path=f"{name}.wav") for name, row in enumerate(order)]
        found = find_groups(replace(corpus.dataset, clips=clips), [corpus.audio_info[row] for row in order])
        assert (pairs_in(found.numbers) == pairs_in(expected[order])).all()


def test_a_file_and_its_segment_are_one_group_under_two_spellings():
    write("a.wav", recording(0))
    rows = [("a.wav", "a", "", ""), (Path("a.wav").resolve(), "b", 0, 0.1), (write("b.wav", recording(1)), "b", "", "")]
    table = write_table("t.csv", [("path", "label", "start", "end"), *rows])
    assert audit(files(path=str(table), infer_groups=False)).group_ids.tolist() == [0, 0, 1]


def test_held_out_clips_do_not_shape_the_training_clips_groups():
    corpus = write_presence()
    parts = (np.arange(60) % 3 == 0).astype(np.intp)
    changed = [
        corpus.audio_info[1] if held_out else one for one, held_out in zip(corpus.audio_info, parts, strict=True)
    ]
    one, other = (found_apart(corpus.groups, corpus.dataset, info, parts) for info in (corpus.audio_info, changed))
    assert (pairs_in(one.numbers[parts == 0]) == pairs_in(other.numbers[parts == 0])).all()


def test_a_rare_class_in_one_recording_does_not_break_up_the_rest_of_it():
    corpus = write_presence()
    own = np.flatnonzero(sources_of(corpus) == "0")
    labels = [("rare",) if row in own[:2] else clip.labels for row, clip in enumerate(corpus.dataset.clips)]
    numbers = find_groups(relabelled(corpus, labels), corpus.audio_info).numbers
    assert numbers[own[0]] != numbers[own[1]]
    assert len(set(numbers[own[2:]])) == 1


def test_speakers_are_found_across_their_words(real_data):
    folder = real_data("digits")
    with (folder / "labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    table = write_table("t.csv", [("path", "label"), *((folder / row["path"], row["label"]) for row in rows)])
    corpus = audit(files(path=str(table)))
    speakers = np.array([Path(clip.path).name.split("_")[1] for clip in corpus.dataset.clips])
    assert (pairs_in(corpus.group_ids) == pairs_in(speakers)).mean() > 0.98


@pytest.mark.parametrize(("tested", "leak"), [(lambda _, index: index == 0, 1), (lambda source, _: source < 4, 0)])
def test_a_users_own_split_is_audited_by_sound(tested, leak):
    write_slices(lambda s, i: f"f/{'test' if tested(s, i) else 'train'}/{'ab'[s % 2]}/{s}-{i}.wav")
    assert make_protocol(audit(files(path="f")), SplitSettings()).leak == leak


COPIES = {
    "trimmed": lambda name, wave: write(f"{name}.wav", wave[5003:-7000]),
    "louder": lambda name, wave: write(f"{name}.wav", 3 * wave),
    "mp3": lambda name, wave: write(f"{name}.mp3", wave),
    "all three": lambda name, wave: write(f"{name}.ogg", soxr.resample(wave[777:] / 4, RATE, 44_100), 44_100),
}


@pytest.mark.parametrize("copy", COPIES)
def test_copies_fall_together_across_classes_and_given_groups(copy):
    rows = []
    for seed in range(10):
        wave = recording(seed, 3)
        rows += [(write(f"{seed}.wav", wave), "a", f"g{seed}"), (COPIES[copy](f"copy{seed}", wave), "b", f"h{seed}")]
    corpus = audit(files(path=str(write_table("t.csv", [("path", "label", "group"), *rows]))))
    assert corpus.group_ids.tolist() == np.repeat(range(10), 2).tolist()


def test_a_class_from_one_source_is_named_and_still_tested():
    for index, wave in enumerate(np.split(recording(99, 10), 10)):
        write(f"f/one/{index}.wav", wave)
        for label in range(3):
            write(f"f/{label}/{index}.wav", recording([label, index], 1))
    corpus = audit(files(path="f"))
    assert any("from one source" in str(warning) and "See: one." in str(warning) for warning in corpus.dataset.warnings)
    assert not make_protocol(corpus, SplitSettings()).warnings


def test_a_large_class_is_clustered_in_blocks(monkeypatch):
    rng, truth = np.random.default_rng(0), np.arange(1200) % 300
    spectra = (rng.normal(size=(300, 2, 513))[truth] + 0.3 * rng.normal(size=(1200, 2, 513))).astype("float16")
    monkeypatch.setattr(clustering, "BLOCK", 200)
    _, groups = similarity.similar(spectra, np.arange(1200), np.ones((1200, 1), bool), False)
    assert len(set(zip(truth, groups, strict=True))) == 300


@pytest.mark.parametrize(("load", "name", "recall"), [(urbansound8k, "urbansound8k", 0.9), (emodb, "emodb", 0.7)])
def test_inferred_groups_agree_with_the_true_ones(real_data, load, name, recall):
    dataset = load(path=str(real_data(name)))
    rows = [(dataset.root / clip.path, *clip.labels) for clip in dataset.clips]
    corpus = audit(files(path=str(write_table("t.csv", [("path", "label"), *rows]))))
    classes = pairs_in(np.array([clip.labels[0] for clip in dataset.clips]))
    true = pairs_in(np.array([clip.group for clip in dataset.clips])) & classes
    found = pairs_in(corpus.group_ids) & classes
    assert ((true & found).sum(axis=1) / found.sum(axis=1)).mean() > 0.7
    assert ((true & found).sum(axis=1) / true.sum(axis=1)).mean() > recall


@pytest.mark.parametrize(
    ("name", "odd"),
    [
        ("sample rate", lambda path, wave: write(path, wave, 15_990)),
        ("length", lambda path, wave: write(path, np.tile(wave, 2))),
        ("format", lambda path, wave: write(path.with_suffix(".flac"), wave)),
        ("format", lambda path, wave: write(path, np.column_stack([wave, wave]))),
    ],
)
def test_a_label_that_the_files_give_away(clips, name, odd):
    assert not any("read off" in str(warning) for warning in audit(files(path=str(clips))).dataset.warnings)
    shutil.rmtree(clips / "low")
    for take in range(8):
        odd(clips / f"low/{take}.wav", noisy(2000, 0.6, take))
    [warning] = [str(one) for one in audit(files(path=str(clips))).dataset.warnings if "read off" in str(one)]
    assert f"files' {name}" in warning


def test_ultrasound_is_named_and_learnt_when_slowed_down():
    from zoo.export.write import write_onnx

    time = np.arange(48_000) / 192_000
    for seed in range(16):
        call = np.sin(2 * np.pi * (30_000, 50_000)[seed % 2] * time) * np.sin(40 * time) ** 8 / 4
        write(
            f"f/{('low', 'high')[seed % 2]}/{seed}.wav",
            call + np.random.default_rng(seed).normal(0, 0.003, 48_000),
            192_000,
        )
    [deaf] = run("f", backbone="tiny", out="deaf")
    slowed = run("f", ["cleanup.slow_down=10"], backbone="tiny", out="slowed")
    assert ["cleanup.slow_down=10" in " ".join(one["warnings"]) for one in (deaf, slowed[0])] == [True, False]
    assert deaf["metrics"]["accuracy"] < slowed[0]["metrics"]["accuracy"] == 1
    write_onnx(load_model(slowed.best_model).backend.predictor, Path("model.onnx"))
    for model in map(load_model, (slowed.best_model, "model.onnx")):
        assert [(one.label, one.end_s) for one in model.timeline("f/high/1.wav")] == [("high", 0.25)]


def test_a_model_keeps_the_channel_that_it_was_trained_on():
    for seed in range(16):
        channels = [noisy(hertz, 0.3, seed) for hertz in (500, 3000)]
        write(f"f/{'ab'[seed % 2]}/{seed}.wav", np.column_stack(channels[:: (-1) ** seed]))
    results = run("f", ["data.channel=2"], backbone="tiny")
    labels = [load_model(results.best_model, channel=channel).predict("f/a/0.wav").label for channel in (None, 1)]
    assert (results[0]["metrics"]["accuracy"], labels) == (1, ["a", "b"])
