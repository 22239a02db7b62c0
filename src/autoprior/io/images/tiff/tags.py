"""Decides which TIFF tags are copied. A tag that is not listed here is dropped and named."""

from tifffile import COMPRESSION, DATATYPE, TiffPage

from .. import exif
from . import geotiff
from .storage import NODATA, Tag

MAKE = 271
SOFTWARE = 305
ORIENTATION = 274
SAMPLE_RANGE_TAGS = (280, 281)

_YCBCR_TAGS = (529, 531, 532)
_COPIED_TAGS = {
    **dict.fromkeys([269, 285, 297], "page names"),
    **dict.fromkeys([MAKE, 272], "camera model"),
    **dict.fromkeys(SAMPLE_RANGE_TAGS, "sample range"),
    **dict.fromkeys([286, 287], "page position"),
    **dict.fromkeys([301, 318, 319, *_YCBCR_TAGS], "colorimetry"),
    **dict.fromkeys([332, 333, 334, 336], "ink names"),
    **dict.fromkeys([315, 33432], "artist and copyright"),
    **dict.fromkeys(geotiff.POSITION_TAGS, "GeoTIFF position"),
    SOFTWARE: "software name",
    306: "date",
    316: "host computer",
    geotiff.GDAL_METADATA: "GDAL metadata",
    geotiff.GDAL_NODATA: NODATA,
}
_DROPPED_TAGS = {
    700: exif.XMP,
    33723: "IPTC",
    34377: exif.PHOTOSHOP_RESOURCES,
    37724: "Photoshop layers",
    34665: exif.EXIF,
    34853: exif.GPS,
    51123: "Micro-Manager's per-plane JSON",
}
_STRUCTURAL_TAGS = {
    *(254, 255, 256, 257, 258, 259, 262, 266, 270, 273, ORIENTATION, 277, 278, 279, 282, 283, 284),
    *(292, 293, 296, 317, 320, 322, 323, 324, 325, 330, 338, 339, 347, 530, 32997, 32998),
    *(34675, 50674, 50838, 50839),
}
"""Layout, and metadata that is decoded elsewhere. The writer generates these."""


def get_tag_label(tag: Tag) -> str:
    """Return the label of a copied tag."""
    return _COPIED_TAGS[tag.code]


def select_tags(page: TiffPage, is_vendor_format: bool, labels: list[str]) -> list[Tag]:
    """Return the tags to copy, with encoded values, and append all tags' labels to `labels`.

    Readers recognise some vendor formats by Make or Software, and then expect private tags. With
    `is_vendor_format`, those two are dropped.
    """
    selected = []
    for tag in page.tags:
        is_jpeg_setting = tag.code in _YCBCR_TAGS and page.compression == COMPRESSION.JPEG
        is_default = tag.code == SOFTWARE and tag.value == "tifffile.py"
        if tag.code in _STRUCTURAL_TAGS or is_jpeg_setting or is_default:
            continue
        if tag.code not in _COPIED_TAGS or (is_vendor_format and tag.code in (MAKE, SOFTWARE)):
            labels.append(_DROPPED_TAGS.get(tag.code, f"TIFF tag {tag.name}"))
            continue
        value: bytes | tuple[int, ...]
        if tag.dtype in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL):
            value = tuple(tag.value)  # Given bytes, tifffile would write twice the count.
        else:
            page.parent.filehandle.seek(tag.valueoffset)
            value = page.parent.filehandle.read(tag.valuebytecount)
        copy = Tag(tag.code, int(tag.dtype), tag.count, value)
        if tag.code == geotiff.GDAL_METADATA:
            copy = geotiff.remove_statistics(copy)
        selected.append(copy)
        labels.append(get_tag_label(copy))
    return selected
