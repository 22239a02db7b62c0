"""WAV files, in the units of their samples, written back at their own rate and bit depth."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile
from numpy import ndarray

from ..core.arrays import get_dtype_bounds
from .input_checks import check_size, translate_read_errors

_DTYPES = {"PCM_24": "int32", "PCM_32": "int32", "FLOAT": "float32", "DOUBLE": "float64"}
_PADDING_BITS = {"PCM_U8": 8, "PCM_24": 8}
"""libsndfile shifts these subtypes left to fill the next larger integer type."""
_UNFRAMED_SUBTYPES = {"PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"}
"""Subtypes that code each sample on its own, so that `fmt ` does not depend on the encoder."""
_MIN_STREAMING_SIZE = 0x7FFF0000
"""A writer that cannot seek declares a data size of about 2**31 or 2**32, for "unknown"."""
_LAYOUT_CHUNKS = {"fmt ", "data", "fact", "ds64", "PEAK", "JUNK", "junk", "PAD ", "FLLR"}
_SAMPLE_RATE = "sample rate"


@dataclass(frozen=True)
class Chunk:
    """A RIFF chunk: its 4-character identifier and the byte range of its payload."""

    identifier: str
    payload: slice


@dataclass(frozen=True, eq=False)
class WavFile:
    """A WAV file.

    Attributes
    ----------
    content : bytes
    values : ndarray
        Shape (time, channels). Integers are signed, and in the range of the file's bit depth.
    sample_rate : int
        In Hz.
    subtype, format : str
        libsndfile's names of the sample coding and the container.
    tags : dict
        Text tags, such as the title.
    """

    content: bytes
    values: ndarray
    sample_rate: int
    subtype: str
    format: str
    tags: dict[str, str]

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The range of a sample, or None for floating point."""
        bounds = get_dtype_bounds(self.values.dtype)
        divisor = 2 ** _PADDING_BITS.get(self.subtype, 0)
        return None if bounds is None else (bounds[0] // divisor, bounds[1] // divisor)

    def list_labels(self) -> list[str]:
        """Return a name for each item of metadata."""
        identifiers = [chunk.identifier for chunk in _find_chunks(self.content)]
        chunk_labels = [
            f"{name.strip()} chunk" for name in identifiers if name not in _LAYOUT_CHUNKS
        ]
        return [_SAMPLE_RATE, *self.tags, *chunk_labels]

    def list_kept_labels(self, values: ndarray) -> set[str]:
        """Return the labels of the metadata that `encode` keeps for `values`."""
        return set(self.list_labels()) if self._keeps_chunks(values) else {_SAMPLE_RATE, *self.tags}

    def _keeps_chunks(self, values: ndarray) -> bool:
        """Cue points and loops are sample indices, which resampling would invalidate."""
        is_plain = self.subtype in _UNFRAMED_SUBTYPES and bool(_find_chunks(self.content))
        return is_plain and values.shape == self.values.shape

    def encode(self, values: ndarray) -> bytes:
        """Return the file with `values`, of shape (time, channels), over the same duration."""
        if (padding_bits := _PADDING_BITS.get(self.subtype)) and self.bounds:
            values = values.clip(*self.bounds).astype(self.values.dtype) << padding_bits
        buffer = io.BytesIO()
        with soundfile.SoundFile(
            buffer,
            "w",
            samplerate=round(self.sample_rate * len(values) / len(self.values)),
            channels=values.shape[1],
            subtype=self.subtype,
            endian="BIG" if self.content.startswith(b"RIFX") else "FILE",
            format=self.format,
        ) as file:
            for name, text in self.tags.items():
                setattr(file, name, text)
            file.write(values)
        encoded = buffer.getvalue()
        return self._splice_samples(encoded) if self._keeps_chunks(values) else encoded

    def _splice_samples(self, encoded: bytes) -> bytes:
        """Return the original file, with the samples and peak levels of the file `encoded`."""
        payloads = {chunk.identifier: encoded[chunk.payload] for chunk in _find_chunks(encoded)}
        content = bytearray(self.content)
        for chunk in _find_chunks(self.content):
            if chunk.identifier in ("data", "PEAK") and chunk.identifier in payloads:
                start = chunk.payload.start
                payload = payloads[chunk.identifier][: chunk.payload.stop - start]
                content[start : start + len(payload)] = payload
        return bytes(content)


def _find_chunks(content: bytes) -> list[Chunk]:
    """Return the top-level chunks, or none if `content` is not a RIFF, RIFX or RF64 file.

    Raises
    ------
    ValueError
        If a chunk ends beyond the file.
    """
    if not content.startswith((b"RIFF", b"RIFX", b"RF64")):
        return []
    byte_order: Literal["big", "little"] = "big" if content.startswith(b"RIFX") else "little"
    end = min(len(content), 8 + int.from_bytes(content[4:8], byte_order))
    chunks: list[Chunk] = []
    offset = 12
    while offset + 8 <= end and content[offset : offset + 4].isascii():
        identifier = content[offset : offset + 4].decode()
        size = int.from_bytes(content[offset + 4 : offset + 8], byte_order)
        start = offset + 8
        if identifier == "data" and chunks and chunks[0].identifier == "ds64":
            size = int.from_bytes(content[chunks[0].payload][8:16], byte_order)
        elif identifier == "data" and size >= _MIN_STREAMING_SIZE:
            size = min(size, len(content) - start)
        if start + size > len(content):
            raise ValueError(
                f"it is truncated: it has {len(content):,} bytes, but its {identifier!r} chunk"
                f" ends at byte {start + size:,}"
            )
        chunks.append(Chunk(identifier, slice(start, start + size)))
        offset = start + size + size % 2
    return chunks


def read_wav(path: Path) -> WavFile:
    """Read a WAV file.

    Raises
    ------
    InputError
        If the file is truncated, corrupt or empty, or exceeds the size limit.
    """
    with (
        translate_read_errors(path, "a WAV file"),
        path.open("rb") as stream,
        soundfile.SoundFile(stream) as file,
    ):
        check_size(path, file.frames * file.channels, quantity="samples in all its channels")
        content = path.read_bytes()
        _find_chunks(content)  # libsndfile reads a truncated file without an error.
        if not file.frames:
            raise ValueError("it has no samples")
        values = file.read(file.frames, _DTYPES.get(file.subtype, "int16"), always_2d=True)
        if padding_bits := _PADDING_BITS.get(file.subtype):
            values = np.right_shift(values, padding_bits)
        return WavFile(
            content, values, file.samplerate, file.subtype, file.format, file.copy_metadata()
        )
