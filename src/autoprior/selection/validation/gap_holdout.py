"""Validation of imputation: known samples are held out in the pattern of the real gaps."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from ...core import Window, derive_seed
from ...operators import Mask
from ...runtime.context import Runtime
from ..criterion import Criterion, CriterionId, ValidationCase
from ..ensemble_fit import EnsembleEstimate
from ..selector import Selection
from .error_model import predict_error_map
from .gap_features import GapFeatures
from .holdout_masks import HoldoutSampler
from .scheme import ErrorEstimate, ValidationScheme

IMAGE_HOLDOUT_FRACTION = 0.06
SUFFICIENT_HOLDOUT_PIXELS = 2000
MIN_CLASS_WEIGHT = 0.05
MAX_CLASS_WEIGHT = 4


class GapHoldout(ValidationScheme):
    """Cross-validation on artificial gaps, with a regression of the error on gap features."""

    description = "held-out samples in the pattern of the gaps"
    measures_baseline_error = True

    @cached_property
    def gap_histogram(self) -> ndarray:
        """The fraction of the missing samples in each class of `GapFeatures`."""
        known = self.problem.operator.measured
        return GapFeatures.from_mask(known, ~known).class_histogram

    @cached_property
    def sampler(self) -> HoldoutSampler:
        """The sampler whose masks best match `gap_histogram`."""
        known = self.problem.operator.measured
        fullest_tile = max((known[window] for window in self.windows), key=np.count_nonzero)
        fraction = self.get_holdout_fraction()
        return HoldoutSampler.match_gaps(known, self.gap_histogram, fullest_tile, fraction)

    def build_criterion(self) -> Criterion:
        """Return cases whose held-out samples are as hard to impute as the real gaps."""
        cases = []
        for fold, window in self.assign_folds(self.get_fold_count()):
            tile = self.problem.crop(window)
            holdout = self.draw_holdout(window, fold)
            if holdout.any():
                mask = Mask(tile.operator.measured & ~holdout, tile.channels)
                training = replace(tile, operator=mask)
                scale = self.scale[holdout.nonzero()[-1]]
                cases.append(
                    ValidationCase(training, holdout, tile.y[holdout], scale, window=window)
                )
        return self.weight_cases(cases) if cases else Criterion(CriterionId.GAP_HOLDOUT, cases)

    def draw_holdout(self, window: Window, fold: int) -> ndarray:
        """Return the mask of the known samples of one tile that `fold` holds out."""
        known = self.problem.operator.measured[window]
        return self.sampler.draw_mask(known, derive_seed(self.seed, window), fold)

    def weight_cases(self, cases: Sequence[ValidationCase]) -> Criterion:
        """Importance-weight the held-out samples to the real gaps' distribution of classes."""
        classes = [
            GapFeatures.from_mask(case.problem.operator.measured, case.target_mask).classes
            for case in cases
        ]
        counts = np.bincount(np.concatenate(classes), minlength=len(self.gap_histogram))
        weights = compute_class_weights(self.gap_histogram, counts)
        return Criterion(
            CriterionId.GAP_HOLDOUT,
            [
                replace(case, weights=weights[each])
                for case, each in zip(cases, classes, strict=True)
            ],
            is_direct=True,
            unvalidated_fraction=float(self.gap_histogram[counts == 0].sum()),
        )

    def estimate_error(
        self, selection: Selection, estimate: EnsembleEstimate, runtime: Runtime
    ) -> ErrorEstimate:
        """Return the error of each imputed sample, and its root mean square."""
        known = self.problem.operator.measured
        error_map, interval_factor = predict_error_map(selection, estimate, known, self.scale)
        expected_error = float(np.sqrt(np.mean(error_map[~known] ** 2, dtype=np.float64)))
        return ErrorEstimate(expected_error, error_map, half_width=interval_factor * error_map)

    def get_holdout_fraction(self) -> float:
        """Return the fraction of the known samples that each fold holds out."""
        # A held-out pixel costs as much time as a missing one, and few may be missing.
        sufficient = SUFFICIENT_HOLDOUT_PIXELS / math.prod(self.problem.crop(self.windows[0]).shape)
        missing_fraction = 1 - self.problem.operator.measured.mean()
        return min(IMAGE_HOLDOUT_FRACTION, max(sufficient, missing_fraction))


def compute_class_weights(gap_histogram: ndarray, counts: ndarray) -> ndarray:
    """Return the weight, with a mean of 1, of a held-out sample in each class of these `counts`."""
    if not counts.any():
        return np.ones(len(counts))
    weights = gap_histogram * counts.sum() / np.maximum(counts, 1)
    weights = np.clip(weights, MIN_CLASS_WEIGHT, MAX_CLASS_WEIGHT)
    return weights * (counts.sum() / (weights @ counts))
