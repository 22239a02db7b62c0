"""Places the readouts of a Cartesian ISMRMRD scan on a centered k-space grid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray

from .header import Encoding
from .records import LINE_COUNTERS, get_counters, get_samples

MAX_ECHO_SHIFT_FRACTION = 1 / 16
"""A readout that fills the matrix is not shifted if its echo is this close to its middle."""
MAX_PEAK_SHIFT = 4
"""A calibration block whose peak is farther from its middle, in lines, is asymmetric."""


@dataclass(frozen=True)
class Grid:
    """The k-space grid of one encoding.

    Attributes
    ----------
    shape : (int, int, int)
        The (readout, phase, second phase) size.
    centers : (int, int)
        The values of `LINE_COUNTERS` at the origin of k-space.
    matrix_readout_size : int
        The readout size of the encoded matrix.
    """

    shape: tuple[int, ...]
    centers: tuple[int, ...]
    matrix_readout_size: int

    @classmethod
    def from_records(cls, records: ndarray, encoding: Encoding) -> Self:
        """Return the encoded matrix, enlarged where it holds only the acquired part of k-space."""
        matrix = [max(size, 1) for size in encoding.get_matrix_size("encodedSpace")]
        lengths, echoes = _locate_echoes(records, matrix[0])
        shape = matrix.copy()
        if lengths.max() <= matrix[0]:
            shape[0] = _fit_size(matrix[0], int(echoes.max()), int((lengths - echoes).max()))
        centers = []
        for step, lines in enumerate(get_counters(records, LINE_COUNTERS).T, 1):
            center = encoding.get_limit(step, "center", default=matrix[step] // 2)
            if matrix[step] == 1:
                center = 0
            maximum = encoding.get_limit(step, "maximum", default=matrix[step] - 1)
            if center > 0 and lines.max() <= maximum:
                before = center - int(lines.min())
                shape[step] = _fit_size(matrix[step], before, int(lines.max()) + 1 - center)
            centers.append(center)
        return cls(tuple(shape), tuple(centers), matrix[0])

    def center_on_calibration(self, records: ndarray) -> Self:
        """Return the grid for a separate calibration scan, whose counters may have any origin."""
        strongest = np.argmax([np.abs(record["data"]).max() for record in records])
        centers = []
        for lines in get_counters(records, LINE_COUNTERS).T:
            middle = int(lines.min() + lines.max() + 1) // 2
            peak = int(lines[strongest])
            centers.append(middle if abs(peak - middle) <= MAX_PEAK_SHIFT else peak)
        return replace(self, centers=tuple(centers))

    def locate_lines(self, records: ndarray) -> tuple[ndarray, ndarray]:
        """Return the (records, 2) grid indices of the lines, and which are inside the grid."""
        sizes = np.array(self.shape[1:])
        indices = get_counters(records, LINE_COUNTERS) - self.centers + sizes // 2
        return indices, np.all((indices >= 0) & (indices < sizes), 1)

    def grid_records(self, records: ndarray, image_indices: ndarray, image_count: int) -> ndarray:
        """Return k-space of shape (images, coils, *shape). Repeated samples are averaged.

        Raises
        ------
        ValueError
            If a readout lies outside the grid, or the channel counts differ.
        """
        coil_counts = np.unique(records["head"]["active_channels"]).tolist()
        if len(coil_counts) > 1:
            raise ValueError(f"its readouts have different channel counts: {coil_counts}")
        lengths, echoes = _locate_echoes(records, self.matrix_readout_size)
        starts = self.shape[0] // 2 - echoes
        stops = starts + lengths
        lines, is_inside = self.locate_lines(records)
        if not is_inside.all() or starts.min() < 0 or stops.max() > self.shape[0]:
            raise ValueError(f"a readout lies outside the encoded matrix of shape {self.shape}")
        kspace = np.zeros((image_count, coil_counts[0], *self.shape), np.complex64)
        repeat_counts = np.zeros((image_count, 1, *self.shape), np.uint16)
        for index, record in enumerate(records):
            window = np.s_[image_indices[index], :, starts[index] : stops[index], *lines[index]]
            kspace[window] += get_samples(record)
            repeat_counts[window] += 1
        kspace /= np.maximum(repeat_counts, 1)
        return kspace


def _locate_echoes(records: ndarray, matrix_size: int) -> tuple[ndarray, ndarray]:
    """Return each readout's length and the index of its echo, after discarding samples."""
    headers = records["head"]
    discarded = headers["discard_pre"].astype(int)
    lengths = headers["number_of_samples"] - discarded - headers["discard_post"]
    echoes = headers["center_sample"] - discarded
    is_unset = headers["center_sample"] == 0
    is_near_middle = np.abs(echoes - lengths // 2) <= MAX_ECHO_SHIFT_FRACTION * lengths
    is_centered = is_unset | ((lengths == matrix_size) & is_near_middle)
    return lengths, np.where(is_centered, lengths // 2, echoes)


def _fit_size(size: int, before: int, after: int) -> int:
    """Return a size with `before` indices below its center and `after` from the center on."""
    if before <= size // 2 and after <= size - size // 2:
        return size
    return 2 * max(before, after)
