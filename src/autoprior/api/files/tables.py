"""Series files as tables with a schema, and the file adapter that denoises a table."""

from collections.abc import Sequence
from pathlib import Path

from ...core import Noise
from ...io.signals import Source, TableSource
from ...io.tables.table import Dialect
from ...pipeline.result import Result
from ...tables.array_tables import build_array_table
from ...tables.structure import NumericTable
from ..table_denoising import TableDenoising
from ..table_input import COMMAND_SENTINEL_ADVICE, accept_table
from .options import FileSettings
from .task import FileAdapter, FileOutput, read_reference_frames


def convert_to_table(source: Source, dialect: Dialect) -> NumericTable:
    """Return the table of a table file, or of the series in an array or sound file."""
    if isinstance(source, TableSource):
        return source.table
    sentinels = []
    if dialect.missing:
        from ...io.tables.number_format import parse_sentinels  # Slow to import.

        sentinels = parse_sentinels(dialect.missing)
    return build_array_table(
        source.frames[0],
        source.names,
        dialect.overrides,
        sentinels,
        infers_sentinels=dialect.infers_sentinels,
    )


class TableDenoisingFileAdapter(FileAdapter):
    """Writes the denoised measurements of the table file `path` to `output_path`."""

    def __init__(
        self,
        source: TableSource,
        path: Path,
        output_path: Path,
        noise: Noise | None,
        settings: FileSettings,
    ) -> None:
        overrides = settings.dialect.overrides
        schema = accept_table(source.table, overrides, COMMAND_SENTINEL_ADVICE, path)
        denoising = TableDenoising(source.table, schema, overrides, noise)
        super().__init__([denoising], read_reference_frames(source, settings))
        self.shares_recipe = denoising.shares_recipe
        self._source = source
        self._output_path = output_path

    def encode_results(self, results: Sequence[Result]) -> FileOutput:
        """Return the output file, given the table's one result."""
        (result,) = results
        path = self._output_path
        contents = {path: self._source.encode(path, [result.x])}
        notes = self._source.describe_output(path, [result.x])
        return FileOutput(contents, [result.x], result, notes)
