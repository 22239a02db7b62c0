"""The ConvDecoder in PyTorch, for devices other than the CPU."""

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


def _compute_nearest_coordinates(source_size: int, target_size: int) -> ndarray:
    """Return nearest-neighbor indices, computed in single precision as in `torch.nn.Upsample`."""
    ratio = np.float32(source_size / target_size)
    return np.floor(np.arange(target_size, dtype=np.float32) * ratio)


def build_torch_conv_decoder(
    latent: ndarray,
    block_shapes: Sequence[Shape],
    filter_size: int,
    parameters: Sequence[ndarray],
    hardware: Hardware,
) -> TorchNetwork:
    """Return a ConvDecoder on `hardware.device`.

    `latent` and `parameters` are those of `ConvDecoder.draw_initial_values`, and `block_shapes` is
    the spatial shape after each block.
    """
    device = hardware.device
    filter_shape = (filter_size,) * len(block_shapes[0])
    latent_rows = torch.tensor(latent, device=device).flatten(0, -2)
    upsamplers = []
    for source, target in pairwise([latent.shape[:-1], *block_shapes]):
        matrix = build_interpolation_matrix(source, target, _compute_nearest_coordinates)
        upsamplers.append(SparseLayer(matrix, device))

    def compute_output(taps: Tensor, head: Tensor, norms: Tensor) -> Tensor:
        x = latent_rows
        kernels = taps.unflatten(0, (len(block_shapes), *filter_shape))
        blocks = zip(block_shapes, kernels, upsamplers, norms.unflatten(0, (-1, 2)), strict=True)
        for shape, kernel, upsample, norm in blocks:
            x = apply_convolution(upsample(x), shape, kernel.movedim((-2, -1), (0, 1)))
            x = apply_batch_norm(x.relu(), *norm)
        return (x @ head[0].T).unflatten(0, block_shapes[-1])

    return TorchNetwork(compute_output, parameters, hardware)
