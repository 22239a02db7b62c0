"""Plans the rows that a table's times skip, in a form that every table format can insert."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import InputError
from .clock_correction import localize_origin
from .column_names import find_component
from .grouping import split_groups
from .roles import is_constant_in_series
from .schema import ColumnRole
from .structure import TableStructure, TypedColumns
from .time_axis import EPOCH, TimeAxis, convert_to_timestamps
from .time_formatting import CALENDAR_ATTRIBUTES, format_times, shift_timestamps
from .time_grid import count_steps, estimate_step
from .timestamps import find_time_axis

MAX_INSERTED_ROWS = 2**22


@dataclass(frozen=True, eq=False)
class AbsentRows:
    """New rows in table order. Arrays have shape (new rows,). Other cells are empty.

    Attributes
    ----------
    positions : ndarray
        The number of existing data rows that precede each new row, which is at least 1.
    templates : ndarray
        The existing row of the same series that precedes each new row in time.
    copied_columns : list of int
        The columns whose cells are those of the template.
    cells : dict
        By column index, the new times: a list for a text column, an array for a numeric one, and a
        pandas index for one with a time type.
    """

    positions: ndarray
    templates: ndarray
    copied_columns: list[int]
    cells: dict[int, Any]

    def compute_row_order(self, row_count: int) -> ndarray:
        """Return the indices that put `row_count` existing rows, then the new ones, in order."""
        new_rows = row_count + np.arange(len(self.positions))
        return np.insert(np.arange(row_count), self.positions, new_rows)


def plan_absent_rows(columns: TypedColumns, structure: TableStructure) -> AbsentRows | None:
    """Return the rows that the series of a table skip, or None if there are none.

    Raises
    ------
    InputError
        If the table has no times or suspect ones, or skips more than `MAX_INSERTED_ROWS` rows.
    """
    schema = structure.schema
    axis = structure.time_axis
    if axis is None or structure.times is None:
        raise InputError("--insert-rows requires a time column, and none was found; give --time")
    if schema.absent_row_count > MAX_INSERTED_ROWS:
        raise InputError(
            f"--insert-rows would add {schema.absent_row_count:,} rows, and the limit is"
            f" {MAX_INSERTED_ROWS:,}"
        )
    if schema.clock_warning:
        raise InputError(f"--insert-rows requires credible times, but {schema.clock_warning}")
    if not schema.absent_row_count:
        return None
    samples, offsets, positions = _locate_absent_rows(structure.times, structure.group_indices)
    data_rows = np.arange(columns.row_count)[structure.rows]
    templates = data_rows[samples]
    step = estimate_step(np.sort(np.r_[0, offsets]))
    zone = schema.timezone

    # A row without a time of its own has an interpolated one.
    written_times = axis.times[templates]
    is_zoned = zone and axis.origin is not None and not axis.origin.tz
    starts = np.where(
        np.isnan(written_times) | bool(is_zoned), structure.times[samples], written_times
    )
    cells = _shift_cells(
        columns, axis, starts, offsets, step, templates, zone if is_zoned else None
    )
    for column in structure.list_columns(ColumnRole.CALENDAR):
        cells |= _derive_calendar_cells(columns, column, axis, offsets, step, templates)
    copied_columns = [
        column
        for column, role in structure.roles.items()
        if column not in cells
        and role not in (ColumnRole.MEASUREMENT, ColumnRole.FLAG, ColumnRole.FORMULA)
        and is_constant_in_series(columns, column, structure.rows, structure.group_indices)
    ]
    copied_columns += [
        c for c in structure.list_columns(ColumnRole.GROUP) if c not in copied_columns
    ]
    return AbsentRows(data_rows[positions - 1] + 1, templates, copied_columns, cells)


def _locate_absent_rows(
    times: ndarray, group_indices: ndarray | None
) -> tuple[ndarray, ndarray, ndarray]:
    """Return each new row's template sample, time after it, and number of preceding samples."""
    parts = []
    for group in split_groups(group_indices):
        samples = np.arange(len(times))[group]
        is_descending = times[samples[0]] > times[samples[-1]]
        samples = samples[np.argsort(times[samples], kind="stable")]
        steps = count_steps(times[samples])
        counts = np.maximum(steps - 1, 0)
        gaps = np.repeat(np.arange(len(steps)), counts)
        ranks = 1 + np.arange(len(gaps)) - (counts.cumsum() - counts)[gaps]
        offsets = ranks * np.diff(times[samples])[gaps] / steps[gaps]
        preceding = samples[gaps + 1] if is_descending else samples[gaps]
        parts.append((samples[gaps], offsets, preceding + 1, -ranks if is_descending else ranks))
    templates, offsets, positions, ranks = map(np.concatenate, zip(*parts, strict=True))
    if group_indices is not None and (np.diff(times) >= 0).all():
        # The table stays sorted by time. NumPy orders complex numbers by real, then imaginary part.
        new_keys = times[templates] + offsets + 1j * group_indices[templates]
        positions = np.searchsorted(times + 1j * group_indices, new_keys)
        ranks = np.argsort(np.argsort(new_keys))
    order = np.lexsort((ranks, positions))
    return templates[order], offsets[order], positions[order]


def _shift_cells(
    columns: TypedColumns,
    axis: TimeAxis,
    starts: ndarray,
    offsets: ndarray,
    step: float,
    templates: ndarray,
    zone: str | None = None,
) -> dict[int, Any]:
    """Return the cells of `axis` at `starts + offsets`, which are wall-clock times in `zone`."""
    first = axis.fields[0]
    if first.kind == "number":
        return {first.column: starts + offsets}
    if first.kind == "instant" and axis.origin is None:
        return {
            first.column: convert_to_timestamps(
                starts + offsets, columns.instants[first.column].min()
            )
        }
    origin = EPOCH if axis.origin is None else axis.origin
    if zone:
        origin = localize_origin(origin, zone)
    timestamps = shift_timestamps(convert_to_timestamps(starts, origin), offsets, step)
    return format_times(
        columns, axis, timestamps.tz_localize(None) if zone else timestamps, templates
    )


def _derive_calendar_cells(
    columns: TypedColumns,
    column: int,
    axis: TimeAxis,
    offsets: ndarray,
    step: float,
    templates: ndarray,
) -> dict[int, Any]:
    """Return the new cells of a column that follows the time, if its rule is evident."""
    if axis.origin is None or not np.isfinite(axis.times[templates]).all():
        return {}
    attribute = CALENDAR_ATTRIBUTES.get(find_component(columns.names[column]) or "")
    if attribute and column in columns.numbers:
        components = getattr(convert_to_timestamps(axis.times, axis.origin), attribute)
        if not np.array_equal(components, columns.numbers[column]):
            return {}
        starts = convert_to_timestamps(axis.times[templates], axis.origin)
        return {
            column: np.array(getattr(shift_timestamps(starts, offsets, step), attribute), float)
        }
    try:
        other = find_time_axis(columns, [column])
    except InputError:  # Its dates are ambiguous, so the new cells stay empty.
        return {}
    if not other or other.origin is None or np.ptp(other.times - axis.times) > step / 2:
        return {}
    if not np.isfinite(other.times).all():
        return {}
    return _shift_cells(columns, other, other.times[templates], offsets, step, templates)
