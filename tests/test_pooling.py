import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from zoo.audio.windows import count_windows, spans
from zoo.pooling import Pooling, RunningPool


@pytest.mark.parametrize(("pooling", "second"), [(Pooling(5, 5), np.max), (Pooling(5, 0, 5), np.std)])
def test_pooling_windows_in_any_parts_is_pooling_over_all_time(pooling, second):
    steps = np.random.default_rng(0).normal(3, 1, (7, 4, 5)).astype("float32")  # [windows, time, width]
    rows, running = np.hstack([steps.mean(1), second(steps, 1)]), RunningPool()
    for part in np.split(rows, [1, 5]):
        running.add(part, pooling, len(part))
    for found in (running.result(), pooling(torch.tensor(rows))):
        np.testing.assert_allclose(found, np.r_[steps.mean((0, 1)), second(steps, (0, 1))], rtol=1e-5)


@given(st.integers(1, 3000), st.integers(50, 400), st.sampled_from([1, 2]))
def test_windows_are_counted_as_they_are_cut(samples, hop, overlap):
    cut = list(spans([np.zeros(samples, "float32")], 1000, hop * overlap, hop))
    assert sum(count_windows(samples, hop * overlap, hop, 1000)) == len(cut)
