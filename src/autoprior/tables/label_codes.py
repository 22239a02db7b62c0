"""Numbers the distinct labels of columns, so that rows can be grouped by integers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy import ndarray

from .cells import TextColumn
from .structure import TypedColumns

MAX_MISSPELLED_FRACTION = 0.1
"""A label in another letter case is a typo if it is at most this frequent, relative to it."""


def encode_column(columns: TypedColumns, column: int, rows: ndarray | slice) -> ndarray:
    """Return an integer for each of `rows` that is equal where the cells of `column` are."""
    if column in columns.texts:
        codes = _encode_texts(columns.texts[column])
    else:
        values = columns.instants[column] if column in columns.instants else columns.numbers[column]
        codes = pd.factorize(values, use_na_sentinel=False)[0]
    return codes[rows].astype(np.int32, copy=False)


def combine_codes(codes: Sequence[ndarray], row_count: int) -> ndarray:
    """Number the distinct combinations of `codes` from 0, in order of appearance."""
    combined = np.zeros(row_count, np.int64)
    for column_codes in codes:
        combined = pd.factorize(combined * (column_codes.max() + 1) + column_codes)[0]
    return combined.astype(np.int32)


def _encode_texts(cells: TextColumn) -> ndarray:
    """Ignore outer spaces and Unicode forms, and rare variants in case or with a final period."""
    distinct = pc.unique(cells)
    codes = np.asarray(pc.index_in(cells, distinct))
    labels = pc.utf8_trim_whitespace(pc.utf8_normalize(distinct, "NFKC"))
    label_codes = np.asarray(pc.index_in(labels, labels))
    counts = np.bincount(label_codes[codes], minlength=len(labels))
    keys = pc.utf8_rtrim(pc.utf8_lower(labels), ".")
    order = np.argsort(-counts, kind="stable")
    usual_codes = order[np.asarray(pc.index_in(keys, keys.take(order)))]
    is_typo = counts[label_codes] <= MAX_MISSPELLED_FRACTION * counts[usual_codes]
    return np.where(is_typo, usual_codes, label_codes).astype(np.int32)[codes]
