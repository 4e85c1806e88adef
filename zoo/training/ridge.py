"""Weighted ridge regression in closed form, from one Gram matrix for all inner folds and penalties."""

from functools import cached_property

import torch
from torch import Tensor

from zoo.parallel import chunks

BIAS = 2.0  # The constant feature. A large one leaves the intercept all but unpenalised.
ROWS_AT_ONCE = 4096


def _solve(matrix: Tensor, diagonal: Tensor | float, right: Tensor) -> Tensor:
    """`matrix` is overwritten."""
    matrix.diagonal().add_(diagonal)
    root, failed = torch.linalg.cholesky_ex(matrix)
    if failed:  # A penalty below the rounding error of float32.
        return torch.linalg.lstsq(matrix.double(), right.double()).solution.float()
    halfway = torch.linalg.solve_triangular(root, right, upper=False)
    return torch.linalg.solve_triangular(root.T, halfway, upper=True)


def outer_gram(x: Tensor) -> Tensor:
    """`x @ x.T`. On x86 torch multiplies with MKL, which is slower on AMD and cannot use the symmetry."""
    return torch.from_numpy(x.numpy() @ x.numpy().T)


class Ridge:
    """Rows of `x` with their `targets`, `weights` and `parts`. A row of weight 0 is scored and never learnt from.

    It works on the Gram matrix of the rows or of the features, whichever is smaller. Given the former as `gram`, it
    needs no `x` to give scores.
    """

    def __init__(self, x: Tensor, targets: Tensor, weights: Tensor, parts: Tensor, gram: Tensor | None = None) -> None:
        self.x, self.targets, self.weights, self.parts = x, targets, weights, parts
        self.gram = outer_gram(x) if gram is None and len(x) <= x.shape[1] else gram

    def _moments(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        width = self.x.shape[1] + 1
        gram, cross = torch.zeros(width, width), torch.zeros(width, self.targets.shape[1])
        for some in chunks(rows.nonzero()[:, 0].tolist(), ROWS_AT_ONCE):
            root = self.weights[some, None].sqrt()
            x = torch.nn.functional.pad(self.x[some], (0, 1), value=BIAS).mul_(root)
            gram += outer_gram(x.T)
            cross += x.T @ (self.targets[some] * root)
        return gram, cross

    @cached_property
    def _by_part(self) -> dict[int, tuple[Tensor, Tensor]]:
        return {part: self._moments((self.parts == part) & (self.weights > 0)) for part in self.parts.unique().tolist()}

    def learnt(self, without: int | None) -> Tensor:
        return (self.weights > 0) if without is None else (self.weights > 0) & (self.parts != without)

    def _dual(self, penalty: float, without: int | None) -> Tensor:
        """A coefficient for each row and class."""
        assert self.gram is not None
        rows, duals = self.learnt(without).nonzero()[:, 0], torch.zeros_like(self.targets)
        gram = self.gram.index_select(0, rows).index_select(1, rows).add_(BIAS**2)
        duals[rows] = _solve(gram, penalty / self.weights[rows], self.targets[rows])
        return duals

    def coefficients(self, penalty: float, without: int | None = None) -> tuple[Tensor, Tensor]:
        """[features, classes] and the intercepts, from all parts but one."""
        if self.gram is not None:
            duals = self._dual(penalty, without)
            return self.x.T @ duals, BIAS**2 * duals.sum(dim=0)
        grams, crosses = zip(*(own for part, own in self._by_part.items() if part != without), strict=True)
        solution = _solve(sum(grams, torch.zeros(())), penalty, sum(crosses, torch.zeros(())))
        return solution[:-1], BIAS * solution[-1]

    def scores(self, penalty: float, without: int | None = None) -> Tensor:
        """[rows, classes], for all the rows."""
        if self.gram is not None:
            duals = self._dual(penalty, without)
            return self.gram @ duals + BIAS**2 * duals.sum(dim=0)
        slopes, intercepts = self.coefficients(penalty, without)
        return self.x @ slopes + intercepts
