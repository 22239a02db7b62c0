"""Procedural grey textures of zero mean and unit variance."""

import string
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import fft, ndimage, spatial

from .painting import FRACTAL_TEXTURE_COUNT, TEXTURE_SIZE

TEXTURE_SHAPE = (TEXTURE_SIZE, TEXTURE_SIZE)
# Fonts that ship with Matplotlib.
FONT_NAMES = (
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSansMono",
    "DejaVuSerif",
    "DejaVuSerif-Italic",
    "STIXGeneral",
    "STIXGeneralBol",
)
TEXT_ALPHABET = list(3 * string.ascii_lowercase + string.ascii_uppercase + string.digits + 20 * " ")


def draw_log_uniform(rng, low, high, size=None):
    """Draw values whose logarithm is uniform between those of `low` and `high`."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def standardize_texture(texture):
    """Return `texture` as float32 with zero mean and unit variance."""
    return ((texture - texture.mean()) / (texture.std() + 1e-9)).astype(np.float32)


def _make_frequency_grid(rng, anisotropy):
    rows, columns = fft.fftfreq(TEXTURE_SIZE)[:, None], fft.rfftfreq(TEXTURE_SIZE)
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    along = rows * np.cos(angle) + columns * np.sin(angle)
    across = columns * np.cos(angle) - rows * np.sin(angle)
    return np.hypot(along * anisotropy, across)


def _filter_white_noise(rng, response):
    white = rng.standard_normal(TEXTURE_SHAPE, np.float32)
    return standardize_texture(fft.irfft2(fft.rfft2(white) * response))


def make_fractal_noise(rng, exponent, anisotropy=1.0, corner_frequency=0.01):
    """Return periodic Gaussian noise whose amplitude spectrum is ``1 / f**exponent``."""
    frequencies = np.hypot(_make_frequency_grid(rng, anisotropy), corner_frequency)
    return _filter_white_noise(rng, frequencies**-exponent)


def _draw_anisotropy(rng):
    return draw_log_uniform(rng, 1.5, 15) if rng.random() < 0.45 else 1.0


def _make_rough_surface(rng):
    """Fractal noise with a spatially varying variance, optionally lit from one side."""
    corner_frequency = draw_log_uniform(rng, 0.005, 0.1)
    surface = make_fractal_noise(
        rng, rng.uniform(0.6, 1.8), _draw_anisotropy(rng), corner_frequency
    )
    if rng.random() < 0.3:
        relief = np.abs(make_fractal_noise(rng, rng.uniform(1.8, 2.8), _draw_anisotropy(rng), 0.03))
        surface = 0.3 * surface + standardize_texture(relief - np.roll(relief, 1, rng.integers(2)))
    return surface * np.exp(rng.uniform(0, 0.6) * make_fractal_noise(rng, rng.uniform(1.2, 2.2)))


def _make_band_pass_pattern(rng):
    """Spots and labyrinths, as on animal skins."""
    center = draw_log_uniform(rng, 0.015, 0.18)
    offsets = _make_frequency_grid(rng, _draw_anisotropy(rng)) / center - 1
    noise = _filter_white_noise(rng, np.exp(-0.5 * (offsets / rng.uniform(0.1, 0.6)) ** 2))
    return np.tanh(draw_log_uniform(rng, 0.4, 8) * (noise - rng.uniform(0, 1.3)))


def _make_level_sets(rng):
    """Patches, cracks and veins from thresholds of fractal noise."""
    noise = make_fractal_noise(rng, rng.uniform(1.4, 3), _draw_anisotropy(rng), 0.025)
    if rng.random() < 0.4:
        return np.exp(-np.abs(noise) * draw_log_uniform(rng, 2, 10))
    steps = (np.tanh(draw_log_uniform(rng, 3, 30) * (noise - rng.normal())) for _ in range(3))
    return sum(rng.normal() * step for step in steps) + 0.2 * noise


def _make_grating(rng):
    """Stripes or plaid, with a smoothly warped phase."""
    rows, columns = np.indices(TEXTURE_SHAPE) * (2 * np.pi / TEXTURE_SIZE)
    cycle_count = int(draw_log_uniform(rng, 6, 75))
    warp = rng.choice([0, 0.02, 0.08]) * cycle_count * make_fractal_noise(rng, 3.5, 1, 0.006)
    sharpness, duty = draw_log_uniform(rng, 0.5, 5), rng.uniform(-0.8, 0.8)

    def evaluate_profile(phase):
        return np.tanh(sharpness * (np.sin(phase) + duty) + 0.5 * duty * np.sin(2 * phase))

    stripes = evaluate_profile(cycle_count * rows + warp)
    if rng.random() < 0.3:
        crossing = evaluate_profile(cycle_count * columns + warp.T)
        stripes = (np.add, np.multiply, np.maximum)[rng.integers(3)](stripes, crossing)
    return stripes


def _make_tiles(rng):
    """A repeated random motif, or bricks of varying brightness."""
    height, width = rng.choice([4, 8, 16, 32]), rng.choice([8, 16, 32, 64])
    if rng.random() < 0.5:
        motif = ndimage.gaussian_filter(
            rng.normal(size=(height, width)), rng.uniform(0.7, 2.5), mode="wrap"
        )
        motif = np.tanh(standardize_texture(motif) * draw_log_uniform(rng, 0.5, 5))
        return np.tile(motif, (TEXTURE_SIZE // height, TEXTURE_SIZE // width))
    rows, columns = np.indices(TEXTURE_SHAPE)
    columns = (columns + rng.integers(2) * (rows // height % 2) * width // 2) % TEXTURE_SIZE
    bricks = rng.normal(0, rng.uniform(0.05, 0.6), TEXTURE_SHAPE)[rows // height, columns // width]
    joint_width = rng.integers(1, 3)
    is_joint = (rows % height < joint_width) | (columns % width < joint_width)
    return ndimage.gaussian_filter(np.where(is_joint, 1.0, bricks), 0.5, mode="wrap")


def make_voronoi_cells(rng):
    """Return cells with bright walls, as in tissue, scales or paving. Values are non-negative."""
    cell_count = int(draw_log_uniform(rng, 25, 1200))
    points = rng.uniform(0, TEXTURE_SIZE, (cell_count, 2))
    warp = np.stack([make_fractal_noise(rng, 2.5) for _ in range(2)], -1) * rng.uniform(0, 4)
    positions = (np.stack(np.indices(TEXTURE_SHAPE), -1) + warp) % TEXTURE_SIZE
    distances, indices = spatial.KDTree(points, boxsize=TEXTURE_SIZE).query(positions, 2)
    wall_distance = (distances[..., 1] - distances[..., 0]) / draw_log_uniform(rng, 1.2, 6)
    walls = np.exp(-(wall_distance ** rng.choice([1, 2, 4])))
    interiors = rng.random(cell_count)[indices[..., 0]] * rng.uniform(0, 0.8)
    return walls + (1 - walls) * interiors


def make_filaments(rng):
    """Return a sum of smooth random curves, as in hair or a cytoskeleton."""
    curve_count, step_count = int(draw_log_uniform(rng, 10, 900)), rng.integers(30, 400)
    turns = rng.normal(0, draw_log_uniform(rng, 0.003, 0.08), (curve_count, step_count))
    angles = rng.normal(rng.uniform(0, np.pi), draw_log_uniform(rng, 0.1, 3), (curve_count, 1))
    angles = angles + turns.cumsum(1)
    steps = 0.5 * np.stack([np.sin(angles), np.cos(angles)])
    positions = rng.uniform(0, TEXTURE_SIZE, (2, curve_count, 1)) + steps.cumsum(2)
    weights = np.repeat(rng.lognormal(0, 0.6, curve_count), step_count)
    curves = accumulate_points(positions.reshape(2, -1), weights, TEXTURE_SIZE)
    return ndimage.gaussian_filter(curves, rng.uniform(0.4, 1.1), mode="wrap")


def _make_dots(rng):
    count = int(draw_log_uniform(rng, 100, 5000))
    positions = rng.uniform(0, TEXTURE_SIZE, (2, count))
    dots = accumulate_points(positions, rng.lognormal(0, 0.5, count), TEXTURE_SIZE)
    dots = ndimage.gaussian_filter(dots, draw_log_uniform(rng, 0.6, 2.5), mode="wrap")
    return np.tanh(dots / dots.std() * draw_log_uniform(rng, 0.2, 2))


def accumulate_points(positions, weights, size):
    """Return a periodic square image with `weights` added bilinearly at `positions` (2, count)."""
    corners = np.floor(positions).astype(int)
    fractions = positions - corners
    image = np.zeros(size * size)
    for row_step, row_weight in enumerate([1 - fractions[0], fractions[0]]):
        for column_step, column_weight in enumerate([1 - fractions[1], fractions[1]]):
            indices = (corners[0] + row_step) % size * size + (corners[1] + column_step) % size
            image += np.bincount(indices, weights * row_weight * column_weight, size * size)
    return image.reshape(size, size)


@cache
def _load_font(name, size):
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), size)


def render_text(rng, size, min_font_size, max_font_size):
    """Return the coverage, in [0, 1], of lines of random characters on a square page."""
    page = Image.new("L", (size, size))
    font_size = int(draw_log_uniform(rng, min_font_size, max_font_size))
    font = _load_font(rng.choice(FONT_NAMES), font_size)
    for top in range(0, size, int(font_size * rng.uniform(1.1, 1.8))):
        length = int(2 * size / font_size * min(1, rng.uniform(0.2, 2)))
        line = "".join(rng.choice(TEXT_ALPHABET, length))
        ImageDraw.Draw(page).text((0, top), line, fill=255, font=font)
    return np.asarray(page, np.float32) / 255


def _make_lettering(rng):
    return render_text(rng, TEXTURE_SIZE, 10, 60)


# Each generator with its relative frequency.
TEXTURE_GENERATORS = {
    _make_rough_surface: 9,
    _make_band_pass_pattern: 2,
    _make_level_sets: 3,
    _make_grating: 3.5,
    _make_tiles: 2,
    make_voronoi_cells: 1.5,
    make_filaments: 2,
    _make_dots: 1.5,
    _make_lettering: 1,
}


def make_texture(rng):
    """Return a texture from a random generator, with some fractal noise added."""
    weights = np.array(list(TEXTURE_GENERATORS.values()))
    generator = list(TEXTURE_GENERATORS)[rng.choice(len(weights), p=weights / weights.sum())]
    detail = draw_log_uniform(rng, 0.03, 0.6) * make_fractal_noise(rng, rng.uniform(0.7, 1.5))
    return standardize_texture(rng.choice([-1, 1]) * standardize_texture(generator(rng)) + detail)


def make_texture_bank(rng, count):
    """Return `count` textures, of which the first `FRACTAL_TEXTURE_COUNT` are smooth noise."""
    exponents = np.linspace(1.7, 3, FRACTAL_TEXTURE_COUNT)
    fractals = [make_fractal_noise(rng, exponent) for exponent in exponents]
    return np.stack(fractals + [make_texture(rng) for _ in range(count - len(fractals))])
