"""A table as a sum of independent processes: trends of several scales, cycles and white noise.

Component k has a fixed spectrum s[k] and a covariance C[k] between the columns, so the covariance
at frequency f is the sum of s[k, f] C[k]. DCT coefficients are treated as independent (Whittle's
likelihood), so fitting and imputation both take O(n log n) time.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy import ndarray
from scipy import fft, linalg

from ...core import check_deadline
from ...numerics.conjugate_gradient import solve_conjugate_gradient
from ...numerics.dct import compute_laplacian_spectrum
from ...numerics.masks import interpolate_columns
from .linear_algebra import multiply_rows, solve_banded_cholesky

ROUND_COUNT = 3
UPDATES_PER_ROUND = 20
SOLVER_STEPS = 60
SOLVER_TOLERANCE = 3e-3

FIRST_ORDER_SCALES = (2, 8, 32, 256)
SECOND_ORDER_SCALES = (2, 10)
"""The correlation lengths, in rows, of the rough and the smooth trend components."""
HARMONIC_COUNT = 6
HARMONIC_GROUPS = (slice(0, 1), slice(1, 2), slice(2, 4), slice(4, None))
"""The harmonics of a period that form one component."""
RELATIVE_PEAK_WIDTHS = (0.003, 0.03)
"""Spectral peak widths relative to the fundamental: how fast a cycle's shape changes."""
MIN_PEAK_WIDTH = 1.5
"""In radians over the length of the table."""
MAX_LOG_CHANGE_PER_BAND = 0.4
"""Adjacent frequencies form one band while no log spectrum changes by more than this."""
COVARIANCE_JITTER = 1e-8
LOW_FREQUENCY_DIVISOR = 200
"""The preconditioner matches the mean precision of the lowest 1 / 200 of the frequencies."""


def impute_by_structural_model(
    y: ndarray, known: ndarray, periods: Sequence[float], *, coupled: bool
) -> ndarray:
    """Alternate between fitting the covariances and imputing the most likely values.

    Parameters
    ----------
    y : ndarray of shape (rows, columns)
        The table.
    known : ndarray of bool, shape (rows, columns)
        The measured entries.
    periods : sequence of float
        The periods of the cycles, in rows.
    coupled : bool
        Whether the covariances are full matrices. Otherwise the columns are independent.

    Returns
    -------
    ndarray of shape (rows, columns)
    """
    # Missing rows are appended, since the DCT of a length with a large prime factor is slow.
    padding = [(0, fft.next_fast_len(len(y), real=True) - len(y)), (0, 0)]
    known = np.pad(known, padding)
    x = interpolate_columns(np.pad(y, padding), known)
    spectra = _build_component_spectra(len(x), periods)
    cumulative_change = np.abs(np.diff(np.log(spectra), prepend=0)).max(0).cumsum()
    _, band_starts, band_indices, band_sizes = np.unique(
        cumulative_change // MAX_LOG_CHANGE_PER_BAND,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    band_spectra = np.add.reduceat(spectra, band_starts, 1) / band_sizes
    covariances = np.tile(np.eye(y.shape[1]) / len(spectra), (len(spectra), 1, 1))
    for _ in range(ROUND_COUNT):
        check_deadline()
        coefficients = fft.dct(x, axis=0, norm="ortho")
        if coupled and y.shape[1] > 1:
            bands = np.split(coefficients, band_starts[1:])
            scatter = np.array([band.T @ band for band in bands])
            for _ in range(UPDATES_PER_ROUND):
                check_deadline()
                covariances = _update_covariances(covariances, band_spectra, scatter, band_sizes)
        else:
            energies = np.add.reduceat(coefficients**2, band_starts)
            variances = np.einsum("kii->ki", covariances)
            variances[:] = _fit_variances(variances, band_spectra, energies, band_sizes)
        precisions = _compute_precisions(covariances, band_spectra)[band_indices]
        x = _impute_conditional_mean(x, ~known, precisions)
    return x[: len(y)]


def _build_component_spectra(length: int, periods: Sequence[float]) -> ndarray:
    """Return spectra of shape (components, frequencies), each with mean 1."""
    laplacian = compute_laplacian_spectrum((length,))
    angles = np.pi * np.arange(length) / length
    spectra = [np.ones(length)]
    spectra += [1 / (laplacian + scale**-2.0) for scale in FIRST_ORDER_SCALES]
    spectra += [1 / (laplacian + scale**-2.0) ** 2 for scale in SECOND_ORDER_SCALES]
    for period in periods:
        harmonic_count = min(HARMONIC_COUNT, int(period / 2))
        peak_angles = 2 * np.pi * np.arange(1, harmonic_count + 1)[:, None] / period
        for relative_width in RELATIVE_PEAK_WIDTHS:
            width = max(2 * np.pi * relative_width / period, MIN_PEAK_WIDTH / length)
            peaks = 1 / (width**2 + (angles - peak_angles) ** 2)
            spectra += [peaks[group].sum(0) for group in HARMONIC_GROUPS if len(peaks[group])]
    return np.array(spectra) / np.mean(spectra, 1, keepdims=True)


def _compute_matrix_powers(matrices: ndarray, *exponents: float) -> list[ndarray]:
    """Raise a stack of positive semidefinite matrices to each exponent."""
    values, vectors = np.linalg.eigh(matrices)
    values = np.maximum(values, 1e-13 * values[:, -1:] + 1e-150)
    return [vectors * values[:, None] ** exponent @ vectors.mT for exponent in exponents]


def _compute_precisions(covariances: ndarray, spectra: ndarray) -> ndarray:
    """Return the inverse of the total covariance in each band, (bands, columns, columns)."""
    jitter = COVARIANCE_JITTER * np.eye(covariances.shape[1])
    return np.linalg.inv(np.tensordot(spectra.T, covariances, 1) + jitter)


def _update_covariances(
    covariances: ndarray, spectra: ndarray, scatter: ndarray, band_sizes: ndarray
) -> ndarray:
    """Apply one multiplicative update, which never lowers the likelihood (Sawada et al., 2013)."""
    precisions = _compute_precisions(covariances, spectra)
    expected = np.tensordot(spectra * band_sizes, precisions, 1)
    observed = np.tensordot(spectra, precisions @ scatter @ precisions, 1)
    root, inverse_root = _compute_matrix_powers(expected, 0.5, -0.5)
    (middle,) = _compute_matrix_powers(root @ covariances @ observed @ covariances @ root, 0.5)
    return inverse_root @ middle @ inverse_root


def _fit_variances(
    variances: ndarray, spectra: ndarray, energies: ndarray, band_sizes: ndarray
) -> ndarray:
    """Repeat `_update_covariances` for diagonal ones, given as (components, columns)."""
    for _ in range(UPDATES_PER_ROUND):
        precisions = 1 / (spectra.T @ variances + COVARIANCE_JITTER)
        expected = spectra @ (band_sizes[:, None] * precisions)
        variances = variances * np.sqrt(spectra @ (energies * precisions**2) / expected)
    return variances


def _factor_preconditioner(missing: ndarray, precisions: ndarray) -> ndarray:
    """Return the banded Cholesky factor that models each column as a mean-reverting random walk."""
    columns, times = missing.T.nonzero()
    diagonals = np.einsum("fii->fi", precisions)
    coupling = diagonals.mean(0)[columns] / 2
    reversion = diagonals[: 1 + len(missing) // LOW_FREQUENCY_DIVISOR].mean(0)[columns]
    precedes_missing = np.r_[(np.diff(times) == 1) & (np.diff(columns) == 0), False]
    bands = [2 * coupling + reversion, -coupling * precedes_missing]
    return linalg.cholesky_banded(bands, lower=True)


def _impute_conditional_mean(x: ndarray, missing: ndarray, precisions: ndarray) -> ndarray:
    """Return `x` with its most likely `missing` entries, given the precision at each frequency.

    The unknowns are ordered by column, then by row.
    """

    columns, times = missing.T.nonzero()
    indices = np.ravel_multi_index((times, columns), x.shape)

    def compute_gradient(table: ndarray) -> ndarray:
        check_deadline()
        spectrum = multiply_rows(fft.dct(table, axis=0, norm="ortho"), precisions)
        return fft.idct(spectrum, axis=0, norm="ortho").take(indices)

    def scatter_unknowns(unknowns: ndarray) -> ndarray:
        table = np.zeros(x.size)
        table[indices] = unknowns
        return table.reshape(x.shape)

    factor = _factor_preconditioner(missing, precisions)
    update = solve_conjugate_gradient(
        lambda unknowns: compute_gradient(scatter_unknowns(unknowns)),
        -compute_gradient(x),
        steps=SOLVER_STEPS,
        precondition=partial(solve_banded_cholesky, factor),
        tolerance=SOLVER_TOLERANCE,
    )
    return x + scatter_unknowns(update)
