"""Checks that all readers share: the size limit, and errors from corrupt files."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

MAX_VALUES = 2**28
"""Limit for one input: a million rows of 268 columns, or 89 megapixels in colour."""
DECODING_ERRORS = (
    ValueError,
    OSError,
    EOFError,
    RuntimeError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)
"""Exception types that libraries raise for a corrupt or truncated file."""


def check_size(
    path: Path, count: int, max_count: int | None = None, quantity: str = "values"
) -> None:
    """Raise `InputError` if `count` exceeds `max_count`.

    Parameters
    ----------
    path : Path
        File that the message names.
    count : int
        Size of the input, read from its header before any data is decoded.
    max_count : int, optional
        Limit on `count`. The default is `MAX_VALUES`.
    quantity : str
        What `count` counts, as a plural noun phrase.
    """
    max_count = max_count or MAX_VALUES
    if count > max_count:
        raise InputError(f"{path} has {count:,} {quantity}, and the limit is {max_count:,}")


@contextmanager
def translate_read_errors(
    path: Path, description: str, *error_types: type[Exception]
) -> Iterator[None]:
    """Convert `DECODING_ERRORS` and `error_types` to an `InputError` that names `path`.

    `description` is the expected content, with its article: "an image".
    """
    translated_types = DECODING_ERRORS + error_types
    try:
        yield
    except InputError, FileNotFoundError, PermissionError, IsADirectoryError:
        raise
    except translated_types as error:
        raise InputError(f"{path} cannot be read as {description}: {error}") from None
