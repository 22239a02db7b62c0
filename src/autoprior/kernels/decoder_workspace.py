"""The arrays of a compiled Deep Decoder, and the routines that both of its passes use.

Level 0 is the latent input, and each later level is ``norm(ReLU(upsample(coarse)))``. Its `coarse`
array is the previous level after a 1x1 convolution and the fixed smoothing filter. The 1x1
convolution of the last level, the head, gives the output. Three identities make this several times
cheaper than evaluating the layers one by one:

- Filtering and upsampling commute with the 1x1 convolution, which runs at the lower resolution.
- The batch norm is folded into the next 1x1 convolution, so normalized activations are never
  computed. Its gradient is ``offset + slope * activation`` per channel, and both coefficients
  follow from the gradient of the weights.
- Only `coarse` is stored. Activations are recomputed in cache, one block at a time.

Each stage of a pass is split into chunks that write to disjoint memory and may run in parallel.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy import ndarray

from .compiler import compile_routine
from .spatial import upsample_relu

BLOCK_SIZE = 96
"""Positions whose activations are in cache at one time."""
MEAN, INVERSE_STD, SCALE, SHIFT = range(4)
"""Rows of ``Workspace.statistics[level]``. The norm's output is ``scale * activation + shift``."""


class Workspace(NamedTuple):
    """Every array that a pass reads or writes. Levels are concatenated along the first axis."""

    level_starts: ndarray  # (levels + 1,): offsets into `corners` and `corner_weights`
    coarse_starts: ndarray  # (levels + 1,): offsets into `coarse` and `coarse_gradient`
    grid_widths: ndarray  # (levels,)
    row_strides: ndarray  # (levels,): width of the coarse grid; 0 for a series
    chunk_counts: ndarray  # (levels,)
    corners: ndarray  # (positions,): index into `coarse` of the top left interpolation corner
    corner_weights: ndarray  # (positions, 4)
    taps: ndarray  # (height, width): the smoothing filter
    weights: ndarray  # (outputs of all 1x1 convolutions, channels)
    norms: ndarray  # (2 * (levels - 1), channels): the gain, then the bias, of each batch norm
    weights_gradient: ndarray
    norms_gradient: ndarray
    coarse: ndarray  # (coarse positions, pitch)
    coarse_gradient: ndarray
    unfiltered: ndarray  # (positions, pitch): one level before the filter, or its gradient
    signal: ndarray  # (positions, outputs): the output, or its gradient in the backward pass
    statistics: ndarray  # (levels, 4, channels)
    folded_weights: ndarray  # (chunks, 2, pitch, pitch): weights * scale, and its transpose
    folded_biases: ndarray  # (chunks, 1, pitch): weights @ shift
    norm_coefficients: ndarray  # (2, pitch): the offset and slope of the norm's gradient
    sums: ndarray  # (chunks, 2, pitch), float64
    outer_products: ndarray  # (chunks, outputs, pitch): sums of output gradient times activation
    scratch: ndarray  # (chunks, 2, BLOCK_SIZE, pitch)


@compile_routine
def get_chunk_bounds(size: int, chunk: int, chunk_count: int) -> tuple[int, int]:
    """Return the start and stop of one of `chunk_count` near-equal chunks of ``range(size)``."""
    return size * chunk // chunk_count, size * (chunk + 1) // chunk_count


@compile_routine
def count_positions(workspace: Workspace, level: int) -> int:
    """Return the number of positions in the grid of `level`."""
    return workspace.level_starts[level + 1] - workspace.level_starts[level]


@compile_routine
def is_head(workspace: Workspace, level: int) -> bool:
    """Return whether `level` is the last one, whose 1x1 convolution gives the output."""
    return level == len(workspace.grid_widths) - 1


@compile_routine
def count_outputs(workspace: Workspace, level: int) -> int:
    """Return the number of output channels of the 1x1 convolution of `level`."""
    return workspace.signal.shape[1] if is_head(workspace, level) else workspace.weights.shape[1]


@numba.njit(inline="always")  # Without reference counting, a routine cannot return a view.
def get_next_level(workspace: Workspace, stack: ndarray, level: int) -> ndarray:
    """Return the rows of ``level + 1`` in `stack`, which is `coarse` or `coarse_gradient`."""
    return stack[workspace.coarse_starts[level + 1] : workspace.coarse_starts[level + 2]]


@numba.njit(inline="always")
def get_convolution_output(workspace: Workspace, stack: ndarray, level: int) -> ndarray:
    """Return the buffer for the output of the 1x1 convolution of `level`, or for its gradient."""
    if is_head(workspace, level):
        return workspace.signal
    if workspace.taps.size > 1:
        return workspace.unfiltered
    return get_next_level(workspace, stack, level)


@compile_routine
def compute_activations(
    workspace: Workspace, block: ndarray, level: int, start: int, stop: int
) -> int:
    """Write up to `BLOCK_SIZE` activations of positions start:stop to `block`; return the count."""
    offset = workspace.level_starts[level] + start
    count = min(BLOCK_SIZE, stop - start)
    upsample_relu(
        block,
        workspace.coarse,
        workspace.corners[offset : offset + count],
        workspace.corner_weights[offset:],
        workspace.row_strides[level],
        workspace.weights.shape[1],
    )
    return count


@compile_routine
def fold_norm(workspace: Workspace, level: int, folded: ndarray, bias: ndarray) -> None:
    """Set ``folded = weights * scale`` and ``bias[0] = weights @ shift`` for `level`."""
    channel_count = workspace.weights.shape[1]
    weights = workspace.weights[level * channel_count :]
    scale = workspace.statistics[level, SCALE]
    shift = workspace.statistics[level, SHIFT]
    for output in range(count_outputs(workspace, level)):
        total = np.float32(0)
        folded_row = folded[output]
        weight_row = weights[output]
        for c in range(channel_count):
            folded_row[c] = weight_row[c] * scale[c]
            total += weight_row[c] * shift[c]
        bias[0, output] = total
