"""What the data rows of a file look like, by which its header and footer are recognized."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

from ...tables.cells import is_missing_token, normalize_cell
from ...tables.column_names import are_regular_years
from ...tables.dates import classify_cells, is_date
from .number_format import is_number, is_numeric_sample

MIN_DATA_RUN = 3
"""The search for a header ends after this many consecutive data rows."""
SPARSE_ROW_WEIGHT = 0.1
"""Weight in that count of a row with few numbers, such as the setting "Interval,60"."""
SUMMARY_LABELS = ("total", "sum", "mean", "average", "min", "minimum", "max", "maximum")
"""A trailing row that starts with one of these is a footer, although it has numbers."""


@dataclass(frozen=True)
class RowProfile:
    """The kinds of the columns of a table.

    Attributes
    ----------
    width : int
        Number of cells in a data row.
    numeric_columns, date_columns, used_columns : list of int
        Indices of the columns of numbers, of those of dates, and of all that have any text.
    sentinels : set of str
        Normalized words and numbers that denote a missing value.
    """

    width: int
    numeric_columns: list[int]
    date_columns: list[int]
    used_columns: list[int]
    sentinels: set[str]

    @classmethod
    def from_samples(cls, samples: Sequence[list[str]], sentinels: Collection[str]) -> Self:
        """Infer the profile from some cells of each column."""
        numeric_columns = [c for c, cells in enumerate(samples) if is_numeric_sample(cells)]
        date_columns = [
            column
            for column, cells in enumerate(samples)
            if column not in numeric_columns and classify_cells(cells) == "date"
        ]
        used_columns = [column for column, cells in enumerate(samples) if any(cells)]
        normalized = set(map(normalize_cell, sentinels))
        return cls(len(samples), numeric_columns, date_columns, used_columns, normalized)

    def _pad_row(self, cells: Sequence[str]) -> list[str]:
        return [*cells, *[""] * (self.width - len(cells))][: self.width]

    def _list_present(self, cells: Sequence[str], columns: Iterable[int]) -> list[str]:
        padded = self._pad_row(cells)
        present = [padded[column] for column in columns if not is_missing_token(padded[column])]
        return [cell for cell in present if normalize_cell(cell) not in self.sentinels]

    def _has_text_key(self, cells: Sequence[str]) -> bool:
        """Return whether the row has other text where data rows have a date or a first number."""
        if dates := self._list_present(cells, self.date_columns[:1]):
            return not is_date(dates[0])
        first = self._list_present(cells, [0] if 0 in self.numeric_columns else [])
        return bool(first) and not is_number(first[0])

    def find_header(self, rows: Iterable[list[str]]) -> list[list[str]]:
        """Return the leading `rows`, up to the last that is not data."""
        seen: list[list[str]] = []
        header_length = 0
        data_run = 0.0
        for index, cells in enumerate(rows):
            seen.append(cells)
            present = self._list_present(cells, self.numeric_columns)
            is_numbered = (
                index == 0 and len(present) > 1 and present == list(map(str, range(len(present))))
            )
            is_title = not present and len(cells) == 1 < self.width
            is_text = sum(not is_number(cell) for cell in present) > len(present) / 2
            follows_title = index > 0 and not data_run and len(seen[-2]) < self.width / 2
            is_metadata = follows_title and len(cells) < self.width / 2
            precedes_dates = bool(self.date_columns) and data_run < 1
            may_be_label = index == 0 or len(cells) != self.width or precedes_dates
            is_label = may_be_label and self._has_text_key(cells)
            has_years = data_run < 1 and are_regular_years(list(filter(is_number, cells)))
            if is_numbered or is_title or is_text or is_metadata or is_label or has_years:
                header_length = index + 1
                data_run = 0
            elif present:
                is_full = len(present) > len(self.numeric_columns) / 2
                data_run += 1 if is_full else SPARSE_ROW_WEIGHT
                if data_run >= MIN_DATA_RUN:
                    break
        return seen[:header_length]

    def count_footer_rows(self, reversed_rows: Iterable[list[str]]) -> int:
        """Return the number of trailing rows that are legends or other text."""
        return sum(1 for _ in takewhile(self._is_footer, reversed_rows))

    def _is_footer(self, cells: list[str]) -> bool:
        if self.width == 1:
            return False
        if len(cells) == 1:
            return not (is_number(cells[0]) or is_date(cells[0]) or is_missing_token(cells[0]))
        if self._has_text_key(cells) and cells[0].strip(" :").lower() in SUMMARY_LABELS:
            return True
        has_number = any(map(is_number, self._list_present(cells, self.numeric_columns)))
        return self._has_text_key(cells) and (len(cells) != self.width or not has_number)

    def select_names(self, header: Sequence[list[str]]) -> list[str]:
        """Return the row of `header` that has a distinct name for the most columns.

        Rows of units repeat their cells. Metadata is wider or narrower than the data, or is a row
        of keys above a row of numbers.
        """
        has_numbers = [any(map(is_number, cells)) for cells in header]
        best_score: tuple[int, ...] = (0, True, True)
        names = [""] * self.width
        for index, cells in enumerate(header):
            is_short = len(cells) < self.width
            if len(cells) == self.width - 1 > 1:  # R omits the column of row names.
                cells = ["", *cells]
            padded = self._pad_row(cells)
            name_count = len({padded[column] for column in self.used_columns} - {""})
            is_partial = len(header) > 1 and name_count <= len(self.used_columns) / 2
            if self.width > 1 and (is_partial or (is_short and has_numbers[index])):
                continue
            is_misaligned = sum(map(bool, cells)) > max(2 * len(self.used_columns), self.width)
            is_misaligned |= any(cells[self.width :])
            is_keys = any(has_numbers[index + 1 : index + 2]) and index + 2 < len(header)
            score = (not (is_keys or is_misaligned), name_count, not has_numbers[index])
            if self.width == 1 or not any(names) or score > best_score:
                best_score, names = score, padded
        return names
