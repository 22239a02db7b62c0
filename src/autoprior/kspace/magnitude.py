"""Converts an estimate to the magnitude image that full sampling would have given."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ..core import Problem
from ..operators import Fourier
from ..operators.fourier import as_complex, centred_fft
from .sampling import select_outermost_samples

RESIDUAL_SAMPLE_FRACTION = 0.6
"""The outermost fraction of the samples, whose residual gives the noise level."""
RESIDUAL_WINDOW_SIZE = 15
"""The size in pixels of the window that averages the residual energy."""
NOISE_QUANTILE = 0.03
"""The quantile of the local residual energy that is attributed to noise alone."""


def compute_root_sum_of_squares(kspace: ndarray) -> ndarray:
    """Return the (readout, phase) magnitude image of (coils, readout, phase) k-space."""
    return np.linalg.norm(centred_fft(kspace.astype(np.complex128), inverse=True), axis=0)


@dataclass(frozen=True, eq=False)
class Magnitude:
    """A root-sum-of-squares image with the noise floor of a fully sampled scan.

    Attributes
    ----------
    kspace : ndarray, complex, shape (coils, readout, phase)
        The measured samples, and predictions of the others.
    noise_energy : float
        The energy per pixel of the noise that the unsampled k-space would have had.
    """

    kspace: ndarray
    noise_energy: float = 0.0

    @property
    def image(self) -> ndarray:
        """The magnitude, of shape (readout, phase)."""
        return np.sqrt(compute_root_sum_of_squares(self.kspace) ** 2 + self.noise_energy)

    @classmethod
    def from_estimate(cls, problem: Problem, x: ndarray, acquisition_region: ndarray) -> Self:
        """Enforce data consistency, combine the coils and add the noise floor.

        The background of a magnitude image is the magnitude of its noise. Predicted samples have
        no noise, so its expected energy is added; dark regions would otherwise be biased low.

        Parameters
        ----------
        problem : Problem
            A problem with a `Fourier` or `Sense` operator.
        x : ndarray, shape (readout, phase, channels)
            The estimate of its signal.
        acquisition_region : ndarray, bool, shape (readout, phase)
            False in the zero padding, which stays zero.
        """
        operator = problem.operator
        assert isinstance(operator, Fourier)
        measured = as_complex(problem.y)
        predicted = centred_fft(operator.compute_coil_images(x))
        consistent = np.where(operator.sampled, measured, predicted * acquisition_region)

        # Noise is spatially uniform and model error is not, so a low quantile isolates the noise.
        is_outer = select_outermost_samples(operator.sampled, RESIDUAL_SAMPLE_FRACTION)
        residual_energy = compute_root_sum_of_squares((measured - predicted) * is_outer) ** 2
        local_energy = ndimage.uniform_filter(residual_energy, RESIDUAL_WINDOW_SIZE, mode="wrap")
        outer_noise_energy = max(np.quantile(local_energy, NOISE_QUANTILE), 0)
        missing_count = np.sum(acquisition_region & ~operator.sampled)
        noise_energy = float(outer_noise_energy * missing_count / is_outer.sum())
        return cls(consistent, noise_energy)

    def convert_coil_error(self, coil_error_energy: float, coil_count: int) -> float:
        """Return the RMS error of the magnitude image.

        Only error in phase with the signal changes a magnitude: half of the missed detail, and
        one of the `2 * coil_count` real components of the noise.

        Parameters
        ----------
        coil_error_energy : float
            The squared error per pixel, summed over all coil images.
        coil_count : int
        """
        detail_energy = max(coil_error_energy - self.noise_energy, 0)
        return (detail_energy / 2 + self.noise_energy / (2 * coil_count)) ** 0.5
