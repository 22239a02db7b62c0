"""Image denoisers that are built from the matching and filtering of patch groups."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ...kernels.filtering import ACROSS_PATCHES, ACROSS_PIXELS, LEAVE_ONE_OUT
from .groups import PatchGroups, PatchMatcher

REMATCH_INTERVAL = 2
"""Plug-and-play matches the patches anew after this many rounds."""

# The first pilot extrapolates a weak filter, which approximates subtracting the noise covariance
# from each group's own.
PILOT_PATCH_SIZE = 8
PILOT_GROUP_SIZE = 24
PILOT_VARIANCE = 0.2
PILOT_EXTRAPOLATION = 6

# The assumed variance, relative to that of the remaining noise, in the first and last round.
FIRST_VARIANCE_FACTOR = 1.1
LAST_VARIANCE_FACTOR = 3.3
# After round k of n, the remaining noise has a std of SCALE * (1 - k / (n + OFFSET)) ** EXPONENT.
REMAINING_STD_SCALE = 0.66
REMAINING_STD_OFFSET = 1.7
REMAINING_STD_EXPONENT = 1.12
PIXEL_FILTER_LENGTH_LIMIT = 150
"""The filter across pixels inverts a matrix of the patch vector's length, which must be smaller."""


class GroupDenoiser:
    """The denoiser of one plug-and-play fit, which keeps its groups between calls.

    Parameters
    ----------
    matcher : PatchMatcher
        Finds the groups.
    per_channel : bool
        Whether each channel has its own filters. The groups are common to all channels.
    missing : ndarray of bool, shape (height, width), optional
        The pixels to inpaint. If given, each patch is predicted from the rest of its group.
    """

    def __init__(
        self, matcher: PatchMatcher, per_channel: bool, missing: ndarray | None = None
    ) -> None:
        self._matcher = matcher
        self._per_channel = per_channel
        self._missing = missing
        self._form = ACROSS_PATCHES if missing is None else LEAVE_ONE_OUT
        self._call_count = 0
        self._groups: PatchGroups

    def __call__(self, x: ndarray, variance: float) -> ndarray:
        """Remove noise of `variance` from `x`, of shape (height, width, channels)."""
        if self._call_count % REMATCH_INTERVAL == 0:
            self._groups = self._matcher.find_groups(x, self._missing)
        self._call_count += 1
        parts = np.split(x, x.shape[-1] if self._per_channel else 1, -1)
        noise = [self._groups.estimate_noise(part, variance, self._form) for part in parts]
        return x - np.concatenate(noise, -1)


def iterate_progressive_denoising(
    noisy: ndarray, matcher: PatchMatcher, rounds: int
) -> Iterator[ndarray]:
    """Yield the estimate of an image with white noise of variance 1 after each round.

    Each round filters the remaining noise with the previous estimate as its pilot, and adds a
    decreasing fraction of that noise back. This is the scheme of LIChI (Herbreteau and Kervrann),
    with the filters across pixels and across patches alternating.
    """
    pilot_matcher = replace(matcher, patch_size=PILOT_PATCH_SIZE, group_size=PILOT_GROUP_SIZE)
    noise = pilot_matcher.find_groups(noisy).estimate_noise(noisy, PILOT_VARIANCE)
    pilot = noisy - PILOT_EXTRAPOLATION * noise
    matching_image = pilot
    remaining_std = 1.0
    allows_pixel_filter = matcher.patch_size**2 * noisy.shape[-1] < PIXEL_FILTER_LENGTH_LIMIT
    variance_factors = np.geomspace(FIRST_VARIANCE_FACTOR, LAST_VARIANCE_FACTOR, rounds)
    for round_number, variance_factor in enumerate(variance_factors, 1):
        form = ACROSS_PIXELS if round_number % 2 and allows_pixel_filter else ACROSS_PATCHES
        groups = matcher.find_groups(matching_image)
        noise = groups.estimate_noise(noisy, variance_factor * remaining_std**2, form, pilot)
        pilot = noisy - noise

        progress = round_number / (rounds + REMAINING_STD_OFFSET)
        next_std = REMAINING_STD_SCALE * (1 - progress) ** REMAINING_STD_EXPONENT
        noisy = pilot + next_std / remaining_std * noise
        remaining_std = next_std
        matching_image = (pilot + noisy) / 2
        yield pilot
