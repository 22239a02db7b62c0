"""The stages of the Deep Decoder's forward pass at one level, in their order of execution."""

import numpy as np

from .batch_norm import NORM_EPSILON
from .compiler import compile_routine
from .decoder_workspace import (
    BLOCK_SIZE,
    INVERSE_STD,
    MEAN,
    SCALE,
    SHIFT,
    Workspace,
    compute_activations,
    count_outputs,
    count_positions,
    fold_norm,
    get_chunk_bounds,
    get_convolution_output,
    get_next_level,
    is_head,
)
from .matmul import compute_inner_products, multiply_matrices, transpose_matrix
from .spatial import accumulate_moments, correlate_grid


@compile_routine
def sum_moments(workspace: Workspace, level: int, chunk: int, chunk_count: int) -> None:
    """Write the sum and sum of squares of the chunk's activations to ``sums[chunk]``."""
    channel_count = workspace.weights.shape[1]
    block = workspace.scratch[chunk, 0]
    start, stop = get_chunk_bounds(count_positions(workspace, level), chunk, chunk_count)
    for c in range(channel_count):
        workspace.sums[chunk, 0, c] = 0
        workspace.sums[chunk, 1, c] = 0
    for i in range(start, stop, BLOCK_SIZE):
        count = compute_activations(workspace, block, level, i, stop)
        scratch = workspace.scratch[chunk, 1]
        accumulate_moments(workspace.sums[chunk], block[:count], scratch, channel_count)


@compile_routine
def reduce_statistics(workspace: Workspace, level: int, chunk_count: int) -> None:
    """Reduce the moments of all chunks to ``statistics[level]``."""
    position_count = count_positions(workspace, level)
    statistics = workspace.statistics[level]
    for c in range(workspace.weights.shape[1]):
        mean = 0.0
        mean_square = 0.0
        for chunk in range(chunk_count):
            mean += workspace.sums[chunk, 0, c] / position_count
            mean_square += workspace.sums[chunk, 1, c] / position_count
        inverse_std = 1 / np.sqrt(max(mean_square - mean * mean, 0.0) + NORM_EPSILON)
        scale = workspace.norms[2 * level - 2, c] * inverse_std
        statistics[MEAN, c] = mean
        statistics[INVERSE_STD, c] = inverse_std
        statistics[SCALE, c] = scale
        statistics[SHIFT, c] = workspace.norms[2 * level - 1, c] - scale * mean


@compile_routine
def apply_convolution(workspace: Workspace, level: int, chunk: int, chunk_count: int) -> None:
    """Apply the batch norm and the 1x1 convolution to the chunk's activations."""
    channel_count = workspace.weights.shape[1]
    output_count = count_outputs(workspace, level)
    out = get_convolution_output(workspace, workspace.coarse, level)
    block = workspace.scratch[chunk, 0]
    # Each chunk folds a private copy, which is faster than reading from another core's cache.
    bias = workspace.folded_biases[chunk]
    folded = workspace.folded_weights[chunk, 0]
    transposed = workspace.folded_weights[chunk, 1]
    fold_norm(workspace, level, folded, bias)
    transpose_matrix(transposed, folded, output_count, channel_count)
    start, stop = get_chunk_bounds(count_positions(workspace, level), chunk, chunk_count)
    for i in range(start, stop, BLOCK_SIZE):
        count = compute_activations(workspace, block, level, i, stop)
        if is_head(workspace, level):
            compute_inner_products(out[i : i + count], block, folded, bias[0], channel_count)
        else:
            activations = block[:count, :channel_count]
            multiply_matrices(out[i:], activations, transposed, bias, output_count)


@compile_routine
def apply_filter(workspace: Workspace, level: int, chunk: int, chunk_count: int) -> None:
    """Smooth the output of the 1x1 convolution into the next level's `coarse` rows."""
    out = get_next_level(workspace, workspace.coarse, level)
    center = (workspace.taps.shape[1] - 1) // 2
    start, stop = get_chunk_bounds(len(out), chunk, chunk_count)
    source = workspace.unfiltered[: len(out)]
    channel_count = workspace.weights.shape[1]
    width = workspace.grid_widths[level]
    correlate_grid(out, source, workspace.taps, center, width, start, stop, channel_count)
