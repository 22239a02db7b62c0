"""Describes the column types and the sensor faults of a table's series."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy import ndarray

from ..tables.column_types import ColumnType
from ..tables.column_types.categorical import EventFlagCodec
from ..tables.gridding import GriddedSeries
from ..tables.sensor_faults import FaultKind, SensorFault

MAX_LISTED_TIMES = 3
MAX_LISTED_FAULTS = 20


def collect_faults(
    all_series: Sequence[GriddedSeries], names: Sequence[str]
) -> Iterator[tuple[int, SensorFault]]:
    """Yield the column index and the cells of each column's faults of each kind."""
    for column, name in enumerate(names):
        for kind in FaultKind:
            rows = [
                series.get_table_rows(series.faults[column][kind])
                for series in all_series
                if kind in series.faults[column]
            ]
            if rows:
                yield column, SensorFault(name, kind, np.concatenate(rows))


def describe_types(all_series: Sequence[GriddedSeries], names: Sequence[str]) -> Iterator[str]:
    """Yield what the schema does not show: event flags, and types of only some of the series."""
    labels = defaultdict(list)
    for column, name in enumerate(names):
        codecs = [series.codecs[column] for series in all_series]
        for column_type in ColumnType:
            matches = [codec for codec in codecs if codec.column_type is column_type]
            if not matches or column_type is ColumnType.CONTINUOUS:
                continue
            heading = f"{column_type.capitalize()} in some series"
            if all(isinstance(codec, EventFlagCodec) for codec in matches):
                heading = "Event flags, which are not filled"
            elif len(matches) == len(codecs):
                continue
            scope = "" if len(matches) == len(codecs) else f" ({len(matches)} of {len(codecs)})"
            labels[heading].append(f"{name}{scope}")
    for heading, columns in labels.items():
        yield f"{heading}: {', '.join(columns)}"


def describe_faults(
    faults: Sequence[SensorFault], timestamps: ndarray | None, is_replaced: bool
) -> Iterator[str]:
    """Yield a heading and a line for each of `faults`, with its count and first times."""
    if not faults:
        return
    if is_replaced:
        yield "Sensor faults, which were replaced:"
    else:
        yield "Sensor faults, which are kept but not fitted (--replace-outliers replaces them):"
    for fault in faults[:MAX_LISTED_FAULTS]:
        count = len(fault.rows)
        noun = "value" if count == 1 else "values"
        first_rows = fault.rows[:MAX_LISTED_TIMES]
        if fault.kind is FaultKind.STUCK:
            first_rows = first_rows[:1]
        if timestamps is None:
            locations = [f"row {row + 1:,}" for row in first_rows]
        else:
            texts = np.datetime_as_string(timestamps[first_rows], "s")
            locations = [text.replace("T", " ").removesuffix(":00") for text in texts]
        yield f"  {fault.column}: {count:,} {fault.kind} {noun}, first at {', '.join(locations)}"
    if len(faults) > MAX_LISTED_FAULTS:
        yield f"  and {len(faults) - MAX_LISTED_FAULTS} more"
