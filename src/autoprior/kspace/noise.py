"""The noise model of k-space measurements."""

from ..core import Noise
from ..errors import InputError


def scale_kspace_noise(noise: Noise, scale: float) -> Noise:
    """Return the noise of k-space that is divided by `scale`.

    `noise.std` is the standard deviation of the real and of the imaginary part of each sample.

    Raises
    ------
    InputError
        If `noise` is signal-dependent or correlated.
    """
    if noise.gain or noise.speckle or any(noise.correlation):
        raise InputError(f"noise in k-space must be white and Gaussian, Noise(std), got {noise}")
    return Noise(float(noise.std / scale))
