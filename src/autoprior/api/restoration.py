"""Denoising and inpainting of arrays, tensors, and pandas and xarray objects."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from ..core import Noise, Problem
from ..core.arrays import Kind, SignalLayout, check_finite, to_numpy
from ..errors import InputError
from ..operators import Identity, Mask
from ..pipeline.result import Result
from ..pipeline.solver import Subproblem
from ..preprocessing.halo import dilate_mask, estimate_halo_width
from ..preprocessing.rounding import check_dtype_range, parse_dtype
from ..runtime.settings import Options, Settings
from ..selection.recipe import Recipe
from ..tables.overrides import SchemaOverrides
from .adapter import solve_adapter
from .image_denoising import ImageDenoisingAdapter, StatedNoise
from .table_denoising import denoise_table
from .table_input import TableOptions, open_frame

logger = logging.getLogger(__name__)

MAX_GROW = 100
"""In pixels."""
TRANSPARENCY_MARGIN = 16
"""Transparent pixels within this distance of a hole, in pixels, are left out of the fit."""


def denoise(
    signal: Any,
    noise: float | Noise | None = None,
    *,
    gain: float | None = None,
    offset: float | None = None,
    dtype: DTypeLike | None = None,
    kind: Kind | None = None,
    missing: float | Sequence[float] | None = None,
    date_format: str | None = None,
    recipe: Recipe | str | Path | None = None,
    full_output: bool = False,
    **options: Unpack[TableOptions],
) -> Any:
    """Remove noise from a series or an image.

    Parameters
    ----------
    signal : array, tensor, or pandas, Polars, Arrow or xarray object
        Shape (time[, columns]) or (height, width[, channels]). In an image, NaN and infinite
        values are gaps, which are filled. In a table, they are left alone.
    noise : float or Noise, optional
        The standard deviation of white noise in the units of `signal`, or a noise model. By
        default it is estimated. With `gain` or `offset`, it is the read noise.
    gain : float, optional
        The camera's counts per photon. By default it is estimated.
    offset : float, optional
        The camera's value at zero light, in counts. By default it is estimated.
    dtype : dtype or "input", optional
        The dtype of an image's estimate. Values are never rescaled. By default it is that of
        `signal`, or floating point if rounding would change the totals of photon counts.
    kind : {"series", "image"}, optional
        By default, a matrix is an image unless it has at most 16 columns and over four times as
        many rows.
    missing, date_format
        For a table, as for `fill`.
    recipe : Recipe, str or Path, optional
        A recipe, or its file, to apply in place of model selection.
    full_output : bool
        Whether to return the `Result` instead of its `x`.
    **options
        As for `solve`, and for a table, the overrides of its schema that `inspect` lists.

    Returns
    -------
    object or Result
        The estimate, with the type, shape and labels of `signal`.

    Raises
    ------
    InputError
        If `signal` has an unsuitable shape or is a 1D array with gaps, or an option is invalid.
    FitError
        If every candidate diverges or needs too much memory.
    """
    stated_noise = StatedNoise.from_arguments(noise, gain, offset)
    solver_options: dict[str, Any] = dict(options)
    overrides = SchemaOverrides.pop_from(solver_options)
    settings = Settings(**solver_options)
    is_table = kind != "image" and open_frame(signal) is not None
    if not is_table and (layout := SignalLayout.from_data(signal, kind)).values.ndim == 3:
        overrides.check_unused("an image")
        result = _denoise_image(layout, stated_noise, dtype, recipe, settings)
    elif dtype is not None:
        raise InputError(f"dtype applies only to images, got dtype={dtype!r} for a series")
    elif is_table or missing is not None or overrides.list_given():
        result = denoise_table(
            signal, stated_noise.model, missing, date_format, overrides, recipe, settings
        )
    else:
        result = solve_adapter(DenoisingAdapter(signal, stated_noise.model, kind), recipe, settings)
    return result if full_output else result.x


def _denoise_image(
    layout: SignalLayout,
    noise: StatedNoise,
    dtype: DTypeLike | None,
    recipe: Recipe | str | Path | None,
    settings: Settings,
) -> Result:
    output_dtype = parse_dtype(dtype, layout.values.dtype)
    if output_dtype is not None:
        check_dtype_range(layout.values, output_dtype)
    adapter = ImageDenoisingAdapter(layout.values, noise, layout.bounds)
    result = solve_adapter(adapter, recipe, settings)
    if output_dtype is None:
        output_dtype = layout.values.dtype
        if adapter.requires_float(result):
            output_dtype = np.result_type(output_dtype, np.float32)
    result, _ = adapter.convert_result(result, output_dtype)
    return replace(result, x=layout.wrap_array(result.x, keeps_dtype=True))


def inpaint(
    image: Any,
    mask: Any = None,
    *,
    grow: int = 0,
    recipe: Recipe | str | Path | None = None,
    full_output: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Replace the masked, NaN and infinite pixels of an image.

    Parameters
    ----------
    image : array, tensor or DataArray
        Shape (height, width[, channels]).
    mask : array, optional
        Shape (height, width[, channels]). It marks the pixels where any of its channels exceeds
        half of its maximum: true or white.
    grow : int
        Radius by which the holes are dilated first, from 0 to 100 pixels.
    recipe : Recipe, str or Path, optional
        A recipe, or its file, to apply in place of model selection.
    full_output : bool
        Whether to return the `Result` instead of its `x`.
    **options
        As for `solve`.

    Returns
    -------
    object or Result
        The estimate, with the type, shape and dtype of `image`. Other pixels are unchanged.

    Raises
    ------
    InputError
        If `mask` has another size or marks no pixel or all of them, there is nothing to repair,
        or an option is invalid.
    FitError
        If every candidate diverges or needs too much memory.
    """
    layout = SignalLayout.from_data(image, "image")
    holes = None if mask is None else binarize_mask(mask, layout.values.shape[:2])
    adapter = InpaintingAdapter(layout, holes, grow)
    check_has_holes([adapter])
    result = solve_adapter(adapter, recipe, Settings(**options))
    return result if full_output else result.x


def binarize_mask(mask: Any, shape: tuple[int, ...]) -> ndarray:
    """Return where any channel of `mask` exceeds half of its maximum, with `shape`.

    Raises
    ------
    InputError
        If `mask` is not of `shape`, which is (height, width), or marks no pixel or all of them.
    """
    mask = to_numpy(mask)
    values = np.nan_to_num(np.atleast_3d(mask))
    if values.ndim != 3 or values.shape[:2] != shape:
        raise InputError(f"the mask has shape {mask.shape}, but the image is {shape}")
    holes = (values > max(values.max(), 0) / 2).any(-1)
    if not holes.any():
        raise InputError("the mask marks nothing: white must mark the pixels to repair")
    if holes.all():
        raise InputError("the mask covers the whole image: white must mark the pixels to repair")
    return holes


class DenoisingAdapter:
    """The adapter of `denoise` for a series. `bounds` overrides the range of the signal's dtype."""

    def __init__(
        self,
        signal: Any,
        noise: float | Noise | None,
        kind: Kind | None,
        bounds: tuple[float, float] | None = None,
    ) -> None:
        self._layout = SignalLayout.from_data(signal, kind)
        self._noise = noise if noise is None or isinstance(noise, Noise) else Noise(noise)
        self._bounds = bounds or self._layout.bounds

    def build_problems(self) -> list[Subproblem]:
        """Return the problem y = x + w."""
        y = check_finite(self._layout.values)
        operator = Identity(y.shape[:-1], y.shape[-1])
        return [Subproblem(Problem(operator, y, self._noise, self._bounds))]

    def assemble_output(self, results: Sequence[Result]) -> Result:
        """Return the result, with `x` in the form of the signal."""
        (result,) = results
        scene = result.scene
        if scene:
            scene = replace(scene, column_names=self._layout.names, known=None)
        return replace(result, x=self._layout.restore(result.x, keep=None), scene=scene)


class InpaintingAdapter:
    """The adapter of `inpaint`.

    Parameters
    ----------
    layout : SignalLayout
        The image.
    holes : ndarray, optional
        Boolean, with shape (height, width): pixels to replace, besides those that are not finite.
    grow : int
        Radius by which all holes are dilated, in pixels.
    bounds : tuple of float, optional
        Overrides the range of the image's dtype.
    nodata : ndarray, optional
        Boolean, shaped like `layout.values`: further samples to replace.
    invalid : ndarray, optional
        Boolean, shaped like `layout.values`: samples whose values must not reach the holes.

    Attributes
    ----------
    known : ndarray
        Boolean, shaped like `layout.values`: the samples that the output keeps.
    """

    def __init__(
        self,
        layout: SignalLayout,
        holes: ndarray | None,
        grow: int,
        *,
        bounds: tuple[float, float] | None = None,
        nodata: ndarray | None = None,
        invalid: ndarray | None = None,
    ) -> None:
        if not isinstance(grow, int | np.integer) or not 0 <= grow <= MAX_GROW:
            raise InputError(f"grow must be an integer from 0 to {MAX_GROW} pixels, got {grow}")
        known = np.isfinite(layout.values)
        if nodata is not None:
            known &= ~nodata
        missing = ~known.any(-1)
        if holes is not None:
            missing |= holes
        if grow:
            missing = dilate_mask(missing | ~known.all(-1), grow)
        self.known = known & ~missing[..., None]
        self._missing = missing
        self._layout = layout
        self._grow = grow
        self._bounds = bounds or layout.bounds
        self._invalid = invalid

    def build_problems(self) -> list[Subproblem]:
        """Return the problem y = mask * x, or none if the image has no hole."""
        if self.known.all():
            return []
        values = self._layout.values
        operator = Mask(self._select_fitted_samples(), values.shape[-1])
        return [Subproblem(Problem(operator, values, bounds=self._bounds))]

    def _select_fitted_samples(self) -> ndarray:
        """Return the known samples, except for a halo or invalid samples around the holes."""
        fitted = self.known
        values = self._layout.values
        if self._invalid is not None:
            is_near_hole = dilate_mask(self._missing, TRANSPARENCY_MARGIN)[..., None]
            valid = fitted & ~(self._invalid & is_near_hole)
            fitted = valid if valid.any() else fitted
            values = np.where(self._invalid, np.float32(np.nan), values)
        if halo_width := estimate_halo_width(values, self._missing):
            fitted = fitted & ~dilate_mask(self._missing, halo_width)[..., None]
            logger.info(
                f"The damage extends about {halo_width} px past the mask. Those pixels are kept,"
                f" but left out of the fit; --grow {self._grow + halo_width} repairs them too."
            )
        return fitted

    def assemble_output(self, results: Sequence[Result]) -> Result:
        """Return the result, with `x` in the form of the image and its known samples unchanged."""
        layout = self._layout
        if not results:
            return Result(layout.restore(layout.values), Recipe(()))
        (result,) = results
        if result.error_map is not None and result.half_width is not None:
            known = self.known.reshape(result.error_map.shape)
            result.error_map[known] = 0
            result.half_width[known] = 0
            result = result.replace_error_maps(result.error_map, result.half_width, ~known)
        scene = result.scene
        if scene:
            before = np.where(self.known, layout.values, 0)
            scene = replace(scene, column_names=layout.names, known=self.known, before=before)
        return replace(result, x=layout.restore(result.x, self.known), scene=scene)


def check_has_holes(adapters: Sequence[InpaintingAdapter]) -> None:
    """Raise `InputError` if none of the images has a sample to replace."""
    if all(adapter.known.all() for adapter in adapters):
        raise InputError("there is nothing to repair: give a mask, or mark pixels with NaN")
