"""BMP files. Pillow codes the pixels, but ignores the ICC profile of a version 5 header."""

import io
import struct
from pathlib import Path

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from .pillow_arrays import (
    build_image,
    build_palette_image,
    check_image_size,
    fits_pillow_palette,
    fits_resolution,
    get_dpi,
    get_palette_colors,
)
from .raster import (
    ICC_PROFILE,
    PALETTE,
    RESOLUTION,
    ImageFile,
    Palette,
    Raster,
    build_palette_raster,
    format_depth_label,
    rescale_depth,
)

SIGNATURE = b"BM"

_FILE_HEADER = struct.Struct("<2sI4xI")
"""Signature, file size and offset of the pixels."""
_INFO_HEADER_SIZE = 40
_V5_EXTENSION = struct.Struct("<4I4s48x3I4x")
"""What BITMAPV5HEADER adds: RGBA masks, colour space, intent, profile offset and profile size."""
_V5_HEADER_SIZE = _INFO_HEADER_SIZE + _V5_EXTENSION.size
_EXTENSION_OFFSET = _FILE_HEADER.size + _INFO_HEADER_SIZE
_RGBA_MASKS = (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
_EMBEDDED_PROFILE = b"DEBM"
_SRGB = b"BGRs"
_PERCEPTUAL_INTENT = 4
_BI_RGB = 0
_BI_RLE8 = 1
_BI_RLE4 = 2


def read_image(path: Path) -> ImageFile:
    """Read a BMP file."""
    with BmpImageFile(path) as image:
        check_image_size(path, image)
        samples = np.atleast_3d(np.asarray(image))
    content = path.read_bytes()
    _, _, pixel_offset = _FILE_HEADER.unpack_from(content)
    header_size, _, height, _, bits_per_pixel = struct.unpack_from("<IiiHH", content, 14)
    if header_size < _INFO_HEADER_SIZE:  # OS/2 headers have 16-bit sizes.
        (bits_per_pixel,) = struct.unpack_from("<H", content, 24)
    labels = []
    if bits_per_pixel in (2, 4, 16):
        labels.append(f"{bits_per_pixel} bits per pixel")
    if image.info["compression"] in (_BI_RLE8, _BI_RLE4):
        labels.append("RLE compression")
    icc_profile = _read_profile(content, labels) if header_size >= _V5_HEADER_SIZE else None
    dpi = get_dpi(image)
    if image.mode == "P":
        palette = Palette(get_palette_colors(image), samples)
        return ImageFile([build_palette_raster(palette, icc_profile=icc_profile, dpi=dpi)], labels)
    alpha = samples[..., 3:] if image.mode == "RGBA" else None
    if bits_per_pixel == 32 and image.info["compression"] == _BI_RGB:
        # The fourth byte is officially padding, but many writers store alpha in it.
        stored = np.frombuffer(content, np.uint8, 4 * image.width * image.height, pixel_offset)
        padding = stored.reshape(image.height, image.width, 4)[..., 3:]
        if padding.any():
            alpha = padding[::-1] if height > 0 else padding
    return ImageFile([Raster(samples[..., :3], alpha, icc_profile=icc_profile, dpi=dpi)], labels)


def _read_profile(content: bytes, labels: list[str]) -> bytes | None:
    """Return the embedded ICC profile. Append a label to `labels` for another colour space."""
    *_, color_space, _, offset, size = _V5_EXTENSION.unpack_from(content, _EXTENSION_OFFSET)
    if color_space != _EMBEDDED_PROFILE:
        if color_space not in (_SRGB, b" niW"):
            labels.append("calibrated or linked colour space")
        return None
    start = _FILE_HEADER.size + offset
    if start + size > len(content):
        raise ValueError(f"it is truncated: its ICC profile ends at byte {start + size:,}")
    return content[start : start + size]


def can_hold(raster: Raster) -> bool:
    """Return whether a BMP can hold the planes of `raster`."""
    has_channels = raster.color_model == "gray or RGB" and raster.pixels.shape[-1] in (1, 3)
    return has_channels and raster.pixels.dtype.name in ("bool", "uint8")


def _keeps_palette(raster: Raster) -> bool:
    return raster.alpha is None and fits_pillow_palette(raster.palette)


def _is_bilevel(raster: Raster) -> bool:
    return raster.pixels.dtype == bool and raster.pixels.shape[-1] == 1 and raster.alpha is None


def list_kept_labels(file: ImageFile) -> set[str]:
    """Return the labels of the metadata that `encode_image` keeps."""
    labels = {ICC_PROFILE}
    if fits_resolution(file.rasters[0]):
        labels.add(RESOLUTION)
    if _keeps_palette(file.rasters[0]):
        labels.add(PALETTE)
    if _is_bilevel(file.rasters[0]):
        labels.add(format_depth_label(1))
    return labels


def encode_image(file: ImageFile) -> bytes:
    """Return the content of a BMP file for the single plane of `file`."""
    (raster,) = file.rasters
    samples = raster.get_samples().reshape(*raster.pixels.shape[-3:-1], -1)
    if _keeps_palette(raster):
        image = build_palette_image(raster.quantize_pixels())
    elif _is_bilevel(raster):
        image = build_image(samples)
    else:
        image = build_image(rescale_depth(samples, raster.bit_depth, 8))
    if raster.alpha is not None:
        image = image.convert("RGBA")
    image.save(buffer := io.BytesIO(), "BMP", dpi=raster.dpi if fits_resolution(raster) else (0, 0))
    if raster.icc_profile:
        return _embed_profile(buffer.getvalue(), raster.icc_profile)
    return buffer.getvalue()


def _embed_profile(content: bytes, icc_profile: bytes) -> bytes:
    """Return Pillow's `content` with a version 5 header, and with `icc_profile` at its end."""
    _, file_size, pixel_offset = _FILE_HEADER.unpack_from(content)
    (header_size,) = struct.unpack_from("<I", content, _FILE_HEADER.size)
    growth = _V5_HEADER_SIZE - header_size
    profile_start = file_size + growth
    profile_offset = profile_start - _FILE_HEADER.size
    parts = [
        _FILE_HEADER.pack(SIGNATURE, profile_start + len(icc_profile), pixel_offset + growth),
        struct.pack("<I", _V5_HEADER_SIZE),
        content[_FILE_HEADER.size + 4 : _EXTENSION_OFFSET],
        _V5_EXTENSION.pack(
            *_RGBA_MASKS, _EMBEDDED_PROFILE, _PERCEPTUAL_INTENT, profile_offset, len(icc_profile)
        ),
        content[_FILE_HEADER.size + header_size :],
        icc_profile,
    ]
    return b"".join(parts)
