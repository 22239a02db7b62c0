"""Reads a file of any supported format as a `Source`, which writes new values in its format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray

from ..core.arrays import Kind, SignalLayout, to_numpy
from ..errors import InputError
from ..runtime.atomic_write import check_suffix
from .image_source import ImageSource
from .images import formats
from .metadata_messages import describe_metadata
from .numpy_files import read_array
from .source import ArraySource, FrameProperties, Source, export_series
from .tables import export
from .tables.reading import Dialect, read_table
from .tables.table import Table

if TYPE_CHECKING:
    from .matlab import MatlabVariable
    from .sound import WavFile

TABLES = {
    *export.TEXT_SUFFIXES,
    *export.NATIVE_TEXT_SUFFIXES,
    *export.EXCEL_SUFFIXES,
    *export.PARQUET_SUFFIXES,
}
SUFFIXES = {".npy", ".mat", ".wav", *formats.SUFFIXES, *TABLES}


@dataclass(frozen=True, eq=False)
class MatlabSource(Source):
    """One variable of a MATLAB file, whose other variables are kept in a `.mat` output."""

    file: MatlabVariable
    array: ArraySource

    @property
    def frames(self) -> Sequence[ndarray]:
        """The variable, as one frame."""
        return self.array.frames

    def check_output(self, path: Path) -> None:
        """Raise `InputError` if the format of `path` cannot hold the variable."""
        self.array.check_output(path)

    def check_converted_output(self, path: Path, dtype: np.dtype) -> None:
        """Raise `InputError` if the format of `path` cannot hold the variable as `dtype`."""
        self.array.check_converted_output(path, dtype)

    def encode(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> bytes:
        """Return the content of `path`, with `frames` in place of the variable."""
        if path.suffix.lower() == ".mat":
            return self.file.encode(self.array.stack_frames(frames))
        return self.array.encode(path, frames)

    def describe_output(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> list[str]:
        """Return a message that says whether the other variables are copied."""
        labels = [f"variable {name}" for name in self.file.other_names]
        return describe_metadata(labels, set(labels if path.suffix.lower() == ".mat" else ()), path)


@dataclass(frozen=True, eq=False)
class SoundSource(Source):
    """The samples of a WAV file."""

    file: WavFile

    @property
    def frames(self) -> Sequence[ndarray]:
        """The samples, as one frame of shape (time, channels)."""
        return [self.file.values]

    def check_output(self, path: Path) -> None:
        """Raise `InputError` if the format of `path` cannot hold the samples."""
        check_suffix(path, {".npy", ".mat", ".wav", *export.EXPORT_SUFFIXES})
        export.check_output_shape(path, self.file.values.shape)

    def encode(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> bytes:
        """Return the content of `path`, with `frames` in place of the samples."""
        if path.suffix.lower() == ".wav":
            return self.file.encode(frames[0])
        return ArraySource(self.frames).encode(path, frames)

    def list_frame_properties(self) -> list[FrameProperties]:
        """Return the range of the file's bit depth."""
        return [FrameProperties(self.file.bounds)]

    def describe_output(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> list[str]:
        """Return messages that name the chunks that are copied, and those that are not."""
        is_wav = path.suffix.lower() == ".wav"
        kept_labels = self.file.list_kept_labels(frames[0]) if is_wav else set()
        return describe_metadata(self.file.list_labels(), kept_labels, path)


@dataclass(frozen=True, eq=False)
class TableSource(Source):
    """The numeric columns of a table. `suffix` is that of its file."""

    table: Table
    suffix: str

    @property
    def frames(self) -> Sequence[ndarray]:
        """The numeric columns, as one frame of shape (rows, columns)."""
        return [self.table.values]

    @property
    def names(self) -> list[str]:
        """The name of each numeric column."""
        return self.table.names

    def check_output(self, path: Path) -> None:
        """Raise `InputError` if the format of `path` cannot hold the table."""
        suffixes = {".npy", ".mat", self.suffix, *export.EXPORT_SUFFIXES}
        if self.suffix == ".xlsm":  # Excel refuses a workbook with macros that is named .xlsx.
            suffixes.remove(".xlsx")
        check_suffix(path, suffixes)
        self.table.check_output(path)

    def describe_output(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> list[str]:
        """Return messages that name what `path` omits or alters."""
        return self.table.describe_output(path)

    def encode(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> bytes:
        """Return the content of `path`, with new values in the `recovered` cells."""
        (values,) = frames
        if path.suffix.lower() not in TABLES:
            return ArraySource(self.frames).encode(path, frames)
        if values.shape != self.table.values.shape:
            return export_series(path, values, self.names)
        if recovered is None:
            recovered = [np.isfinite(values) & (values != self.table.values)]
        return self.table.encode(values, np.reshape(recovered, values.shape), path)


def read_source(path: Path, kind: Kind | None = None, dialect: Dialect | None = None) -> Source:
    """Read the file at `path`, in the format that its suffix names.

    Parameters
    ----------
    path : Path
        File with one of `SUFFIXES`.
    kind : {"series", "image"}, optional
        Required kind of signal. By default, a matrix is classified by its shape.
    dialect : Dialect, optional
        The user's options for tables and arrays.

    Raises
    ------
    InputError
        If the file is corrupt, exceeds a limit, or does not hold a signal of `kind`.
    """
    check_suffix(path, SUFFIXES)
    suffix = path.suffix.lower()
    dialect = dialect or Dialect()
    source: Source
    if suffix == ".npy":
        source = _build_array_source(read_array(path), kind, dialect.stacked)
    elif suffix == ".mat":
        from .matlab import read_matlab_variable  # SciPy and h5py are slow to import.

        file = read_matlab_variable(path, dialect.variable, kind)
        source = MatlabSource(file, _build_array_source(file.values, kind, allow_batch=False))
    elif suffix == ".wav":
        from .sound import read_wav  # Loads libsndfile.

        source = SoundSource(read_wav(path))
    elif suffix in TABLES:
        source = TableSource(read_table(path, dialect), suffix)
    else:
        source = ImageSource(formats.read_image_file(path))
    if kind not in (None, source.kind):
        content = "an image" if kind == "series" else "a series"
        raise InputError(f"{path} holds {content}, which this command cannot use")
    return source


def _build_array_source(array: ndarray, kind: Kind | None, allow_batch: bool) -> ArraySource:
    """With `allow_batch`, (N, H, W) is a batch of images unless W could be a channel count."""
    is_batch = array.ndim == 4 or (array.ndim == 3 and array.shape[2] > 4)
    if allow_batch and is_batch and kind != "series":
        frames = [SignalLayout.from_data(image, "image").values for image in to_numpy(array)]
        return ArraySource(frames, (len(frames),), keeps_channel_axis=array.ndim == 4)
    layout = SignalLayout.from_data(array, kind)
    return ArraySource([layout.values], keeps_channel_axis=not layout.added_axis)


def read_mask(path: Path) -> ndarray:
    """Return the brightness of a mask, with shape (height, width, channels).

    Transparent pixels are black.
    """
    source = read_source(path, "image")
    if len(source.frames) > 1:
        raise InputError(f"the mask {path} must be one image, not a stack")
    return source.get_brightness() if isinstance(source, ImageSource) else source.frames[0]
