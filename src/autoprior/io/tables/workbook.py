"""One sheet of an Excel workbook. Formulas are never overwritten."""

import datetime
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree
from numpy import ndarray
from python_calamine import CalamineError, CalamineWorkbook

from ...errors import InputError
from ...tables.absent_rows import AbsentRows
from ...tables.cells import TextColumn
from ...tables.schema import ColumnRole
from ...tables.structure import TypedColumns
from ..input_checks import check_size, translate_read_errors
from .body import locate_sheet_body
from .cell_file import CellFile, infer_number_formats, parse_columns
from .export import EXCEL_SUFFIXES
from .formulas import CellRange, Formula, find_dependents, parse_column_letters
from .sheet_insertion import insert_sheet_rows
from .table import Changes, Dialect
from .workbook_package import WorkbookPackage

MAX_UNPACKED_SIZE = 2**29
"""In bytes of XML, which is about ten million cells."""
MAX_SHEET_AREA = 2**25
"""In cells, from A1 to the last used row and column."""
MIN_NUMERIC_ROWS = 3
"""A sheet with fewer rows that contain a number is not taken for the table."""
_READ_ERRORS = (CalamineError, etree.XMLSyntaxError, KeyError)


@dataclass(frozen=True, eq=False)
class SheetGrid:
    """The text of each column of a sheet, from its first row. Implements `CellGrid`."""

    columns: Sequence[TextColumn]

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[Any]], float_format: str = "") -> SheetGrid:
        """Convert cell values to text. The default `float_format` is exact."""
        columns = [
            pa.array(
                [_format_cell(v, float_format) for v in _restore_midnights(column)],
                pa.large_string(),
            )
            for column in zip(*rows, strict=True)
        ]
        return cls(columns or [pa.array([], pa.large_string())])

    @property
    def field_counts(self) -> ndarray:
        """The number of cells in each row."""
        return np.full(len(self.columns[0]), len(self.columns))

    def get_line_numbers(self, rows: ndarray) -> ndarray:
        """Return the 1-based row numbers."""
        return rows + 1

    def get_row(self, row: int) -> list[str]:
        """Return the cells of `row`."""
        return [column[row].as_py() for column in self.columns]

    def get_column(self, column: int, rows: ndarray) -> TextColumn:
        """Return the cells of `column` in `rows`."""
        return pa.chunked_array([self.columns[column].take(rows)])


@dataclass(frozen=True, eq=False)
class WorkbookFile(CellFile):
    """A table in a sheet.

    Attributes
    ----------
    content : bytes
        The workbook file.
    sheet : str
        Name of the sheet that holds the table.
    other_sheets : list of str
        Names of the other sheets.
    grid : SheetGrid
        Text of the sheet's cells, with the cached values of formulas.
    formulas : list of Formula
        The formulas of all sheets.
    """

    content: bytes
    sheet: str
    other_sheets: list[str]
    grid: SheetGrid
    formulas: list[Formula]
    suffixes = EXCEL_SUFFIXES

    @classmethod
    def read(cls, path: Path, dialect: Dialect) -> tuple[WorkbookFile, TypedColumns]:
        """Return the writer and the data rows of the sheet `dialect.variable`, or the only table.

        Raises
        ------
        InputError
            If the file is corrupt, exceeds a limit, or has several tables and none is named.
        """
        with translate_read_errors(path, "an Excel workbook", *_READ_ERRORS):
            _check_workbook_size(path)
        return cls._parse(path, path.read_bytes(), dialect)

    @classmethod
    def _parse(
        cls, path: Path, content: bytes, dialect: Dialect
    ) -> tuple[WorkbookFile, TypedColumns]:
        """`path` names the workbook in error messages."""
        with translate_read_errors(path, "an Excel workbook", *_READ_ERRORS):
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
            sheet, rows = _select_sheet(path, workbook, dialect.variable)
            package = WorkbookPackage(content)
            formulas = package.read_formulas()
            merged_ranges = package.read_merged_ranges(sheet)
        for formula in formulas:
            area = formula.target.rows.stop * formula.target.columns.stop
            check_size(path, area, MAX_SHEET_AREA, "cells in a sheet's used range")
        grid = SheetGrid.from_rows(rows)
        body = locate_sheet_body(grid, dialect.missing)
        # Excel shows 15 digits, so 0.30000000000000004 must not set a column's precision.
        formats = infer_number_formats(SheetGrid.from_rows(rows, ".15g"), body, dialect, ",")
        other_sheets = [name for name in workbook.sheet_names if name != sheet]
        file = cls(body, formats, content, sheet, other_sheets, grid, formulas)
        columns = parse_columns(grid, body, formats, dialect)
        file._exclude_formulas(columns)
        file._exclude_merged_cells(columns, merged_ranges)
        return file, columns

    def _exclude_merged_cells(self, columns: TypedColumns, ranges: Sequence[CellRange]) -> None:
        """Ensure that the hidden cells of a merged range, all but its first, are not gaps."""
        is_hidden = np.zeros((len(self.grid.field_counts), len(self.body.names)), bool)
        for merged in ranges:
            cells = is_hidden[merged.rows, merged.columns]
            cells[1:] = True
            cells[:, 1:] = True
        for column, gaps in columns.gaps.items():
            gaps &= ~is_hidden[self.body.rows, column]

    def insert_rows(self, rows: AbsentRows, dialect: Dialect) -> tuple[WorkbookFile, TypedColumns]:
        """Return the writer and the data rows of the workbook with the new `rows`."""
        package = WorkbookPackage(self.content)
        texts = self.format_new_cells(rows)
        template_texts = {
            column: self.grid.columns[column].take(self.body.rows[rows.templates]).to_pylist()
            for column in texts
        }
        insert_sheet_rows(
            package,
            self.sheet,
            preceding_rows=self.body.rows[rows.positions - 1],
            template_rows=self.body.rows[rows.templates],
            texts=texts,
            template_texts=template_texts,
        )
        return self._parse(
            Path("the workbook"), package.encode(), replace(dialect, variable=self.sheet)
        )

    def _mask_formulas(self, formulas: Iterable[Formula]) -> ndarray:
        """Return a mask, of shape (data rows, columns), of the cells that `formulas` fill."""
        mask = np.zeros((len(self.grid.field_counts), len(self.body.names)), bool)
        for formula in formulas:
            if formula.target.sheet == self.sheet and not formula.is_gap_placeholder:
                mask[formula.target.rows, formula.target.columns] = True
        return mask[self.body.rows]

    def _exclude_formulas(self, columns: TypedColumns) -> None:
        """Ensure that no formula is a gap, and that no result computed from a gap is observed."""
        is_formula = self._mask_formulas(self.formulas)
        if not is_formula.any():
            return
        is_uncached = self._mask_formulas(f for f in self.formulas if not f.has_cached_value)
        for column, gaps in columns.gaps.items():
            gaps &= ~is_formula[:, column]
        gap_rows = {column: self.body.rows[gaps] for column, gaps in columns.gaps.items()}
        is_unreliable = self._mask_formulas(find_dependents(self.formulas, self.sheet, gap_rows))
        for column, values in columns.numbers.items():
            is_derived = is_formula[:, column].all() or is_uncached[:, column].mean() > 0.5
            if is_derived:
                columns.read_only[column] = ColumnRole.FORMULA
            else:
                values[is_unreliable[:, column]] = np.nan

    def _exclude_formula_changes(self, changes: Changes) -> Changes:
        is_formula = self._mask_formulas(self.formulas)
        return {
            column: (rows[~is_formula[rows, column]], values[~is_formula[rows, column]])
            for column, (rows, values) in changes.items()
        }

    def _find_stale_formulas(self, changes: Changes) -> list[Formula]:
        changed_rows = {column: self.body.rows[rows] for column, (rows, _) in changes.items()}
        return find_dependents(self.formulas, self.sheet, changed_rows)

    def encode(self, changes: Changes) -> bytes:
        """Return the workbook with `changes`, and without the cached values that they outdate."""
        changes = self._exclude_formula_changes(changes)
        numbers: dict[int, dict[int, str]] = defaultdict(dict)
        for column, (rows, values) in changes.items():
            for row, value in zip(self.body.rows[rows].tolist(), values.tolist(), strict=True):
                numbers[row][column] = self.formats[column].format_plain(value)
        if not numbers:
            return self.content
        package = WorkbookPackage(self.content)
        package.clear_cached_values(f.target for f in self._find_stale_formulas(changes))
        package.write_numbers(self.sheet, numbers)
        if self.formulas:
            package.request_recalculation()
        return package.encode()

    def convert_to_arrow(self, changes: Changes) -> pa.Table:
        """Return the data rows with `changes`, except those to formulas."""
        return super().convert_to_arrow(self._exclude_formula_changes(changes))

    def read_cells(self, changes: Changes) -> Iterator[TextColumn]:
        """Yield each column's text, which is empty for the formulas that depend on `changes`."""
        is_stale = self._mask_formulas(self._find_stale_formulas(changes))
        for column in range(len(self.body.names)):
            cells = self.grid.get_column(column, self.body.rows)
            yield pc.if_else(pa.array(is_stale[:, column]), "", cells)

    def describe_encoding(self) -> list[str]:
        """Return a message about cached values, if the workbook has formulas."""
        if all(formula.is_gap_placeholder for formula in self.formulas):
            return []
        return [
            "Formulas are kept. Those that depend on a changed cell have no cached value until a"
            " spreadsheet opens and saves the file."
        ]

    def describe_conversion(self) -> list[str]:
        """Return messages that name the sheets and formulas that another format loses."""
        messages = super().describe_conversion()
        if self.other_sheets:
            messages.append(f"Not copied: the sheets {', '.join(self.other_sheets)}.")
        columns = np.flatnonzero(self._mask_formulas(self.formulas).any(axis=0))
        if len(columns):
            names = ", ".join(self.body.names[c] or f"column {c + 1}" for c in columns)
            messages.append(
                f"Not copied: the formulas in {names}. Their cells hold the cached value, or are"
                " empty if there is none or it depends on a changed cell."
            )
        return messages


def _restore_midnights(column: Sequence[Any]) -> Sequence[Any]:
    """Give the dates in a column of timestamps the time of day that calamine omits at midnight."""
    if datetime.datetime not in map(type, column):
        return column
    return [
        datetime.datetime.combine(value, datetime.time()) if type(value) is datetime.date else value
        for value in column
    ]


def _format_cell(value: Any, float_format: str) -> str:
    if isinstance(value, float):
        return format(value, float_format).removesuffix(".0")
    return str(value)


def _check_workbook_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked_size = sum(entry.file_size for entry in archive.infolist())
        check_size(path, unpacked_size, MAX_UNPACKED_SIZE, "bytes when unpacked")
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                area = _measure_sheet_area(archive.read(name))
                check_size(path, area, MAX_SHEET_AREA, "cells in a sheet's used range")


def _measure_sheet_area(sheet_xml: bytes) -> int:
    """Return the number of cells up to the last non-empty one, all of which calamine allocates."""
    column_letters = {b"A"}
    last_row = b"0"
    for match in re.finditer(rb'c r="([A-Z]+)(\d+)"[^>/]*>', sheet_xml):
        column_letters.add(match[1])
        last_row = match[2]
    last_column = max(parse_column_letters(letters.decode()) for letters in column_letters)
    return int(last_row) * (last_column + 1)


def _select_sheet(path: Path, workbook: Any, name: str | None) -> tuple[str, list[list[Any]]]:
    """Return the name and rows of the sheet `name`, or else of the only sheet with numbers."""
    if name is not None and name not in workbook.sheet_names:
        raise InputError(f"{path} has no sheet {name!r}, only {', '.join(workbook.sheet_names)}")
    sheets = {
        candidate: workbook.get_sheet_by_name(candidate, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
        for candidate in ([name] if name else workbook.sheet_names)
    }
    numeric_sheets = [
        candidate
        for candidate, rows in sheets.items()
        if sum(float in map(type, row) for row in rows) >= MIN_NUMERIC_ROWS
    ]
    if len(numeric_sheets) > 1:
        raise InputError(
            f"{path} has the sheets {', '.join(numeric_sheets)}; say which with --sheet"
        )
    name = numeric_sheets[0] if numeric_sheets else max(sheets, key=lambda key: len(sheets[key]))
    return name, sheets[name]
