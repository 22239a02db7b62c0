"""The size, layout and position of the images of a scan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy import ndarray

CONTRAST_AXES = ("echoes", "sets")
"""The frame axes along which the contrast changes. They follow the other frame axes."""
ANATOMICAL_DIRECTIONS = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))
"""The negative and the positive direction of each axis of RAS coordinates."""


@dataclass(frozen=True, eq=False)
class Geometry:
    """How the slices of k-space become output images.

    Attributes
    ----------
    interpolated_shape : (int, int), optional
        The size to which k-space is zero-padded before the last Fourier transform.
    image_shape : (int, int), optional
        The size to which images are then center-cropped.
    frame_axes : mapping
        The name and length of each axis that precedes the slices, such as {"echoes": 3}.
    voxel_size : (float, float, float), optional
        Millimeters between rows, columns and slices.
    affine : ndarray, shape (4, 4), optional
        Maps (row, column, slice, 1) of the output to RAS coordinates in millimeters.
    orientation_note : str
        Why there is no `affine`.
    """

    interpolated_shape: tuple[int, ...] | None = None
    image_shape: tuple[int, ...] | None = None
    frame_axes: Mapping[str, int] = field(default_factory=dict)
    voxel_size: tuple[float, ...] | None = None
    affine: ndarray | None = None
    orientation_note: str = "not stated"

    @property
    def frame_count(self) -> int:
        """The number of images of each slice."""
        return math.prod(self.frame_axes.values())

    @property
    def contrast_count(self) -> int:
        """The number of frames along `CONTRAST_AXES`."""
        return math.prod(self.frame_axes.get(name, 1) for name in CONTRAST_AXES)

    def interpolate_kspace(self, kspace: ndarray) -> ndarray:
        """Zero-pad (coils, readout, phase) k-space to `interpolated_shape`."""
        return pad_kspace(kspace, self.interpolated_shape or (), axes=(1, 2))

    def crop_images(self, images: ndarray) -> ndarray:
        """Crop the last two axes to `image_shape`."""
        if self.image_shape is None:
            return images
        rows, columns = map(get_crop_slice, images.shape[-2:], self.image_shape, strict=True)
        return images[..., rows, columns]

    def remove_interpolation(self, grid_shape: tuple[int, ...]) -> Self:
        """Return the geometry of one frame that keeps the field of view on the k-space grid."""
        if self.interpolated_shape is None or self.image_shape is None:
            return type(self)(image_shape=self.image_shape)
        sizes = np.multiply(self.image_shape, grid_shape) / self.interpolated_shape
        return type(self)(image_shape=tuple(round(size) for size in sizes))

    def describe_images(self, grid_shape: tuple[int, ...]) -> str:
        """Return one line of text, given the (readout, phase) size of k-space."""
        full_shape = self.interpolated_shape or grid_shape
        image_shape = self.image_shape or full_shape
        parts = [f"images of {_format_sizes(image_shape)}"]
        if full_shape != grid_shape:
            parts.append(f"grid interpolated to {_format_sizes(full_shape)}")
        parts += [f"{size} {name}" for name, size in self.frame_axes.items()]
        if self.voxel_size:
            parts.append(f"voxels of {_format_sizes(self.voxel_size)} mm")
        if self.affine is None:
            parts.append(f"orientation {self.orientation_note}")
        else:
            directions = ", ".join(_name_direction(step) for step in self.affine[:3, :3].T)
            parts.append(f"row, column and slice indices increase toward {directions}")
        return "; ".join(parts)


def get_crop_slice(size: int, cropped_size: int) -> slice:
    """Return the central `cropped_size` of `size` indices, with the rounding of fastMRI."""
    start = max(size - cropped_size, 0) // 2
    return slice(start, start + cropped_size)


def pad_kspace(kspace: ndarray, sizes: Sequence[int], axes: Sequence[int]) -> ndarray:
    """Zero-pad centered k-space to `sizes` along `axes`, and preserve the image's intensity."""
    widths = [(0, 0) for _ in kspace.shape]
    for axis, size in zip(axes, sizes, strict=False):
        leading = size // 2 - kspace.shape[axis] // 2
        widths[axis] = (leading, size - kspace.shape[axis] - leading)
    if not np.any(widths):
        return kspace
    padded = np.pad(kspace, widths)
    return padded * math.sqrt(padded.size / kspace.size)


def _format_sizes(sizes: Sequence[float]) -> str:
    return " by ".join(f"{size:.4g}" for size in sizes)


def _name_direction(step: ndarray) -> str:
    axis = int(np.abs(step).argmax())
    return ANATOMICAL_DIRECTIONS[axis][int(step[axis] > 0)]
