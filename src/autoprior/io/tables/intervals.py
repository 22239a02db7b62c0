"""Writes the prediction intervals of imputed cells as CSV."""

import csv
import io
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ...tables.cells import TextColumn, iterate_chunks
from .conversion import escape_formulas

CELLS_PER_CHUNK = 2**16


def encode_intervals(
    row_label: str,
    row_numbers: ndarray,
    keys: Sequence[tuple[str, TextColumn]],
    names: Sequence[str],
    filled: ndarray,
    lower: ndarray,
    upper: ndarray,
) -> bytes:
    """Return a CSV with a flag, a lower and an upper limit for each column that has a filled cell.

    Parameters
    ----------
    row_label : str
        Name of the first column.
    row_numbers : ndarray of shape (rows,)
        Values of the first column.
    keys : sequence of (str, TextColumn)
        The name and cells of each time and group column, which follow the first.
    names : sequence of str
        Name of each column of `filled`.
    filled : ndarray of shape (rows, columns)
        True for the imputed cells.
    lower, upper : ndarray of shape (filled cells,)
        Limits for those cells in row-major order, or NaN where there is no error estimate.
    """
    columns = np.flatnonzero(filled.any(axis=0)).tolist()
    header = [f"{names[c]}_{suffix}" for c in columns for suffix in ("filled", "low", "high")]
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(
        escape_formulas(pa.array([row_label, *(name for name, _ in keys), *header])).to_pylist()
    )
    position = 0
    for chunk in iterate_chunks(len(filled), 1 + CELLS_PER_CHUNK // (1 + len(header))):
        flags = filled[chunk][:, columns]
        cells = np.full((*flags.shape, 3), "", object)
        cells[..., 0] = flags.astype(int)
        span = slice(position, position + int(flags.sum()))
        position = span.stop
        for index, limits in enumerate((lower[span], upper[span]), start=1):
            cells[flags, index] = ["" if np.isnan(limit) else f"{limit:.12g}" for limit in limits]
        key_cells = [escape_formulas(column[chunk]).to_pylist() for _, column in keys]
        prefixes = zip(row_numbers[chunk].tolist(), *key_cells, strict=True)
        rows = zip(prefixes, cells.reshape(len(flags), -1).tolist(), strict=True)
        writer.writerows([*prefix, *row] for prefix, row in rows)
    output.flush()
    return output.buffer.getvalue()
