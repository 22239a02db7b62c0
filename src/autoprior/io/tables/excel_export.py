"""Writes Arrow columns as a new workbook. What an Excel cell would round is written as text."""

import datetime
import io
import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter

from ...tables.cells import iterate_chunks

MAX_EXCEL_DIGITS = 15
FIRST_EXCEL_DATE = datetime.date(1900, 3, 1)
"""Excel has no dates before 1900, and counts a 29 February in that year."""
LAST_EXCEL_DATE = datetime.date(9999, 12, 30)


class _ExactFloat(float):
    """XlsxWriter formats numbers with 16 digits, and float64 needs 17 to round-trip."""

    def __format__(self, format_spec: str) -> str:
        return float.__repr__(self)


def encode_workbook(names: Sequence[str], columns: Sequence[pa.Array]) -> bytes:
    """Return an .xlsx file with a header row of `names` above `columns`."""
    buffer = io.BytesIO()
    # With `in_memory`, no temporary file holds the data, and no disk error can occur here.
    with xlsxwriter.Workbook(buffer, {"in_memory": True, "use_zip64": True}) as workbook:
        sheet = workbook.add_worksheet()
        date_formats = {
            datetime.date: workbook.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.datetime: workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        for column_index, (name, column) in enumerate(zip(names, columns, strict=True)):
            _write_cell(sheet, 0, column_index, name, date_formats)
            column = _convert_to_excel_type(column)
            for chunk in iterate_chunks(len(column)):
                for row, value in enumerate(column[chunk].to_pylist(), chunk.start + 1):
                    _write_cell(sheet, row, column_index, value, date_formats)
    return buffer.getvalue()


def _convert_to_excel_type(column: pa.Array) -> pa.Array:
    """Return `column` as booleans, float64, dates or naive timestamps if exact, or else as text."""
    data_type = column.type
    if pa.types.is_boolean(data_type) or pa.types.is_float64(data_type):
        return column
    if pa.types.is_duration(data_type):
        return pa.array(column.to_pandas().astype("str"))
    text = column.cast(pa.large_string())
    if pa.types.is_floating(data_type):  # Through text, float32 0.1 does not become 0.10000000149.
        return text.cast(pa.float64())
    if pa.types.is_integer(data_type) or pa.types.is_decimal(data_type):
        digits = pc.replace_substring_regex(text, r"^[-0.]+|\.0*$|\.", "")
        is_exact = (pc.max(pc.utf8_length(digits)).as_py() or 0) <= MAX_EXCEL_DIGITS
        return text.cast(pa.float64()) if is_exact else text
    if pa.types.is_date(data_type) or (pa.types.is_timestamp(data_type) and not data_type.tz):
        days = column.cast(pa.date32(), safe=False)
        is_exact = pc.and_(pc.greater_equal(days, FIRST_EXCEL_DATE), pc.less(days, LAST_EXCEL_DATE))
        if pa.types.is_timestamp(data_type):
            rounded = column.cast(pa.timestamp("ms"), safe=False)
            is_exact = pc.and_(is_exact, pc.equal(rounded.cast(data_type), column))
            column = rounded
        if pc.all(is_exact).as_py():
            return column
    return text


def _write_cell(sheet: Any, row: int, column: int, value: Any, date_formats: dict) -> None:
    match value:
        case None | "":
            pass
        case bool():
            sheet.write_boolean(row, column, value)
        case float() if math.isfinite(value):
            sheet.write_number(row, column, _ExactFloat(value))
        case float() if math.isnan(value):
            pass
        case datetime.date():
            is_datetime = isinstance(value, datetime.datetime)
            cell_format = date_formats[datetime.datetime if is_datetime else datetime.date]
            sheet.write_datetime(row, column, value, cell_format)
        case str() if value.startswith("<r>") and value.endswith("</r>"):
            # `write_string` would insert such text as unescaped XML.
            sheet.write_rich_string(row, column, value[0], value[1], value[2:])
        case _:
            sheet.write_string(row, column, str(value))
