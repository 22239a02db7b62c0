"""Writes reconstructed images, and reads them as references.

No writer copies metadata from the input, except the voxel size and affine into NIfTI.
"""

import gzip
import io
import math
from pathlib import Path

import h5py
import numpy as np
from numpy import ndarray
from PIL import Image, PngImagePlugin

from ...errors import InputError
from ...kspace.scan import Scan
from ...runtime.atomic_write import check_suffix
from ..arrays import HDF5_SUFFIXES, MAX_SAMPLES, read_dataset
from ..input_checks import check_size, translate_read_errors
from ..numpy_files import encode_array, read_array
from .fastmri import TARGET_DATASETS
from .reading import Hints, read_scan, split_variable_name

NIFTI_SUFFIXES = (".nii", ".nii.gz")
REFERENCE_DATASETS = (*TARGET_DATASETS, "reconstruction")
"""In order of preference."""


def check_output(path: Path, scan: Scan, is_complex: bool = False) -> None:
    """Raise `InputError` unless the format of `path` can hold the images of `scan`."""
    if not _is_nifti(path):
        check_suffix(path, {".npy", ".png", *HDF5_SUFFIXES, *NIFTI_SUFFIXES})
    if path.suffix.lower() == ".png" and scan.slice_count > 1:
        raise InputError(f"a PNG cannot hold {scan.slice_count} slices; write .npy, .h5 or .nii")
    if path.suffix.lower() == ".png" and is_complex:
        raise InputError("a PNG cannot hold a complex image; write .npy, .h5 or .nii")


def encode_magnitude(path: Path, image: ndarray, scan: Scan) -> bytes:
    """Encode `image`, as `Scan.assemble_images` shapes it, in the format of `path`."""
    suffix = path.suffix.lower()
    stack = np.array(image, ndmin=3)
    if suffix == ".npy":
        return encode_array(image)
    if suffix in HDF5_SUFFIXES:
        return _encode_hdf5(stack)
    if suffix == ".png":
        return _encode_png(stack[0])
    content = _encode_nifti(stack, scan)
    return gzip.compress(content, mtime=0) if suffix == ".gz" else content


def read_reference(specifier: Path, hints: Hints) -> ndarray:
    """Read (slices, height, width) images from a magnitude file or a fully sampled scan.

    Parameters
    ----------
    specifier : Path
        FILE or FILE:NAME.
    hints : Hints
        The hints of the input. All apply to a MATLAB file without NAME, and otherwise `axes`.

    Raises
    ------
    InputError
        If the file is unreadable, or holds a scan that is not fully sampled.
    """
    path, variable = split_variable_name(specifier)
    suffix = path.suffix.lower()
    if _is_nifti(path):
        return _read_nifti(path)
    if suffix == ".npy" and np.isrealobj(values := read_array(path, MAX_SAMPLES)):
        return _merge_leading_axes(values)
    if suffix in HDF5_SUFFIXES and not variable:
        with translate_read_errors(path, "HDF5"), h5py.File(path) as file:
            for name in REFERENCE_DATASETS:
                if name in file:
                    return _merge_leading_axes(np.abs(read_dataset(path, file[name])))
    if suffix != ".mat" or variable:
        hints = Hints(variable, hints.axes)
    scan = read_scan(path, hints)
    indices = range(scan.slice_count)
    if not all(scan.is_fully_sampled(scan.find_sampling_mask(index)) for index in indices):
        raise InputError(f"the reference {path} is not fully sampled")
    images = scan.assemble_images([scan.reconstruct_zero_filled(index) for index in indices])
    return _merge_leading_axes(images)


def _merge_leading_axes(images: ndarray) -> ndarray:
    return images.reshape(-1, *np.atleast_2d(images).shape[-2:])


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_SUFFIXES)


def _encode_hdf5(stack: ndarray) -> bytes:
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file["reconstruction"] = stack
    return buffer.getvalue()


def _encode_png(image: ndarray) -> bytes:
    white_level = float(image.max())
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("white", repr(white_level))
    levels = np.rint(image / (white_level or 1) * np.iinfo(np.uint16).max).astype(np.uint16)
    buffer = io.BytesIO()
    Image.fromarray(levels).save(buffer, "PNG", pnginfo=metadata)
    return buffer.getvalue()


def _encode_nifti(stack: ndarray, scan: Scan) -> bytes:
    import nibabel  # Slow to import.

    geometry = scan.geometry
    stack = stack.reshape(*geometry.frame_axes.values(), scan.position_count, *stack.shape[-2:])
    nifti = nibabel.Nifti1Image(np.moveaxis(stack, (-2, -1, -3), (0, 1, 2)), affine=None)
    if geometry.voxel_size:
        nifti.header.set_zooms((*geometry.voxel_size, *(1 for _ in geometry.frame_axes)))
        nifti.header.set_xyzt_units("mm")
    # Without a stated orientation there is no affine, since a guess could swap left and right.
    if geometry.affine is not None:
        nifti.set_qform(geometry.affine, code="scanner")
        nifti.set_sform(geometry.affine, code="scanner")
    return nifti.to_bytes()


def _read_nifti(path: Path) -> ndarray:
    import nibabel  # Slow to import.
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError
    from nibabel.wrapstruct import WrapStructError

    with translate_read_errors(path, "NIfTI", ImageFileError, HeaderDataError, WrapStructError):
        nifti = nibabel.Nifti1Image.from_filename(path)
        check_size(path, math.prod(nifti.shape), MAX_SAMPLES, "voxels")
        values = np.abs(np.atleast_3d(np.asarray(nifti.dataobj)))
    return _merge_leading_axes(np.moveaxis(values, (0, 1, 2), (-2, -1, -3)))
