"""ImageJ's metadata: a text description, and binary blocks."""

import re
from typing import Any

from .storage import IMAGEJ_METADATA, REGIONS

_COPIED_BLOCKS = ("Info", "Labels", "Ranges", "LUTs", "Properties")
_REGION_BLOCKS = ("ROI", "Overlays")
_IMAGE_SUBTYPE = b"\0\4"
"""Bytes 48 and 49 of a region that holds an image of its own."""


def select_blocks(metadata: dict[str, Any], labels: list[str]) -> dict[str, Any]:
    """Return the binary blocks to copy, and append the labels of all blocks to `labels`."""
    labels.append(IMAGEJ_METADATA)
    blocks = {name: metadata[name] for name in _COPIED_BLOCKS if name in metadata}
    if "Plot" in metadata:
        labels.append("ImageJ plot")
    for name in _REGION_BLOCKS:
        value = metadata.get(name, [])
        regions = [value] if isinstance(value, bytes) else list(value)
        outlines = [region for region in regions if region[48:50] != _IMAGE_SUBTYPE]
        if len(outlines) < len(regions):
            labels.append("ImageJ image overlays")
        if outlines:
            labels.append(REGIONS)
            blocks[name] = outlines
    return blocks


def remove_regions(blocks: dict[str, Any]) -> dict[str, Any]:
    """Return `blocks` without regions of interest, whose coordinates are in pixels."""
    return {name: value for name, value in blocks.items() if name not in _REGION_BLOCKS}


def upscale_description(description: str, scale: int) -> str:
    """Return `description` with its origin, which is in pixels, multiplied by `scale`."""
    return re.sub(
        r"(?m)^([xy]origin=)(.+)$",
        lambda match: f"{match[1]}{float(match[2]) * scale}",
        description,
    )
