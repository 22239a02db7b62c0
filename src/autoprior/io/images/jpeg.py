"""JPEG files, which keep their chroma subsampling, and after inpainting their quantization."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile, get_sampling

from . import exif
from .pillow_arrays import build_image, check_image_size, fits_resolution, get_dpi
from .raster import (
    ICC_PROFILE,
    RESOLUTION,
    ImageFile,
    Raster,
    apply_orientation,
    is_transposed,
    rescale_depth,
)

SIGNATURE = b"\xff\xd8\xff"
MAX_SIZE = 65_500
"""libjpeg's limit on the width and the height, in pixels."""
DEFAULT_OPTIONS = {"quality": 95, "subsampling": "4:4:4"}
"""For an input that is not a JPEG."""

_QUALITY = "JPEG quality"
_SUBSAMPLING = "chroma subsampling"
_COMMENT = "comment"
_SEGMENT_LABELS = {
    b"http://ns.adobe.com/": exif.XMP,
    b"Photoshop": exif.PHOTOSHOP_RESOURCES,
    b"MPF\0": "additional images (MPF)",
    b"JFXX": exif.THUMBNAIL,
}
"""Labels of application segments, by prefix. No such segment is copied."""
_DECODED_SEGMENTS = (b"JFIF", b"Exif", b"ICC_PROFILE", b"Adobe")


@dataclass(frozen=True)
class JpegStorage:
    """Options for Pillow's JPEG writer, and the labels of what they keep."""

    options: dict[str, Any]
    labels: list[str]


def read_image(path: Path) -> ImageFile:
    """Read the primary image of a JPEG file."""
    with JpegImageFile(path) as image:
        check_image_size(path, image)
        pixels = np.atleast_3d(np.asarray(image))
        exif_tags, orientation, labels = exif.read_exif(image)
    raster = Raster(
        apply_orientation(pixels, orientation),
        color_model="CMYK" if image.mode == "CMYK" else "gray or RGB",
        icc_profile=image.info.get("icc_profile"),
        # Without a JFIF unit, Pillow reports the EXIF resolution, or else invents 72 dpi.
        dpi=get_dpi(image, orientation) if _has_resolution(image) else None,
    )
    storage = _read_storage(image, orientation)
    labels += storage.labels + _list_segment_labels(image)
    if not image.quantization:
        labels.append("lossless coding")
    if len({layer[1:3] for layer in image.layer}) > 1:
        labels.append(_SUBSAMPLING)
    return ImageFile([raster], labels, exif_tags, storage)


def _has_resolution(image: JpegImageFile) -> bool:
    return bool(image.info.get("jfif_unit")) or exif.Base.XResolution in image.getexif()


def _read_storage(image: JpegImageFile, orientation: int) -> JpegStorage:
    if not image.quantization:  # Lossless JPEG, which Pillow cannot write.
        return JpegStorage(DEFAULT_OPTIONS, [])
    # Pillow gives component i table i, or the last table if there are fewer.
    table_ids = [layer[3] for layer in image.layer]
    while len(table_ids) > 1 and table_ids[-1] == table_ids[-2]:
        table_ids.pop()
    tables = np.reshape([image.quantization[table_id] for table_id in table_ids], (-1, 8, 8))
    subsampling = {1: "4:2:2", 2: "4:2:0"}.get(get_sampling(image))
    if is_transposed(orientation):
        tables = tables.swapaxes(1, 2)
        if subsampling == "4:2:2":  # Its transpose is 4:4:0, which Pillow cannot write.
            subsampling = None
    options = {
        "qtables": tables.reshape(-1, 64).tolist(),
        "subsampling": subsampling or "4:4:4",
        "progressive": "progressive" in image.info,
        "keep_rgb": image.mode == "RGB" and image.info.get("adobe_transform") == 0,
    }
    labels = [_QUALITY]
    if subsampling:
        labels.append(_SUBSAMPLING)
        options["keep_rgb"] = False
    if comment := image.info.get("comment"):
        options["comment"] = comment
        labels.append(_COMMENT)
    return JpegStorage(options, labels)


def _list_segment_labels(image: JpegImageFile) -> list[str]:
    labels = []
    for name, data in image.applist:
        if data.startswith(b"JFIF") and any(data[12:14]):  # The thumbnail's width and height.
            labels.append(exif.THUMBNAIL)
        if name != "COM" and not data.startswith(_DECODED_SEGMENTS):
            matches = (label for key, label in _SEGMENT_LABELS.items() if data.startswith(key))
            labels.append(next(matches, f"{name} segment"))
    horizontal, vertical = image.info.get("jfif_density", (1, 1))
    if not image.info.get("jfif_unit") and horizontal != vertical:
        labels.append("JFIF aspect ratio")
    return labels


def can_hold(raster: Raster) -> bool:
    """Return whether a JPEG can hold the planes of `raster`."""
    channel_counts = {"gray or RGB": (1, 3), "CMYK": (4,)}.get(raster.color_model, ())
    return (
        raster.pixels.dtype.name in ("bool", "uint8")
        and raster.pixels.shape[-1] in channel_counts
        and raster.alpha is None
        and max(raster.pixels.shape[-3:-1]) <= MAX_SIZE
    )


def list_kept_labels(file: ImageFile) -> set[str]:
    """Return the labels of the metadata that `encode_image` keeps."""
    labels = {ICC_PROFILE, *exif.list_kept_labels(file)}
    if fits_resolution(file.rasters[0]):
        labels.add(RESOLUTION)
    if isinstance(file.storage, JpegStorage):
        labels.update(file.storage.labels)
        if _select_options(file) != file.storage.options:
            labels.remove(_QUALITY)
    return labels


def _select_options(file: ImageFile) -> dict[str, Any]:
    """Return the writer's options.

    After inpainting, the input's tables reproduce the unchanged blocks. If all pixels are new,
    coarse tables would put the artifacts back, so no step exceeds that of `DEFAULT_OPTIONS`.
    """
    if not isinstance(file.storage, JpegStorage):
        return DEFAULT_OPTIONS
    options = file.storage.options
    if file.rasters[0].recovered is not None or "qtables" not in options:
        return options
    Image.new("RGB", (1, 1)).save(buffer := io.BytesIO(), "JPEG", **DEFAULT_OPTIONS)
    with JpegImageFile(io.BytesIO(buffer.getvalue())) as default:
        luma, chroma = default.quantization.values()
    tables = np.minimum(options["qtables"], luma)
    tables[1:] = np.minimum(tables[1:], chroma)
    return options | {"qtables": tables.tolist()}


def encode_image(file: ImageFile) -> bytes:
    """Return the content of a JPEG file for the single plane of `file`."""
    (raster,) = file.rasters
    pixels = rescale_depth(raster.pixels.reshape(raster.pixels.shape[-3:]), raster.bit_depth, 8)
    if raster.color_model == "CMYK":
        image = Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())
    else:
        image = build_image(pixels)
    options = _select_options(file)
    if fits_resolution(raster):
        options = options | {"dpi": raster.dpi}
    buffer = io.BytesIO()
    image.save(
        buffer, "JPEG", icc_profile=raster.icc_profile, exif=exif.encode_exif(file), **options
    )
    return buffer.getvalue()
