import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from zoo.audio.windows import spans


def starts(length, size, hop, most, block):
    wave = np.arange(length, dtype=np.float32)
    found = []
    for first, span in spans((wave[i : i + block] for i in range(0, length, block)), 1, size, hop, most):
        np.testing.assert_array_equal(span, wave[first : first + len(span)])
        assert len(span) == length < size or (len(span) - size) % hop == 0
        found += range(first, first + max(len(span) - size, 0) + 1, hop)
    return found


@given(st.integers(1, 200), st.integers(1, 30), st.integers(1, 30), st.integers(1, 5), st.integers(1, 50))
def test_windows_do_not_depend_on_how_the_audio_arrives(length, size, hop, most, block):
    expected = sorted({*range(0, length - size + 1, hop), max(length - size, 0)})
    assert starts(length, size, hop, most, block) == expected


def test_a_codecs_few_extra_samples_earn_no_window():
    assert len(list(spans([np.zeros(16_010, np.float32)], 16_000, 16_000, 16_000))) == 1
