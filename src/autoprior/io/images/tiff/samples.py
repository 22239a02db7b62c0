"""Converts between the samples that a TIFF stores and a `Raster`."""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from tifffile import PHOTOMETRIC

from ....core.arrays import cast_to_dtype
from ..raster import ColorModel, Palette, Raster, build_palette_raster, get_adjacent_value
from .storage import SeriesStorage

COLOR_MODELS: dict[PHOTOMETRIC, ColorModel] = {
    PHOTOMETRIC.MINISWHITE: "gray or RGB",
    PHOTOMETRIC.MINISBLACK: "gray or RGB",
    PHOTOMETRIC.RGB: "gray or RGB",
    PHOTOMETRIC.PALETTE: "gray or RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "Lab",
    PHOTOMETRIC.ICCLAB: "Lab",
    PHOTOMETRIC.ITULAB: "Lab",
}
"""The photometric interpretations that can be read."""


def decode_samples(
    samples: ndarray, storage: SeriesStorage, is_indexed: bool, is_premultiplied: bool
) -> tuple[Raster, SeriesStorage]:
    """Return the raster for `samples`, and `storage` with what is needed to invert that.

    Parameters
    ----------
    samples : ndarray
        Shape (*stack, height, width, samples), in the displayed orientation.
    storage : SeriesStorage
    is_indexed : bool
        Whether the samples index `storage.colormap`. In ImageJ and OME files they are
        intensities, and the colour map is only for display.
    is_premultiplied : bool
        Whether the alpha is associated.
    """
    alpha = None
    if storage.alpha_index is not None:
        alpha = samples[..., [storage.alpha_index]]
        samples = np.delete(samples, storage.alpha_index, -1)
    nodata = _find_nodata(samples, storage.nodata_value)
    if is_indexed:
        assert storage.colormap is not None
        indices = samples.view(np.uint8) if samples.dtype == bool else samples
        raster = build_palette_raster(Palette(_decode_colormap(storage.colormap), indices))
        if alpha is not None:
            alpha = cast_to_dtype(
                alpha * (raster.max_value / np.iinfo(alpha.dtype).max), raster.pixels.dtype
            )
        nodata = None if nodata is None else nodata.repeat(3, -1)
        return replace(raster, alpha=alpha, nodata=nodata), storage
    is_packed = samples.dtype.kind == "u" and storage.bits_per_sample != 8 * samples.itemsize
    raster = Raster(
        samples,
        alpha,
        color_model=COLOR_MODELS[storage.photometric],
        packed_bits=storage.bits_per_sample if is_packed else None,
        nodata=nodata,
    )
    if is_premultiplied:
        storage = replace(storage, premultiplied=samples)
        samples = _divide_by_alpha(samples, raster)
    return replace(raster, pixels=_toggle_encoding(samples, raster, storage)), storage


def encode_samples(raster: Raster, storage: SeriesStorage) -> tuple[ndarray, ndarray | None]:
    """Return the samples to store and the colour map. This inverts `decode_samples`."""
    colormap = storage.colormap
    alpha = raster.alpha
    if raster.palette and colormap is not None:
        palette = raster.quantize_pixels(storage.nodata_value)
        colormap = colormap.copy()
        colormap[:, np.flatnonzero((palette.colors != raster.palette.colors).any(1))] = 0
        samples = palette.indices
        if alpha is not None:
            opacity = alpha * (np.iinfo(samples.dtype).max / raster.max_value)
            alpha = cast_to_dtype(opacity, samples.dtype)
    else:
        samples = _toggle_encoding(raster.pixels, raster, storage)
        if storage.premultiplied is not None:
            samples = _multiply_by_alpha(samples, raster, storage.premultiplied)
        samples = _write_nodata(samples, raster, storage.nodata_value)
    if alpha is not None:
        samples = np.insert(samples, [storage.alpha_index or samples.shape[-1]], alpha, -1)
    return samples, colormap


def _decode_colormap(colormap: ndarray) -> ndarray:
    """Return colours of shape (entries, 3), in 8 bits if the map was scaled from 8 bits."""
    high_bytes, low_bytes = np.divmod(colormap.T, 256)
    if not high_bytes.any():  # Some writers do not scale, and libtiff accepts that.
        return low_bytes.astype(np.uint8)
    if not low_bytes.any() or np.array_equal(low_bytes, high_bytes):
        return high_bytes.astype(np.uint8)
    return colormap.T


def _toggle_encoding(samples: ndarray, raster: Raster, storage: SeriesStorage) -> ndarray:
    """Convert min-is-white to min-is-black, and CIELAB's signed a and b to offset binary.

    Each conversion is its own inverse.
    """
    if storage.photometric == PHOTOMETRIC.MINISWHITE and samples.dtype.kind in "bu":
        return samples ^ samples.dtype.type(raster.max_value)
    if storage.photometric == PHOTOMETRIC.CIELAB and samples.dtype.kind == "u":
        samples = samples.copy()
        samples[..., 1:3] ^= 1 << (raster.bit_depth - 1)
    return samples


def _divide_by_alpha(samples: ndarray, raster: Raster) -> ndarray:
    assert raster.alpha is not None
    opacity = np.where(raster.alpha > 0, raster.alpha / raster.max_value, 1)
    straight = samples / opacity
    return cast_to_dtype(
        straight.clip(*raster.bounds) if raster.bounds else straight, samples.dtype
    )


def _multiply_by_alpha(samples: ndarray, raster: Raster, original: ndarray) -> ndarray:
    """Division by alpha rounds and clips, so unchanged samples are taken from `original`."""
    assert raster.alpha is not None
    premultiplied = cast_to_dtype(samples * (raster.alpha / raster.max_value), samples.dtype)
    if original.shape != samples.shape:
        return premultiplied
    is_unchanged = samples == _divide_by_alpha(original, raster)
    if raster.recovered is not None:
        is_unchanged &= ~raster.recovered
    return np.where(is_unchanged, original, premultiplied)


def _find_nodata(samples: ndarray, nodata_value: float | None) -> ndarray | None:
    if nodata_value is None:
        return None
    if samples.dtype.kind != "f":
        return samples == nodata_value
    # The text of the lowest float32 is often rounded to a value just beyond it.
    limits = np.finfo(samples.dtype)
    value = samples.dtype.type(np.clip(nodata_value, float(limits.min), float(limits.max)))
    return (samples == value) | ~np.isfinite(samples)


def _write_nodata(samples: ndarray, raster: Raster, nodata_value: float | None) -> ndarray:
    """Move each valid sample that equals `nodata_value` to an adjacent value."""
    matches = _find_nodata(samples, nodata_value)
    if matches is None or raster.nodata is None:
        return samples
    collides = matches & ~raster.nodata
    if not collides.any():
        return samples
    samples = samples.copy()
    samples[collides] = get_adjacent_value(samples[collides][0], raster.max_value)
    return samples
