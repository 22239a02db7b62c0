"""`autoprior.fill` on in-memory objects."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from samples import SMOOTHNESS_RECIPE, compute_rmse

from autoprior import InputError, fill, gaussian_process
from autoprior.simulation.signals import make_sensor_table

NAN = np.nan


def add_gaps(truth, seed=0):
    missing = (
        np.random.default_rng(seed).random((len(truth) // 6, truth.shape[1])).repeat(6, 0) < 0.15
    )
    return np.where(missing, NAN, truth), missing


cells = st.one_of(st.just(NAN), st.floats(-1e9, 1e9), st.integers(0, 3).map(float))


@given(arrays(float, st.tuples(st.integers(1, 70), st.integers(1, 3)), elements=cells))
def test_fill_completes_columns_and_keeps_observed_values(table):
    known = np.isfinite(table)
    if not known.any():
        with pytest.raises(InputError):
            fill(table, ())
        return
    filled = fill(table, (), effort="quick")
    assert np.array_equal(filled[known], table[known])
    assert np.array_equal(np.isfinite(filled).all(0), known.any(0))


def test_degenerate_columns_do_not_degrade_other_columns():
    truth, rng = make_sensor_table(720), np.random.default_rng(1)
    good, missing = add_gaps(truth)
    rain = np.maximum(gaussian_process("rough", 720) - 0.7, 0)
    degenerate = add_gaps(np.stack([np.full(720, 5.0), np.arange(720) % 24 < 9, rain], 1), 1)[0]
    sparse = np.r_[1.0, 2.0, [NAN] * 718]
    table = np.column_stack(
        [good * [1e5, 1, 1e-3], degenerate, sparse, np.full(720, NAN), rng.permutation(720)]
    )
    filled = fill(table, effort="quick")
    errors = (filled[:, :3] / [1e5, 1, 1e-3] - truth) / truth.std(0)
    assert compute_rmse(errors[missing]) < 1.3 * compute_rmse(
        ((fill(good, effort="quick") - truth) / truth.std(0))[missing]
    )
    assert np.allclose(filled[:, 3], 5) and set(filled[:, 4]) == {0, 1} and filled[:, 5].min() == 0
    assert np.isfinite(filled[:, 6]).all() and np.isnan(filled[:, 7]).all()


def test_missing_peak_is_recovered_despite_outlier():
    truth = np.sin(np.arange(900) / 30) * np.hanning(900)
    missing = np.abs(np.arange(900) - truth.argmax()) < 12
    data = np.where(missing, NAN, truth)
    assert fill(data, effort="quick").max() > np.nanmax(data) + 0.03
    data[30] = 1e6
    filled = fill(data, effort="quick")
    assert filled[30] == 1e6 and compute_rmse(filled[missing], truth[missing]) < 0.06


def test_unsorted_times_determine_spacing():
    times = pd.Timestamp("2024-03-01", tz="Europe/Rome") + pd.to_timedelta([10, 0, 1, 2, 9, 9], "h")
    data = pd.Series([10, 0, 1, NAN, 8, 10], times, name="level")
    filled = fill(data, recipe=SMOOTHNESS_RECIPE)
    pd.testing.assert_series_equal(filled, data.fillna(2.0))


def test_dataframe_keeps_labels_dtypes_and_text():
    frame = pd.DataFrame(
        {
            "when": pd.date_range("2024-01-31", periods=4, freq="ME"),
            "count": pd.array([2**60 + 1, 2**60 + 1, None, 2**60 + 1], "Int64"),
            "marked": np.array([1, -200, 3, 4], np.int16),
            "single": np.float32([1, 2, NAN, 4]),
            "note": ["a", None, "c", "d"],
        },
        index=list("wxyy"),
    )
    before, filled = frame.copy(), fill(frame, -200, recipe=SMOOTHNESS_RECIPE)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_series_equal(filled.dtypes, frame.dtypes)
    pd.testing.assert_frame_equal(filled[["when", "note"]], frame[["when", "note"]])
    assert filled["marked"].tolist() == filled["single"].tolist() == [1, 2, 3, 4]
    assert filled["count"].iloc[0] == 2**60 + 1 and filled["count"].notna().all()


def test_tensor_input_returns_tensor():
    assert torch.equal(
        fill(torch.tensor([1, NAN, 3], requires_grad=True)), torch.tensor([1.0, 2, 3])
    )


def test_undeclared_sentinel_raises():
    data = np.where(np.arange(60) % 20 == 5, -999, np.linspace(1, 2, 60))
    with pytest.raises(InputError, match="-999 looks like"):
        fill(data)
    assert np.allclose(fill(data, -999, recipe=SMOOTHNESS_RECIPE), np.linspace(1, 2, 60))
    assert np.array_equal(fill(data, ()), data)


def test_gaps_longer_than_max_gap_stay_nan():
    filled = fill([NAN, 1, NAN, 3, NAN, NAN, NAN, 7], max_gap=2, recipe=SMOOTHNESS_RECIPE)
    assert np.allclose(filled, [1, 1, 2, 3, NAN, NAN, NAN, 7], equal_nan=True)


def test_recipe_applies_when_unmodelled_columns_differ():
    table = np.column_stack([add_gaps(make_sensor_table(300))[0], np.ones(300)])
    recipe = fill(table, effort="quick", full_output=True).recipe
    table[5, 3] = NAN
    assert fill(table, recipe=recipe)[5, 3] == pytest.approx(1)
    with pytest.raises(InputError, match="for 4 columns"):
        fill(table[:, :2], recipe=recipe)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"missing": "NA"}, "missing must be a number or a sequence of numbers, got 'NA'"),
        ({"missing": [-1, object()]}, "missing must be"),
        ({"max_gap": 0}, "max_gap must be >= 1, got 0"),
        ({"max_gap": "6h"}, "requires dates or times of day"),
        ({"max_gap": "long"}, "max_gap must be a number of steps or a positive duration"),
        ({"max_gap": 1.5}, "max_gap must be an integer"),
        ({"times": [0, 1]}, r"times must have shape \(3,\), got \(2,\)"),
        ({"times": [0, NAN, 2]}, "times must be finite"),
        ({"times": list("abc")}, "times must be numbers"),
        ({"times": np.array([], "M8[s]")}, "times must have shape"),
    ],
)
def test_invalid_argument_raises_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        fill([1, NAN, 3], **arguments)


def make_station_table():
    """Return two interleaved linear series, and a copy with a gap in each."""
    days = np.arange(12).repeat(2)
    truth = pd.DataFrame(
        {
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
            "station": ["north", "south"] * 12,
            "level": np.where(np.arange(24) % 2, 500.0 - 10 * days, days),
        }
    )
    return truth, truth.assign(level=truth.level.mask(truth.index.isin([6, 13])))


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda frame: frame, id="columns"),
        pytest.param(lambda frame: frame.set_index("date"), id="index"),
        pytest.param(lambda frame: frame.set_index(["station", "date"]).level, id="multi-index"),
        pytest.param(lambda frame: frame.astype({"date": str}), id="text-dates"),
        pytest.param(lambda frame: frame.assign(station=[7, 3] * 12), id="numeric-labels"),
    ],
)
def test_dataframe_stations_are_filled_separately(convert):
    truth, data = make_station_table()
    actual = fill(convert(data), recipe=SMOOTHNESS_RECIPE)
    pd.testing.assert_frame_equal(pd.DataFrame(actual), pd.DataFrame(convert(truth)), atol=1e-3)


def test_stations_in_alternate_rows_are_grouped_unless_by_is_empty():
    truth, _ = make_station_table()
    data = truth.assign(date=pd.date_range("2024-01-01", periods=24))
    data.loc[6, "level"] = NAN
    assert fill(data, recipe=SMOOTHNESS_RECIPE).level[6] == pytest.approx(truth.level[6])
    assert fill(data, by=(), recipe=SMOOTHNESS_RECIPE).level[6] == pytest.approx((480 + 470) / 2)


def test_intervals_are_clipped_and_equal_those_of_the_command(cli):
    rain = np.maximum(gaussian_process("rough", 300), 0).round(3)
    data = pd.DataFrame({"rain": add_gaps(rain[:, None])[0][:, 0], "row": np.arange(300)})
    result = fill(data, effort="quick", prior="smoothness", full_output=True)
    is_gap = data.rain.isna()
    assert (result.x - result.half_width).rain.min() < 0
    assert result.lower.rain.min() == 0
    assert result.lower[~is_gap].equals(data[~is_gap].astype(float))
    data.to_csv("in.csv", index=False)
    cli("fill in.csv -o out.csv --effort quick --prior smoothness --intervals bands.csv")
    bands = pd.read_csv(Path("bands.csv"))
    assert bands.rain_filled.tolist() == is_gap.tolist()
    np.testing.assert_allclose(bands.rain_low[is_gap], result.lower.rain[is_gap], atol=1e-9)
    np.testing.assert_allclose(bands.rain_high[is_gap], result.upper.rain[is_gap], atol=1e-9)
