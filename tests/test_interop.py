"""Other libraries' objects and operators, against the real packages."""

import numpy as np
import pylops
import pytest
import scipy.sparse
import torch
from samples import compute_rmse, make_series

import autoprior
from autoprior import InputError, adapt
from autoprior.operators import Identity, Mask, Matrix

X = make_series(120)[:, 0]
MATRIX = np.random.default_rng(0).normal(size=(30, 120))


@pytest.mark.parametrize(
    "operator",
    [
        MATRIX,
        scipy.sparse.csr_array(MATRIX),
        scipy.sparse.linalg.aslinearoperator(MATRIX),
        pylops.MatrixMult(MATRIX),
        lambda x: torch.tensor(MATRIX).to(x) @ x,
    ],
)
def test_adapted_matrix_matches_matrix_operator(operator):
    recipe = autoprior.Recipe.single("tv", 30)
    expected = autoprior.solve(autoprior.Problem(Matrix(MATRIX), MATRIX @ X), recipe).x
    assert (
        compute_rmse(autoprior.solve(adapt(operator, MATRIX @ X, (120,)), recipe).x, expected)
        < 1e-4
    )


def test_adapted_operator_accepts_integers():
    operator = adapt(MATRIX, MATRIX @ X).operator
    values = np.arange(120, dtype=np.uint8)[:, None]
    for x in (values, torch.tensor(values)):
        np.testing.assert_allclose(operator.forward(x), MATRIX @ values[:, 0], rtol=1e-5)


def test_adapt_reads_four_axes_as_volume():
    problem = adapt(MATRIX, MATRIX @ X, (3, 4, 5, 2))
    assert (problem.shape, problem.channels) == ((3, 4, 5), 2)
    np.testing.assert_allclose(problem.operator.forward(X.reshape(3, 4, 5, 2)), problem.y)


def test_complex_measurements_recover_real_signal():
    wave = np.exp(1j * np.outer(np.arange(24), np.arange(120)) / 25)
    for operator in (wave, lambda x: torch.tensor(wave).cfloat() @ x.cfloat()):
        x = autoprior.solve(adapt(operator, wave @ X, (120,)), prior="gaussian-process").x
        assert compute_rmse(x, X) < 0.01


def test_adapt_detects_mask_and_identity():
    keep = np.arange(120) % 3 > 0
    assert type(adapt(pylops.Diagonal(1.0 * keep), X * keep).operator) is Mask
    assert type(adapt(lambda x: x, X, (120,)).operator) is Identity


def test_wrong_adjoint_or_nonlinear_function_is_refused():
    class WrongAdjoint(autoprior.Operator):
        forward = adjoint = staticmethod(lambda x: np.cumsum(x, 0))

    wrong = scipy.sparse.linalg.LinearOperator((30, 120), MATRIX.dot, lambda y: 1.02 * y @ MATRIX)
    problems = [autoprior.Problem(WrongAdjoint((120,)), X), adapt(wrong, MATRIX @ X)]
    for problem in [*problems, adapt(torch.sigmoid, X, (120,))]:
        with pytest.raises(InputError, match="dot test"):
            autoprior.solve(problem)
    with pytest.raises(InputError, match="adapt"):
        autoprior.Problem(wrong, MATRIX @ X)
