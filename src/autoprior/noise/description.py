"""What was inferred about the noise, beyond the parameters of `Noise`."""

from dataclasses import dataclass
from enum import StrEnum


class NoiseHypothesis(StrEnum):
    """The families of noise that compete. The values are shown to the user."""

    NONE = "none"
    WHITE = "white"
    POISSON_GAUSSIAN = "Poisson-Gaussian"
    SPECKLE = "speckle"
    CORRELATED = "correlated"
    PROCESSED = "demosaicked or compressed"
    """No parametric model fits, so `Noise` gives only the level."""


@dataclass(frozen=True, kw_only=True)
class NoiseDescription:
    """The hypothesis that was selected for a channel, or for all channels.

    Attributes
    ----------
    hypothesis : NoiseHypothesis
        The family of the noise that remains once impulses and stripes are removed.
    rms_std : float
        The root mean variance of that noise over the signal, in the signal's units.
    impulse_fraction : float
        The fraction of samples that were replaced as hot, dead or impulse pixels.
    row_stripe_std, column_stripe_std : float
        The standard deviation of the offsets that were subtracted from whole rows or columns.
    """

    hypothesis: NoiseHypothesis
    rms_std: float
    impulse_fraction: float = 0.0
    row_stripe_std: float = 0.0
    column_stripe_std: float = 0.0
