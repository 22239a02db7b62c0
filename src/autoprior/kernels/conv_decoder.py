"""The compiled ConvDecoder's forward and backward passes, on (positions, padded channels) arrays.

Upsampling, padding and the batch norm are applied as tiles are gathered, so their results are never
stored. Block i maps level i to level i + 1, and level 0 is the latent input.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy import ndarray

from .batch_norm import NORM_EPSILON, backpropagate_relu_norm, rectify_and_sum
from .conv_tiling import Chunk, Grid, build_chunks
from .simd import VECTOR_LENGTH, allocate_aligned
from .winograd import (
    TILE_SIZE,
    apply_filters,
    build_evaluation_matrix,
    correlate_planes,
    gather_tiles,
    scatter_tiles,
)

MIN_VALUES_PER_CHUNK = 200_000
"""Values in an elementwise pass below which another thread costs more time than it saves."""
CONFLICTING_PITCH = 128
"""Planes whose pitch is a multiple of this many floats map to few cache sets."""


class CompiledConvDecoder:
    """The forward and backward passes of a ConvDecoder on the CPU.

    Parameters
    ----------
    latent : ndarray, shape (*input_shape, channels)
        The fixed input, with 1 or 2 spatial axes.
    sizes : sequence of tuple of int
        Spatial shape after each block.
    filter_size : int
        Taps per axis, less than `TILE_SIZE`.
    parameters : sequence of ndarray
        The taps (blocks * taps per filter, channels, channels), the head (1, outputs, channels)
        and the gain and bias of each norm (2 * blocks, channels). Each pass reads them in place.
    thread_count : int
        Maximum number of threads, including the caller's.
    """

    def __init__(
        self,
        latent: ndarray,
        sizes: Sequence[Grid],
        filter_size: int,
        parameters: Sequence[ndarray],
        thread_count: int,
    ) -> None:
        self.parameters = parameters
        self._shape = sizes[-1]
        self._channel_count = channel_count = latent.shape[-1]
        self._thread_count = thread_count
        self._executor = ThreadPoolExecutor(thread_count)
        ndim = latent.ndim - 1
        row_pitch = VECTOR_LENGTH * math.ceil(channel_count / VECTOR_LENGTH)
        pitch = row_pitch + VECTOR_LENGTH if row_pitch % CONFLICTING_PITCH == 0 else row_pitch

        grids = [latent.shape[:-1], *sizes]
        self._activations = [allocate_aligned(math.prod(grid), row_pitch) for grid in grids]
        self._activations[0][:, :channel_count] = latent.reshape(-1, channel_count)
        self._gradients = [allocate_aligned(*rows.shape) for rows in self._activations]
        # Each level's norm as a scale and a shift. That of level 0 remains the identity.
        self._affines = np.tile(np.array([[1], [0]], np.float32), (len(grids), 1, row_pitch))
        self._statistics = np.zeros((len(sizes), 2, row_pitch))  # Mean and inverse std.

        self._block_chunks = [
            build_chunks(source, target, filter_size, pitch, thread_count)
            for source, target in itertools.pairwise(grids)
        ]
        chunks = itertools.chain.from_iterable(self._block_chunks)
        planes = [strip.planes for chunk in chunks for strip in chunk.strips]
        self._scratch = allocate_aligned(thread_count, 2, max(array.size for array in planes))
        self._padded_taps = allocate_aligned(filter_size**ndim, channel_count, pitch)
        self._filters = allocate_aligned(TILE_SIZE**ndim, channel_count, pitch)
        self._filter_gradients = allocate_aligned(thread_count, *self._filters.shape)
        arrays = (*planes, *self._activations, *self._gradients, self._scratch)
        self.nbytes = sum(array.nbytes for array in arrays)

        filter_evaluation = build_evaluation_matrix(filter_size)
        interpolation = np.linalg.inv(build_evaluation_matrix(TILE_SIZE))
        output_evaluation = build_evaluation_matrix(TILE_SIZE + 1 - filter_size)
        output_evaluation = np.pad(output_evaluation, [(0, 0), (0, filter_size - 1)])
        self._filter_transform = reduce(np.kron, [filter_evaluation] * ndim).astype(np.float32)
        self._input_transform = np.ascontiguousarray(interpolation.T, np.float32)
        self._input_adjoint = np.ascontiguousarray(interpolation, np.float32)
        self._output_transform = np.ascontiguousarray(output_evaluation.T, np.float32)
        self._output_adjoint = np.ascontiguousarray(output_evaluation, np.float32)

    def forward(self) -> ndarray:
        """Return the output, of shape ``(*sizes[-1], outputs)``."""
        _, head, norms = self.parameters
        channels = slice(self._channel_count)
        for block, chunks in enumerate(self._block_chunks):
            self._transform_filters(self._get_block_taps()[block].mT)
            self._map_threads(partial(self._convolve_chunk, block), enumerate(chunks))
            activations = self._activations[block + 1]
            mean, mean_square = self._rectify_and_average(activations, activations)
            variance = np.maximum(mean_square - mean**2, 0)
            inverse_std = (variance + NORM_EPSILON) ** -0.5
            self._statistics[block] = mean, inverse_std
            scale = norms[2 * block] * inverse_std[channels]
            shift = norms[2 * block + 1] - scale * mean[channels]
            self._affines[block + 1, :, channels] = scale, shift
        scale, shift = self._affines[-1, :, channels]
        activations = self._activations[-1][:, channels]
        output = np.empty((len(activations), head.shape[1]), np.float32)
        self._multiply_matrices(activations, (head[0] * scale).T, output)
        output += head[0] @ shift
        return output.reshape(*self._shape, -1)

    def backward(self, gradient: ndarray) -> Sequence[ndarray]:
        """Return the gradients of `parameters`, given that of the latest output."""
        taps, _, norms = self.parameters
        head_gradient = self._backpropagate_head(gradient)
        taps_gradient = np.empty_like(self._get_block_taps())
        norms_gradient = np.empty_like(norms)
        for block in reversed(range(len(self._block_chunks))):
            norms_gradient[2 * block : 2 * block + 2] = self._backpropagate_norm(block)
            self._backpropagate_convolution(block, taps_gradient[block])
        return [taps_gradient.reshape(taps.shape), head_gradient[None], norms_gradient]

    def to_device(self, array: ndarray) -> ndarray:
        """Return `array` itself, since this network computes on NumPy arrays."""
        return array

    to_numpy = to_device

    def _get_block_taps(self) -> ndarray:
        """Return a (blocks, taps per filter, outputs, inputs) view of the taps."""
        count = self._channel_count
        return self.parameters[0].reshape(len(self._block_chunks), -1, count, count)

    def _transform_filters(self, taps: ndarray) -> None:
        self._padded_taps[..., : self._channel_count] = taps
        flat_taps = _flatten_matrices(self._padded_taps)
        self._multiply_matrices(self._filter_transform, flat_taps, _flatten_matrices(self._filters))

    def _convolve_chunk(self, block: int, chunk_index: int, chunk: Chunk) -> None:
        inputs = self._activations[block][chunk.input_rows]
        outputs = self._activations[block + 1]
        for input_indices, output_indices, planes in chunk.strips:
            products = self._scratch[chunk_index, 0, : planes.size].reshape(planes.shape)
            gather_tiles(planes, inputs, self._affines[block], input_indices, self._input_transform)
            apply_filters(products, planes, self._filters)
            scatter_tiles(outputs, products, output_indices, self._output_transform, False)

    def _backpropagate_head(self, gradient: ndarray) -> ndarray:
        """Set the gradient of the last level, and return that of the head's weights."""
        weights = self.parameters[1][0]
        channels = slice(self._channel_count)
        gradient = gradient.reshape(-1, len(weights))
        activations = self._activations[-1]
        scale, shift = self._affines[-1, :, channels]
        outer_products = self._map_row_chunks(
            activations,
            lambda start, stop: gradient[start:stop].T @ activations[start:stop, channels],
        )
        gradient_sum = np.ones(len(gradient), np.float32) @ gradient
        self._multiply_matrices(gradient, weights, self._gradients[-1][:, channels])
        return np.sum(outer_products, 0) * scale + np.outer(gradient_sum, shift)

    def _backpropagate_norm(self, block: int) -> ndarray:
        """Backpropagate through the block's norm and ReLU; return the gain and bias gradients."""
        gradient = self._gradients[block + 1]
        activations = self._activations[block + 1]
        mean, inverse_std = self._statistics[block]
        scale = self._affines[block + 1, 0]
        # These three gradients are divided by the number of positions.
        bias_gradient, scale_gradient = self._rectify_and_average(gradient, activations)
        gain_gradient = (scale_gradient - mean * bias_gradient) * inverse_std
        slope = -scale * gain_gradient * inverse_std
        offset = -scale * bias_gradient - slope * mean
        coefficients = np.array([scale, offset, slope], np.float32)
        self._map_row_chunks(gradient, backpropagate_relu_norm, gradient, activations, coefficients)
        return len(gradient) * np.stack([gain_gradient, bias_gradient])[:, : self._channel_count]

    def _backpropagate_convolution(self, block: int, taps_gradient: ndarray) -> None:
        """Set the gradient of the block's input, and write that of its taps to `taps_gradient`."""
        chunks = self._block_chunks[block]
        if block > 0:  # The latent input needs no gradient.
            self._transform_filters(self._get_block_taps()[block])
        results = self._map_threads(partial(self._backpropagate_chunk, block), enumerate(chunks))
        taps_gradient[:] = 0
        self._gradients[block][:] = 0
        for chunk, (taps_term, input_term) in zip(chunks, results, strict=True):
            taps_gradient += taps_term.reshape(self._padded_taps.shape)[..., : self._channel_count]
            self._gradients[block][chunk.input_rows] += input_term

    def _backpropagate_chunk(
        self, block: int, chunk_index: int, chunk: Chunk
    ) -> tuple[ndarray, ndarray]:
        """Return the chunk's terms of the gradients of the taps and of its input rows."""
        gradient = self._gradients[block + 1]
        filter_gradient = self._filter_gradients[chunk_index]
        identity = self._affines[0]
        # A private array, because the input rows of adjacent chunks overlap.
        input_gradient = np.zeros_like(self._gradients[block][chunk.input_rows])
        for strip_index, (input_indices, output_indices, planes) in enumerate(chunk.strips):
            output_planes = self._scratch[chunk_index, 0, : planes.size].reshape(planes.shape)
            gather_tiles(output_planes, gradient, identity, output_indices, self._output_adjoint)
            correlate_planes(filter_gradient, output_planes, planes, strip_index > 0)
            if block > 0:
                products = self._scratch[chunk_index, 1, : planes.size].reshape(planes.shape)
                apply_filters(products, output_planes, self._filters)
                scatter_tiles(input_gradient, products, input_indices, self._input_adjoint, True)
        return self._filter_transform.T @ _flatten_matrices(filter_gradient), input_gradient

    def _rectify_and_average(self, rows: ndarray, activations: ndarray) -> ndarray:
        """Apply ReLU to `activations`; return the means of `rows` and of their product."""
        return np.sum(self._map_row_chunks(rows, rectify_and_sum, rows, activations), 0) / len(rows)

    def _multiply_matrices(self, a: ndarray, b: ndarray, out: ndarray) -> None:
        self._map_row_chunks(
            out, lambda start, stop: np.matmul(a[start:stop], b, out=out[start:stop])
        )

    def _map_row_chunks(
        self, rows: ndarray, function: Callable[..., Any], *arguments: Any
    ) -> list[Any]:
        """Return ``function(*arguments, start, stop)`` for each thread's chunk of `rows`."""
        chunk_count = max(1, min(self._thread_count, len(rows), rows.size // MIN_VALUES_PER_CHUNK))
        boundaries = [len(rows) * chunk // chunk_count for chunk in range(chunk_count + 1)]
        return self._map_threads(partial(function, *arguments), itertools.pairwise(boundaries))

    def _map_threads(self, function: Callable[..., Any], calls: Iterable[tuple]) -> list[Any]:
        """Return ``function(*arguments)`` for each tuple. The calling thread runs the first."""
        first_call, *other_calls = calls
        futures = [self._executor.submit(function, *arguments) for arguments in other_calls]
        return [function(*first_call), *(future.result() for future in futures)]


def _flatten_matrices(stack: ndarray) -> ndarray:
    return stack.reshape(len(stack), -1)
