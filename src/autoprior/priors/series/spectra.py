"""The spectra prior: a series has a sparse, slowly varying short-time spectrum."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from ...core import Hardware, Noise, Problem
from ...search import Axis, Space
from ..denoiser import DenoiserPrior, Schedule
from ..setting_checks import check_integer, check_number

OVERLAP = 4
"""The number of frames that contain each sample."""
WINDOWS = (16, 64, 256, 1024)
MAX_WINDOW = 2**16
MAX_MEMORY = 100
SCHEDULE = Schedule(first_std=1.2, last_std=0.07, momentum=0.5)

MIN_NOISE_STD = 1e-9
MIN_NOISE_SPECTRUM = 1e-3
OVERSUBTRACTION = 1.3
"""The multiple of the noise power that the first stage subtracts."""
PILOT_POWER_GAIN = 1.5
"""Scales the first stage's output power, which is the signal power of the Wiener stage."""
FIRST_STAGE_BIN_STD = 0.7
WIENER_STAGE_BIN_STD = 0.3
"""The std, in frequency bins, of the Gaussian that smooths the power in each stage."""


@dataclass(frozen=True)
class Spectra(DenoiserPrior):
    """Spectral subtraction followed by a Wiener filter, in the short-time Fourier domain.

    Parameters
    ----------
    window : int
        The frame length in samples, from 4 to 65,536.
    memory : float
        The std of the Gaussian that smooths the power over time, in windows, from 0 to 100.
    rounds : int
        The number of plug-and-play iterations. Denoising takes one.

    Raises
    ------
    InputError
        If a setting is out of range.
    """

    name: ClassVar[str] = "spectra"
    rank: ClassVar[int] = 2
    supported_ndims: ClassVar[tuple[int, ...]] = (1,)

    window: int = 64
    memory: float = 0.5
    rounds: int = 1

    def __post_init__(self) -> None:
        check_integer(self, "window", OVERLAP, MAX_WINDOW)
        check_number(self, "memory", 0, MAX_MEMORY)
        check_integer(self, "rounds", 1)

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Return whether the series is at least as long as the shortest window."""
        return problem.shape[0] >= min(WINDOWS)

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return the windows that fit in the series, and two degrees of smoothing."""
        windows = [window for window in WINDOWS if window <= problem.shape[0]]
        return Space(window=Axis(windows), memory=Axis((0.5, 2.0)))

    def get_schedule(self, problem: Problem) -> Schedule:
        """Return the plug-and-play parameters, which are the same for all operators."""
        return SCHEDULE

    def denoise(self, x: ndarray, variance: float | ndarray) -> ndarray:
        """Denoise `x`, (length, channels). `variance` is a scalar or has one value per bin."""
        transform = _ShortTimeFourierTransform(len(x), self.window)
        spectra = transform.forward(x)
        snr = _smooth_power(spectra, self.memory, FIRST_STAGE_BIN_STD) / variance
        gain = 1 - OVERSUBTRACTION / np.maximum(snr, OVERSUBTRACTION)
        pilot_spectra = transform.forward(transform.apply_inverse(gain * spectra))
        pilot_power = _smooth_power(pilot_spectra, self.memory / 2, WIENER_STAGE_BIN_STD)
        pilot_snr = PILOT_POWER_GAIN * (pilot_power / variance)
        return transform.apply_inverse(spectra * (pilot_snr / (pilot_snr + 1)))

    def iterate_denoising(
        self, problem: Problem, seed: int, hardware: Hardware
    ) -> Iterator[ndarray]:
        """Yield one estimate, for which each bin has the variance of the noise model."""
        bin_count = _ShortTimeFourierTransform(len(problem.y), self.window).bin_count
        spectrum = (problem.noise or Noise()).compute_spectrum((bin_count,))
        variances = spectrum.clip(MIN_NOISE_SPECTRUM) * max(problem.noise_std, MIN_NOISE_STD) ** 2
        yield self.denoise(problem.y, variances)


def _smooth_power(spectra: ndarray, window_std: float, bin_std: float) -> ndarray:
    stds = [OVERLAP * window_std, 0, bin_std]
    return ndimage.gaussian_filter(np.abs(spectra) ** 2, stds, truncate=3)


class _ShortTimeFourierTransform:
    """Maps (length, channels) to (frames, channels, bins), and keeps white noise's variance."""

    def __init__(self, length: int, window: int) -> None:
        self.length = length
        self.hop = window // OVERLAP
        self.frame_length = OVERLAP * self.hop
        self.bin_count = self.frame_length // 2 + 1
        phases = np.pi * (np.arange(self.frame_length) + 0.5) / self.frame_length
        self.taper = 2**0.5 * np.sin(phases)

    def forward(self, x: ndarray) -> ndarray:
        padding = (self.frame_length, self.frame_length + -len(x) % self.hop)
        padded = np.pad(x, [padding, (0, 0)], "symmetric")
        frames = sliding_window_view(padded, self.frame_length, 0)[:: self.hop]
        return fft.rfft(frames * self.taper, norm="ortho")

    def apply_inverse(self, spectra: ndarray) -> ndarray:
        """Reconstruct the series by overlap-add."""
        frames = fft.irfft(spectra, norm="ortho") * self.taper / OVERLAP
        segments = np.split(frames, OVERLAP, -1)
        x = sum(segment[OVERLAP - i : len(segment) - i] for i, segment in enumerate(segments))
        return np.swapaxes(x, 1, 2).reshape(-1, spectra.shape[1])[: self.length]
