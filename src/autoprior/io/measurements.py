"""The measurement file: a NumPy archive of a problem's measurements, operator and noise model."""

import io
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..core import Noise, Operator, Problem
from ..core.arrays import get_dtype_bounds
from ..errors import InputError
from ..operators import BUILTIN_OPERATORS
from .input_checks import check_size, translate_read_errors

FORMAT = "autoprior-measurements"
VERSION = 1
MAX_BYTES_PER_VALUE = 32
"""Converts the limit on a signal's values to one on the archive's uncompressed size."""


class OperatorSchema(NamedTuple):
    """The stored arguments of an operator. Each is a constructor keyword and an attribute."""

    scalars: tuple[str, ...] = ()
    """Numbers and shapes, stored in the JSON header."""
    arrays: tuple[str, ...] = ()
    """Stored as entries of the archive."""
    operands: tuple[str, ...] = ()
    """Nested operators. The entry names of their arrays get the prefix ``NAME.``."""


OPERATOR_SCHEMAS = {
    "Blur": OperatorSchema(scalars=("shape", "std", "channels")),
    "Circulant": OperatorSchema(scalars=("shape", "channels"), arrays=("signs", "taps", "rows")),
    "Composition": OperatorSchema(operands=("outer", "inner")),
    "Downsample": OperatorSchema(scalars=("shape", "factor", "channels")),
    "Fourier": OperatorSchema(scalars=("coils",), arrays=("sampled",)),
    "Identity": OperatorSchema(scalars=("shape", "channels")),
    "Mask": OperatorSchema(scalars=("channels",), arrays=("known",)),
    "Matrix": OperatorSchema(scalars=("shape", "channels"), arrays=("matrix",)),
    "Sense": OperatorSchema(arrays=("sampled", "maps")),
    "Subset": OperatorSchema(arrays=("kept",), operands=("whole",)),
}
"""The schemas of format version 1. Users' files hold these names, so they must not change."""


def encode_measurements(problem: Problem, dtype: np.dtype) -> bytes:
    """Return the content of the measurement file for `problem`.

    Parameters
    ----------
    problem : Problem
        Its `bounds` are not stored.
    dtype : numpy.dtype
        The type of the original signal.

    Raises
    ------
    InputError
        If the operator is, or wraps, one that is not built in.
    """
    description, arrays = _encode_operator(problem.operator)
    header = {
        "format": FORMAT,
        "version": VERSION,
        **description,
        "noise": None if problem.noise is None else problem.noise.stored_record.values,
        "dtype": dtype.name,
    }
    buffer = io.BytesIO()
    np.savez(buffer, header=json.dumps(header, default=np.generic.item), y=problem.y, **arrays)
    return buffer.getvalue()


def read_measurements(path: Path) -> tuple[Problem, np.dtype]:
    """Read a measurement file.

    Returns
    -------
    problem : Problem
        Its `bounds` are the range of `dtype`, if that is an integer type.
    dtype : numpy.dtype
        The type of the original signal.

    Raises
    ------
    InputError
        If the file is corrupt, too large, or of another format or version.
    """
    with translate_read_errors(path, "measurements"):
        arrays = _read_archive(path)
        try:
            header = json.loads(str(arrays["header"]))
            if (header["format"], header["version"]) != (FORMAT, VERSION):
                raise ValueError(
                    f"expected {FORMAT} version {VERSION},"
                    f" got {header['format']} version {header['version']}"
                )
            operator = _decode_operator(header, arrays, path)
            noise = None if header["noise"] is None else Noise(**header["noise"])
            dtype = np.dtype(header["dtype"])
            y = arrays["y"]
        except (KeyError, TypeError) as error:
            raise ValueError(f"`autoprior degrade` did not write it (no valid {error})") from None
    return Problem(operator, y, noise, get_dtype_bounds(dtype)), dtype


def _read_archive(path: Path) -> dict[str, ndarray]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        assert archive.zip
        byte_count = sum(entry.file_size for entry in archive.zip.infolist())
        check_size(path, byte_count // MAX_BYTES_PER_VALUE)
        return dict(archive)


def _encode_operator(operator: Operator, prefix: str = "") -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the header's description of `operator`, and its arrays by entry name."""
    name = type(operator).__name__
    if BUILTIN_OPERATORS.get(name) is not type(operator):
        raise InputError(
            f"a measurement file cannot store the custom operator {name};"
            f" it supports {', '.join(OPERATOR_SCHEMAS)}"
        )
    schema = OPERATOR_SCHEMAS[name]
    arguments = {key: getattr(operator, key) for key in schema.scalars}
    arrays = {prefix + key: getattr(operator, key) for key in schema.arrays}
    for key in schema.operands:
        arguments[key], operand_arrays = _encode_operator(getattr(operator, key), f"{prefix}{key}.")
        arrays |= operand_arrays
    return {"operator": name, "arguments": arguments}, arrays


def _decode_operator(
    description: dict[str, Any], arrays: dict[str, ndarray], path: Path, prefix: str = ""
) -> Operator:
    name = description["operator"]
    schema = OPERATOR_SCHEMAS[name]
    stored = description["arguments"]
    arguments = {key: stored[key] for key in schema.scalars}
    # A constructor may allocate in proportion to `shape`, so its size is checked first.
    check_size(path, math.prod(map(int, arguments.get("shape", ()))))
    arguments |= {key: arrays[prefix + key] for key in schema.arrays}
    for key in schema.operands:
        arguments[key] = _decode_operator(stored[key], arrays, path, f"{prefix}{key}.")
    operator = BUILTIN_OPERATORS[name](**arguments)
    check_size(path, math.prod(operator.signal_shape))
    return operator
