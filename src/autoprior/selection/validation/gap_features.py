"""Features of a missing sample that predict, from the mask alone, how hard it is to impute."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ...numerics.masks import collapse_identical_channels, compute_gap_distances

DEPTH_BIN_EDGES = (0.3, 0.5, 0.7, 0.9, 1.3, 2, 2.6, 3.2, 4, 5)
CHANNEL_BIN_EDGES = (0.4, 0.95)
CLASS_COUNT = (len(DEPTH_BIN_EDGES) + 1) * (len(CHANNEL_BIN_EDGES) + 1)


@dataclass(frozen=True, eq=False)
class GapFeatures:
    """One value per selected sample, in C order.

    Attributes
    ----------
    depth : ndarray
        The log of the distance to a known sample, plus the fraction of missing neighbours.
    missing_channel_fraction : ndarray
        The fraction of the other channels that are missing at the same position.
    """

    depth: ndarray
    missing_channel_fraction: ndarray

    @classmethod
    def from_mask(cls, known: ndarray, selected: ndarray) -> Self:
        """Return the features of the `selected` samples. Both masks have the signal's shape."""
        channel_count = known.shape[-1]
        ndim = known.ndim - 1
        known = collapse_identical_channels(known)
        missing = (~known).astype(np.float32)
        depth = np.log(np.maximum(compute_gap_distances(known), 1))
        depth += ndimage.uniform_filter(missing, [5 if ndim == 1 else 3] * ndim + [1])
        missing_count = channel_count * missing.mean(-1, keepdims=True)
        fraction = (missing_count - 1) / max(channel_count - 1, 1)
        return cls(
            np.broadcast_to(depth, selected.shape)[selected],
            np.broadcast_to(fraction, selected.shape)[selected],
        )

    @property
    def classes(self) -> ndarray:
        """An integer below `CLASS_COUNT` per sample, equal for samples of similar difficulty."""
        depth_bins = np.searchsorted(DEPTH_BIN_EDGES, self.depth)
        channel_bins = np.searchsorted(CHANNEL_BIN_EDGES, self.missing_channel_fraction)
        return (len(CHANNEL_BIN_EDGES) + 1) * depth_bins + channel_bins

    @property
    def class_histogram(self) -> ndarray:
        """The fraction of the samples in each class."""
        return np.bincount(self.classes, minlength=CLASS_COUNT) / max(len(self.depth), 1)
