"""Finds the columns that separate a table's series, by its clock and by held-out error."""

import calendar
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from .cells import sample_cells, sample_indices
from .column_names import (
    find_component,
    is_counter_name,
    is_entity_name,
    is_flag_name,
    is_identifier_name,
)
from .dates import classify_column
from .label_codes import combine_codes, encode_column
from .structure import TypedColumns
from .time_grid import MAX_DUPLICATE_FRACTION

MAX_SAMPLE_ROWS = 50_000
"""Groupings are compared on the rows of a time window with about this many."""
MAX_CANDIDATES = 12
MAX_SCORED_COLUMNS = 8
MIN_ROWS_PER_GROUP = 3
MIN_SCORED_ROWS_PER_GROUP = 8
"""Where times do not repeat, shorter groups give too little evidence."""
MAX_UNRESOLVED_FRACTION = 0.02
"""Fraction of the rows that may repeat a time within their series."""
MIN_DENSITY = 0.5
"""With a numeric key, fraction of the (time, group) pairs that must have a row."""
MAX_ERROR_RATIO = 0.5
"""A column separates series if it multiplies the held-out error by less than this."""
MIN_ERROR_RATIO = 0.01
"""Limits the influence of one column on the mean ratio."""
REGULAR_FRACTION = 0.9
"""A clock is regular if this fraction of its steps is within `STEP_TOLERANCE` of the median."""
STEP_TOLERANCE = 0.1
MIN_REGULARITY_GAIN = 0.3
MIN_RESTART_LENGTH = 20
"""Mean number of rows between restarts of the clock for them to separate series."""
MIN_JUMP_RATIO = 2
JUMP_QUANTILE = 0.95
"""A change between two blocks is a jump if it is `MIN_JUMP_RATIO` times this quantile within."""
CALENDAR_LABELS = frozenset(
    label
    for name in (*calendar.Day.__members__, *calendar.Month.__members__)
    for label in (name.lower(), name.lower()[:3])
)
"""The English names of weekdays and months, which describe a row's time and not its series."""


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A column's integer codes. It `is_label` if it is text, an index level or named like one."""

    column: int
    codes: ndarray
    is_label: bool
    is_entity: bool


@dataclass(frozen=True, eq=False)
class _Sample:
    """The times and measurements, by column index, on which groupings are compared."""

    times: ndarray
    measurements: dict[int, ndarray]
    has_clock: bool

    def combine_codes(self, keys: Sequence[_Candidate]) -> ndarray:
        return combine_codes([key.codes for key in keys], len(self.times))

    def list_steps(self, keys: Sequence[_Candidate]) -> ndarray:
        """Return the differences between consecutive times within the groups."""
        groups = self.combine_codes(keys)
        order = np.lexsort((self.times, groups))
        return np.diff(self.times[order])[np.diff(groups[order]) == 0]

    def count_duplicates(self, keys: Sequence[_Candidate]) -> int:
        return int(np.sum(self.list_steps(keys) == 0))

    def measure_regularity(self, keys: Sequence[_Candidate]) -> float:
        steps = self.list_steps(keys)
        step = np.median(steps) if len(steps) else 0
        return float(np.mean(np.abs(steps - step) < STEP_TOLERANCE * step)) if step else 0.0

    def compare_errors(self, keys: Sequence[_Candidate], baseline: Sequence[_Candidate]) -> float:
        """Return the geometric mean over the columns of the ratio of two groupings' errors."""
        excluded = {key.column for key in keys}
        scored = [v for column, v in self.measurements.items() if column not in excluded]
        ratios = []
        groupings = self.combine_codes(keys), self.combine_codes(baseline)
        for values in scored[:MAX_SCORED_COLUMNS]:
            error, baseline_error = (self._compute_error(values, groups) for groups in groupings)
            if baseline_error > 0 and np.isfinite(error):
                ratios.append(error / baseline_error)
        # A column that is constant in each group may merely encode the label.
        ratios = [ratio for ratio in ratios if ratio > 0] or ratios or [1.0]
        return float(np.exp(np.mean(np.log(np.maximum(ratios, MIN_ERROR_RATIO)))))

    def has_jumps(self, order: ndarray, is_boundary: ndarray, excluded_column: int) -> bool:
        """Return whether the times or a measurement jump between blocks of the rows in `order`."""
        scored = [v for column, v in self.measurements.items() if column != excluded_column]
        for values in (self.times, *scored[:MAX_SCORED_COLUMNS]):
            is_observed = np.isfinite(values[order])
            changes = np.abs(np.diff(values[order][is_observed]))
            is_between = np.diff(np.r_[0, is_boundary.cumsum()][is_observed]) > 0
            if is_between.any() and not is_between.all():
                limit = MIN_JUMP_RATIO * np.quantile(changes[~is_between], JUMP_QUANTILE)
                if np.median(changes[is_between]) > limit:
                    return True
        return False

    def _compute_error(self, values: ndarray, groups: ndarray) -> float:
        """Return the mean absolute error of predicting each value by its two neighbours' mean."""
        order = np.lexsort((self.times, groups))
        order = order[np.isfinite(values[order])]
        ordered = values[order]
        is_interior = groups[order][:-2] == groups[order][2:]
        errors = np.abs(ordered[1:-1] - (ordered[:-2] + ordered[2:]) / 2)[is_interior]
        return float(errors.mean()) if len(errors) else np.nan


def find_group_columns(
    columns: TypedColumns,
    eligible: Collection[int],
    measured: Collection[int],
    rows: ndarray | slice,
    times: ndarray | None,
) -> list[int]:
    """Return the indices of the columns that together identify each row's series.

    Where most times repeat, these are the fewest columns that make the times unique. A further
    column is added if it restarts or regularizes the clock, halves the held-out error, or names
    blocks of rows between which the data jumps.

    Parameters
    ----------
    columns : TypedColumns
    eligible : collection of int
        Indices of the columns that may be used.
    measured : collection of int
        Indices of further columns, on which to measure the held-out error.
    rows : ndarray of int, or slice
        Index of the rows that are samples.
    times : ndarray of shape (samples,), or None
        Time of each sample. None means evenly spaced.
    """
    candidate_columns = [column for column in eligible if _could_group(columns, column)]
    if not candidate_columns:
        return []
    indices = np.arange(columns.row_count)[rows]
    sample_times = indices.astype(float) if times is None else times
    if len(indices) > MAX_SAMPLE_ROWS:
        window = _select_window(sample_times)
        indices, sample_times = indices[window], sample_times[window]
    candidates = _list_candidates(columns, candidate_columns, indices)
    if not candidates:
        return []
    measurements = {
        column: columns.numbers[column][indices]
        for column in (*measured, *eligible)
        if column in measured or _could_be_measured(columns, column)
    }
    sample = _Sample(sample_times, measurements, has_clock=times is not None)

    keys = []
    if sample.count_duplicates([]) > MAX_DUPLICATE_FRACTION * len(indices):
        keys = _resolve_duplicates(sample, candidates)
    for candidate in candidates:
        if candidate not in keys and _separates_series(sample, keys, candidate):
            keys.append(candidate)
    return sorted(key.column for key in keys)


def split_unlabelled_series(
    columns: TypedColumns, rows: ndarray | slice, times: ndarray
) -> ndarray | None:
    """Return group indices for repeated `times` that no column explains, or None.

    The series are recordings that each restart the clock, or else take the same position among the
    rows of each time, if that halves the held-out error.
    """
    steps = np.diff(times, prepend=np.nan)
    is_restart = steps * np.sign(np.median(steps[1:])) < -np.ptp(times) / 2
    if 0 < is_restart.sum() <= len(times) / MIN_RESTART_LENGTH:
        return is_restart.cumsum(dtype=np.int32)
    run_lengths = np.diff(np.flatnonzero(steps != 0), append=len(times))
    if np.ptp(run_lengths) or len(run_lengths) < MIN_SCORED_ROWS_PER_GROUP:
        return None
    positions = np.arange(len(times), dtype=np.int32) % run_lengths[0]
    window = slice(MAX_SAMPLE_ROWS)
    measurements = {
        column: values[rows][window]
        for column, values in columns.numbers.items()
        if _could_be_measured(columns, column)
    }
    sample = _Sample(times[window], measurements, has_clock=True)
    key = _Candidate(-1, positions[window], is_label=False, is_entity=False)
    return positions if sample.compare_errors([key], []) < MAX_ERROR_RATIO else None


def _select_window(times: ndarray) -> ndarray:
    """Return a mask of the rows in ten evenly spread time windows."""
    ordered = np.sort(times)
    length = MAX_SAMPLE_ROWS // 10
    is_selected = np.zeros(len(times), bool)
    for start in np.linspace(0, len(times) - length - 1, 10).astype(int):
        is_selected |= (ordered[start] <= times) & (times <= ordered[start + length])
    return is_selected


def _could_group(columns: TypedColumns, column: int) -> bool:
    name = columns.names[column]
    if find_component(name) or is_flag_name(name) or column in columns.instants:
        return False
    if column in columns.texts:
        cells = columns.texts[column]
        if {cell.strip().lower() for cell in sample_cells(cells)} <= CALENDAR_LABELS:
            return False
        return classify_column(cells) is None or len(set(sample_cells(cells))) < len(cells) / 3
    values = columns.numbers[column]
    if is_identifier_name(name) or column in columns.index_columns:
        return True
    sample = values[sample_indices(len(values))]
    is_repetitive = is_entity_name(name) or len(np.unique(sample)) <= len(sample) / 2
    return is_repetitive and bool(np.isfinite(values).all())


def _could_be_measured(columns: TypedColumns, column: int) -> bool:
    name = columns.names[column]
    is_label = is_identifier_name(name) or is_flag_name(name) or is_counter_name(name)
    is_writable = column in columns.numbers and column not in columns.read_only
    return is_writable and not is_label and not find_component(name)


def _list_candidates(
    columns: TypedColumns, candidate_columns: list[int], indices: ndarray
) -> list[_Candidate]:
    """Return those with a plausible number of labels: entities first, and plain numbers last."""
    ranked = []
    for column in candidate_columns:
        is_entity = is_entity_name(columns.names[column]) or column in columns.index_columns
        ranked.append(_Candidate(column, indices, is_entity or column in columns.texts, is_entity))
    ranked.sort(key=lambda candidate: (not candidate.is_entity, not candidate.is_label))
    candidates: list[_Candidate] = []
    for candidate in ranked:
        codes = combine_codes([encode_column(columns, candidate.column, indices)], len(indices))
        if 2 <= codes.max() + 1 <= len(codes) / MIN_ROWS_PER_GROUP:
            candidates.append(replace(candidate, codes=codes))
        if len(candidates) == MAX_CANDIDATES:
            break
    return candidates


def _resolve_duplicates(sample: _Sample, candidates: list[_Candidate]) -> list[_Candidate]:
    """Return the fewest candidates that make the times unique, or none."""
    row_count = len(sample.times)
    max_duplicates = MAX_UNRESOLVED_FRACTION * row_count
    labels = [candidate for candidate in candidates if candidate.is_label]
    keys = labels if sample.count_duplicates(labels) <= max_duplicates else list(candidates)
    duplicate_count = sample.count_duplicates(keys)
    if duplicate_count > max_duplicates:
        return []
    # The least likely keys are dropped first. A flag may resolve a few duplicates by chance.
    for key in sorted(keys, key=lambda k: (k.is_label, k.is_entity, -k.codes.max(), -k.column)):
        remaining = [other for other in keys if other is not key]
        allowed = duplicate_count if key.is_entity else max_duplicates
        if sample.count_duplicates(remaining) <= allowed:
            keys = remaining
    group_count = sample.combine_codes(keys).max() + 1
    if group_count * MIN_ROWS_PER_GROUP > row_count:
        return []
    if all(key.is_label for key in keys):
        return keys
    is_dense = row_count >= MIN_DENSITY * group_count * len(np.unique(sample.times))
    baseline = [key for key in keys if key.is_label]
    return keys if is_dense and sample.compare_errors(keys, baseline) <= 1 else []


def _separates_series(sample: _Sample, keys: list[_Candidate], candidate: _Candidate) -> bool:
    """Return whether `candidate` splits the groups of `keys` into distinct series."""
    extended = [*keys, candidate]
    groups = sample.combine_codes(keys)
    subgroups = sample.combine_codes(extended)
    group_count, subgroup_count = groups.max() + 1, subgroups.max() + 1
    if subgroup_count == group_count or subgroup_count * MIN_ROWS_PER_GROUP > len(groups):
        return False
    order = np.argsort(groups, kind="stable")
    is_boundary = np.diff(subgroups[order]) != 0
    is_contiguous = is_boundary.sum() == subgroup_count - 1
    if is_contiguous:
        steps = np.diff(sample.times[order])
        direction = np.sign(np.sum(np.sign(steps[~is_boundary])))
        is_backward = steps * direction < 0
        is_inner_boundary = is_boundary & (np.diff(groups[order]) == 0)
        if is_backward[is_inner_boundary].mean() >= 0.5 and is_backward[~is_boundary].mean() < 0.1:
            return True
    if not candidate.is_label or subgroup_count * MIN_SCORED_ROWS_PER_GROUP > len(groups):
        return False
    if is_contiguous:
        return candidate.is_entity and sample.has_jumps(order, is_boundary, candidate.column)
    regularity = sample.measure_regularity(keys)
    new_regularity = sample.measure_regularity(extended)
    if sample.has_clock and new_regularity >= max(
        REGULAR_FRACTION, regularity + MIN_REGULARITY_GAIN
    ):
        return True
    # A state such as on or off also predicts the values, but it interrupts a regular clock.
    if regularity >= REGULAR_FRACTION and not candidate.is_entity:
        steps = sample.list_steps(extended)
        if (
            np.median(steps) <= np.median(sample.list_steps(keys))
            or new_regularity < regularity / 2
        ):
            return False
    return sample.compare_errors(extended, keys) < MAX_ERROR_RATIO
