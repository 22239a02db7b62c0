"""Selects the reader by a file's content and the writer by its suffix, and reports what is kept."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy import ndarray

from ...errors import InputError
from ..input_checks import translate_read_errors
from ..metadata_messages import describe_metadata
from . import bmp, jpeg, png, tiff
from .raster import ImageFile, Raster, format_depth_label


class ImageFormat(Protocol):
    """The functions of a format's module."""

    def read_image(self, path: Path) -> ImageFile:
        """Read the file at `path`."""

    def can_hold(self, raster: Raster) -> bool:
        """Return whether the format can hold the planes of `raster`."""

    def list_kept_labels(self, file: ImageFile) -> set[str]:
        """Return the labels of the metadata that `encode_image` keeps."""

    def encode_image(self, file: ImageFile) -> bytes:
        """Return the content of a file."""


TIFF_SUFFIXES = {".tif", ".tiff"}
_FORMAT_BY_SUFFIX: dict[str, ImageFormat] = {
    ".png": png,
    ".jpg": jpeg,
    ".jpeg": jpeg,
    ".bmp": bmp,
    ".tif": tiff,
    ".tiff": tiff,
}
SUFFIXES = set(_FORMAT_BY_SUFFIX)
_FORMAT_BY_SIGNATURE: dict[bytes, ImageFormat] = {
    png.SIGNATURE: png,
    jpeg.SIGNATURE: jpeg,
    bmp.SIGNATURE: bmp,
    b"II": tiff,
    b"MM": tiff,
}
_PARSER_ERRORS = (SyntaxError, LookupError, TypeError, ArithmeticError)
"""What Pillow, tifffile and lxml raise for malformed headers, besides the usual types."""


def read_image_file(path: Path) -> ImageFile:
    """Read a PNG, JPEG, BMP or TIFF file.

    Raises
    ------
    InputError
        If the file is truncated, corrupt, of an unsupported variant, or exceeds the size limit.
    """
    with translate_read_errors(path, "an image", *_PARSER_ERRORS):
        with path.open("rb") as stream:
            header = stream.read(len(png.SIGNATURE))
        for signature, image_format in _FORMAT_BY_SIGNATURE.items():
            if header.startswith(signature):
                file = image_format.read_image(path)
                break
        else:
            raise ValueError("it is not a PNG, JPEG, BMP or TIFF file")
    depths = [raster.bit_depth for raster in file.rasters if raster.bit_depth % 8]
    return replace(file, labels=[*map(format_depth_label, depths), *file.labels])


def check_image_output(file: ImageFile, path: Path) -> None:
    """Raise `InputError` if the image format that `path` names cannot hold `file`."""
    suffix = path.suffix.lower()
    plane_count = sum(raster.plane_count for raster in file.rasters)
    if plane_count > 1 and suffix not in TIFF_SUFFIXES:
        raise InputError(f"a {suffix} file cannot hold {plane_count:,} planes; write .tif or .npy")
    for raster in file.rasters:
        if not _FORMAT_BY_SUFFIX[suffix].can_hold(raster):
            content = f"{raster.pixels.dtype} of shape {raster.pixels.shape}"
            if raster.color_model != "gray or RGB":
                content = f"{raster.color_model} {content}"
            if raster.alpha is not None:
                content += " with alpha"
            raise InputError(f"a {suffix} file cannot hold {content}; write .tif or .npy")


def encode_image_file(file: ImageFile, path: Path) -> bytes:
    """Return the content of `path`, in the image format that its suffix names."""
    check_image_output(file, path)
    return _FORMAT_BY_SUFFIX[path.suffix.lower()].encode_image(file)


def encode_pixels(pixels: ndarray, path: Path) -> bytes:
    """Return the content of the image file `path`, for (*stack, height, width, channels)."""
    return encode_image_file(ImageFile([Raster(pixels)]), path)


def describe_image_output(original: ImageFile, output: ImageFile, path: Path) -> list[str]:
    """Return messages that name what `path` keeps of `original`, and what it does not.

    `output` is `original` with the new pixels. `path` may also be an array file.
    """
    labels = original.list_labels()
    image_format = _FORMAT_BY_SUFFIX.get(path.suffix.lower())
    kept_labels = image_format.list_kept_labels(output) if image_format else set()
    if not image_format:
        for raster in original.rasters:
            if raster.alpha is not None:
                labels.append("alpha")
            if raster.color_model != "gray or RGB":
                labels.append(f"{raster.color_model} colour model")
    messages = describe_metadata(labels, kept_labels, path)
    for raster in output.rasters:
        messages += _describe_hidden_content(raster, keeps_alpha=bool(image_format))
    return list(dict.fromkeys(messages))


def _describe_hidden_content(raster: Raster, keeps_alpha: bool) -> list[str]:
    """Name the data that the output holds although a viewer does not show it."""
    messages = []
    if raster.alpha is not None:
        hidden = raster.pixels[raster.alpha[..., 0] == 0]
        if hidden.size and (hidden != hidden[0]).any():
            messages.append(f"{len(hidden):,} fully transparent pixels keep their hidden colours.")
        if keeps_alpha and raster.recovered is not None:
            masked_alpha = raster.alpha[raster.recovered.any(-1)]
            if (masked_alpha != masked_alpha[:1]).any():
                messages.append("Alpha is not repaired, and it varies inside the mask.")
    if raster.palette:
        unused = np.delete(raster.palette.colors, np.unique(raster.palette.indices), 0)
        if unused_count := int(unused[:, :3].any(1).sum()):
            messages.append(f"The palette has {unused_count} colours that no pixel uses.")
    return messages
