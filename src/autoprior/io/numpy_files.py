"""Reads and writes `.npy` files, without unpickling."""

import io
from pathlib import Path

import numpy as np
from numpy import ndarray

from .input_checks import check_size, translate_read_errors


def read_array(path: Path, max_values: int | None = None) -> ndarray:
    """Return the array in a `.npy` file, in native byte order.

    Raises
    ------
    InputError
        If the file is truncated, holds Python objects, or has more than `max_values` values
        (by default, `MAX_VALUES`).
    """
    with translate_read_errors(path, "a NumPy array of numbers"):
        mapped = np.lib.format.open_memmap(path, "r")
    check_size(path, mapped.size, max_values)
    return np.array(mapped, mapped.dtype.newbyteorder("="))


def encode_array(array: ndarray) -> bytes:
    """Return the content of a `.npy` file that holds `array`."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()
