"""Reads fastMRI HDF5 files."""

from dataclasses import replace
from pathlib import Path

import h5py

from ...kspace.geometry import Geometry
from ...kspace.scan import Scan
from ..arrays import read_dataset
from .header import Encoding, read_encodings

TARGET_DATASETS = ("reconstruction_esc", "reconstruction_rss")
"""The stored references, in order of preference. Single-coil files are scored on the first."""


def read_fastmri(path: Path, file: h5py.File) -> Scan:
    """Read the datasets `kspace` and, if present, `mask` and `ismrmrd_header`.

    The file's attributes, which include `patient_id`, are not read, and of a stored reference only
    the shape is.
    """
    kspace = read_dataset(path, file["kspace"])
    if kspace.ndim not in (3, 4):
        raise ValueError(
            f"kspace must have shape (slices[, coils], readout, phase), got {kspace.shape}"
        )
    scan = Scan.from_data(kspace if kspace.ndim == 4 else kspace[:, None])
    if "mask" in file:
        scan = scan.apply_mask(read_dataset(path, file["mask"]))
    if "ismrmrd_header" not in file:
        scan.check_cartesian()
        return scan
    encoding = read_encodings(file["ismrmrd_header"])[0]
    readout_size, line_count = scan.grid_shape
    center = encoding.get_limit(1, "center", default=line_count // 2)
    voxel_size = (
        encoding.compute_encoded_voxel_size(0, readout_size),
        encoding.compute_encoded_voxel_size(1, line_count),
        encoding.get_slice_thickness(),
    )
    geometry = Geometry(
        image_shape=_find_image_shape(file, encoding, scan.grid_shape),
        voxel_size=voxel_size if all(voxel_size) else None,
    )
    limits = encoding.build_limits_mask(1, line_count, center)[None]
    return replace(scan, encoding_limits=limits, geometry=geometry)


def _find_image_shape(
    file: h5py.File, encoding: Encoding, grid_shape: tuple[int, ...]
) -> tuple[int, ...]:
    """Return the crop of fastMRI's `UnetDataTransform`, which never interpolates."""
    targets = [file[name] for name in TARGET_DATASETS if name in file]
    height, width = targets[0].shape[-2:] if targets else encoding.get_matrix_size("reconSpace")[:2]
    readout_size, line_count = grid_shape
    if line_count < width:
        height = width = line_count
    return min(height or readout_size, readout_size), width or line_count
