"""Linear algebra that the zoo's own threads can share out."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from zoo.arrays import Array

BLOCK = 96


class Cholesky:
    """The factor of a symmetric `matrix`, which it overwrites. Raises LinAlgError unless that is positive definite.

    It works by blocks, in NumPy's products. NumPy's own computes in float64, at three times the cost. SciPy's holds
    Python's lock, and brings a second pool of threads that spin against NumPy's.
    """

    def __init__(self, matrix: Array) -> None:
        self._root, self._blocks = matrix, list[tuple[int, int, Array]]()  # With the inverse of each on the diagonal.
        for start in range(0, len(matrix), BLOCK):
            stop = start + BLOCK
            panel = matrix[start:, start:stop] - matrix[start:, :start] @ matrix[start:stop, :start].T
            inverse = np.linalg.inv(np.linalg.cholesky(panel[:BLOCK]))
            matrix[stop:, start:stop] = panel[BLOCK:] @ inverse.T
            self._blocks.append((start, stop, inverse))

    def whiten(self, right: Array) -> Array:
        """The factor's inverse times `right`."""
        x = np.empty(right.shape, np.float32)
        for start, stop, inverse in self._blocks:
            x[start:stop] = inverse @ (right[start:stop] - self._root[start:stop, :start] @ x[:start])
        return x

    def solve(self, right: Array) -> Array:
        """The matrix's inverse times `right`."""
        x = self.whiten(right)
        for start, stop, inverse in reversed(self._blocks):
            x[start:stop] = inverse.T @ (x[start:stop] - self._root[stop:, start:stop].T @ x[stop:])
        return x


class _SingleThreadedBlas:
    """While any thread is inside, NumPy multiplies on the calling thread. Its own would compete with the zoo's."""

    def __init__(self) -> None:
        self._lock, self._inside, self._limit = threading.Lock(), 0, ExitStack()

    @cached_property
    def _libraries(self) -> Any:
        """One that came with torch is left to torch."""
        found = ThreadpoolController().select(user_api="blas")
        paths = [library["filepath"] for library in found.info()]
        return found.select(filepath=[path for path in paths if "torch" not in "".join(Path(path).parts[-3:-1])])

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._inside:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._inside += 1
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if not self._inside:
                    self._limit.close()


single_threaded_blas = _SingleThreadedBlas()
