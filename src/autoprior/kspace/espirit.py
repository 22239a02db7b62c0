"""Estimates coil sensitivity maps by ESPIRiT (Uecker et al., 2014)."""

import itertools
import math

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view

from ..core import Shape
from ..operators.fourier import centred_fft

MAX_KERNEL_SIZE = 6
MIN_SINGULAR_VALUE_CUTOFF = 0.01
"""Singular values below this fraction of the largest are treated as noise."""
NOISE_QUARTILE_MULTIPLE = 2.5
"""Singular values below this multiple of the lower quartile are treated as noise too."""
MAX_NOISE_POWER = 0.01
"""The upper bound on the squared cutoff that the lower quartile gives."""

FOLD_OVER_EIGENVALUE = 0.9
"""A second eigenvalue above this indicates that two parts of the object alias to one pixel."""
MIN_FOLD_OVER_FRACTION = 0.01
"""A second set of maps is estimated if more than this fraction of the pixels alias."""
FOLD_OVER_GRID_SIZE = 32

POWER_ITERATIONS = 6
EIGENVALUE_EXPONENT = 4
"""Each map is weighted by this power of its eigenvalue, so that it fades outside the object."""
ROWS_PER_CHUNK = 32
"""The number of image rows whose coil-by-coil matrices are in memory at once."""


def estimate_coil_maps(calibration_data: ndarray, shape: Shape) -> ndarray:
    """Return the dominant eigenvectors of the ESPIRiT operator at each pixel.

    The maps s satisfy W(r) s(r) = s(r), where W is the projection on the signal subspace of the
    calibration matrix, expressed in image space. Power iteration starts from the low-resolution
    coil images, so the maps absorb their phase and leave an image that is nearly real.

    Parameters
    ----------
    calibration_data : ndarray, complex, shape (coils, rows, columns)
        The fully sampled center of k-space.
    shape : (int, int)
        The (readout, phase) size of the image.

    Returns
    -------
    ndarray, complex64, shape (sets, coils, readout, phase)
        There are two sets if the object folds over, and otherwise one.
    """
    kernel = _compute_projection_kernel(calibration_data)
    coil_count = len(calibration_data)
    set_count = 2 if coil_count > 2 and _detect_fold_over(kernel) else 1
    initial = np.moveaxis(compute_low_resolution_images(calibration_data, shape), 0, -1)
    rows, columns = ((np.arange(size) - size // 2) / size for size in shape)
    maps = np.empty((set_count, *initial.shape), np.complex64)
    for top in range(0, len(rows), ROWS_PER_CHUNK):
        chunk = slice(top, top + ROWS_PER_CHUNK)
        matrices = _compute_pixel_matrices(kernel, rows[chunk], columns)
        eigenvectors: list[ndarray] = []
        for index in range(set_count):
            phase_ramp = np.exp(1j * index * np.arange(coil_count), dtype=np.complex64)
            vector, value = _run_power_iteration(
                matrices, initial[chunk] * phase_ramp, eigenvectors
            )
            eigenvectors.append(vector)
            maps[index, chunk] = vector * value**EIGENVALUE_EXPONENT
    return np.moveaxis(maps, -1, 1)


def compute_low_resolution_images(calibration_data: ndarray, shape: Shape) -> ndarray:
    """Return the (coils, *shape) images of the Hann-windowed, zero-padded calibration data."""
    sizes = calibration_data.shape[1:]
    region = []
    for full_size, size in zip(shape, sizes, strict=True):
        start = full_size // 2 - size // 2
        region.append(slice(start, start + size))
    window = np.outer(*(np.hanning(size + 2)[1:-1] for size in sizes))
    kspace = np.zeros((len(calibration_data), *shape), np.complex64)
    kspace[:, *region] = calibration_data * window
    return centred_fft(kspace, inverse=True)


def _compute_projection_kernel(calibration_data: ndarray) -> ndarray:
    """Return the projection on the signal subspace as a (lags, lags, coils, coils) convolution."""
    coil_count, *sizes = calibration_data.shape
    height, width = (min(MAX_KERNEL_SIZE, max(size // 2, 2), size) for size in sizes)
    windows = sliding_window_view(np.moveaxis(calibration_data, 0, -1), (height, width), (0, 1))
    matrix = windows.reshape(-1, math.prod(windows.shape[2:])).astype(np.complex128)
    powers, vectors = np.linalg.eigh(matrix.T @ matrix.conj())
    powers = np.maximum(powers / (powers[-1] or 1), 0)
    noise_power = 0.0
    if coil_count > 2:  # Most singular values are then noise, and give its level.
        noise_power = NOISE_QUARTILE_MULTIPLE**2 * np.quantile(powers[-len(matrix) :], 0.25)
    cutoff = max(MIN_SINGULAR_VALUE_CUTOFF**2, min(noise_power, MAX_NOISE_POWER))
    weights = powers**2 / (powers**2 + cutoff**2)
    projection = vectors * weights @ vectors.conj().T
    projection = projection.reshape(windows.shape[2:] * 2).transpose(1, 2, 4, 5, 0, 3)
    kernel = np.zeros((2 * height - 1, 2 * width - 1, coil_count, coil_count), np.complex64)
    for top, left in itertools.product(range(height), range(width)):
        block = projection[top, left, ::-1, ::-1] / (height * width)
        kernel[top : top + height, left : left + width] += block
    return kernel


def _compute_pixel_matrices(kernel: ndarray, rows: ndarray, columns: ndarray) -> ndarray:
    """Return the (rows, columns, coils, coils) Fourier transform of `kernel`.

    `rows` and `columns` are coordinates in fractions of the field of view.
    """
    row_basis = _build_fourier_basis(rows, kernel.shape[0])
    column_basis = _build_fourier_basis(columns, kernel.shape[1])
    partial = np.tensordot(row_basis, kernel, 1).reshape(len(rows), kernel.shape[1], -1)
    return (column_basis @ partial).reshape(len(rows), len(columns), *kernel.shape[2:])


def _build_fourier_basis(coordinates: ndarray, lag_count: int) -> ndarray:
    lags = np.arange(lag_count) - lag_count // 2
    return np.exp(2j * np.pi * np.outer(coordinates, lags)).astype(np.complex64)


def _detect_fold_over(kernel: ndarray) -> bool:
    grid = np.linspace(-0.5, 0.5, FOLD_OVER_GRID_SIZE, endpoint=False)
    second_eigenvalues = np.linalg.eigvalsh(_compute_pixel_matrices(kernel, grid, grid))[..., -2]
    return bool(np.mean(second_eigenvalues > FOLD_OVER_EIGENVALUE) > MIN_FOLD_OVER_FRACTION)


def _run_power_iteration(
    matrices: ndarray, vector: ndarray, orthogonal_to: list[ndarray]
) -> tuple[ndarray, ndarray]:
    """Return each matrix's dominant eigenvector and eigenvalue, deflating `orthogonal_to`."""
    for _ in range(POWER_ITERATIONS):
        vector = (matrices @ vector[..., None])[..., 0]
        for other in orthogonal_to:
            vector -= other * np.vecdot(other, vector)[..., None]
        value = np.linalg.norm(vector, axis=-1, keepdims=True)
        vector /= value + 1e-20
    return vector, value
