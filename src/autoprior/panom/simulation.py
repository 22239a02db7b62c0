"""Simulates measurements of the examples, with rounded settings that similar problems share."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from ..core import Noise, Operator, Problem, ProblemKind, Shape, compute_digest
from ..numerics.masks import collapse_identical_channels, compute_gap_distances
from ..operators import Circulant, Mask

MISSING_FRACTIONS = (0.2, 0.5, 0.8)
DENOISING_LEVELS_PER_OCTAVE = 3
"""Noise levels are rounded more finely for denoising, which is more sensitive to them."""
MAX_GAIN_RATIO = 1.25
"""A circulant operator is replaced by a standard one if their gains are within this factor."""


class GapPattern(NamedTuple):
    """The distribution of random masks."""

    missing_fraction: float
    block_size: int
    is_shared_by_channels: bool


@dataclass(frozen=True, eq=False)
class Simulation:
    """An operator and a noise model like a problem's. With `gaps`, each signal has its own mask."""

    operator: Operator
    noise: Noise
    gaps: GapPattern | None = None

    @classmethod
    def from_problem(cls, problem: Problem, example_shape: Shape) -> Self:
        """Round the settings of `problem`, and crop its operator to `example_shape` if possible."""
        operator = problem.operator
        gaps = None
        if operator.stride:
            sizes = np.minimum(example_shape, problem.shape)
            operator = operator.crop(tuple(slice(0, size) for size in sizes))
        if problem.kind is ProblemKind.IMPUTATION:
            gaps = _estimate_gap_pattern(problem.operator.measured, min(operator.shape) / 2)
            operator = Mask(np.ones(operator.signal_shape, bool), operator.channels)
        elif type(operator) is Circulant:
            standard = Circulant.random(operator.shape, len(operator.rows), operator.channels)
            gain_ratio = operator.estimate_gain() / standard.estimate_gain()
            if 1 / MAX_GAIN_RATIO < gain_ratio < MAX_GAIN_RATIO:
                operator = standard
        return cls(operator, _round_noise(problem), gaps)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the operator, the noise and the gap pattern."""
        gaps = None if self.gaps is None else tuple(self.gaps)
        return compute_digest(self.operator.fingerprint, self.noise.stored_record, gaps)

    @property
    def calibration_key(self) -> Hashable:
        """A key that is equal for simulations that share a calibration within one run.

        Global operators of one type, size and gain, such as random matrices, share one.
        """
        operator = self.operator
        if operator.stride:
            return self.fingerprint
        log_gain = round(np.log2(operator.estimate_gain()))
        return type(operator), operator.signal_shape, operator.output_shape, log_gain, self.noise

    def build_signals(self, examples: ndarray, count: int) -> ndarray:
        """Crop or concatenate `examples` into an array of (count, *operator.signal_shape)."""
        shape = self.operator.shape
        example_shape = examples.shape[1:-1]
        grid_shape = np.ceil(np.divide(shape, example_shape)).astype(int)
        indices = np.arange(count * grid_shape.prod()).reshape(count, *grid_shape) % len(examples)
        tiles = examples[indices]
        if len(shape) == 2:
            tiles = tiles.swapaxes(2, 3)
        signals = tiles.reshape(count, *(grid_shape * example_shape), -1)
        return np.ascontiguousarray(signals[(slice(None), *map(slice, shape))])

    def simulate_problem(self, x: ndarray, seed: int) -> Problem:
        """Return noisy measurements of `x`, which has shape `operator.signal_shape`."""
        rng = np.random.default_rng(seed)
        operator = self._draw_mask(self.gaps, rng) if self.gaps else self.operator
        noise = self.noise
        y = operator.forward(x.astype(float))
        gaussian_std = replace(noise, gain=0).compute_variance(y) ** 0.5
        gaussian_noise = gaussian_std * rng.standard_normal(y.shape)
        if noise.gain:
            counts = np.maximum(y - noise.dark, 0) / noise.gain
            y = y + noise.gain * (rng.poisson(counts) - counts)
        return Problem(operator, y + gaussian_noise, noise)

    def _draw_mask(self, gaps: GapPattern, rng: np.random.Generator) -> Mask:
        shape = self.operator.shape
        mask_count = 1 if gaps.is_shared_by_channels else self.operator.channels
        masks = [
            Mask.random(shape, gaps.missing_fraction, block=gaps.block_size, seed=seed).known
            for seed in rng.integers(2**31, size=mask_count)
        ]
        known = np.concatenate(masks, -1)
        # At least one sample is known and one is missing.
        known[(0,) * len(shape)] = True
        known[(-1,) * len(shape)] = False
        return Mask(known, self.operator.channels)


def _round_to_octave(value: float, levels_per_octave: int = 1) -> float:
    if not value:
        return 0.0
    return 2 ** (round(levels_per_octave * math.log2(value)) / levels_per_octave)


def _round_noise(problem: Problem) -> Noise:
    noise = problem.noise or Noise()
    levels_per_octave = DENOISING_LEVELS_PER_OCTAVE if problem.is_denoising else 1
    return Noise(
        std=_round_to_octave(noise.std, levels_per_octave),
        gain=_round_to_octave(noise.gain, levels_per_octave),
        speckle=_round_to_octave(noise.speckle, levels_per_octave),
        dark=round(noise.dark, 1),
    )


def _estimate_gap_pattern(measured: ndarray, max_block_size: float) -> GapPattern:
    """Match the mask's missing fraction, and its mean gap depth with a power of 4 as block size."""
    known = collapse_identical_channels(measured)
    mean_depth = float(compute_gap_distances(known)[~known].mean())
    block_size = _round_to_octave(max(4 * mean_depth - 4, 1) ** 0.5) ** 2
    missing_fraction = 1 - known.mean()
    return GapPattern(
        missing_fraction=min(MISSING_FRACTIONS, key=lambda each: abs(missing_fraction - each)),
        block_size=max(int(min(block_size, max_block_size)), 1),
        is_shared_by_channels=known.shape[-1] == 1,
    )
