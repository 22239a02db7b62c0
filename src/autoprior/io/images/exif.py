"""Reads EXIF tags, leaving out everything that can hold a copy of the image."""

import struct
from typing import Any

from PIL import ExifTags, Image
from PIL.ExifTags import IFD, Base

from .raster import ImageFile, is_transposed

EXIF = "EXIF"
GPS = "GPS position"
THUMBNAIL = "thumbnail"
XMP = "XMP"
PHOTOSHOP_RESOURCES = "Photoshop resources"
MAKER_NOTES = "maker notes"

MAX_BINARY_LENGTH = 256
"""A longer binary value or array is dropped, because it could be a preview."""
MAX_TEXT_LENGTH = 2000

_DROPPED_TAGS: dict[int, str] = {
    Base.MakerNote: MAKER_NOTES,
    Base.XMLPacket: XMP,
    Base.ImageResources: PHOTOSHOP_RESOURCES,
}
_STRUCTURAL_TAGS = {
    Base.Orientation,
    Base.ImageWidth,
    Base.ImageLength,
    Base.StripOffsets,
    Base.StripByteCounts,
    Base.SubIFDs,
    Base.JpegIFOffset,
    Base.JpegIFByteCount,
    IFD.Exif,
    IFD.GPSInfo,
    IFD.Interop,
}
"""Offsets and layout, which would be wrong in another file."""


def read_exif(image: Image.Image) -> tuple[dict[int, Any], int, list[str]]:
    """Return the tags that are safe to copy, the orientation, and labels of what was found.

    The tags describe the image after its orientation has been applied. The value of a tag that
    points to a sub-IFD is a dictionary of that IFD's tags.
    """
    exif = image.getexif()
    orientation = exif.get(Base.Orientation, 1)
    labels: list[str] = []
    try:
        tags = _filter_tags(dict(exif), labels)
        if IFD.Exif in exif:
            tags[IFD.Exif] = _filter_tags(exif.get_ifd(IFD.Exif), labels)
            if IFD.Interop in exif.get_ifd(IFD.Exif):  # Names the colour space of Adobe RGB files.
                tags[IFD.Exif][IFD.Interop] = _filter_tags(exif.get_ifd(IFD.Interop), labels)
        if tags:
            labels.append(EXIF)
        if gps_tags := exif.get_ifd(IFD.GPSInfo):
            tags[IFD.GPSInfo] = gps_tags
            labels.append(GPS)
        if exif.get_ifd(IFD.IFD1):
            labels.append(THUMBNAIL)
        _serialize_tags(tags)
    except struct.error, TypeError, ValueError, AttributeError, KeyError:
        return {}, orientation, ["malformed EXIF"]
    if is_transposed(orientation) and {Base.XResolution, Base.YResolution} <= tags.keys():
        horizontal = tags[Base.YResolution]
        tags[Base.YResolution] = tags[Base.XResolution]
        tags[Base.XResolution] = horizontal
    return tags, orientation, labels


def _filter_tags(tags: dict[int, Any], labels: list[str]) -> dict[int, Any]:
    """Return the standard tags with short values, and append the others' labels to `labels`."""
    kept = {}
    for code, value in tags.items():
        if code in _STRUCTURAL_TAGS:
            continue
        max_length = MAX_TEXT_LENGTH if isinstance(value, str) else MAX_BINARY_LENGTH
        is_long = isinstance(value, str | bytes | tuple) and len(value) > max_length
        if code in _DROPPED_TAGS:
            labels.append(_DROPPED_TAGS[code])
        elif is_long or not (code in ExifTags.TAGS or code in ExifTags.Interop):
            labels.append(f"EXIF tag {ExifTags.TAGS.get(code, code)}")
        else:
            kept[code] = value
    return kept


def _serialize_tags(tags: dict[int, Any]) -> bytes:
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def list_kept_labels(file: ImageFile) -> set[str]:
    """Return the labels of what `encode_exif` writes. A TIFF's EXIF and GPS tags are not read."""
    return {EXIF, GPS} if file.exif else set()


def encode_exif(file: ImageFile) -> bytes:
    """Return the APP1 payload for `file.exif`, with the image's current size and resolution."""
    if not file.exif:
        return b""
    tags = dict(file.exif)
    for code in tags.keys() & {Base.XResolution, Base.YResolution}:
        if file.scale > 1 and not isinstance(tags[code], str | bytes | tuple):
            tags[code] = float(tags[code]) * file.scale
    if Base.ExifImageWidth in tags.get(IFD.Exif, {}):
        height, width = file.rasters[0].pixels.shape[-3:-1]
        size_tags = {Base.ExifImageWidth: width, Base.ExifImageHeight: height}
        tags[IFD.Exif] = tags[IFD.Exif] | size_tags
    return _serialize_tags(tags)
