"""Splits a ConvDecoder level into Winograd tiles, strips of tiles and one chunk per thread."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .simd import allocate_aligned
from .winograd import TILE_SIZE

Grid = tuple[int, ...]

MIN_TILES_PER_CHUNK = 16
"""Tile count below which another thread costs more time than it saves."""
TILES_PER_STRIP = 48
"""Tiles in a strip. With a pitch above twice this, a strip has half the pitch instead."""


class Strip(NamedTuple):
    """Tiles that are transformed, multiplied and transformed back while they are in cache."""

    input_indices: ndarray  # (tiles, points): input rows, relative to `Chunk.input_rows.start`
    output_indices: ndarray  # (tiles, points): output rows
    planes: ndarray  # (points, tiles, pitch): the transformed input, kept for the backward pass


class Chunk(NamedTuple):
    """The strips of one thread, and the range of input rows that they read."""

    strips: list[Strip]
    input_rows: slice


def _compute_tile_indices(source: Grid, target: Grid, stride: int, padding: int) -> ndarray:
    """Return the `source` row that nearest upsampling to `target` puts at each point of each tile.

    Tiles start every `stride` samples, from ``-padding`` on. The result has shape (tiles, points),
    and is -1 outside `target`.
    """
    indices = np.zeros((1, 1), np.int32)
    for source_size, target_size in zip(source, target, strict=True):
        positions = np.arange(0, target_size, stride)[:, None] + np.arange(TILE_SIZE) - padding
        scaled = positions.astype(np.float32) * np.float32(source_size / target_size)
        nearest = np.minimum(scaled.astype(int), source_size - 1)
        # The axes are (earlier tiles, this axis's tiles, earlier points, this axis's points).
        earlier_indices = indices[:, None, :, None]
        is_inside = ((positions >= 0) & (positions < target_size))[:, None] & (earlier_indices >= 0)
        combined = np.where(is_inside, earlier_indices * source_size + nearest[:, None], -1)
        indices = combined.reshape(len(indices) * len(positions), -1).astype(np.int32)
    return indices


def build_chunks(
    source: Grid, target: Grid, filter_size: int, pitch: int, thread_count: int
) -> list[Chunk]:
    """Return at most `thread_count` chunks that cover one upsampling and convolution.

    Parameters
    ----------
    source, target : tuple of int
        Spatial shapes before and after upsampling.
    filter_size : int
        Taps per axis.
    pitch : int
        Padded channel count of the planes.
    thread_count : int
    """
    stride = TILE_SIZE + 1 - filter_size
    input_indices = _compute_tile_indices(source, target, stride, (filter_size - 1) // 2)
    tile_count, point_count = input_indices.shape
    is_unused_output = (np.indices([TILE_SIZE] * len(target)) >= stride).any(0).ravel()
    output_indices = _compute_tile_indices(target, target, stride, 0)
    output_indices = np.where(is_unused_output, -1, output_indices)
    chunk_count = max(1, min(thread_count, tile_count // MIN_TILES_PER_CHUNK))
    chunks = []
    for chunk_tiles in np.array_split(np.arange(tile_count), chunk_count):
        input_rows = input_indices[chunk_tiles][input_indices[chunk_tiles] >= 0]
        first_row = int(input_rows.min())
        strip_count = math.ceil(len(chunk_tiles) / max(TILES_PER_STRIP, pitch // 2))
        strips = []
        for tiles in np.array_split(chunk_tiles, strip_count):
            # An odd tile count, since a power-of-two plane stride maps to few cache sets.
            planes = allocate_aligned(point_count, len(tiles) | 1, pitch)
            relative_indices = input_indices[tiles] - np.int32(first_row)
            strips.append(Strip(relative_indices, output_indices[tiles], planes))
        chunks.append(Chunk(strips, slice(first_row, int(input_rows.max()) + 1)))
    return chunks
