"""Fits that adapt the weights of another fit: the poster's Algorithm 1, and the default rule."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..core import Fit
from ..core.weighted import WeightedFit
from ..runtime.settings import Panom

MAX_UPDATE_FACTOR = 2.0
"""One update multiplies a weight by at most this, and by at least its inverse."""
MAX_WEIGHT_RATIO = 1e6
"""A weight stays within this factor of the calibrated one."""
RESIDUAL_EXPONENT = 4
"""The exponent of the residual norm in the balance."""
MIN_NORM = 1e-12
MIN_SQUARED_ERROR = 1e-30
"""These floors keep logarithms and quotients finite."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """Statistics of good fits to clean examples, for one prior, operator and noise level.

    Attributes
    ----------
    weight : float
        The best fixed weight.
    log_balance : float
        The default rule's target for `compute_log_balance`.
    error_model : sequence of float
        The slope and intercept of log(RMS error / noise std) against log(prior norm), or empty.
    reference_psnrs : sequence of float
        The poster's Q1: each reference's `compute_psnrs` to its maximum-likelihood estimate.
    norm_ratio : float
        The median of the poster's Q2, so that its h(u) is ``norm_ratio * u``.
    """

    weight: float = 1.0
    log_balance: float = 0.0
    error_model: Sequence[float] = ()
    reference_psnrs: Sequence[float] = ()
    norm_ratio: float = 1.0

    def predict_relative_error(self, prior_norms: Sequence[float]) -> float | None:
        """Return the examples' RMS error at `prior_norms` in noise stds, if it was calibrated."""
        if not self.error_model:
            return None
        log_errors = np.polyval(self.error_model, np.log(np.maximum(prior_norms, MIN_NORM)))
        return float(np.sqrt(np.mean(np.exp(2 * log_errors))))


def compute_psnrs(signals: ndarray, references: ndarray, noise_stds: ndarray) -> ndarray:
    """Return PSNRs in dB with the noise std as the peak, so that they suit nearby noise levels."""
    squared_errors = np.square(signals - references).reshape(len(signals), -1).mean(1)
    return 10 * np.log10(noise_stds**2 / np.maximum(squared_errors, MIN_SQUARED_ERROR))


def compute_log_balance(fit: WeightedFit) -> ndarray:
    """Return ``log(weight * prior_norm * residual_norm**4)`` for each problem of `fit`.

    It increases with the weight, and is similar for all signals at their best weights. Weight
    times prior norm measures the regularization for smooth and detailed signals alike, and the
    residual norm penalizes both overfitting and underfitting.
    """
    factors = [fit.weights, fit.compute_prior_norms(), fit.compute_residual_norms()]
    return np.array([1, 1, RESIDUAL_EXPONENT]) @ np.log(np.maximum(factors, MIN_NORM))


def get_mle_step_count(panom: Panom) -> int:
    """Return the number of steps of a maximum-likelihood fit, which has weight 0."""
    return max(panom.steps // 3, 1)


class PanomFit(Fit):
    """Advances `fit`, and updates its weights after every `panom.inner` steps and the last.

    Attributes
    ----------
    trajectory : list of ndarray of shape (batch,)
        The initial weights, and those after each update.
    """

    def __init__(self, fit: WeightedFit, panom: Panom, calibration: Calibration) -> None:
        self.fit = fit
        self.panom = panom
        self.calibration = calibration
        self.trajectory = [fit.weights]
        self._step = 0

    def advance(self, steps: int) -> None:
        """Take `steps` steps of the inner fit, with the weight updates that fall among them."""
        for _ in range(steps):
            self.fit.advance(1)
            self._step += 1
            if self._step % self.panom.inner == 0 or self._step == self.panom.steps:
                self._update_weights()

    def estimate(self) -> ndarray:
        """Return the inner fit's estimate."""
        return self.fit.estimate()

    @abstractmethod
    def compute_update_factors(self) -> ndarray:
        """Return the unclipped factor for each weight, with shape (batch,)."""

    def _update_weights(self) -> None:
        factors = self.compute_update_factors().clip(1 / MAX_UPDATE_FACTOR, MAX_UPDATE_FACTOR)
        min_weight = self.calibration.weight / MAX_WEIGHT_RATIO
        max_weight = self.calibration.weight * MAX_WEIGHT_RATIO
        self.fit.weights = (self.fit.weights * factors).clip(min_weight, max_weight)
        self.trajectory.append(self.fit.weights)


class BalanceFit(PanomFit):
    """The default rule, which drives the balance to its calibrated value."""

    def compute_update_factors(self) -> ndarray:
        """Return ``(calibrated balance / current balance) ** rate``."""
        difference = self.calibration.log_balance - compute_log_balance(self.fit)
        return np.exp(self.panom.rate * difference)


class PosterFit(PanomFit):
    """Algorithm 1 of the poster.

    Parameters
    ----------
    fit, panom, calibration
        As in `PanomFit`. `panom.alpha` is set.
    mle_fit : WeightedFit
        The finished maximum-likelihood fit of the same problems.
    noise_stds : ndarray of shape (batch,)
    """

    def __init__(
        self,
        fit: WeightedFit,
        panom: Panom,
        calibration: Calibration,
        mle_fit: WeightedFit,
        noise_stds: ndarray,
    ) -> None:
        super().__init__(fit, panom, calibration)
        self._mle_estimates = mle_fit.estimate_batch()
        self._mle_norms = mle_fit.compute_prior_norms()
        self._noise_stds = noise_stds

    def compute_gammas(self) -> tuple[ndarray, ndarray]:
        """Return the poster's two statistics. Both decrease as the weight increases."""
        psnrs = compute_psnrs(self.fit.estimate_batch(), self._mle_estimates, self._noise_stds)
        quantiles = np.mean(np.asarray(self.calibration.reference_psnrs) < psnrs[:, None], 1)
        target_norms = np.maximum(self.calibration.norm_ratio * self._mle_norms, MIN_NORM)
        return quantiles - 0.5, self.fit.compute_prior_norms() / target_norms - 1

    def compute_update_factors(self) -> ndarray:
        """Return ``1 + rate * (alpha g1 |g1| + (1 - alpha) g2 |g2|)`` for the gammas g1 and g2."""
        alpha = self.panom.alpha
        assert alpha is not None
        psnr_gamma, norm_gamma = self.compute_gammas()
        psnr_term = alpha * psnr_gamma * abs(psnr_gamma)
        norm_term = (1 - alpha) * norm_gamma * abs(norm_gamma)
        return 1 + self.panom.rate * (psnr_term + norm_term)
