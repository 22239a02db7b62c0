"""The schema of a plain array, whose columns have no roles to infer."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from ..errors import InputError
from .clock_summary import summarize_clock
from .overrides import SchemaOverrides
from .schema import ColumnRole, ColumnSchema, TableSchema
from .sentinels import find_sentinels, find_suspected_sentinel, remove_inferred_sentinels
from .structure import NumericTable, TableStructure
from .time_grid import check_times


def build_array_table(
    samples: ndarray,
    names: Sequence[str],
    overrides: SchemaOverrides,
    sentinels: Sequence[float],
    *,
    infers_sentinels: bool,
    times: ndarray | None = None,
) -> NumericTable:
    """Return the table of one series.

    Parameters
    ----------
    samples : ndarray of shape (rows, columns)
        NaN, infinite values and `sentinels` are missing.
    names : sequence of str
        The name of each column, or empty.
    overrides : SchemaOverrides
    sentinels : sequence of float
    infers_sentinels : bool
        Whether to look for undeclared sentinels.
    times : ndarray of shape (rows,), optional
        Numbers, datetime64 or timedelta64.

    Raises
    ------
    InputError
        If `times` is invalid, or `overrides` has an option that needs named columns.
    """
    for option in ("time", "by", "timezone"):
        if getattr(overrides, option):
            raise InputError(f"{option} requires a table with named columns, got an array")
    names = list(names) or [f"column {index + 1}" for index in range(samples.shape[1])]
    gaps = ~np.isfinite(samples) | find_sentinels(samples, sentinels)
    values = samples.astype(np.float64)
    values[gaps] = np.nan
    selected = overrides.resolve_columns("columns", names)
    ignored = overrides.resolve_columns("ignore", names) or ()
    measured = [c for c in range(len(names)) if selected is None or c in selected]
    measured = [column for column in measured if column not in ignored]
    roles = dict.fromkeys(range(len(names)), ColumnRole.IGNORED)
    roles |= dict.fromkeys(measured, ColumnRole.MEASUREMENT)
    all_sentinels = set(sentinels)
    suspected = None
    if infers_sentinels:
        all_sentinels |= remove_inferred_sentinels([(values[:, c], gaps[:, c]) for c in measured])
        suspected = find_suspected_sentinel(values[:, column] for column in measured)
    missing_counts = gaps.sum(axis=0).tolist()
    schema = TableSchema(
        tuple(ColumnSchema(names[c], role, missing_counts[c]) for c, role in roles.items()),
        len(values),
        sentinels=tuple(sorted(all_sentinels)),
        suspected_sentinel=suspected,
    )
    origin = None
    if times is not None:
        is_in_seconds = times.dtype.kind in "mM"
        if is_in_seconds:
            valid = times[~np.isnat(times)]
            start = valid.min() if valid.size else times.dtype.type("NaT", "s")
            origin = start.astype("M8[us]") if times.dtype.kind == "M" else None
            times = (times - start) / np.timedelta64(1, "s")
        check_times(times, len(values))
        schema = summarize_clock(schema, times, None, origin, is_in_seconds)
    structure = TableStructure(schema, names, roles, times=times, origin=origin)
    return NumericTable(structure, list(roles), values, gaps)
