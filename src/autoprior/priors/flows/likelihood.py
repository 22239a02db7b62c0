"""The data term of a batch of problems, under Gaussian and Poisson noise."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...core import Operator, Problem

MAX_MATRIX_VALUES = 2**25
"""Operators are converted to dense matrices only if those hold at most this many values."""


class Likelihood:
    """The gradient of ``-log p(y | x)``, which is ``A^T ((A x - y) / variance(A x))``.

    That is exact for Gaussian and for Poisson noise, and the quasi-likelihood of Wedderburn (1974)
    for their sum. It needs the operator's adjoint but not autograd, so it accepts any operator.

    Parameters
    ----------
    problems : sequence of Problem
        They have equal shapes and a noise model each.
    device : str
    """

    def __init__(self, problems: Sequence[Problem], device: str) -> None:
        self._operator = _BatchOperator([problem.operator for problem in problems], device)
        self._y = _stack_rows([problem.y for problem in problems], device)
        self._measured = _stack_rows([problem.operator.measured for problem in problems], device)
        noise_models = [problem.noise for problem in problems if problem.noise is not None]
        self._std = _stack_rows([noise.std for noise in noise_models], device)
        self._gain = _stack_rows([noise.gain for noise in noise_models], device)
        self._speckle = _stack_rows([noise.speckle for noise in noise_models], device)
        self._dark = _stack_rows([noise.dark for noise in noise_models], device)

    def compute_gradient(self, x: Tensor) -> Tensor:
        """Return the gradient at `x`. Both have shape (batch, *signal_shape)."""
        predicted = self._operator.forward(x.flatten(1))
        weighted_residual = (predicted - self._y) * self._compute_precision(predicted)
        return self._operator.adjoint(weighted_residual).reshape(x.shape)

    def compute_residual_norms(self, x: Tensor) -> Tensor:
        """Return each signal's RMS residual in multiples of the noise std, with shape (batch,)."""
        predicted = self._operator.forward(x.flatten(1))
        squares = (predicted - self._y) ** 2 * self._compute_precision(predicted)
        return (squares.sum(1) / self._measured.sum(1).clamp(min=1)).sqrt()

    def _compute_precision(self, predicted: Tensor) -> Tensor:
        # Below half a photon the Poisson loss continues as a parabola, since G(z) may be negative.
        intensity = torch.maximum(predicted - self._dark, self._gain / 2)
        variance = self._std**2 + intensity * (self._gain + self._speckle**2 * intensity)
        return self._measured / variance


class _BatchOperator:
    """Applies one operator to each row of a tensor, in one matrix product where possible."""

    def __init__(self, operators: Sequence[Operator], device: str) -> None:
        self._operators = operators
        self._device = device
        # A mask acts as the identity, since the precision is zero where nothing was measured.
        self._is_identity = operators[0].pointwise
        self._matrices = None if self._is_identity else _build_matrices(operators, device)

    def forward(self, x: Tensor) -> Tensor:
        if self._is_identity:
            return x
        if self._matrices is not None:
            return (x[:, None] @ self._matrices.mT)[:, 0]
        pairs = zip(self._operators, x.cpu().numpy(), strict=True)
        rows = [operator.forward(row.reshape(operator.signal_shape)) for operator, row in pairs]
        return _stack_rows(rows, self._device)

    def adjoint(self, y: Tensor) -> Tensor:
        if self._is_identity:
            return y
        if self._matrices is not None:
            return (y[:, None] @ self._matrices)[:, 0]
        pairs = zip(self._operators, y.cpu().numpy(), strict=True)
        rows = [operator.adjoint(row.reshape(operator.output_shape)) for operator, row in pairs]
        return _stack_rows(rows, self._device)


def _build_matrices(operators: Sequence[Operator], device: str) -> Tensor | None:
    """Return one matrix for all `operators` or a stack of them, or None if a loop is cheaper."""
    first = operators[0]
    distinct_count = len({id(operator) for operator in operators})
    is_shared = distinct_count == 1 and len(operators) > 1
    output_size = math.prod(first.output_shape)
    value_count = distinct_count * output_size * math.prod(first.signal_shape)
    if value_count > MAX_MATRIX_VALUES or (device == "cpu" and not is_shared):
        return None
    basis = np.eye(output_size, dtype=np.float32).reshape(output_size, *first.output_shape)
    if is_shared:
        return _stack_rows([first.adjoint(vector) for vector in basis], device)
    return torch.stack(
        [_stack_rows([each.adjoint(vector) for vector in basis], device) for each in operators]
    )


def _stack_rows(values: Sequence, device: str) -> Tensor:
    """Return numbers or arrays as the rows of a float32 matrix."""
    return torch.from_numpy(np.array(values, np.float32).reshape(len(values), -1)).to(device)
