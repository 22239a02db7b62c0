"""Conversions between Pillow's images and arrays, for the PNG, JPEG and BMP modules."""

import math
from pathlib import Path

import numpy as np
from numpy import ndarray
from PIL import Image

from ..input_checks import check_size
from .raster import Palette, Raster, is_transposed

MAX_DPI = 2**16 - 1
"""The limit of a JFIF header."""


def check_image_size(path: Path, image: Image.Image) -> None:
    """Raise `InputError` if `image`, which is not decoded yet, exceeds the size limit."""
    channel_count = 3 if image.mode == "P" else len(image.getbands())
    quantity = f"values ({image.width:,} x {image.height:,} pixels x {channel_count} channels)"
    check_size(path, math.prod(image.size) * channel_count, quantity=quantity)


def get_dpi(image: Image.Image, orientation: int = 1) -> tuple[float, float] | None:
    """Return the (horizontal, vertical) resolution of the displayed image, if it has one."""
    horizontal, vertical = map(float, image.info.get("dpi", (0, 0)))
    if not (0 < horizontal < math.inf and 0 < vertical < math.inf):
        return None
    return (vertical, horizontal) if is_transposed(orientation) else (horizontal, vertical)


def fits_resolution(raster: Raster) -> bool:
    """Return whether `raster` has a resolution that a JPEG or BMP header can hold."""
    return raster.dpi is not None and min(raster.dpi) >= 1 and max(raster.dpi) <= MAX_DPI


def get_palette_colors(image: Image.Image) -> ndarray:
    """Return the RGB palette of a mode P image, with shape (entries, 3)."""
    return np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)


def build_image(samples: ndarray) -> Image.Image:
    """Return the image for 1- or 8-bit `samples` of shape (height, width, channels)."""
    return Image.fromarray(samples[..., 0] if samples.shape[-1] == 1 else samples)


def build_palette_image(palette: Palette) -> Image.Image:
    """Return the mode P image for one plane with 8-bit colours, without the entries' alpha."""
    image = build_image(palette.indices.reshape(palette.indices.shape[-3:]).astype(np.uint8))
    image.putpalette(palette.colors[:, :3].tobytes())
    return image


def fits_pillow_palette(palette: Palette | None) -> bool:
    """Return whether there is a palette, and it has at most 256 entries of 8-bit colour."""
    return palette is not None and len(palette.colors) <= 256 and palette.colors.itemsize == 1
