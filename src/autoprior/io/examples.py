"""Lists the input files in directories, and reads a collection of clean examples."""

import math
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..core.arrays import Kind, SignalLayout
from ..errors import InputError
from .input_checks import check_size, translate_read_errors
from .numpy_files import read_array
from .signals import SUFFIXES, read_source
from .tables.reading import Dialect

_IGNORED_PREFIXES = (".", "~$")
"""Hidden files, and Excel's lock files."""


def list_input_files(paths: Sequence[Path], suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    """Return `paths`, with each directory replaced by its files that have one of `suffixes`.

    Raises
    ------
    InputError
        If a directory has no such file.
    """
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        entries = [
            entry
            for entry in sorted(path.iterdir())
            if entry.suffix.lower() in suffixes
            and entry.is_file()
            and not entry.name.startswith(_IGNORED_PREFIXES)
        ]
        if not entries:
            raise InputError(f"the directory {path} has no files of {', '.join(sorted(suffixes))}")
        files += entries
    return files


def _read_archive_array(path: Path, name: str | None) -> ndarray:
    """Return the array `name` of a `.npz` file: by default "train", or the only one."""
    with translate_read_errors(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        name = name or (next(iter(members)) if len(members) == 1 else "train")
        if name not in members:
            raise InputError(f"{path} holds {', '.join(members)}; say which with --variable NAME")
        with archive.open(members[name]) as stream:
            if np.lib.format.read_magic(stream) == (1, 0):
                shape, _, _ = np.lib.format.read_array_header_1_0(stream)
            else:
                shape, _, _ = np.lib.format.read_array_header_2_0(stream)
            check_size(path, math.prod(shape), quantity=f"values in {name}")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)


def read_examples(
    paths: Sequence[Path], kind: Kind | None, dialect: Dialect, stacked: bool = True
) -> tuple[list[ndarray], Kind]:
    """Return the examples, each with a last axis of channels, and their kind.

    Parameters
    ----------
    paths : sequence of Path
        Files or directories.
    kind : {"series", "image"}, optional
        By default, inferred from the files.
    dialect : Dialect
    stacked : bool
        Whether the first axis of a single `.npy` or `.npz` file indexes its examples.

    Raises
    ------
    InputError
        If the files mix series and images, have nodata pixels, or together exceed the limit.
    """
    suffix = paths[0].suffix.lower()
    if stacked and len(paths) == 1 and suffix in (".npy", ".npz"):
        if suffix == ".npy":
            array = np.atleast_2d(read_array(paths[0]))
        else:
            array = np.atleast_2d(_read_archive_array(paths[0], dialect.variable))
        kind = kind or ("series" if array.ndim == 2 else "image")
        return [SignalLayout.from_data(example, kind).values for example in array], kind
    examples: list[ndarray] = []
    kinds = set()
    value_count = 0
    for path in list_input_files(paths):
        source = read_source(path, kind, dialect)
        source.check_no_nodata(path)
        value_count += sum(frame.size for frame in source.frames)
        check_size(path, value_count, quantity="values together with the examples before it")
        examples += source.frames
        kinds.add(source.kind)
    if len(kinds) > 1:
        raise InputError("the examples must all be series or all images")
    return examples, kinds.pop()
