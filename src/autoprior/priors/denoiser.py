"""The base class of priors that are defined by a denoiser."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from numpy import ndarray

from ..core import Fit, Hardware, IteratorFit, Prior, Problem
from ..kspace.coil_model import with_coil_maps
from ..solvers.plug_and_play import Denoiser, run_plug_and_play
from .smoothness import Smoothness


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The parameters of plug-and-play. Levels are relative to the signal's std.

    Attributes
    ----------
    first_std, last_std : float
        The noise std that the denoiser assumes in the first and last round.
    momentum : float
        The extrapolation factor applied before each call of the denoiser.
    strength : float
        Scales the last variance and the penalty weight of the data step.
    """

    first_std: float = 0.5
    last_std: float = 0.06
    momentum: float = 0.5
    strength: float = 1.0


class DenoiserPrior(Prior):
    """A prior defined by a Gaussian denoiser D, which plug-and-play applies to any operator.

    Each round computes ``z = D(x, s^2)`` and then ``x = argmin |A x - y|^2 + w |x - z|^2``, while
    s decays and w grows as ``1 / s^2`` (Zhang et al., 2021). A denoising problem calls D directly.

    A subclass implements `denoise`. The other methods have defaults.

    Attributes
    ----------
    rounds : int
        The number of plug-and-play iterations, each of which is one step of the fit. A subclass
        declares it as a field to make it a setting.
    """

    rounds: int = 24

    @abstractmethod
    def denoise(self, x: ndarray, variance: float) -> ndarray:
        """Remove white Gaussian noise from a signal.

        Parameters
        ----------
        x : ndarray of shape (*shape, channels)
            The noisy signal, normalized to a std of about 1. It must not be modified.
        variance : float
            The variance of the noise, in the squared units of `x`.

        Returns
        -------
        ndarray
            The estimate, with the shape of `x`.
        """

    def build_denoiser(self, problem: Problem, seed: int, hardware: Hardware) -> Denoiser:
        """Return the denoiser of one fit. Override it to keep state or to use the hardware."""
        return self.denoise

    def get_schedule(self, problem: Problem) -> Schedule:
        """Return the plug-and-play parameters for `problem`."""
        return Schedule()

    def compute_initial_estimate(self, problem: Problem) -> ndarray:
        """Return the signal from which plug-and-play starts."""
        return Smoothness.get_baseline(problem).solve(problem)

    def iterate_denoising(
        self, problem: Problem, seed: int, hardware: Hardware
    ) -> Iterator[ndarray]:
        """Yield the estimate after each step of a denoising problem; by default there is one."""
        denoiser = self.build_denoiser(problem, seed, hardware)
        yield denoiser(problem.y, problem.noise_std**2)

    def iterate_plug_and_play(
        self, problem: Problem, seed: int, hardware: Hardware
    ) -> Iterator[ndarray]:
        """Yield the estimate after each of `rounds` plug-and-play iterations."""
        schedule = self.get_schedule(problem)
        yield from run_plug_and_play(
            problem,
            start=self.compute_initial_estimate(problem),
            denoise=self.build_denoiser(problem, seed, hardware),
            rounds=self.rounds,
            std_range=(schedule.first_std, schedule.last_std),
            momentum=schedule.momentum,
            strength=schedule.strength,
        )

    @with_coil_maps
    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a fit that denoises directly, or by plug-and-play under any other operator."""
        if problem.is_denoising:
            return IteratorFit(self.iterate_denoising(problem, seed, hardware))
        return IteratorFit(self.iterate_plug_and_play(problem, seed, hardware))
