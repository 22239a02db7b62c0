"""Wraps matrices, SciPy and PyLops operators, and PyTorch functions as an `Operator`."""

import math
import threading
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from ..core import Array, Noise, Operator, Problem, Shape
from ..core.arrays import is_instance, to_numpy
from ..errors import InputError
from ..numerics.dtypes import promote_to_float
from ..operators import Identity, Mask

MASK_TOLERANCE = 1e-6
"""The relative error within which an operator counts as a mask. It allows for float32."""

# Operators of other libraries may reuse internal buffers, so calls are serialized.
_CALL_LOCK = threading.RLock()


class ExternalOperator(Operator):
    """The base of the wrappers. Subclasses receive and return NumPy arrays."""

    @abstractmethod
    def _apply_forward(self, x: ndarray) -> ndarray: ...

    @abstractmethod
    def _apply_adjoint(self, y: ndarray) -> ndarray: ...

    def forward(self, x: Array) -> Array:
        """Apply the wrapped operator. A complex measurement becomes two real ones."""
        return _call_with_numpy(self._apply_forward, x)

    def adjoint(self, y: Array) -> Array:
        """Apply the wrapped operator's adjoint."""
        return _call_with_numpy(self._apply_adjoint, y).reshape(self.signal_shape)

    @cached_property
    def output_shape(self) -> Shape:
        """The shape of A x."""
        return super().output_shape


class MatvecOperator(ExternalOperator):
    """An object with `matvec` and `rmatvec`, which acts on the flattened signal."""

    def __init__(self, shape: Shape, channels: int, linear_operator: Any, is_complex: bool) -> None:
        super().__init__(shape, channels)
        self._linear_operator = linear_operator
        self._is_complex = is_complex

    def _apply_forward(self, x: ndarray) -> ndarray:
        y = np.ravel(self._linear_operator.matvec(x.ravel()))
        return _split_complex(y + 0j if self._is_complex else y).ravel()

    def _apply_adjoint(self, y: ndarray) -> ndarray:
        if self._is_complex:
            y = y[::2] + 1j * y[1::2]
        return np.real(self._linear_operator.rmatvec(y))


class TorchFunctionOperator(ExternalOperator):
    """A linear PyTorch function, whose adjoint is computed by autograd.

    The function receives tensors of shape `input_shape`. They have the device and precision of
    `y` if that is a floating-point tensor, and are float32 otherwise.
    """

    def __init__(
        self, shape: Shape, channels: int, function: Callable, input_shape: Shape, y: Any
    ) -> None:
        import torch

        super().__init__(shape, channels)
        self._function = function
        self._input_shape = input_shape
        template = y.real.new_zeros(()) if isinstance(y, torch.Tensor) else torch.zeros(())
        self._template = template if template.is_floating_point() else template.float()

    def _evaluate(self, x: Any) -> Any:
        import torch

        y = self._function(x)
        return torch.view_as_real(y.resolve_conj()) if y.is_complex() else y

    def _apply_forward(self, x: ndarray) -> ndarray:
        import torch

        with torch.no_grad():
            y = self._evaluate(self._template.new_tensor(x.reshape(self._input_shape)))
        return y.cpu().numpy()

    def _apply_adjoint(self, y: ndarray) -> ndarray:
        import torch

        with torch.enable_grad():
            x = self._template.new_zeros(self._input_shape).requires_grad_()
            output = self._evaluate(x)
            (gradient,) = torch.autograd.grad(output, x, output.new_tensor(y))
        return gradient.cpu().numpy()


def build_problem(
    operator: ExternalOperator, y: Any, noise: Noise | float | None, bounds: tuple[Any, Any] | None
) -> Problem:
    """Build the problem, with an `Identity` or `Mask` in place of `operator` if it equals one.

    Raises
    ------
    InputError
        If the size of `y` is not that of the operator's output.
    """
    simplified = _simplify_operator(operator)
    y = _split_complex(y)
    if y.size != math.prod(simplified.output_shape):
        raise InputError(
            f"the operator returns shape {simplified.output_shape}, but y has shape {y.shape}"
        )
    model = noise if isinstance(noise, Noise | None) else Noise(noise)
    return Problem(simplified, y.reshape(simplified.output_shape), model, bounds)


def _call_with_numpy(function: Callable[[ndarray], ndarray], x: Array) -> Array:
    """Call `function` on a NumPy copy of `x`, and return a result of the same type as `x`."""
    x = promote_to_float(x)
    with _CALL_LOCK:
        if is_instance(x, "torch", "Tensor"):
            return x.new_tensor(function(x.cpu().numpy()))
        return np.array(function(np.array(x)), np.result_type(x, np.float32))


def _split_complex(y: Any) -> ndarray:
    """Convert to a real array. Complex input gets a last axis of real and imaginary parts."""
    if is_instance(y, "torch", "Tensor") and y.is_complex():
        y = y.detach().cpu().resolve_conj().numpy()
    elif is_instance(y, "torch", "Tensor"):
        return to_numpy(y)
    return np.stack([np.real(y), np.imag(y)], -1) if np.iscomplexobj(y) else to_numpy(y)


def _simplify_operator(operator: Operator) -> Operator:
    """Detect a mask, so that the priors and validation for imputation or denoising apply."""
    if math.prod(operator.output_shape) != math.prod(operator.signal_shape):
        return operator
    probe = 1 + np.random.default_rng(0).random(operator.signal_shape)
    output = operator.forward(probe).reshape(probe.shape)
    known = output != 0
    if not np.allclose(output, probe * known, rtol=MASK_TOLERANCE, atol=0):
        return operator
    if known.all():
        return Identity(operator.shape, operator.channels)
    return Mask(known, operator.channels)
