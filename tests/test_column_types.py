"""The inference of column types, and the imputation of each type."""

import numpy as np
import pytest
from column_samples import build_imputation, impute_table, make_gaps, make_solar_power
from samples import SMOOTHNESS_RECIPE, compute_rmse

from autoprior import InputError, Member, Recipe
from autoprior.priors.smoothness import Smoothness
from autoprior.tables.column_types import infer_column_profile

STEPS = np.arange(960)
DAILY = np.sin(2 * np.pi * STEPS / 24)


def draw_noise(std, seed=0):
    return np.random.default_rng(seed).normal(0, std, len(STEPS))


def draw_codes(codes, seed=0):
    rng = np.random.default_rng(seed)
    return rng.choice(np.array(codes, float), 160).repeat(rng.integers(6, 20, 160))[: len(STEPS)]


def compute_arc(first, second):
    return np.abs((first - second + 180) % 360 - 180)


HEADING = draw_noise(12).cumsum()
SOLAR = make_solar_power(len(STEPS))
RAIN = np.random.default_rng(0).exponential(2, 960).round(1) * (draw_codes([0] * 7 + [1]) > 0)

TYPED_COLUMNS = {
    "degrees": (HEADING % 360, "circular, 0 to 360"),
    "signed-degrees": ((HEADING + 180) % 360 - 180, "circular, -180 to 180"),
    "radians": (np.radians(HEADING % 360), "circular, 0 to 6.28319"),
    "signed-radians": (np.angle(np.exp(1j * np.radians(HEADING))), "circular, -3.14159 to 3.14159"),
    "compass-points": (np.rint(HEADING / 22.5) % 16 * 22.5, "circular, 0 to 360"),
    "meter": (5000 + SOLAR.cumsum(), "cumulative, >= 0"),
    "daily-total": (SOLAR.reshape(-1, 24).cumsum(1).ravel(), "cumulative, >= 0"),
    "meter-with-dropout": (np.where(STEPS == 500, 0, 5000 + SOLAR.cumsum()), "cumulative, >= 0"),
    "rain-total": (RAIN.cumsum(), "cumulative, >= 0"),
    "modes": (draw_codes([1, 3, 7]), "categorical, >= 0"),
    "consecutive-modes": (draw_codes(range(6)), "categorical, >= 0"),
    "set-points": (draw_codes([16, 19.5, 21]), "categorical, >= 0"),
    "solar": (SOLAR, "zero-inflated, >= 0"),
    "negative-night": (
        np.where(SOLAR > 0, SOLAR, -3 + DAILY.round(1) / 2),
        "zero-inflated, >= -3.5",
    ),
    "rain": (RAIN, "zero-inflated, >= 0"),
}
CONTINUOUS_COLUMNS = {
    "percentage": np.clip(60 + 45 * DAILY + draw_noise(9), 0, 100),
    "temperature-under-360": 180 + 175 * DAILY + draw_noise(1),
    "uniform-under-360": np.random.default_rng(0).uniform(0, 360, 960),
    "switched-load": draw_codes([5, 330]) + draw_noise(1),
    "wind-speed-under-tau": np.clip(3 + draw_noise(0.3).cumsum() % 3 * DAILY, 0, 6.2),
    "rising-co2": 400 + STEPS / 20 + draw_noise(0.1),
    "annual-co2": 340 + (1.8 + draw_noise(0.4)[:45]).cumsum(),
    "small-counts": np.random.default_rng(0).poisson(1.2, 960).astype(float),
    "quantized-temperature": np.rint(20 + 3 * np.sin(STEPS / 40)),
    "all-day-load": 200 + SOLAR + draw_noise(8),
    "skewed": np.exp(draw_noise(1.5)),
}


@pytest.mark.parametrize("name", TYPED_COLUMNS)
def test_column_type_is_inferred_from_values(name):
    values, expected = TYPED_COLUMNS[name]
    assert str(infer_column_profile(np.where(make_gaps(960, 3), np.nan, values))) == expected


@pytest.mark.parametrize("name", CONTINUOUS_COLUMNS)
def test_similar_column_stays_continuous(name):
    assert infer_column_profile(CONTINUOUS_COLUMNS[name]).column_type == "continuous"


def test_name_decides_only_between_plausible_types():
    southerly = 180 + 120 * DAILY
    assert infer_column_profile(southerly, "WindDir").column_type == "circular"
    assert infer_column_profile(southerly, "direct_irradiance").column_type == "continuous"
    assert infer_column_profile(3 * southerly, "WindDir").column_type == "continuous"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column_type": "angle"}, "type of 'wd' must be one of continuous, circular"),
        ({"bounds": (3, 1)}, r"must have lower < upper, got \(3, 1\)"),
        ({"bounds": 3}, r"must be \(lower, upper\), got 3"),
        ({"column_type": "circular", "bounds": (0, None)}, "must be finite"),
    ],
)
def test_invalid_declaration_raises_input_error(options, message):
    with pytest.raises(InputError, match=message):
        infer_column_profile(DAILY, "wd", **options)


def test_declared_period_is_filled_through_short_arc():
    options = {"column_types": {0: "circular"}, "bounds": {0: (0, 24)}}
    result = impute_table([21, 22, 23, np.nan, 2, 3], SMOOTHNESS_RECIPE, **options)
    assert result.x[3, 0] == pytest.approx(0.5, abs=1e-3)


def test_declared_bounds_limit_fills_and_keep_observed_values():
    x = impute_table([-4, np.nan, -2, 8, np.nan, 9], SMOOTHNESS_RECIPE, bounds={0: (0, 5)}).x
    np.testing.assert_allclose(x[:, 0], [-4, 0, -2, 8, 5, 9], atol=1e-3)


def test_angle_intervals_cover_along_the_circle():
    gaps = (draw_noise(1, seed=1)[:240] > 0.9).repeat(4)
    result = impute_table(np.where(gaps, np.nan, HEADING % 360), prior="smoothness")
    errors = compute_arc(result.x[gaps, 0], HEADING[gaps])
    assert compute_rmse(errors) < 1.2 * compute_rmse(
        np.interp(STEPS, STEPS[~gaps], HEADING[~gaps])[gaps], HEADING[gaps]
    )
    assert compute_rmse(result.error_map[gaps]) == pytest.approx(compute_rmse(errors), rel=0.3)
    assert 0.8 < np.mean(errors <= (result.upper - result.x)[gaps, 0]) < 0.98


def test_meter_follows_daily_profile_within_its_readings():
    expected = 5000 + SOLAR.cumsum()
    gaps = make_gaps(960, 14)
    result = impute_table(np.where(gaps, np.nan, expected))
    interpolated = np.interp(STEPS, STEPS[~gaps], expected[~gaps])
    assert np.diff(result.x[:, 0]).min() >= 0
    assert compute_rmse(result.x[gaps, 0], expected[gaps]) < 0.35 * compute_rmse(
        interpolated[gaps], expected[gaps]
    )
    assert (result.lower[:, 0] >= np.maximum.accumulate(np.where(gaps, 0, expected))).all()
    is_covered = (result.lower[:, 0] <= expected + 1e-6) & (expected - 1e-6 <= result.upper[:, 0])
    assert is_covered[gaps].mean() > 0.8


def test_daily_total_restarts_inside_a_gap():
    expected = np.tile(np.arange(1.0, 25), 10)
    gaps = (np.arange(240) >= 92) & (np.arange(240) < 126)
    x = impute_table(
        np.where(gaps, np.nan, expected), SMOOTHNESS_RECIPE, column_types={0: "cumulative"}
    ).x
    np.testing.assert_allclose(x[:, 0], expected, atol=1e-3)


def test_single_reset_is_located_from_the_next_reading():
    expected = np.r_[900 + 2 * np.arange(100.0), 2 * np.arange(1.0, 51)]
    values = expected.copy()
    values[[0, 1, *range(95, 108), 149]] = np.nan
    np.testing.assert_allclose(impute_table(values, SMOOTHNESS_RECIPE).x[:, 0], expected, atol=2.01)


def test_meter_without_adjacent_readings_is_interpolated():
    expected = SOLAR.cumsum()
    x = impute_table(np.where(STEPS % 3, np.nan, expected), prior="smoothness").x[:, 0]
    assert np.diff(x).min() >= 0
    assert compute_rmse(x, expected) < 100


def test_transition_between_codes_skips_intermediate_code():
    values = np.tile([1.0, 7, 3, 7], 5).repeat(10)
    expected = values.copy()
    values[47:53] = np.nan
    assert impute_table(values, SMOOTHNESS_RECIPE).x[:, 0].tolist() == expected.tolist()


@pytest.mark.parametrize("codes", [(0, 1), (1, 3, 7)])
def test_interval_limits_are_codes(codes):
    expected = draw_codes(codes)
    result = impute_table(np.where(make_gaps(960, 6), np.nan, expected), prior="smoothness")
    assert set(np.unique([result.x, result.lower, result.upper])) == set(codes)
    assert np.mean((result.lower[:, 0] <= expected) & (expected <= result.upper[:, 0])) > 0.98


def test_event_flag_stays_empty_but_constant_is_filled():
    flag = np.where(draw_noise(1) > 1, 1, np.nan)
    constant = np.where(make_gaps(960, 4), np.nan, 1)
    x = impute_table(np.column_stack([flag, constant]), SMOOTHNESS_RECIPE).x
    np.testing.assert_array_equal(x[:, 0], flag)
    np.testing.assert_allclose(x[:, 1], 1)


@pytest.mark.parametrize("floor", [0, -3])
def test_night_is_at_floor_with_zero_width_interval(floor):
    gaps = make_gaps(960, 30, spacing=170)
    values = np.where(gaps, np.nan, np.where(SOLAR > 0, SOLAR, floor))
    result = impute_table(values, prior="smoothness")
    nights = gaps & (SOLAR == 0)
    assert set(np.unique([result.x[nights], result.lower[nights], result.upper[nights]])) == {floor}
    assert result.error_map[gaps & (SOLAR > 0)].min() > 0


def test_closed_weekday_is_zero():
    is_open = (STEPS % 24 >= 9) & (STEPS % 24 < 18) & (STEPS // 24 % 7 != 6)
    values = is_open * (50 + draw_noise(5))
    values[20 * 24 - 10 : 21 * 24 + 12] = np.nan
    x = impute_table(values, SMOOTHNESS_RECIPE).x[:, 0]
    assert not x[~is_open].any()
    assert x[is_open].min() > 30


def test_dry_spell_gains_no_drizzle():
    gaps = make_gaps(960, 4)
    x = impute_table(np.where(gaps, np.nan, RAIN), prior="autoregression").x[:, 0]
    is_dry = np.convolve(RAIN, np.ones(15), "same") == 0
    assert np.mean(x[gaps & is_dry] == 0) > 0.9


def test_recipe_has_one_weight_per_column_of_the_table():
    table = np.column_stack([HEADING % 360, draw_codes([1, 3, 7]), STEPS, DAILY])
    table[make_gaps(960, 4)] = np.nan
    selected = impute_table(table, prior="smoothness")
    assert {len(member.weight) for member in selected.recipe.members} == {4}

    linear = Member(Smoothness(degree=1), weight=(1, 1, 1, 0))
    cubic = Member(Smoothness(degree=2), weight=(0, 0, 0, 1))
    x = impute_table(table, Recipe((linear, cubic))).x
    np.testing.assert_allclose(x[:, :3], impute_table(table, SMOOTHNESS_RECIPE).x[:, :3])
    assert compute_rmse(x[:, 3], DAILY) < 0.01


def test_summary_names_event_flags_and_types_of_some_series():
    flag = np.where(draw_noise(1) > 1, 1, np.nan)
    table = np.column_stack([np.r_[SOLAR, DAILY], np.r_[RAIN, RAIN], np.r_[flag, flag]])
    imputation = build_imputation(table, group_indices=np.arange(2).repeat(960))
    assert list(imputation.describe_columns()) == [
        "Zero-inflated in some series: a (1 of 2)",
        "Event flags, which are not filled: c",
    ]
