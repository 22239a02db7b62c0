"""Predicts the error of each imputed sample of a table, from the errors of the held-out ones.

Each column has a `VarianceModel`, whose coefficients shrink toward those of all columns together.
The intervals are calibrated on folds that the models were not fitted to.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ...core import HoldoutScore, Problem
from ...numerics.masks import find_runs, interpolate_columns
from ..ensemble_fit import EnsembleEstimate
from ..selector import Selection
from .gap_features import GapFeatures
from .periodic_gaps import PeriodicGaps
from .variance_model import (
    COVERAGE,
    GAUSSIAN_INTERVAL_FACTOR,
    MIN_SAMPLES_PER_CHANNEL,
    SHALLOW_DEPTH,
    UNINFORMED_VARIANCE,
    VarianceModel,
    fit_pooled_coefficients,
)

MIN_RIDGE = 60.0
RIDGE_PER_SAMPLE = 0.1
"""The ridge grows with the sample count, since the errors in one gap are nearly one observation."""
ROUGHNESS_WIDTHS = (7, 25, 121)
DISAGREEMENT_WIDTHS = (5, 49)
LINEAR_FEATURE_COUNT = 4
MIN_UNEXPLAINED_FRACTION = 0.01
CALIBRATION_FOLD_COUNT = 4
GAP_LENGTH_EDGES = (1, 2, 5, 17, 65, 257, 1025, 16_385)
"""The first length of each range in `HoldoutScore`. A validation tile is shorter than the last."""
CHEBYSHEV_INTERVAL_FACTOR = (1 - COVERAGE) ** -0.5
"""The half width, in standard deviations, where nothing shows the errors' distribution."""
MAX_DOUBLE_PRECISION_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class SeriesErrors:
    """The fields of `Result` of the same names."""

    error_map: ndarray
    half_width: ndarray
    holdout_scores: tuple[HoldoutScore, ...]


@dataclass(frozen=True, eq=False)
class _HoldoutSamples:
    """One column's held-out samples. Errors are squared, in units of the column's variance."""

    features: ndarray
    errors: ndarray
    interpolation_errors: ndarray
    gap_lengths: ndarray
    folds: ndarray


def predict_series_errors(
    problem: Problem,
    selection: Selection,
    estimate: EnsembleEstimate,
    scale: ndarray,
    unobserved: Mapping[int, PeriodicGaps],
) -> SeriesErrors:
    """Return the expected errors and 90% intervals of `estimate`, and the held-out errors.

    Parameters
    ----------
    problem : Problem
        The imputation of a table.
    selection : Selection
        The validation of the recipe that made `estimate`.
    estimate : EnsembleEstimate
    scale : ndarray of shape (columns,)
        Each column's standard deviation.
    unobserved : mapping
        By column, the phases that no holdout can test, and whose errors are therefore raised.
    """
    known = problem.operator.measured
    extractor = _FeatureExtractor(scale, _compute_unexplained_fractions(selection, scale))
    samples = dict(_collect_holdout_samples(selection, extractor))
    models = _fit_models(samples, excluded_fold=None)
    ratios = _cross_validate_ratios(samples, models)
    interval_factor = GAUSSIAN_INTERVAL_FACTOR
    if ratios:
        interval_factor = float(np.quantile(np.concatenate([*ratios.values()]), COVERAGE) ** 0.5)

    error_map: ndarray = np.zeros(known.shape, _choose_error_dtype(known, scale))
    half_width = np.zeros_like(error_map)
    for column in np.flatnonzero(~known.all(0)).tolist():
        rows = np.flatnonzero(~known[:, column])
        variances = np.full(len(rows), UNINFORMED_VARIANCE)
        if column in models:
            features = extractor.compute_features(estimate, known, column, rows)
            variances = models[column].predict_variance(features)
        squared_widths = interval_factor**2 * variances
        if column in unobserved:
            x = estimate.x[:, column] / scale[column]
            floors = unobserved[column].compute_variance_floors(x, known[:, column])
            variances = np.maximum(variances, floors)
            squared_widths = np.maximum(squared_widths, CHEBYSHEV_INTERVAL_FACTOR**2 * floors)
        error_map[rows, column] = scale[column] * np.sqrt(variances)
        half_width[rows, column] = scale[column] * np.sqrt(squared_widths)

    scores: list[HoldoutScore] = []
    for column, column_samples in samples.items():
        is_covered = ratios[column] <= interval_factor**2
        scores += _score_gap_lengths(column, column_samples, is_covered, scale[column])
    return SeriesErrors(error_map, half_width, tuple(scores))


def format_column_label(column: int) -> str:
    """Return the name under which a `HoldoutScore` has the column of this index."""
    return f"Column {column + 1}"


@dataclass(frozen=True, eq=False)
class _FeatureExtractor:
    scale: ndarray
    unexplained_fractions: ndarray
    """One minus the squared correlation of each pair of columns."""

    def compute_features(
        self, estimate: EnsembleEstimate, known: ndarray, column: int, rows: ndarray
    ) -> ndarray:
        """Return a row of features for each of `rows`, which are missing in `column`."""
        selected = np.zeros((len(known), 1), bool)
        selected[rows] = True
        depths = GapFeatures.from_mask(known[:, [column]], selected).depth
        unexplained = np.ones(len(rows))
        for other, fraction in enumerate(self.unexplained_fractions[column]):
            np.minimum(unexplained, fraction, out=unexplained, where=known[rows, other])
        # Each temporary has the length of the table, so one is reused.
        values = estimate.x[:, column] / self.scale[column]
        features = [
            depths,
            np.minimum(depths, SHALLOW_DEPTH),
            np.log(unexplained),
            values[rows] - np.mean(values, where=known[:, column]),
        ]
        values[:-1] = np.diff(values)
        values[-1] = 0
        values *= values
        features += [_compute_local_mean(values, width, rows) for width in ROUGHNESS_WIDTHS]
        np.divide(estimate.disagreement[:, column], self.scale[column] ** 2, out=values)
        features += [_compute_local_mean(values, width, rows) for width in DISAGREEMENT_WIDTHS]
        return np.stack(features, 1)


def _compute_local_mean(values: ndarray, width: int, rows: ndarray) -> ndarray:
    return np.maximum(ndimage.uniform_filter1d(values, width)[rows], 0)


def _compute_unexplained_fractions(selection: Selection, scale: ndarray) -> ndarray:
    x = selection.ensemble.combine_case(0)[0] / scale
    x -= x.mean(0)
    x /= np.linalg.norm(x, axis=0) + 1e-12
    return np.maximum(1 - (x.T @ x) ** 2, MIN_UNEXPLAINED_FRACTION)


def _collect_holdout_samples(
    selection: Selection, extractor: _FeatureExtractor
) -> Iterator[tuple[int, _HoldoutSamples]]:
    """Yield the index and the samples of each column that has enough of them."""
    parts: list[list[tuple[ndarray, ...]]] = [[] for _ in extractor.scale]
    for index, case in enumerate(selection.criterion.cases):
        known = case.problem.operator.measured
        estimate = EnsembleEstimate(*selection.ensemble.combine_case(index))
        errors = selection.ensemble.holdout_residuals[index] ** 2
        baseline_errors = case.compute_residuals(interpolate_columns(case.problem.y, known)) ** 2
        for column in np.unique(case.channel_indices).tolist():
            is_in_column = case.channel_indices == column
            rows = np.flatnonzero(case.target_mask[:, column])
            starts, lengths = find_runs(~known[:, column])
            part = (
                extractor.compute_features(estimate, known, column, rows),
                errors[is_in_column],
                baseline_errors[is_in_column],
                lengths[np.searchsorted(starts, rows, "right") - 1],
                np.full(len(rows), index % CALIBRATION_FOLD_COUNT),
            )
            parts[column].append(part)
    for column, column_parts in enumerate(parts):
        arrays = [np.concatenate(each) for each in zip(*column_parts, strict=True)]
        if arrays and len(arrays[0]) >= MIN_SAMPLES_PER_CHANNEL:
            yield column, _HoldoutSamples(*arrays)


def _fit_models(
    samples: Mapping[int, _HoldoutSamples], excluded_fold: int | None
) -> dict[int, VarianceModel]:
    training = {}
    for column, each in samples.items():
        is_kept = each.folds != excluded_fold
        if is_kept.sum() >= MIN_SAMPLES_PER_CHANNEL:
            training[column] = each.features[is_kept], each.errors[is_kept]
    if not training:
        return {}
    ridge = MIN_RIDGE + RIDGE_PER_SAMPLE * np.mean([len(errors) for _, errors in training.values()])
    pooled = None
    if len(training) > 1:
        pooled = fit_pooled_coefficients(list(training.values()), LINEAR_FEATURE_COUNT, ridge)
    return {
        column: VarianceModel.fit(features, errors, LINEAR_FEATURE_COUNT, ridge, pooled)
        for column, (features, errors) in training.items()
    }


def _cross_validate_ratios(
    samples: Mapping[int, _HoldoutSamples], models: Mapping[int, VarianceModel]
) -> dict[int, ndarray]:
    """Return each squared error over its variance under a model that excludes its fold."""
    ratios = {column: np.empty(len(each.errors)) for column, each in samples.items()}
    for fold in {fold for each in samples.values() for fold in np.unique(each.folds).tolist()}:
        fold_models = {**models, **_fit_models(samples, excluded_fold=fold)}
        for column, each in samples.items():
            is_tested = each.folds == fold
            variances = fold_models[column].predict_variance(each.features[is_tested])
            ratios[column][is_tested] = each.errors[is_tested] / variances
    return ratios


def _score_gap_lengths(
    column: int, samples: _HoldoutSamples, is_covered: ndarray, scale: float
) -> Sequence[HoldoutScore]:
    bins = np.searchsorted(GAP_LENGTH_EDGES, samples.gap_lengths, "right") - 1
    scores = []
    for index in np.unique(bins):
        is_in_bin = bins == index
        score = HoldoutScore(
            column=format_column_label(column),
            min_gap_length=GAP_LENGTH_EDGES[index],
            max_gap_length=GAP_LENGTH_EDGES[index + 1] - 1,
            sample_count=int(is_in_bin.sum()),
            rmse=float(scale * samples.errors[is_in_bin].mean() ** 0.5),
            interpolation_rmse=float(scale * samples.interpolation_errors[is_in_bin].mean() ** 0.5),
            coverage=float(is_covered[is_in_bin].mean()),
        )
        scores.append(score)
    return scores


def _choose_error_dtype(known: ndarray, scale: ndarray) -> type:
    """Return float64, unless the table is large and its errors' squares fit in float32."""
    is_in_range = scale.min() > 1e-12 and scale.max() < 1e12
    return np.float32 if known.size > MAX_DOUBLE_PRECISION_VALUES and is_in_range else np.float64
