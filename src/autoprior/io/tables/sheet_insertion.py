"""Inserts rows into a sheet, and moves the references to the rows below as Excel does."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from lxml import etree
from numpy import ndarray

from ...errors import InputError
from ...tables.dates import parse_time_of_day
from ...tables.time_axis import SECONDS_PER_DAY
from .export import MAX_EXCEL_ROWS
from .formulas import TOKEN_PATTERN, format_column_letters, parse_column_letters
from .number_format import is_number
from .workbook_package import WorkbookPackage, enumerate_children, parse_row_number

_REFERENCE_TAGS = ("{*}f", "{*}formula", "{*}formula1", "{*}formula2", "{*}definedName")
_REFERENCE_PART_PATTERN = rb"<(?:\w+:)?(?:f|formula\d?|definedName)[\s>]"


def insert_sheet_rows(
    package: WorkbookPackage,
    sheet: str,
    *,
    preceding_rows: ndarray,
    template_rows: ndarray,
    texts: Mapping[int, Sequence[str]],
    template_texts: Mapping[int, Sequence[str]],
) -> None:
    """Add rows to `sheet`, with the cell styles of existing ones.

    Parameters
    ----------
    package : WorkbookPackage
        The workbook to edit.
    sheet : str
    preceding_rows, template_rows : ndarray of shape (new rows,)
        For each new row, the 0-based row that it follows (non-decreasing) and the one it imitates.
    texts, template_texts : mapping
        By column index, the text of each new cell and of its template.

    Raises
    ------
    InputError
        If the sheet would have too many rows, or has a formula that the new rows would break.
    """
    root = package.edit_part(package.sheet_parts[sheet])
    sheet_data = root.find("{*}sheetData")
    rows = dict(enumerate_children(sheet_data, "{*}row", parse_row_number))
    if max(rows) + len(preceding_rows) > MAX_EXCEL_ROWS:
        raise InputError(f"--insert-rows would exceed Excel's limit of {MAX_EXCEL_ROWS:,} rows")
    _move_references(package, sheet, root, preceding_rows)
    cells = {
        row: dict(enumerate_children(element, "{*}c", parse_column_letters))
        for row, element in rows.items()
    }
    for row, element in rows.items():
        number = _shift_row_number(row + 1, preceding_rows)
        element.set("r", str(number))
        for column, cell in cells[row].items():
            cell.set("r", f"{format_column_letters(column)}{number}")

    for index in reversed(range(len(preceding_rows))):
        preceding_row = int(preceding_rows[index])
        number = preceding_row + index + 2
        element = sheet_data.makeelement(rows[preceding_row].tag, r=str(number))
        for column, template in cells[int(template_rows[index])].items():
            cell = etree.SubElement(
                element, template.tag, r=f"{format_column_letters(column)}{number}"
            )
            if template.get("s"):
                cell.set("s", template.get("s"))
            if column in texts:
                _write_cell(cell, template, texts[column][index], template_texts[column][index])
        rows[preceding_row].addnext(element)


def _write_cell(cell: Any, template: Any, text: str, template_text: str) -> None:
    """Write `text` as the kind of value that `template` holds: a number, a date or text."""
    namespace = cell.tag.removesuffix("c")
    stored = template.findtext("{*}v")
    if template.get("t", "n") != "n" or not stored:
        cell.set("t", "inlineStr")
        etree.SubElement(etree.SubElement(cell, f"{namespace}is"), f"{namespace}t").text = text
        return
    if text == template_text:
        text = stored
    elif not is_number(text):  # Dates and times are serial numbers of days.
        seconds = parse_time_of_day(text) - parse_time_of_day(template_text)
        if np.isnan(seconds):
            seconds = (pd.Timestamp(text) - pd.Timestamp(template_text)).total_seconds()
        text = repr(float(stored) + seconds / SECONDS_PER_DAY)
    etree.SubElement(cell, f"{namespace}v").text = text


def _shift_row_number(number: int, preceding_rows: ndarray) -> int:
    shifted = number + int(preceding_rows.searchsorted(number - 1))
    return min(shifted, MAX_EXCEL_ROWS + 1)


def _shift_range(reference: str, preceding_rows: ndarray) -> str:
    return re.sub(r"\d+", lambda m: str(_shift_row_number(int(m[0]), preceding_rows)), reference)


def _move_references(
    package: WorkbookPackage, sheet: str, sheet_root: Any, preceding_rows: ndarray
) -> None:
    """Update the formulas, charts, names and ranges of the workbook that refer to `sheet`."""
    for name in package.list_parts(_REFERENCE_PART_PATTERN):
        root = package.edit_part(name)
        is_target_sheet = root is sheet_root
        for element in root.iter(*_REFERENCE_TAGS):
            if element.text:
                _move_formula(element, sheet, is_target_sheet, preceding_rows)
    for root in (sheet_root, *map(package.edit_part, package.list_table_parts(sheet))):
        for element in root.xpath("descendant-or-self::*[@ref or @sqref]"):
            for attribute in {"ref", "sqref"} & set(element.attrib):
                element.set(attribute, _shift_range(element.get(attribute), preceding_rows))
    if package.read_formulas():
        package.request_recalculation()


def _move_formula(element: Any, sheet: str, is_target_sheet: bool, preceding_rows: ndarray) -> None:
    pieces = []
    position = 0
    for match in TOKEN_PATTERN.finditer(element.text):
        named_sheet = (match["sheet"] or "").strip("'").replace("''", "'")
        if not match["range"] or not (named_sheet == sheet if named_sheet else is_target_sheet):
            continue
        _check_movable(element, match["range"], is_target_sheet)
        pieces.append(element.text[position : match.start("range")])
        pieces.append(_shift_range(match["range"], preceding_rows))
        position = match.end("range")
    element.text = "".join([*pieces, element.text[position:]])


def _check_movable(element: Any, reference: str, is_target_sheet: bool) -> None:
    """A formula that spans several cells stays valid only if it refers to their own rows."""
    span = element.get("ref", "")
    if ":" not in span:
        return
    first_row = re.findall(r"\d+", span)[0]
    relative_rows = set(re.findall(r"(?<![$\d])\d+", reference))
    is_row_wise = element.get("t") == "shared" and is_target_sheet and relative_rows <= {first_row}
    if not is_row_wise:
        raise InputError(
            f"--insert-rows would break the formula in {span}; replace it by its values, or save"
            " the sheet as CSV"
        )
