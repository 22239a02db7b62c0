"""Small problems that several test files use."""

import numpy as np
from skimage.data import shepp_logan_phantom
from skimage.transform import resize

from autoprior import Member, Recipe, gaussian_process
from autoprior.operators import (
    Blur,
    Circulant,
    Downsample,
    Fourier,
    Identity,
    Mask,
    Matrix,
    Sense,
    Subset,
)
from autoprior.priors.smoothness import Smoothness
from autoprior.simulation.signals import make_test_image

SMOOTHNESS_RECIPE = Recipe((Member(Smoothness()),))


def _count_values(shape, channels):
    return int(np.prod(shape)) * channels


def _make_matrix(shape, channels):
    size = _count_values(shape, channels)
    return Matrix(np.random.default_rng(0).normal(size=(size // 2 + 1, size)), shape, channels)


def _make_subset(shape, channels):
    kept = np.random.default_rng(0).random((*shape, channels)) > 0.2
    return Subset(Blur(shape, 1, channels), kept)


OPERATORS = {
    "Identity": Identity,
    "Mask": lambda shape, channels: Mask.random(shape, 0.4, channels),
    "blocks": lambda shape, channels: Mask.random(shape, 0.3, channels, block=3),
    "Circulant": lambda shape, c: Circulant.random(shape, _count_values(shape, c) // 2 + 1, c),
    "Matrix": _make_matrix,
    "Blur": lambda shape, channels: Blur(shape, 1.3, channels),
    "Downsample": lambda shape, channels: Downsample(shape, 2, channels),
    "Subset": _make_subset,
}


def _make_sense(shape, sets):
    parts = np.random.default_rng(0).normal(size=(2, sets, 3, *shape))
    return Sense(np.random.default_rng(1).random(shape) < 0.5, parts[0] + 1j * parts[1])


SCANS = {
    "Fourier": lambda shape, coils: Fourier(np.random.default_rng(0).random(shape) < 0.5, coils),
    "lines": lambda shape, n: Fourier(np.indices(shape)[n % 2] % 3 == 0, n),
    "Sense": _make_sense,
}
"""Operators on complex images, each of which is two channels."""


def apply_centered_fft(transform, x, axes=(-2, -1)):
    """Apply an orthonormal FFT `transform` with the origin at the centre of `axes`."""
    return np.fft.fftshift(transform(np.fft.ifftshift(x, axes), axes=axes, norm="ortho"), axes)


def make_sensitivities(coils, shape):
    """Smooth complex maps of coils on a ring, with a root sum of squares of 1."""
    rows, columns = np.ix_(*(np.linspace(-1, 1, size) for size in shape))
    ring = np.exp(2j * np.pi * np.arange(coils) / coils)[:, None, None]
    offsets = rows + 1j * columns - 1.5 * ring
    maps = np.exp(-0.4 * np.abs(offsets) ** 2 + 0.6j * offsets.real) * ring
    return maps / np.linalg.norm(maps, axis=0)


def make_kspace(coils=4, shape=(48, 44), noise=0.004, seed=0):
    """A fully sampled head phantom, (coils, readout, phase)."""
    head = resize(shepp_logan_phantom(), shape) ** 0.5
    complex_noise = (
        np.random.default_rng(seed).normal(0, noise, (coils, *shape, 2)).view(complex)[..., 0]
    )
    return np.complex64(
        apply_centered_fft(np.fft.fftn, head * make_sensitivities(coils, shape)) + complex_noise
    )


def compute_magnitude(kspace):
    """Return the root sum of squares of the coil images."""
    return np.linalg.norm(apply_centered_fft(np.fft.ifftn, kspace.astype(complex)), axis=-3)


def make_line_mask(width=44, step=3, central=10):
    """Return a mask of every `step`-th phase-encoding line and the `central` ones."""
    return (np.arange(width) % step == 0) | (np.abs(np.arange(width) - width // 2) <= central // 2)


def make_series(length=200, channels=1, kind="smooth"):
    """Return independent Gaussian process draws, with shape (length, channels)."""
    draws = [gaussian_process(kind, seed=seed) for seed in range(channels)]
    return np.stack(draws, 1)[:: 4096 // length][:length]


def make_image(height=40, width=40, channels=1):
    """Return a crop of the test image, with values from 0 to 1."""
    return make_test_image(max(height, width))[:height, :width, :channels] / 255


def compute_rmse(a, b=0):
    """Return the root mean square of `a - b`, ignoring axes of length 1."""
    return float(np.sqrt(np.mean((np.squeeze(a).astype(float) - np.squeeze(b)) ** 2)))


def make_blobs(count, side, seed=0):
    """8-bit images of one bright spot each, which no Gaussian describes well."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side] / side
    parameters = rng.uniform([0.2, 0.2, 0.1], [0.8, 0.8, 0.3], (count, 1, 1, 3))
    center_y, center_x, radius = np.moveaxis(parameters, -1, 0)
    spots = np.exp(-((y - center_y) ** 2 + (x - center_x) ** 2) / (2 * radius**2))
    return np.uint8(30 + 200 * spots + rng.normal(0, 1, spots.shape))
