"""Converts denoised images to their output dtype without losing totals of photon counts."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from ..core.arrays import cast_to_dtype, get_dtype_bounds
from ..errors import InputError

OUTPUT_DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
INPUT_DTYPE = "input"
"""The value of `dtype` that stands for each input's own type."""
STRIP_HEIGHT = 32
"""Rows that are rounded at a time, which avoids a floating-point copy of the image."""
BLOCK_SIZE = 16
MAX_RELATIVE_BIAS = 0.01
"""Rounding may change the totals of blocks by this fraction (RMS) of the signal in a mean block."""
MAX_ROUNDING_ERROR = 0.5
MAX_AFFECTED_NOISE_STD = 5
"""In counts. Beside stronger noise, the rounding error is negligible."""
MAX_8_BIT_MEAN_COUNT = 10
MAX_DISPERSION_FACTOR = 1.5
"""8-bit data are photon counts if their noise variance equals their mean within this factor."""


def parse_dtype(dtype: DTypeLike | None, input_dtype: np.dtype) -> np.dtype | None:
    """Return the dtype that the user chose, or None if it is to be selected from the result.

    Raises
    ------
    InputError
        If `dtype` is not None, "input" or one of `OUTPUT_DTYPES`.
    """
    if dtype is None:
        return None
    if isinstance(dtype, str) and dtype == INPUT_DTYPE:
        return input_dtype
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = None
    if name not in OUTPUT_DTYPES:
        choices = ", ".join([INPUT_DTYPE, *OUTPUT_DTYPES])
        raise InputError(f"dtype must be one of {choices}, got {dtype!r}")
    return np.dtype(name)


def check_dtype_range(values: ndarray, dtype: np.dtype) -> None:
    """Raise `InputError` if finite `values` exceed the range of `dtype`."""
    if np.can_cast(values.dtype, dtype):
        return
    largest = float(np.finfo(dtype).max) if dtype.kind == "f" else 0.0
    low, high = get_dtype_bounds(dtype) or (-largest, largest)
    finite = values[np.isfinite(values)]
    if finite.size and not low <= float(finite.min()) <= float(finite.max()) <= high:
        raise InputError(
            f"dtype {dtype} cannot hold the input's range, {finite.min():g} to {finite.max():g};"
            " values are never rescaled"
        )


def find_biased_channels(estimate: ndarray, measured: ndarray) -> list[int]:
    """Return the channels whose local totals would change if `estimate` were rounded.

    Both arrays have shape (height, width, channels). Totals count from the darkest sample, which
    stands for a camera's offset.
    """
    channels = []
    for channel in range(estimate.shape[-1]):
        plane = estimate[..., channel]
        samples = measured[..., channel]
        max_bias = MAX_RELATIVE_BIAS * (samples.mean(dtype=float) - float(samples.min()))
        if not 0 < max_bias < MAX_ROUNDING_ERROR:
            continue
        if np.std(samples - plane) > MAX_AFFECTED_NOISE_STD:
            continue
        sums = np.rint(plane) - plane
        for axis in (0, 1):
            sums = np.add.reduceat(sums, np.arange(0, plane.shape[axis], BLOCK_SIZE), axis)
        if np.sqrt(np.mean(sums**2)) * sums.size / plane.size > max_bias:
            channels.append(channel)
    return channels


def requires_float(estimate: ndarray, measured: ndarray, has_known_gain: bool) -> bool:
    """Return whether the default output is floating point. An 8-bit photo's never is."""
    if measured.dtype.kind not in "ui":
        return False
    channels = find_biased_channels(estimate, measured)
    if measured.itemsize > 1 or has_known_gain:
        return bool(channels)
    return any(_is_photon_count(estimate[..., index], measured[..., index]) for index in channels)


def _is_photon_count(plane: ndarray, samples: ndarray) -> bool:
    mean = samples.mean()
    if not 0 < mean < MAX_8_BIT_MEAN_COUNT:
        return False
    dispersion = np.var(samples - plane) / mean
    return bool(1 / MAX_DISPERSION_FACTOR < dispersion < MAX_DISPERSION_FACTOR)


def round_preserving_totals(estimate: ndarray, dtype: np.dtype, channels: Sequence[int]) -> ndarray:
    """Return `estimate` as `dtype`, with error diffusion along the rows of `channels`.

    There, each sample is rounded up or down so that any part of a row keeps its sum within 1.
    """
    rounded = np.empty(estimate.shape, dtype)
    for start in range(0, len(estimate), STRIP_HEIGHT):
        rows = slice(start, start + STRIP_HEIGHT)
        rounded[rows] = cast_to_dtype(estimate[rows], dtype)
    # Rows start at independent phases, which avoids both a bias and vertical patterns.
    phases = np.random.default_rng(0).random((len(estimate), 1))
    for channel in channels:
        totals = np.cumsum(estimate[..., channel], 1, float)
        totals += phases
        steps = np.diff(np.floor(totals, out=totals), axis=1, prepend=0)
        rounded[..., channel] = cast_to_dtype(steps, dtype)
    return rounded
