import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from zoo.audio.frames import frame_windows, stitched, window_starts
from zoo.audio.postprocessing import EventFinder, Postprocessing


def scores_of(length, *events, onsets=()):
    scores = np.zeros((length, 1, 2), "float32")
    for start, end, level in events:
        scores[start:end, 0, 0] = level
    scores[list(onsets), 0, 1] = 0.9
    return scores


def found(scores, **settings):
    return [(one.start, one.end) for one in EventFinder([Postprocessing(**settings)])([scores])]


@given(st.integers(4, 4000), st.integers(1, 1500))
def test_windows_cover_each_frame_once_wherever_blocks_end(samples, block):
    wave = np.arange(samples, dtype="float32")  # At 100 Hz a frame has four samples.
    windows = list(frame_windows(np.split(wave, range(block, samples, block)), 100))
    assert [first for first, _ in windows] == window_starts(samples // 4)
    frames = np.concatenate(list(stitched((first, own[::4]) for first, own in windows)))
    assert frames.tolist() == list(range(0, samples // 4 * 4, 4))


def test_events_that_touch_come_out_as_two():
    assert found(scores_of(60, (10, 40, 0.9), onsets=[10, 25]), edge=0.5) == [(10, 25), (25, 40)]
    assert found(scores_of(60, (10, 40, 0.9), onsets=[11, 50]), edge=0.5) == [(10, 40)]


def test_smoothing_closes_gaps_and_a_minimum_length_drops_blips():
    scores = scores_of(100, (0, 30, 1), (32, 60, 1), (80, 81, 1), (95, 100, 1))
    assert found(scores, smoothing=1) == [(0, 30), (32, 60), (80, 81), (95, 100)]
    assert found(scores, smoothing=1, min_frames=2) == [(0, 30), (32, 60), (95, 100)]
    assert found(scores, smoothing=7, edge=0.5) == [(0, 60), (95, 100)]


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 15, 63]), st.integers(1, 90))
def test_a_stream_gives_the_events_of_the_whole(seed, smoothing, piece):
    rng = np.random.default_rng(seed)
    levels = rng.random((40, 2, 2)).repeat(rng.integers(1, 30, 40), axis=0)
    scores = (levels**2 * rng.uniform(0.7, 1, levels.shape)).astype("float32")
    classes = [Postprocessing(smoothing=smoothing), Postprocessing(edge=0.2, onset=0.6, min_frames=5)]
    whole = [(a, b, i) for i, own in enumerate(classes) for a, b, _ in own.candidates(scores[:, i]).tolist()]
    streamed = EventFinder(classes)(np.split(scores, range(piece, len(scores), piece)))
    assert sorted(one[:3] for one in streamed) == sorted(whole)
