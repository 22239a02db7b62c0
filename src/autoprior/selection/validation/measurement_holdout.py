"""Validation of any operator, on randomly held-out measurements."""

from dataclasses import replace

import numpy as np

from ...core import Noise, Problem, derive_seed
from ...noise.estimation import estimate_variance_from_residuals
from ...numerics.dct import apply_dct_filter, compute_laplacian_spectrum
from ...operators import Subset
from ...preprocessing.scaling import estimate_normalization
from ...runtime.context import Runtime
from ..baseline import compute_baseline_estimate
from ..criterion import Criterion, CriterionId, ValidationCase
from ..ensemble_fit import EnsembleEstimate
from ..selector import Selection
from .scheme import ErrorEstimate, ValidationScheme

MIN_PARTITION_COUNT = 8
"""A fold holds out at most one in this many measurements."""
NOISE_RESOLUTION = 0.1
"""The smallest measurable error, as a fraction of the noise's variance."""
SPECTRUM_FLOOR = 1e-3
"""It keeps the power of the simulated signal finite at frequency zero."""


class MeasurementHoldout(ValidationScheme):
    """Cross-validation on the groups of measurements that the operator defines."""

    description = "held-out measurements"

    def build_criterion(self) -> Criterion:
        """Return cases that each hold out a disjoint part of the measurements."""
        folds = self.assign_folds(self.get_fold_count())
        partition_count = max(len(folds), MIN_PARTITION_COUNT)
        cases = []
        for fold, window in folds:
            tile = self.problem.crop(window)
            operator = tile.operator
            labels, groups = np.unique(operator.get_holdout_groups(), return_inverse=True)
            ranks = np.random.default_rng(derive_seed(self.seed, window)).permutation(len(labels))
            holdout = operator.measured & (ranks[groups] % partition_count == fold)
            scale = self.scale[0] * operator.estimate_gain()
            if holdout.any():
                training = replace(tile, operator=Subset(operator, ~holdout))
                case = ValidationCase(training, holdout, tile.y[holdout], scale, window=window)
                cases.append(replace(case, predict=operator.forward))
        noise_variance = (self.problem.noise_std / scale) ** 2
        return Criterion(
            CriterionId.MEASUREMENT_HOLDOUT,
            cases,
            noise_floor=noise_variance,
            resolution=NOISE_RESOLUTION * noise_variance + 1e-30,
        )

    def estimate_error(
        self, selection: Selection, estimate: EnsembleEstimate, runtime: Runtime
    ) -> ErrorEstimate:
        """Return the holdout error, times the ratio of signal to holdout error in a simulation.

        Held-out measurements understate the error near the operator's null space. The simulated
        signal has the decaying spectrum of a photo or random walk, and the same noise level.
        """
        problem = self.problem
        noise_std, holdout_mse = self._separate_noise(selection)
        offset = estimate_normalization(problem)[0]
        measurement_std = np.std(problem.y - problem.operator.measure_constant(offset))
        amplitudes = (compute_laplacian_spectrum(problem.shape) + SPECTRUM_FLOOR) ** -0.5
        rng = np.random.default_rng(0)
        signal_errors: list[float] = []
        holdout_errors = []
        for case in selection.criterion.cases:
            if signal_errors and runtime.deadline.is_expired():
                break
            operator = case.problem.operator
            signal = apply_dct_filter(rng.standard_normal(operator.signal_shape), amplitudes)
            signal *= measurement_std / (
                problem.operator.forward(signal - signal.mean()).std() or 1
            )
            y = operator.forward(signal) + rng.normal(0, noise_std, problem.y.shape)
            error = signal - compute_baseline_estimate(Problem(operator, y, Noise(noise_std)))
            signal_errors.append(np.mean(error**2))
            residuals = case.predict(error)[case.target_mask] / case.scale
            holdout_errors.append(np.mean(residuals**2))
        ratio = np.mean(signal_errors) / (np.mean(holdout_errors) or np.inf)
        return ErrorEstimate(float(np.sqrt(holdout_mse * ratio)))

    def _separate_noise(self, selection: Selection) -> tuple[float, float]:
        """Return the noise's std, and the mean squared holdout error without that noise."""
        holdout_mse = selection.holdout_mse
        if self.problem.noise is not None:
            return self.problem.noise_std, holdout_mse
        case = selection.criterion.cases[0]
        operator = case.problem.operator
        scale = float(np.mean(case.scale))
        residuals = operator.forward(selection.ensemble.combine_case(0)[0]) - case.problem.y
        training_mse = np.mean((residuals[operator.measured] / scale) ** 2)
        noise_variance = estimate_variance_from_residuals(holdout_mse, training_mse)
        signal_mse = max(holdout_mse - noise_variance, NOISE_RESOLUTION * holdout_mse)
        return noise_variance**0.5 * scale, signal_mse
