"""Validation of MRI on held-out k-space, as in SSDU (Yaman et al., 2020).

Whole lines are held out across all coils, and never from the calibration region.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ...kspace.sampling import compute_radii, find_calibration_region, find_unpadded_region
from ...operators import Fourier
from ...runtime.context import Runtime
from ..criterion import Criterion, CriterionId, ValidationCase
from ..ensemble_fit import EnsembleEstimate
from ..selector import Selection
from .scheme import ErrorEstimate, ValidationScheme

LINE_GROUP_COUNT = 6
"""The lines are divided into this many groups, and each fold holds out one."""
FOLD_COUNTS = {"quick": 1, "normal": 3, "thorough": 6}
REFERENCE_PIXEL_COUNT = 256**2
DENSITY_WIDTH = 1 / 16
"""The width of the filter that measures the sampling density, as a fraction of the grid."""


class KspaceHoldout(ValidationScheme):
    """Cross-validation on k-space lines, weighted to represent the missing lines."""

    description = "held-out k-space"
    measures_baseline_error = True

    def get_fold_count(self) -> int:
        """Return the number of cases. A few lines carry most of a small scan's error."""
        fold_count = FOLD_COUNTS[self.effort]
        if self.effort != "normal":
            return fold_count
        scaled_count = round(fold_count * REFERENCE_PIXEL_COUNT / np.prod(self.problem.shape))
        return int(np.clip(scaled_count, 2, LINE_GROUP_COUNT))

    def build_criterion(self) -> Criterion:
        """Return one case for each group of held-out lines."""
        problem = self.problem
        operator = problem.operator
        assert isinstance(operator, Fourier)
        weights = compute_line_weights(operator.sampled)[..., None]
        cases = []
        for holdout in draw_holdout_lines(operator.sampled, self.get_fold_count(), self.seed):
            holdout_operator = operator.replace_mask(holdout)
            target_mask = holdout_operator.measured
            case = ValidationCase(
                replace(problem, operator=operator.replace_mask(operator.sampled & ~holdout)),
                target_mask,
                problem.y[target_mask],
                scale=self.scale[0],
                weights=np.broadcast_to(weights, target_mask.shape)[target_mask],
                predict=holdout_operator.forward,
                window=self.windows[0],
            )
            cases.append(case)
        return Criterion(CriterionId.KSPACE_HOLDOUT, cases)

    def estimate_error(
        self, selection: Selection, estimate: EnsembleEstimate, runtime: Runtime
    ) -> ErrorEstimate:
        """Return the holdout error, scaled by the missing fraction (Parseval's theorem)."""
        measured = self.problem.operator.measured
        sampled = measured[..., 0]
        missing_fraction = np.mean(find_unpadded_region(sampled) & ~sampled)
        energy_ratio = float(missing_fraction * measured.shape[-1] / self.problem.channels)
        return ErrorEstimate(self.compute_holdout_rmse(selection) * energy_ratio**0.5)


def draw_holdout_lines(sampled: ndarray, fold_count: int, seed: int) -> list[ndarray]:
    """Return up to `fold_count` disjoint masks within `sampled`, of shape (readout, phase).

    Lines are assigned in order of their distance from the centre, so each mask spans all radii.
    """
    labels = _label_lines(sampled)
    by_radius = labels.ravel()[np.argsort(compute_radii(sampled.shape), axis=None, kind="stable")]
    lines, first_indices = np.unique(by_radius[by_radius >= 0], return_index=True)
    lines = lines[np.argsort(first_indices)]
    offsets = ((np.arange(fold_count) + 0.5) * LINE_GROUP_COUNT / fold_count - 0.5).astype(int)
    offsets = (offsets + seed % LINE_GROUP_COUNT) % LINE_GROUP_COUNT
    groups = (lines[offset::LINE_GROUP_COUNT] for offset in offsets)
    return [np.isin(labels, group) for group in groups if len(group)]


def compute_line_weights(sampled: ndarray) -> ndarray:
    """Return how many missing samples each eligible sample represents, with a mean of 1."""
    eligible = _label_lines(sampled) >= 0
    missing = find_unpadded_region(sampled) & ~sampled
    widths = np.multiply(sampled.shape, DENSITY_WIDTH)
    missing_density = ndimage.gaussian_filter(missing.astype(float), widths)
    eligible_density = ndimage.gaussian_filter(eligible.astype(float), widths)
    weights = (missing_density + 1e-9) / (eligible_density + 1e-9)
    return weights / weights[eligible].mean() if eligible.any() else weights


def _label_lines(sampled: ndarray) -> ndarray:
    """Label each sample by its line, or by itself in a 2D pattern; -1 if it must be kept."""
    labels = np.arange(sampled.size).reshape(sampled.shape)
    if np.array_equal(sampled, np.outer(sampled.any(1), sampled.any(0))):
        transitions = [np.count_nonzero(np.diff(sampled.any(1 - axis))) for axis in (0, 1)]
        phase_axis = int(transitions[1] >= transitions[0])
        labels = np.indices(sampled.shape)[phase_axis]
    is_calibration = np.isin(labels, labels[find_calibration_region(sampled)])
    return np.where(sampled & ~is_calibration, labels, -1)
