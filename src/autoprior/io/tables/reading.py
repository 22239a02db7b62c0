"""Reads a table file of any format, and infers its structure."""

from functools import partial
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...tables.schema import ColumnRole
from ...tables.structure import TableStructure, TypedColumns, gather_columns
from .export import EXCEL_SUFFIXES, PARQUET_SUFFIXES
from .table import Dialect, Table, TableFile

__all__ = ["Dialect", "read_table"]

MAX_TEXT_FRACTION = 0.05
"""A numeric column may have this fraction of text cells, such as "<0.5". They are not changed."""


def read_table(path: Path, dialect: Dialect) -> Table:
    """Read the table at `path`, in the format that its suffix names.

    Raises
    ------
    InputError
        If the file is corrupt, exceeds a limit, is ambiguous or has no numeric column.
    """
    try:
        return _build_table(*_read_columns(path, dialect), dialect)
    except InputError as error:
        if str(error).startswith(f"{path} "):
            raise
        raise InputError(f"{path}: {error}") from None


def _read_columns(path: Path, dialect: Dialect) -> tuple[TableFile, TypedColumns]:
    """Each format is imported on demand, because its libraries are slow to import."""
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        from .parquet import ParquetFile

        file = ParquetFile.read(path)
        return file, file.read_columns(dialect)
    if suffix in EXCEL_SUFFIXES:
        from .workbook import WorkbookFile

        return WorkbookFile.read(path, dialect)
    from .delimited import DelimitedFile, DelimitedText

    return DelimitedFile.parse(DelimitedText.read(path, dialect.encoding), dialect)


def _build_table(file: TableFile, columns: TypedColumns, dialect: Dialect) -> Table:
    """Infer the structure of `columns`, and move their numbers into one matrix."""
    from ...tables.absent_rows import plan_absent_rows  # Slow to import.
    from ...tables.cells import release_free_memory
    from ...tables.inference import infer_structure

    release_free_memory()
    infer = partial(
        infer_structure,
        overrides=dialect.overrides,
        date_format=dialect.date_format,
        infers_sentinels=dialect.infers_sentinels,
    )
    structure = infer(columns)
    for column in structure.list_columns(ColumnRole.MEASUREMENT):
        if column in columns.unparsed:
            _check_text_fraction(file, columns, column, structure)
    if dialect.insert_rows and (absent_rows := plan_absent_rows(columns, structure)):
        file, columns = file.insert_rows(absent_rows, dialect)
        structure = infer(columns, previous=structure)
    excluded = {*structure.list_columns(ColumnRole.TIME), *columns.read_only}
    value_columns = [column for column in columns.numbers if column not in excluded]
    columns.texts.clear()
    release_free_memory()
    values, gaps = gather_columns(columns, structure, value_columns)
    release_free_memory()
    return Table(structure, value_columns, values, gaps, file)


def _check_text_fraction(
    file: TableFile, columns: TypedColumns, column: int, structure: TableStructure
) -> None:
    """Raise `InputError` if more than `MAX_TEXT_FRACTION` of the samples of `column` are text.

    A series without any number, such as a switch among the sensors of a long table, is exempt.
    """
    text_rows, cells = columns.unparsed[column]
    is_sample = np.zeros(columns.row_count, bool)
    is_sample[structure.rows] = True
    if (groups := structure.group_indices) is not None:
        number_counts = np.bincount(groups, np.isfinite(columns.numbers[column][structure.rows]))
        is_sample[structure.rows] = number_counts[groups] > 0
    indices = np.flatnonzero(is_sample[text_rows])
    if len(indices) > max(MAX_TEXT_FRACTION * is_sample.sum(), 1):
        raise InputError(
            f"line {file.line_numbers[text_rows[indices[0]]]}: {cells[indices[0]].as_py()!r} in"
            f" {columns.labels[column]!r} is not a number; if it denotes a gap, give it to"
            " --missing, or else give the column to --ignore"
        )
