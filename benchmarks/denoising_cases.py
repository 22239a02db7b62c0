"""The seeded noisy inputs of `denoising_robustness.py`.

Each `add_*` function takes a truth of shape (height, width, channels) in [0, 1], and `std`, the
approximate noise level in those units.
"""

import io
from dataclasses import dataclass

import numpy as np
from denoising_scenes import SCENES
from PIL import Image
from scipy.ndimage import convolve, gaussian_filter

CASE_COUNT = 200
SPLITS = ("development", "held-out")
LEVELS = {"weak": (2, 6), "medium": (6, 20), "strong": (20, 50)}
"""The range of the noise's standard deviation, in 255ths of the full range."""
SCENE_CYCLE = ("photo", "microscopy", "sky", "photo", "text", "microscopy", "line-art")
"""Its length is coprime to the number of noise types, so that all pairs occur."""
SIZES = (64, 64, 80, 96, 96, 128)
LARGE_SIZE = 256
LARGE_CASE_PERIOD = 25


def add_white_noise(rng, truth, std):
    """Add Gaussian noise, whose level differs between the channels in half of the cases."""
    if rng.random() < 0.5:
        std = std * rng.uniform(0.5, 1.5, truth.shape[-1])
    return rng.normal(truth, std)


def add_shot_noise(rng, truth, std):
    """Add Poisson noise and Gaussian read noise."""
    gain = std**2 / truth.mean()
    return rng.normal(gain * rng.poisson(truth / gain), std * rng.uniform(0.1, 0.6))


def add_speckle(rng, truth, std):
    """Multiply by gamma noise of mean 1."""
    variance = min(std**2 / np.mean(truth**2), 1)
    return truth * rng.gamma(1 / variance, variance, truth.shape)


def add_correlated_noise(rng, truth, std):
    """Add Gaussian noise that is blurred by 0.5 to 1.2 pixels."""
    noise = gaussian_filter(rng.normal(size=truth.shape), rng.uniform(0.5, 1.2), axes=(0, 1))
    return truth + std * noise / noise.std()


def add_demosaicked_noise(rng, truth, std):
    """Add the shot noise of a Bayer sensor, interpolated bilinearly. Gray images get its mean."""
    rgb = truth if truth.shape[-1] == 3 else truth[..., :1].repeat(3, -1)
    noise = add_shot_noise(rng, rgb, std) - rgb
    rows, columns = np.indices(truth.shape[:2])
    is_sampled = (rows % 2 + columns % 2)[..., None] == np.arange(3)
    kernel = np.outer([1, 2, 1], [1, 2, 1])[..., None]
    interpolated = convolve(noise * is_sampled, kernel) / convolve(1.0 * is_sampled, kernel)
    noise = np.where(is_sampled, noise, interpolated)
    return truth + (noise if truth.shape[-1] == 3 else noise.mean(-1, keepdims=True))


def add_jpeg_noise(rng, truth, std):
    """Add white or demosaicked noise, then compress at a quality of 60 to 95."""
    noisy = rng.choice([add_white_noise, add_demosaicked_noise])(rng, truth, std)
    pixels = np.rint(255 * noisy.clip(0, 1)).astype(np.uint8)
    quality = int(rng.integers(60, 96))
    planes = []
    for plane in [pixels] if pixels.shape[-1] == 3 else np.moveaxis(pixels, -1, 0):
        stream = io.BytesIO()
        Image.fromarray(plane).save(stream, "JPEG", quality=quality)
        planes.append(np.asarray(Image.open(stream)))
    return np.dstack(planes) / 255


def add_stripes(rng, truth, std):
    """Add white noise, and an offset to each row or each column."""
    shape = list(truth.shape)
    shape[rng.integers(2)] = 1
    return rng.normal(truth, std) + rng.normal(0, std * rng.uniform(0.3, 1.2), shape)


def add_defective_pixels(rng, truth, std):
    """Add shot noise, and 0.03% to 0.5% of hot pixels, with as many dead ones in half the cases."""
    noisy = add_shot_noise(rng, truth, std)
    count = max(round(truth.size * 10 ** rng.uniform(-3.5, -2.3)), 2)
    noisy.flat[rng.choice(truth.size, count)] = rng.uniform(1, rng.choice([1, 8]), count)
    if rng.random() < 0.5:
        noisy.flat[rng.choice(truth.size, count)] = 0
    return noisy


def add_impulses(rng, truth, std):
    """Add weak white noise, and replace 1% to 20% of the samples by extreme or uniform values."""
    noisy = rng.normal(truth, std / 4).clip(0, 1)
    values = rng.random(truth.shape)
    if rng.random() < 0.7:
        values = values.round()
    return np.where(rng.random(truth.shape) < std, values, noisy)


NOISE_TYPES = {
    "white": add_white_noise,
    "poisson-gaussian": add_shot_noise,
    "photon-counts": None,
    "speckle": add_speckle,
    "correlated": add_correlated_noise,
    "demosaicked": add_demosaicked_noise,
    "jpeg": add_jpeg_noise,
    "stripes": add_stripes,
    "defective-pixels": add_defective_pixels,
    "impulse": add_impulses,
    "clean": None,
}


@dataclass(frozen=True)
class Case:
    """An input, its float64 truth in the same units, and the categories that it belongs to."""

    noisy: np.ndarray
    truth: np.ndarray
    categories: dict[str, str]


def _convert_units(rng, noisy, truth, dtype):
    """Return `noisy` as `dtype`, and `truth` in the same units."""
    if dtype == "uint8":
        scale = 255
        offset = 0
    elif dtype == "uint16":
        scale = rng.choice([1000, 4095, 30000])
        offset = scale * rng.choice([0, 0.1, 0.5])
    else:
        scale = rng.choice([1e-4, 1, 1, 255, 1e5])
        offset = scale * rng.choice([0, 0, -0.5, 10])
    noisy = offset + scale * noisy
    if dtype.startswith("uint"):
        noisy = np.rint(noisy).clip(0, np.iinfo(dtype).max)
    return noisy.astype(dtype), offset + scale * truth


def build_case(split, index):
    """Return case `index` of `split`. One channel is returned as (height, width)."""
    half = SPLITS.index(split)
    rng = np.random.default_rng([half, index])
    scene = SCENE_CYCLE[index % len(SCENE_CYCLE)]
    noise_type = list(NOISE_TYPES)[index % len(NOISE_TYPES)]
    level = list(LEVELS)[index % len(LEVELS)]
    is_large = index % LARGE_CASE_PERIOD == LARGE_CASE_PERIOD - 1
    truth = SCENES[scene](rng, LARGE_SIZE if is_large else int(rng.choice(SIZES)), half)
    std = np.exp(rng.uniform(*np.log(LEVELS[level]))) / 255
    dtypes = ["uint16", "uint16", "float32"] if scene in ("microscopy", "sky") else ["uint8"] * 3
    dtype = str(rng.choice([*dtypes, "uint8", "uint16", "float32", "float64"]))

    if noise_type == "photon-counts":
        mean_count = {"weak": 100, "medium": 5, "strong": 0.3}[level] * 3 ** rng.uniform(-1, 1)
        truth = truth * mean_count / truth.mean()
        noisy = rng.poisson(truth).astype("uint16" if dtype == "uint8" else dtype)
    elif noise_type == "clean":
        level = "none"
        noisy, _ = _convert_units(rng, truth, truth, dtype)
        truth = noisy.astype(float)
    else:
        noisy = NOISE_TYPES[noise_type](rng, truth, std)
        noisy, truth = _convert_units(rng, noisy, truth, "uint8" if noise_type == "jpeg" else dtype)

    channels = {1: "gray", 3: "color"}.get(truth.shape[-1], "multichannel")
    if channels == "gray":
        noisy = noisy[..., 0]
        truth = truth[..., 0]
    categories = {"scene": scene, "noise": noise_type, "level": level, "channels": channels}
    return Case(noisy, truth, categories | {"dtype": noisy.dtype.name})
