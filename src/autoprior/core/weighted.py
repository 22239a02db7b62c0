"""Priors and fits whose regularization weight can change between steps."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from numpy import ndarray

from .fit import Fit, Hardware
from .prior import Prior
from .problem import Problem, ProblemKind


class WeightedFit(Fit):
    """One prior being fitted to a batch of problems of one shape, each with its own weight.

    Attributes
    ----------
    weights : ndarray of shape (batch,)
        The regularization weights. They may be replaced between steps.
    """

    weights: ndarray

    @abstractmethod
    def estimate_batch(self) -> ndarray:
        """Return the current estimates, of shape (batch, *signal_shape)."""

    @abstractmethod
    def compute_prior_norms(self) -> ndarray:
        """Return the norm that the prior penalizes, per signal value, with shape (batch,)."""

    @abstractmethod
    def compute_residual_norms(self) -> ndarray:
        """Return the RMS residuals in multiples of the noise std, with shape (batch,)."""

    def estimate(self) -> ndarray:
        """Return the first problem's estimate. A fit from `Prior.start` has no other."""
        return self.estimate_batch()[0]


@dataclass(frozen=True)
class WeightedPrior(Prior):
    """A prior that can fit a batch of problems under weights that PANOM adapts."""

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Accept real-valued signals, which excludes k-space problems."""
        return problem.kind is not ProblemKind.KSPACE

    @abstractmethod
    def start_batch(
        self, problems: Sequence[Problem], weights: ndarray, step_count: int, hardware: Hardware
    ) -> WeightedFit:
        """Create a fit that has taken no steps.

        Parameters
        ----------
        problems : sequence of Problem
            They have equal shapes, and each has a noise model with a positive variance.
        weights : ndarray of shape (len(problems),)
            The initial regularization weights.
        step_count : int
            The number of steps that will be taken, for a learning rate schedule.
        hardware : Hardware
        """

    @abstractmethod
    def compute_norms(self, signals: ndarray, problem: Problem) -> ndarray:
        """Return `WeightedFit.compute_prior_norms` for `signals` of (batch, *signal_shape)."""
