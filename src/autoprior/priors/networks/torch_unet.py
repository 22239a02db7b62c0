"""The U-Net of Deep Image Prior, for series and images of any size.

Activations are (positions, channels) tensors, so a convolution is a sparse product that gathers
patches (im2col) and a dense one. Upsampling commutes with the dense product, which therefore runs
at the lower resolution.
"""

import itertools
import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy import ndarray
from scipy import sparse
from torch import Tensor

from ...core import Hardware, Shape
from .torch_layers import SparseLayer, apply_batch_norm, build_interpolation_matrix
from .torch_network import TorchNetwork

INPUT_CHANNELS = 32
SKIP_CHANNELS = 4
TAP_OFFSETS = (-1, 0, 1)
NEGATIVE_SLOPE = 0.2
"""Slope of the leaky ReLU."""
BYTES_PER_ACTIVATION = 60
"""Estimated memory of both passes, per channel and output position."""


def _build_tap_matrices(shape: Shape, stride: int) -> list[Any]:
    """Return the sparse matrix that selects each filter tap's input. Edges are replicated."""
    axis_matrices = []
    for size in shape:
        identity = sparse.eye_array(size, format="csr")
        centers = np.arange(0, size, stride)
        indices = [np.clip(centers + offset, 0, size - 1) for offset in TAP_OFFSETS]
        axis_matrices.append([identity[index] for index in indices])
    return [reduce(sparse.kron, factors) for factors in itertools.product(*axis_matrices)]


def _interleave_rows(matrices: list[Any]) -> Any:
    """Return the first row of each sparse matrix, then the second row of each, and so on."""
    row_count = len(matrices) * matrices[0].shape[0]
    order = np.arange(row_count).reshape(len(matrices), -1).T.ravel()
    return sparse.vstack(matrices, format="csr")[order]


def _build_patch_layer(shape: Shape, stride: int, device: str) -> SparseLayer:
    """Return the layer that gathers one row for each output position and tap."""
    return SparseLayer(_interleave_rows(_build_tap_matrices(shape, stride)), device)


def _compute_half_pixel_coordinates(source_size: int, target_size: int) -> ndarray:
    return (np.arange(target_size) + 0.5) * source_size / target_size - 0.5


def _build_upsampling_layer(source: Shape, target: Shape, device: str) -> SparseLayer:
    """Return the layer that upsamples one row per source position and tap, and sums the taps."""
    upsampling = build_interpolation_matrix(source, target, _compute_half_pixel_coordinates)
    transposes = [(tap @ upsampling).T for tap in _build_tap_matrices(target, stride=1)]
    return SparseLayer(_interleave_rows(transposes).T, device)


def _draw_parameters(
    rng: np.random.Generator, tap_count: int, channels: int, levels: int, output_count: int
) -> list[ndarray]:
    """Return a weight matrix and a (gain, bias) array for each convolution, in order of use."""
    weight_shapes = []
    for level in range(levels):
        input_channels = INPUT_CHANNELS if level == 0 else channels
        weight_shapes.append((SKIP_CHANNELS, input_channels))
        weight_shapes.append((channels, input_channels * tap_count))
        weight_shapes.append((channels, channels * tap_count))
    for _ in range(levels):
        weight_shapes.append((channels, (SKIP_CHANNELS + channels) * tap_count))
        weight_shapes.append((channels, channels))
    weight_shapes.append((output_count, channels))
    parameters = []
    for fan_out, fan_in in weight_shapes:
        parameters.append(rng.uniform(-1, 1, (1, fan_out, fan_in)) / fan_in**0.5)
        parameters.append(np.stack([np.ones(fan_out), np.zeros(fan_out)]))
    return parameters


def _convolve_patches(x: Tensor, gather_patches: SparseLayer, weight: Tensor) -> Tensor:
    return gather_patches(x).reshape(-1, weight.shape[1]) @ weight.T


def _normalize_and_activate(x: Tensor, norms: Iterator[Tensor]) -> Tensor:
    return F.leaky_relu_(apply_batch_norm(x, *next(norms)), NEGATIVE_SLOPE)


def build_torch_unet(
    shape: Shape, output_count: int, channels: int, levels: int, seed: int, hardware: Hardware
) -> TorchNetwork:
    """Return a randomly initialized U-Net whose output has shape (*shape, output_count).

    `levels` is reduced until the coarsest grid has at least 2 samples on its longest axis.
    """
    device = hardware.device
    levels = max(1, min(levels, int(math.log2(max(shape))) - 1))
    tap_count = len(TAP_OFFSETS) ** len(shape)
    rng = np.random.default_rng(seed)
    parameters = _draw_parameters(rng, tap_count, channels, levels, output_count)
    noise = rng.random((math.prod(shape), INPUT_CHANNELS), np.float32) / 10
    latent = torch.tensor(noise, device=device)

    grids = [tuple(math.ceil(size / 2**level) for size in shape) for level in range(levels + 1)]
    patch_layers = [_build_patch_layer(grid, 1, device) for grid in grids]
    strided_layers = [_build_patch_layer(grid, 2, device) for grid in grids[:-1]]
    upsampling_layers = [
        _build_upsampling_layer(coarse, fine, device) for fine, coarse in itertools.pairwise(grids)
    ]

    def compute_output(*values: Tensor) -> Tensor:
        weights = (weight[0] for weight in values[::2])
        norms = iter(values[1::2])
        x = latent
        skips = []
        for level in range(levels):
            skips.append(_normalize_and_activate(x @ next(weights).T, norms))
            x = _convolve_patches(x, strided_layers[level], next(weights))
            x = _normalize_and_activate(x, norms)
            x = _convolve_patches(x, patch_layers[level + 1], next(weights))
            x = _normalize_and_activate(x, norms)
        for level in reversed(range(levels)):
            # One convolution of the concatenated skip and upsampled channels, as a sum of two.
            weight = next(weights).unflatten(1, (tap_count, -1))
            skip_weight, coarse_weight = weight.split([SKIP_CHANNELS, channels], 2)
            tap_outputs = (x @ coarse_weight.permute(2, 1, 0).flatten(1)).reshape(-1, channels)
            x = upsampling_layers[level](tap_outputs)
            x = x + _convolve_patches(skips[level], patch_layers[level], skip_weight.flatten(1))
            x = _normalize_and_activate(x, norms)
            x = _normalize_and_activate(x @ next(weights).T, norms)
        gain, bias = next(norms)
        return (gain * (x @ next(weights).T) + bias).reshape(*shape, output_count)

    network = TorchNetwork(compute_output, parameters, hardware)
    network.nbytes = max(network.nbytes, BYTES_PER_ACTIVATION * channels * math.prod(shape))
    return network
