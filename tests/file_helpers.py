"""A round trip through `Source`, for the tests of image and sound files."""

from pathlib import Path

import numpy as np
from PIL import Image

from autoprior.io.signals import read_source

HOLE = np.s_[12:20, 12:20]
_ROWS, _COLUMNS = np.mgrid[:32, :40]
RGB = np.uint8(np.dstack([60 + 4 * _ROWS, 40 + 3 * _COLUMNS, 200 - _ROWS - _COLUMNS]))
GRAY = RGB[..., 0]
MASK = np.zeros(GRAY.shape, bool)
MASK[HOLE] = True


def rewrite_file(input_name, output_name, *, hole_value=None, scale=1):
    """Write the frames of one file to another, and return the messages about metadata.

    `hole_value` is written into `HOLE` as if by inpainting. `scale` repeats each pixel.
    """
    source = read_source(Path(input_name))
    frames = [frame.copy() for frame in source.frames]
    recovered = None
    if hole_value is not None:
        recovered = [np.broadcast_to(MASK[..., None], frame.shape) for frame in frames]
        for frame in frames:
            frame[HOLE] = hole_value
    for axis in range(frames[0].ndim - 1):
        frames = [frame.repeat(scale, axis) for frame in frames]
    path = Path(output_name)
    source.check_output(path)
    path.write_bytes(source.encode(path, frames, recovered))
    return "\n".join(source.describe_output(path, frames, recovered))


def list_dropped(messages):
    """Return the labels in the "Not copied" line of `messages`."""
    lines = [line for line in messages.splitlines() if line.startswith("Not copied")]
    return [label for line in lines for label in line.partition(": ")[2][:-1].split(", ")]


def render_image(name, mode="RGBA"):
    """Return the pixels of an image file as Pillow displays them."""
    with Image.open(name) as image:
        return np.asarray(image.convert(mode), int)
