import numpy as np
import pytest
from scipy.linalg import solve_triangular

from zoo.linalg import BLOCK, Cholesky
from zoo.training.ridge import Ridge


@pytest.mark.parametrize("size", [1, BLOCK, BLOCK + 1, 3 * BLOCK + 17])
def test_it_solves_and_whitens_as_lapack_does(size):
    rng = np.random.default_rng(0)
    x, right = rng.normal(size=(size, 50)), rng.normal(size=(size, 4))
    matrix = x @ x.T / 50 + 0.1 * np.eye(size)
    factor = Cholesky(np.float32(matrix))
    np.testing.assert_allclose(factor.solve(np.float32(right)), np.linalg.solve(matrix, right), atol=2e-3)
    whitened = solve_triangular(np.linalg.cholesky(matrix), right, lower=True)
    np.testing.assert_allclose(factor.whiten(np.float32(right)), whitened, atol=1e-3)


def test_ridge_survives_a_penalty_below_rounding():
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(150, 400))).repeat(2, axis=0)
    targets = np.eye(3, dtype="f")[np.arange(150) % 3].repeat(2, axis=0)
    ridge = Ridge(x, targets, np.ones(300, "f"), np.zeros(300, int))
    np.testing.assert_allclose(ridge.predictions(*ridge.coefficients(1e-9)), targets, atol=0.02)
