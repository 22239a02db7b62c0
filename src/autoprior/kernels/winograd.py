"""Convolution by Winograd minimal filtering (Lavin and Gray, 2016), on 8x8 tiles.

In the transformed domain a convolution is one matrix product for each of a tile's 64 points, which
for a 3x3 filter takes a fifth of the multiplications. `gather_tiles` transforms into that domain
and `scatter_tiles` out of it. With transposed matrices they are each other's adjoints.

A transformed array, called `planes`, has shape (points, tiles, padded channels).
"""

import numpy as np
from numpy import ndarray

from .compiler import compile_kernel, compile_routine
from .matmul import multiply_matrices
from .simd import (
    REGISTER_LENGTH,
    VECTOR_LENGTH,
    add,
    broadcast,
    fma,
    load,
    make_zero_register,
    make_zero_vector,
    store,
)

TILE_SIZE = 8
BLOCK_SIZE = 96
"""Tiles in one matrix product, whose operands then stay in cache."""
EVALUATION_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
"""The finite evaluation points, which keep rounding errors small. The last point is infinity."""


def build_evaluation_matrix(term_count: int) -> ndarray:
    """Return the (TILE_SIZE, term_count) matrix from polynomial coefficients to point values."""
    finite_rows = np.vander(EVALUATION_POINTS, term_count, increasing=True)
    return np.vstack([finite_rows, np.eye(term_count)[-1]])


@compile_routine
def _transform_axis(tile: ndarray, start: int, stride: int, matrix: ndarray) -> None:
    """Multiply 8 vectors of `tile`, at intervals of `stride`, by the 8x8 `matrix` in place."""
    zero = make_zero_register()
    for offset in range(start, start + VECTOR_LENGTH, REGISTER_LENGTH):
        sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = zero
        for k in range(TILE_SIZE):
            x = load(zero, tile, offset + k * stride)
            sum0 = fma(broadcast(zero, matrix, k), x, sum0)
            sum1 = fma(broadcast(zero, matrix, 8 + k), x, sum1)
            sum2 = fma(broadcast(zero, matrix, 16 + k), x, sum2)
            sum3 = fma(broadcast(zero, matrix, 24 + k), x, sum3)
            sum4 = fma(broadcast(zero, matrix, 32 + k), x, sum4)
            sum5 = fma(broadcast(zero, matrix, 40 + k), x, sum5)
            sum6 = fma(broadcast(zero, matrix, 48 + k), x, sum6)
            sum7 = fma(broadcast(zero, matrix, 56 + k), x, sum7)
        for k, total in enumerate((sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7)):
            store(tile, offset + k * stride, total)


@compile_routine
def _transform_tile(tile: ndarray, height: int, matrix: ndarray) -> None:
    """Transform a tile along both axes. A tile of a series has a `height` of 1."""
    for row in range(height):
        _transform_axis(tile, row * TILE_SIZE * VECTOR_LENGTH, VECTOR_LENGTH, matrix)
    if height > 1:
        for column in range(TILE_SIZE):
            _transform_axis(tile, column * VECTOR_LENGTH, TILE_SIZE * VECTOR_LENGTH, matrix)


@compile_kernel
def gather_tiles(
    planes: ndarray, rows: ndarray, affine: ndarray, indices: ndarray, matrix: ndarray
) -> None:
    """Gather tiles of ``rows * affine[0] + affine[1]``, and write their transforms to `planes`.

    Parameters
    ----------
    planes : ndarray, shape (points, tiles, pitch)
    rows : ndarray, shape (positions, padded channels)
    affine : ndarray, shape (2, padded channels)
    indices : ndarray of int, shape (tiles, points)
        Index into `rows` of each point of each tile. A negative index stands for zero padding.
    matrix : ndarray, shape (TILE_SIZE, TILE_SIZE)
        The transform along one axis.
    """
    point_count, tile_count, pitch = planes.shape
    zero = make_zero_vector()
    row_pitch = rows.shape[1]
    buffer = np.empty(point_count * VECTOR_LENGTH, np.float32)
    for tile in range(len(indices)):
        for c in range(0, row_pitch, VECTOR_LENGTH):
            scale = load(zero, affine, c)
            shift = load(zero, affine, row_pitch + c)
            for point in range(point_count):
                index = indices[tile, point]
                x = zero
                if index >= 0:
                    x = fma(load(zero, rows, index * row_pitch + c), scale, shift)
                store(buffer, point * VECTOR_LENGTH, x)
            _transform_tile(buffer, point_count // TILE_SIZE, matrix)
            for point in range(point_count):
                x = load(zero, buffer, point * VECTOR_LENGTH)
                store(planes, (point * tile_count + tile) * pitch + c, x)


@compile_kernel
def scatter_tiles(
    rows: ndarray, planes: ndarray, indices: ndarray, matrix: ndarray, accumulate: bool
) -> None:
    """Transform the tiles of `planes`, and write them to `rows`, or add them if `accumulate`.

    The shapes are those of `gather_tiles`. Points with a negative index are discarded.
    """
    point_count, tile_count, pitch = planes.shape
    zero = make_zero_vector()
    row_pitch = rows.shape[1]
    buffer = np.empty(point_count * VECTOR_LENGTH, np.float32)
    for tile in range(len(indices)):
        for c in range(0, row_pitch, VECTOR_LENGTH):
            for point in range(point_count):
                x = load(zero, planes, (point * tile_count + tile) * pitch + c)
                store(buffer, point * VECTOR_LENGTH, x)
            _transform_tile(buffer, point_count // TILE_SIZE, matrix)
            for point in range(point_count):
                if indices[tile, point] >= 0:
                    offset = indices[tile, point] * row_pitch + c
                    x = load(zero, buffer, point * VECTOR_LENGTH)
                    store(rows, offset, add(load(zero, rows, offset), x) if accumulate else x)


@compile_kernel
def apply_filters(out: ndarray, planes: ndarray, filters: ndarray) -> None:
    """Compute ``out[p] = planes[p] @ filters[p]`` for each point p.

    `filters` has shape (points, channels, pitch).
    """
    channel_count = filters.shape[1]
    zeros = np.zeros((1, out.shape[2]), np.float32)
    for point in range(len(filters)):
        for i in range(0, planes.shape[1], BLOCK_SIZE):
            block = planes[point, i : i + BLOCK_SIZE, :channel_count]
            multiply_matrices(out[point, i:], block, filters[point], zeros, channel_count)


@compile_kernel
def correlate_planes(out: ndarray, left: ndarray, right: ndarray, accumulate: bool) -> None:
    """Compute ``left[p].T @ right[p]`` for each point p, which is the gradient of the filters.

    It is written to `out`, of shape (points, channels, pitch), or added to it if `accumulate`.
    """
    channel_count = out.shape[1]
    zeros = np.zeros((1, out.shape[2]), np.float32)
    for point in range(len(out)):
        for i in range(0, left.shape[1], BLOCK_SIZE):
            block = left[point, i : i + BLOCK_SIZE, :channel_count].T
            addend = out[point] if i > 0 or accumulate else zeros
            multiply_matrices(out[point], block, right[point, i:], addend, channel_count)
