"""Writes TIFF files, with the storage and metadata of the input if that was a TIFF."""

import io
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from tifffile import (
    COMPRESSION,
    DATATYPE,
    EXTRASAMPLE,
    PHOTOMETRIC,
    TiffFile,
    TiffWriter,
    imagej_metadata_tag,
)

from ..raster import (
    ICC_PROFILE,
    PALETTE,
    RESOLUTION,
    ImageFile,
    Raster,
    format_depth_label,
    rescale_depth,
    undo_orientation,
)
from . import geotiff, imagej, ome
from .samples import encode_samples
from .storage import (
    ASSOCIATED_ALPHA,
    COLORMAP,
    DESCRIPTION,
    IMAGEJ_METADATA,
    MIN_IS_WHITE,
    OME_METADATA,
    REGIONS,
    TIFF_RESOLUTION,
    SeriesStorage,
    Tag,
    TiffStorage,
    format_compression_label,
)
from .tags import ORIENTATION, SAMPLE_RANGE_TAGS, SOFTWARE, get_tag_label

JPEG_QUALITY = 95
MAX_CLASSIC_BYTES = 2**32 - 2**25
"""More pixel data than this needs BigTIFF, as the tags need room too."""

_COLORMAP_TAG = 320
_CODEC_ARGUMENTS: dict[COMPRESSION, dict[str, Any] | None] = {
    COMPRESSION.NONE: None,
    COMPRESSION.LZW: None,
    COMPRESSION.ADOBE_DEFLATE: None,
    COMPRESSION.DEFLATE: None,
    COMPRESSION.PACKBITS: None,
    COMPRESSION.LZMA: None,
    COMPRESSION.ZSTD: None,
    COMPRESSION.PNG: None,
    COMPRESSION.LERC: None,
    COMPRESSION.JPEG2000: {"reversible": True},
    COMPRESSION.WEBP: {"lossless": True},
    COMPRESSION.JPEGXL: {"lossless": True},
    COMPRESSION.JPEG: {"level": JPEG_QUALITY},
}
"""The compression schemes that are kept. All but JPEG are written without loss."""
_GENERIC_CODECS = {
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.PACKBITS,
    COMPRESSION.LZMA,
    COMPRESSION.ZSTD,
}
"""The schemes that compress bytes, and so suit any dtype."""


def can_hold(raster: Raster) -> bool:
    """Return True: a TIFF can hold any raster."""
    return True


def _get_storage(file: ImageFile) -> TiffStorage:
    if not isinstance(file.storage, TiffStorage):
        return TiffStorage([_build_series_storage(raster) for raster in file.rasters])
    all_series = []
    for raster, series in zip(file.rasters, file.storage.series, strict=True):
        is_expanded = series.photometric == PHOTOMETRIC.PALETTE and raster.pixels.shape[-1] == 3
        if is_expanded and not raster.palette:
            series = _expand_palette(series, raster)
        if raster.is_converted:
            series = _convert_storage(series)
        all_series.append(replace(series, compression=_select_compression(series)))
    return replace(file.storage, series=all_series)


def _build_series_storage(raster: Raster) -> SeriesStorage:
    """Return the storage for a raster that was not read from a TIFF."""
    channel_count = raster.pixels.shape[-1]
    extra_samples = []
    colormap = None
    if raster.palette and raster.alpha is None:
        photometric = PHOTOMETRIC.PALETTE
        colormap = np.zeros((3, 256), np.uint16)
        colormap[:, : len(raster.palette.colors)] = raster.palette.colors.T * np.uint16(257)
    elif raster.color_model == "CMYK":
        photometric = PHOTOMETRIC.SEPARATED
    elif channel_count == 3:
        photometric = PHOTOMETRIC.RGB
    else:
        photometric = PHOTOMETRIC.MINISBLACK
        extra_samples = [EXTRASAMPLE.UNSPECIFIED for _ in range(channel_count - 1)]
    if raster.alpha is not None:
        extra_samples.append(EXTRASAMPLE.UNASSALPHA)
    options: dict[str, Any] = {"planarconfig": "contig"} if extra_samples else {}
    if raster.dpi:
        options |= {"resolution": raster.dpi, "resolutionunit": "inch"}
    return SeriesStorage(
        photometric,
        bits_per_sample=raster.packed_bits,
        extra_samples=tuple(extra_samples),
        colormap=colormap,
        shaped_metadata={},
        options=options,
    )


def _expand_palette(series: SeriesStorage, raster: Raster) -> SeriesStorage:
    """Return the storage for the RGB form of a palette image. Its nodata index has no meaning."""
    return replace(
        series,
        photometric=PHOTOMETRIC.RGB,
        image_axes=None,
        bits_per_sample=None,
        alpha_index=None,
        colormap=None,
        nodata_value=None,
        tags=[tag for tag in series.tags if tag.code != geotiff.GDAL_NODATA],
        shaped_metadata=None if series.shaped_metadata is None else {},
        options=series.options | {"planarconfig": "contig"},
    )


def _convert_storage(series: SeriesStorage) -> SeriesStorage:
    """Return the storage for samples of another dtype, without what depends on the dtype."""
    is_generic = series.compression in _GENERIC_CODECS
    return replace(
        series,
        photometric=PHOTOMETRIC.MINISBLACK
        if series.photometric == PHOTOMETRIC.PALETTE
        else series.photometric,
        bits_per_sample=None,
        compression=series.compression if is_generic else COMPRESSION.ADOBE_DEFLATE,
        colormap=None,
        tags=[tag for tag in series.tags if tag.code not in SAMPLE_RANGE_TAGS],
        options={name: value for name, value in series.options.items() if name != "predictor"},
    )


def _select_compression(series: SeriesStorage) -> COMPRESSION:
    """Return the input's compression if tifffile can write it, and else Deflate or none."""
    is_packed = series.bits_per_sample not in (None, 1, 8, 16, 32, 64)
    if series.compression == COMPRESSION.JPEG:
        # Lossy coding would change nodata values, alpha and palette indices.
        is_plain = series.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK)
        is_exact = series.nodata_value is not None or series.extra_samples
        if is_plain and not is_exact and series.bits_per_sample in (8, 12):
            return COMPRESSION.JPEG
    elif series.compression in _CODEC_ARGUMENTS and not is_packed:
        return series.compression
    return COMPRESSION.NONE if is_packed else COMPRESSION.ADOBE_DEFLATE


def list_kept_labels(file: ImageFile) -> set[str]:
    """Return the labels of the metadata that `encode_image` keeps."""
    file = _widen_samples(file)
    labels = {ICC_PROFILE, RESOLUTION, TIFF_RESOLUTION, DESCRIPTION, MIN_IS_WHITE}
    labels |= {ASSOCIATED_ALPHA, IMAGEJ_METADATA, OME_METADATA}
    if file.scale == 1:
        labels.add(REGIONS)
    for raster, series in zip(file.rasters, _get_storage(file).series, strict=True):
        labels.update(get_tag_label(tag) for tag in series.tags)
        labels.add(format_compression_label(series.compression))
        labels.add(format_depth_label(raster.bit_depth))
        if series.colormap is not None:
            labels |= {PALETTE, COLORMAP}
    return labels


def encode_image(file: ImageFile) -> bytes:
    """Return the content of a TIFF file with one series for each raster of `file`."""
    file = _widen_samples(file)
    storage = _get_storage(file)
    byte_count = sum(raster.pixels.nbytes for raster in file.rasters)
    is_bigtiff = storage.is_bigtiff or byte_count > MAX_CLASSIC_BYTES
    description, file_tags = _encode_file_metadata(file, storage)
    buffer = io.BytesIO()
    with TiffWriter(buffer, bigtiff=is_bigtiff, byteorder=storage.byte_order) as writer:
        for index, (raster, series) in enumerate(zip(file.rasters, storage.series, strict=True)):
            if file.scale > 1:
                tags = geotiff.upscale_tags(series.tags, file.scale, storage.byte_order)
                series = replace(series, tags=tags)
            if index == 0 and description:
                series = replace(series, description=description, tags=series.tags + file_tags)
            _write_series(writer, raster, series, file.scale)
    if any(series.photometric == PHOTOMETRIC.PALETTE for series in storage.series):
        _declare_palettes(buffer)
    return buffer.getvalue()


def _declare_palettes(buffer: io.BytesIO) -> None:
    """Set the photometric interpretation of each page that has a colour map to palette.

    Such pages are written as gray, because tifffile refuses a palette with alpha or under 8 bits.
    """
    buffer.seek(0)
    with TiffFile(buffer) as written:
        for page in written.pages:
            tags = page.aspage().tags
            if _COLORMAP_TAG in tags:
                tags["PhotometricInterpretation"].overwrite(PHOTOMETRIC.PALETTE)


def _widen_samples(file: ImageFile) -> ImageFile:
    """Scale a PNG of under 8 bits with transparency to 8 bits, as few programs read such TIFFs."""
    raster = file.rasters[0]
    if isinstance(file.storage, TiffStorage) or raster.alpha is None or raster.bit_depth >= 8:
        return file
    pixels = rescale_depth(raster.pixels, raster.bit_depth, 8)
    alpha = rescale_depth(raster.alpha, raster.bit_depth, 8)
    return replace(file, rasters=[replace(raster, pixels=pixels, alpha=alpha, packed_bits=None)])


def _encode_file_metadata(file: ImageFile, storage: TiffStorage) -> tuple[str, list[Tag]]:
    """Return the first page's OME or ImageJ description, and its ImageJ tags."""
    description = storage.imagej_description
    blocks = storage.imagej_blocks
    if file.scale > 1:
        description = imagej.upscale_description(description, file.scale)
        blocks = imagej.remove_regions(blocks)
    if storage.ome_xml:
        description = ome.update_metadata(storage.ome_xml, file.rasters, file.scale)
    return description, [Tag(*tag) for tag in imagej_metadata_tag(blocks, storage.byte_order)]


def _write_series(writer: TiffWriter, raster: Raster, series: SeriesStorage, scale: int) -> None:
    samples, colormap = encode_samples(raster, series)
    samples = undo_orientation(samples, series.orientation)
    if series.bits_per_sample == 1:
        samples = samples.astype(bool, copy=False)
    if samples.shape[-1] == 1:
        samples = samples[..., 0]
    if series.image_axes:
        samples = np.moveaxis(samples, range(-len(series.image_axes), 0), series.image_axes)
    options = dict(series.options)
    if series.resolution:
        options["resolution"] = [_scale_fraction(value, scale) for value in series.resolution]
    if series.compression != COMPRESSION.JPEG:
        options.pop("subsampling", None)
    if series.compression == COMPRESSION.NONE or samples.dtype == bool:
        options.pop("predictor", None)
    tags = list(series.tags)
    if series.orientation != 1:
        tags.append(Tag(ORIENTATION, DATATYPE.SHORT, 1, series.orientation))
    if colormap is not None:
        tags.append(Tag(_COLORMAP_TAG, DATATYPE.SHORT, colormap.size, colormap.ravel().tolist()))
    is_palette = series.photometric == PHOTOMETRIC.PALETTE
    is_packed = samples.dtype.kind == "u" and series.bits_per_sample != 8 * samples.itemsize
    writer.write(
        samples,
        photometric=PHOTOMETRIC.MINISBLACK if is_palette else series.photometric,
        extrasamples=series.extra_samples or False,
        bitspersample=series.bits_per_sample if is_packed else None,
        compression=series.compression,
        compressionargs=dict(_CODEC_ARGUMENTS[series.compression] or {}),
        iccprofile=raster.icc_profile,
        description=series.description.encode() or None,
        metadata=series.shaped_metadata,
        software=False if any(tag.code == SOFTWARE for tag in tags) else None,
        extratags=tags,
        **options,
    )


def _scale_fraction(fraction: tuple[int, int], scale: int) -> tuple[int, int]:
    """Return `scale * fraction` with a numerator and denominator that fit in 32 bits."""
    value = Fraction(*fraction) * scale
    if value.numerator >= 2**32:
        value = 1 / (1 / value).limit_denominator(2**32 - 1)
    return value.as_integer_ratio()
