"""Derives the slice order and the affine from the positions in ISMRMRD records.

ISMRMRD gives the center of each slice or slab, and its direction cosines, in LPS coordinates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
DIRECTION_TOLERANCE = 1e-3
POSITION_TOLERANCE = 0.02
"""Slices are evenly spaced if each is within this fraction of the spacing of its ideal position."""


@dataclass(frozen=True, eq=False)
class SliceStack:
    """The slices, or slabs, of a scan in spatial order.

    Attributes
    ----------
    counters : ndarray of int, shape (slices,)
        The `slice` counter of each.
    origin : ndarray, shape (3,)
        The center of the first, in millimeters.
    directions : ndarray, shape (3, 3)
        The unit vectors of the readout, phase and slice axes, as rows.
    spacing : float, optional
        The distance between neighbors in millimeters, if they are evenly spaced.
    irregularity : str, optional
        Why no affine describes them.
    """

    counters: ndarray
    origin: ndarray
    directions: ndarray
    spacing: float | None = None
    irregularity: str | None = None

    @classmethod
    def from_headers(cls, headers: ndarray) -> Self:
        """Sort the slices along their normal. Without a common normal, they keep their order."""
        counters, first_indices = np.unique(headers["idx"]["slice"], return_index=True)
        headers = headers[first_indices]
        positions = headers["position"].astype(float)
        names = ("read_dir", "phase_dir", "slice_dir")
        all_directions = np.stack([headers[name] for name in names], 1).astype(float)
        directions = all_directions[0]
        irregularity = None
        if not np.allclose(directions @ directions.T, np.eye(3), atol=DIRECTION_TOLERANCE):
            irregularity = "not stated"
        elif not np.allclose(all_directions, directions, atol=DIRECTION_TOLERANCE):
            irregularity = "omitted, because the slices are not parallel"
        if irregularity or len(counters) == 1:
            return cls(counters, positions[0], directions, irregularity=irregularity)

        order = np.argsort(positions @ directions[2], kind="stable")
        offsets = positions[order] - positions[order[0]]
        spacing = float(offsets[-1] @ directions[2]) / (len(order) - 1)
        ideal_offsets = spacing * np.outer(np.arange(len(order)), directions[2])
        if np.abs(offsets - ideal_offsets).max() < POSITION_TOLERANCE * spacing:
            return cls(counters[order], positions[order[0]], directions, spacing)
        irregularity = "omitted, because the slices are not evenly spaced along their normal"
        return cls(counters[order], positions[order[0]], directions, irregularity=irregularity)

    def build_affine(
        self, axes: Sequence[int], voxel_size: Sequence[float], origin_index: Sequence[int]
    ) -> ndarray:
        """Return the (4, 4) map from output indices to RAS coordinates.

        Parameters
        ----------
        axes : (int, int, int)
            The row of `directions` of each output axis.
        voxel_size : (float, float, float)
            Millimeters along each output axis.
        origin_index : (int, int, int)
            The output voxel that lies at `origin`.
        """
        affine = np.eye(4)
        affine[:3, :3] = self.directions[list(axes)].T * voxel_size
        affine[:3, 3] = self.origin - affine[:3, :3] @ origin_index
        return LPS_TO_RAS @ affine
