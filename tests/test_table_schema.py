"""The inferred schema of tables: times, series, roles, sentinels and their overrides."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from samples import SMOOTHNESS_RECIPE, compute_rmse
from table_samples import make_long_table, make_times, make_wave

import autoprior
from autoprior import InputError, inspect

HOUR = timedelta(hours=1)
TIMES = make_times(400)
WAVE = make_wave(400)


def inspect_columns(**columns):
    return inspect(pd.DataFrame(columns))


# Times


@pytest.mark.parametrize(
    "date_format",
    [
        "%y/%m/%d %H:%M:%S",
        "%y-%m-%d %H:%M",
        "%d.%m.%y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d/%m/%Y %I:%M %p",
        "%Y%m%d:%H%M",
        "%Y%m%dT%H%M%SZ",
        "%Y/%m/%d %H:%M",
        "%d %b %Y %H:%M",
    ],
)
def test_date_format_is_the_one_with_a_constant_step(date_format):
    schema = inspect_columns(when=TIMES.strftime(date_format), level=WAVE)
    assert (schema.start, schema.end, schema.step) == (TIMES[0], TIMES[-1], HOUR)


@pytest.mark.parametrize(
    "columns",
    [
        {"TIMESTAMP_START": TIMES.strftime("%Y%m%d%H%M").astype(int)},
        {"MESS_DATUM": TIMES.strftime("%Y%m%d%H").astype(int)},
        {"timestamp": TIMES.as_unit("ms").astype(int)},
        {"time": 45342 + np.arange(400) / 24},
        {"Year": TIMES.year, "DoY": TIMES.day_of_year, "Hour": TIMES.hour},
        {"Year": TIMES.year, "DOY": TIMES.day_of_year, "MST": 100 * TIMES.hour},
        {"day": TIMES.strftime("%d.%m.%y"), "clock": TIMES.strftime("%H:%M")},
        {"date": TIMES.normalize(), "hr": TIMES.hour},
        {"date": (TIMES - HOUR).strftime("%Y%m%d").astype(int), "hour": (TIMES - HOUR).hour + 1},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_times_in_numbers_and_several_columns(columns):
    schema = inspect_columns(**columns, level=WAVE)
    assert schema.time_columns == list(columns)
    assert (schema.start, schema.end, schema.step) == (TIMES[0], TIMES[-1], HOUR)


@pytest.mark.parametrize(
    "columns",
    [
        {"T": WAVE},
        {"day": TIMES.day[::-1] % 7 + 1},
        {"day": np.arange(400) % 30 + 1},
        {"meter": 20_100_101 + 7 * np.arange(400)},
        {"time_to_peak": np.random.default_rng(0).integers(1, 50, 400)},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_other_numbers_are_not_times(columns):
    schema = inspect_columns(**columns, level=WAVE)
    assert schema.time_columns == [] and schema.series_count == 1


def test_daily_minimum_and_hours_of_sun_are_measurements():
    days = make_times(60, "D")
    counts = np.random.default_rng(0).integers(0, 12, 60)
    schema = inspect_columns(
        year=days.year, month=days.month, day=days.day, min=counts, hours=counts, mm=counts + 1
    )
    assert schema.measurement_columns == ["min", "hours", "mm"]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "America/Denver"])
@pytest.mark.parametrize("step", ["h", "15min"])
def test_daylight_saving_is_not_a_gap_or_a_duplicate(zone, step):
    instants = pd.date_range("2023-03-01", "2023-11-20", freq=step, tz=zone)
    level = np.arange(len(instants)) / 4
    repeated = np.flatnonzero(instants.tz_localize(None).duplicated())
    frame = pd.DataFrame({"time": instants.tz_localize(None), "level": level})
    frame.loc[repeated, "level"] = np.nan
    for options in ({}, {"timezone": zone}):
        schema = inspect(frame, **options)
        assert schema.timezone and schema.absent_row_count == 0
    rows = slice(repeated[0] - 50, repeated[0] + 50)
    np.testing.assert_allclose(
        autoprior.fill(frame[rows], recipe=SMOOTHNESS_RECIPE).level, level[rows], atol=0.01
    )


def test_outages_in_standard_time_do_not_imply_a_timezone():
    times = pd.date_range("2023-03-01", "2023-11-20", freq="h")
    frame = pd.DataFrame({"level": make_wave(len(times))}, times)
    schema = inspect(frame.drop(pd.to_datetime(["2023-03-26 02:00", "2023-06-04 02:00"])))
    assert schema.timezone is None and schema.absent_row_count == 2
    with pytest.raises(InputError, match="2023-03-26 02:00:00 does not exist in timezone"):
        inspect(frame, timezone="Europe/Berlin")


def test_typical_year_is_one_series_but_separate_campaigns_are_not_joined():
    days = pd.date_range("2001-01-01", "2001-12-31")
    years = np.array([2012, 2008, 2015, 2015, 1999, 2003, 2004, 2020, 2007, 2007, 2011, 2001])
    schema = inspect_columns(
        year=years[days.month - 1], month=days.month, day=days.day, level=make_wave(365)
    )
    assert schema.absent_row_count == 0 and schema.end - schema.start == timedelta(364)
    summers = [pd.date_range(f"{year}-07-01", periods=31) for year in (2020, 2021, 2022)]
    schema = inspect_columns(date=np.concatenate(summers), level=make_wave(93))
    assert schema.end == datetime(2022, 7, 31)


def test_mistyped_year_is_timed_by_its_neighbours():
    labels = TIMES.strftime("%Y-%m-%d %H:%M").tolist()
    labels[100] = labels[100].replace("2024", "2042")
    schema = inspect_columns(time=labels, level=WAVE)
    assert (schema.end, schema.absent_row_count) == (TIMES[-1], 0)
    assert "Misdated rows, such as 2042" in str(schema)


@pytest.mark.parametrize(
    "times",
    [
        TIMES[1:].insert(0, pd.Timestamp("2000-01-01")),
        TIMES[0] + pd.to_timedelta(np.random.default_rng(0).exponential(60, 400).cumsum(), "s"),
    ],
    ids=["reset", "events"],
)
def test_suspect_clock_gets_no_inserted_rows(times):
    frame = pd.DataFrame({"level": WAVE}, times)
    assert "--insert-rows" not in str(inspect(frame))
    with pytest.raises(InputError, match="requires credible times"):
        autoprior.fill(frame, insert_rows=True)


def test_second_date_format_continues_the_first():
    labels = [*TIMES[:280].strftime("%Y-%m-%d %H:%M"), *TIMES[280:].strftime("%d/%m/%Y %H:%M")]
    schema = inspect_columns(time=labels, level=WAVE)
    assert (schema.row_count, schema.end, schema.absent_row_count) == (400, TIMES[-1], 0)


def test_constant_date_column_does_not_hide_the_times():
    schema = inspect_columns(exported=pd.Timestamp("2025-01-01"), time=TIMES, level=WAVE)
    assert schema.time_columns == ["time"]


# Series


@pytest.mark.parametrize("fraction", [1, 0.6])
def test_long_table_is_grouped_by_its_id_columns_alone(fraction):
    frame = make_long_table().sample(frac=fraction, random_state=0)
    rng = np.random.default_rng(0)
    frame = frame.assign(
        sky=rng.choice(["sun", "fog"], len(frame)), qc=rng.integers(0, 3, len(frame))
    )
    schema = inspect(frame)
    assert (schema.group_columns, schema.series_count) == (["site", "variable"], 6)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("name", ["device", "who"])
def test_unsynchronized_devices_are_grouped(name, is_sorted):
    rng = np.random.default_rng(0)
    parts = [
        pd.DataFrame(
            {
                "time": make_times(100, "5min") + pd.to_timedelta(rng.uniform(0, 200, 100), "s"),
                name: label,
                "glucose": make_wave(100, mean, seed),
            }
        )
        for seed, (label, mean) in enumerate({"a": 50.0, "b": 250.0, "c": 120.0}.items())
    ]
    frame = pd.concat(parts, ignore_index=True)
    assert inspect(frame.sort_values("time") if is_sorted else frame).group_columns == [name]


@pytest.mark.parametrize(
    "labels",
    [
        np.random.default_rng(0).choice(["N", "E", "S", "W"], 400),
        np.where(WAVE > 20, "warm", "cold"),
        np.where(np.arange(400) < 200, "before", "after"),
        TIMES.day_name(),
    ],
    ids=["random", "state", "phase", "weekday"],
)
def test_descriptive_text_does_not_group_one_series(labels):
    level = WAVE + 50 * (labels == "warm")
    assert inspect_columns(time=TIMES, remark=labels, level=level).series_count == 1
    assert inspect_columns(remark=labels, level=level).series_count == 1


@pytest.mark.parametrize(("offset", "series_count"), [(0, 1), (30, 4)])
def test_blocks_on_one_clock_are_series_only_if_the_values_jump(offset, series_count):
    batches = np.arange(400) // 100
    schema = inspect_columns(time=TIMES, batch_id=batches, level=WAVE + offset * batches)
    assert schema.series_count == series_count


def test_panel_with_more_countries_than_years_is_filled_per_country():
    index = pd.MultiIndex.from_product([[f"c{n}" for n in range(60)], range(2010, 2018)])
    scale = np.random.default_rng(0).uniform(1, 100, 60).repeat(8)
    truth = pd.DataFrame({"income": scale * np.tile(np.arange(10, 18), 60)}, index)
    truth = truth.rename_axis(["country", "year"])
    for frame in (truth, truth.reset_index(), truth.reset_index().sort_values("year")):
        schema = inspect(frame)
        assert (schema.time_columns, schema.group_columns) == (["year"], ["country"])
    data = truth.copy()
    data.iloc[11] = np.nan
    np.testing.assert_allclose(autoprior.fill(data, recipe=SMOOTHNESS_RECIPE), truth, rtol=0.01)


def test_dates_without_hours_are_not_grouped_by_a_measurement():
    counts = np.random.default_rng(0).integers(0, 40, 400)
    schema = inspect_columns(date=TIMES.normalize(), cars=counts, level=WAVE)
    assert schema.series_count == 1


def test_unlabelled_recordings_are_split_where_the_clock_restarts():
    schema = inspect_columns(time=np.tile(TIMES[:200], 2), level=WAVE)
    assert schema.series_count == 2


def test_unlabelled_interleaved_series_are_split_by_position():
    frame = make_long_table()[["time", "value"]]
    assert inspect(frame).series_count == 6


def test_rare_spellings_of_a_label_are_one_series():
    frame = make_long_table()
    frame.loc[[6, 12, 18], "site"] = ["East", " east ", "east."]
    assert inspect(frame).series_count == 6
    assert inspect(frame.replace({"west": "EAST"})).series_count == 6


def test_seconds_in_the_range_of_serial_dates_are_plain_numbers():
    assert inspect_columns(time=45000 + np.arange(400) / 10, level=WAVE).step == pytest.approx(0.1)


# Roles and sentinels


def make_logger_table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "time": TIMES,
            "RECORD": 5000 + np.arange(400),
            "operator_id": rng.choice([101.0, 205.0], 400),
            "level_qc": rng.integers(0, 3, 400).astype(float),
            "weekday": TIMES.day_of_week,
            "latitude": 47.3,
            "level": make_wave(400, noise_std=0.5),
            "NO": make_wave(400, 60.0, 1, 2).round(),
            "air_quality": make_wave(400, 9.0, 2, 0.5).round(),
        }
    )


def test_roles_of_a_logger_table():
    schema = inspect(make_logger_table())
    assert list(schema.roles.values()) == [
        *("time", "identifier", "identifier", "flag", "calendar", "constant"),
        *("measurement", "measurement", "measurement"),
    ]


@pytest.mark.parametrize("function", [autoprior.fill, autoprior.denoise])
def test_ids_and_flags_are_never_rewritten(function):
    frame = make_logger_table()
    frame.loc[50:52, ["operator_id", "level_qc", "level"]] = np.nan
    result = function(frame, effort="quick", prior="smoothness", full_output=True)
    pd.testing.assert_frame_equal(result.x.iloc[:, :6], frame.iloc[:, :6])
    assert result.x.level.isna().sum() == (0 if function is autoprior.fill else 3)
    assert result.schema == inspect(frame)


def test_denoise_follows_series_and_time_order():
    times = np.repeat(TIMES[:200], 2)
    truth = np.column_stack([make_wave(200, 10.0, 0, 0), make_wave(200, 90.0, 2, 0)]).ravel()
    noisy = truth + np.random.default_rng(0).normal(0, 0.4, 400)
    frame = pd.DataFrame({"time": times, "site": ["a", "b"] * 200, "level": noisy})
    frame.loc[100:120, "level"] = np.nan
    actual = autoprior.denoise(frame.sample(frac=1, random_state=0), effort="quick").sort_index()
    is_observed = frame.level.notna()
    assert actual.level.notna().equals(is_observed)
    assert compute_rmse(actual.level[is_observed], truth[is_observed]) < 0.2


def test_conventional_sentinel_is_inferred_even_once():
    frame = pd.DataFrame({"level": WAVE, "rain": 0.0}, TIMES)
    frame.iloc[7] = -9999
    assert inspect(frame).sentinels == (-9999,)
    filled = autoprior.fill(frame, recipe=SMOOTHNESS_RECIPE)
    assert filled.iloc[7].tolist() == pytest.approx([WAVE[7], 0], abs=0.2)
    assert inspect(frame, missing=()).sentinels == ()


def test_values_near_a_sentinel_are_data():
    schema = inspect_columns(depth=np.linspace(-9999, -9000, 400), pressure=WAVE.round() + 976)
    assert (schema.sentinels, schema.suspected_sentinel) == ((), None)


@pytest.mark.parametrize("function", [autoprior.fill, autoprior.denoise])
@pytest.mark.parametrize("sentinel", [-999, 9999, -200])
def test_other_undeclared_sentinel_is_refused(function, sentinel):
    rain = np.where(np.arange(400) % 20 == 0, 0.2, 0.0)
    rain[[5, 9]] = sentinel
    with pytest.raises(InputError, match=f"^{sentinel} looks like a missing-value marker"):
        function(pd.DataFrame({"rain": rain}), missing=-1)


# Overrides


def test_overrides_replace_each_inference():
    frame = make_long_table().rename(columns={"time": "stamp"}).assign(qc=1.5, wd=WAVE[:240])
    schema = inspect(frame, time="stamp", by="site", columns="value,wd", column_type="wd=circular")
    assert (schema.group_columns, schema.measurement_columns) == (["site"], ["value", "wd"])
    assert schema.columns[-1].column_type == "circular"
    assert inspect(frame, time=(), by=(), ignore=["qc"]).roles["qc"] == "ignored"
    assert inspect(frame, time=()).start is None


def test_bounds_limit_the_fills():
    data = pd.DataFrame({"level": [1.0, 2, np.nan, 4, 5]})
    for bounds in ({"level": (None, 2.5)}, "level=:2.5"):
        assert autoprior.fill(data, bounds=bounds, recipe=SMOOTHNESS_RECIPE).level[2] <= 2.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "town"}, "by names the column 'town', but the columns are: time, site"),
        ({"time": "site"}, "the time columns site cannot be read as times"),
        ({"columns": "site"}, "'site' does not hold numbers"),
        ({"by": "site", "columns": "site"}, "columns names 'site', which is a group column"),
        ({"timezone": "Mars"}, "timezone must be an IANA name"),
        ({"column_type": "value"}, "column_type must have the form wd=circular"),
        ({"bounds": "value=1"}, "bounds must be LOWER:UPPER"),
    ],
)
def test_invalid_override_names_the_option(options, message):
    with pytest.raises(InputError, match=message):
        inspect(make_long_table(), **options)


@pytest.mark.parametrize("max_gap", ["3h", "180min", timedelta(hours=3), 3, "3"])
def test_max_gap_duration_counts_absent_rows(max_gap):
    frame = pd.DataFrame({"level": WAVE}, TIMES)
    frame.iloc[[10, 11, 12, 50, 51, 52]] = np.nan
    filled = autoprior.fill(frame.drop(TIMES[53]), max_gap=max_gap, recipe=SMOOTHNESS_RECIPE)
    assert np.flatnonzero(filled.level.isna()).tolist() == [50, 51, 52]


# Notations of statistical offices, grid operators and weather services


def test_compact_hours_within_one_month_are_times_under_any_name():
    schema = inspect_columns(zeit=TIMES[:72].strftime("%Y%m%d%H").astype(int), level=WAVE[:72])
    assert (schema.start, schema.step) == (TIMES[0], HOUR)


@pytest.mark.parametrize(
    ("frequency", "date_format"),
    [
        ("Q", "%Y-Q%q"),
        ("Q", "Q%q %Y"),
        ("M", "%YM%m"),
        ("M", "%m/%Y"),
        ("M", "%Y %b"),
        ("h", "%Y%m%d%H:%M"),
    ],
)
def test_inserted_period_has_the_notation_of_its_column(frequency, date_format):
    labels = pd.period_range("1990-01-01", periods=40, freq=frequency).strftime(date_format)
    frame = pd.DataFrame({"period": labels, "level": WAVE[:40]}).drop(index=[17, 18])
    filled = autoprior.fill(frame, insert_rows=True, prior="smoothness", effort="quick")
    assert filled["period"].tolist() == labels.tolist()


def test_settlement_periods_are_half_hours():
    times = pd.date_range("2024-01-01", periods=192, freq="30min")
    periods = np.arange(192) % 48 + 1
    frame = pd.DataFrame({"date": times.normalize(), "period": periods, "load": WAVE[:192]})
    assert inspect(frame).step == HOUR / 2
    filled = autoprior.fill(
        frame.drop(index=[47, 48]), insert_rows=True, prior="smoothness", effort="quick"
    )
    assert filled["period"].tolist() == periods.tolist()


def test_wave_period_is_not_a_time():
    schema = inspect_columns(date=TIMES.normalize(), period=np.round(8 + WAVE % 3), level=WAVE)
    assert "Time: date (" in str(schema) or "Time: date;" in str(schema)


@pytest.mark.parametrize("token", ["..", ":", "No data"])
def test_symbol_for_unavailable_data_is_a_gap(tmp_path, token):
    cells = np.where(np.arange(400) % 10 == 5, token, WAVE.astype(str))
    pd.DataFrame({"time": TIMES, "level": cells}).to_csv(tmp_path / "table.csv", index=False)
    assert "level (40 missing)" in str(inspect(tmp_path / "table.csv"))


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("source_temp", "Measurements, continuous"),
        ("temp_source", "Unchanged, flag"),
        ("QN_9", "Unchanged, flag"),
        ("Phase A current", "Measurements, continuous"),
    ],
)
def test_ambiguous_word_is_read_with_the_quantity_beside_it(name, description):
    amplitude = 110 if "Phase" in name else 10
    values = np.round(150 + amplitude * np.sin(np.arange(400) / 5))
    schema = inspect_columns(time=TIMES, level=WAVE, **{name: values})
    assert any(line.startswith(description) and name in line for line in str(schema).splitlines())


# Wide tables


@pytest.mark.parametrize(
    "names",
    [
        [str(year) for year in range(2000, 2020)],
        pd.date_range("2020-01-22", periods=20).strftime("%m/%d/%y").tolist(),
    ],
)
def test_wide_table_is_filled_along_its_rows(tmp_path, names):
    truth = np.outer([10, 5000, 300], 1.03 ** np.arange(20)).round(3)
    frame = pd.DataFrame(truth, columns=names)
    frame.iloc[0, 5:8] = frame.iloc[1, 12] = np.nan
    frame.insert(0, "country", ["A", "B", "C"])
    frame.insert(1, "latitude", [1.5, np.nan, 3.5])
    frame.to_csv(tmp_path / "wide.csv", index=False)
    options = {"prior": "smoothness", "effort": "quick"}
    autoprior.fill_files(tmp_path / "wide.csv", tmp_path / "out.csv", **options)
    result = autoprior.fill(frame, full_output=True, **options)
    for filled in (pd.read_csv(tmp_path / "out.csv"), result.x):
        np.testing.assert_allclose(filled[names], truth, rtol=0.01)
        assert filled["latitude"].isna().tolist() == [False, True, False]
    assert result.lower[names[6]][0] <= result.x[names[6]][0] <= result.upper[names[6]][0]
    assert inspect(frame, time="").series_count == 1


def test_table_with_times_and_a_column_for_each_year_is_not_wide():
    years = {str(year): WAVE[:365] + year for year in range(2000, 2006)}
    schema = inspect_columns(doy=np.arange(1, 366), region="north", **years)
    assert schema.series_count == 1


# Columns that resemble a time or a label


def test_rising_temperature_with_gaps_is_a_measurement():
    temperature = np.where(np.arange(400) % 50 == 7, np.nan, 20 + 0.05 * np.arange(400))
    assert inspect_columns(T=temperature, level=WAVE).measurement_columns == ["T", "level"]
    assert inspect_columns(t=temperature, level=WAVE).time_columns == ["t"]


def test_weekday_names_do_not_separate_series():
    dates = pd.date_range("2020-01-01", periods=400)
    sales = WAVE + 500 * (dates.day_of_week > 4)
    assert inspect_columns(date=dates, name=dates.day_name(), sales=sales).series_count == 1


def test_year_and_quarter_are_the_time_of_a_panel():
    quarters = pd.period_range("2000Q1", periods=40, freq="Q").repeat(2)
    schema = inspect_columns(
        Year=quarters.year, Quarter=quarters.quarter, code=["AT", "BE"] * 40, level=WAVE[:80]
    )
    assert (schema.end, schema.group_columns) == (datetime(2009, 10, 1), ["code"])
