"""Writes a table in a format other than its own, without altering its cells."""

import io
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from .export import EXCEL_SUFFIXES, MAX_EXCEL_TEXT_LENGTH, PARQUET_SUFFIXES, check_output_shape

_FORMULA_PATTERN = r"^[-+=@\t\r]"
_SIGNED_NUMBER_PATTERN = r"^[-+][-+0-9 .,()]*([eE][-+]?[0-9]+)?( ?[\pL%°]{1,8})?$"
"""Text such as "+999" or "-1.5 kg", which cannot call a function or refer to a cell."""


def check_exportable(table: pa.Table, path: Path) -> None:
    """Raise `InputError`, naming the column, if the format of `path` cannot hold a cell."""
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return
    check_output_shape(path, table.shape)
    for name, column in zip(table.column_names, _decode_columns(table), strict=True):
        is_binary = "binary" in str(column.type) or isinstance(column.type, pa.BaseExtensionType)
        if is_binary or pa.types.is_nested(column.type):
            raise InputError(
                f"column {name!r} has type {column.type}, which {suffix} cannot hold;"
                " write .parquet"
            )
        if suffix in EXCEL_SUFFIXES:
            length = len(name)
            if _is_text(column):
                length = max(length, pc.max(pc.utf8_length(column)).as_py() or 0)
            if length > MAX_EXCEL_TEXT_LENGTH:
                raise InputError(
                    f"column {name[:50]!r} has a cell of {length:,} characters; Excel's limit is"
                    f" {MAX_EXCEL_TEXT_LENGTH:,}"
                )


def describe_export(table: pa.Table, path: Path) -> list[str]:
    """Return messages that name the columns that `export_table` alters."""
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        pairs = zip(table.column_names, _deduplicate_names(table.column_names), strict=True)
        renamed = [new for old, new in pairs if new != old]
        return [f"Duplicate column names became: {', '.join(renamed)}."] if renamed else []
    if suffix in EXCEL_SUFFIXES:
        return []
    escaped = [
        name
        for name, column in zip(table.column_names, _decode_columns(table), strict=True)
        if _has_formula_text(pa.array([name])) or (_is_text(column) and _has_formula_text(column))
    ]
    if not escaped:
        return []
    return [f"Text that starts like a formula has a leading apostrophe in: {', '.join(escaped)}."]


def export_frame(frame: Any, path: Path) -> bytes:
    """Return the pandas DataFrame `frame`, without its index, in the format of `path`."""
    columns = [frame.iloc[:, index] for index in range(frame.shape[1])]
    arrays = [pa.array(c.astype("str") if c.dtype == object else c) for c in columns]
    return export_table(pa.Table.from_arrays(arrays, list(map(str, frame.columns))), path)


def export_table(table: pa.Table, path: Path) -> bytes:
    """Return `table` in the format that the suffix of `path` names.

    Raises
    ------
    InputError
        If that format cannot hold one of the cells.
    """
    check_exportable(table, path)
    suffix = path.suffix.lower()
    buffer = io.BytesIO()
    if suffix in PARQUET_SUFFIXES:
        import pyarrow.parquet as pq

        pq.write_table(table.rename_columns(_deduplicate_names(table.column_names)), buffer)
        return buffer.getvalue()
    columns = _decode_columns(table)
    if suffix in EXCEL_SUFFIXES:
        from .excel_export import encode_workbook

        return encode_workbook(table.column_names, columns)
    columns = [escape_formulas(column) if _is_text(column) else column for column in columns]
    columns = [c.cast(pa.string()) if pa.types.is_time(c.type) else c for c in columns]
    positional = pa.Table.from_arrays(columns, [str(index) for index in range(len(columns))])
    # Without `integer_object_nulls`, integers with nulls would be rounded to float64.
    positional.to_pandas(integer_object_nulls=True).to_csv(
        buffer,
        sep="\t" if suffix == ".tsv" else ",",
        header=escape_formulas(pa.array(table.column_names)).to_pylist(),
        index=False,
        lineterminator="\n",
    )
    return buffer.getvalue()


def escape_formulas(cells: pa.Array) -> pa.Array:
    """Prefix an apostrophe to the text `cells` that a spreadsheet would evaluate."""
    escaped = pc.utf8_replace_slice(cells, 0, 0, "'")
    return pc.if_else(_find_formula_text(cells), escaped, cells)


def _find_formula_text(cells: pa.Array) -> pa.Array:
    return pc.and_not(
        pc.match_substring_regex(cells, _FORMULA_PATTERN),
        pc.match_substring_regex(cells, _SIGNED_NUMBER_PATTERN),
    )


def _has_formula_text(cells: pa.Array) -> bool:
    return bool(pc.any(_find_formula_text(cells)).as_py())


def _is_text(column: pa.Array) -> bool:
    return str(column.type) in ("string", "large_string")


def _decode_columns(table: pa.Table) -> list[pa.Array]:
    """Return the columns of `table`, with dictionaries and string views as plain arrays."""
    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_string_view(column.type):
            column = column.cast(pa.large_string())
        columns.append(column)
    return columns


def _deduplicate_names(names: list[str]) -> list[str]:
    """Append ".1", ".2" and so on to repeated names, since Parquet readers need unique ones."""
    counts = Counter[str]()
    taken = set(names)
    unique_names = []
    for name in names:
        unique_name = name
        while counts[name] and unique_name in taken:
            unique_name = f"{name}.{counts[name]}"
            counts[name] += 1
        counts[name] = counts[name] or 1
        taken.add(unique_name)
        unique_names.append(unique_name)
    return unique_names
