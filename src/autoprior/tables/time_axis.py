"""The time of each row, and the columns from which it was read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86400
SECONDS_PER_YEAR = 365.2425 * SECONDS_PER_DAY
EPOCH = pd.Timestamp("1970-01-01")
SERIAL_EPOCH = 25569
"""`EPOCH` as a spreadsheet's serial number of days."""


@dataclass(frozen=True)
class TimeField:
    """One column of a time axis.

    Attributes
    ----------
    column : int
        Its index in the table.
    kind : str
        "date" (text), "compact date" (a number such as 20240131), "time of day" (text), "hhmm",
        "instant" (a time type), "number", "epoch", "serial date", or a key of `COMPONENT_NAMES`.
    date_format : str or None
        The `strptime` format of a date.
    unit : float
        Seconds per unit of a numeric field.
    offset : float
        The least value, in seconds, of a field that counts to the end of its period, as hours from
        1 to 24 do. Otherwise 0.
    """

    column: int
    kind: str
    date_format: str | None = None
    unit: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The times of a table as they are written.

    Attributes
    ----------
    times : ndarray of shape (rows,)
        Seconds from `origin`, or a numeric column's own values. NaN where a row has no time.
    fields : list of TimeField
        The source columns.
    origin : pandas.Timestamp or None
        The instant at which `times` is 0, with a time zone if the cells have one. None if the
        times are not dates.
    """

    times: ndarray
    fields: list[TimeField]
    origin: pd.Timestamp | None = None

    @property
    def columns(self) -> list[int]:
        """The index of each source column."""
        return [field.column for field in self.fields]

    @property
    def is_in_seconds(self) -> bool:
        """Whether the unit of `times` is known."""
        return self.fields[0].kind != "number"

    def describe_format(self) -> str:
        """Return the format or kind of each field."""
        kinds = [field.date_format or field.kind for field in self.fields]
        return ", ".join(kind for kind in kinds if kind not in ("instant", "number"))


def build_epoch_axis(seconds: ndarray, fields: list[TimeField]) -> TimeAxis:
    """Return the axis of `seconds` since 1970, which are overwritten."""
    start = np.nanmin(seconds)
    seconds -= start
    return TimeAxis(seconds, fields, pd.Timestamp(np.datetime64(round(start * 1e6), "us")))


def convert_to_seconds(timestamps: pd.Series | pd.Index, origin: Any) -> ndarray:
    """Return the seconds from `origin` to each of `timestamps`, with NaN for NaT."""
    return np.array(pd.TimedeltaIndex(timestamps - origin) / pd.Timedelta(seconds=1), float)


def convert_to_timestamps(seconds: ndarray, origin: Any) -> pd.DatetimeIndex:
    """Return the instants `seconds` after `origin`, which is one instant or one for each."""
    return origin + pd.TimedeltaIndex(np.rint(seconds * 1e6).astype("m8[us]"))
