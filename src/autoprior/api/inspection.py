"""Describes what is read from a file or an object, without fitting anything."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy import ndarray

from ..core.arrays import Kind, SignalLayout
from ..errors import InputError
from ..io import signals
from ..tables.overrides import SchemaOverrides
from ..tables.schema import TableSchema
from .files.options import FileSettings, ReadOptions
from .files.tables import convert_to_table
from .table_input import TableInput, describe_table, open_frame


@dataclass(frozen=True)
class SignalDescription:
    """What was read from an image, a stack, a scan or a measurement file.

    Attributes
    ----------
    kind : {"image", "scan", "measurements"}
    shape : tuple of int
        (frames, height, width, channels) of images, (slices, coils, readout, phase) of a scan, or
        the shape of the measured signal.
    dtype : numpy.dtype
    details : tuple of str
        Further lines, such as the range of the values.
    """

    kind: str
    shape: tuple[int, ...]
    dtype: np.dtype
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join([f"Kind: {self.kind}; type: {self.dtype}", *self.details])


def inspect(
    data: Any, *, kind: Kind | None = None, axes: str | None = None, **options: Unpack[ReadOptions]
) -> TableSchema | SignalDescription:
    """Return what is inferred about a file or an object. Nothing is fitted.

    `fill`, `denoise` and their `*_files` forms take the options from `time` on, and use the same
    schema. Column names are a list, or one string with commas between them.

    Parameters
    ----------
    data : str, Path, table or array
        Any input file, or any object that `fill` or `denoise` accepts.
    kind : {"series", "image"}, optional
        What a matrix is. By default, it is an image unless it is long and narrow.
    axes : str, optional
        The axes of a scan, as for `mri_files`.
    variable, missing, encoding, decimal, date_format
        How a file is read. Only `missing` and `date_format` apply to an object.
    time : str or list of str, optional
        The columns that give each row's time. Empty means that rows are evenly spaced.
    by : str or list of str, optional
        The columns that separate the series. Empty means that there is one series.
    columns : str or list of str, optional
        The measurements. All other columns are passed through.
    ignore : str or list of str, optional
        Columns to pass through.
    timezone : str, optional
        The IANA zone, such as "Europe/Berlin", of times that have no UTC offset.
    column_type : mapping or str, optional
        "continuous", "circular", "cumulative", "categorical" or "zero-inflated", by column name.
        A string has the form "wd=circular,kwh=cumulative".
    bounds : mapping or str, optional
        (lower, upper) in a column's units, by name, with None for no limit. A string has the form
        "rain=0:,rh=0:100".

    Returns
    -------
    TableSchema or SignalDescription
        A schema for a table or series. `print` shows either as `autoprior inspect` does.

    Raises
    ------
    InputError
        If `data` cannot be read, is ambiguous, or an option is invalid.
    """
    if isinstance(data, str | os.PathLike):
        return _inspect_file(
            Path(data), kind, axes, FileSettings.from_options(options, ReadOptions)
        )
    remaining: dict[str, Any] = dict(options)
    overrides = SchemaOverrides.pop_from(remaining)
    missing = remaining.pop("missing", None)
    date_format = remaining.pop("date_format", None)
    if remaining:
        raise InputError(f"{', '.join(remaining)} cannot be given for data in memory")
    if kind == "image" or open_frame(data) is None:
        layout = SignalLayout.from_data(data, kind)
        if layout.values.ndim > 2:
            overrides.check_unused("an image")
            return _describe_images([layout.values])
    table = TableInput(data, missing, overrides, date_format=date_format).table
    return describe_table(table, overrides)


def _inspect_file(
    path: Path, kind: Kind | None, axes: str | None, settings: FileSettings
) -> TableSchema | SignalDescription:
    dialect = settings.dialect
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return _describe_measurements(path)
    if suffix in (".npy", ".mat"):  # Either may hold real signals or complex k-space.
        try:
            source = signals.read_source(path, kind, dialect)
        except InputError as signal_error:
            try:
                return _describe_scan(path, dialect.variable, axes)
            except InputError as scan_error:
                raise InputError(f"{signal_error}; as a scan: {scan_error}") from None
    elif suffix in signals.SUFFIXES:
        source = signals.read_source(path, kind, dialect)
    else:
        return _describe_scan(path, dialect.variable, axes)
    if source.kind == "series":
        return describe_table(convert_to_table(source, dialect), dialect.overrides)
    dialect.overrides.check_unused(f"the image {path}")
    details = source.describe_output(path, source.frames)
    details = [line.replace(f"Copied to {path.name}", "Metadata") for line in details]
    if nodata_count := source.count_nodata():
        details.append(f"Nodata values: {nodata_count:,}")
    return _describe_images(source.frames, details)


def _describe_images(frames: Sequence[ndarray], details: Sequence[str] = ()) -> SignalDescription:
    height, width, channel_count = frames[0].shape
    lines = [f"Frames: {len(frames)}; height: {height}; width: {width}; channels: {channel_count}"]
    ranges = []
    invalid_count = 0
    for frame in frames:
        finite = frame[np.isfinite(frame)]
        invalid_count += frame.size - finite.size
        ranges += [float(finite.min()), float(finite.max())] if finite.size else []
    if ranges:
        lines.append(f"Values: {min(ranges):.6g} to {max(ranges):.6g}")
    if invalid_count:
        lines.append(f"NaN or infinite values: {invalid_count:,}")
    shape = (len(frames), height, width, channel_count)
    return SignalDescription("image", shape, frames[0].dtype, (*lines, *details))


def _describe_scan(path: Path, variable: str | None, axes: str | None) -> SignalDescription:
    from ..io.arrays import SUFFIXES  # h5py is slow to import.
    from ..io.mri.reading import MRD_SUFFIX, Hints, read_scan
    from ..runtime.atomic_write import check_suffix

    check_suffix(path, {".npz", MRD_SUFFIX, *SUFFIXES, *signals.SUFFIXES})
    scan = read_scan(path, Hints(variable, axes))
    return SignalDescription(
        "scan", scan.kspace.shape, scan.kspace.dtype, tuple(scan.describe_acquisition())
    )


def _describe_measurements(path: Path) -> SignalDescription:
    from ..io.measurements import read_measurements

    problem, dtype = read_measurements(path)
    shape = problem.operator.signal_shape
    details = [
        f"Operator: {type(problem.operator).__name__}; signal shape: {shape};"
        f" measurement shape: {problem.y.shape}"
    ]
    if problem.noise:
        details.append(f"Noise: standard deviation {problem.noise.std:.3g}")
    return SignalDescription("measurements", shape, dtype, tuple(details))
