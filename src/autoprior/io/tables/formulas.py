"""Finds the formulas of a workbook whose values depend on given cells.

Formulas are not evaluated. A reference that cannot be resolved, such as a defined name, a table
column or `INDIRECT`, is assumed to depend on every cell.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .export import MAX_EXCEL_COLUMNS, MAX_EXCEL_ROWS

MAX_PASSES = 12
"""If dependencies still propagate after this many passes, all formulas count as dependent."""
_CELL = r"\$?[A-Z]{1,3}\$?\d+"
TOKEN_PATTERN = re.compile(
    r'"(?:[^"]|"")*"|#[A-Z/0]+[!?]?'  # A string or an error constant.
    r"|(?:(?P<sheet>'(?:[^']|'')+'|[\w.]+)!)?"
    rf"(?P<range>{_CELL}(?::{_CELL})?|\$?[A-Z]{{1,3}}:\$?[A-Z]{{1,3}}|\$?\d+:\$?\d+)(?![\w.(\[!])"
    r"|(?P<function>[^\W\d][\w.]*)\("
    r"|[\d.]+(?:E[-+]?\d+)?|(?:TRUE|FALSE)\b"
    r"|(?P<unresolved>[\w\[:'])"
)
_DYNAMIC_FUNCTIONS = ("INDIRECT", "OFFSET", "ANCHORARRAY")


class CellRange(NamedTuple):
    """A rectangle of 0-based cells, as slices."""

    sheet: str
    rows: slice
    columns: slice


@dataclass(frozen=True, slots=True)
class Formula:
    """A formula and the cells that hold its result.

    Attributes
    ----------
    target : CellRange
        One cell, or the range of an array formula.
    text : str
        The formula without its equals sign. Empty for a data table.
    row_offset, column_offset : int
        Distance from the cell that defines a shared formula, which shifts relative references.
    has_cached_value : bool
        Whether the file stores the result.
    is_standalone : bool
        Whether the formula is neither shared nor an array formula.
    """

    target: CellRange
    text: str
    row_offset: int = 0
    column_offset: int = 0
    has_cached_value: bool = True
    is_standalone: bool = True

    @property
    def is_gap_placeholder(self) -> bool:
        """Whether this is a bare `=NA()`, which is Excel's notation for a missing value."""
        return self.is_standalone and self.text.strip().upper() == "NA()"


def format_column_letters(column: int) -> str:
    """Return the letters of the 0-based `column`: "A" for 0 and "AA" for 26."""
    if column < 0:
        return ""
    return format_column_letters(column // 26 - 1) + chr(ord("A") + column % 26)


def parse_column_letters(reference: str) -> int:
    """Return the 0-based column of a reference such as "AB" or "AB12"."""
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def parse_range(sheet: str, text: str, row_offset: int = 0, column_offset: int = 0) -> CellRange:
    """Parse "B2", "$B$2:C9", "B:B" or "2:3". The offsets shift the parts that have no `$`."""
    rows = [
        int(digits) - 1 + (0 if anchor else row_offset)
        for anchor, digits in re.findall(r"(\$?)(\d+)", text)
    ]
    columns = [
        parse_column_letters(letters) + (0 if anchor else column_offset)
        for anchor, letters in re.findall(r"(\$?)([A-Z]+)", text)
    ]
    return CellRange(
        sheet,
        slice(min(rows, default=0), max(rows, default=MAX_EXCEL_ROWS) + 1),
        slice(min(columns, default=0), max(columns, default=MAX_EXCEL_COLUMNS) + 1),
    )


def _list_precedents(formula: Formula) -> list[CellRange] | None:
    """Return the ranges that `formula` reads, or None if they cannot all be resolved."""
    if not formula.text:
        return None
    precedents = []
    for token in TOKEN_PATTERN.finditer(formula.text.upper()):
        if token["unresolved"] or (token["function"] or "").endswith(_DYNAMIC_FUNCTIONS):
            return None
        if token["range"]:
            sheet = token["sheet"] or formula.target.sheet.upper()
            if token["sheet"] and sheet.startswith("'"):
                sheet = sheet[1:-1].replace("''", "'")
            if ":" in sheet:  # A range of sheets.
                return None
            offsets = formula.row_offset, formula.column_offset
            precedents.append(parse_range(sheet, token["range"], *offsets))
    return precedents


def find_dependents(
    formulas: Sequence[Formula], sheet: str, cells: Mapping[int, ndarray]
) -> list[Formula]:
    """Return the `formulas` that depend on some cells of `sheet`, directly or transitively.

    `cells` maps a column index to row indices.
    """
    cells = {column: rows for column, rows in cells.items() if len(rows)}
    if not cells or not formulas:
        return []
    extents = [
        CellRange(sheet, slice(0, int(rows.max()) + 1), slice(0, column + 1))
        for column, rows in cells.items()
    ]
    dirty = _allocate_masks([*extents, *(formula.target for formula in formulas)])
    for column, rows in cells.items():
        dirty[sheet.upper()][rows, column] = True

    dependents: list[Formula] = []
    pending = [(formula, _list_precedents(formula)) for formula in formulas]
    for _ in range(MAX_PASSES):
        unaffected: list[tuple[Formula, list[CellRange] | None]] = []
        for formula, precedents in pending:
            if precedents is None or any(
                name in dirty and dirty[name][rows, columns].any()
                for name, rows, columns in precedents
            ):
                name, target_rows, target_columns = formula.target
                dirty[name.upper()][target_rows, target_columns] = True
                dependents.append(formula)
            else:
                unaffected.append((formula, precedents))
        if len(unaffected) == len(pending):
            return dependents
        pending = unaffected[::-1]  # Alternate, so that chains in either direction take one pass.
    return list(formulas)


def _allocate_masks(ranges: Iterable[CellRange]) -> dict[str, ndarray]:
    """Return a false mask that covers `ranges` for each sheet, by its uppercase name."""
    shapes: dict[str, tuple[int, int]] = {}
    for sheet, rows, columns in ranges:
        row_count, column_count = shapes.get(sheet.upper(), (0, 0))
        shapes[sheet.upper()] = max(row_count, rows.stop), max(column_count, columns.stop)
    return {sheet: np.zeros(shape, bool, order="F") for sheet, shape in shapes.items()}
