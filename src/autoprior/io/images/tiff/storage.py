"""How a TIFF file stores its images, so that an output can be stored in the same way."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy import ndarray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

IMAGEJ_METADATA = "ImageJ metadata"
OME_METADATA = "OME metadata"
REGIONS = "regions of interest"
DESCRIPTION = "description"
MIN_IS_WHITE = "min-is-white encoding"
ASSOCIATED_ALPHA = "premultiplied alpha"
COLORMAP = "colour map"
TIFF_RESOLUTION = "unitless resolution"
NODATA = "nodata value"


class Tag(NamedTuple):
    """A tag, in the form of an item of tifffile's `extratags`."""

    code: int
    dtype: int
    value_count: int
    value: Any
    first_page_only: bool = False


@dataclass(frozen=True, eq=False)
class SeriesStorage:
    """The storage of one raster.

    Attributes
    ----------
    photometric : PHOTOMETRIC
        Interpretation of the decoded samples.
    image_axes : tuple of int, optional
        Indices of the Y, X and (if there is one) sample axes in the stored array. By default
        they are last.
    extra_samples : tuple of EXTRASAMPLE
    alpha_index : int, optional
        Index of alpha among the samples.
    premultiplied : ndarray, optional
        The stored colours of an image with associated alpha, in the displayed orientation.
    colormap : ndarray, optional
        The ColorMap tag, with shape (3, entries).
    nodata_value : float, optional
    resolution : tuple, optional
        The XResolution and YResolution tags, each as (numerator, denominator).
    tags : list of Tag
        Tags to copy.
    description : str
        Free text in the ImageDescription tag.
    shaped_metadata : dict, optional
        Items for tifffile's JSON description. With None, there is no such description.
    options : dict
        Other keyword arguments for `TiffWriter.write`.
    """

    photometric: PHOTOMETRIC
    image_axes: tuple[int, ...] | None = None
    orientation: int = 1
    bits_per_sample: int | None = None
    compression: COMPRESSION = COMPRESSION.NONE
    extra_samples: tuple[EXTRASAMPLE, ...] = ()
    alpha_index: int | None = None
    premultiplied: ndarray | None = None
    colormap: ndarray | None = None
    nodata_value: float | None = None
    resolution: tuple[tuple[int, int], ...] | None = None
    tags: list[Tag] = field(default_factory=list)
    description: str = ""
    shaped_metadata: dict[str, Any] | None = None
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class TiffStorage:
    """The storage of a file: one `SeriesStorage` for each raster, and the file's own metadata.

    `imagej_blocks` holds ImageJ's binary metadata, such as LUTs, labels and overlays.
    """

    series: list[SeriesStorage]
    byte_order: Literal["<", ">"] = "<"
    is_bigtiff: bool = False
    ome_xml: str = ""
    imagej_description: str = ""
    imagej_blocks: dict[str, Any] = field(default_factory=dict)


def format_compression_label(compression: int) -> str:
    """Return the label of a compression scheme."""
    return f"{COMPRESSION(compression).name.removeprefix('ADOBE_')} compression"
