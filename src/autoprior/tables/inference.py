"""Infers a table's schema: sentinels, then times, series, corrections of the clock and roles."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy import ndarray

from ..errors import InputError
from . import clock_correction
from .cells import find_missing_tokens
from .clock_summary import summarize_clock
from .group_inference import find_group_columns, split_unlabelled_series
from .grouping import split_groups
from .label_codes import combine_codes, encode_column
from .overrides import SchemaOverrides
from .roles import infer_role
from .schema import ColumnRole, ColumnSchema, TableSchema
from .sentinels import find_suspected_sentinel, remove_inferred_sentinels
from .structure import TableStructure, TypedColumns
from .time_axis import SECONDS_PER_DAY, TimeAxis, convert_to_timestamps
from .time_grid import MAX_DUPLICATE_FRACTION, estimate_step
from .timestamps import find_time_axis
from .wide_layout import describe_wide_layout, find_column_times

MIN_ORDERED_FRACTION = 0.9
"""A row without a time is placed between its neighbours if this fraction of rows is in order."""
MAX_CHECKED_SERIES = 200
"""Only this many series are searched separately for a sentinel."""
_OPTION_ROLES = {
    "time": ColumnRole.TIME,
    "by": ColumnRole.GROUP,
    "columns": ColumnRole.MEASUREMENT,
    "ignore": ColumnRole.IGNORED,
}


@dataclass
class _Clock:
    """The corrected times of the samples, and what was done to them."""

    times: ndarray
    origin: np.datetime64 | None = None
    timezone: str | None = None
    notes: list[str] = field(default_factory=list)


def infer_structure(
    columns: TypedColumns,
    overrides: SchemaOverrides,
    *,
    date_format: str | None = None,
    infers_sentinels: bool = True,
    previous: TableStructure | None = None,
) -> TableStructure:
    """Assign a role to each of `columns`, and a time and a series to each row.

    Parameters
    ----------
    columns : TypedColumns
        Inferred sentinels in them are overwritten by gaps.
    overrides : SchemaOverrides
    date_format : str, optional
        A `strptime` format of the dates.
    infers_sentinels : bool
        Whether to look for undeclared sentinels.
    previous : TableStructure, optional
        The structure of the same table before rows were inserted, whose roles are kept.

    Raises
    ------
    InputError
        If no column holds measurements, the dates are ambiguous, or `overrides` are invalid.
    """
    if not columns.row_count or not columns.numbers:
        raise InputError("the table has no column of numbers")
    roles = dict(previous.roles) if previous else _resolve_roles(columns, overrides)
    if infers_sentinels:
        writable = [c for c in columns.numbers if roles.get(c) != ColumnRole.IGNORED]
        pairs = [(columns.numbers[column], columns.gaps[column]) for column in writable]
        columns.sentinels |= remove_inferred_sentinels(pairs)

    axis = None
    if time_columns := [column for column, role in roles.items() if role == ColumnRole.TIME]:
        axis = find_time_axis(columns, time_columns, date_format, is_required=True)
    elif overrides.time is None:
        axis = find_time_axis(columns, _list_unassigned(columns, roles), date_format)
    may_be_wide = not axis and overrides.time is None and overrides.by is None
    if may_be_wide and (column_times := find_column_times(columns, roles, date_format)):
        return _build_wide_structure(columns, roles, overrides, column_times, infers_sentinels)
    rows, times = _select_timed_rows(columns, axis)

    group_columns = [column for column, role in roles.items() if role == ColumnRole.GROUP]
    if overrides.by is None and not previous:
        eligible = [
            c for c in _list_unassigned(columns, roles) if not axis or c not in axis.columns
        ]
        scored = [column for column, role in roles.items() if role == ColumnRole.MEASUREMENT]
        group_columns = find_group_columns(columns, eligible, scored, rows, times)
    group_indices = None
    if group_columns:
        codes = [encode_column(columns, column, rows) for column in group_columns]
        group_indices = combine_codes(codes, len(codes[0]))
    if axis and times is not None and _has_unresolved_duplicates(times, group_indices):
        if (
            not axis.is_in_seconds and not time_columns
        ):  # It is a cycle, such as a day of the month.
            axis, rows, times = None, slice(None), None
            if group_columns:
                codes = [encode_column(columns, column, rows) for column in group_columns]
                group_indices = combine_codes(codes, columns.row_count)
        elif group_indices is None and overrides.by is None:
            group_indices = split_unlabelled_series(columns, rows, times)

    roles |= dict.fromkeys(axis.columns if axis else (), ColumnRole.TIME)
    roles |= dict.fromkeys(group_columns, ColumnRole.GROUP)
    _assign_remaining_roles(columns, roles, overrides, rows, group_indices, axis)
    schema = _build_schema(columns, roles, rows, group_indices, infers_sentinels)
    if previous:
        schema = replace(schema, inserted_row_count=schema.row_count - previous.schema.row_count)
    structure = TableStructure(
        schema,
        columns.labels,
        roles,
        rows,
        group_indices=group_indices,
        series_labels=_label_series(columns, group_columns, rows, group_indices),
    )
    if axis and times is not None:
        return _add_times(structure, axis, times, overrides.timezone)
    if overrides.timezone:
        raise InputError(f"timezone {overrides.timezone} requires dates, and none were found")
    return structure


def _build_wide_structure(
    columns: TypedColumns,
    roles: dict[int, ColumnRole],
    overrides: SchemaOverrides,
    column_times: dict[int, float],
    infers_sentinels: bool,
) -> TableStructure:
    """Return the structure of a table whose only measurements are those of `column_times`."""
    if overrides.columns is not None:
        column_times = {c: time for c, time in column_times.items() if c in roles} or column_times
    roles |= dict.fromkeys(column_times, ColumnRole.MEASUREMENT)
    _assign_remaining_roles(columns, roles, overrides, slice(None), None, None)
    for column, role in roles.items():
        if role == ColumnRole.MEASUREMENT and column not in column_times:
            roles[column] = ColumnRole.IGNORED
    schema = _build_schema(columns, roles, slice(None), None, infers_sentinels)
    schema = describe_wide_layout(schema, columns.labels, column_times)
    return TableStructure(schema, columns.labels, roles, column_times=column_times)


def _resolve_roles(columns: TypedColumns, overrides: SchemaOverrides) -> dict[int, ColumnRole]:
    """Return the roles that the user has given. A column with a type or bounds is a measurement."""
    labels = columns.labels
    roles: dict[int, ColumnRole] = {}
    for option, role in _OPTION_ROLES.items():
        for column in overrides.resolve_columns(option, labels) or ():
            if column in roles and role != ColumnRole.IGNORED:
                raise InputError(
                    f"{option} names {labels[column]!r}, which is a {roles[column]} column"
                )
            roles[column] = role
    if overrides.columns is None:
        for column in (*overrides.resolve_column_types(labels), *overrides.resolve_bounds(labels)):
            roles.setdefault(column, ColumnRole.MEASUREMENT)
    readable = {*columns.numbers, *columns.texts, *columns.instants}
    for column, role in roles.items():
        is_writable = column in columns.numbers and column not in columns.read_only
        if role == ColumnRole.MEASUREMENT and not is_writable:
            raise InputError(
                f"column {labels[column]!r} does not hold numbers that can be rewritten"
            )
        if role != ColumnRole.IGNORED and column not in readable:
            raise InputError(f"column {labels[column]!r} has a type that cannot be a {role} column")
    return roles


def _list_unassigned(columns: TypedColumns, roles: Mapping[int, ColumnRole]) -> list[int]:
    return sorted({*columns.numbers, *columns.texts, *columns.instants} - set(roles))


def _select_timed_rows(
    columns: TypedColumns, axis: TimeAxis | None
) -> tuple[ndarray | slice, ndarray | None]:
    """Return the rows with a time, or with a value between two such rows, and their times."""
    if not axis or (has_time := np.isfinite(axis.times)).all():
        return slice(None), axis.times if axis else None
    steps = np.diff(axis.times[has_time], prepend=np.nan)
    is_sample = has_time.copy()
    if min(np.mean(steps > 0), np.mean(steps < 0)) <= 1 - MIN_ORDERED_FRACTION:
        is_interior = np.logical_or.accumulate(has_time)
        is_interior &= np.logical_or.accumulate(has_time[::-1])[::-1]
        for column, values in columns.numbers.items():
            if column not in axis.columns:
                is_sample |= is_interior & np.isfinite(values)
    rows = np.flatnonzero(is_sample)
    return rows, np.interp(rows, np.flatnonzero(has_time), axis.times[has_time])


def _has_unresolved_duplicates(times: ndarray, group_indices: ndarray | None) -> bool:
    groups = split_groups(group_indices)
    count = sum(np.sum(np.diff(np.sort(times[rows])) == 0) for rows in groups)
    return count > MAX_DUPLICATE_FRACTION * len(times)


def _assign_remaining_roles(
    columns: TypedColumns,
    roles: dict[int, ColumnRole],
    overrides: SchemaOverrides,
    rows: ndarray | slice,
    group_indices: ndarray | None,
    axis: TimeAxis | None,
) -> None:
    """Complete `roles`, and raise `InputError` if no column is a measurement with a value."""
    unassigned = _list_unassigned(columns, roles)
    for column in unassigned:
        is_unnamed_text = column in columns.texts and not columns.names[column]
        if is_unnamed_text and find_missing_tokens(columns.texts[column]).all():
            continue
        role = infer_role(columns, column, rows, group_indices, axis)
        is_excluded = role == ColumnRole.MEASUREMENT and overrides.columns is not None
        roles[column] = ColumnRole.IGNORED if is_excluded else role
    has_values = {c: np.isfinite(values[rows]).any() for c, values in columns.numbers.items()}
    if any(has_values[c] for c, role in roles.items() if role == ColumnRole.MEASUREMENT):
        return
    # A table's only numbers are its measurements, even if they are constant or count up.
    fallback = [c for c in unassigned if has_values.get(c) and c not in columns.read_only]
    if not fallback or overrides.columns is not None:
        detail = ", apart from formulas, identifiers or an index" if columns.read_only else ""
        raise InputError(f"the table has no column of numbers{detail}")
    roles.update(dict.fromkeys(fallback, ColumnRole.MEASUREMENT))


def _label_series(
    columns: TypedColumns,
    group_columns: list[int],
    rows: ndarray | slice,
    group_indices: ndarray | None,
) -> list[str] | None:
    if group_indices is None:
        return None
    first_rows = np.arange(columns.row_count)[rows][np.unique(group_indices, return_index=True)[1]]
    parts = []
    for column in group_columns:
        if column in columns.texts:
            parts.append(columns.texts[column].take(first_rows).to_pylist())
        elif column in columns.instants:
            parts.append(list(map(str, columns.instants[column][first_rows])))
        else:
            parts.append([f"{value:.15g}" for value in columns.numbers[column][first_rows]])
    if not parts:
        return [f"series {index + 1}" for index in range(len(first_rows))]
    return [", ".join(cells) for cells in zip(*parts, strict=True)]


def _build_schema(
    columns: TypedColumns,
    roles: Mapping[int, ColumnRole],
    rows: ndarray | slice,
    group_indices: ndarray | None,
    infers_sentinels: bool,
) -> TableSchema:
    measured = [column for column in sorted(roles) if roles[column] == ColumnRole.MEASUREMENT]
    missing_counts = {column: int(columns.gaps[column][rows].sum()) for column in measured}
    groups = split_groups(group_indices)
    suspected = None
    if infers_sentinels:
        checked = [slice(None), *groups[:MAX_CHECKED_SERIES]] if len(groups) > 1 else groups
        samples = (columns.numbers[column][rows] for column in measured)
        suspected = find_suspected_sentinel(v[group] for v in samples for group in checked)
    row_count = columns.row_count if isinstance(rows, slice) else len(rows)
    untimed_count = columns.row_count - row_count
    labels = columns.labels
    return TableSchema(
        tuple(ColumnSchema(labels[c], roles[c], missing_counts.get(c, 0)) for c in sorted(roles)),
        row_count,
        columns.header_row_count,
        columns.footer_row_count,
        series_count=len(groups),
        sentinels=tuple(sorted(columns.sentinels)),
        suspected_sentinel=suspected,
        notes=(f"Rows without a time are unchanged: {untimed_count:,}",) if untimed_count else (),
    )


def _add_times(
    structure: TableStructure, axis: TimeAxis, times: ndarray, timezone: str | None
) -> TableStructure:
    clock = _correct_clock(axis, times, split_groups(structure.group_indices), timezone)
    schema = replace(
        structure.schema,
        time_format=axis.describe_format() or None,
        timezone=clock.timezone,
        notes=(*structure.schema.notes, *dict.fromkeys(clock.notes)),
    )
    schema = summarize_clock(
        schema, clock.times, structure.group_indices, clock.origin, axis.is_in_seconds
    )
    return replace(structure, schema=schema, times=clock.times, origin=clock.origin, time_axis=axis)


def _correct_clock(
    axis: TimeAxis, times: ndarray, groups: clock_correction.Groups, timezone: str | None
) -> _Clock:
    origin = axis.origin
    if origin is None:
        if timezone:
            raise InputError(f"timezone {timezone} requires dates, and the times have none")
        return _Clock(times)
    clock = _Clock(times.copy(), timezone=timezone)
    for rows in groups:
        series_times = clock.times[rows]
        if (joined := clock_correction.join_typical_year(series_times, origin)) is not None:
            series_times = joined
            clock.notes.append("The months are from different years, and form one typical year.")
        if len(moved := clock_correction.correct_isolated_times(series_times)):
            example = convert_to_timestamps(times[rows][moved], origin)[0]
            clock.notes.append(f"Misdated rows, such as {example}, are timed by their neighbours.")
        clock.times[rows] = series_times
    if not origin.tz and timezone and estimate_step(np.sort(times)) >= SECONDS_PER_DAY:
        clock.timezone = None  # Dates have no clock to shift.
    elif not origin.tz and not timezone:
        longest = max(groups, key=lambda rows: len(times[rows]))
        zone = clock_correction.infer_timezone(clock.times[longest], origin)
        if zone and np.isfinite(clock_correction.localize_times(times, origin, zone, groups)).all():
            clock.timezone = zone
            clock.notes.append(f"The clock changes for daylight saving, as it does in {zone}.")
    if clock.timezone and origin.tz:
        origin = origin.tz_convert(clock.timezone)
    elif clock.timezone:
        clock.times = clock_correction.apply_timezone(clock.times, origin, clock.timezone, groups)
    clock.origin = origin.tz_localize(None).to_datetime64().astype("M8[us]")
    return clock
