"""Groups of similar patches: block matching, and aggregation of the groups' filter outputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ...core import Hardware, Shape
from ...kernels.filtering import ACROSS_PATCHES, filter_groups
from ...kernels.matching import match_patches, pad_planes
from ...kernels.simd import VECTOR_LENGTH

CHUNK_COUNT = 4
"""Groups are processed in a fixed number of chunks, so rounding does not depend on the cores."""
MIN_TOTAL_WEIGHT = 1e-9
"""Avoids a division by zero at pixels that no patch covers."""


@dataclass(frozen=True, eq=False)
class PatchGroups:
    """Groups of similar square patches in an image.

    Attributes
    ----------
    chunks : sequence of ndarray of int, each of shape (groups, group_size)
        The top left corner of each patch, as ``row * width + column``.
    patch_size : int
        The width and height of a patch in pixels.
    hardware : Hardware
        Runs the chunks in parallel.
    """

    chunks: Sequence[ndarray]
    patch_size: int
    hardware: Hardware

    def estimate_noise(
        self,
        image: ndarray,
        variance: float,
        form: int = ACROSS_PATCHES,
        pilot: ndarray | None = None,
    ) -> ndarray:
        """Return the weighted mean, at each pixel, of what the groups' Wiener filters remove.

        Parameters
        ----------
        image : ndarray of shape (height, width, channels)
            The noisy image.
        variance : float
            The noise variance.
        form : int
            One of the filter forms of `autoprior.kernels.filtering`.
        pilot : ndarray, optional
            The image from which the groups' covariances are taken; by default `image`.
        """
        image = _copy_with_padding(image)
        pilot = image if pilot is None else _copy_with_padding(pilot)
        filter_chunk = partial(self._filter_chunk, image, pilot, variance, form)
        noise_sums, corner_weights = zip(*self.hardware.map(filter_chunk, self.chunks), strict=True)
        # A patch's weight is stored at its corner, and a box filter spreads it over its pixels.
        size = self.patch_size
        mean_weights = ndimage.uniform_filter(
            sum(corner_weights), size, mode="constant", origin=(size - 1) // 2
        )
        return sum(noise_sums) / np.maximum(size**2 * mean_weights, MIN_TOTAL_WEIGHT)[..., None]

    def _filter_chunk(
        self, image: ndarray, pilot: ndarray, variance: float, form: int, groups: ndarray
    ) -> tuple[ndarray, ndarray]:
        noise_sum = _allocate_with_padding(image.shape)
        weights = np.zeros(image.shape[:2])
        filter_groups(
            noise_sum, weights.ravel(), pilot, image, groups, self.patch_size, variance, form
        )
        return noise_sum, weights


@dataclass(frozen=True, eq=False, kw_only=True)
class PatchMatcher:
    """Finds the `group_size` nearest patches within `radius` pixels of each reference patch.

    References lie on a grid of `spacing` pixels, which `rng` shifts in each call to avoid blocking
    artifacts. Sizes are reduced if the image is too small for them.
    """

    patch_size: int
    group_size: int
    spacing: int
    radius: int
    rng: np.random.Generator
    hardware: Hardware

    def find_groups(self, image: ndarray, region: ndarray | None = None) -> PatchGroups:
        """Match the patches of `image`, (height, width, channels).

        If the boolean `region`, (height, width), is given, references must overlap it.
        """
        height, width, _ = image.shape
        size = min(self.patch_size, height // 2, width // 2)
        rows = self._draw_grid(height, size)
        columns = self._draw_grid(width, size)
        references = (rows[:, None] * width + columns).ravel()
        if region is not None:
            overlaps_region = ndimage.maximum_filter(region, size, origin=-(size // 2))
            references = references[overlaps_region.flat[references]]
        # A reference in a corner has the smallest search window.
        window_area = (min(height - size, self.radius) + 1) * (min(width - size, self.radius) + 1)
        group_size = min(self.group_size, window_area)
        match_chunk = partial(self._match_chunk, pad_planes(image), size, group_size)
        chunks = self.hardware.map(match_chunk, np.array_split(references, CHUNK_COUNT))
        return PatchGroups(chunks, size, self.hardware)

    def _draw_grid(self, length: int, patch_size: int) -> ndarray:
        """Return randomly shifted coordinates along one axis, whose patches cover all of it."""
        spacing = min(self.spacing, patch_size)
        coordinates = np.arange(-self.rng.integers(spacing), length, spacing)
        return np.unique(coordinates.clip(0, length - patch_size))

    def _match_chunk(
        self, planes: ndarray, patch_size: int, group_size: int, references: ndarray
    ) -> ndarray:
        groups = np.empty((len(references), group_size), np.int64)
        match_patches(groups, planes, references, patch_size, self.radius)
        return groups


def _allocate_with_padding(shape: Shape) -> ndarray:
    """Return float32 zeros that are followed in memory by one vector, which kernels may access."""
    return np.zeros(math.prod(shape) + VECTOR_LENGTH, np.float32)[:-VECTOR_LENGTH].reshape(shape)


def _copy_with_padding(image: ndarray) -> ndarray:
    padded = _allocate_with_padding(image.shape)
    padded[...] = image
    return padded
