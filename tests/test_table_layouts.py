"""Headers and footers of instrument exports, inserted rows, and the `inspect` command."""

import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
import xlsxwriter
from PIL import Image
from samples import SMOOTHNESS_RECIPE
from table_samples import format_rows, make_long_table, make_times, make_wave, write_lines

import autoprior
from autoprior import inspect
from autoprior.cli.app import app
from autoprior.interop.sklearn import Imputer
from autoprior.io.tables.epw import EPW_NAMES

TIMES = make_times(72)
RAMP = 10 + np.arange(72) / 2
WAVE = make_wave(72)
ABSENT = [22, 23, 24, 25, 47, 48]


@pytest.fixture
def fill(cli):
    SMOOTHNESS_RECIPE.save("lines.json")
    return lambda *arguments, **options: cli("fill --recipe lines.json", *arguments, **options)


def read_lines(name):
    return Path(name).read_text().splitlines()


# Each layout is its header, its data rows with RAMP in the column "v", and its footer.
LAYOUTS = {
    "start and end": (
        ["# Site: AA-Bcd,,", "TIMESTAMP_START,TIMESTAMP_END,v"],
        [
            f"{time:%Y%m%d%H%M},{time + datetime.timedelta(hours=1):%Y%m%d%H%M},{value}"
            for time, value in zip(TIMES, RAMP, strict=True)
        ],
        [],
    ),
    "format row": (
        ["# Discharge", "agency\tsite_no\tdatetime\tv", "5s\t15s\t20d\t14n"],
        [f"USGS\t00420\t{t:%Y-%m-%d %H:%M}\t{v}" for t, v in zip(TIMES, RAMP, strict=True)],
        [],
    ),
    "legend": (
        ["Latitude: 45.0", "month,year", "1,2018", "2,2007", "3,2009", "time,v,a,b"],
        [f"{t:%Y%m%d:%H%M},{v},{v},{v}" for t, v in zip(TIMES, RAMP, strict=True)],
        ["", "v: level (m)", "", "Copyright, 2001-2025"],
    ),
    "metadata pair": (
        ["Source,Site,Latitude,Longitude,Zone", "MODEL,7,35.2,-100.7,-6", "Year,Month,Day,Hour,v"],
        [f"{t.year},{t.month},{t.day},{t.hour},{v}" for t, v in zip(TIMES, RAMP, strict=True)],
        [],
    ),
    "day of year": (
        ["Year DoY Hour v", "- - - m"],
        [f"{t.year} {t.day_of_year} {t.hour + 1} {v}" for t, v in zip(TIMES, RAMP, strict=True)],
        [],
    ),
    "commented names": (
        ["#YY MM DD hh v", "#yr mo dy hr m"],
        [f"{t:%Y %m %d %H} {v}" for t, v in zip(TIMES, RAMP, strict=True)],
        [],
    ),
    "midnight as 24:00": (
        ["Date,Time,v"],
        [f"{t:%m/%d/%Y},{t.hour + 1:02}:00,{v}" for t, v in zip(TIMES, RAMP, strict=True)],
        [],
    ),
    "intervals": (
        ["period,v"],
        [
            f"{time:%d.%m.%Y %H:%M} - {time + datetime.timedelta(hours=1):%d.%m.%Y %H:%M},{value}"
            for time, value in zip(TIMES, RAMP, strict=True)
        ],
        ["Total,2000.0"],
    ),
    "zone name": (
        ["time,v"],
        [f"{t:%Y-%m-%d %H:%M} UTC,{v}" for t, v in zip(TIMES, RAMP, strict=True)],
        [],
    ),
    "no year": (
        ["Month,Day,Hour,v"],
        [f"{t.month},{t.day},{t.hour},{v}" for t, v in zip(TIMES, RAMP, strict=True)],
        ["Mean,,,27.75"],
    ),
    "title and 12 hours": (
        ['"Plot Title: Pond"', '"Date Time, GMT-07:00","v"'],
        [f"{t:%m/%d/%y %I:%M:%S %p},{v}" for t, v in zip(TIMES, RAMP, strict=True)],
        [],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_absent_rows_are_restored_exactly(fill, name):
    header, rows, footer = LAYOUTS[name]
    path = write_lines("in.csv", header, np.delete(rows, ABSENT), footer)
    schema = inspect(path)
    assert schema.measurement_columns[0] == "v"
    assert schema.header_row_count == len(header)
    assert schema.footer_row_count == len(list(filter(None, footer)))
    assert "inserted: 6" in fill("in.csv -o out.csv --insert-rows")
    assert read_lines("out.csv") == [*header, *rows, *footer]


def test_numbers_in_the_header_are_names(cli):
    path = write_lines("in.csv", format_rows({"time": TIMES, "7001": WAVE, "7002": RAMP}))
    assert inspect(path).measurement_columns == ["7001", "7002"]


def test_repeated_header_of_a_second_site_is_not_data(fill):
    header, rows, _ = LAYOUTS["format row"]
    second_rows = [row.replace("00420", "00421") for row in rows]
    schema = inspect(write_lines("in.rdb", header, rows, header, second_rows))
    assert (schema.row_count, schema.group_columns) == (144, ["site_no"])


def test_epw_sentinels_are_specific_to_each_field(fill):
    columns = dict.fromkeys(EPW_NAMES, 0) | {"minute": 60, "source_flags": "A7?9"}
    columns |= {"year": 1999, "month": 2, "day": TIMES.day, "hour": TIMES.hour + 1}
    columns |= {"dry_bulb": RAMP, "relative_humidity": 99, "visibility": 9999}
    header = [
        "LOCATION,TOWN,-,XXX,Test,0,50.0,5.0,1.0,10",
        "DATA PERIODS,1,1,Data,Friday,2/20,2/22",
    ]
    expected = [*header, *format_rows(columns, header=False)]
    columns["dry_bulb"] = np.where(np.arange(72) == 23, 99.9, RAMP)
    write_lines("in.epw", header, format_rows(columns, header=False))
    assert "dry_bulb: 1 filled" in fill("in.epw -o out.epw")
    assert read_lines("out.epw") == expected


def test_entity_of_text_states_is_passed_through(fill):
    states = [*map(str, RAMP), *["on", "off"] * 12]
    times = [*TIMES, *(TIMES[:24] + datetime.timedelta(minutes=7))]
    columns = {"entity_id": ["level"] * 72 + ["pump"] * 24, "state": states, "changed": times}
    expected = format_rows(columns)
    states[30] = "unavailable"
    write_lines("in.csv", format_rows(columns))
    fill("in.csv -o out.csv")
    assert read_lines("out.csv") == expected


def test_rows_inserted_across_daylight_saving_have_local_times(fill):
    instants = pd.date_range("2023-10-28", periods=72, freq="h", tz="Europe/Berlin")
    lines = format_rows({"time": instants.tz_localize(None), "v": RAMP})
    write_lines("in.csv", lines[:25], lines[31:])
    fill("in.csv -o out.csv --insert-rows --timezone Europe/Berlin")
    assert read_lines("out.csv") == lines


def make_ramp_table():
    """Return a long table whose series are linear, and a copy without some rows."""
    truth = make_long_table(12)
    truth["value"] = truth.index % 6 * 100 + truth.index // 6 / 2
    truth["hour"] = truth.time.dt.hour.astype(int)
    return truth, truth.drop([13, 19, 30, 31, 32, 33, 34, 35]).reset_index(drop=True)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_rows_are_inserted_in_every_file_format(fill, suffix):
    truth, data = make_ramp_table()
    method = suffix.replace("xlsx", "excel")
    options = {"engine": "openpyxl"} if suffix == "xlsx" else {}
    getattr(data, f"to_{method}")(f"in.{suffix}", index=False)
    fill(f"in.{suffix} -o out.{suffix} --insert-rows")
    actual = getattr(pd, f"read_{method}")(f"out.{suffix}", **options)
    actual["time"] = pd.to_datetime(actual.time)
    pd.testing.assert_frame_equal(actual, truth, atol=1e-3)


def test_inserted_sheet_rows_move_formulas_and_names(fill):
    with xlsxwriter.Workbook("in.xlsx") as workbook:
        sheet = workbook.add_worksheet("Data")
        date_format = workbook.add_format({"num_format": "yyyy-mm-dd"})
        sheet.write_row(0, 0, ["date", "v", "twice"])
        for row, day in enumerate([1, 2, 3, 6, 7], 1):
            sheet.write_datetime(row, 0, datetime.date(2024, 1, day), date_format)
            sheet.write(row, 1, day)
            sheet.write_formula(row, 2, f"=2*B{row + 1}", None, 2 * day)
        workbook.add_worksheet("Summary").write_formula("A1", "=SUM(Data!B2:B6)+B6")
        workbook.define_name("last", "=Data!$B$6")
    fill("in.xlsx -o out.xlsx --insert-rows")
    workbook = openpyxl.load_workbook("out.xlsx")
    rows = list(workbook["Data"].values)[1:]
    assert [row[:2] for row in rows] == [(datetime.datetime(2024, 1, n), n) for n in range(1, 8)]
    assert [row[2] for row in rows[2:6]] == ["=2*B4", None, None, "=2*B7"]
    assert workbook["Summary"]["A1"].value == "=SUM(Data!B2:B8)+B6"
    assert workbook.defined_names["last"].value == "Data!$B$8"


CONVERSIONS = {
    "columns": lambda frame: frame,
    "multi-index": lambda frame: frame.set_index(["site", "variable", "time"]),
    "zoned": lambda frame: frame.assign(time=frame.time.dt.tz_localize("Asia/Tokyo")),
    "periods": lambda frame: frame.assign(time=frame.time.dt.to_period("h")),
    "categories": lambda frame: frame.astype({"site": "category", "time": str}),
    "polars": lambda frame: pl.DataFrame(frame).cast({"site": pl.Enum(["east", "west"])}),
    "arrow": lambda frame: pa.Table.from_pandas(frame),
    "batch": lambda frame: pa.RecordBatch.from_pandas(frame),
}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_table_keeps_its_type_and_gains_absent_rows(name):
    truth, data = make_ramp_table()
    data.loc[40, "value"] = np.nan
    actual = autoprior.fill(CONVERSIONS[name](data), insert_rows=True, recipe=SMOOTHNESS_RECIPE)
    expected = CONVERSIONS[name](truth)
    assert type(actual) is type(expected)
    if not isinstance(actual, pd.DataFrame):
        assert actual.schema == expected.schema
        actual, expected = actual.to_pandas(), expected.to_pandas()
    pd.testing.assert_frame_equal(actual, expected, atol=1e-3)


def test_series_and_dataset_gain_absent_rows():
    truth = pd.Series(RAMP, TIMES.rename("time"), name="v")
    data = truth.drop(TIMES[ABSENT])
    actual = autoprior.fill(data, insert_rows=True, recipe=SMOOTHNESS_RECIPE)
    pd.testing.assert_series_equal(actual, truth, check_freq=False, atol=1e-3)
    actual = autoprior.fill(data.to_frame().to_xarray(), insert_rows=True, recipe=SMOOTHNESS_RECIPE)
    xr.testing.assert_allclose(actual, truth.to_frame().to_xarray(), atol=1e-3)


@pytest.mark.parametrize("convert", [pl.Series, pa.array])
def test_single_column_keeps_its_type(convert):
    actual = autoprior.fill(convert([1, None, 3]), recipe=SMOOTHNESS_RECIPE)
    assert actual.equals(convert([1, 2, 3]))


def test_polars_result_has_polars_intervals():
    frame = pl.DataFrame({"time": TIMES, "v": np.where(RAMP == 20, np.nan, WAVE)})
    result = autoprior.fill(frame, effort="quick", prior="smoothness", full_output=True)
    assert result.lower["v"][20] < result.x["v"][20] < result.upper["v"][20]


def test_imputer_takes_times_and_series_from_the_index():
    truth, _ = make_ramp_table()
    truth = truth.set_index(["site", "variable", "time"])[["value"]].sample(frac=1, random_state=0)
    data = truth.mask(truth.value == 302.5).astype("Float64")
    imputer = Imputer(missing_values=pd.NA, prior="smoothness", effort="quick").fit(data)
    assert imputer.schema_.group_columns == ["site", "variable"]
    np.testing.assert_allclose(imputer.transform(data), truth, atol=0.1)


def test_intervals_have_times_and_ids_under_a_recipe(fill):
    frame = make_long_table()
    frame.loc[60, "value"] = np.nan
    frame.to_csv("in.csv", index=False)
    messages = fill("in.csv -o out.csv --intervals bands.csv --by site,variable --max-gap 2h")
    assert "Series: 6, by site, variable" in messages
    bands = pd.read_csv("bands.csv")
    assert bands.iloc[:, 1:4].equals(pd.read_csv("in.csv").iloc[:, :3])
    assert bands.value_low[60] < pd.read_csv("out.csv").value[60] < bands.value_high[60]


def test_inspect_describes_each_kind_of_file(cli, capsys):
    make_long_table().to_csv("table.csv", index=False)
    Image.fromarray(np.full((8, 9, 3), 7, np.uint8)).save("image.png")
    np.save("series.npy", np.where(RAMP == 20, np.nan, WAVE))
    np.save("scan.npy", np.fft.fftshift(np.fft.fft2(np.hanning(32) * np.hanning(32)[:, None])))
    expected = {
        "table.csv": "2024-02-20 00:00:00 to 2024-02-21 15:00:00; step 1 h",
        "image.png": "height: 8; width: 9; channels: 3",
        "series.npy": "column 1 (1 missing)",
        "scan.npy": "coils: 1; grid: 32 by 32",
    }
    for name, line in expected.items():
        app(["inspect", name], standalone_mode=False)
        assert line in capsys.readouterr().out
    assert "by applies only to tables" in cli("inspect image.png --by site", fails=True)
