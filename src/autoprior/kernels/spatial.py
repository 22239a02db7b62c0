"""The Deep Decoder's spatial operations and their adjoints.

Arrays are (positions, pitch): one row per grid position in row-major order, holding that position's
channels padded to a multiple of `VECTOR_LENGTH`. The arrays of one call have the same pitch.
"""

from typing import Any

from numpy import ndarray

from .compiler import compile_routine
from .simd import (
    VECTOR_LENGTH,
    add,
    broadcast,
    fma,
    load,
    make_zero_quad_vector,
    make_zero_vector,
    multiply,
    select_where_positive,
    store,
)

QUAD_LENGTH = 4 * VECTOR_LENGTH
"""Channels that are accumulated together, so that independent sums hide the addition latency."""


@compile_routine
def upsample_relu(
    out: ndarray,
    source: ndarray,
    corners: ndarray,
    weights: ndarray,
    row_stride: int,
    channel_count: int,
) -> None:
    """Upsample `source` bilinearly and apply ReLU.

    Parameters
    ----------
    out, source : ndarray, shape (positions, pitch)
    corners : ndarray of int, shape (count,)
        ``out[i]`` interpolates ``source[corners[i] + (0, 1, row_stride, row_stride + 1)]``.
    weights : ndarray, shape (count, 4)
        The interpolation weights of those four positions.
    row_stride : int
        Width of the source grid, or 0 for a series, which uses only the first two weights.
    channel_count : int
    """
    zero = make_zero_vector()
    pitch = source.shape[1]
    for i in range(len(corners)):
        top = corners[i] * pitch
        bottom = top + row_stride * pitch
        weight0 = broadcast(zero, weights, 4 * i)
        weight1 = broadcast(zero, weights, 4 * i + 1)
        weight2 = broadcast(zero, weights, 4 * i + 2)
        weight3 = broadcast(zero, weights, 4 * i + 3)
        for c in range(0, channel_count, VECTOR_LENGTH):
            top_right = load(zero, source, top + pitch + c)
            x = fma(weight1, top_right, multiply(weight0, load(zero, source, top + c)))
            if row_stride:
                x = fma(weight2, load(zero, source, bottom + c), x)
                x = fma(weight3, load(zero, source, bottom + pitch + c), x)
            store(out, i * pitch + c, select_where_positive(x, x))


@compile_routine
def backpropagate_upsample_relu(
    out: ndarray,
    gradient: ndarray,
    activations: ndarray,
    slope: ndarray,
    corners: ndarray,
    weights: ndarray,
    row_stride: int,
    channel_count: int,
) -> None:
    """Add the gradient with respect to the `source` of `upsample_relu` to `out`.

    `activations` is the output of `upsample_relu`, and the gradient with respect to it is
    ``gradient + slope * activations``, with one `slope` per channel.
    """
    zero = make_zero_vector()
    pitch = out.shape[1]
    for i in range(len(corners)):
        top = corners[i] * pitch
        bottom = top + row_stride * pitch
        weight0 = broadcast(zero, weights, 4 * i)
        weight1 = broadcast(zero, weights, 4 * i + 1)
        weight2 = broadcast(zero, weights, 4 * i + 2)
        weight3 = broadcast(zero, weights, 4 * i + 3)
        for c in range(0, channel_count, VECTOR_LENGTH):
            x = load(zero, activations, i * pitch + c)
            dx = fma(load(zero, slope, c), x, load(zero, gradient, i * pitch + c))
            dx = select_where_positive(x, dx)
            store(out, top + c, fma(weight0, dx, load(zero, out, top + c)))
            store(out, top + pitch + c, fma(weight1, dx, load(zero, out, top + pitch + c)))
            if row_stride:
                right = bottom + pitch + c
                store(out, bottom + c, fma(weight2, dx, load(zero, out, bottom + c)))
                store(out, right, fma(weight3, dx, load(zero, out, right)))


@compile_routine
def _count_quad_channels(channel_count: int) -> int:
    """Return the largest multiple of `QUAD_LENGTH` within the padded `channel_count`."""
    return (channel_count + VECTOR_LENGTH - 1) // QUAD_LENGTH * QUAD_LENGTH


@compile_routine
def _sum_taps(
    zero: Any, source: ndarray, origin: int, taps: ndarray, tap_bounds: tuple, width: int
) -> Any:
    """Return the sum of the taps within `tap_bounds`, each times the source value under it."""
    top, bottom, left, right = tap_bounds
    total = zero
    for j in range(top, bottom):
        for k in range(left, right):
            value = load(zero, source, origin + (j * width + k) * source.shape[1])
            total = fma(broadcast(zero, taps, j * taps.shape[1] + k), value, total)
    return total


@compile_routine
def correlate_grid(
    out: ndarray,
    source: ndarray,
    taps: ndarray,
    center: int,
    width: int,
    start: int,
    stop: int,
    channel_count: int,
) -> None:
    """Correlate each channel of the zero-padded `source` with `taps`, into ``out[start:stop]``.

    Parameters
    ----------
    out, source : ndarray, shape (height * width, pitch)
    taps : ndarray, shape (size, size), or (1, size) for a series
    center : int
        Index of the tap over the output position. The taps are symmetric, so the adjoint differs
        only in `center`.
    width, start, stop, channel_count : int
    """
    pitch = source.shape[1]
    tap_height, tap_width = taps.shape
    quad_stop = _count_quad_channels(channel_count)
    height = len(source) // width
    center_row = center if tap_height > 1 else 0
    for i in range(start, stop):
        y, x = divmod(i, width)
        top = max(0, center_row - y)
        bottom = min(tap_height, height + center_row - y)
        left = max(0, center - x)
        right = min(tap_width, width + center - x)
        tap_bounds = (top, bottom, left, right)
        origin = (i - center_row * width - center) * pitch
        for c in range(0, quad_stop, QUAD_LENGTH):
            quad = _sum_taps(make_zero_quad_vector(), source, origin + c, taps, tap_bounds, width)
            store(out, i * pitch + c, quad)
        for c in range(quad_stop, channel_count, VECTOR_LENGTH):
            vector = _sum_taps(make_zero_vector(), source, origin + c, taps, tap_bounds, width)
            store(out, i * pitch + c, vector)


@compile_routine
def _sum_moments(zero: Any, rows: ndarray, out: ndarray, channel: int) -> None:
    """Write the sums and sums of squares of one vector of channels to the two rows of `out`."""
    total = zero
    square_total = zero
    pitch = rows.shape[1]
    for i in range(len(rows)):
        x = load(zero, rows, i * pitch + channel)
        total = add(total, x)
        square_total = fma(x, x, square_total)
    store(out, channel, total)
    store(out, pitch + channel, square_total)


@compile_routine
def accumulate_moments(sums: ndarray, rows: ndarray, scratch: ndarray, channel_count: int) -> None:
    """Add each channel's sum and sum of squares over `rows` to the two float64 rows of `sums`.

    The first two rows of `scratch` are overwritten.
    """
    for c in range(0, _count_quad_channels(channel_count), QUAD_LENGTH):
        _sum_moments(make_zero_quad_vector(), rows, scratch, c)
    for c in range(_count_quad_channels(channel_count), channel_count, VECTOR_LENGTH):
        _sum_moments(make_zero_vector(), rows, scratch, c)
    for c in range(channel_count):
        sums[0, c] += scratch[0, c]
        sums[1, c] += scratch[1, c]
