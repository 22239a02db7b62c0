"""Noise-free images for `denoising_robustness.py`. Nothing here is shared with the training code.

Each function returns shape (size, size, channels), with values in [0, 1]. `half` is 0 or 1: crops
come from the left or the right half of a sample image, so the two splits share no pixel.
"""

from functools import cache
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve

SAMPLE_DIRECTORY = Path(skimage.data.__file__).parent
COLOR_PHOTOS = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png"]
GRAY_PHOTOS = ["camera.png", "coins.png", "moon.png", "brick.png", "grass.png", "gravel.png"]
MICROGRAPHS = ["cell.png", "ihc.png", "retina.jpg"]
SCANNED_PAGES = ["page.png", "text.png"]


@cache
def _load_sample(name, reduction):
    with Image.open(SAMPLE_DIRECTORY / name) as image:
        return np.atleast_3d(np.asarray(image.reduce(reduction)))[..., :3] / 255


def crop_sample(rng, size, half, name, reduction=2):
    """Return a crop of at most `size`. Averaging over `reduction` pixels lowers its own noise."""
    image = np.array_split(_load_sample(name, reduction), 2, axis=1)[half]
    top, left = (rng.integers(max(length - size, 0) + 1) for length in image.shape[:2])
    return image[top : top + size, left : left + size]


def _normalize_range(image, background):
    return np.atleast_3d(background + (1 - background) * image / image.max())


def _scatter_points(rng, size, fluxes):
    """Return points of `fluxes` at subpixel positions, by bilinear interpolation."""
    image = np.zeros((size, size))
    positions = rng.uniform(0, size - 1, (2, len(fluxes)))
    corners = positions.astype(int)
    for shift in np.ndindex(2, 2):
        indices = corners + np.reshape(shift, (2, 1))
        np.add.at(image, tuple(indices), fluxes * (1 - np.abs(positions - indices)).prod(0))
    return image


def _draw_smooth_field(rng, size, blur_std):
    field = gaussian_filter(rng.normal(size=(size, size)), blur_std)
    return (field - field.min()) / np.ptp(field)


def draw_photo(rng, size, half):
    """Return a crop of a photo, in colour or gray."""
    if rng.random() < 0.5:
        return crop_sample(rng, size, half, rng.choice(COLOR_PHOTOS))
    name = rng.choice(GRAY_PHOTOS + COLOR_PHOTOS)
    return crop_sample(rng, size, half, name).mean(-1, keepdims=True)


def _draw_spots(rng, size):
    count = int(size**2 * rng.choice([0.002, 0.01, 0.06]))
    points = _scatter_points(rng, size, rng.lognormal(0, 0.7, count))
    return gaussian_filter(points, rng.uniform(0.7, 1.5))


def _draw_filaments(rng, size):
    image = np.zeros((size, size))
    for _ in range(rng.integers(5, 25)):
        angles = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.03, 4 * size).cumsum()
        path = rng.uniform(0, size, (2, 1)) + np.cumsum([np.sin(angles), np.cos(angles)], 1) / 4
        is_inside = ((path >= 0) & (path < size)).all(0)
        np.add.at(image, tuple(path[:, is_inside].astype(int)), rng.uniform(0.3, 1))
    return gaussian_filter(image, rng.uniform(0.7, 1.3))


def _draw_nuclei(rng, size):
    rows, columns = np.indices((size, size))
    image = np.zeros((size, size))
    for _ in range(rng.integers(4, 16)):
        row, column = rng.uniform(0, size, 2)
        height, width = rng.uniform(5, 14, 2)
        is_inside = np.hypot((rows - row) / height, (columns - column) / width) < 1
        image[is_inside] = rng.uniform(0.3, 1)
    return gaussian_filter(image * (0.4 + _draw_smooth_field(rng, size, 1.5)), 1.0)


def draw_micrograph(rng, size, half):
    """Return a real micrograph, or 1 to 5 unrelated channels of simulated fluorescence."""
    if rng.random() < 0.25:
        return crop_sample(rng, size, half, rng.choice(MICROGRAPHS))
    channels = []
    for _ in range(rng.choice([1, 1, 1, 2, 3, 4, 5])):
        structure = rng.choice([_draw_spots, _draw_filaments, _draw_nuclei])(rng, size)
        channels.append(_normalize_range(structure, rng.uniform(0.005, 0.1)))
    return np.concatenate(channels, -1)


def draw_sky(rng, size, half):
    """Return a crop of the Hubble deep field, or stars with a Moffat profile on a nebula."""
    if rng.random() < 0.25:
        return crop_sample(rng, size, half, "hubble_deep_field.jpg")
    count = int(size**2 * rng.choice([0.002, 0.01, 0.05]))
    stars = _scatter_points(rng, size, np.minimum(1 + rng.pareto(1.2, count), 100))
    radii = np.hypot(*np.mgrid[-10:11, -10:11])
    image = fftconvolve(stars, (1 + (radii / rng.uniform(1, 3)) ** 2) ** -2.5, "same")
    nebula = rng.choice([0, 0.1]) * image.max() * _draw_smooth_field(rng, size, 8) ** 2
    return _normalize_range(image + nebula, rng.uniform(0.01, 0.1))


def draw_text(rng, size, half):
    """Return a crop of a scanned page, or rendered random words."""
    if rng.random() < 0.3:
        return crop_sample(rng, size, half, rng.choice(SCANNED_PAGES))
    canvas = Image.new("L", (size, size))
    font_size = int(rng.integers(8, 22))
    font = ImageFont.load_default(font_size)
    characters = list("etaoinshrdlucmfwypETAB0123.,     ")
    for top in range(0, size, font_size + 2):
        ImageDraw.Draw(canvas).text((1, top), "".join(rng.choice(characters, 40)), 255, font)
    return _apply_ink(rng, np.asarray(canvas) / 255)


def draw_line_art(rng, size, half):
    """Return lines, ellipses and rectangles of 1 to 3 pixels in width, with or without aliasing."""
    scale = int(rng.choice([1, 3]))
    canvas = Image.new("L", (scale * size, scale * size))
    drawing = ImageDraw.Draw(canvas)
    for _ in range(rng.integers(6, 24)):
        points = rng.integers(0, scale * size, (2, 2))
        box = np.sort(points, 0).ravel().tolist()
        width = scale * int(rng.choice([1, 1, 2, 3]))
        shape = rng.choice(["line", "ellipse", "rectangle"])
        if shape == "line":
            drawing.line(points.ravel().tolist(), 255, width)
        else:
            getattr(drawing, shape)(box, outline=255, width=width)
    return _apply_ink(rng, np.asarray(canvas.reduce(scale)) / 255)


def _apply_ink(rng, coverage):
    channel_count = rng.choice([1, 1, 3])
    ink = rng.uniform(0, 0.3, channel_count)
    paper = np.minimum(rng.uniform(0.7, 1.1, channel_count), 1)
    if rng.random() < 0.25:
        ink, paper = paper, ink
    return paper + coverage[..., None] * (ink - paper)


SCENES = {
    "photo": draw_photo,
    "microscopy": draw_micrograph,
    "sky": draw_sky,
    "text": draw_text,
    "line-art": draw_line_art,
}
