"""Excel, Parquet, MATLAB and WAV files, inserted rows, and the limits on size."""

import datetime
import io
import struct
import subprocess
import zipfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from samples import SMOOTHNESS_RECIPE

from autoprior.io.signals import SUFFIXES, read_source
from autoprior.io.tables.formulas import format_column_letters, parse_column_letters
from autoprior.io.tables.reading import Dialect

FRAME = pd.DataFrame(
    {
        "time": pd.Timestamp("2024-03-01 22:00") + pd.to_timedelta([0, 1, 2, 5, 6, 7], "h"),
        "level": [1.5, 2.5, np.nan, 6.5, 7.5, 8.5],
        "count": pd.array([10, None, 30, 60, 70, 80], "Int64"),
        "note": ["=1+1", "a", "b", "007x", "d", "e"],
    }
)
FILLED = FRAME.fillna({"level": 3.5, "count": 20})
read_excel = partial(pd.read_excel, engine="openpyxl")
READERS = {"csv": pd.read_csv, "xlsx": read_excel, "parquet": pd.read_parquet}


@pytest.fixture
def fill(cli):
    SMOOTHNESS_RECIPE.save("lines.json")
    return lambda *arguments, **options: cli("fill --recipe lines.json", *arguments, **options)


def save_frame(frame, name):
    if name.endswith("xlsx"):
        options = {"options": {"strings_to_formulas": False}}
        return frame.to_excel(name, index=False, engine="xlsxwriter", engine_kwargs=options)
    return getattr(frame, f"to_{name.split('.')[1]}")(name, index=False)


@pytest.mark.parametrize("target", READERS)
@pytest.mark.parametrize("source", READERS)
def test_conversion_between_table_formats(fill, source, target):
    save_frame(FRAME, f"in.{source}")
    fill(f"in.{source} -o out.{target}")
    actual = READERS[target](f"out.{target}")
    assert np.allclose(
        actual[["level", "count"]].astype(float), FILLED[["level", "count"]].astype(float)
    )
    assert (pd.to_datetime(actual.time, format="ISO8601") == FRAME.time).all()
    prefix = "'" if target == "csv" != source else ""
    assert actual.note.tolist() == [f"{prefix}=1+1", *FRAME.note[1:]]


def test_workbook_keeps_charts_formulas_and_other_sheets(fill):
    with xlsxwriter.Workbook("in.xlsx") as workbook:
        workbook.add_worksheet("About").write("A1", "Made by the logger")
        sheet, bold = workbook.add_worksheet("Data"), workbook.add_format({"bold": True})
        sheet.write("B1", "Station 4")
        sheet.write_row("B3", ["a", "b", "twice"])
        for row in (0, 1, 2, 4, 5):
            sheet.write_row(row + 3, 1, [row, row + 0.5])
            sheet.write_formula(row + 3, 3, f"=2*B{row + 4}", None, 2 * row)
        sheet.write_blank("C5", None, bold)
        sheet.write_formula("B6", "=NA()", None, "#N/A")
        chart = workbook.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$B$4:$B$9"})
        sheet.insert_chart("F2", chart)
    fill("in.xlsx -o out.xlsx")
    actual = openpyxl.load_workbook("out.xlsx", data_only=True)["Data"]
    expected = [[n, n + 0.5, 2 * n] for n in range(6)]
    expected[2][2] = None  # This formula's cached value predates the fill of B6.
    assert [list(row[1:]) for row in actual.values][3:] == expected
    assert actual["C5"].font.bold
    assert openpyxl.load_workbook("out.xlsx")["Data"]["D5"].value == "=2*B5"
    with zipfile.ZipFile("in.xlsx") as old, zipfile.ZipFile("out.xlsx") as new:
        for name in ("xl/charts/chart1.xml", "xl/worksheets/sheet1.xml", "xl/styles.xml"):
            assert old.read(name) == new.read(name)


def test_sheet_with_oversized_used_range_is_refused(fill):
    with xlsxwriter.Workbook("in.xlsx") as workbook:
        workbook.add_worksheet().write("XFD1048576", 1)
    assert "limit" in fill("in.xlsx -o out.xlsx", fails=True)


def test_two_numeric_sheets_require_sheet_option(fill):
    with pd.ExcelWriter("in.xlsx") as workbook:
        for name in ("north", "south"):
            FRAME.iloc[:, :3].to_excel(workbook, sheet_name=name, index=False)
    assert "north, south; say which with --sheet" in fill("in.xlsx -o out.xlsx", fails=True)
    fill("in.xlsx -o out.xlsx --sheet south")
    sheets = read_excel("out.xlsx", None)
    assert [sheet.level.isna().sum() for sheet in sheets.values()] == [1, 0]


def test_parquet_keeps_schema_index_and_large_integers(fill):
    frame = FRAME.astype({"level": "float32", "note": "category"}).assign(big=2**60 + np.arange(6))
    frame.time = frame.time.dt.tz_localize("Europe/Rome")
    frame.set_axis([9, 3, 4, 1, 7, 5]).fillna({"level": -999.9}).to_parquet(
        "in.pq", compression="zstd"
    )
    fill("in.pq -o out.pq --missing -999.9")
    old, new = pq.read_table("in.pq"), pq.read_table("out.pq")
    assert new.schema.equals(old.schema, check_metadata=True)
    assert new.drop(["level", "count"]).equals(old.drop(["level", "count"]))
    assert new["level"].to_pylist() == FILLED.level.tolist()
    assert pq.read_metadata("out.pq").row_group(0).column(0).compression == "ZSTD"


@given(
    arrays(float, st.tuples(st.integers(5, 9), st.integers(1, 4)), elements=st.floats(-1e9, 1e9)),
    st.sampled_from(["xlsx", "parquet", "mat", "npy"]),
)
def test_series_round_trips_through_each_format(tmp_path_factory, values, suffix):
    np.save(path := tmp_path_factory.getbasetemp() / "round.npy", values)
    target = path.with_name(f"trip.{suffix}")
    target.write_bytes(read_source(path, "series").encode(target, [values]))
    source = read_source(target, "series")
    assert np.allclose(source.frames[0], values, rtol=1e-14, atol=1e-300)
    target.write_bytes(source.encode(target, [source.frames[0][::-1]]))
    assert np.allclose(
        read_source(target, "series").frames[0], values[::-1], rtol=1e-5, atol=1e-300
    )


@given(st.integers(0, 2**14 - 1))
def test_column_letters_match_openpyxl(column):
    letters = openpyxl.utils.get_column_letter(column + 1)
    assert format_column_letters(column) == letters
    assert parse_column_letters(f"{letters}12") == column


@pytest.mark.parametrize(
    ("header", "row_format", "step"),
    [
        ("time,v", "%Y-%m-%dT%H:%M:%SZ,{}", "1h"),
        ("time,v", "%Y-%m-%d %H:%M+01:00,{}", "15min"),
        ("date;time;v", "%d/%m/%Y;%H.%M.%S;{}", "6h"),
        ("when\tv", "%m/%d/%Y %I:%M %p\t{}", "6h"),
        ("year,month,day,v", "%Y,%m,%d,{}", "1D"),
        ("month,v", "%Y-%m,{}", "1MS"),
        ("day,v", "%Y-%m-%d,{}", "1ME"),
        ("date,v", "%Y%m%d,{}", "1D"),
        ("clock v", "%H:%M:%S {}", "30s"),
        ("t,v", "%j,{}", "2D"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_inserted_rows_use_the_time_format_of_the_file(fill, header, row_format, step, order):
    times = pd.date_range(datetime.datetime(2023, 4, 29), periods=24, freq=step)
    rows = [time.strftime(row_format).format(10 + index) for index, time in enumerate(times)][
        ::order
    ]
    Path("in.csv").write_bytes("\r\n".join([header, *rows[:7], *rows[10:], ""]).encode())
    assert "skip 3 rows" in fill("in.csv -o out.csv")
    fill("in.csv -o out.csv --insert-rows")
    assert Path("out.csv").read_bytes().decode() == "\r\n".join([header, *rows, ""])


def test_inserted_rows_have_their_group_label(fill):
    rows = [f"2024-01-{day:02},{site},{day}" for site in "AB" for day in range(1, 13)]
    Path("in.csv").write_text("\n".join(["date,site,v", *rows[:16], *rows[17:]]))
    fill("in.csv -o out.csv --insert-rows")
    assert Path("out.csv").read_text().split()[1:] == rows


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "mat", "wav"])
def test_corrupt_file_error_names_the_file(fill, suffix):
    Path(f"in.{suffix}").write_bytes(b"not what it seems" * 20)
    assert f"in.{suffix} cannot be read" in fill(f"in.{suffix} -o out.npy", fails=True)


def test_real_files_open_and_workbook_matches_csv(shared):
    paths = [p for part in ("series", "images") for p in (shared / "data" / part).iterdir()]
    actual = {
        p.name: read_source(p, None, Dialect(["-200"])) for p in paths if p.suffix in SUFFIXES
    }
    text, workbook = (actual[f"AirQualityUCI.{suffix}"].table for suffix in ("csv", "xlsx"))
    assert text.names == workbook.names and np.array_equal(
        text.structure.times, workbook.structure.times
    )
    assert np.array_equal(text.gaps, workbook.gaps)
    assert np.nanmax(np.abs(text.values - workbook.values)) <= 0.51  # The CSV is rounded.
    assert actual["a103l.mat"].frames[0].shape == (82500, 3)
    assert actual["7_jackson_0.wav"].frames[0].shape == (3457, 1)


def test_oversized_input_is_refused_before_allocation(tmp_path, python):
    def write_sparse_file(name, start, size):
        (tmp_path / name).write_bytes(start)
        subprocess.run(["truncate", "-s", str(size), tmp_path / name], check=True)

    count, header = 2**29, io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "u1", "fortran_order": False, "shape": (count,)}
    )
    write_sparse_file("a.npy", header.getvalue(), count + 128)
    write_sparse_file("a.csv", b"a,b\n", 4 * count)
    wave = struct.pack(
        "<4sI8sIHHIIHH4sI",
        b"RIFF",
        count + 36,
        b"WAVEfmt ",
        16,
        1,
        1,
        8000,
        8000,
        1,
        8,
        b"data",
        count,
    )
    write_sparse_file("a.wav", wave, count + 44)
    write_sparse_file("a.mat", struct.pack("<5I2s", 0, count, 2, 0, 2, b"x"), 16 * count + 22)
    tifffile.imwrite(tmp_path / "a.tif", shape=(2**15, 2**15), dtype="u1")
    chunk = b"IHDR" + struct.pack(">IIBBBBB", 2**15, 2**15, 8, 0, 0, 0, 0)
    start = b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "a.png").write_bytes(start + b"\0\0\0\0IDAT")
    pq.write_table(pa.table({str(n): pa.nulls(2**20 + 1) for n in range(256)}), tmp_path / "a.pq")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "")
        archive.filelist[0].file_size = 2 * count
    code = """
import pathlib, resource
from autoprior import InputError
from autoprior.io.signals import read_source
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**29, 3 * 2**29))
for path in pathlib.Path().iterdir():
    try:
        read_source(path)
    except InputError as error:
        print(error)
print(pathlib.Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])
"""
    *messages, peak = python(code, cwd=tmp_path).stdout.splitlines()
    assert ["limit" in message for message in messages] == [True] * 8 and int(peak) < 400_000


@pytest.mark.parametrize("job", ["fill", "inpaint"])
def test_large_input_has_bounded_peak_memory(python, tmp_path, job):
    shape = (10**6, 2) if job == "fill" else (3000, 4000)
    ramp = np.linspace(0, 1, shape[0], dtype=np.float32)[:, None] * np.ones(shape[1], np.float32)
    ramp[1000:1003, :50] = np.nan
    np.save(tmp_path / "in.npy", ramp)
    code = f"""
import numpy, pathlib, autoprior
x = autoprior.{job}(numpy.load('in.npy'), prior='smoothness', effort='quick')
print(x[1001, 0] * (len(x) - 1))
print(pathlib.Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])
"""
    value, peak = map(float, python(code, cwd=tmp_path).stdout.split())
    assert value == pytest.approx(1001, abs=0.1) and peak < 1_500_000
