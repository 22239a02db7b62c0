"""The compiled Deep Decoder: allocates its workspace and runs its passes."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from numpy import ndarray

from .decoder_schedule import BACKWARD, FORWARD, build_schedule, run_passes
from .decoder_workspace import BLOCK_SIZE, SCALE, Workspace
from .simd import VECTOR_LENGTH, allocate_aligned

Grid = tuple[int, ...]

MIN_OPERATIONS_PER_CHUNK = 600_000
"""Multiply-adds in a level below which another thread costs more time than it saves."""
CONFLICTING_PITCH = 64
"""Rows whose pitch is a multiple of this many floats map to few cache sets."""


@lru_cache(maxsize=64)
def _build_interpolation(source: Grid, target: Grid) -> tuple[ndarray, ndarray]:
    """Return each target position's top left source index, and the weights of its four corners."""
    lower_indices = []
    axis_weights = []
    for source_size, target_size in zip(source, target, strict=True):
        coordinates = np.linspace(0, source_size - 1, target_size)
        lower = np.minimum(coordinates.astype(np.int32), max(source_size - 2, 0))
        weights = np.stack([1 - coordinates + lower, coordinates - lower], 1)
        lower_indices.append(lower)
        axis_weights.append(weights.astype(np.float32))
    corners = lower_indices[0][:, None] * source[1] + lower_indices[1]
    return corners.ravel(), np.einsum("ia,jb->ijab", *axis_weights).reshape(-1, 4)


def _count_chunks(source: Grid, target: Grid, channel_count: int, thread_count: int) -> int:
    """Return the number of chunks into which a level is split.

    Each half of a chunk must be long enough that its two neighbors share no source position.
    """
    axis = 0 if target[0] > 1 else 1
    min_half_size = 2 * math.ceil(target[axis] / max(source[axis] - 1, 1)) + 2
    operation_count = math.prod(target) * channel_count * channel_count
    limit_by_size = target[axis] // (2 * min_half_size)
    limit_by_cost = operation_count // MIN_OPERATIONS_PER_CHUNK
    return max(1, min(thread_count, limit_by_size, limit_by_cost))


def _build_workspace(
    latent: ndarray,
    sizes: Sequence[Grid],
    taps: ndarray,
    weights: ndarray,
    norms: ndarray,
    thread_count: int,
) -> Workspace:
    channel_count = latent.shape[-1]
    output_count = len(weights) - channel_count * len(sizes)
    grids = [(1, *size)[-2:] for size in (latent.shape[:-1], *sizes)]  # A series is one row.
    # The latent input is nonnegative, so it equals its own ReLU after upsampling by a factor of 1.
    coarse_grids = [grids[0], *grids[:-1]]
    coarse_starts = np.cumsum([0, *map(math.prod, coarse_grids)])
    corners = []
    corner_weights = []
    chunk_counts = []
    for coarse_grid, grid, start in zip(coarse_grids, grids, coarse_starts[:-1], strict=True):
        level_corners, level_weights = _build_interpolation(coarse_grid, grid)
        corners.append(level_corners + start)
        corner_weights.append(level_weights)
        chunk_counts.append(_count_chunks(coarse_grid, grid, channel_count, thread_count))

    max_channel_count = max(channel_count, output_count)
    pitch = VECTOR_LENGTH * math.ceil(max_channel_count / VECTOR_LENGTH)
    if pitch % CONFLICTING_PITCH == 0:
        pitch += VECTOR_LENGTH
    unfiltered_row_count = int(np.diff(coarse_starts).max()) if taps.size > 1 else 0
    workspace = Workspace(
        level_starts=np.cumsum([0, *map(math.prod, grids)]),
        coarse_starts=coarse_starts,
        grid_widths=np.array([width for _, width in grids]),
        row_strides=np.array([width if height > 1 else 0 for height, width in coarse_grids]),
        chunk_counts=np.array(chunk_counts),
        corners=np.concatenate(corners),
        corner_weights=np.concatenate(corner_weights),
        taps=np.atleast_2d(taps).astype(np.float32),
        weights=weights,
        norms=norms,
        weights_gradient=np.zeros_like(weights),
        norms_gradient=np.zeros_like(norms),
        coarse=allocate_aligned(coarse_starts[-1] + 1, pitch),
        coarse_gradient=allocate_aligned(coarse_starts[-1] + 1, pitch),
        unfiltered=allocate_aligned(unfiltered_row_count, pitch),
        signal=np.zeros((math.prod(sizes[-1]), output_count), np.float32),
        statistics=np.zeros((len(grids), 4, channel_count), np.float32),
        folded_weights=allocate_aligned(thread_count, 2, pitch, pitch),
        folded_biases=allocate_aligned(thread_count, 1, pitch),
        norm_coefficients=allocate_aligned(2, pitch),
        sums=np.zeros((thread_count, 2, pitch)),
        outer_products=allocate_aligned(thread_count, max_channel_count, pitch),
        scratch=allocate_aligned(thread_count, 2, BLOCK_SIZE, pitch),
    )
    workspace.coarse[: coarse_starts[1], :channel_count] = latent.reshape(-1, channel_count)
    workspace.statistics[0, SCALE] = 1
    return workspace


class CompiledDecoder:
    """The forward and backward passes of a Deep Decoder on the CPU.

    Parameters
    ----------
    latent : ndarray, shape (*input_shape, channels)
        The fixed nonnegative input, with 1 or 2 spatial axes.
    sizes : sequence of tuple of int
        Spatial shape after each block.
    taps : ndarray
        The symmetric smoothing filter, with one axis per spatial axis.
    weights : ndarray of float32, shape (blocks * channels + outputs, channels)
        The 1x1 convolutions of the blocks, then the head. Each pass reads them in place.
    norms : ndarray of float32, shape (2 * blocks, channels)
        The gain and bias of each batch norm. Each pass reads them in place.
    thread_count : int
        Maximum number of threads, including the caller's.
    """

    def __init__(
        self,
        latent: ndarray,
        sizes: Sequence[Grid],
        taps: ndarray,
        weights: ndarray,
        norms: ndarray,
        thread_count: int = 1,
    ) -> None:
        thread_count = min(thread_count, os.process_cpu_count() or 1)
        self.workspace = _build_workspace(latent, sizes, taps, weights, norms, thread_count)
        self._output = self.workspace.signal.reshape(*sizes[-1], -1)
        self._schedule = build_schedule(self.workspace)
        self._executor = ThreadPoolExecutor(thread_count)  # It starts threads on demand.
        worker_indices = range(1, self.workspace.chunk_counts.max())
        self._workers: dict[int, Future | None] = dict.fromkeys(worker_indices)

    def _run_pass(self, direction: int) -> None:
        for thread_index, worker in self._workers.items():
            if worker is None or worker.done():
                self._workers[thread_index] = self._executor.submit(
                    run_passes, self.workspace, self._schedule, thread_index, direction
                )
        run_passes(self.workspace, self._schedule, 0, direction)

    def forward(self) -> ndarray:
        """Return the output, of shape ``(*sizes[-1], outputs)``. The next pass overwrites it."""
        self._run_pass(FORWARD)
        return self._output

    def backward(self, gradient: ndarray) -> tuple[ndarray, ndarray]:
        """Return the gradients of `weights` and `norms`, given that of the latest output."""
        self._output[...] = gradient
        self._run_pass(BACKWARD)
        return self.workspace.weights_gradient, self.workspace.norms_gradient
