"""The interface of in-memory tables with typed columns."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from numpy import ndarray

from .structure import TypedColumns

if TYPE_CHECKING:  # Slow to import.
    from .absent_rows import AbsentRows

type Changes = Mapping[int, tuple[ndarray, ndarray]]
"""By column index: increasing indices of data rows, and the new value of each."""


class Frame(Protocol):
    """A pandas, xarray, Polars or Arrow table. Methods return copies."""

    def read_columns(self, sentinels: Sequence[float]) -> TypedColumns:
        """Return the columns by their types, with gaps in place of `sentinels`."""

    def insert_rows(self, rows: AbsentRows) -> Frame:
        """Return the table with the new `rows`."""

    def apply_changes(self, changes: Changes) -> Any:
        """Return the user's kind of object with `changes`, rounded to their columns' types."""

    def wrap_array(self, array: ndarray, columns: Sequence[int]) -> Any:
        """Return `array`, of shape (rows, len(columns)), with the labels of those columns."""
