"""Normalization of a problem's units."""

import tracemalloc

import numpy as np
import pytest
from samples import OPERATORS

from autoprior import InputError, Noise, Problem
from autoprior.operators import Identity, Mask
from autoprior.preprocessing.scaling import NormalizedProblem, estimate_normalization


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("shape", [(40,), (6, 7), (4, 5, 6)])
def test_normalized_measurements_match_normalized_signal(name, shape):
    operator = OPERATORS[name](shape, 2)
    x = np.random.default_rng(0).normal([100, -50], [3, 1], (*shape, 2))
    y = operator.forward(x)
    candidates = [NormalizedProblem.from_problem(Problem(operator, y))] + [
        NormalizedProblem.from_offset_and_scale(Problem(operator, y, noise), [90, -40], scale)
        for scale in (4, [4, 0.5])
        for noise in (None, Noise(0.1))
    ]
    for normalized in candidates:
        normalized_x = (x - normalized.offset) / normalized.scale
        predicted = normalized.problem.operator.forward(normalized_x)
        np.testing.assert_allclose(predicted, normalized.problem.y, atol=1e-9)
        np.testing.assert_allclose(normalized.restore(normalized_x), x)


def test_given_scale_preserves_signal_dependent_noise():
    noise = Noise(0.5, gain=2, speckle=0.1, dark=10)
    problem = Problem(Identity((3,)), np.array([20.0, 40, 80]), noise, bounds=(0, 100))
    normalized = NormalizedProblem.from_offset_and_scale(problem, 30, 5)
    actual = normalized.problem.noise.compute_variance(normalized.problem.y)
    np.testing.assert_allclose(actual, noise.compute_variance(problem.y) / 25)
    np.testing.assert_allclose(np.ravel(normalized.problem.bounds), [-6, 14])
    restored = normalized.restore_noise(normalized.problem.noise, problem.operator)
    np.testing.assert_allclose(restored.compute_variance(problem.y), 25 * actual)


@pytest.mark.parametrize(("offset", "scale"), [(0, 0), (0, -1), (np.nan, 1), (0, np.inf)])
def test_invalid_offset_or_scale_is_refused(offset, scale):
    with pytest.raises(InputError, match="scale > 0"):
        NormalizedProblem.from_offset_and_scale(Problem(Identity((2,)), np.ones(2)), offset, scale)


def test_channel_scales_differ_only_in_noiseless_series():
    values = np.random.default_rng(0).normal(0, [1, 10], (64, 2))
    _, scale = estimate_normalization(Problem(Identity((64,), 2), values))
    np.testing.assert_allclose(scale, values.std(0))
    for shape, noise in [((64,), Noise(0.1)), ((8, 8), None), ((4, 4, 4), None)]:
        problem = Problem(Identity(shape, 2), values.reshape(*shape, 2), noise)
        np.testing.assert_allclose(estimate_normalization(problem)[1], values.var(0).mean() ** 0.5)


def test_long_table_moments_need_no_copy():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((1_000_000, 4), np.float32)
    known = rng.random(values.shape, np.float32) < 0.9
    problem = Problem(Mask(known, 4), values)
    tracemalloc.start()
    offset, scale = estimate_normalization(problem)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < values.nbytes / 2
    np.testing.assert_allclose(offset, values.mean(0, np.float64, where=known))
    np.testing.assert_allclose(scale, values.std(0, np.float64, where=known), rtol=1e-6)
