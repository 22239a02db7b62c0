"""Finds the byte offsets of the fields of delimited text, without an object per field.

The grammar is that of Python's `csv` module with `skipinitialspace=True`, plus `#` comments.
"""

import re
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ...tables.cells import SPREADSHEET_ERRORS, TextColumn, iterate_chunks

BLOCK_SIZE = 2**18
"""Number of bytes scanned at once."""
LINE_FEED = ord("\n")
CARRIAGE_RETURN = ord("\r")
SPACE = ord(" ")
_ERROR_NAMES = "|".join(re.escape(error[1:]) for error in SPREADSHEET_ERRORS)
COMMENT_PATTERN = rf"#(?!(?i:{_ERROR_NAMES})(?:[,;|\s]|\Z))[^\r\n]*"
"""A line that starts with `#`, unless its first field is a spreadsheet error such as #N/A."""
_QUOTED_FIELD_PATTERN = r'(?s)^"((?:[^"]|"")*)"'


@dataclass(frozen=True, eq=False)
class FieldIndex:
    """The positions of the records and fields in delimited text. Arrays are uint32.

    Attributes
    ----------
    content : bytes
        The UTF-8 text.
    field_ends : ndarray of shape (fields,)
        Offset of the delimiter or line terminator after each field.
    first_fields : ndarray of shape (records,)
        Index in `field_ends` of each record's first field.
    field_counts : ndarray of shape (records,)
        Number of fields in each record, which is 0 for a comment.
    record_starts : ndarray of shape (records,)
        Offset of each record's first byte.
    quoted_line_breaks : ndarray
        Offsets of the line terminators inside quoted fields.
    unclosed_quote : int or None
        Offset of the first quote that opens a field and has no valid closing quote.
    """

    content: bytes
    field_ends: ndarray
    first_fields: ndarray
    field_counts: ndarray
    record_starts: ndarray
    quoted_line_breaks: ndarray
    unclosed_quote: int | None

    def get_line_numbers(self, rows: ndarray) -> ndarray:
        """Return the 1-based line on which each of the records `rows` starts."""
        extra_lines = np.searchsorted(self.quoted_line_breaks, self.record_starts[rows])
        return (rows + extra_lines + 1).astype(np.uint32)

    def get_spans(self, rows: ndarray, columns: ndarray | int) -> tuple[ndarray, ndarray]:
        """Return the start and end offsets of the fields at the broadcast (`rows`, `columns`).

        A field that a short record lacks is the empty span after that record's last field.
        """
        counts = self.field_counts[rows].astype(int)
        fields = self.first_fields[rows] + np.minimum(columns, np.maximum(counts - 1, 0))
        ends = self.field_ends[fields].astype(int)
        starts = np.where(columns == 0, self.record_starts[rows], self.field_ends[fields - 1] + 1)
        return np.where(columns < counts, starts, ends), ends

    def count_records(self, delimiter: str) -> int:
        """Return the number of records, without trailing comments and rows of bare delimiters."""
        padding = f"{delimiter} \r\n".encode()
        end = len(self.content)
        while end:
            start = max(end - BLOCK_SIZE, 0)
            end = start + len(self.content[start:end].rstrip(padding))
            if end > start:
                count = int(np.searchsorted(self.record_starts, np.uint32(end - 1), side="right"))
                if self.field_counts[count - 1]:
                    return count
                end = int(self.record_starts[count - 1])
        return 0

    def get_row(self, row: int) -> list[str]:
        """Return the unquoted cells of the record `row`."""
        starts, ends = self.get_spans(np.array([row]), np.arange(self.field_counts[row]))
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        return [_unquote_field(self.content[start:end].decode()) for start, end in spans]

    def get_column(self, column: int, rows: ndarray) -> TextColumn:
        """Return the unquoted cells of `column` in the strictly increasing records `rows`."""
        buffer = pa.py_buffer(self.content)
        chunks = []
        for chunk in iterate_chunks(len(rows)):
            # Over these offsets, the even strings are the fields and the odd ones lie between.
            offsets = np.stack(self.get_spans(rows[chunk], column), axis=1).ravel()
            buffers = [None, pa.py_buffer(offsets), buffer]
            strings = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
            chunks.append(_unquote_fields(strings.take(np.arange(0, len(offsets), 2))))
        return pa.chunked_array(chunks, pa.large_string())


def _unquote_field(field: str) -> str:
    field = field.lstrip(" ")
    if not field.startswith('"'):
        return field
    return re.sub(_QUOTED_FIELD_PATTERN, r"\1", field).replace('""', '"')


def _unquote_fields(fields: TextColumn) -> TextColumn:
    """The vectorized form of `_unquote_field`."""
    fields = pc.ascii_ltrim(fields, " ")
    is_quoted = pc.starts_with(fields, '"')
    if not is_quoted.true_count:
        return fields
    inner = pc.replace_substring_regex(fields, _QUOTED_FIELD_PATTERN, r"\1")
    return pc.if_else(is_quoted, pc.replace_substring(inner, '""', '"'), fields)


def _find_literal_spans(content: bytes, delimiter: str) -> ndarray:
    """Return the alternating start and end offsets of the comments and quoted fields.

    A field whose quote is never closed ends after `content`.
    """
    if b'"' not in content and b"#" not in content:
        return np.empty(0, np.uint32)
    indent = "" if delimiter == " " else " *+"
    field_start = rf"(?<![^{re.escape(delimiter)}\r\n]){indent}"
    quoted_field = r'"[^"]*+(?:""[^"]*+)*+(?:"|(?P<unclosed>\Z))'
    pattern = rf'(?=[ "#])(?:(?<![^\r\n]){COMMENT_PATTERN}|{field_start}{quoted_field})'
    spans = (
        (match.start(), match.end() + 1 if match.lastgroup else match.end())
        for match in re.finditer(pattern.encode(), content)
    )
    return np.fromiter(chain.from_iterable(spans), np.uint32)


def _find_unclosed_quote(
    data: ndarray, spans: ndarray, quoted_line_breaks: ndarray, delimiter: str
) -> int | None:
    """Find a field that runs to the end, or over several lines to a quote inside another field."""
    if len(spans) and spans[-1] > len(data):
        return int(spans[-2])
    end_indices = np.searchsorted(spans, quoted_line_breaks, side="right")
    end_indices = end_indices[spans[end_indices] < len(data)]
    is_closed = np.isin(data[spans[end_indices]], list(f"{delimiter} \r\n".encode()))
    return None if is_closed.all() else int(spans[end_indices[~is_closed][0] - 1])


def _scan_block(data: ndarray, block: slice, delimiter: str) -> tuple[ndarray, ndarray]:
    """Return the offsets of the delimiters and line terminators, and which are terminators."""
    current = data[block]
    previous = np.empty_like(current)
    previous[0] = data[block.start - 1] if block.start else LINE_FEED
    previous[1:] = current[:-1]
    is_terminator = current == CARRIAGE_RETURN
    is_terminator |= (current == LINE_FEED) & (previous != CARRIAGE_RETURN)
    is_delimiter = current == ord(delimiter)
    if delimiter == " ":  # A run of spaces is one delimiter, and indentation is none.
        is_delimiter &= ~np.isin(previous, [SPACE, LINE_FEED, CARRIAGE_RETURN])
    positions = np.flatnonzero(is_terminator | is_delimiter)
    return (positions + block.start).astype(np.uint32), is_terminator[positions]


def index_fields(content: bytes, delimiter: str) -> FieldIndex:
    """Locate the fields of `content`, which is non-empty UTF-8 text of less than 4 GiB.

    `delimiter` is one ASCII character. A space stands for any run of spaces.
    """
    data = np.frombuffer(content, np.uint8)
    spans = _find_literal_spans(content, delimiter)
    end_blocks = []
    terminator_blocks = []
    quoted_blocks = []
    for block in iterate_chunks(len(data), BLOCK_SIZE):
        offsets, is_terminator = _scan_block(data, block, delimiter)
        is_literal = np.searchsorted(spans, offsets, side="right") % 2 == 1
        end_blocks.append(offsets[~is_literal])
        terminator_blocks.append(is_terminator[~is_literal])
        quoted_blocks.append(offsets[is_literal & is_terminator])
    quoted_line_breaks = np.concatenate(quoted_blocks)
    if not content.endswith((b"\r", b"\n")) or (len(spans) and spans[-1] > len(data)):
        end_blocks.append(np.array([len(data)], np.uint32))
        terminator_blocks.append(np.array([True]))
    field_ends = np.concatenate(end_blocks)
    del end_blocks

    last_fields = np.flatnonzero(np.concatenate(terminator_blocks)).astype(np.uint32)
    first_fields = np.insert(last_fields[:-1] + 1, 0, 0)
    field_counts = last_fields - first_fields + 1
    record_ends = field_ends[last_fields]
    terminators = record_ends[:-1]
    is_crlf = (data[terminators] == CARRIAGE_RETURN) & (data[terminators + 1] == LINE_FEED)
    record_starts = np.insert(terminators + 1 + is_crlf, 0, 0)
    if delimiter == " ":  # Trailing spaces do not start a field.
        is_split = np.flatnonzero(field_counts > 1)
        field_counts[is_split] -= data[record_ends[is_split] - 1] == SPACE
    hash_rows = np.flatnonzero(data[record_starts] == ord("#"))
    field_counts[hash_rows[np.isin(record_starts[hash_rows], spans[::2])]] = 0
    return FieldIndex(
        content,
        field_ends,
        first_fields,
        field_counts,
        record_starts,
        quoted_line_breaks,
        _find_unclosed_quote(data, spans, quoted_line_breaks, delimiter),
    )
