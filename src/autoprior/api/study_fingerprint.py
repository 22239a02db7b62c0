"""The form in which a table enters the fingerprint of a study's input.

It is a stored format, so it depends on the table alone and not on the encoding of its columns.
"""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from ..core import Problem
from ..operators import Mask
from ..tables.column_statistics import infer_bounds, is_linear_sequence, winsorize_outliers
from ..tables.gridding import GriddedSeries
from ..tables.structure import NumericTable


def depends_on_schema(table: NumericTable) -> bool:
    """Return whether `table` is more than one series of measurements with plain times."""
    schema = table.structure.schema
    has_plain_times = schema.time_format in (None, "ISO8601") and not schema.timezone
    is_one_series = table.is_measurement.all() and schema.series_count == 1
    return not (has_plain_times and is_one_series) or bool(schema.sentinels or schema.notes)


def compute_table_fingerprints(all_series: Sequence[GriddedSeries], gaps: ndarray) -> list[str]:
    """Return the fingerprint of each series with gaps, as a problem with a channel per column."""
    fingerprints = []
    for series in all_series:
        grids = []
        bounds = []
        has_gaps = False
        for column in range(gaps.shape[1]):
            values = series.table[series.rows, column]
            is_observed = np.isfinite(values)
            is_counter = is_observed.all() and is_linear_sequence(values)
            if is_counter or not is_observed.any():
                continue
            steps = series.grid_indices[is_observed]
            sums = np.bincount(steps, winsorize_outliers(values[is_observed]), series.step_count)
            counts = np.bincount(steps, minlength=series.step_count)
            grids.append(np.where(counts > 0, sums / counts.clip(min=1), np.nan))
            bounds.append(infer_bounds(values[is_observed]))
            has_gaps |= bool(gaps[series.rows, column].any())
        if has_gaps and not (measured := np.isfinite(grids).T).all():
            y = np.nan_to_num(np.column_stack(grids), copy=False)
            lower, upper = np.transpose(bounds)
            problem = Problem(Mask(measured, len(grids)), y, bounds=(lower, upper))
            fingerprints.append(problem.fingerprint)
    return fingerprints
