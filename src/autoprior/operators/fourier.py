"""Cartesian MRI sampling: a subset of the Fourier coefficients of each coil's image."""

from typing import Any, Self

import numpy as np
import scipy.fft
from array_api_compat import array_namespace
from numpy import ndarray

from ..core import Array, Operator, Shape
from ..core.arguments import validate_size
from ..core.operator import DataTerm
from ..errors import InputError
from ..numerics.conjugate_gradient import solve_conjugate_gradient
from ..numerics.dtypes import promote_to_float

IMAGE_AXES = (-2, -1)
DATA_STEP_ITERATIONS = 3


def _get_fft_module(x: Array) -> Any:
    return scipy.fft if isinstance(x, ndarray) else array_namespace(x).fft


def centred_fft(x: Array, inverse: bool = False, axes: tuple[int, ...] = IMAGE_AXES) -> Array:
    """Return the orthonormal FFT with the origin at index n // 2, in both image and k-space."""
    fft = _get_fft_module(x)
    transform = fft.ifftn if inverse else fft.fftn
    return fft.fftshift(transform(fft.ifftshift(x, axes=axes), axes=axes, norm="ortho"), axes=axes)


def _view_as(x: Array, dtype: Any) -> Array:
    """Reinterpret the memory of `x` as `dtype`, which changes the size of the last axis."""
    contiguous = np.ascontiguousarray(x) if isinstance(x, ndarray) else x.contiguous()
    return contiguous.reshape(-1).view(dtype).reshape(*x.shape[:-1], -1)


def as_complex(x: Array) -> Array:
    """Convert (height, width, 2 n) real and imaginary parts to (n, height, width) complex."""
    x = promote_to_float(x)
    xp = array_namespace(x)
    dtype = xp.complex64 if x.dtype == xp.float32 else xp.complex128
    return xp.moveaxis(_view_as(x, dtype), -1, 0)


def as_pairs(images: Array) -> Array:
    """Convert (n, height, width) complex to (height, width, 2 n) real and imaginary parts."""
    return _view_as(array_namespace(images).moveaxis(images, 0, -1), images.real.dtype)


class Fourier(Operator):
    """Sample the centred k-space of each coil's image.

    The signal and the measurements have shape (readout, phase, 2 * self.coils). Each complex number
    is stored as two adjacent channels.

    Parameters
    ----------
    sampled : ndarray of bool, shape (readout, phase)
        True at each acquired k-space location.
    coils : int
        The number of receive coils.

    Raises
    ------
    InputError
        If `sampled` does not have 2 axes.
    """

    fourier = True

    def __init__(self, sampled: ndarray, coils: int = 1) -> None:
        self.sampled = np.array(sampled, bool)
        self.coils = validate_size("coils", coils)
        if self.sampled.ndim != 2:
            raise InputError(f"sampled must have 2 axes, got shape {self.sampled.shape}")
        super().__init__(self.sampled.shape, 2 * self.coils)
        # Along an axis where the mask is constant, the FFT and its inverse cancel in A'A.
        varying_axes = tuple(axis for axis in IMAGE_AXES if np.diff(self.sampled, axis=axis).any())
        self._gram_axes = varying_axes or IMAGE_AXES
        self._unshifted_mask = np.fft.ifftshift(self.sampled)

    def replace_mask(self, sampled: ndarray) -> Self:
        """Return the same operator with the k-space mask `sampled`."""
        return type(self)(sampled, self.coils)

    def compute_coil_images(self, x: Array) -> Array:
        """Return the complex image of each coil, of shape (coils, readout, phase)."""
        return as_complex(x)

    def _combine_coil_images(self, images: Array) -> Array:
        """Apply the adjoint of `compute_coil_images`."""
        return as_pairs(images)

    def forward(self, x: Array) -> Array:
        """Return each coil's k-space, with zeros where it is not sampled."""
        return as_pairs(centred_fft(self.compute_coil_images(x)) * self.sampled)

    def adjoint(self, y: Array) -> Array:
        """Return the zero-filled reconstruction."""
        return self._combine_coil_images(centred_fft(as_complex(y) * self.sampled, inverse=True))

    def apply_gram(self, x: Array) -> Array:
        """Return A'A x. Masking k-space is a circular convolution, so it needs no FFT shifts."""
        fft = _get_fft_module(x)
        kspace = fft.fftn(self.compute_coil_images(x), axes=self._gram_axes)
        kspace *= self._unshifted_mask
        return self._combine_coil_images(fft.ifftn(kspace, axes=self._gram_axes))

    @property
    def output_shape(self) -> Shape:
        """(readout, phase, 2 * self.coils)."""
        return (*self.shape, 2 * self.coils)

    @property
    def measured(self) -> ndarray:
        """The mask `sampled`, broadcast over the channels."""
        return np.broadcast_to(self.sampled[..., None], self.output_shape)

    def estimate_spectral_response(self) -> ndarray:
        """Return the sampled fraction of k-space at every frequency."""
        return np.full(self.shape, self.sampled.mean())

    def compute_initial_estimate(self, y: ndarray) -> ndarray:
        """Return the zero-filled reconstruction."""
        return self.adjoint(y)

    def get_holdout_groups(self) -> ndarray:
        """Return one label per k-space location, shared by all coils."""
        labels = np.arange(self.sampled.size).reshape(*self.shape, 1)
        return np.broadcast_to(labels, self.output_shape)

    def apply_data_step(self, x: ndarray, data: DataTerm, weight: float) -> ndarray:
        """Take the data step in single precision, without a preconditioner."""
        x = x.astype(np.float32)
        x += solve_conjugate_gradient(
            lambda update: self.apply_gram(update) + weight * update,
            data.adjoint_y - self.apply_gram(x),
            DATA_STEP_ITERATIONS,
        )
        return x
