"""Sentinel values: numbers such as -200 or 9999 that denote a missing measurement."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import InputError

MIN_SAMPLE_COUNT = 20
"""A sentinel is not suspected among fewer observed values."""
MIN_CONVENTIONAL_DIGITS = 4
"""A negative run of this many nines is read as missing without being declared."""
REMOTE_DISTANCE = 5
"""In central ranges. A run of nines that is so far from all other values need not repeat."""
MIN_DISTINCT_COUNT = 10
"""In a column with fewer other distinct values, an extreme value may be a category code."""
CENTRAL_QUANTILES = (0.01, 0.99)
"""A sentinel is farther from all other values than these quantiles are from each other."""


def convert_sentinels(missing: Any) -> ndarray:
    """Return the argument `missing` (None, a number or numbers) as a 1D float array.

    Raises
    ------
    InputError
        If `missing` contains anything but real numbers.
    """
    try:
        values = list(missing) if isinstance(missing, set | frozenset) else missing
        return np.asarray(() if values is None else values, float).ravel()
    except TypeError, ValueError:
        raise InputError(
            f"missing must be a number or a sequence of numbers, got {missing!r}"
        ) from None


def find_sentinels(values: ndarray, sentinels: Any) -> ndarray:
    """Return a mask of the `values` that equal one of `sentinels`, in the precision of `values`."""
    sentinels = convert_sentinels(sentinels)
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            sentinels = sentinels.astype(values.dtype)
    return np.isin(values, sentinels)


def _count_nines(value: float) -> int:
    """Return the number of digits of a number such as -999.9, or 0 if any is not 9."""
    digits = f"{abs(value):.7g}".replace(".", "")
    return len(digits) if set(digits) == {"9"} and abs(value) >= 99 else 0


def _measure_isolation(value: float, others: ndarray) -> float:
    """Return the distance from `value` to `others`, in multiples of their central range."""
    distance = np.abs(others - value).min()
    central_range = np.ptp(np.quantile(others, CENTRAL_QUANTILES))
    return float(distance / central_range) if central_range else np.inf


def infer_sentinel(observed: ndarray) -> float | None:
    """Return the least of `observed` if it is a conventional sentinel, such as -9999 or -999.9."""
    value = observed.min(initial=0)
    if _count_nines(value) < MIN_CONVENTIONAL_DIGITS:
        return None
    others = observed[observed != value]
    is_isolated = not len(others) or others.min() > value / 2
    return float(value) if is_isolated else None


def detect_sentinel(observed: ndarray) -> float | None:
    """Return a negative integer or run of nines that is far from all other values.

    It must occur twice, unless it has three or more nines and is very far from them.
    """
    if len(observed) < MIN_SAMPLE_COUNT:
        return None
    for value in (observed.min(), observed.max()):
        nine_count = _count_nines(value)
        if not (nine_count or (value < 0 and value == round(value))):
            continue
        others = observed[observed != value]
        if not len(others):
            continue
        is_repeated = len(observed) - len(others) >= 2
        isolation = _measure_isolation(value, others)
        is_remote = isolation > REMOTE_DISTANCE and abs(value) > 2 * np.abs(others).max()
        if is_remote and (nine_count >= 3 or (is_repeated and value <= -99)):
            return float(value)
        if is_repeated and isolation > 1 and len(np.unique(others)) >= MIN_DISTINCT_COUNT:
            return float(value)
    return None


def remove_inferred_sentinels(columns: Sequence[tuple[ndarray, ndarray]]) -> set[float]:
    """Turn what `infer_sentinel` finds in any of `columns` into gaps in all, and return it.

    Each column is a pair of values and gap mask, which are overwritten.
    """
    sentinels: set[float] = set()
    while True:
        inferred = (infer_sentinel(values[np.isfinite(values)]) for values, _ in columns)
        new_sentinels = [sentinel for sentinel in inferred if sentinel is not None]
        if not new_sentinels:
            return sentinels
        for values, gaps in columns:
            gaps |= np.isin(values, new_sentinels)
            values[gaps] = np.nan
        sentinels.update(new_sentinels)


def find_suspected_sentinel(columns: Iterable[ndarray]) -> float | None:
    """Return the first result of `detect_sentinel` on the finite values of `columns`."""
    sentinels = (detect_sentinel(values[np.isfinite(values)]) for values in columns)
    return next(filter(None, sentinels), None)


def refuse_sentinel(sentinel: float | None, advice: str) -> None:
    """Raise `InputError` unless `sentinel` is None. `advice` is a format string that gets it."""
    if sentinel is not None:
        raise InputError(
            f"{sentinel:g} looks like a missing-value marker: {advice.format(sentinel)}"
        )


def check_sentinels(values: ndarray, advice: str) -> None:
    """Call `refuse_sentinel` on the columns of `values`, which has shape (rows, columns)."""
    refuse_sentinel(find_suspected_sentinel(values.T), advice)
