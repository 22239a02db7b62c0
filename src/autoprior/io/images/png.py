"""PNG files. Libraries code the pixels, and this module handles the ancillary chunks."""

import io
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from PIL.PngImagePlugin import PngImageFile

from ...errors import InputError
from . import exif
from .pillow_arrays import (
    build_image,
    build_palette_image,
    check_image_size,
    fits_pillow_palette,
    get_dpi,
    get_palette_colors,
)
from .raster import (
    ICC_PROFILE,
    PALETTE,
    RESOLUTION,
    ImageFile,
    Palette,
    Raster,
    apply_orientation,
    build_palette_raster,
    format_depth_label,
    get_adjacent_value,
    is_transposed,
    rescale_depth,
)

SIGNATURE = b"\x89PNG\r\n\x1a\n"
METERS_PER_INCH = 0.0254
MIN_RLE_VALUES = 2**21
"""Larger images use zlib's run-length strategy: on photos it is as compact, and 6 times as fast."""

_COPIED_CHUNKS = {
    b"gAMA": "gamma (gAMA)",
    b"cHRM": "chromaticities (cHRM)",
    b"sRGB": "sRGB intent",
    b"cICP": "colour space (cICP)",
    b"mDCV": "mastering display (mDCV)",
    b"cLLI": "light level (cLLI)",
    b"tIME": "modification time",
    b"pCAL": "pixel calibration (pCAL)",
}
_COLOR_TYPE_CHUNKS = {b"sBIT": "significant bits (sBIT)", b"bKGD": "background colour (bKGD)"}
"""These have a layout that depends on the colour type."""
_DECODED_CHUNKS = {b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"iCCP", b"eXIf"}
_TEXT_CHUNKS = {b"tEXt", b"zTXt", b"iTXt"}
_COPIED_KEYWORDS = {
    "Title",
    "Author",
    "Description",
    "Copyright",
    "Creation Time",
    "Software",
    "Disclaimer",
    "Warning",
    "Source",
    "Comment",
}
"""The standard's keywords. Programs use others for previews and for copies of a whole drawing."""


@dataclass(frozen=True)
class Chunk:
    """A PNG chunk: its 4-byte type and its payload."""

    type: bytes
    data: bytes

    def encode(self) -> bytes:
        """Return the chunk with its length and CRC."""
        body = self.type + self.data
        return struct.pack(">I", len(self.data)) + body + struct.pack(">I", zlib.crc32(body))


@dataclass(frozen=True)
class PngStorage:
    """What a PNG output takes from a PNG input.

    Attributes
    ----------
    chunks : list of (str, Chunk)
        The ancillary chunks to copy, each with its label.
    color_key : tuple of int, optional
        The colour that a tRNS chunk makes transparent in an image without a palette.
    has_palette : bool
    """

    chunks: list[tuple[str, Chunk]] = field(default_factory=list)
    color_key: tuple[int, ...] | None = None
    has_palette: bool = False


def _split_chunks(content: bytes) -> list[Chunk]:
    chunks: list[Chunk] = []
    offset = len(SIGNATURE)
    while not chunks or chunks[-1].type != b"IEND":
        length = int.from_bytes(content[offset : offset + 4])
        end = offset + 12 + length
        if end > len(content):
            raise ValueError(f"it is truncated: its {len(content):,} bytes have no IEND chunk")
        chunk = Chunk(content[offset + 4 : offset + 8], content[offset + 8 : end - 4])
        if chunk.encode() != content[offset:end]:
            raise ValueError(f"the chunk at byte {offset:,} has a wrong CRC")
        chunks.append(chunk)
        offset = end
    return chunks


def read_image(path: Path) -> ImageFile:
    """Read a PNG file of any colour type and bit depth."""
    with PngImageFile(path) as image:
        check_image_size(path, image)
        if image.n_frames > 1:
            raise InputError(f"{path} is an animation; save its frames as a TIFF stack")
        content = path.read_bytes()
        chunks = _split_chunks(content)
        image.load()
        exif_tags, orientation, labels = exif.read_exif(image)
        bit_depth = chunks[0].data[8]
        samples = apply_orientation(_decode_samples(image, content, chunks[0]), orientation)
    transparency = next((chunk.data for chunk in chunks if chunk.type == b"tRNS"), b"")
    attributes: dict[str, Any] = {
        "icc_profile": image.info.get("icc_profile"),
        "dpi": get_dpi(image, orientation),
    }
    color_key = None
    if image.mode == "P":
        colors = get_palette_colors(image)
        if transparency:
            opacity = np.frombuffer(transparency.ljust(len(colors), b"\xff"), np.uint8)
            colors = np.column_stack([colors, opacity[: len(colors)]])
        raster = build_palette_raster(Palette(colors, samples), **attributes)
    else:
        alpha = None
        if samples.shape[-1] in (2, 4):
            samples, alpha = np.split(samples, [-1], -1)
        elif transparency:
            key_values = struct.unpack_from(f">{samples.shape[-1]}H", transparency)
            color_key = tuple(value % 2**bit_depth for value in key_values)
            is_opaque = (samples != color_key).any(-1, keepdims=True)
            alpha = is_opaque * samples.dtype.type(2**bit_depth - 1)
        packed_bits = bit_depth if bit_depth in (2, 4) else None
        raster = Raster(samples, alpha, packed_bits=packed_bits, **attributes)
    copied_chunks = _select_chunks(chunks, orientation, labels)
    storage = PngStorage(copied_chunks, color_key, has_palette=image.mode == "P")
    return ImageFile([raster], labels, exif_tags, storage)


def _decode_samples(image: PngImageFile, content: bytes, header: Chunk) -> ndarray:
    """Return the stored samples, with shape (height, width, channels)."""
    bit_depth, color_type = header.data[8:10]
    if bit_depth == 16:  # Pillow drops the low bytes of 16-bit colour.
        import imagecodecs

        channel_count = {0: 1, 2: 3, 4: 2, 6: 4}[color_type]
        return np.atleast_3d(imagecodecs.png_decode(content))[..., :channel_count]
    samples = np.atleast_3d(np.asarray(image))
    if image.mode == "L" and bit_depth < 8:  # Pillow scales these to 0..255.
        return samples // (255 // (2**bit_depth - 1))
    return samples


def _select_chunks(
    chunks: list[Chunk], orientation: int, labels: list[str]
) -> list[tuple[str, Chunk]]:
    """Return the chunks to copy, and append the label of every ancillary chunk to `labels`."""
    selected = []
    known_labels = _COPIED_CHUNKS | _COLOR_TYPE_CHUNKS
    for chunk in chunks:
        if chunk.type in _DECODED_CHUNKS or (chunk.type == b"pHYs" and chunk.data[8:] == b"\1"):
            continue
        label = known_labels.get(chunk.type, f"{chunk.type.decode('latin-1')} chunk")
        is_copied = chunk.type in known_labels
        if chunk.type == b"pHYs":
            label = "pixel aspect ratio"
            is_copied = True
            if is_transposed(orientation):
                chunk = Chunk(chunk.type, chunk.data[4:8] + chunk.data[:4] + chunk.data[8:])
        elif chunk.type in _TEXT_CHUNKS:
            keyword = chunk.data.partition(b"\0")[0].decode("latin-1")
            label = exif.XMP if keyword == "XML:com.adobe.xmp" else f"text {keyword!r}"
            is_copied = keyword in _COPIED_KEYWORDS
        labels.append(label)
        if is_copied:
            selected.append((label, chunk))
    return selected


def can_hold(raster: Raster) -> bool:
    """Return whether a PNG can hold the planes of `raster`."""
    is_unsigned = raster.pixels.dtype.name in ("bool", "uint8", "uint16")
    has_channels = raster.color_model == "gray or RGB" and raster.pixels.shape[-1] in (1, 3)
    return is_unsigned and has_channels


def _get_storage(file: ImageFile) -> PngStorage:
    return file.storage if isinstance(file.storage, PngStorage) else PngStorage()


def _keeps_palette(raster: Raster) -> bool:
    """A TIFF can have both a palette and an alpha channel, which a PNG cannot."""
    if raster.palette is None or not fits_pillow_palette(raster.palette):
        return False
    return raster.alpha is None or raster.palette.colors.shape[1] == 4


def _get_output_depth(file: ImageFile) -> int:
    (raster,) = file.rasters
    has_alpha_channel = raster.alpha is not None and not _get_storage(file).color_key
    if raster.bit_depth in (1, 2, 4) and raster.pixels.shape[-1] == 1 and not has_alpha_channel:
        return raster.bit_depth
    return 8 if raster.bit_depth <= 8 else 16


def _get_copied_chunks(file: ImageFile) -> list[tuple[str, Chunk]]:
    storage = _get_storage(file)
    (raster,) = file.rasters
    if raster.is_converted or (storage.has_palette and not raster.palette):
        return [item for item in storage.chunks if item[1].type not in _COLOR_TYPE_CHUNKS]
    return storage.chunks


def list_kept_labels(file: ImageFile) -> set[str]:
    """Return the labels of the metadata that `encode_image` keeps."""
    labels = {ICC_PROFILE, RESOLUTION, *exif.list_kept_labels(file)}
    labels.add(format_depth_label(_get_output_depth(file)))
    if _keeps_palette(file.rasters[0]):
        labels.add(PALETTE)
    return labels | {label for label, _ in _get_copied_chunks(file)}


def encode_image(file: ImageFile) -> bytes:
    """Return the content of a PNG file for the single plane of `file`."""
    (raster,) = file.rasters
    ancillary = [chunk for _, chunk in _get_copied_chunks(file)]
    if _keeps_palette(raster):
        palette = raster.quantize_pixels()
        build_palette_image(palette).save(buffer := io.BytesIO(), "PNG")
        content = buffer.getvalue()
        if palette.colors.shape[1] == 4:
            ancillary.append(Chunk(b"tRNS", palette.colors[:, 3].tobytes()))
    elif color_key := _get_storage(file).color_key:
        content = _encode_samples(_apply_color_key(raster, color_key), file)
        ancillary.append(Chunk(b"tRNS", struct.pack(f">{len(color_key)}H", *color_key)))
    else:
        content = _encode_samples(raster.get_samples(), file)
    if raster.icc_profile:
        ancillary.append(Chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(raster.icc_profile)))
    if raster.dpi:
        pixels_per_meter = [min(round(dpi / METERS_PER_INCH), 2**31 - 1) for dpi in raster.dpi]
        ancillary.append(Chunk(b"pHYs", struct.pack(">IIB", *pixels_per_meter, 1)))
    if file.exif:
        ancillary.append(Chunk(b"eXIf", exif.encode_exif(file).removeprefix(b"Exif\0\0")))
    # The standard orders chunks relative to PLTE and IDAT. All others go right after IHDR.
    ranks = {b"IHDR": 0, b"PLTE": 2, b"tRNS": 3, b"bKGD": 3, b"IDAT": 4, b"IEND": 5}
    chunks = sorted(_split_chunks(content) + ancillary, key=lambda chunk: ranks.get(chunk.type, 1))
    return SIGNATURE + b"".join(chunk.encode() for chunk in chunks)


def _apply_color_key(raster: Raster, color_key: tuple[int, ...]) -> ndarray:
    """Return pixels that equal `color_key` exactly where `raster` is transparent."""
    assert raster.alpha is not None
    pixels = raster.pixels.copy()
    is_transparent = raster.alpha[..., 0] == 0
    collides = (pixels == color_key).all(-1) & ~is_transparent
    if is_transparent.any():
        pixels[is_transparent] = color_key
    if collides.any():
        pixels[collides, -1] = get_adjacent_value(pixels[collides][0, -1], raster.max_value)
    return pixels


def _encode_samples(samples: ndarray, file: ImageFile) -> bytes:
    samples = samples.reshape(samples.shape[-3:])
    input_depth = file.rasters[0].bit_depth
    output_depth = _get_output_depth(file)
    is_large = output_depth >= 8 and samples.size >= MIN_RLE_VALUES
    if output_depth == 16 or is_large:  # Pillow cannot write 16-bit colour.
        from imagecodecs import PNG, png_encode

        samples = np.ascontiguousarray(rescale_depth(samples, input_depth, output_depth))
        if is_large:
            return bytes(png_encode(samples, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.PAETH))
        return bytes(png_encode(samples))
    image = build_image(rescale_depth(samples, input_depth, 8))
    image.save(buffer := io.BytesIO(), "PNG", bits=output_depth)
    return buffer.getvalue()
