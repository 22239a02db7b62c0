"""The simple method that priors are compared with, and that replaces them when time runs out."""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ..core import Deadline, Hardware, Problem
from ..numerics.masks import collapse_identical_channels, compute_gap_distances
from ..operators import Downsample, Mask
from ..preprocessing.scaling import NormalizedProblem
from ..preprocessing.tiling import MAX_TILE_SIZE, Tiling
from ..priors.smoothness import Smoothness
from .fitting import extract_estimate

PREFILL_DEPTH = 1 / 8
"""Samples farther than this fraction of a tile from any measurement are prefilled."""


def compute_baseline_estimate(problem: Problem) -> ndarray:
    """Return the estimate by interpolation, zero filling or mild smoothing."""
    normalized = NormalizedProblem.from_problem(problem)
    fit = Smoothness.get_baseline(problem).start(normalized.problem, 0, Hardware())
    fit.advance(1)
    return extract_estimate(fit, normalized, problem)


def compute_fallback_estimate(problem: Problem, deadline: Deadline) -> ndarray:
    """Return an estimate for a problem that no fit has finished.

    It is the baseline, or the nearest measurement once `deadline` is overdue and the baseline of
    every remaining tile and frame would take too long.
    """
    operator = problem.operator
    is_baseline_cheap = problem.ndim == 1 or not operator.stride
    if is_baseline_cheap or not deadline.is_overdue():
        return compute_baseline_estimate(problem)
    x = problem.y.astype(float)
    for channel in np.flatnonzero(~operator.measured.all(tuple(range(problem.ndim)))):
        nearest = ndimage.distance_transform_edt(
            ~operator.measured[..., channel], return_distances=False, return_indices=True
        )
        x[..., channel] = x[..., channel][tuple(nearest)]
    y_indices = (np.arange(size) // (operator.stride or 1) for size in problem.shape)
    return problem.enforce_constraints(x[np.ix_(*y_indices)])


def interpolate_gaps(signal: ndarray, gaps: ndarray) -> ndarray:
    """Return `signal` with the samples in the mask `gaps` interpolated, within its value range."""
    bounds = (signal.min(), signal.max())
    problem = prefill_large_gaps(Problem(Mask(~gaps, signal.shape[-1]), signal, bounds=bounds))
    tiling = Tiling.from_problem(problem)
    x = np.zeros_like(problem.y)
    tiling.join(([compute_baseline_estimate(problem.crop(w))] for w in tiling.windows), x)
    np.copyto(x, problem.y, where=problem.operator.measured)
    return x


def prefill_large_gaps(problem: Problem) -> Problem:
    """Return `problem` with coarsely interpolated values deep inside very large gaps.

    Without them, a tile inside such a gap would have no data and would not match its neighbours.
    """
    tile_size = MAX_TILE_SIZE[problem.ndim]
    if not isinstance(problem.operator, Mask) or max(problem.shape) <= tile_size:
        return problem
    known = problem.operator.measured
    distances = compute_gap_distances(collapse_identical_channels(known))
    is_deep = np.broadcast_to(distances > PREFILL_DEPTH * tile_size, known.shape)
    if not is_deep.any():
        return problem

    factor = -(-max(problem.shape) // tile_size)
    downsample = Downsample(problem.shape, factor, problem.channels)
    known_fractions = downsample.forward(known.astype(np.float32))
    means = downsample.forward(problem.y) / np.maximum(known_fractions, 1e-9)
    coarse_mask = Mask(known_fractions > 0, problem.channels)
    coarse_estimate = compute_baseline_estimate(Problem(coarse_mask, means, bounds=problem.bounds))

    *indices, channels = is_deep.nonzero()
    coordinates = [(index + 0.5) / factor - 0.5 for index in indices]
    y = problem.y.copy()
    y[is_deep] = ndimage.map_coordinates(
        coarse_estimate, [*coordinates, channels], order=1, mode="nearest"
    )
    return replace(problem, operator=Mask(known | is_deep, problem.channels), y=y)
