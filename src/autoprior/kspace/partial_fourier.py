"""Detects partial Fourier sampling, and recovers the omitted side of k-space.

An image m exp(i p) with a real m has conjugate-symmetric k-space once p is removed. The lines that
are symmetric about the origin give a smooth estimate of p. Projection onto convex sets (POCS;
Haacke et al., 1991) then alternates between that phase and the acquired samples.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray

from ..operators.fourier import centred_fft
from .sampling import measure_gap_widths

MIN_OMITTED_FRACTION = 0.09
"""A smaller asymmetry is zero padding. The mildest usual setting, 7/8, omits more."""
GAP_STD_MULTIPLE = 8
"""Unless a header states it, an omitted side exceeds the widest gap by this many std of gaps."""
MAX_ITERATIONS = 10
HOLDOUT_FRACTION = 0.25
"""The part of the shorter side that is held out to select the iteration count."""
MIN_OVERSCAN = 2
"""With fewer lines beyond the origin, the phase cannot be both estimated and validated."""


@dataclass(frozen=True)
class Coverage:
    """The acquired range of one axis of centered k-space.

    Attributes
    ----------
    size : int
        The length of the axis. The origin is at `size // 2`.
    before, after : int
        The number of lines that the range has on each side of the origin.
    """

    size: int
    before: int
    after: int

    @classmethod
    def from_lines(cls, is_acquired: ndarray) -> Self:
        """Return the range from the first to the last true entry of a 1D mask."""
        indices = np.flatnonzero(is_acquired) - len(is_acquired) // 2
        return cls(len(is_acquired), -int(indices[0]), int(indices[-1]))

    @property
    def overscan(self) -> int:
        """The number of lines on the shorter side."""
        return min(self.before, self.after)

    @property
    def line_count(self) -> int:
        """The length of the range."""
        return self.before + self.after + 1

    @property
    def omitted_count(self) -> int:
        """The number of lines outside the range whose mirror image is inside it."""
        return abs(self.before - self.after)

    @property
    def acquired_fraction(self) -> float:
        """The partial Fourier factor, such as 0.75."""
        return self.line_count / (self.line_count + self.omitted_count)

    @property
    def is_asymmetric(self) -> bool:
        """Whether the range contains the origin, and omits `MIN_OMITTED_FRACTION` of the lines."""
        return self.overscan >= 0 and 1 - self.acquired_fraction >= MIN_OMITTED_FRACTION

    def is_centered_on(self, index: int) -> bool:
        """Return whether `index` is nearer to the middle of the range than to the origin."""
        offset = index - self.size // 2
        return abs(offset - (self.after - self.before) / 2) < abs(offset)

    def build_mask(self) -> ndarray:
        """Return the 1D mask of the range."""
        offsets = np.arange(self.size) - self.size // 2
        return (offsets >= -self.before) & (offsets <= self.after)

    def build_symmetric_mask(self) -> ndarray:
        """Return the 1D mask of the range and its mirror image."""
        is_covered = np.abs(np.arange(self.size) - self.size // 2) <= max(self.before, self.after)
        is_covered[0] |= is_covered[-1]  # On an even grid, the first line is its own mirror image.
        return is_covered

    def build_phase_window(self) -> ndarray:
        """Return a 1D cosine window over the lines whose mirror image is acquired."""
        offsets = (np.arange(self.size) - self.size // 2) / (self.overscan + 1)
        return np.where(np.abs(offsets) < 1, np.cos(np.pi / 2 * offsets), 0).astype(np.float32)

    def remove_holdout(self) -> Self:
        """Return the range without the outer `HOLDOUT_FRACTION` of its shorter side."""
        overscan = int(self.overscan * (1 - HOLDOUT_FRACTION))
        if self.before < self.after:
            return replace(self, before=overscan)
        return replace(self, after=overscan)


def find_partial_fourier(
    sampled: ndarray, region: ndarray, encoding_limits: ndarray | None
) -> dict[int, Coverage]:
    """Return the range of each axis, -2 or -1, along which `region` is asymmetric.

    Parameters
    ----------
    sampled, region : ndarray, bool, shape (readout, phase)
        The sampling mask, and the rectangle within which it was acquired.
    encoding_limits : ndarray of bool, optional
        The rectangle that a header states. It broadcasts to (readout, phase).
    """
    coverages = {}
    limits = np.broadcast_to(True if encoding_limits is None else encoding_limits, region.shape)
    for axis, other_axis in ((-2, -1), (-1, -2)):
        coverage = Coverage.from_lines(region.any(other_axis))
        is_stated = Coverage.from_lines(limits.any(other_axis)).is_asymmetric
        gaps = measure_gap_widths(sampled.any(other_axis))
        chance_width = gaps.max() + GAP_STD_MULTIPLE * gaps.std() if len(gaps) else 0
        if coverage.is_asymmetric and (is_stated or coverage.omitted_count > chance_width):
            coverages[axis] = coverage
    return coverages


def recover_partial_fourier(images: ndarray, coverages: Mapping[int, Coverage]) -> ndarray:
    """Return coil images whose omitted k-space is estimated by POCS.

    Noise and rapid phase changes violate the model, and each iteration amplifies their effect.
    The iteration count is therefore the one that best predicts held-out lines. It may be zero.

    Parameters
    ----------
    images : ndarray, complex, shape (coils, ...)
        Their k-space is the initial estimate outside the acquired ranges, and is kept inside.
    coverages : mapping
        The acquired range of each partial Fourier axis, by its negative index.
    """
    if not coverages or min(each.overscan for each in coverages.values()) < MIN_OVERSCAN:
        return images
    axes = tuple(coverages)
    kspace = centred_fft(images, axes=axes)
    iterates = _iterate_pocs(kspace, coverages)
    estimate = next(itertools.islice(iterates, _select_iteration_count(kspace, coverages), None))
    return centred_fft(estimate, inverse=True, axes=axes)


def _select_iteration_count(kspace: ndarray, coverages: Mapping[int, Coverage]) -> int:
    training_coverages = {axis: each.remove_holdout() for axis, each in coverages.items()}
    is_training = _build_acquired_mask(training_coverages)
    is_holdout = _build_acquired_mask(coverages) & ~is_training
    errors = [
        np.linalg.norm(((estimate - kspace) * is_holdout).astype(np.complex128))
        for estimate in _iterate_pocs(kspace * is_training, training_coverages)
    ]
    return int(np.argmin(errors))


def _iterate_pocs(kspace: ndarray, coverages: Mapping[int, Coverage]) -> Iterator[ndarray]:
    """Yield `kspace`, and then the estimate after each of `MAX_ITERATIONS` iterations."""
    axes = tuple(coverages)
    window = _multiply_profiles({axis: c.build_phase_window() for axis, c in coverages.items()})
    phase = np.exp(1j * np.angle(centred_fft(kspace * window, inverse=True, axes=axes)))
    is_covered = _multiply_profiles(
        {axis: c.build_symmetric_mask() for axis, c in coverages.items()}
    )
    is_omitted = is_covered & ~_build_acquired_mask(coverages)
    estimate = kspace
    yield estimate
    for _ in range(MAX_ITERATIONS):
        amplitude = (centred_fft(estimate, inverse=True, axes=axes) * phase.conj()).real
        estimate = np.where(is_omitted, centred_fft(amplitude * phase, axes=axes), kspace)
        yield estimate


def _build_acquired_mask(coverages: Mapping[int, Coverage]) -> ndarray:
    return _multiply_profiles({axis: each.build_mask() for axis, each in coverages.items()})


def _multiply_profiles(profiles: Mapping[int, ndarray]) -> ndarray:
    """Return the product of 1D arrays, each of which varies along its negative axis index."""
    factors = [np.expand_dims(line, tuple(range(axis + 1, 0))) for axis, line in profiles.items()]
    return functools.reduce(np.multiply, factors)
