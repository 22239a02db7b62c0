"""Cheap statistics that tell whether two problems are similar enough to share a recipe."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from ..core import Problem, ProblemKind
from ..selection.recipe import ChannelColumns

MAX_SAMPLED_VALUES = 2**19
"""A larger signal is sampled in evenly spaced bands along its first axis."""
BAND_LENGTHS = {1: 2048, 2: 32, 3: 8}
BLOCK_SIZE = 4
"""The coarse scale averages this many samples along each axis."""
MIN_ROUGHNESS = 0.01
"""Signals that are smoother than this count as equally smooth."""
MAX_BLANK_Z_SCORE = 4
MIN_STRUCTURED_Z_SCORE = 8
"""Autocorrelation, in standard errors. The interval between the two limits decides nothing."""
MAX_DISTANCE = math.log(3)
"""Problems share a recipe if no statistic differs by more than a factor of 3."""


@dataclass(frozen=True, eq=False)
class SignalProfile:
    """Statistics of each channel that do not depend on its units. An absent column has NaN.

    Attributes
    ----------
    features : ndarray of shape (4, channels)
        The logarithms of: the roughness of the samples and of their block means, which is 1 minus
        the lag-1 autocorrelation; the sparsity of the differences; and the root of the gap length.
    z_scores : ndarray of shape (channels,)
        The larger of those two autocorrelations, in standard errors of white noise.
    """

    features: ndarray
    z_scores: ndarray

    @classmethod
    def from_problem(cls, problem: Problem, columns: ChannelColumns | None = None) -> Self:
        """Measure `problem`, whose channels encode a table's `columns`, if given."""
        values, known = _get_signal_view(problem)
        values = _sample_bands(values).astype(float)
        known = _sample_bands(known)
        roughness, sparsity, z_scores = _measure_differences(values, known)
        coarse_roughness, _, coarse_z_scores = _measure_differences(*_average_blocks(values, known))
        features = np.log([roughness, coarse_roughness, sparsity, _measure_gaps(known) ** 0.5])
        z_scores = np.maximum(z_scores, coarse_z_scores)
        if columns is None:
            return cls(features, z_scores)
        expanded = np.array(
            [columns.average_channels(each, np.nan) for each in (*features, z_scores)]
        )
        return cls(expanded[:-1], expanded[-1])

    @property
    def structured_count(self) -> int:
        """The number of channels that are neither constant nor white noise. 0 means blank."""
        return int(np.sum(self.z_scores > MAX_BLANK_Z_SCORE))

    def compute_distance(self, features: ndarray) -> float:
        """Return the largest difference from `features`, as a mean over the common channels."""
        differences = np.abs(self.features - features)
        differences = differences[:, np.isfinite(differences).all(0)]
        return float(differences.mean(1).max()) if differences.size else math.inf

    def is_suited_by(self, reference: SignalProfile) -> bool:
        """Return whether a recipe that was selected on `reference` can be used here."""
        is_blank_in_reference = reference.z_scores <= MAX_BLANK_Z_SCORE
        if np.any(is_blank_in_reference & (self.z_scores > MIN_STRUCTURED_Z_SCORE)):
            return False
        return self.compute_distance(reference.features) <= MAX_DISTANCE


def _get_signal_view(problem: Problem) -> tuple[ndarray, ndarray]:
    """Return the measurements in the signal's domain, and where they are known."""
    operator = problem.operator
    if operator.stride:
        return problem.y, operator.measured
    values = operator.compute_initial_estimate(problem.y)
    if problem.kind is ProblemKind.KSPACE:
        values = np.linalg.norm(values, axis=-1, keepdims=True)
    return values, np.broadcast_to(True, values.shape)


def _sample_bands(values: ndarray) -> ndarray:
    """Return shape (bands, *band shape, channels)."""
    length = BAND_LENGTHS[values.ndim - 1]
    if values.size <= MAX_SAMPLED_VALUES or len(values) <= length:
        return values[None]
    count = math.ceil(MAX_SAMPLED_VALUES / values[:length].size)
    starts = (np.arange(count) + 0.5) * (len(values) - length) / count
    return values[starts.astype(int)[:, None] + np.arange(length)]


def _sum_channels(values: ndarray) -> ndarray:
    return values.reshape(-1, values.shape[-1]).sum(0)


def _average_blocks(values: ndarray, known: ndarray) -> tuple[ndarray, ndarray]:
    sums = values * known
    counts = known.astype(int)
    for axis in range(1, values.ndim - 1):
        starts = np.arange(0, values.shape[axis], BLOCK_SIZE)
        sums = np.add.reduceat(sums, starts, axis)
        counts = np.add.reduceat(counts, starts, axis)
    return sums / np.maximum(counts, 1), counts > 0


def _measure_differences(values: ndarray, known: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Return each channel's roughness, sparsity and z-score. A constant has 1, 1 and 0."""
    sample_count = np.maximum(_sum_channels(known), 1)
    deviations = (values - _sum_channels(values * known) / sample_count) * known
    variance = _sum_channels(deviations**2) / sample_count
    pair_count, absolute_sum, squared_sum = np.zeros((3, values.shape[-1]))
    for axis in range(1, values.ndim - 1):
        axis_known = np.moveaxis(known, axis, 0)
        is_pair = axis_known[1:] & axis_known[:-1]
        differences = np.diff(np.moveaxis(values, axis, 0), axis=0) * is_pair
        pair_count += _sum_channels(is_pair)
        absolute_sum += _sum_channels(np.abs(differences))
        squared_sum += _sum_channels(differences**2)
    varies = (squared_sum > 0) & (variance > 0)
    roughness, sparsity = np.ones((2, values.shape[-1]))
    np.divide(squared_sum, 2 * pair_count * variance, out=roughness, where=varies)
    np.divide(np.sqrt(squared_sum * pair_count), absolute_sum, out=sparsity, where=varies)
    z_scores = np.abs(1 - roughness) * np.sqrt(pair_count)
    return np.maximum(roughness, MIN_ROUGHNESS), sparsity, z_scores


def _measure_gaps(known: ndarray) -> ndarray:
    """Return each channel's mean run length of missing samples, along its shortest direction."""
    edge_counts = [_sum_channels(np.diff(known, axis=axis)) for axis in range(1, known.ndim - 1)]
    return np.maximum(2 * _sum_channels(~known) / np.maximum(np.max(edge_counts, 0), 1), 1)
