"""Corrects a series' times for daylight saving, typical years and isolated wrong dates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy import ndarray

from ..errors import InputError
from .time_axis import (
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    SECONDS_PER_YEAR,
    convert_to_seconds,
    convert_to_timestamps,
)
from .time_grid import estimate_step

DAYLIGHT_SAVING_ZONES = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Helsinki",
    "America/New_York",
    "Australia/Sydney",
    "Pacific/Auckland",
    "America/Santiago",
)
"""One zone for each widely used pair of local transition times."""
MAX_IRREGULAR_FRACTION = 0.01
"""With more irregular steps, a skipped hour may fall on a transition by chance."""
STEP_TOLERANCE = 0.25
"""A difference within this fraction of the step is one step."""
MIN_OUTLIER_DISTANCE = 27 * SECONDS_PER_DAY
"""A time this far from both of its neighbours has a wrong month or year."""
MIN_ORDERED_FRACTION = 0.9

type Groups = Sequence[ndarray | slice]


def localize_times(times: ndarray, origin: pd.Timestamp, zone: str, groups: Groups) -> ndarray:
    """Convert wall-clock seconds from `origin` in `zone` to elapsed seconds from it.

    In each of `groups`, a time of the repeated hour is standard time if an earlier row had reached
    it. A time that does not exist in `zone` becomes NaN.
    """
    elapsed = np.empty(len(times))
    start = localize_origin(origin, zone)
    for rows in groups:
        direction = 1 if times[rows][0] <= times[rows][-1] else -1
        wall_times = times[rows][::direction]
        timestamps = convert_to_timestamps(wall_times, origin)
        is_ambiguous = timestamps.tz_localize(zone, "NaT", "shift_forward").isna()
        repeated = wall_times[is_ambiguous]
        is_daylight = np.ones(len(wall_times), bool)
        is_daylight[np.flatnonzero(is_ambiguous)[1:]] = (
            repeated[1:] > np.maximum.accumulate(repeated)[:-1]
        )
        localized = timestamps.tz_localize(zone, is_daylight, "NaT")
        elapsed[rows] = convert_to_seconds(localized, start)[::direction]
    return elapsed


def localize_origin(origin: pd.Timestamp, zone: str) -> pd.Timestamp:
    """Return `origin` in `zone`. A naive `origin` is a wall-clock time there."""
    return origin.tz_convert(zone) if origin.tz else origin.tz_localize(zone, True, "shift_forward")


def apply_timezone(times: ndarray, origin: pd.Timestamp, zone: str, groups: Groups) -> ndarray:
    """Return `localize_times`, or raise `InputError` if a time does not exist in `zone`."""
    elapsed = localize_times(times, origin, zone, groups)
    if np.isnan(elapsed).any():
        timestamp = convert_to_timestamps(times[np.isnan(elapsed)], origin)[0]
        raise InputError(f"the time {timestamp} does not exist in timezone {zone}")
    return elapsed


def infer_timezone(times: ndarray, origin: pd.Timestamp) -> str | None:
    """Return a zone whose transitions explain a skipped or repeated hour in one series."""
    step = estimate_step(np.sort(times))
    if not 0 < step <= SECONDS_PER_HOUR:
        return None
    differences = np.diff(times if times[0] <= times[-1] else times[::-1])
    tolerance = STEP_TOLERANCE * step
    is_shifted = np.abs(np.abs(differences - step) - SECONDS_PER_HOUR) < tolerance
    if not is_shifted.any():
        return None
    irregular_count = np.sum(np.abs(differences - step) > tolerance)
    for zone in DAYLIGHT_SAVING_ZONES:
        elapsed = localize_times(times, origin, zone, [slice(None)])
        if np.isnan(elapsed).any():
            continue
        corrected = np.diff(np.sort(elapsed))
        original = np.diff(np.sort(times))
        is_more_regular = np.sum(np.abs(corrected - step) > tolerance) < np.sum(
            np.abs(original - step) > tolerance
        )
        resolves_repeats = np.sum(corrected < tolerance) < np.sum(original < tolerance)
        is_rare = irregular_count <= max(MAX_IRREGULAR_FRACTION * len(times), 2)
        if is_more_regular and (resolves_repeats or is_rare):
            return zone
    return None


def join_typical_year(times: ndarray, origin: pd.Timestamp) -> ndarray | None:
    """Return one series' `times` in a single year, if its consecutive months are from several."""
    differences = np.diff(times)
    jumps = np.flatnonzero(np.abs(differences) > SECONDS_PER_YEAR / 2)
    if not 2 <= len(jumps) <= 12:
        return None
    step = np.median(differences)
    if not 0 < step <= SECONDS_PER_DAY:
        return None
    for jump in jumps.tolist():
        # Half a step away from the jump, so that midnight belongs to its own month.
        inner_times = np.array([times[jump] - step / 2, times[jump + 1] + step / 2])
        last, first = convert_to_timestamps(inner_times, origin)
        if first.month != last.month + 1:
            return None
        month_length = 28 if last.month == 2 and last.day < 29 else last.days_in_month
        elapsed = (first.day + month_length - last.day) * SECONDS_PER_DAY
        elapsed += ((first - first.normalize()) - (last - last.normalize())).total_seconds()
        differences[jump] = elapsed - step
    joined = times[0] + np.r_[0, differences.cumsum()]
    return joined if np.ptp(joined) <= 366 * SECONDS_PER_DAY else None


def correct_isolated_times(times: ndarray) -> ndarray:
    """Move each time that is far from two neighbours that leave one step free between them.

    `times` are those of one series, in seconds, and are overwritten. Returns the moved indices.
    """
    differences = np.diff(times)
    is_far = np.abs(differences) > MIN_OUTLIER_DISTANCE
    indices = 1 + np.flatnonzero(is_far[:-1] & is_far[1:])
    if not len(indices):
        return indices
    step = np.median(differences)
    if np.mean(differences * step > 0) < MIN_ORDERED_FRACTION:
        return indices[:0]
    before, after = times[indices - 1], times[indices + 1]
    is_free = np.abs(after - before - 2 * step) < STEP_TOLERANCE * abs(step)
    is_outside = (times[indices] - before) * (after - times[indices]) < 0
    indices = indices[is_free & is_outside]
    times[indices] = (times[indices - 1] + times[indices + 1]) / 2
    return indices
