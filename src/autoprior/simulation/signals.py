"""Synthetic signals: the Gaussian processes of Sun, Zhao and Scarlett, and the demo's data."""

from typing import Literal, get_args

import numpy as np
from numpy import ndarray

from ..core.arguments import validate_integer
from ..errors import InputError

ProcessKind = Literal["rough", "smooth"]
PAPER_LENGTH = 4096
SAMPLE_SPACING = 20 / (PAPER_LENGTH - 1)
"""`PAPER_LENGTH` samples cover the interval [-10, 10]."""
ROUGH_LENGTH_SCALE = 0.25
MIN_RELATIVE_POWER = 1e-13
"""Smaller eigenvalues of the circulant embedding are rounding error, and are set to zero."""
SUPERSAMPLING = 3
"""The test image is rendered at this multiple of its size, for anti-aliasing."""


def compute_covariance(kind: ProcessKind, lags: ndarray) -> ndarray:
    """Return the covariance of the unit-variance process at `lags`, which count samples."""
    distance = np.abs(lags) * SAMPLE_SPACING
    if kind == "rough":
        return np.exp(-distance / ROUGH_LENGTH_SCALE)
    return np.exp(-(distance**2))


def gaussian_process(kind: ProcessKind, length: int = PAPER_LENGTH, seed: int = 0) -> ndarray:
    """Draw one of the Gaussian-process signals of Sun, Zhao and Scarlett, by circulant embedding.

    Parameters
    ----------
    kind : {"rough", "smooth"}
        The covariance at distance d: exp(-d / 0.25) or exp(-d**2).
    length : int
        The number of samples, at least 2. They are 20 / 4095 apart, so the default covers
        [-10, 10] as in the paper.
    seed : int
        A non-negative random seed.

    Returns
    -------
    ndarray, shape (length,)
        The signal, scaled to [0, 1].

    Raises
    ------
    InputError
        If an argument is invalid.
    """
    if kind not in get_args(ProcessKind):
        raise InputError(f"kind must be 'rough' or 'smooth', got {kind!r}")
    length = validate_integer("length", length, minimum=2)
    rng = np.random.default_rng(validate_integer("seed", seed, minimum=0))
    size = 2 * max(length, PAPER_LENGTH)
    lags = np.minimum(np.arange(size), size - np.arange(size))
    power = np.fft.rfft(compute_covariance(kind, lags)).real
    power[power < MIN_RELATIVE_POWER * power[0]] = 0
    x = np.fft.irfft(np.sqrt(power) * np.fft.rfft(rng.standard_normal(size)))[:length]
    return (x - x.min()) / np.ptp(x)


def make_sensor_table(hours: int = 1344, seed: int = 0) -> ndarray:
    """Return (hours, 3) temperature, humidity and power, with daily and weekly cycles."""
    time = np.arange(hours)
    weather = gaussian_process("rough", hours, 2 * seed)
    moisture = gaussian_process("rough", hours, 2 * seed + 1)
    temperature = 8 + 14 * weather - 4 * np.cos(2 * np.pi * (time - 3) / 24)
    humidity = 100 * (0.5 + 0.3 * moisture) * np.exp(-0.04 * (temperature - 8))
    is_working_hour = (time % 24 >= 8) & (time % 24 < 18) & (time // 24 % 7 < 5)
    power = np.where(is_working_hour, 35, 20) + 0.2 * (temperature - 16) ** 2
    noise = np.random.default_rng(seed).normal(0, [0.1, 0.5, 0.5], (hours, 3))
    return np.stack([temperature, humidity, power], 1) + noise


def make_test_image(size: int = 128) -> ndarray:
    """Return a (size, size, 3) uint8 image with gradients, sharp edges, stripes and rings."""
    fine_size = SUPERSAMPLING * size
    y, x = np.mgrid[:fine_size, :fine_size] / fine_size
    radius = np.hypot(x - 0.33, y - 0.35)
    is_disk = radius < 0.26
    is_ring = is_disk & (np.sin(110 * radius) > 0)
    is_stripe = (y > 0.68) & (np.sin(70 * (x + 0.6 * y)) > 0)
    is_diamond = np.abs(x - 0.78) + np.abs(y - 0.33) < 0.17
    image = np.stack([0.2 + 0.6 * x, 0.3 + 0.4 * y, 0.8 - 0.5 * x * y], -1)
    image[is_disk] = (0.95, 0.8, 0.25)
    image[is_ring] = (0.6, 0.15, 0.1)
    image[is_stripe] = (0.1, 0.25, 0.3)
    image[is_diamond] = (0.95, 0.95, 0.9)
    image = image.reshape(size, SUPERSAMPLING, size, SUPERSAMPLING, 3).mean((1, 3))
    return np.rint(255 * image).astype(np.uint8)
