"""The format-independent content of an image file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy import ndarray

from ...core.arrays import get_dtype_bounds

ColorModel = Literal["gray or RGB", "CMYK", "Lab", "YCbCr"]

# Labels of the metadata that several formats can hold. They appear in terminal output.
ICC_PROFILE = "ICC profile"
RESOLUTION = "resolution"
PALETTE = "palette"

ALPHA_WEIGHT = 1e3
"""Scales alpha in the distance between palette entries, so that opacity is matched first."""

_ORIENTATIONS = {
    2: {"flip_columns": True},
    3: {"flip_rows": True, "flip_columns": True},
    4: {"flip_rows": True},
    5: {"transpose": True},
    6: {"transpose": True, "flip_columns": True},
    7: {"transpose": True, "flip_rows": True, "flip_columns": True},
    8: {"transpose": True, "flip_rows": True},
}
"""The transform from stored to displayed pixels, by value of the Orientation tag."""


def is_transposed(orientation: int) -> bool:
    """Return whether an Orientation tag exchanges rows and columns."""
    return "transpose" in _ORIENTATIONS.get(orientation, {})


def apply_orientation(samples: ndarray, orientation: int) -> ndarray:
    """Return stored `samples`, of shape (..., height, width, channels), as a viewer shows them."""
    transform = _ORIENTATIONS.get(orientation, {})
    if "transpose" in transform:
        samples = samples.swapaxes(-3, -2)
    if "flip_rows" in transform:
        samples = np.flip(samples, -3)
    if "flip_columns" in transform:
        samples = np.flip(samples, -2)
    return samples


def undo_orientation(samples: ndarray, orientation: int) -> ndarray:
    """Invert `apply_orientation`. All transforms but the quarter turns are their own inverse."""
    return apply_orientation(samples, {6: 8, 8: 6}.get(orientation, orientation))


def upsample_nearest(samples: ndarray, factor: int) -> ndarray:
    """Repeat each pixel of (..., height, width, channels) `factor` times along both axes."""
    return samples if factor == 1 else samples.repeat(factor, -3).repeat(factor, -2)


def rescale_depth(samples: ndarray, bit_depth: int, target_depth: int) -> ndarray:
    """Scale unsigned `samples` from `bit_depth` to `target_depth` (8 or 16), white to white."""
    dtype = np.dtype(f"u{target_depth // 8}")
    if bit_depth == target_depth:
        return samples.astype(dtype, copy=False)
    return np.rint(samples * ((2**target_depth - 1) / (2**bit_depth - 1))).astype(dtype)


def get_adjacent_value(value: Any, max_value: float) -> Any:
    """Return the representable neighbour of the NumPy scalar `value` that is <= `max_value`."""
    if value.dtype.kind == "f":
        return np.nextafter(value, value.dtype.type(0 if value else 1))
    return int(value) + 1 if value < max_value else int(value) - 1


@dataclass(frozen=True, eq=False)
class Palette:
    """Indexed colour.

    Attributes
    ----------
    colors : ndarray
        Shape (entries, 3), or (entries, 4) if the entries have alpha.
    indices : ndarray
        Shape (*stack, height, width, 1).
    """

    colors: ndarray
    indices: ndarray


@dataclass(frozen=True, eq=False)
class Raster:
    """One image, or a stack of equal planes, in the orientation that a viewer shows.

    Attributes
    ----------
    pixels : ndarray
        Shape (*stack, height, width, channels), in the file's sample units. Palette indices
        are resolved, and colours are not premultiplied by alpha.
    alpha : ndarray, optional
        Shape (*stack, height, width, 1), with the range of `pixels`.
    color_model : ColorModel
        Meaning of the channels.
    packed_bits : int, optional
        Bits per sample, where that is less than the dtype holds.
    palette : Palette, optional
        The palette and indices that the file stores.
    nodata : ndarray, optional
        Boolean, shaped like `pixels`: the samples that hold the file's nodata value.
    recovered : ndarray, optional
        Boolean, shaped like `pixels`: the samples that inpainting has replaced.
    icc_profile : bytes, optional
    dpi : tuple of float, optional
        Horizontal and vertical resolution, in pixels per inch.
    is_converted : bool
        Whether `pixels` has another dtype than the file that was read.
    """

    pixels: ndarray
    alpha: ndarray | None = None
    color_model: ColorModel = "gray or RGB"
    packed_bits: int | None = None
    palette: Palette | None = None
    nodata: ndarray | None = None
    recovered: ndarray | None = None
    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    is_converted: bool = False

    @property
    def plane_count(self) -> int:
        """The number of planes in the stack."""
        return math.prod(self.pixels.shape[:-3])

    @property
    def bit_depth(self) -> int:
        """Bits per sample."""
        return self.packed_bits or (1 if self.pixels.dtype == bool else 8 * self.pixels.itemsize)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The range of a sample, or None for floating point."""
        if self.packed_bits:
            return 0.0, 2.0**self.packed_bits - 1
        return get_dtype_bounds(self.pixels.dtype)

    @property
    def max_value(self) -> float:
        """The value of white and of full opacity."""
        return self.bounds[1] if self.bounds else 1.0

    def get_transparent(self) -> ndarray:
        """Return where colour is invisible, shaped like `pixels`.

        An alpha channel that is zero everywhere is taken to be unused.
        """
        if self.alpha is None or not self.alpha.any():
            return np.broadcast_to(False, self.pixels.shape)
        return np.broadcast_to(self.alpha == 0, self.pixels.shape)

    def get_invalid(self) -> ndarray:
        """Return the samples that are not measurements: nodata, or fully transparent."""
        transparent = self.get_transparent()
        return transparent if self.nodata is None else transparent | self.nodata

    def get_samples(self) -> ndarray:
        """Return `pixels`, with `alpha` as a last channel if there is one."""
        return self.pixels if self.alpha is None else np.concatenate([self.pixels, self.alpha], -1)

    def upsample_pixels(self, factor: int) -> Raster:
        """Return the raster of the same physical size with `factor` times the resolution."""
        if factor == 1:
            return self
        return replace(
            self,
            pixels=upsample_nearest(self.pixels, factor),
            alpha=None if self.alpha is None else upsample_nearest(self.alpha, factor),
            nodata=None if self.nodata is None else upsample_nearest(self.nodata, factor),
            palette=None,
            dpi=None if self.dpi is None else (self.dpi[0] * factor, self.dpi[1] * factor),
        )

    def replace_planes(
        self, planes: Sequence[ndarray], recovered: Sequence[ndarray] | None
    ) -> Raster:
        """Return the raster with new planes, each of shape (height, width, channels).

        Invalid samples keep their values, except where `recovered` is true.
        """
        pixels = np.reshape(planes[0] if len(planes) == 1 else planes, self.pixels.shape)
        is_converted = pixels.dtype.name != self.pixels.dtype.name
        packed_bits = None if is_converted else self.packed_bits
        if packed_bits:
            pixels = np.minimum(pixels, int(self.max_value))
        unchanged = self.get_invalid()
        nodata = self.nodata
        recovered_mask = None if recovered is None else np.reshape(recovered, pixels.shape)
        if recovered_mask is not None:
            unchanged = unchanged & ~recovered_mask
            nodata = None if nodata is None else nodata & ~recovered_mask
        if unchanged.any():
            pixels = np.where(unchanged, self.pixels, pixels).astype(pixels.dtype, copy=False)
        return replace(
            self,
            pixels=pixels,
            nodata=nodata,
            recovered=recovered_mask,
            packed_bits=packed_bits,
            is_converted=is_converted,
        )

    def quantize_pixels(self, excluded_index: float | None = None) -> Palette:
        """Return the palette, with the nearest entry for each pixel whose colour has changed.

        Entries that only recovered pixels used are not chosen, and are set to black, because
        they hold the masked colours. `excluded_index` is not chosen either.
        """
        from scipy.spatial import KDTree  # Slow to import.

        assert self.palette is not None
        colors = self.palette.colors.copy()
        indices = self.palette.indices[..., 0].copy()
        samples = self.get_samples()[..., : colors.shape[1]]
        changed = (samples != colors[indices]).any(-1)
        used = candidates = np.unique(indices)
        if self.recovered is not None:
            changed |= self.recovered.any(-1)
            candidates = np.unique(indices[~changed])
        choices = candidates[candidates != excluded_index]
        weights = np.array([1, 1, 1, ALPHA_WEIGHT])[: colors.shape[1]]
        if changed.any():
            _, nearest = KDTree(colors[choices] * weights).query(samples[changed] * weights)
            indices[changed] = choices[nearest]
        colors[np.setdiff1d(used, candidates), :3] = 0
        return Palette(colors, indices[..., None])


def build_palette_raster(palette: Palette, **attributes: Any) -> Raster:
    """Return the raster that `palette` describes.

    Raises
    ------
    ValueError
        If an index has no entry.
    """
    if palette.indices.max() >= len(palette.colors):
        raise ValueError(
            f"it uses palette index {palette.indices.max()}, but has {len(palette.colors)} entries"
        )
    samples = palette.colors[palette.indices[..., 0]]
    alpha = samples[..., 3:] if samples.shape[-1] == 4 else None
    return Raster(samples[..., :3], alpha, palette=palette, **attributes)


@dataclass(frozen=True, eq=False)
class ImageFile:
    """The content of an image file.

    Attributes
    ----------
    rasters : list of Raster
        One for each image. Only a TIFF has more than one.
    labels : list of str
        A name for each item of metadata in the file, whether or not a writer keeps it.
    exif : dict
        EXIF tags without previews, by code, as `exif.read_exif` returns them.
    storage : object
        Settings that only the writer of the file's own format uses.
    scale : int
        Factor by which `rasters` have been upscaled since they were read.
    """

    rasters: list[Raster]
    labels: list[str] = field(default_factory=list)
    exif: dict[int, Any] = field(default_factory=dict)
    storage: object = None
    scale: int = 1

    def list_labels(self) -> list[str]:
        """Return `labels` and the labels of the rasters' attributes, without duplicates."""
        labels = []
        for raster in self.rasters:
            if raster.icc_profile:
                labels.append(ICC_PROFILE)
            if raster.dpi:
                labels.append(RESOLUTION)
            if raster.palette:
                labels.append(PALETTE)
        return list(dict.fromkeys(labels + self.labels))


def format_depth_label(bit_depth: int) -> str:
    """Return the label of a bit depth that not every format can hold."""
    return f"{bit_depth}-bit depth"
