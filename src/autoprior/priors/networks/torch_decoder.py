"""The Deep Decoder in PyTorch, for devices other than the CPU."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...core import Hardware, Shape
from .torch_layers import (
    SparseLayer,
    apply_batch_norm,
    apply_convolution,
    build_interpolation_matrix,
)
from .torch_network import TorchNetwork


def _compute_corner_aligned_coordinates(source_size: int, target_size: int) -> ndarray:
    return np.linspace(0, source_size - 1, target_size)


def build_torch_decoder(
    latent: ndarray,
    block_shapes: Sequence[Shape],
    taps: ndarray,
    parameters: Sequence[ndarray],
    hardware: Hardware,
) -> TorchNetwork:
    """Return a Deep Decoder on `hardware.device`.

    `latent` and `parameters` are those of `DeepDecoder.draw_initial_values`, `block_shapes` is the
    spatial shape after each block, and `taps` is the smoothing filter.
    """
    device = hardware.device
    channel_count = latent.shape[-1]
    shapes = [latent.shape[:-1], *block_shapes]
    latent_rows = torch.tensor(latent, device=device).flatten(0, -2)
    kernel = torch.tensor(taps, device=device).expand(channel_count, 1, *taps.shape).contiguous()
    upsamplers = []
    for source, target in pairwise(shapes):
        matrix = build_interpolation_matrix(source, target, _compute_corner_aligned_coordinates)
        upsamplers.append(SparseLayer(matrix, device))

    def compute_output(weights: Tensor, head: Tensor, norms: Tensor) -> Tensor:
        x = latent_rows
        blocks = zip(shapes[:-1], weights, upsamplers, norms.unflatten(0, (-1, 2)), strict=True)
        for shape, weight, upsample, norm in blocks:
            if taps.size > 1:
                x = apply_convolution(x, shape, kernel, groups=channel_count)
            x = apply_batch_norm(upsample(x @ weight.T).relu(), *norm)
        return (x @ head[0].T).unflatten(0, block_shapes[-1])

    return TorchNetwork(compute_output, parameters, hardware)
