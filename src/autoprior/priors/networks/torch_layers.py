"""PyTorch layers on (positions, channels) tensors, with resampling as a sparse matrix product.

PyTorch's own upsampling is slow on a batch of one, and on a GPU its gradient is nondeterministic.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy import ndarray
from scipy import sparse
from torch import Tensor

from ...core import Shape

NORM_EPSILON = 1e-5
"""Added to the variance in a batch norm, as in the compiled decoders."""


class _CsrMatrix(NamedTuple):
    columns: Tensor
    row_starts: Tensor
    values: Tensor


def _convert_to_csr(matrix: Any, device: str) -> _CsrMatrix:
    csr = sparse.csr_array(matrix)
    return _CsrMatrix(
        columns=torch.tensor(csr.indices.astype(int), device=device),
        row_starts=torch.tensor(csr.indptr[:-1].astype(int), device=device),
        values=torch.tensor(csr.data.astype(np.float32), device=device),
    )


def _multiply_csr(matrix: _CsrMatrix, rows: Tensor) -> Tensor:
    """Return ``matrix @ rows`` by `embedding_bag`, which is much faster than `torch.sparse`."""
    columns, row_starts, values = matrix
    return F.embedding_bag(
        columns, rows.contiguous(), row_starts, mode="sum", per_sample_weights=values
    )


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, matrix: _CsrMatrix, transposed: _CsrMatrix) -> Tensor:
        context.transposed = transposed
        return _multiply_csr(matrix, rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple:
        return _multiply_csr(context.transposed, gradient), None, None


class SparseLayer:
    """The differentiable map ``rows -> matrix @ rows``, for a fixed SciPy sparse `matrix`."""

    def __init__(self, matrix: Any, device: str) -> None:
        self._matrix = _convert_to_csr(matrix, device)
        self._transposed = _convert_to_csr(matrix.T, device)

    def __call__(self, rows: Tensor) -> Tensor:
        return _SparseProduct.apply(rows, self._matrix, self._transposed)


def build_interpolation_matrix(
    source: Shape, target: Shape, compute_coordinates: Callable[[int, int], ndarray]
) -> Any:
    """Return the sparse (target positions, source positions) matrix of linear interpolation.

    ``compute_coordinates(source_size, target_size)`` returns the position of each target sample of
    one axis, in units of source samples.
    """
    axis_matrices = []
    for source_size, target_size in zip(source, target, strict=True):
        coordinates = np.clip(compute_coordinates(source_size, target_size), 0, source_size - 1)
        lower = coordinates.astype(int)
        upper = np.minimum(lower + 1, source_size - 1)
        fraction = (coordinates - lower)[:, None]
        identity = sparse.eye_array(source_size, format="csr")
        axis_matrices.append(identity[lower] * (1 - fraction) + identity[upper] * fraction)
    return reduce(sparse.kron, axis_matrices)


def apply_convolution(rows: Tensor, shape: Shape, kernel: Tensor, groups: int = 1) -> Tensor:
    """Return the zero-padded convolution of `rows`, whose positions form a grid of `shape`.

    `kernel` has shape (outputs, inputs / groups, *taps). A series is treated as an image of one
    row, which keeps the channels-last memory format.
    """
    image = rows.reshape(1, -1, shape[-1], rows.shape[1]).movedim(-1, 1)
    kernel = kernel.reshape(*kernel.shape[:2], -1, kernel.shape[-1])
    height, width = kernel.shape[2:]
    image = F.conv2d(image, kernel, padding=(height // 2, width // 2), groups=groups)
    # An even filter size gives one extra sample, which is dropped from the start of the axis.
    return image[0, :, 1 - height % 2 :, 1 - width % 2 :].movedim(0, -1).flatten(0, 1)


def apply_batch_norm(rows: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    """Return `rows` standardized over its positions, times `gain`, plus `bias`."""
    return torch.batch_norm(
        rows,
        gain,
        bias,
        running_mean=None,
        running_var=None,
        training=True,
        momentum=0,
        eps=NORM_EPSILON,
        cudnn_enabled=False,
    )
