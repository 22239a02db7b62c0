"""Text tables: dialects, headers, numbers and times."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import SMOOTHNESS_RECIPE

from autoprior.io.tables.number_format import parse_number
from autoprior.io.tables.reading import Dialect, read_table
from autoprior.tables.time_grid import compute_grid_indices

# Each file has @ for a missing cell, and is paired with the expected text of that cell.
FILES = {
    "plain": ("a,b\n1.0,007\n@,1.50\n3.0,1\n", "2.0"),
    "no header": ("1.0,5\n@,6\n3.0,9", "2.0"),
    "numbered header": ("0,1\n10.0,5\n@,6\n30.0,9\n", "20.0"),
    "one column": ("level\n1.0\n@\n3.0\n\n", "2.0"),
    "one column of decimal commas": ("level\n1,5\n@\n3,5\n", "2,5"),
    "semicolons": ("\ufeffa;b;;\r\n1,5;2;;\r\n@;3;;\r\n2,5;7;;\r\n;;;\r\n", "2,0"),
    "semicolons and no header": ("1,5;2,5\n@;3,5\n2,5;7,5\n", "2,0"),
    "tabs": ("a\tb\r1\t2\r@\t3\r5\t7\r", "3"),
    "spaces after commas": ("b, a\n2, 1.0\n3, @\n7, 3.0\n", "2.0"),
    "quoted text": ('n,a\n"x, ""y""\nz",1.0\n"q,",@\n"",3.0\n', "2.0"),
    "quoted decimal commas": ('a,b\n"1,5",2\n@,3\n"2,5",7\n', '"2,0"'),
    "thousands": ('a,b\n"1,000.5",2\n@,3\n"3,000.5",7\n', "2000.5"),
    "units in cells": ("a,b\n1.0 kg,2\n@,3\n3.0 kg,7\n", "2.0 kg"),
    "title and units": ('Log "A"\nEvery,60\n\na,b,c\nm,s,s\n1.0,2,2\n@,3,3\n3.0,7,7\n', "2.0"),
    "comments": ("# it's \"raw\n#\n1.0,2\n@,3\n3.0,7\n", "2.0"),
    "row names": ('"a","b"\n"1",1.0,2\n"2",@,3\n"3",3.0,7\n', "2.0"),
    "empty rows": ("time,a\n0,1.0\n\n,\n1,@\n2,3.0\nTotal,4.0\n", "2.0"),
    "absent rows": ("t,a\n2024-01-01,0\n2024-01-02,1\n2024-01-03,@\n2024-01-07,6\n", "2"),
    "newest first": ("t,a\n2024-01-07,6\n2024-01-03,@\n2024-01-02,1\n2024-01-01,0\n", "2"),
    "day first": ("t,a\n30/01/2024,0\n31/01/2024,1\n01/02/2024,@\n05/02/2024,6\n", "2"),
    "month first": ("t,a\n1/30/24,0\n1/31/24,1\n2/1/24,@\n2/5/24,6\n", "2"),
    "month names": ("t,a\n30 Jan 2024,0\n31 Jan 2024,1\n1 Feb 2024,@\n5 Feb 2024,6\n", "2"),
    "date and time": (
        "D;T;a\n1.3.2024;22.00.00;0\n1.3.2024;23.00.00;1\n2.3.2024;00.00.00;@\n2.3.2024;04.00.00;6\n",
        "2",
    ),
    "date in parts": ("YEAR,Month,day,a\n2024,1,30,0\n2024,1,31,1\n2024,2,1,@\n2024,2,5,6\n", "2"),
    "offsets": (
        "t,a\n2024-03-31T00:00+01:00,0\n2024-03-31T01:00+01:00,1\n2024-03-31T03:00+02:00,@\n2024-03-31T07:00+02:00,6\n",
        "2",
    ),
    "epoch": ("timestamp,a\n1700000000,0\n1700000060,1\n1700000119,@\n1700000360,6\n", "2"),
    "stations": (
        "t,s,a\n"
        + "".join(
            f"2024-01-0{d},x,{d if d != 3 else '@'}\n2024-01-0{d},y,90\n" for d in range(1, 6)
        ),
        "3",
    ),
}


@pytest.fixture
def fill(cli):
    SMOOTHNESS_RECIPE.save("lines.json")

    def run_fill(text, options="", encoding="utf-8", fails=False):
        Path("in.CSV").write_bytes(text.encode(encoding))
        output = cli("fill in.CSV -o out.csv --recipe lines.json", options, fails=fails)
        return output if fails else Path("out.csv").read_bytes().decode(encoding)

    return run_fill


def test_text_in_numeric_column_is_kept_and_not_counted_as_filled(cli):
    cells = [f"{value:.3f}" for value in np.sin(np.arange(200) / 5)]
    cells[50], cells[100] = "<0.5", "NA"
    Path("in.csv").write_text("\n".join(["level", *cells]))
    assert "Filled 1 of 1 gaps" in cli("fill in.csv -o out.csv --effort quick --intervals b.csv")
    assert Path("out.csv").read_text().split()[51] == "<0.5"
    assert pd.read_csv("b.csv").level_filled.sum() == 1


@pytest.mark.parametrize("blank", ["", "NA", "nan", "#N/A", "---", "\N{EN DASH}", "-200"])
@pytest.mark.parametrize("name", FILES)
def test_fill_changes_only_the_missing_cell(fill, name, blank):
    text, value = FILES[name]
    assert fill(text.replace("@", blank), "--missing -200") == text.replace("@", value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encoding_requires_option_and_is_preserved(fill, encoding):
    text = "größe,b\n1,2\n,3\n3,7\n"
    assert "--encoding" in fill(text, encoding=encoding, fails=True)
    assert fill(text, f"--encoding {encoding}", encoding) == text.replace("\n,", "\n2,")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no column of numbers"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,\n", "line 4 has 3 cells"),
        ('a,b\n1,2\n3,"x\n5,6\n', "line 3 has an unclosed quote"),
        ('a,b\n1,2\n3,"x\n4,y\n5,"z\n6,w\n7,v\n', "line 3 has an unclosed quote"),
        ("a;b\n1,500;2\n;3\n900;4\n", "--decimal"),
        ("a,b\n1,1\n2,2\n3,3\n4,4\nERR,5\n6,6\nERR,7\n8,\n", "line 6: 'ERR' in 'a'"),
    ],
)
def test_invalid_file_error_names_the_cause(fill, text, message):
    assert message in fill(text, fails=True)


def test_quoted_empty_last_row_is_a_gap(fill):
    assert fill('level\n3\n3\n3\n""\n\n# end\n') == "level\n3\n3\n3\n3\n\n# end\n"


def test_text_is_rewritten_across_blocks(fill, monkeypatch):
    for module in ("tokenizer", "delimited"):
        monkeypatch.setattr(f"autoprior.io.tables.{module}.BLOCK_SIZE", 5)
    text = 'a,n\r\n1,"é\r\n#"\r\n@,x\r\n# "\r\n3,y,\r\n7,z\r\n,\r\n,\r\n,\r\n'
    assert fill(text.replace("@", "")) == text.replace("@", "2")


def test_single_text_cell_in_numeric_column_is_unchanged(fill):
    text = "a,b\n1,1\n2,2\n3,3\n<4,4\n@,5\n6,6\n"
    assert fill(text.replace("@", "")) == text.replace("@", "5")


@given(st.floats(-1e12, 1e12), st.sampled_from([",.3f", ".3f", ".8e"]))
def test_numbers_round_trip_with_either_decimal_separator(value, format_spec):
    text = format(value, format_spec)
    expected = float(text.replace(",", ""))
    assert (
        parse_number(text, ".")
        == parse_number(text.translate(str.maketrans(".,", ",.")), ",")
        == expected
    )


def test_air_quality_export_is_filled_without_preprocessing(cli, shared):
    path = shared / "data" / "series" / "AirQualityUCI.csv"
    assert "-200 looks like a missing-value marker" in cli("fill", path, "-o out.csv", fails=True)
    cli("fill", path, "--missing -200 -o out.csv --effort quick")
    before, after = (pd.read_csv(file, sep=";", dtype=str) for file in (path, "out.csv"))
    is_sentinel = before.isin(["-200", "-200,0"])
    assert (
        after.mask(is_sentinel).equals(before.mask(is_sentinel))
        and is_sentinel.sum().sum() == 16_701
    )
    numbers = pd.read_csv("out.csv", sep=";", decimal=",").iloc[:9357, 2:15]
    assert numbers.notna().all().all() and numbers.min().min() > -10


@pytest.mark.parametrize(
    ("name", "rows", "columns", "absent_count"),
    [
        ("ETTh1.csv", 17420, 7, 0),
        ("PRSA_Data_Aotizhongxin_20130301-20170228.csv", 35064, 12, 0),
        ("ambient_temperature_system_failure.csv", 7267, 1, 621),
        ("co2_daily_mlo.csv", 15835, 2, 18891 - 15835),
        ("occupancy_datatraining.txt", 8143, 7, 0),
    ],
)
def test_real_table_shape_and_absent_rows(shared, name, rows, columns, absent_count):
    table = read_table(shared / "data" / "series" / name, Dialect())
    assert table.values.shape == (rows, columns)
    assert np.ptp(compute_grid_indices(table.structure.times, rows)) + 1 - rows == absent_count
