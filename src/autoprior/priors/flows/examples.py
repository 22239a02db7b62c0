"""Clean example signals, and the normalization that they define for a problem."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from ...core import Noise, Problem
from ...errors import InputError
from ...preprocessing.scaling import NormalizedProblem

MAX_RELATIVE_DISTANCE = 8
"""A signal whose distance from the examples is this many times their range has other units."""
DENOISING_NOISE_FLOOR = 1e-3
INVERSE_NOISE_FLOOR = 0.05
"""The minimum noise std that a fit assumes, as a fraction of the examples' std, in denoising and
in other problems. Exact measurements would make the objective too ill-conditioned."""
MIN_WHITE_LEVEL = 127


def get_white_level(bounds: tuple[Any, Any] | None) -> float:
    """Return an image's divisor: its upper bound if that is an integer dtype's maximum, else 1."""
    high = float(np.max(bounds[1])) if bounds else 1.0
    return high if high >= MIN_WHITE_LEVEL and np.log2(high + 1).is_integer() else 1.0


@dataclass(frozen=True, eq=False)
class ExampleSet:
    """Normalized clean signals.

    Attributes
    ----------
    signals : ndarray of shape (count, *shape, channels)
    offset, scale : float or array_like of shape (channels,)
        `signals` are ``(x - offset) / scale``, after an image's division by its white level.
    """

    signals: ndarray
    offset: Any
    scale: Any

    @cached_property
    def std(self) -> float:
        """The standard deviation of all values of `signals`."""
        return float(self.signals.std())

    def check_compatible(self, problem: Problem) -> None:
        """Raise `InputError` unless `problem` has the examples' numbers of axes and channels."""
        *shape, channel_count = self.signals.shape[1:]
        if (len(shape), channel_count) != (problem.ndim, problem.channels):
            raise InputError(
                f"the examples are {'images' if len(shape) == 2 else 'series'} with"
                f" channels={channel_count}, but the signal has shape {problem.shape} and"
                f" channels={problem.channels}"
            )

    def normalize_problem(self, problem: Problem) -> NormalizedProblem:
        """Convert `problem` to the units of `signals`.

        Raises
        ------
        InputError
            If its axes or channels differ from the examples', or its values are far from theirs.
        """
        self.check_compatible(problem)
        white_level = get_white_level(problem.bounds) if problem.ndim == 2 else 1.0
        scale = np.multiply(self.scale, white_level)
        normalized = NormalizedProblem.from_offset_and_scale(problem, self.offset, scale)
        operator = normalized.problem.operator
        differences = normalized.problem.y - operator.measure_constant(self.signals.mean())
        distance = np.sqrt(np.mean(differences[operator.measured] ** 2))
        value_range = np.ptp(self.signals) * operator.estimate_gain()
        if distance > MAX_RELATIVE_DISTANCE * (value_range + normalized.problem.noise_std):
            raise InputError(
                "the signal's values are far from the examples'; is it in other units? Float"
                " images are taken as they are, and integer ones divided by their type's maximum"
            )
        return normalized

    def apply_noise_floor(self, problem: Problem) -> Problem:
        """Return the normalized `problem` with a noise model whose variance is positive."""
        noise = problem.noise or Noise()
        if not noise.gain:
            floor = DENOISING_NOISE_FLOOR if problem.is_denoising else INVERSE_NOISE_FLOOR
            min_std = floor * self.std * problem.operator.estimate_gain()
            noise = replace(noise, std=max(noise.std, min_std))
        return replace(problem, noise=noise)
