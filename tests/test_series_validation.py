"""The calendar prior, and the holdout, stacking guarantee and error estimates of tables."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import autoprior
from autoprior.core import HoldoutScore, Problem
from autoprior.numerics.masks import find_runs
from autoprior.operators import Mask
from autoprior.pipeline.solver import Solver, Subproblem
from autoprior.priors.series import Calendar
from autoprior.priors.series.regressors import compute_lagged_columns
from autoprior.priors.series.seasonal_profile import SeasonalProfile, select_period_multiple
from autoprior.reporting.holdout import build_holdout_sections
from autoprior.reporting.scene import Scene
from autoprior.reporting.series import draw_column
from autoprior.runtime.settings import Settings
from autoprior.selection.ensemble import _match_best_members
from autoprior.selection.validation.outage_masks import OutageSampler
from autoprior.selection.validation.periodic_gaps import PeriodicGaps

WEEK = 7 * 24


def make_meter(week_count=10, noise_std=0.1):
    """Return an hourly load that is high from 8 to 16 on five days of each week."""
    hours = np.arange(week_count * WEEK)
    is_open = (hours % 24 >= 8) & (hours % 24 < 16) & (hours % WEEK < 5 * 24)
    return 1 + 4 * is_open + np.random.default_rng(0).normal(0, noise_std, len(hours))


def make_autoregression(row_count, seed=0):
    return signal.lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=row_count))


def solve_series(truth, missing, recipe=None, **subproblem_options):
    problem = Problem(Mask(~missing[:, None], 1), np.where(missing, 0, truth)[:, None])
    solver = Solver(recipe, Settings(effort="quick"))
    with solver.runtime.activate():
        return solver.solve([Subproblem(problem, **subproblem_options)])[0]


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("residual_model", ["components", "autoregression"])
def test_calendar_recovers_a_missing_week_to_the_noise_level(residual_model):
    truth = make_meter()[:, None]
    known = np.ones(truth.shape, bool)
    known[700 : 700 + WEEK] = False
    x = Calendar(residual_model).impute_table(known * truth, known)
    assert compute_rms((x - truth)[~known]) < 0.15


def test_quick_effort_recovers_the_weekend_of_a_missing_week():
    truth = make_meter()
    missing = np.arange(len(truth)) // WEEK == 4
    assert compute_rms((solve_series(truth, missing).x - truth)[missing]) < 0.15


def test_noise_free_cycle_with_trend_is_recovered_almost_exactly():
    rows = np.arange(600)
    truth = np.sin(rows / 5) + rows / 300
    missing = (rows > 100) & (rows < 130)
    assert np.abs(solve_series(truth, missing).x - truth).max() < 0.002


def test_seasonal_profile_of_white_noise_is_flat():
    y = np.random.default_rng(0).normal(size=(10 * WEEK, 1))
    profile = SeasonalProfile.from_table(y, np.ones(y.shape, bool), 24)
    assert compute_rms(profile.mean) < 0.1
    assert profile.std == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("detected", "expected"), [(6, 24), (12, 24), (24, 24)])
def test_period_multiple_is_the_shortest_that_repeats(detected, expected):
    y = (np.arange(1200) % 24 == 7) + np.random.default_rng(0).normal(0, 0.1, 1200)
    assert select_period_multiple(y[:, None], np.ones((1200, 1), bool), detected) == expected


def test_lagged_columns_match_convolution():
    x = np.random.default_rng(0).normal(size=(30, 1))
    actual = compute_lagged_columns([[1], range(2, 4), [3, 5]], x)
    for column, taps in enumerate([[0, 1], [0, 0, 0.5, 0.5], [0, 0, 0, 0.5, 0, 0.5]]):
        np.testing.assert_allclose(actual[:, column], np.convolve(x[:, 0], taps)[:30], atol=1e-12)


def test_outage_holdout_copies_shared_gaps_into_every_fold():
    known = np.ones((2000, 3), bool)
    known[100:300, :2] = False
    sampler = OutageSampler.from_mask(known, fraction=0.1, fold_count=4)
    masks = [sampler.draw_mask(known, 0, fold) for fold in range(4)]
    for mask in masks:
        assert np.array_equal(mask[:, 0], mask[:, 1])
        assert not mask[:, 2].any() and not (mask & ~known).any()
        assert find_runs(mask[:, 0])[1].max() >= 100
    assert np.sum(masks, 0).max() == 1


def test_outage_holdout_tests_a_mostly_missing_column():
    known = np.arange(5000)[:, None] < 400
    sampler = OutageSampler.from_mask(known, fraction=0.16, fold_count=4)
    assert all(30 <= sampler.draw_mask(known, 0, fold).sum() <= 200 for fold in range(4))


def test_stacking_weights_change_only_where_a_member_is_better():
    grams = np.array([np.diag([1.0, 1.0]), np.diag([1.0, 9.0])])
    weights = _match_best_members(np.full((2, 2), 0.5), grams)
    np.testing.assert_allclose(weights, [[0.5, 0.8], [0.5, 0.2]])


@pytest.mark.parametrize("last_hour", [18, 24])
def test_unobserved_hours_get_wide_intervals_and_no_gain(last_hour):
    hours = np.arange(30 * 24) % 24
    truth = np.sin((hours - 8) * np.pi / 12) + np.random.default_rng(0).normal(0, 0.02, len(hours))
    truth[hours < 6] -= 0.4  # A drop that the observed hours do not suggest.
    missing = (hours < 8) | (hours >= last_hour)
    result = solve_series(truth, missing)
    assert np.mean((np.abs(result.x - truth) <= result.half_width)[missing]) > 0.8
    assert result.baseline_error is None and result.baseline_score is None
    assert [(check.name, check.passed) for check in result.checks] == [("gap validation", False)]


@pytest.mark.parametrize(
    ("gap_period", "signal_period", "expected"),
    [(20, 20, True), (20, 33, False), (120, 24, False), (50, np.inf, False)],
)
def test_periodic_gaps_are_unvalidated_only_at_the_signal_period(
    gap_period, signal_period, expected
):
    rows = np.arange(1200)
    y = np.sin(2 * np.pi * rows / signal_period) + 0.05 * (make_autoregression(1200) + rows)
    known = rows % gap_period >= 4
    assert PeriodicGaps(gap_period, 4).is_unvalidated(known * y, known) == expected


def test_given_recipe_gets_the_analytic_error_and_keeps_its_estimate():
    truth = np.random.default_rng(0).normal(size=3000).cumsum()
    missing = np.isin(np.arange(3000), np.random.default_rng(1).choice(3000, 90))
    recipe = autoprior.Recipe.single("smoothness")
    plain = solve_series(truth, missing, recipe)
    result = solve_series(truth, missing, recipe, estimates_error=True, channel_names=["level"])
    assert plain.error_map is None and not result.trials and not result.checks
    np.testing.assert_array_equal(result.x, plain.x)
    # The midpoint of a random walk's two neighbours has half the variance of a step.
    assert result.expected_error == pytest.approx(0.5**0.5, rel=0.15)
    single = result.holdout_scores[0]
    assert (single.column, single.min_gap_length, single.max_gap_length) == ("level", 1, 1)
    assert single.rmse == pytest.approx(single.interpolation_rmse)
    assert single.rmse == pytest.approx(0.5**0.5, rel=0.15)
    assert single.coverage == pytest.approx(0.9, abs=0.04)


def test_outage_intervals_are_calibrated():
    truth = make_autoregression(4000)
    missing = np.repeat(np.random.default_rng(0).random(200) < 0.15, 20)
    result = solve_series(truth, missing)
    errors = (result.x - truth)[missing]
    assert not result.checks
    assert result.expected_error == pytest.approx(compute_rms(errors), rel=0.2)
    assert np.mean(np.abs(errors) <= result.half_width[missing]) == pytest.approx(0.9, abs=0.06)


def test_report_pools_holdout_scores_by_sample_count():
    short = HoldoutScore("load", 1, 1, 30, rmse=1.0, interpolation_rmse=2.0, coverage=1.0)
    long = replace(short, min_gap_length=2, max_gap_length=4, sample_count=10, rmse=13**0.5)
    by_column, by_length = build_holdout_sections([short, replace(long, coverage=0.6)])
    assert by_column.table.rows == [["load", "40", "2", "2", "90%"]]
    assert [row[2] for row in by_length.table.rows] == ["1", "3.61"]


def test_plot_has_timestamps_on_its_axis():
    from matplotlib.figure import Figure

    timestamps = np.datetime64("2024-03-01") + np.arange(48) * np.timedelta64(1, "h")
    axes = Figure().add_subplot()
    draw_column(axes, Scene(np.arange(48.0)[:, None], timestamps=timestamps), 0)
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), timestamps)
