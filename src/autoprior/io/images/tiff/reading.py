"""Reads every full-resolution image of a TIFF file."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
from tifffile import (
    COMPRESSION,
    EXTRASAMPLE,
    PHOTOMETRIC,
    PLANARCONFIG,
    RESUNIT,
    TiffFile,
    TiffPage,
    TiffPageSeries,
)

from ....errors import InputError
from ...input_checks import check_size
from ..raster import ImageFile, Raster, apply_orientation, is_transposed
from . import geotiff, imagej, ome
from .integrity import check_complete
from .samples import COLOR_MODELS, decode_samples
from .storage import (
    ASSOCIATED_ALPHA,
    COLORMAP,
    DESCRIPTION,
    MIN_IS_WHITE,
    TIFF_RESOLUTION,
    SeriesStorage,
    TiffStorage,
    format_compression_label,
)
from .tags import ORIENTATION, select_tags

_PLAIN_KINDS = {"generic", "uniform", "geotiff"}
"""tifffile's kinds of series that are only a sequence of pages."""
_MICROSCOPY_KINDS = {"imagej", "ome"}
_RGB_DECODERS = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY}
"""Compression schemes whose decoder converts YCbCr to RGB."""
_UNITS_PER_INCH: dict[int, float] = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}


def read_image(path: Path) -> ImageFile:
    """Read a TIFF file, with one raster for each series."""
    # Micro-Manager's own index would merge all files of an acquisition. Its stacks are also
    # valid OME-TIFF or ImageJ files, and are read as such.
    with TiffFile(path, is_mmstack=False, is_ndtiff=False) as file:
        if not file.pages:
            raise ValueError("it has no pages")
        check_complete(file)
        labels: list[str] = []
        all_series = _select_series(file, labels)
        kind = all_series[0].kind
        value_count = sum(series.size * (3 if _is_indexed(series) else 1) for series in all_series)
        check_size(path, value_count, quantity="values (planes x height x width x channels)")
        _check_planes(path, file, all_series)
        rasters = []
        storage = TiffStorage([], cast(Literal["<", ">"], file.byteorder), file.is_bigtiff)
        for series in all_series:
            raster, series_storage = _read_series(path, series, labels)
            rasters.append(raster)
            storage.series.append(series_storage)
        if kind == "ome":
            xml = ome.select_metadata(file.ome_metadata or "", path.name, len(rasters), labels)
            storage = replace(storage, ome_xml=xml)
            if file.is_imagej:  # It describes the order of the pages, which the output changes.
                labels.append("ImageJ description")
        elif kind == "imagej":
            storage = replace(storage, imagej_description=file.pages.first.imagej_description or "")
        if file.is_imagej and kind in _MICROSCOPY_KINDS:
            blocks = imagej.select_blocks(file.imagej_metadata or {}, labels)
            storage = replace(storage, imagej_blocks=blocks)
    return ImageFile(rasters, labels, storage=storage)


def _select_series(file: TiffFile, labels: list[str]) -> list[TiffPageSeries]:
    """Return the series that are stored in `file` and are not previews."""
    selected = []
    for series in file.series:
        if series.kind == "ome" and not any(page and page.parent is file for page in series):
            continue
        for level in series.levels:
            if level.keyframe.is_reduced or level.keyframe.is_subifd:
                labels.append("reduced-resolution copies")
            elif level.kind in _PLAIN_KINDS:
                selected += _split_by_tags(level)
            else:
                selected.append(level)
    if not selected:
        raise ValueError("it has no full-resolution image")
    if any(series.keyframe.subifds for series in selected):
        labels.append("reduced-resolution copies")
    if any(series.is_multifile for series in selected):
        labels.append("division into several files")
    image_page_count = sum(len(series) for series in selected)
    if selected[0].kind not in _PLAIN_KINDS and image_page_count < len(file.pages):
        labels.append(f"{len(file.pages) - image_page_count} pages outside the images")
    return selected


def _split_by_tags(series: TiffPageSeries) -> list[TiffPageSeries]:
    """Return one series for each page if the pages differ in metadata, and else `[series]`."""
    if len(series) == 1:
        return [series]
    pages = [page.aspage() for page in series if page is not None]
    signatures = {
        (
            page.description,
            page.resolution,
            page.photometric,
            page.iccprofile,
            page.is_reduced,
            page.tags.valueof(ORIENTATION),
            None if page.colormap is None else page.colormap.tobytes(),
            *select_tags(page, False, []),
        )
        for page in pages
    }
    if len(signatures) == 1:
        return [series]
    return [
        TiffPageSeries([page], page.shape, page.dtype, page.axes, kind="generic")
        for page in pages
        if not page.is_reduced
    ]


def _check_planes(path: Path, file: TiffFile, all_series: list[TiffPageSeries]) -> None:
    """Refuse a file that has fewer planes than its metadata declares."""
    for series in all_series:
        if series.kind == "ome" and (missing_count := sum(page is None for page in series)):
            raise InputError(f"{path} lacks {missing_count:,} of its {len(series):,} planes")
    first = all_series[0]
    declared_count = 0
    if file.is_imagej and first.kind != "ome":
        declared_count = (file.imagej_metadata or {}).get("images", 1)
    stored_count = sum(series.size // series.keyframe.size for series in all_series)
    if max(stored_count, first.keyframe.samplesperpixel * stored_count) < declared_count:
        raise ValueError(f"it is truncated: it has {stored_count:,} of {declared_count:,} planes")


def _is_indexed(series: TiffPageSeries) -> bool:
    is_palette = series.keyframe.photometric == PHOTOMETRIC.PALETTE
    return is_palette and series.kind not in _MICROSCOPY_KINDS


def _find_image_axes(path: Path, series: TiffPageSeries) -> tuple[int, ...]:
    """Return the indices of the Y, X and (if there is one) sample axes of `series`."""
    if "Y" not in series.axes or "X" not in series.axes:
        raise InputError(f"{path} holds no image: its axes are {series.axes}")
    axes = (series.axes.index("Y"), series.axes.index("X"))
    page = series.keyframe
    if page.samplesperpixel == 1:
        return axes
    if "S" in series.axes:
        return (*axes, series.axes.index("S"))
    if page.photometric == PHOTOMETRIC.MINISBLACK and not any(page.extrasamples):
        return axes
    return (*axes, series.ndim - page.ndim + page.axes.index("S"))


def _read_series(
    path: Path, series: TiffPageSeries, labels: list[str]
) -> tuple[Raster, SeriesStorage]:
    """Decode one series, and append the labels of its metadata to `labels`."""
    page = series.keyframe
    if page.photometric not in COLOR_MODELS or series.dtype.kind not in "buif":
        photometric = getattr(page.photometric, "name", page.photometric)
        raise InputError(
            f"{path} has an image with photometric interpretation {photometric} and samples of"
            f" type {series.dtype}, which is not supported"
        )
    storage = _read_storage(series, _find_image_axes(path, series), labels)
    samples = series.asarray()
    if samples.shape != series.shape:
        raise ValueError(f"it declares shape {series.shape}, but holds {samples.shape}")
    image_axes = storage.image_axes or ()
    samples = np.moveaxis(samples, image_axes, range(-len(image_axes), 0))
    if len(image_axes) == 2:
        samples = samples[..., None]
    raster, storage = decode_samples(
        apply_orientation(samples, storage.orientation),
        storage,
        is_indexed=_is_indexed(series),
        is_premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
    )
    dpi = None
    if storage.resolution and page.resolutionunit in _UNITS_PER_INCH:
        horizontal, vertical = np.multiply(page.resolution, _UNITS_PER_INCH[page.resolutionunit])
        dpi = (
            (vertical, horizontal) if is_transposed(storage.orientation) else (horizontal, vertical)
        )
    elif storage.resolution and page.resolution != (1, 1):
        labels.append(TIFF_RESOLUTION)
    if storage.colormap is not None and not raster.palette:
        labels.append(COLORMAP)
    if storage.premultiplied is not None:
        labels.append(ASSOCIATED_ALPHA)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        labels.append(MIN_IS_WHITE)
    return replace(raster, icc_profile=page.iccprofile, dpi=dpi), storage


def _read_storage(
    series: TiffPageSeries, image_axes: tuple[int, ...], labels: list[str]
) -> SeriesStorage:
    page = series.keyframe
    is_vendor_format = series.kind not in {"shaped", *_PLAIN_KINDS, *_MICROSCOPY_KINDS}
    page.parent.filehandle.open()  # tifffile closes the other files of an OME dataset.
    tags = select_tags(page, is_vendor_format, labels)
    photometric = PHOTOMETRIC(page.photometric)
    if photometric == PHOTOMETRIC.YCBCR and page.compression in _RGB_DECODERS:
        photometric = PHOTOMETRIC.RGB
    if page.compression != COMPRESSION.NONE:
        labels.append(format_compression_label(page.compression))
    extra_samples = tuple(map(EXTRASAMPLE, page.extrasamples))
    first_extra_index = page.samplesperpixel - len(extra_samples)
    alpha_indices = [first_extra_index + index for index, use in enumerate(extra_samples) if use]
    nodata_text = page.tags.valueof(geotiff.GDAL_NODATA)
    description, shaped_metadata = _read_description(series, is_vendor_format, labels)
    return SeriesStorage(
        photometric,
        image_axes,
        orientation=int(page.tags.valueof(ORIENTATION, 1)),
        bits_per_sample=page.bitspersample if isinstance(page.bitspersample, int) else 8,
        compression=COMPRESSION(page.compression),
        extra_samples=extra_samples,
        alpha_index=alpha_indices[0] if alpha_indices else None,
        colormap=page.colormap,
        nodata_value=float(nodata_text.replace(",", ".")) if nodata_text else None,
        resolution=_read_resolution(page),
        tags=tags,
        description=description,
        shaped_metadata=shaped_metadata,
        options=_read_layout_options(page),
    )


def _read_description(
    series: TiffPageSeries, is_vendor_format: bool, labels: list[str]
) -> tuple[str, dict[str, Any] | None]:
    """Return the free text to copy, and the items for tifffile's JSON description."""
    page = series.keyframe
    if series.kind in _MICROSCOPY_KINDS:
        return "", None
    if series.kind == "shaped":
        declared = page.shaped_description or ""
        items = json.loads(declared) if declared.startswith("{") else {}
        items = {key: value for key, value in items.items() if key not in ("shape", "truncated")}
        text = "" if page.description == page.shaped_description else page.description
        if text or items.keys() - {"axes"}:
            labels.append(DESCRIPTION)
        return text, items
    if is_vendor_format or page.is_ome or page.is_imagej:
        labels.append(f"{series.kind if is_vendor_format else 'unusable'} format metadata")
        return "", {"axes": series.axes}
    if page.description:
        labels.append(DESCRIPTION)
    return page.description, None


def _read_resolution(page: TiffPage) -> tuple[tuple[int, int], ...] | None:
    fractions = tuple(page.tags.valueof(name) for name in ("XResolution", "YResolution"))
    is_valid = all(
        isinstance(value, tuple) and len(value) == 2 and all(value) for value in fractions
    )
    return fractions if is_valid else None


def _read_layout_options(page: TiffPage) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if page.resolutionunit in list(RESUNIT) and _read_resolution(page):
        options["resolutionunit"] = page.resolutionunit
    if page.samplesperpixel > 1:
        options["planarconfig"] = PLANARCONFIG(page.planarconfig)
    if page.is_tiled and page.tilelength % 16 == page.tilewidth % 16 == 0:
        options["tile"] = (page.tilelength, page.tilewidth)
    if page.predictor > 1:
        options["predictor"] = True
    if page.compression == COMPRESSION.JPEG and page.samplesperpixel == 3:
        is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
        options["subsampling"] = (page.subsampling or (2, 2)) if is_ycbcr else (1, 1)
    return options
