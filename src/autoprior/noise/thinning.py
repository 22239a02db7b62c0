"""Binomial thinning: splits photon counts into independent parts, for validation.

At about one photon a pixel, a small perturbation says nothing of how a denoiser responds to the
loss of that photon. Thinning has the form of a recorruption.
"""

import numpy as np
from numpy import ndarray

from ..core import Noise

MAX_PHOTON_COUNT = 1.5
"""The median count per pixel, read noise included, below which an image is photon-limited."""


def is_photon_limited(models: tuple[Noise, ...], y: ndarray) -> bool:
    """Return whether most samples of `y`, (*shape, channels), hold at most about one photon."""
    groups = zip(models, np.split(y, len(models), -1), strict=True)
    return all(
        not any(model.correlation)
        and np.median(model.compute_variance(group)) < MAX_PHOTON_COUNT * model.gain**2
        for model, group in groups
    )


def draw_thinning_noise(
    models: tuple[Noise, ...], y: ndarray, level: float, rng: np.random.Generator
) -> ndarray:
    """Return n such that ``y + level * n`` and ``y - n / level`` hold disjoint sets of photons.

    Both have the mean of `y`. What variance the photons leave unexplained is drawn as Gaussian.
    """
    probability = level**2 / (1 + level**2)
    draws = []
    for model, group in zip(models, np.split(y, len(models), -1), strict=True):
        counts = np.rint(np.maximum(group - model.dark, 0) / model.gain)
        removed = rng.binomial(counts.astype(np.int64), probability)
        photon_noise = (probability * counts - removed) / (probability * (1 - probability)) ** 0.5
        remaining_variance = model.compute_variance(model.dark + model.gain * counts)
        remaining_variance = np.maximum(remaining_variance - model.gain**2 * counts, 0)
        draws.append(model.gain * photon_noise + rng.normal(0, np.sqrt(remaining_variance)))
    return np.concatenate(draws, -1)
