"""Selects the data from which the coil maps of each frame of a slice are estimated."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy import ndarray

from .calibration import MIN_CALIBRATION_SIZE, MIN_USABLE_SIZE, extract_calibration_data
from .sampling import MAX_CALIBRATION_SIZE, measure_calibration_size


class CalibrationSource(StrEnum):
    """Where calibration data comes from. The values are shown to the user."""

    AUTOCALIBRATION = "the center of k-space"
    SEPARATE_SCAN = "a separate scan"
    OTHER_FRAME = "the center of another frame"
    POOLED_FRAMES = "the average of interleaved frames"


@dataclass(frozen=True, eq=False)
class Calibration:
    """The calibration of one image.

    Attributes
    ----------
    source : CalibrationSource
    line_count : int
        The shorter side of the fully sampled center of the source.
    kspace : ndarray, complex, shape (coils, readout, phase), optional
        The source, zero where it was not sampled. It is None for `AUTOCALIBRATION`, since each
        validation case then calibrates on its own training lines.
    """

    source: CalibrationSource
    line_count: int
    kspace: ndarray | None = None

    def extract_data(self) -> ndarray | None:
        """Return the (coils, rows, columns) center of `kspace` with a peak of 1, if it is set."""
        if self.kspace is None:
            return None
        return extract_calibration_data(self.kspace / np.abs(self.kspace).max(), self.kspace.any(0))

    def describe_source(self) -> str:
        """Return the source and its width, as text."""
        count = f"{self.line_count}"
        if self.line_count == MAX_CALIBRATION_SIZE:
            count = f"at least {count}"
        return f"{self.source}; fully sampled central lines: {count}"


def select_calibrations(
    frames: ndarray,
    masks: Sequence[ndarray],
    separate_scans: Sequence[ndarray | None],
    contrast_count: int,
) -> list[Calibration]:
    """Return the calibration of each frame of one slice.

    A separate scan is preferred. Next come the frame's own center, the widest center of another
    frame, the average of the frames of its contrast, and the average of all frames. The first with
    `MIN_CALIBRATION_SIZE` lines is taken, or else the widest.

    Parameters
    ----------
    frames : ndarray, complex, shape (frames, coils, readout, phase)
    masks : sequence of ndarray, bool, shape (readout, phase)
        The sampling mask of each frame.
    separate_scans : sequence of ndarray or None
        For each frame, any calibration scan, of shape (coils, readout, phase).
    contrast_count : int
        Frames whose indices are equal modulo this number have the same contrast.
    """
    sizes = [measure_calibration_size(mask) for mask in masks]
    alternatives: list[list[Calibration]] = [[] for _ in range(contrast_count)]
    if len(frames) > 1 and min(sizes) < MIN_CALIBRATION_SIZE:
        best_index = int(np.argmax(sizes))
        best_kspace = np.where(masks[best_index], frames[best_index], 0)
        other_frame = Calibration(CalibrationSource.OTHER_FRAME, sizes[best_index], best_kspace)
        all_frames = _pool_frames(frames, masks)
        for contrast in range(contrast_count):
            group = slice(contrast, None, contrast_count)
            same_contrast = _pool_frames(frames[group], masks[group])
            alternatives[contrast] = [other_frame, same_contrast, all_frames]

    calibrations = []
    for index, (size, scan) in enumerate(zip(sizes, separate_scans, strict=True)):
        scan_size = 0 if scan is None else measure_calibration_size(scan.any(0))
        if scan_size >= MIN_USABLE_SIZE:
            calibrations.append(Calibration(CalibrationSource.SEPARATE_SCAN, scan_size, scan))
            continue
        autocalibration = Calibration(CalibrationSource.AUTOCALIBRATION, size)
        candidates = [autocalibration, *alternatives[index % contrast_count]]
        calibrations.append(max(candidates, key=_rank_calibration))
    return calibrations


def _rank_calibration(calibration: Calibration) -> int:
    """Return the line count within the range where it matters, so that ties keep their order."""
    if calibration.line_count < MIN_USABLE_SIZE:
        return 0
    return min(calibration.line_count, MIN_CALIBRATION_SIZE)


def _pool_frames(frames: ndarray, masks: Sequence[ndarray]) -> Calibration:
    total = np.zeros_like(frames[0])
    for frame, mask in zip(frames, masks, strict=True):
        total += np.where(mask, frame, 0)
    counts = np.sum(masks, 0, np.float32)
    size = measure_calibration_size(counts > 0)
    return Calibration(CalibrationSource.POOLED_FRAMES, size, total / np.maximum(counts, 1))
