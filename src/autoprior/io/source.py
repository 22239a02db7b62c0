"""The interface of an input file, and its implementation for plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy import ndarray

from ..core.arrays import Kind, get_dtype_bounds
from ..errors import InputError
from ..runtime.atomic_write import check_suffix
from .images import formats
from .images.raster import ImageFile, Raster
from .numpy_files import encode_array
from .tables import export


@dataclass(frozen=True, eq=False)
class FrameProperties:
    """What a file declares about the samples of one frame.

    Attributes
    ----------
    bounds : tuple of float, optional
        The range that the file's sample type can hold.
    nodata : ndarray, optional
        Boolean, shaped like the frame: the samples that are marked as missing.
    invalid : ndarray, optional
        Boolean, shaped like the frame: the samples that must not influence others, because they
        are nodata or fully transparent. `Source.encode` keeps them unless they were recovered.
    """

    bounds: tuple[float, float] | None = None
    nodata: ndarray | None = None
    invalid: ndarray | None = None


class Source(Protocol):
    """The signals of one file, and a writer that keeps the rest of that file."""

    @property
    def frames(self) -> Sequence[ndarray]:
        """One series of shape (time, channels), or images of shape (height, width, channels)."""

    @property
    def kind(self) -> Kind:
        """Whether the frames are series or images."""
        return "image" if self.frames[0].ndim == 3 else "series"

    @property
    def names(self) -> list[str]:
        """The name of each channel."""
        return [f"column {index + 1}" for index in range(self.frames[0].shape[-1])]

    def list_frame_properties(self) -> list[FrameProperties]:
        """Return what the file declares about the samples of each frame."""
        return [FrameProperties(get_dtype_bounds(frame.dtype)) for frame in self.frames]

    def count_nodata(self) -> int:
        """Return the number of samples that the file marks as missing."""
        masks = [properties.nodata for properties in self.list_frame_properties()]
        return sum(int(mask.sum()) for mask in masks if mask is not None)

    def check_no_nodata(self, path: Path) -> None:
        """Raise `InputError` if this file, at `path`, has nodata samples."""
        if nodata_count := self.count_nodata():
            raise InputError(f"{path} has {nodata_count:,} nodata values; inpaint it first")

    def check_output(self, path: Path) -> None:
        """Raise `InputError` if the format of `path` cannot hold the frames."""

    def check_converted_output(self, path: Path, dtype: np.dtype) -> None:
        """Raise `InputError` if `encode` cannot write frames of `dtype` to `path`."""
        self.check_output(path)

    def remove_metadata(self) -> Source:
        """Return a source with the same axes, for writing other quantities such as error maps."""
        return ArraySource(self.frames)

    def encode(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> bytes:
        """Return the content of `path`, with `frames` in place of `self.frames`.

        `recovered` has a boolean array for each frame, which is true for the samples that were
        imputed or inpainted. A table rewrites only those cells, or by default those that differ.
        """

    def describe_output(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> list[str]:
        """Return messages that name the metadata that `encode` copies to `path` or drops."""
        return []


@dataclass(frozen=True, eq=False)
class ArraySource(Source):
    """Frames without metadata, which can be written in any format of their kind.

    Attributes
    ----------
    frames : sequence of ndarray
        Signals of one shape, each with a last axis of channels.
    stack_shape : tuple of int
        Leading axes over which the output arranges the frames.
    keeps_channel_axis : bool
        Whether an array file gets a channel axis of length 1.
    """

    frames: Sequence[ndarray] = ()
    stack_shape: tuple[int, ...] = ()
    keeps_channel_axis: bool = False

    def check_output(self, path: Path) -> None:
        """Raise `InputError` if the format of `path` cannot hold the frames."""
        suffixes = formats.SUFFIXES if self.kind == "image" else export.EXPORT_SUFFIXES
        check_suffix(path, {".npy", ".mat", *suffixes})
        export.check_output_shape(path, self.frames[0].shape)
        if path.suffix.lower() in formats.SUFFIXES:
            shape = (*self.stack_shape, *self.frames[0].shape)
            pixels = np.broadcast_to(self.frames[0], shape)
            formats.check_image_output(ImageFile([Raster(pixels)]), path)

    def check_converted_output(self, path: Path, dtype: np.dtype) -> None:
        """Raise `InputError` if the format of `path` cannot hold frames of `dtype`."""
        frames = [np.broadcast_to(dtype.type(0), frame.shape) for frame in self.frames]
        replace(self, frames=frames).check_output(path)

    def remove_metadata(self) -> Source:
        """Return a source with the same stack axes."""
        return ArraySource(self.frames, self.stack_shape)

    def stack_frames(self, frames: Sequence[ndarray]) -> ndarray:
        """Return `frames` as one array with the axes of the input array."""
        values = np.reshape(frames, (*self.stack_shape, *frames[0].shape))
        return values[..., 0] if values.shape[-1] == 1 and not self.keeps_channel_axis else values

    def encode(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> bytes:
        """Return the content of `path`, in the format that its suffix names."""
        suffix = path.suffix.lower()
        if suffix == ".npy":
            return encode_array(self.stack_frames(frames))
        if suffix == ".mat":
            from .matlab import encode_matlab  # SciPy and h5py are slow to import.

            return encode_matlab({"x": self.stack_frames(frames)})
        if self.kind == "series":
            return export_series(path, frames[0], self.names)
        return formats.encode_pixels(
            np.reshape(frames, (*self.stack_shape, *frames[0].shape)), path
        )


def export_series(path: Path, values: ndarray, names: list[str]) -> bytes:
    """Return the content of the table file `path`, for `values` of shape (time, channels)."""
    import pandas as pd  # Slow to import.

    from .tables.conversion import export_frame

    return export_frame(pd.DataFrame(values, columns=names), path)
