"""A differentiable map between signals of any shape and overlapping patches of a flow's shape."""

import math

import numpy as np
import torch
from torch import Tensor

from ...core import Shape
from ...preprocessing.tiling import Tiling

PATCH_SIZE_PER_OVERLAP = 8


class PatchGrid:
    """Applies a `Tiling` to batches of tensors. A signal smaller than a patch is its corner.

    Parameters
    ----------
    shape, patch_shape : tuple of int
        The shapes of a signal and of a patch, with the channel axis.
    device : str

    Attributes
    ----------
    patch_count : int
        The number of patches in one signal.
    """

    def __init__(self, shape: Shape, patch_shape: Shape, device: str) -> None:
        self._shape = shape
        self._patch_shape = patch_shape
        self._padded_shape = tuple(np.maximum(shape, patch_shape).tolist())
        overlap = min(patch_shape[:-1]) // PATCH_SIZE_PER_OVERLAP
        tiling = Tiling.from_patch_size(self._padded_shape[:-1], patch_shape[:-1], overlap)
        windows = tiling.windows
        self.patch_count = len(windows)

        flat_indices = np.arange(math.prod(self._padded_shape)).reshape(self._padded_shape)
        indices = np.ravel([flat_indices[window] for window in windows])
        weights = np.ravel(
            [np.broadcast_to(tiling.compute_weights(window), patch_shape) for window in windows]
        )
        weights = weights / np.bincount(indices, weights)[indices]
        self._indices = torch.tensor(indices, device=device)
        self._weights = torch.tensor(weights, dtype=torch.float32, device=device)

    def extract_patches(self, x: Tensor) -> Tensor:
        """Map (batch, *shape) to (batch * patch_count, *patch_shape), padding by edge values."""
        sizes = zip(self._shape, self._padded_shape, strict=True)
        for axis, (size, padded_size) in enumerate(sizes, 1):
            x = x.index_select(axis, torch.arange(padded_size, device=x.device).clamp(max=size - 1))
        return x.flatten(1)[:, self._indices].reshape(-1, *self._patch_shape)

    def blend_patches(self, patches: Tensor) -> Tensor:
        """Map (batch * patch_count, *patch_shape) to (batch, *shape), by a weighted mean."""
        x = patches.reshape(-1, len(self._indices))
        if self.patch_count > 1:
            zeros = x.new_zeros(len(x), math.prod(self._padded_shape))
            x = zeros.index_add(1, self._indices, x * self._weights)
        return x.reshape(-1, *self._padded_shape)[(slice(None), *map(slice, self._shape))]
