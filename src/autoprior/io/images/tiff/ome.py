"""OME-XML, which is copied whole apart from previews and the locations of the planes."""

from collections.abc import Sequence

from lxml import etree

from ..exif import THUMBNAIL
from ..raster import Raster
from .storage import OME_METADATA, REGIONS

_FLOAT_TYPES = {"float32": "float", "float64": "double"}


def _parse_xml(xml: str) -> etree._Element:
    return etree.fromstring(xml.encode(), etree.XMLParser(resolve_entities=False, huge_tree=True))


def _serialize_xml(root: etree._Element) -> str:
    """Characters outside ASCII, which a TIFF tag must not hold, become character references."""
    declaration = '<?xml version="1.0" encoding="UTF-8"?>'
    return declaration + etree.tostring(root, encoding="ascii").decode()


def _remove_with_references(root: etree._Element, elements: Sequence[etree._Element]) -> None:
    identifiers = {element.get("ID") for element in elements} - {None}
    references = [
        element
        for element in root.iter("{*}*")
        if element.tag.endswith("Ref") and element.get("ID") in identifiers
    ]
    for element in [*elements, *references]:
        element.getparent().remove(element)


def _is_in_file(image: etree._Element, root_uuid: str, file_name: str) -> bool:
    """Return whether any plane of `image` is stored in the file that holds the XML."""
    for location in image.iterfind("{*}Pixels/{*}TiffData"):
        uuid = location.find("{*}UUID")
        if uuid is None or (uuid.text or "").strip().lower() == root_uuid:
            return True
        if not root_uuid and uuid.get("FileName", "").lower() == file_name.lower():
            return True
    return False


def select_metadata(xml: str, file_name: str, image_count: int, labels: list[str]) -> str:
    """Return `xml` without previews or other files' images, and append labels to `labels`.

    Raises
    ------
    ValueError
        If the XML does not describe `image_count` images in the file.
    """
    root = _parse_xml(xml)
    root_uuid = root.attrib.pop("UUID", "").strip().lower()
    images = root.findall("{*}Image")
    foreign = [image for image in images if not _is_in_file(image, root_uuid, file_name)]
    if len(images) - len(foreign) != image_count:
        raise ValueError(
            f"its OME-XML describes {len(images) - len(foreign)} images, but it has {image_count}"
        )
    removals = {
        "OME metadata of images in other files": foreign,
        THUMBNAIL: root.findall(".//{*}Thumbnail"),
        "OME file attachments": root.findall(".//{*}FileAnnotation"),
    }
    labels.append(OME_METADATA)
    for label, elements in removals.items():
        if elements:
            labels.append(label)
            _remove_with_references(root, elements)
    if root.find("{*}ROI") is not None:
        labels.append(REGIONS)
    return _serialize_xml(root)


def update_metadata(xml: str, rasters: Sequence[Raster], scale: int) -> str:
    """Return `xml` for a file that stores the planes of `rasters` in order.

    With `scale` > 1, the pixel sizes are divided by it, and regions of interest are removed.
    """
    root = _parse_xml(xml)
    first_ifd = 0
    for pixels, raster in zip(root.iterfind("{*}Image/{*}Pixels"), rasters, strict=True):
        location, *other_locations = pixels.findall("{*}TiffData")
        for element in other_locations + pixels.findall("{*}BinData"):
            pixels.remove(element)
        location.clear()
        location.set("IFD", str(first_ifd))
        location.set("PlaneCount", str(raster.plane_count))
        first_ifd += raster.plane_count
        if raster.is_converted:
            dtype_name = raster.pixels.dtype.name
            pixels.set("Type", _FLOAT_TYPES.get(dtype_name, dtype_name))
            pixels.attrib.pop("SignificantBits", None)
        if scale > 1:
            for axis in "XY":
                pixels.set(f"Size{axis}", str(int(pixels.get(f"Size{axis}")) * scale))
                if pixel_size := pixels.get(f"PhysicalSize{axis}"):
                    pixels.set(f"PhysicalSize{axis}", repr(float(pixel_size) / scale))
    if scale > 1:
        _remove_with_references(root, root.findall("{*}ROI"))
    return _serialize_xml(root)
