"""GeoTIFF tags (OGC 19-008r4), and their adjustment for an upscaled raster."""

import re
import struct

import numpy as np

from .storage import Tag

PIXEL_SCALE = 33550
TIE_POINTS = 33922
TRANSFORMATION = 34264
KEY_DIRECTORY = 34735
DOUBLE_PARAMETERS = 34736
ASCII_PARAMETERS = 34737
GDAL_METADATA = 42112
GDAL_NODATA = 42113
RPC_COEFFICIENTS = 50844

POSITION_TAGS = (
    PIXEL_SCALE,
    TIE_POINTS,
    TRANSFORMATION,
    KEY_DIRECTORY,
    DOUBLE_PARAMETERS,
    ASCII_PARAMETERS,
    RPC_COEFFICIENTS,
)

_RASTER_TYPE_KEY = 1025
_PIXEL_IS_POINT = 2
_RPC_OFFSETS = slice(2, 4)
_RPC_SCALES = slice(7, 9)


def remove_statistics(tag: Tag) -> Tag:
    """Return a GDAL_METADATA tag without its cached statistics, which new pixels invalidate."""
    text = re.sub(rb'\s*<Item name="STATISTICS_[^>]*>[^<]*</Item>', b"", tag.value)
    return tag._replace(value=text, value_count=len(text))


def upscale_tags(tags: list[Tag], scale: int, byte_order: str) -> list[Tag]:
    """Return `tags` for a raster that covers the same area with `scale` times the resolution.

    Raster coordinate i becomes `scale * i + shift`. The shift is 0 where coordinates refer to
    pixel corners (PixelIsArea), and (scale - 1) / 2 where they refer to centres (PixelIsPoint).
    """
    center_shift = (scale - 1) / 2
    shift = center_shift if _is_pixel_a_point(tags, byte_order) else 0.0
    upscaled = []
    for tag in tags:
        if tag.code not in (PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, RPC_COEFFICIENTS):
            upscaled.append(tag)
            continue
        values = np.frombuffer(tag.value, f"{byte_order}f8").copy()
        if tag.code == PIXEL_SCALE:
            values[:2] /= scale
        elif tag.code == TIE_POINTS:
            raster_points = values.reshape(-1, 6)[:, :2]
            raster_points[:] = scale * raster_points + shift
        elif tag.code == TRANSFORMATION:
            matrix = values.reshape(4, 4)
            matrix[:, :2] /= scale
            matrix[:, 3] -= shift * matrix[:, :2].sum(1)
        else:  # Rational polynomial coefficients always refer to pixel centres.
            values[_RPC_OFFSETS] = scale * values[_RPC_OFFSETS] + center_shift
            values[_RPC_SCALES] *= scale
        upscaled.append(tag._replace(value=values.tobytes()))
    return upscaled


def _is_pixel_a_point(tags: list[Tag], byte_order: str) -> bool:
    directory = next((tag.value for tag in tags if tag.code == KEY_DIRECTORY), b"")
    keys = struct.iter_unpack(f"{byte_order}4H", directory[8 : len(directory) // 8 * 8])
    return any(key == _RASTER_TYPE_KEY and value == _PIXEL_IS_POINT for key, _, _, value in keys)
