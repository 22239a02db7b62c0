"""The base class of linear measurement operators, and their composition."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..numerics import operator_probing as probing
from ..numerics.conjugate_gradient import solve_conjugate_gradient
from ..numerics.dct import apply_dct_filter
from ..numerics.dtypes import promote_to_float
from .arguments import validate_shape, validate_size
from .hashing import compute_digest
from .typing import Array, Shape, Window

GAIN_PROBE_COUNT = 4
SOLVER_TOLERANCE = 1e-4
"""Relative residual norm at which `solve_regularized` stops."""
PRECONDITIONER_FLOOR = 1e-12
"""Added to the preconditioner's denominator, as a fraction of the peak spectral response."""
DATA_STEP_ITERATIONS = 4


class DataTerm(NamedTuple):
    """The inputs of `Operator.apply_data_step` that are constant across iterations."""

    y: ndarray
    adjoint_y: ndarray
    response: ndarray
    """The result of `Operator.estimate_spectral_response`."""
    is_noiseless: bool


class Operator(ABC):
    """A linear map A from a signal with 1, 2 or 3 axes to its measurements.

    A subclass implements `forward` and `adjoint`. Every other method has a default that needs
    only those two, and may be overridden where a closed form exists. ``A @ B`` is the operator
    that applies B and then A.

    Parameters
    ----------
    shape : tuple of int
        The signal's shape without its channel axis: (length,), (height, width) or
        (depth, height, width).
    channels : int
        The size of the signal's last axis, which is present also when it is 1.

    Raises
    ------
    InputError
        If `shape` does not have 1 to 3 axes, or a size is below 1.
    """

    pointwise: ClassVar[bool] = False
    """Whether each measurement is the signal's sample at the same index."""
    fourier: ClassVar[bool] = False
    """Whether it samples the k-space of complex images, stored as pairs of channels."""
    stride: int | None = None
    """Samples per measurement along each axis, or None if the operator cannot be cropped."""
    kernel_radius = 0
    """How many samples beyond its own a measurement depends on, along each axis."""
    norm_bound: float | None = None
    """An upper bound on the largest singular value, if one is known in closed form."""

    def __init__(self, shape: Shape, channels: int = 1) -> None:
        self.shape = validate_shape(shape, max_ndim=3)
        self.channels = validate_size("channels", channels)

    @abstractmethod
    def forward(self, x: Array) -> Array:
        """Return A x, of shape `output_shape`, for an array or tensor of shape `signal_shape`."""

    @abstractmethod
    def adjoint(self, y: Array) -> Array:
        """Return A' y, of shape `signal_shape`, for an array or tensor of shape `output_shape`."""

    def __matmul__(self, inner: Operator) -> Operator:
        if not isinstance(inner, Operator):
            return NotImplemented
        return Composition(self, inner)

    @property
    def ndim(self) -> int:
        """The number of signal axes, excluding the channel axis."""
        return len(self.shape)

    @property
    def signal_shape(self) -> Shape:
        """The shape of x, including the channel axis."""
        return (*self.shape, self.channels)

    @property
    def output_shape(self) -> Shape:
        """The shape of A x."""
        return self.forward(np.zeros(self.signal_shape, np.float32)).shape

    @property
    def measured(self) -> ndarray:
        """A boolean array of shape `output_shape`. A x is zero where it is false."""
        return np.broadcast_to(True, self.output_shape)

    @property
    def base_operator(self) -> Operator:
        """The operator of whose measurements this one is a subset; by default itself."""
        return self

    @property
    def operands(self) -> tuple[Operator, ...]:
        """The operators that this one wraps."""
        return tuple(value for value in vars(self).values() if isinstance(value, Operator))

    @property
    def fingerprint(self) -> str:
        """A digest of the response to a fixed probe, so custom operators have one too."""
        probe = np.random.default_rng(0).standard_normal(self.signal_shape)
        return compute_digest(self.signal_shape, np.asarray(self.forward(probe), np.float32))

    def apply_gram(self, x: Array) -> Array:
        """Return A'A x."""
        return self.adjoint(self.forward(x))

    def measure_constant(self, values: ndarray | float) -> ndarray:
        """Return A x for the constant signal with `values`, a scalar or one value per channel."""
        x = np.broadcast_to(np.asarray(values, float), self.signal_shape)
        # Compiled code in a custom operator may misread an array with zero strides.
        return self.forward(x if self.pointwise else x.copy())

    def crop(self, window: Window) -> Operator:
        """Return the operator on ``x[window]``. Only called if `stride` is set."""
        cropped = copy(self)
        cropped.shape = tuple(span.stop - span.start for span in window)
        return cropped

    def convert_arrays(self, convert: Callable[[ndarray], Array]) -> Self:
        """Return a copy with `convert` applied to each array, such as to move it to a device."""
        converted = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, ndarray):
                setattr(converted, name, convert(value))
            elif isinstance(value, Operator):
                setattr(converted, name, value.convert_arrays(convert))
        return converted

    def estimate_norm(self) -> float:
        """Return the largest singular value of A, or a slight overestimate."""
        if self.pointwise:
            return 1.0
        if self.norm_bound is not None:
            return self.norm_bound
        return probing.estimate_spectral_norm(self.apply_gram, self.signal_shape)

    def estimate_gain(self) -> float:
        """Return the typical root mean square of the measurements of a signal of magnitude 1."""
        if self.pointwise or self.base_operator.stride:
            return 1.0
        shape = self.signal_shape
        white = probing.draw_signs(np.random.default_rng(0), (GAIN_PROBE_COUNT, *shape))
        # An averaging operator attenuates white probes, so a constant one is included.
        probes = [*white, np.ones(shape)]
        return float(np.sqrt(np.mean([self.forward(x)[self.measured] ** 2 for x in probes])))

    def estimate_spectral_response(self) -> ndarray:
        """Return the diagonal of A'A in the DCT basis, an array of shape `shape`.

        It is exact for a blur. For other operators it is an approximation for preconditioning.
        """
        if not self.stride:
            return probing.estimate_peak_response(self.adjoint, self.output_shape)
        diagonal = probing.estimate_dct_diagonal(self.apply_gram, self.signal_shape)
        if self.kernel_radius:
            return np.maximum(diagonal, 0)
        return np.full(self.shape, abs(diagonal.mean()))

    def compute_initial_estimate(self, y: ndarray) -> ndarray:
        """Return the back-projection c A'y, with the scalar c that minimizes the residual."""
        back_projection = self.adjoint(y.astype(float))
        output_energy = np.sum(self.forward(back_projection) ** 2)
        return np.sum(back_projection**2) / (output_energy or 1) * back_projection

    def get_holdout_groups(self) -> ndarray:
        """Return a label for each measurement; cross-validation holds out equal labels together.

        Returns
        -------
        ndarray of int, shape `output_shape`
            Labels from 0 to the number of groups minus 1. By default all are distinct.
        """
        shape = self.output_shape
        return np.arange(math.prod(shape)).reshape(shape)

    def solve_regularized(
        self,
        y: ndarray,
        penalty: ndarray,
        response: ndarray,
        steps: int,
        kept: ndarray | None = None,
    ) -> ndarray:
        """Minimize ``|A x - y|^2 + x' P x``, by default with preconditioned conjugate gradients.

        Parameters
        ----------
        y : ndarray of shape `output_shape`
            The measurements.
        penalty : ndarray of shape `shape`
            The diagonal of P in the DCT basis.
        response : ndarray of shape `shape`
            The result of `estimate_spectral_response`.
        steps : int
            The maximum number of iterations. An override may ignore it.
        kept : ndarray of bool, shape `output_shape`, optional
            The measurements that enter the first term; by default all. `Subset` passes it.

        Returns
        -------
        ndarray of shape `signal_shape`
        """

        def apply_normal_matrix(x: ndarray) -> ndarray:
            gram = self.apply_gram(x) if kept is None else self.adjoint(self.forward(x) * kept)
            return gram + apply_dct_filter(x, penalty)

        inverse = 1 / (response + penalty + PRECONDITIONER_FLOOR * response.max())
        return solve_conjugate_gradient(
            apply_normal_matrix,
            self.adjoint(y if kept is None else y * kept),
            steps,
            lambda x: apply_dct_filter(x, inverse),
            SOLVER_TOLERANCE,
        )

    def apply_data_step(self, x: ndarray, data: DataTerm, weight: float) -> ndarray:
        """Approximate ``argmin_z |A z - y|^2 + weight |z - x|^2``, for plug-and-play.

        In noiseless imputation the measured samples are copied instead, whatever `weight` is.
        """
        if self.pointwise and data.is_noiseless and not self.measured.all():
            return np.where(self.measured, data.y, x)
        residual = data.y - self.forward(x)
        penalty = np.full(self.shape, weight)
        return x + self.solve_regularized(residual, penalty, data.response, DATA_STEP_ITERATIONS)


class Composition(Operator):
    """The operator ``outer @ inner``, which applies `inner` first.

    Parameters
    ----------
    outer, inner : Operator
        The output shape of `inner` must be the signal shape of `outer`. A channel axis of size 1
        is added if needed.

    Raises
    ------
    InputError
        If the shapes do not match.
    """

    def __init__(self, outer: Operator, inner: Operator) -> None:
        super().__init__(inner.shape, inner.channels)
        self._inner_output_shape = inner.output_shape
        if outer.signal_shape not in (self._inner_output_shape, (*self._inner_output_shape, 1)):
            raise InputError(
                f"cannot compose operators: the right one returns shape {self._inner_output_shape},"
                f" but the left one takes shape {outer.signal_shape}"
            )
        self.outer = outer
        self.inner = inner

    def forward(self, x: Array) -> Array:
        """Apply `inner`, then `outer`."""
        intermediate = self.inner.forward(promote_to_float(x))
        return self.outer.forward(intermediate.reshape(self.outer.signal_shape))

    def adjoint(self, y: Array) -> Array:
        """Apply the adjoint of `outer`, then that of `inner`."""
        intermediate = self.outer.adjoint(promote_to_float(y))
        return self.inner.adjoint(intermediate.reshape(self._inner_output_shape))

    @property
    def output_shape(self) -> Shape:
        """The output shape of `outer`."""
        return self.outer.output_shape

    @property
    def measured(self) -> ndarray:
        """The measurement mask of `outer`."""
        return self.outer.measured

    def get_holdout_groups(self) -> ndarray:
        """Return the groups of `outer`."""
        return self.outer.get_holdout_groups()
