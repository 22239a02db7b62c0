"""Series of one table: pivoting, short panels, record numbers and appended rows."""

import numpy as np
import pytest
from column_samples import build_imputation, impute_table, make_gaps
from samples import SMOOTHNESS_RECIPE, compute_rmse

from autoprior import Recipe


def draw_walks(step_count, series_count):
    return np.random.default_rng(0).normal(0, 1, (step_count, series_count)).cumsum(0)


def stack_series(wide):
    """Return the long form of a matrix with a column per series, and its keywords."""
    step_count, series_count = wide.shape
    times = np.tile(np.arange(step_count, dtype=float), series_count)
    groups = np.arange(series_count).repeat(step_count)
    return wide.T.ravel(), {"times": times, "group_indices": groups}


def get_channel_counts(wide, time_offsets=0):
    values, keywords = stack_series(wide)
    values[5 :: len(wide)] = np.nan
    keywords["times"] += time_offsets * keywords["group_indices"]
    return [each.problem.channels for each in build_imputation(values, **keywords).build_problems()]


def test_station_is_filled_from_neighbor_despite_absent_rows():
    walks = draw_walks(400, 3)
    expected, keywords = stack_series(walks[:, :1] + 0.02 * walks[:, 1:] + [0, 50])
    gaps = np.r_[make_gaps(400, 20, spacing=90), np.zeros(400, bool)]
    rows = np.random.default_rng(0).permutation(800)[:780]
    keywords = {name: array[rows] for name, array in keywords.items()}
    x = impute_table(np.where(gaps, np.nan, expected)[rows], **keywords).x[:, 0]
    assert compute_rmse((x - expected[rows])[gaps[rows]]) < 0.4  # Interpolation has about 1.9.


def test_only_related_series_with_common_clock_are_pivoted():
    walks = draw_walks(300, 4)
    related = walks + 3 * walks[:, :1]
    assert get_channel_counts(related) == [4]
    assert get_channel_counts(related, time_offsets=0.25) == [1, 1, 1, 1]
    assert get_channel_counts(np.column_stack([related[:, :2], walks[:, 2:]])) == [2, 1, 1]


def test_hundreds_of_series_make_few_problems():
    counts = get_channel_counts(draw_walks(30, 300))
    assert len(counts) == 7
    assert sum(counts) == 300


def test_recipe_of_pivoted_series_applies_to_one_series():
    values = np.where(make_gaps(300, 3), np.nan, np.sin(np.arange(300) / 4))
    x = impute_table(values, Recipe.single("relations")).x
    assert compute_rmse(x[:, 0], np.sin(np.arange(300) / 4)) < 0.05


@pytest.mark.parametrize("expected", [400 * 1.05 ** np.arange(30), 90 - 2.0 * np.arange(30)])
def test_short_series_continues_its_trend(expected):
    values = expected.copy()
    values[[0, 1, 2, 28, 29]] = np.nan
    np.testing.assert_allclose(impute_table(values).x[:, 0], expected, rtol=0.01)


def test_short_series_without_trend_is_not_extrapolated():
    values = 50 + np.random.default_rng(0).normal(0, 1, 30)
    values[-4:] = np.nan
    np.testing.assert_allclose(
        impute_table(values, SMOOTHNESS_RECIPE).x[-4:], values[-5], atol=1e-3
    )


@pytest.mark.parametrize("counts_absent_rows", [False, True])
def test_record_number_does_not_change_fills(counts_absent_rows):
    times = np.delete(np.arange(400.0), [50, 51, 222, 340])
    values = np.where(make_gaps(396, 4), np.nan, np.sin(times / 4))
    record = times if counts_absent_rows else np.arange(396)
    actual = impute_table(np.column_stack([values, record]), times=times).x
    np.testing.assert_array_equal(actual[:, :1], impute_table(values, times=times).x)


def test_appended_rows_barely_change_earlier_fills():
    steps = np.arange(1224)
    expected = 5 * np.sin(2 * np.pi * steps / 24)[:, None] + 0.3 * draw_walks(1224, 2)
    values = np.where(make_gaps(1224, 5)[:, None], np.nan, expected)
    recipe = Recipe.single("autoregression")
    earlier = impute_table(values[:1200], recipe).x
    later = impute_table(values, recipe).x
    assert compute_rmse(later[:1100], earlier[:1100]) < 0.15 * compute_rmse(
        earlier[:1100], expected[:1100]
    )

    appended = np.vstack([earlier, values[1200:]])
    np.testing.assert_array_equal(impute_table(appended, recipe).x[:1200], earlier)
