"""The adapter that denoises one image: its camera model, its gaps and its output dtype."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ..core import Noise, Problem
from ..errors import InputError
from ..operators import Identity
from ..pipeline.result import Result
from ..pipeline.solver import Subproblem
from ..preprocessing.nodata import fill_by_resampling
from ..preprocessing.rounding import find_biased_channels, requires_float, round_preserving_totals
from ..selection.baseline import interpolate_gaps

ROUNDING_STD = 12**-0.5
MAX_ROUNDED_ERROR = 3
"""Rounding adds less than 0.5% to a larger expected error."""
MAX_SAMPLED_VALUES = 2**20


@dataclass(frozen=True)
class StatedNoise:
    """What the user states about the noise: a full or partial `model`, and a camera's `offset`."""

    model: Noise | None = None
    offset: float | None = None

    @classmethod
    def from_arguments(
        cls, noise: float | Noise | None, gain: float | None, offset: float | None
    ) -> Self:
        """Combine the arguments of `denoise`.

        Raises
        ------
        InputError
            If a value is out of range, or a `Noise` is combined with `gain` or `offset`.
        """
        if gain is None and offset is None:
            return cls(noise if noise is None or isinstance(noise, Noise) else Noise(noise))
        if isinstance(noise, Noise):
            raise InputError("noise is a Noise, with its own gain and dark: omit gain and offset")
        if gain is not None and not (isinstance(gain, Real) and 0 < gain < math.inf):
            raise InputError(f"gain must be a finite number > 0, got {gain!r}")
        if offset is not None and not (isinstance(offset, Real) and math.isfinite(offset)):
            raise InputError(f"offset must be a finite number, got {offset!r}")
        is_partial = noise is None or gain is None or offset is None
        return cls(Noise(noise or 0, gain or 0, dark=offset or 0, is_partial=is_partial), offset)

    @property
    def has_gain(self) -> bool:
        """Whether the samples are declared to be photon counts."""
        return self.model is not None and self.model.gain > 0

    def apply_offset(self, result: Result) -> Result:
        """Return `result` with its noise models expressed from the stated offset."""
        if self.offset is None:
            return result
        models = []
        for model in result.noise:
            variance = model.std**2 - model.gain * (model.dark - self.offset)
            models.append(replace(model, std=max(variance, 0) ** 0.5, dark=self.offset))
        return replace(result, noise=tuple(models), is_offset_known=True)


class ImageDenoisingAdapter:
    """Denoises one image. Its output is floating point, until `convert_result` is called.

    Parameters
    ----------
    image : ndarray
        Shape (height, width, channels). Samples that are not finite are gaps, which are filled.
    noise : StatedNoise
    bounds : tuple of float, optional
        The range of a sample.
    invalid : ndarray, optional
        Boolean, shaped like `image`: samples that are ignored, and that the caller restores.
    estimates_error : bool
        Whether the error is estimated under a given or shared recipe too.

    Attributes
    ----------
    measured : ndarray
        `image`, with its gaps and invalid samples resampled from the others.
    gap_count : int
        The number of samples that are filled.
    """

    def __init__(
        self,
        image: ndarray,
        noise: StatedNoise,
        bounds: tuple[float, float] | None,
        invalid: ndarray | None = None,
        *,
        estimates_error: bool = False,
    ) -> None:
        self._estimates_error = estimates_error
        self._noise = noise
        self._bounds = bounds
        self._missing = invalid
        self.gap_count = 0
        if image.dtype.kind == "f" and not np.isfinite(image).all():
            gaps = ~np.isfinite(image)
            self._missing = gaps if invalid is None else gaps | invalid
            self.gap_count = int(np.sum(gaps if invalid is None else gaps & ~invalid))
            if self.gap_count and self._missing.all((0, 1)).any():
                raise InputError("every value of at least one channel is NaN or infinite")
        self.measured = image if self._missing is None else fill_by_resampling(image, self._missing)

    def build_problems(self) -> list[Subproblem]:
        """Return the problem y = x + w."""
        operator = Identity(self.measured.shape[:-1], self.measured.shape[-1])
        problem = Problem(operator, self.measured, self._noise.model, self._bounds)
        return [Subproblem(problem, estimates_error=self._estimates_error)]

    def assemble_output(self, results: Sequence[Result]) -> Result:
        """Return the result, with a channel axis in `x`. Its error map is NaN in gaps."""
        result = self._noise.apply_offset(results[0])
        x = result.x.reshape(self.measured.shape)
        missing = self._missing
        if missing is None:
            return replace(result, x=x)
        if self.gap_count:
            x = _refine_gaps(x, missing)
        error_map = result.error_map
        if error_map is not None:
            error_map = np.where(missing.reshape(error_map.shape), np.float32(np.nan), error_map)
        scene = result.scene and replace(result.scene, after=x, known=~missing)
        return replace(result, x=x, error_map=error_map, scene=scene)

    def requires_float(self, result: Result) -> bool:
        """Return whether the default dtype of `result` is floating point."""
        return requires_float(result.x, self.measured, self._noise.has_gain)

    def convert_result(self, result: Result, dtype: np.dtype) -> tuple[Result, bool]:
        """Return `result` with `x` as `dtype`, and whether its rounding used error diffusion."""
        channels = find_biased_channels(result.x, self.measured) if dtype.kind in "ui" else []
        x = round_preserving_totals(result.x, dtype, channels)
        error = result.expected_error
        # A much smaller error than `ROUNDING_STD` means that rounding restores a clean input.
        if (
            dtype.kind == "f"
            or not error
            or not (channels or ROUNDING_STD < error < MAX_ROUNDED_ERROR)
        ):
            return replace(result, x=x), bool(channels)
        rows = slice(None, None, 1 + x.size // MAX_SAMPLED_VALUES)
        rounding_error = float(np.std(x[rows] - result.x[rows]))
        error_map = None if result.error_map is None else np.hypot(result.error_map, rounding_error)
        error = math.hypot(error, rounding_error)
        return replace(result, x=x, expected_error=error, error_map=error_map), bool(channels)


def _refine_gaps(x: ndarray, missing: ndarray) -> ndarray:
    """Interpolate the denoised samples, and at a gap's edge average that with the denoised fill.

    The fill keeps texture that interpolation blurs, but deep inside a gap it is unrelated content.
    """
    interpolated = interpolate_gaps(x, missing)
    is_edge = missing & ~ndimage.minimum_filter(missing, 3, axes=(0, 1))
    interpolated[is_edge] = (interpolated[is_edge] + x[is_edge]) / 2
    return interpolated
