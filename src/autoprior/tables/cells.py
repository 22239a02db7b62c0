"""Text cells: normalization, missing-value tokens, and sampling of Arrow string columns."""

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

type TextColumn = Any
"""An Arrow array or chunked array of strings, without nulls."""

SAMPLE_SIZE = 400
"""Number of rows from which a column's type and format are inferred."""
CHUNK_SIZE = 2**15
"""Number of cells converted at once, which bounds the size of temporary arrays."""

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!")
_NULL_WORDS = ("", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "<na>", "missing", "?", ".")
_STATUS_WORDS = ("unavailable", "unknown", "no data", "nodata")
_STATISTICAL_SYMBOLS = ("..", "...", ":")
"""The World Bank, the OECD and Eurostat write these for "not available"."""
_INFINITIES = ("inf", "-inf", "+inf", "infinity", "-infinity")
_DASHES = [dash * count for dash in "-\N{EN DASH}\N{EM DASH}" for count in range(1, 9)]
MISSING_TOKENS = frozenset(
    [
        *_NULL_WORDS,
        *_STATUS_WORDS,
        *_STATISTICAL_SYMBOLS,
        *_INFINITIES,
        *SPREADSHEET_ERRORS,
        *_DASHES,
        "-.-",
        "--.-",
        "--,-",
    ]
)
"""Normalized, lowercase cell texts that always denote a missing value."""


def normalize_cell(cell: str) -> str:
    """Return `cell` in Unicode NFKC form, with ASCII minus signs and no outer whitespace."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()


def is_missing_token(cell: str) -> bool:
    """Return whether `cell` is one of `MISSING_TOKENS`."""
    return normalize_cell(cell).lower() in MISSING_TOKENS


def iterate_chunks(count: int, chunk_size: int = CHUNK_SIZE) -> Iterator[slice]:
    """Yield consecutive slices of at most `chunk_size` items that cover `range(count)`."""
    for start in range(0, count, chunk_size):
        yield slice(start, min(start + chunk_size, count))


def sample_indices(count: int, sample_size: int = SAMPLE_SIZE) -> ndarray:
    """Return at most `sample_size` evenly spaced indices below `count`."""
    return np.arange(0, count, 1 + count // sample_size)


def sample_cells(column: TextColumn, sample_size: int = SAMPLE_SIZE) -> list[str]:
    """Return at most `sample_size` evenly spaced cells of `column`."""
    return [column[index].as_py() for index in sample_indices(len(column), sample_size).tolist()]


def find_missing_tokens(column: TextColumn) -> ndarray:
    """Return a boolean mask of the cells of `column` that are in `MISSING_TOKENS`."""
    tokens = pa.array(sorted(MISSING_TOKENS))
    mask = np.empty(len(column), bool)
    for chunk in iterate_chunks(len(column)):
        mask[chunk] = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(column[chunk])), tokens)
    return mask


def release_free_memory() -> None:
    """Return freed pages to the system. Arrow and NumPy cannot reuse each other's."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
