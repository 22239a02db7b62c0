"""A bounded sample of a large image, so that analysing its noise takes constant time."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from ..core import Window

TILE_SIZE = 64
"""In pixels. A multiple of 16 keeps the phase of a JPEG's blocks and of a Bayer pattern."""
BRIGHTNESS_STRIDE = 8
"""Tiles are ranked by the mean of every this many rows and columns."""


@dataclass(frozen=True)
class ImageSample:
    """Tiles of an image, which are analysed as one mosaic. Its seams are ordinary edges.

    Attributes
    ----------
    rows : list of list of tuple of slice
        The tiles' windows in the image, in the layout of the mosaic.
    """

    rows: list[list[Window]]

    @classmethod
    def from_image(cls, image: ndarray, max_size: int) -> Self:
        """Select about ``max_size**2`` pixels of `image`, at even quantiles of brightness.

        An image, of shape (height, width, channels), that has no more pixels is its own sample.
        """
        height, width = image.shape[:2]
        tile_height = min(TILE_SIZE, height)
        tile_width = min(TILE_SIZE, width)
        windows = [
            (slice(top, top + tile_height), slice(left, left + tile_width))
            for top in range(0, height - tile_height + 1, tile_height)
            for left in range(0, width - tile_width + 1, tile_width)
        ]
        tiles_per_axis = max_size // math.isqrt(tile_height * tile_width)
        if height * width <= max_size**2 or len(windows) < tiles_per_axis**2:
            return cls([[(slice(0, height), slice(0, width))]])
        coarse = np.s_[::BRIGHTNESS_STRIDE, ::BRIGHTNESS_STRIDE]
        order = np.argsort([image[window][coarse].mean() for window in windows], kind="stable")
        ranks = (np.arange(tiles_per_axis**2) + 0.5) * len(windows) / tiles_per_axis**2
        indices = order[ranks.astype(int)].reshape(tiles_per_axis, tiles_per_axis)
        return cls([[windows[index] for index in row] for row in indices])

    def extract_mosaic(self, image: ndarray) -> ndarray:
        """Return the tiles of `image`, (height, width, channels), side by side in float64."""
        rows = [np.hstack([image[window] for window in row]) for row in self.rows]
        return np.vstack(rows, dtype=np.float64)
