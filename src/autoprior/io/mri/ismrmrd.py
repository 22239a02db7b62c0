"""Reads ISMRMRD files, which hold one record for each readout."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
from numpy import ndarray

from ...kspace.geometry import Geometry, get_crop_slice, pad_kspace
from ...kspace.partial_fourier import Coverage
from ...kspace.scan import Scan, convert_volumes_to_slices
from ...kspace.whitening import estimate_whitening_matrix
from ..arrays import MAX_SAMPLES
from ..input_checks import check_size
from .gridding import Grid
from .header import AxisResampling, Encoding, read_encodings
from .orientation import SliceStack
from .records import FRAME_COUNTERS, IMAGE_COUNTERS, Records, get_counters, get_samples

VOLUME_AXES = (1, 2, 0)
"""The encoded axes that become the rows, columns and slices of a 3D scan."""


def read_ismrmrd(path: Path, group: h5py.Group) -> Scan:
    """Read the Cartesian scan in `group`, which has the datasets `xml` and `data`.

    Raises
    ------
    InputError
        If there are no imaging readouts, the trajectory is not supported, or the grid exceeds
        `MAX_SAMPLES`.
    ValueError
        If a readout lies outside the encoded matrix.
    """
    encodings = read_encodings(group["xml"])
    encoding = encodings[0]
    records = Records.from_dataset(path, group["data"], encodings)
    imaging = records.imaging
    grid = Grid.from_records(imaging, encoding)
    stack = SliceStack.from_headers(imaging["head"])
    resampling = [encoding.plan_resampling(axis, size) for axis, size in enumerate(grid.shape)]
    is_volume = grid.shape[2] > 1

    frames, frame_indices = np.unique(
        get_counters(imaging, tuple(FRAME_COUNTERS)), axis=0, return_inverse=True
    )
    image_counters = np.array([(*frame, counter) for frame in frames for counter in stack.counters])
    ranks = np.argsort(stack.counters)
    positions = ranks[np.searchsorted(stack.counters[ranks], imaging["head"]["idx"]["slice"])]
    image_indices = frame_indices.ravel() * len(stack.counters) + positions

    coil_count = int(imaging["head"]["active_channels"][0])
    sizes = [each.interpolated_size for each in (resampling if is_volume else resampling[:2])]
    sample_count = len(image_counters) * coil_count * math.prod(sizes)
    check_size(path, sample_count, MAX_SAMPLES, "complex samples in its encoded matrix")
    volumes = grid.grid_records(imaging, image_indices, len(image_counters))
    kspace = _convert_to_slices(volumes, resampling[0])

    limits = encoding.build_limits_mask(1, grid.shape[1], grid.centers[0])[None]
    if is_volume:
        limits = limits.T & encoding.build_limits_mask(2, grid.shape[2], grid.centers[1])
        geometry = _build_volume_geometry(resampling, stack)
    else:
        geometry = _build_slice_geometry(resampling, stack, encoding)
    noise = [get_samples(record) for record in records.noise]
    return Scan(
        kspace,
        has_slice_axis=len(kspace) > 1,
        encoding_limits=limits,
        geometry=replace(geometry, frame_axes=_name_frame_axes(frames)),
        calibration_scans=_read_calibration_scans(
            records.calibration, grid, resampling[0], image_counters, coil_count
        ),
        whitening=estimate_whitening_matrix(np.hstack(noise)) if noise else None,
        slice_coverage=_find_slice_coverage(volumes, resampling[0]) if is_volume else None,
    )


def _convert_to_slices(volumes: ndarray, readout: AxisResampling) -> ndarray:
    """Convert (images, coils, readout, phase, second phase) k-space to that of 2D slices."""
    if volumes.shape[-1] == 1:
        return volumes[..., 0]
    padded = pad_kspace(volumes, [readout.interpolated_size], axes=[2])
    kept = get_crop_slice(readout.interpolated_size, readout.cropped_size)
    return convert_volumes_to_slices(padded, kept)


def _find_slice_coverage(volumes: ndarray, readout: AxisResampling) -> Coverage | None:
    """Return the range of an asymmetric echo, in the k-space of the cropped readout axis."""
    is_acquired = volumes.any((0, 1, 3, 4))
    if not is_acquired.any():
        return None
    coverage = Coverage.from_lines(is_acquired)
    if not coverage.is_asymmetric:
        return None
    ratio = readout.cropped_size / readout.interpolated_size
    return Coverage(readout.cropped_size, int(ratio * coverage.before), int(ratio * coverage.after))


def _read_calibration_scans(
    records: ndarray, grid: Grid, readout: AxisResampling, image_counters: ndarray, coil_count: int
) -> list[ndarray | None] | None:
    """Return, for each slice of k-space, the scan of its position with the nearest counters."""
    records = records[records["head"]["active_channels"] == coil_count]
    if not len(records):
        return None
    grid = grid.center_on_calibration(records)
    records = records[grid.locate_lines(records)[1]]
    counters = get_counters(records, IMAGE_COUNTERS)
    slices_per_image = readout.cropped_size if grid.shape[2] > 1 else 1
    available = np.unique(counters, axis=0)
    gridded: dict[int, ndarray] = {}
    scans: list[ndarray | None] = []
    for image in image_counters:
        candidates = np.flatnonzero(available[:, -1] == image[-1])
        if not len(candidates):
            scans += [None for _ in range(slices_per_image)]
            continue
        nearest = int(candidates[np.abs(available[candidates] - image).sum(1).argmin()])
        if nearest not in gridded:
            selected = records[np.all(counters == available[nearest], 1)]
            volume = grid.grid_records(selected, np.zeros(len(selected), int), image_count=1)
            gridded[nearest] = _convert_to_slices(volume, readout)
        scans += list(gridded[nearest])
    return scans


def _name_frame_axes(frames: ndarray) -> dict[str, int]:
    """Return an axis for each varying counter, or one in all if some combinations are absent."""
    sizes = [len(np.unique(counter)) for counter in frames.T]
    if math.prod(sizes) != len(frames):
        return {"frames": len(frames)}
    named_sizes = zip(FRAME_COUNTERS.values(), sizes, strict=True)
    return {name: size for name, size in named_sizes if size > 1}


def _build_slice_geometry(
    resampling: Sequence[AxisResampling], stack: SliceStack, encoding: Encoding
) -> Geometry:
    slice_axis = AxisResampling(1, 1, stack.spacing or encoding.get_slice_thickness())
    return _build_geometry([*resampling[:2], slice_axis], stack, axes=(0, 1, 2))


def _build_volume_geometry(resampling: Sequence[AxisResampling], stack: SliceStack) -> Geometry:
    if len(stack.counters) > 1:
        stack = replace(stack, irregularity="omitted, because each slab has its own position")
    return _build_geometry(resampling, stack, VOLUME_AXES)


def _build_geometry(
    resampling: Sequence[AxisResampling], stack: SliceStack, axes: Sequence[int]
) -> Geometry:
    """Return the geometry whose rows, columns and slices are the encoded `axes`."""
    sizes, cropped_sizes, voxel_size = zip(*(resampling[axis] for axis in axes), strict=True)
    geometry = Geometry(interpolated_shape=sizes[:2], image_shape=cropped_sizes[:2])
    if min(voxel_size) <= 0:
        return geometry
    if stack.irregularity:
        return replace(geometry, voxel_size=voxel_size, orientation_note=stack.irregularity)
    origin_index = [
        size // 2 - get_crop_slice(size, cropped_size).start
        for size, cropped_size in zip(sizes, cropped_sizes, strict=True)
    ]
    affine = stack.build_affine(axes, voxel_size, origin_index)
    return replace(geometry, voxel_size=voxel_size, affine=affine)
