"""Validation of the imputation of a series or table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from ...core import Check, Window, derive_seed
from ...priors.conditions import is_long_series
from ...runtime.context import Runtime
from ..criterion import Criterion, CriterionId, ValidationCase
from ..ensemble_fit import EnsembleEstimate
from ..selector import Selection
from .gap_features import CLASS_COUNT, DEPTH_BIN_EDGES, GapFeatures
from .gap_holdout import GapHoldout, compute_class_weights
from .holdout_masks import HoldoutSampler
from .outage_masks import OutageSampler
from .periodic_gaps import PeriodicGaps
from .scheme import ErrorEstimate
from .series_errors import predict_series_errors

SHORT_SERIES_HOLDOUT_FRACTION = 0.07
REFERENCE_CELL_COUNT = 14_000
"""A short table of this size has the nominal number of folds, and a smaller one up to twice."""
LONG_SERIES_FOLD_COUNTS = {"quick": 3, "normal": 4, "thorough": 12}
"""A long series has few folds, each of which holds out more."""
QUICK_TABLE_FOLD_COUNT = 2
"""With more than two columns, which pool their weights, quick effort has fewer still."""
LONG_SERIES_HOLDOUT_FRACTION = 0.1
OUTAGE_HOLDOUT_FRACTION = 0.16
"""It is the largest, since the errors in one outage are nearly one observation."""
MIN_OUTAGE_LENGTH = 5
"""Shorter gaps, on average, are scattered losses, whose copies would merge with them."""


class SeriesHoldout(GapHoldout):
    """`GapHoldout` with outages, gaps that recur in each cycle, and errors by column."""

    def get_fold_count(self) -> int:
        """Return the number of cases, which is larger for a small table."""
        if self._is_long and self.effort == "quick" and self.problem.channels > 2:
            return QUICK_TABLE_FOLD_COUNT
        if self._is_long:
            return LONG_SERIES_FOLD_COUNTS[self.effort]
        cell_count = self.problem.y.size
        factor = np.clip(REFERENCE_CELL_COUNT / cell_count, 0.5 if self.effort == "quick" else 1, 2)
        return 2 * round(super().get_fold_count() * factor / 2)

    def get_holdout_fraction(self) -> float:
        """Return the fraction of the known samples that a fold of scattered gaps holds out."""
        return LONG_SERIES_HOLDOUT_FRACTION if self._is_long else SHORT_SERIES_HOLDOUT_FRACTION

    def draw_holdout(self, window: Window, fold: int) -> ndarray:
        """Return the samples to hold out. Periodic gaps are imitated at other phases."""
        known = self.problem.operator.measured[window]
        holdout = self._series_sampler.draw_mask(known, derive_seed(self.seed, window), fold)
        for column, pattern in self._periodic_gaps.items():
            if pattern.applies_to_fold(fold):
                holdout[:, column] = pattern.draw_mask(known[:, column], fold)
        return holdout

    def weight_cases(self, cases: Sequence[ValidationCase]) -> Criterion:
        """Weight each column's samples to its own gaps, which may be unlike the other columns'."""
        if not self._is_long:
            return super().weight_cases(cases)
        histograms = self._compute_column_histograms()
        keys = []
        for case in cases:
            features = GapFeatures.from_mask(case.problem.operator.measured, case.target_mask)
            keys.append(case.channel_indices * CLASS_COUNT + features.classes)
        counts = _count_classes(np.concatenate(keys), self.problem.channels)
        weights = np.concatenate(list(map(compute_class_weights, histograms, counts, strict=True)))

        by_depth = (self.problem.channels, len(DEPTH_BIN_EDGES) + 1, -1)
        is_untested = ~counts.reshape(by_depth).any(2)
        untested_fractions = np.sum(histograms.reshape(by_depth).sum(2) * is_untested, 1)
        return Criterion(
            CriterionId.GAP_HOLDOUT,
            [replace(case, weights=weights[each]) for case, each in zip(cases, keys, strict=True)],
            is_direct=True,
            unvalidated_fraction=float(untested_fractions[histograms.any(1)].mean()),
        )

    def estimate_error(
        self, selection: Selection, estimate: EnsembleEstimate, runtime: Runtime
    ) -> ErrorEstimate:
        """Return each imputed sample's error and interval, and the errors on the holdout."""
        tile = self.problem.crop(self.windows[0])
        unobserved = {
            column: pattern
            for column, pattern in self._periodic_gaps.items()
            if pattern.is_unvalidated(tile.y[:, column], tile.operator.measured[:, column])
        }
        errors = predict_series_errors(self.problem, selection, estimate, self.scale, unobserved)
        missing = ~self.problem.operator.measured
        return ErrorEstimate(
            float(np.sqrt(np.mean(errors.error_map[missing] ** 2, dtype=np.float64))),
            errors.error_map,
            errors.half_width,
            holdout_scores=errors.holdout_scores,
            failed_checks=_check_validation(list(unobserved.values()), selection.criterion),
        )

    @property
    def _is_long(self) -> bool:
        return is_long_series(self.problem)

    @cached_property
    def _series_sampler(self) -> HoldoutSampler | OutageSampler:
        if self._is_long:
            known = self.problem.operator.measured
            # The folds of quick effort are the first ones of normal effort.
            fold_count = max(self.get_fold_count(), LONG_SERIES_FOLD_COUNTS["normal"])
            sampler = OutageSampler.from_mask(known, OUTAGE_HOLDOUT_FRACTION, fold_count)
            if sampler.typical_gap_length >= MIN_OUTAGE_LENGTH:
                return sampler
        return self.sampler

    @cached_property
    def _periodic_gaps(self) -> dict[int, PeriodicGaps]:
        patterns = map(PeriodicGaps.from_mask, self.problem.operator.measured[self.windows[0]].T)
        return {column: pattern for column, pattern in enumerate(patterns) if pattern}

    def _compute_column_histograms(self) -> ndarray:
        """Return the distribution of each column's gaps over the classes, (columns, classes)."""
        known = self.problem.operator.measured
        keys = GapFeatures.from_mask(known, ~known).classes + CLASS_COUNT * (~known).nonzero()[1]
        counts = _count_classes(keys, self.problem.channels)
        return counts / np.maximum(counts.sum(1, keepdims=True), 1)


def _count_classes(keys: ndarray, column_count: int) -> ndarray:
    """Return counts of shape (columns, classes), given ``column * CLASS_COUNT + class``."""
    return np.bincount(keys, minlength=column_count * CLASS_COUNT).reshape(-1, CLASS_COUNT)


def _check_validation(
    unobserved: Sequence[PeriodicGaps], criterion: Criterion
) -> tuple[Check, ...]:
    """Return a failed check if the held-out samples cannot stand for the real gaps."""
    if unobserved:
        reason = (
            f"The same {unobserved[0].unobserved_count} of every {unobserved[0].period} steps are"
            " almost never observed, so their values cannot be validated and their intervals are"
            " widened"
        )
    elif not criterion.is_representative:
        reason = f"{criterion.unvalidated_fraction:.0%} of the gaps resemble no held-out sample"
    else:
        return ()
    return (Check("gap validation", False, f"{reason}; no gain over interpolation is claimed."),)
