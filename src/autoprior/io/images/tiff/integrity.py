"""Detects truncated TIFF files, of which tifffile reads what it can and only logs the rest."""

import struct

import numpy as np
from tifffile import TIFF, TiffFile

_SUB_IFDS = 330
_SEGMENT_TAGS = {273: 279, 324: 325}
"""The code of the tag with the byte counts, by the code of StripOffsets and TileOffsets."""


def check_complete(file: TiffFile) -> None:
    """Raise `ValueError` if an IFD, a tag's value, a strip or a tile ends beyond the file."""
    pending = [file.pages.first.offset]
    visited = {0}
    while pending:
        offset = pending.pop()
        if offset in visited:
            continue
        visited.add(offset)
        arrays, next_offset = _read_ifd(file, offset)
        pending += [next_offset, *map(int, arrays.get(_SUB_IFDS, ()))]
        for offsets_code, counts_code in _SEGMENT_TAGS.items():
            offsets = arrays.get(offsets_code, ())
            byte_counts = arrays.get(counts_code, ())
            if len(offsets) == len(byte_counts) > 0:
                _check_end(file, int(np.add(offsets, byte_counts).max()))


def _check_end(file: TiffFile, end: int) -> None:
    if end > file.filehandle.size:
        raise ValueError(
            f"it is truncated: it has {file.filehandle.size:,} bytes, but needs at least {end:,}"
        )


def _read_bytes(file: TiffFile, offset: int, length: int) -> bytes:
    _check_end(file, offset + length)
    file.filehandle.seek(offset)
    return file.filehandle.read(length)


def _read_ifd(file: TiffFile, offset: int) -> tuple[dict[int, np.ndarray], int]:
    """Return the IFD's arrays of offsets and byte counts by tag code, and the next IFD's offset."""
    layout = file.tiff
    (tag_count,) = struct.unpack(layout.tagnoformat, _read_bytes(file, offset, layout.tagnosize))
    entries_size = tag_count * layout.tagsize
    ifd = _read_bytes(file, offset + layout.tagnosize, entries_size + layout.offsetsize)
    arrays = {}
    for code, dtype, count, value in struct.iter_unpack(layout.tagheaderformat, ifd[:entries_size]):
        if dtype not in TIFF.DATA_FORMATS:
            continue
        item_format = layout.byteorder + TIFF.DATA_FORMATS[dtype]
        length = count * struct.calcsize(item_format)
        is_location = code in (_SUB_IFDS, *_SEGMENT_TAGS, *_SEGMENT_TAGS.values())
        if length > layout.tagoffsetthreshold:
            (value_offset,) = struct.unpack(layout.offsetformat, value)
            _check_end(file, value_offset + length)
            if is_location:
                value = _read_bytes(file, value_offset, length)
        if is_location:
            item_dtype = layout.byteorder + item_format[-1]
            arrays[code] = np.frombuffer(value, item_dtype, count).astype(np.int64)
    return arrays, struct.unpack(layout.offsetformat, ifd[entries_size:])[0]
