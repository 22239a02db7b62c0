"""Cuts a user's clean examples into normalized patches of one shape."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy import ndarray

from ...core import Shape
from ...core.arrays import Kind, build_layouts, get_dtype_bounds
from ...errors import InputError
from .examples import get_white_level

MAX_UNCUT_SIZE = {1: 512, 2: 64}
"""By number of axes: examples up to this size are learnt whole."""
DEFAULT_PATCH_SIZE = {1: 128, 2: 32}
MAX_PATCH_SIZE = {1: 2048, 2: 256}
MAX_CHANNELS = 64
MAX_QUANTIZATION_STEPS = 255
"""Likelihoods are measured at a resolution of at most this many steps over the examples' range."""


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Disjoint patches of clean examples.

    Attributes
    ----------
    patches : ndarray of float32, shape (count, *patch_shape, channels)
        Normalized values. Where possible a patch exceeds `crop_shape`, so that its crops vary.
    crop_shape : tuple of int
        The shape to learn, without the channel axis.
    offset, scale : ndarray of shape () or (channels,)
        A series is normalized as ``(x - offset) / scale``. For images they are 0 and 1.
    quantization_step : float
        The resolution of `patches`.
    """

    patches: ndarray
    crop_shape: Shape
    offset: ndarray
    scale: ndarray
    quantization_step: float

    @classmethod
    def from_signals(cls, examples: Any, kind: Kind | None = None, size: int | None = None) -> Self:
        """Cut `examples` for crops of `size` samples an axis, and drop the patches with gaps.

        Raises
        ------
        InputError
            If `size` or the channel count is out of range, or no usable patch remains.
        """
        signals = [layout.values for layout in build_layouts(examples, kind)]
        min_shape = np.min([signal.shape[:-1] for signal in signals], 0)
        ndim = len(min_shape)
        if (channel_count := signals[0].shape[-1]) > MAX_CHANNELS:
            raise InputError(f"examples must have <= {MAX_CHANNELS} channels, got {channel_count}")
        crop_size = _choose_crop_size(size, min_shape)
        patch_shape = np.minimum(min_shape, crop_size + crop_size // 4).tolist()
        white_levels = [
            get_white_level(get_dtype_bounds(signal.dtype)) if ndim == 2 else 1.0
            for signal in signals
        ]
        patches: ndarray = np.array(
            [
                patch / white_level
                for signal, white_level in zip(signals, white_levels, strict=True)
                for patch in _cut_patches(signal, patch_shape)
            ],
            np.float32 if ndim == 2 else np.float64,
        )
        patches = patches[np.isfinite(patches).reshape(len(patches), -1).all(1)]
        if not patches.size or not np.ptp(patches.reshape(-1, channel_count), 0).any():
            raise InputError(
                f"examples must vary, and have patches of shape {tuple(patch_shape)} without gaps"
            )

        offset = np.zeros(())
        scale = np.ones(())
        if ndim == 1:
            offset = patches.min((0, 1))
            scale = np.ptp(patches, (0, 1))
            scale[scale == 0] = 1
            patches = ((patches - offset) / scale).astype(np.float32)
        quantization_step = float(np.ptp(patches)) / MAX_QUANTIZATION_STEPS
        if min(white_levels) > 1:
            quantization_step = max(quantization_step, 1 / min(white_levels))
        crop_shape = tuple(np.minimum(min_shape, crop_size).tolist())
        return cls(patches, crop_shape, offset, scale, quantization_step)

    def sample_crops(self, indices: ndarray, shape: Shape, rng: np.random.Generator) -> ndarray:
        """Return a random crop of each indexed patch, as (len(indices), *shape, channels)."""
        axes = tuple(range(1, 1 + len(shape)))
        windows = np.lib.stride_tricks.sliding_window_view(self.patches, shape, axes)
        corners = [rng.integers(windows.shape[axis], size=len(indices)) for axis in axes]
        return np.ascontiguousarray(np.moveaxis(windows[(indices, *corners)], 1, -1))


def _choose_crop_size(size: int | None, min_shape: ndarray) -> int:
    ndim = len(min_shape)
    if size is None:
        is_small = min_shape.max() <= MAX_UNCUT_SIZE[ndim]
        return MAX_UNCUT_SIZE[ndim] if is_small else DEFAULT_PATCH_SIZE[ndim]
    if not isinstance(size, Integral) or not 2 <= size <= MAX_PATCH_SIZE[ndim]:
        raise InputError(f"size must be an integer from 2 to {MAX_PATCH_SIZE[ndim]}, got {size!r}")
    return int(size)


def _cut_patches(signal: ndarray, patch_shape: Sequence[int]) -> list[ndarray]:
    spans = [
        [slice(start, start + size) for start in range(0, length - size + 1, size)]
        for length, size in zip(signal.shape[:-1], patch_shape, strict=True)
    ]
    return [signal[window] for window in itertools.product(*spans)]
