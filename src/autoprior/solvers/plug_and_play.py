"""Plug-and-play reconstruction by half-quadratic splitting (Zhang et al., 2021)."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy import ndarray

from ..core import Problem
from ..core.fit import check_estimate_shape
from ..core.operator import DataTerm

Denoiser = Callable[[ndarray, float], ndarray]
"""Maps a signal and its assumed noise variance to the denoised signal."""
PENALTY_SCALE = 0.8
"""Scales the penalty weight of the data step. With a much smaller value, that step amplifies the
noise that remains after one pass of the denoiser."""
MIN_RELATIVE_VARIANCE = 1e-6
"""Lower bound on the measurement noise variance, relative to the peak spectral response."""
MIN_FINAL_STD_RATIO = 0.5
"""Lower bound on the denoiser's final noise std, relative to the measurement noise std."""


def run_plug_and_play(
    problem: Problem,
    start: ndarray,
    denoise: Denoiser,
    rounds: int,
    std_range: tuple[float, float],
    momentum: float,
    strength: float = 1.0,
) -> Iterator[ndarray]:
    """Alternate a denoiser with `Operator.apply_data_step`.

    Parameters
    ----------
    problem : Problem
        A normalized problem.
    start : ndarray of shape (*shape, channels)
        The initial estimate.
    denoise : Denoiser
        The prior.
    rounds : int
        The number of iterations.
    std_range : (float, float)
        The denoiser's noise std in the first and last iteration; it decays geometrically. The
        last is raised if it is far below the measurement noise.
    momentum : float
        The extrapolation factor applied before each call of the denoiser.
    strength : float
        Scales the last variance and the penalty weight.

    Yields
    ------
    ndarray of shape (*shape, channels)
        The estimate after each iteration.
    """
    operator = problem.operator
    noise_std = problem.noise_std
    response = operator.estimate_spectral_response()
    data = DataTerm(problem.y, operator.adjoint(problem.y), response, is_noiseless=not noise_std)
    noise_variance = max(noise_std**2, MIN_RELATIVE_VARIANCE * response.max())

    first_std, last_std = std_range
    min_last_std = MIN_FINAL_STD_RATIO * (noise_variance / response.max()) ** 0.5
    last_std = max(last_std, min_last_std) * strength**0.5

    x = previous = start
    for std in np.geomspace(max(first_std, last_std), last_std, rounds):
        denoised = denoise(x + momentum * (x - previous), std**2)
        check_estimate_shape(denoised, x.shape)
        previous = x
        weight = float(PENALTY_SCALE * strength * noise_variance / std**2)
        x = operator.apply_data_step(denoised, data, weight)
        yield x
