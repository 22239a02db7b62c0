"""Imputes the missing values of table, array and sound files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy import ndarray

from ...core.arguments import validate_optional_path
from ...core.arrays import cast_to_dtype
from ...errors import InputError
from ...io.signals import Source, TableSource, read_source
from ...pipeline.result import Result
from ...runtime.atomic_write import check_suffix
from ...tables.structure import NumericTable
from ..table_filling import FillingOptions, TableFilling
from ..table_input import COMMAND_SENTINEL_ADVICE, accept_table
from .batch import FileResult, process_files
from .options import FileOptions, FilePath, FileSettings
from .tables import convert_to_table
from .task import FileAdapter, FileOutput, FileTask, read_reference_frames

MAX_LISTED_COLUMNS = 20


def fill_files(
    paths: FilePath | Sequence[FilePath],
    output: FilePath,
    *,
    intervals: FilePath | None = None,
    max_gap: int | str | timedelta | None = None,
    insert_rows: bool = False,
    replace_outliers: bool = False,
    **options: Unpack[FileOptions],
) -> list[FileResult]:
    """Impute the missing values of files, as `autoprior fill` does.

    Only the imputed cells change. A cell that is not imputed keeps its text or sentinel value.

    Parameters
    ----------
    paths : str, Path or sequence of them
        Text, Excel, Parquet, WAV or array files, or directories of them.
    output : str or Path
        The output file, whose suffix selects its format. With several inputs, a directory.
    intervals : str or Path, optional
        A CSV file to write, with each row's time and series, and with a flag and a 90%
        prediction interval for each imputed cell.
    max_gap, insert_rows, replace_outliers
        As for `fill`.
    **options
        Those of `solve`; those of `inspect`, for reading and for overriding the schema; and the
        paths `recipe`, `save_recipe`, `reference` and `report`.

    Returns
    -------
    list of FileResult
        One for each input file.

    Raises
    ------
    InputError
        If an input, output or option is invalid.
    FitError
        If every candidate diverges or needs too much memory.
    """
    intervals_path = validate_optional_path("intervals", intervals)
    if intervals_path:
        check_suffix(intervals_path, {".csv"})
        if options.get("flow") or options.get("examples"):
            raise InputError(
                "--intervals requires validation, so it cannot be combined with --flow or"
                " --examples"
            )
    estimates_error = bool(intervals_path or options.get("report"))
    filling_options = FillingOptions(max_gap, replace_outliers, estimates_error)
    task = ImputationTask(intervals_path, insert_rows, filling_options)
    return process_files(task, paths, output, options)


@dataclass(frozen=True)
class ImputationTask(FileTask):
    """The options of `fill_files`."""

    intervals_path: Path | None
    insert_rows: bool
    options: FillingOptions

    def get_extra_outputs(self) -> Mapping[str, Path | None]:
        """Return the path of the intervals."""
        return {"--intervals": self.intervals_path}

    def open_file(self, path: Path, output_path: Path, settings: FileSettings) -> FileAdapter:
        """Read `path`, and check that `output_path` can hold its result."""
        dialect = replace(settings.dialect, insert_rows=self.insert_rows)
        source = read_source(path, "series", dialect)
        if self.insert_rows and not isinstance(source, TableSource):
            raise InputError(f"--insert-rows requires a table with times, got {path}")
        source.check_output(output_path)
        table = convert_to_table(source, dialect)
        if not np.isfinite(table.values).any():
            raise InputError(f"{path} has no observed value to impute from")
        schema = accept_table(table, dialect.overrides, COMMAND_SENTINEL_ADVICE, path)
        filling = TableFilling(table, schema, dialect.overrides, self.options, settings.uses_panom)
        reference = read_reference_frames(source, settings)
        if isinstance(source, TableSource):
            table = source.table.discard_times()
            source = replace(source, table=table)
        return ImputationFileAdapter(
            source, table, filling, output_path, self.intervals_path, reference
        )


class ImputationFileAdapter(FileAdapter):
    """Writes the imputed cells of one file, and their intervals."""

    shares_recipe = False
    baseline_name = None

    def __init__(
        self,
        source: Source,
        table: NumericTable,
        filling: TableFilling,
        output_path: Path,
        intervals_path: Path | None,
        reference: Sequence[ndarray] | None,
    ) -> None:
        super().__init__([filling], reference)
        self._source = source
        self._table = table
        self._imputation = filling.imputation
        self._output_path = output_path
        self._intervals_path = intervals_path

    def encode_results(self, results: Sequence[Result]) -> FileOutput:
        """Return the output file, the intervals and a summary, given the table's one result."""
        (result,) = results
        filled = self._imputation.gaps & np.isfinite(result.x)
        frame = result.x
        if not isinstance(self._source, TableSource):
            # An array keeps its dtype, and its sentinels that are not imputed.
            frame = self._source.frames[0].copy()
            frame[filled] = cast_to_dtype(result.x[filled], frame.dtype)
        contents = {self._output_path: self._source.encode(self._output_path, [frame], [filled])}
        if self._intervals_path:
            contents[self._intervals_path] = self._encode_intervals(result, filled)
        notes = [*self._describe_imputation(result, filled), *self._imputation.describe_columns()]
        if result.baseline_error and result.expected_error:
            ratio = result.baseline_error / result.expected_error
            notes.append(f"Linear interpolation would have {ratio:.2f} times the error.")
        notes += self._source.describe_output(self._output_path, [frame], [filled])
        is_wide = bool(self._table.structure.column_times)  # Its report plots one row.
        return FileOutput(contents, [frame], result, notes, () if is_wide else self._source.names)

    def _encode_intervals(self, result: Result, filled: ndarray) -> bytes:
        from ...io.tables.intervals import encode_intervals  # Slow to import.

        limits = self._imputation.compute_intervals(result, filled)
        names = self._source.names
        if not isinstance(self._source, TableSource):
            return encode_intervals("row", np.arange(len(filled)), [], names, filled, *limits)
        table = self._source.table
        keys = table.read_keys()
        return encode_intervals("line", table.line_numbers, keys, names, filled, *limits)

    def _describe_imputation(self, result: Result, filled: ndarray) -> Iterator[str]:
        names = self._source.names
        table = self._table
        gaps = (table.gaps | self._imputation.gaps) & table.is_measurement
        series_count = len(self._imputation.series)
        scope = f" in {series_count} series" if series_count > 1 else ""
        yield f"Filled {filled.sum():,} of {gaps.sum():,} gaps{scope}."
        filled_columns = np.flatnonzero(filled.any(axis=0))
        for column in filled_columns[:MAX_LISTED_COLUMNS]:
            line = f"  {names[column]}: {filled[:, column].sum():,} filled"
            if result.error_map is not None:
                errors = result.error_map[filled[:, column], column].astype(float)
                if np.isfinite(error := np.sqrt(np.mean(errors**2))):
                    line += f", expected error {error:.3g}"
            yield line
        if len(filled_columns) > MAX_LISTED_COLUMNS:
            yield f"  and {len(filled_columns) - MAX_LISTED_COLUMNS} more columns"
        if empty_names := [names[column] for column in np.flatnonzero(gaps.all(axis=0))]:
            yield f"Columns without any value are unchanged: {', '.join(empty_names)}"
        if text_count := np.sum(np.isnan(table.values) & ~table.gaps):
            yield f"{text_count:,} cells of text or formulas in numeric columns are unchanged."
