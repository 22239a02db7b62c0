"""TIFF files, including ImageJ, OME and GeoTIFF metadata."""

from .reading import read_image
from .writing import can_hold, encode_image, list_kept_labels

__all__ = ["can_hold", "encode_image", "list_kept_labels", "read_image"]
