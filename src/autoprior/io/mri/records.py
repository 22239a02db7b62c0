"""Reads the acquisition records of an ISMRMRD file, and sorts them by their purpose."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Self

import h5py
import numpy as np
from numpy import ndarray

from ...errors import InputError
from .header import Encoding


class AcquisitionFlag(IntEnum):
    """One-based bit positions in a record's `flags`. ISMRMRD prefixes the names with ACQ_IS_."""

    NOISE_MEASUREMENT = 19
    PARALLEL_CALIBRATION = 20
    PARALLEL_CALIBRATION_AND_IMAGING = 21
    REVERSE = 22
    NAVIGATION_DATA = 23
    PHASECORR_DATA = 24
    HPFEEDBACK_DATA = 26
    DUMMYSCAN_DATA = 27
    RTFEEDBACK_DATA = 28
    SURFACECOILCORRECTIONSCAN_DATA = 29
    PHASE_STABILIZATION_REFERENCE = 30
    PHASE_STABILIZATION = 31


NON_IMAGING_FLAGS = set(AcquisitionFlag) - {
    AcquisitionFlag.PARALLEL_CALIBRATION,
    AcquisitionFlag.PARALLEL_CALIBRATION_AND_IMAGING,
    AcquisitionFlag.REVERSE,
}
FRAME_COUNTERS = {
    "repetition": "repetitions",
    "phase": "cardiac phases",
    "contrast": "echoes",
    "set": "sets",
}
"""The counters that distinguish the images of one slice, with the names of their axes."""
IMAGE_COUNTERS = (*FRAME_COUNTERS, "slice")
LINE_COUNTERS = ("kspace_encode_step_1", "kspace_encode_step_2")
MAX_TRAJECTORY_DRIFT = 1e-3
"""A Cartesian readout's other coordinates vary by less than this fraction of its length."""


@dataclass(frozen=True, eq=False)
class Records:
    """Structured arrays with the fields `head`, `traj` and `data`.

    Attributes
    ----------
    imaging : ndarray
        The readouts of the first encoding that enter the images.
    calibration : ndarray
        The readouts of a separate calibration scan. It may have another contrast.
    noise : ndarray
        The noise measurements that have the channel count of `imaging`.
    """

    imaging: ndarray
    calibration: ndarray
    noise: ndarray

    @classmethod
    def from_dataset(cls, path: Path, dataset: h5py.Dataset, encodings: list[Encoding]) -> Self:
        """Read and sort all records.

        Raises
        ------
        InputError
            If there are no imaging readouts, or they are reversed or not Cartesian.
        """
        records = dataset[()]
        noise = records[_has_any_flag(records, AcquisitionFlag.NOISE_MEASUREMENT)]
        records = records[~_has_any_flag(records, *NON_IMAGING_FLAGS)]
        is_shared = _has_any_flag(records, AcquisitionFlag.PARALLEL_CALIBRATION_AND_IMAGING)
        is_calibration = _has_any_flag(records, AcquisitionFlag.PARALLEL_CALIBRATION) & ~is_shared
        spaces = records["head"]["encoding_space_ref"]
        is_imaging = spaces == 0
        if not is_imaging.any():
            raise InputError(f"{path} has no imaging readouts")
        if _has_separate_calibration(records[is_imaging], is_calibration[is_imaging], encodings[0]):
            is_imaging &= ~is_calibration
        imaging = records[is_imaging]
        if not len(imaging):
            raise InputError(f"{path} has only calibration readouts")

        # Another encoding can calibrate the first if its lines have the same spacing.
        usable_spaces = [i for i, each in enumerate(encodings) if each.matches_grid(encodings[0])]
        is_separate = is_calibration & ~is_imaging & np.isin(spaces, usable_spaces)
        if is_separate.any():
            is_separate |= is_shared & is_imaging
        if _has_any_flag(records[is_imaging | is_separate], AcquisitionFlag.REVERSE).any():
            raise InputError(f"{path} has reversed readouts, as in EPI, which are not supported")
        _check_stored_trajectories(imaging)
        coil_count = imaging["head"]["active_channels"][0]
        noise = noise[noise["head"]["active_channels"] == coil_count]
        return cls(imaging, records[is_separate], noise)


def get_counters(records: ndarray, names: tuple[str, ...]) -> ndarray:
    """Return the encoding counters `names`, as integers of shape (records, names)."""
    return np.stack([records["head"]["idx"][name] for name in names], 1).astype(int)


def get_samples(record: np.void) -> ndarray:
    """Return the (coils, samples) readout of one record, without its discarded samples."""
    header = record["head"]
    sample_count = int(header["number_of_samples"])
    samples = record["data"].view(np.complex64).reshape(header["active_channels"], sample_count)
    return samples[:, int(header["discard_pre"]) : sample_count - int(header["discard_post"])]


def _has_any_flag(records: ndarray, *flags: AcquisitionFlag) -> ndarray:
    bit_mask = np.uint64(sum(1 << (flag - 1) for flag in flags))
    return (records["head"]["flags"] & bit_mask) != 0


def _has_separate_calibration(
    records: ndarray, is_calibration: ndarray, encoding: Encoding
) -> bool:
    """Return the header's statement, or else whether calibration lines repeat imaging lines."""
    mode = encoding.get_text("parallelImaging/calibrationMode")
    if mode not in ("", "other"):
        return mode in ("separate", "external")
    counters = get_counters(records, (*IMAGE_COUNTERS, *LINE_COUNTERS))
    calibration_lines = set(map(tuple, counters[is_calibration]))
    return not calibration_lines.isdisjoint(map(tuple, counters[~is_calibration]))


def _check_stored_trajectories(records: ndarray) -> None:
    for record in records[records["head"]["trajectory_dimensions"] > 1]:
        header = record["head"]
        coordinates = record["traj"].reshape(-1, header["trajectory_dimensions"])
        extents = np.ptp(coordinates[:, :2], axis=0)  # A third column may hold density weights.
        if extents.min() > MAX_TRAJECTORY_DRIFT * extents.max():
            raise InputError(
                "the trajectory must be cartesian, but the readouts store coordinates that are"
                " oblique or curved, as in a radial or spiral scan"
            )
