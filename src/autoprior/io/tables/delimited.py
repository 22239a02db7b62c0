"""Delimited text files, in which cells are replaced without changing any other byte."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from compression import zstd
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ...errors import InputError
from ...tables.absent_rows import AbsentRows
from ...tables.cells import (
    SAMPLE_SIZE,
    TextColumn,
    is_missing_token,
    normalize_cell,
    release_free_memory,
)
from ...tables.structure import TypedColumns
from ..input_checks import check_size
from .body import Body, locate_text_body
from .cell_file import CellFile, infer_number_formats, parse_columns
from .epw import EPW_NAMES, is_epw, mask_epw_sentinels
from .export import NATIVE_TEXT_SUFFIXES, TEXT_SUFFIXES
from .number_format import is_number
from .table import Changes, Dialect
from .tokenizer import BLOCK_SIZE, COMMENT_PATTERN, FieldIndex, index_fields

MAX_FILE_SIZE = 2**30
"""In bytes."""
NO_DELIMITER = "\x1f"
"""The delimiter of a file with one column: a control character that does not occur in text."""
DELIMITERS = ("\t", ";", "|", ",", NO_DELIMITER, " ")
MAX_SAMPLE_BYTES = 2**21
"""Limit on the size of the lines from which the delimiter is detected."""
SCORED_BLOCK_SIZE = 50
"""A delimiter is scored on this many cells of this many rows."""
SPACE_PENALTY = 0.01
"""Breaks the tie between a single column and space-separated columns."""
EMPTY_FIELD_TOKEN = "NA"
"""Written for an empty field between spaces, where empty text would shift the later fields."""
TYPICAL_CELL_SIZE = 24
"""Bytes reserved in the output for each new cell."""
MAX_COMMENTED_HEADER_ROWS = 2
"""Names in a comment may be followed by a comment of units."""
BYTE_ORDER_MARK = "\ufeff"

type Edits = Mapping[int, tuple[ndarray, Iterable[str]]]
"""By column index: increasing record indices, and the new text for each of them."""


class Block(NamedTuple):
    """A range of consecutive records, and their size in bytes."""

    records: slice
    size: int


@dataclass(frozen=True, eq=False)
class DelimitedText:
    """The content and dialect of a text file.

    Attributes
    ----------
    compressed_content : bytes
        The text as UTF-8, compressed because it is not used while the table is being fitted.
    size : int
        Length of that text in bytes.
    delimiter : str
        One of `DELIMITERS`.
    encoding : str
        A codec that reproduces the file's bytes from `prefix` and the text.
    prefix : str
        The file's byte order mark, or the empty string.
    """

    compressed_content: bytes
    size: int
    delimiter: str
    encoding: str
    prefix: str

    @classmethod
    def read(cls, path: Path, encoding: str) -> DelimitedText:
        """Read `path` and detect its delimiter.

        Raises
        ------
        InputError
            If the file is empty, exceeds `MAX_FILE_SIZE`, or is not text in `encoding`.
        """
        check_size(path, path.stat().st_size, MAX_FILE_SIZE, "bytes")
        text, encoding = _decode_reversibly(path, encoding)
        prefix = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
        content = text.encode().removeprefix(prefix.encode())
        del text
        sample = _sample_lines(content)
        if not sample:
            raise InputError(f"{path} is empty")
        delimiter = max(DELIMITERS, key=lambda candidate: _score_delimiter(sample, candidate))
        return cls(zstd.compress(content, level=1), len(content), delimiter, encoding, prefix)

    def index_fields(self) -> FieldIndex:
        """Locate the fields of the text. Raise `InputError` if a quote is not closed."""
        index = index_fields(
            pa.decompress(self.compressed_content, self.size, "zstd", asbytes=True), self.delimiter
        )
        if index.unclosed_quote is not None:
            row = np.searchsorted(index.record_starts, [index.unclosed_quote], side="right") - 1
            raise InputError(f"line {index.get_line_numbers(row)[0]} has an unclosed quote")
        return index

    def replace_cells(self, edits: Edits, blocks: Sequence[Block]) -> bytes:
        """Return the file's bytes with `edits`. Only one of `blocks` is indexed at a time."""
        texts = {column: iter(column_texts) for column, (_, column_texts) in edits.items()}
        encoder = codecs.getincrementalencoder(self.encoding)()
        release_free_memory()
        # Growing the buffer would copy it, and the pages of an oversized one are never touched.
        edit_count = sum(len(rows) for rows, _ in edits.values())
        output = io.BytesIO(bytes(self.size + TYPICAL_CELL_SIZE * edit_count))
        output.write(encoder.encode(self.prefix))
        with zstd.open(io.BytesIO(self.compressed_content)) as stream:
            for block in blocks:
                content = stream.read(block.size)
                rows, columns = _list_edited_cells(edits, block.records)
                if len(rows):
                    content = self._splice_cells(
                        content, rows - block.records.start, columns, texts
                    )
                output.write(encoder.encode(content.decode()))
        output.write(encoder.encode("", final=True))
        output.truncate()
        return output.getvalue()

    def _splice_cells(
        self, content: bytes, rows: ndarray, columns: ndarray, texts: Mapping[int, Iterator[str]]
    ) -> bytes:
        """Replace the cells at (`rows`, `columns`), in file order, by their column's next text."""
        index = index_fields(content, self.delimiter)
        cells = [rows, columns, index.field_counts[rows], *index.get_spans(rows, columns)]
        pieces = []
        position = 0
        previous_row = previous_column = -1
        for row, column, field_count, start, end in np.stack(cells, axis=1).tolist():
            text = next(texts[column])
            if self.delimiter in text:
                text = f'"{text}"'
            last_column = max(field_count - 1, previous_column if row == previous_row else 0)
            text_start = end - len(content[start:end].lstrip(b" "))
            pieces.append(content[position:text_start])
            pieces.append((self._build_padding(column - last_column) + text).encode())
            position = end
            previous_row, previous_column = row, column
        return b"".join([*pieces, content[position:]])

    def _build_padding(self, field_count: int) -> str:
        """Return the text that extends a short record to its `field_count`-th absent field."""
        if field_count <= 0:
            return ""
        return (self.delimiter + self.empty_field) * (field_count - 1) + self.delimiter

    @property
    def empty_field(self) -> str:
        """The text of a field that has no value."""
        return EMPTY_FIELD_TOKEN if self.delimiter == " " else ""

    def insert_records(
        self, index: FieldIndex, insertions: Iterable[tuple[int, Iterable[Sequence[str]]]]
    ) -> DelimitedText:
        """Return the text with new records. Each insertion is (preceding record, rows of cells)."""
        match = re.search(rb"\r\n?|\n", index.content)
        terminator = match[0].decode() if match else "\n"
        inserted = {}
        for row, new_rows in insertions:
            buffer = io.StringIO()
            writer = csv.writer(buffer, delimiter=self.delimiter, lineterminator=terminator)
            writer.writerows(new_rows)
            record_end = index.field_ends[index.first_fields[row] + index.field_counts[row] - 1]
            line_end = re.compile(rb"[^\r\n]*").match(index.content, int(record_end))
            assert line_end
            text = terminator + buffer.getvalue().removesuffix(terminator)
            inserted[line_end.end()] = text.encode()
        output = io.BytesIO()
        position = 0
        for offset in sorted(inserted):
            output.write(index.content[position:offset] + inserted[offset])
            position = offset
        output.write(index.content[position:])
        compressed_content = zstd.compress(output.getbuffer(), level=1)
        return replace(self, compressed_content=compressed_content, size=output.tell())


@dataclass(frozen=True, eq=False)
class DelimitedFile(CellFile):
    """A table in a text file, with the division of its text into `blocks`."""

    text: DelimitedText
    blocks: Sequence[Block]
    suffixes = TEXT_SUFFIXES | NATIVE_TEXT_SUFFIXES

    @classmethod
    def parse(cls, text: DelimitedText, dialect: Dialect) -> tuple[DelimitedFile, TypedColumns]:
        """Return the writer of `text` and its data rows."""
        index = text.index_fields()
        release_free_memory()
        record_count = index.count_records(text.delimiter)
        body = locate_text_body(
            index, record_count, text.delimiter == NO_DELIMITER, dialect.missing
        )
        is_weather_file = is_epw(index.content, len(body.names))
        if is_weather_file:
            body = replace(body, names=list(EPW_NAMES[: len(body.names)]))
        elif not any(body.names) and len(body.rows):
            body = replace(body, names=_read_commented_names(index, body, text.delimiter))
        formats = infer_number_formats(index, body, dialect, text.delimiter)
        file = cls(body, formats, text, _split_blocks(index))
        columns = parse_columns(index, body, formats, dialect)
        if is_weather_file and dialect.infers_sentinels:
            mask_epw_sentinels(columns)
        return file, columns

    def insert_rows(self, rows: AbsentRows, dialect: Dialect) -> tuple[DelimitedFile, TypedColumns]:
        """Return the writer and the data rows of the text with the new `rows`."""
        texts = self.format_new_cells(rows)
        empty_cells = [self.text.empty_field] * len(rows.positions)
        columns = [texts.get(column, empty_cells) for column in range(len(self.body.names))]
        records = self.body.rows[rows.positions - 1].tolist()
        runs = groupby(zip(records, zip(*columns, strict=True), strict=True), itemgetter(0))
        insertions = ((record, map(itemgetter(1), run)) for record, run in runs)
        return self.parse(self.text.insert_records(self.text.index_fields(), insertions), dialect)

    def encode(self, changes: Changes) -> bytes:
        """Return the file with `changes` in the notation of their columns."""
        edits = {
            column: (self.body.rows[rows], map(self.formats[column].format_number, values))
            for column, (rows, values) in changes.items()
        }
        return self.text.replace_cells(edits, self.blocks)

    def read_cells(self, changes: Changes) -> Iterable[TextColumn]:
        """Yield the text of each column's data rows."""
        index = self.text.index_fields()
        for column in range(len(self.body.names)):
            yield index.get_column(column, self.body.rows)


def _read_commented_names(index: FieldIndex, body: Body, delimiter: str) -> list[str]:
    """Return the names in a comment just above the data, such as "# year month", if it has them."""
    first_row = int(body.rows[0])
    for row in range(max(first_row - MAX_COMMENTED_HEADER_ROWS, 0), first_row):
        line = index.content[index.record_starts[row] : index.record_starts[row + 1]]
        if not index.field_counts[row] and len(body.names) > 1 and line.strip(b"# \r\n"):
            names = index_fields(line.lstrip(b"# "), delimiter).get_row(0)
            if len(names) == len(body.names) and not any(map(is_number, names)):
                return [normalize_cell(name) for name in names]
    return body.names


def _split_blocks(index: FieldIndex) -> list[Block]:
    """Divide the text at record boundaries into blocks of about `BLOCK_SIZE` bytes."""
    size = len(index.content)
    thresholds = np.arange(0, size, BLOCK_SIZE, dtype=np.uint32)
    records = np.unique(np.searchsorted(index.record_starts, thresholds, side="right") - 1)
    record_ranges = pairwise([*records.tolist(), len(index.record_starts)])
    sizes = np.diff([*index.record_starts[records].tolist(), size]).tolist()
    return [Block(slice(*pair), size) for pair, size in zip(record_ranges, sizes, strict=True)]


def _list_edited_cells(edits: Edits, records: slice) -> tuple[ndarray, ndarray]:
    """Return the rows and columns of the edits in `records`, in file order."""
    row_parts = [np.empty(0, int)]
    column_parts = [np.empty(0, int)]
    for column, (rows, _) in edits.items():
        start, stop = rows.searchsorted(np.array([records.start, records.stop], rows.dtype))
        row_parts.append(rows[start:stop])
        column_parts.append(np.full(stop - start, column))
    rows = np.concatenate(row_parts)
    columns = np.concatenate(column_parts)
    order = np.lexsort((columns, rows))
    return rows[order], columns[order]


def _decode_reversibly(path: Path, encoding: str) -> tuple[str, str]:
    """Return the text of `path` with its byte order mark, and the codec that encodes it back."""
    content = path.read_bytes()
    message = f"{path} is not {encoding} text; give --encoding, such as cp1252 or utf-16"
    try:
        codec = codecs.lookup(encoding).name.removesuffix("-sig")
        if codec in ("utf-16", "utf-32"):  # These codecs would write the machine's byte order.
            is_big_endian = content.startswith(BYTE_ORDER_MARK.encode(f"{codec}-be"))
            codec += "-be" if is_big_endian else "-le"
        text = content.decode(codec)
    except LookupError:
        raise InputError(f"--encoding {encoding} is not a known text encoding") from None
    except UnicodeError:
        raise InputError(message) from None
    if "\0" in text:
        raise InputError(message)
    if codec != "utf-8" and text.encode(codec) != content:
        raise InputError(f"{path} would change if written back as {encoding}; save it as UTF-8")
    return text, codec


def _sample_lines(content: bytes) -> bytes:
    """Return the first lines of `content` that are neither blank nor comments."""
    lines: list[bytes] = []
    byte_count = 0
    for match in re.finditer(rb"[^\r\n]+", content):
        line = match[0]
        if line.strip() and not re.match(COMMENT_PATTERN.encode(), line):
            lines.append(line)
            byte_count += len(line)
        is_large = byte_count > MAX_SAMPLE_BYTES and len(lines) >= SCORED_BLOCK_SIZE
        if len(lines) == SAMPLE_SIZE or is_large:
            break
    return b"\n".join(lines)


def _score_delimiter(sample: bytes, delimiter: str) -> tuple[float, float]:
    """Return the number of rows of equal width, and the fraction of cells that are numbers."""
    index = index_fields(sample, delimiter)
    width, row_count = Counter(index.field_counts.tolist()).most_common(1)[0]
    if (width > 1) == (delimiter == NO_DELIMITER):
        return 0, 0
    rows = range(len(index.field_counts))[-SCORED_BLOCK_SIZE:]
    cells = [cell for row in rows for cell in index.get_row(row)[:SCORED_BLOCK_SIZE]]
    numeric_fraction = sum(is_number(cell) or is_missing_token(cell) for cell in cells) / len(cells)
    if not numeric_fraction:
        return 0, 0
    if delimiter in (NO_DELIMITER, " "):
        if any(re.search("[,;|\t]", cell) and not is_number(cell) for cell in cells):
            return 0, 0
        penalty = SPACE_PENALTY if delimiter == " " else 0
        return (row_count if numeric_fraction > 0.5 else 0), numeric_fraction - penalty
    # A decimal comma also splits every row evenly, but leaves the real delimiter in the cells.
    unsplit_count = sum(bool(re.search(r"\d[;\t|]|[;\t|]-?\d", cell)) for cell in cells)
    return row_count * (1 - unsplit_count / len(cells)), numeric_fraction
