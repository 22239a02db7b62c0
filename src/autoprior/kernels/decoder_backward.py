"""The stages of the Deep Decoder's backward pass at one level, in their order of execution."""

import numpy as np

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
from .matmul import multiply_matrices
from .spatial import accumulate_moments, backpropagate_upsample_relu, correlate_grid


@compile_routine
def sum_outer_products(workspace: Workspace, level: int, chunk: int, chunk_count: int) -> None:
    """Sum the convolution's output gradient, and its outer product with the activations.

    The sums over the chunk's positions go to ``sums[chunk, 0]`` and ``outer_products[chunk]``.
    """
    channel_count = workspace.weights.shape[1]
    output_count = count_outputs(workspace, level)
    gradient = get_convolution_output(workspace, workspace.coarse_gradient, level)
    block = workspace.scratch[chunk, 0]
    outer = workspace.outer_products[chunk]
    sums = workspace.sums[chunk]
    for output in range(output_count):
        sums[0, output] = 0
        for c in range(outer.shape[1]):
            outer[output, c] = 0
    start, stop = get_chunk_bounds(count_positions(workspace, level), chunk, chunk_count)
    for i in range(start, stop, BLOCK_SIZE):
        count = compute_activations(workspace, block, level, i, stop)
        rows = gradient[i : i + count]
        if is_head(workspace, level):
            for output in range(output_count):
                total = np.float32(0)
                for j in range(count):
                    total += rows[j, output]
                sums[0, output] += total
        else:
            if workspace.taps.size > 1:  # The adjoint of the filter fills `rows`.
                source = get_next_level(workspace, workspace.coarse_gradient, level)
                taps = workspace.taps
                center = taps.shape[1] // 2
                width = workspace.grid_widths[level]
                correlate_grid(gradient, source, taps, center, width, i, i + count, channel_count)
            accumulate_moments(sums, rows, workspace.scratch[chunk, 1], channel_count)
        multiply_matrices(outer, rows[:, :output_count].T, block, outer, channel_count)


@compile_routine
def compute_weight_gradient(workspace: Workspace, level: int, chunk: int, chunk_count: int) -> None:
    """Compute the gradient of the weights for a chunk of the output channels.

    The chunk's terms of the gradients of the norm's shift and scale go to the first two rows of
    ``scratch[chunk, 1]``. A chunk of `coarse_gradient` is zeroed for `scatter_gradient`.
    """
    channel_count = workspace.weights.shape[1]
    output_count = count_outputs(workspace, level)
    scale = workspace.statistics[level, SCALE]
    shift = workspace.statistics[level, SHIFT]
    shift_gradient = workspace.scratch[chunk, 1, 0]
    scale_gradient = workspace.scratch[chunk, 1, 1]
    for c in range(channel_count):
        shift_gradient[c] = 0
        scale_gradient[c] = 0
    start, stop = get_chunk_bounds(output_count, chunk, chunk_count)
    for output in range(start, stop):
        outer = workspace.outer_products[0, output]
        total = np.float32(workspace.sums[0, 0, output])
        for other_chunk in range(1, chunk_count):
            total += np.float32(workspace.sums[other_chunk, 0, output])
            addend = workspace.outer_products[other_chunk, output]
            for c in range(channel_count):
                outer[c] += addend[c]
        row = level * channel_count + output
        weights = workspace.weights[row]
        gradient = workspace.weights_gradient[row]
        for c in range(channel_count):
            gradient[c] = outer[c] * scale[c] + total * shift[c]
        for c in range(channel_count):
            shift_gradient[c] += total * weights[c]
            scale_gradient[c] += outer[c] * weights[c]
    offset = workspace.coarse_starts[level]
    start, stop = get_chunk_bounds(workspace.coarse_starts[level + 1] - offset, chunk, chunk_count)
    stale_rows = workspace.coarse_gradient[offset + start : offset + stop]
    for i in range(len(stale_rows)):
        for c in range(stale_rows.shape[1]):
            stale_rows[i, c] = 0


@compile_routine
def reduce_norm_gradient(workspace: Workspace, level: int, chunk_count: int) -> None:
    """Reduce the terms of all chunks to the level's `norms_gradient` and `norm_coefficients`."""
    position_count = count_positions(workspace, level)
    statistics = workspace.statistics[level]
    for c in range(workspace.weights.shape[1]):
        bias_gradient = 0.0
        scale_gradient = 0.0
        for chunk in range(chunk_count):
            bias_gradient += workspace.scratch[chunk, 1, 0, c]
            scale_gradient += workspace.scratch[chunk, 1, 1, c]
        mean = statistics[MEAN, c]
        inverse_std = statistics[INVERSE_STD, c]
        scale = statistics[SCALE, c]
        gain_gradient = (scale_gradient - mean * bias_gradient) * inverse_std
        workspace.norms_gradient[2 * level - 2, c] = gain_gradient
        workspace.norms_gradient[2 * level - 1, c] = bias_gradient
        slope = -scale * gain_gradient * inverse_std / position_count
        workspace.norm_coefficients[0, c] = -scale * bias_gradient / position_count - slope * mean
        workspace.norm_coefficients[1, c] = slope


@compile_routine
def scatter_gradient(
    workspace: Workspace, level: int, chunk: int, chunk_count: int, half: int
) -> None:
    """Backpropagate the first (`half` = 0) or second half of a chunk to `coarse_gradient`.

    Adjacent positions add to the same coarse rows, so all first halves run before any second half.
    """
    channel_count = workspace.weights.shape[1]
    output_count = count_outputs(workspace, level)
    gradient = get_convolution_output(workspace, workspace.coarse_gradient, level)
    block = workspace.scratch[chunk, 0]
    block_gradient = workspace.scratch[chunk, 1]
    folded = workspace.folded_weights[chunk, 0]
    if not half:
        fold_norm(workspace, level, folded, workspace.folded_biases[chunk])
    position_count = count_positions(workspace, level)
    start, stop = get_chunk_bounds(position_count, 2 * chunk + half, 2 * chunk_count)
    for i in range(start, stop, BLOCK_SIZE):
        count = compute_activations(workspace, block, level, i, stop)
        offset = workspace.level_starts[level] + i
        rows = gradient[i : i + count, :output_count]
        norm_offset = workspace.norm_coefficients[:1]
        multiply_matrices(block_gradient, rows, folded, norm_offset, channel_count)
        backpropagate_upsample_relu(
            workspace.coarse_gradient,
            block_gradient,
            block,
            workspace.norm_coefficients[1],
            workspace.corners[offset : offset + count],
            workspace.corner_weights[offset:],
            workspace.row_strides[level],
            channel_count,
        )
