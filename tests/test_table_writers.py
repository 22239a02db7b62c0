"""Every table writer changes the recovered cells and no others, or refuses by name."""

import csv
import datetime
import decimal
import io
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import SMOOTHNESS_RECIPE

from autoprior import InputError, Recipe, fill_files
from autoprior.io.tables.conversion import export_table
from autoprior.io.tables.formulas import Formula, find_dependents, parse_range
from autoprior.io.tables.reading import Dialect, read_table
from autoprior.io.tables.tokenizer import index_fields

ROW_COUNT = 8
SENTINEL = -999
NEW_VALUE = 77.25
IDENTIFIERS = ["00501", "+999", "8900000000000000037", "12345678901234567890123", "-007"]
NOTES = ["a, b", 'say "x"', "two\nlines", "größe", "<r>&</r>", "x" * 300, "tab\there", "; |"]


@pytest.fixture
def fill(cli):
    SMOOTHNESS_RECIPE.save("lines.json")
    return lambda *arguments, **options: cli("fill --recipe lines.json", *arguments, **options)


def lists_of_rows(elements):
    return st.lists(elements, min_size=ROW_COUNT, max_size=ROW_COUNT)


@st.composite
def tables(draw):
    """Columns by name, and the rows of `level` to recover. Other gaps must stay as they are."""
    measurements = st.floats(-900, 900).map(lambda value: round(value, 2))
    levels = draw(lists_of_rows(measurements | st.sampled_from([None, float(SENTINEL)])))
    levels[0] = levels[-1] = 1.25
    columns = {
        "note": draw(lists_of_rows(st.sampled_from(NOTES))),
        "level": levels,
        "id": draw(lists_of_rows(st.sampled_from(IDENTIFIERS))),
        "empty": [float(SENTINEL)] * ROW_COUNT,
        "exact": draw(lists_of_rows(st.floats(-1e12, 1e12, allow_subnormal=False))),
    }
    return columns, draw(st.sets(st.integers(0, ROW_COUNT - 1)))


def write_input(path, columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    if path.suffix == ".parquet":
        pq.write_table(pa.table(columns), path)
    elif path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)


def read_cells(path):
    """Return the columns by name, through libraries that the product does not read with."""
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    if path.suffix == ".xlsx":
        rows = list(openpyxl.load_workbook(path).active.values)
    else:
        with path.open(encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file))
    columns = {name: list(cells) for name, *cells in zip(*rows, strict=True)}
    for name in ("level", "empty", "exact") if path.suffix == ".csv" else ():
        columns[name] = [float(cell) if cell else None for cell in columns[name]]
    return columns


def encode_recovered(input_path, output_path, rows, **options):
    """Recover `rows` of `level`. All other cells are offered to the writer, but as NaN."""
    table = read_table(input_path, Dialect([str(SENTINEL)], **options))
    values = np.full(table.values.shape, np.nan)
    values[list(rows), table.names.index("level")] = NEW_VALUE
    return table.encode(values, np.ones(values.shape, bool), output_path)


@pytest.mark.parametrize("output_suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("input_suffix", [".csv", ".xlsx", ".parquet"])
@settings(max_examples=12)
@given(table=tables())
def test_writer_changes_only_recovered_cells(tmp_path_factory, input_suffix, output_suffix, table):
    columns, rows = table
    input_path = tmp_path_factory.getbasetemp() / f"input{input_suffix}"
    output_path = input_path.with_name(f"output{output_suffix}")
    write_input(input_path, columns)
    expected = read_cells(input_path)
    for row in rows:
        expected["level"][row] = NEW_VALUE
    output_path.write_bytes(encode_recovered(input_path, output_path, rows))
    assert read_cells(output_path) == expected


@settings(max_examples=60)
@given(
    table=tables(),
    delimiter=st.sampled_from(",;\t|"),
    terminator=st.sampled_from(["\n", "\r\n", "\r"]),
    codec=st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-be"]),
    prefix=st.sampled_from(["\ufeff", '\ufeff# a "comment\n\n']),
    has_final_terminator=st.booleans(),
)
def test_text_writer_preserves_every_other_byte(
    tmp_path_factory, table, delimiter, terminator, codec, prefix, has_final_terminator
):
    def encode_text(columns):
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=delimiter, lineterminator=terminator)
        writer.writerows([list(columns), *zip(*columns.values(), strict=True)])
        text = prefix + buffer.getvalue()
        return (text if has_final_terminator else text.removesuffix(terminator)).encode(codec)

    columns, rows = table
    path = tmp_path_factory.getbasetemp() / "input.csv"
    path.write_bytes(encode_text(columns))
    levels = [NEW_VALUE if row in rows else cell for row, cell in enumerate(columns["level"])]
    encoding = codec.removesuffix("-le").removesuffix("-be")
    actual = encode_recovered(path, path, rows, encoding=encoding)
    assert actual == encode_text(columns | {"level": levels})


@settings(max_examples=200)
@given(text=st.text('a ,"\n\ré', min_size=1, max_size=30))
def test_tokenizer_agrees_with_csv_module(text):
    index = index_fields(text.encode(), ",")
    try:
        expected = list(
            csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True)
        )
    except csv.Error:
        return
    expected = [row or [""] for row in expected]
    rows = np.arange(len(index.field_counts))
    assert index.unclosed_quote is None
    assert [index.get_row(row) for row in rows] == expected
    for column in range(3):
        assert index.get_column(column, rows).to_pylist() == [
            [*row, "", ""][column] for row in expected
        ]


def test_tokenizer_is_independent_of_block_size(monkeypatch):
    monkeypatch.setattr("autoprior.io.tables.tokenizer.BLOCK_SIZE", 1)
    index = index_fields(b'  a   "b \r\n c"  \r\n# x y\r\n1 2', " ")
    assert [index.get_row(row) for row in range(3)] == [["a", "b \r\n c"], [], ["1", "2"]]
    assert index.get_line_numbers(np.arange(3)).tolist() == [1, 3, 4]


def test_fill_keeps_sentinels_in_empty_column_and_long_gaps(fill):
    text = "a b c\n1 -99 1\n@ -99 -99\n3 -99 NA\n7 -99 5\n"
    Path("in.dat").write_text(text.replace("@", "-99"))
    fill("in.dat -o out.dat --missing -99 --max-gap 1")
    assert Path("out.dat").read_text() == text.replace("@", "2")


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_fill_keeps_sentinels_in_long_gaps_of_arrays(fill, dtype):
    np.save("in.npy", np.array([1, -99, 3, -99, -99, 6], dtype))
    fill("in.npy -o out.npy --missing -99 --max-gap 1")
    actual = np.load("out.npy")
    assert actual.dtype == dtype
    assert actual.tolist() == [1, 2, 3, -99, -99, 6]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b,c\n1,1,1\n2\n3,3,3\n5,7,9\n", "a,b,c\n1,1,1\n2,2,2\n3,3,3\n5,7,9\n"),
        ("a b c\n1 NA 1\n2\n3 NA 3\n5 NA 9\n", "a b c\n1 NA 1\n2 NA 2\n3 NA 3\n5 NA 9\n"),
    ],
)
def test_short_row_is_padded_up_to_filled_cell(fill, text, expected):
    Path("in.csv").write_text(text)
    fill("in.csv -o out.csv")
    assert Path("out.csv").read_text() == expected


@pytest.mark.parametrize("suffix", ["npy", "mat"])
def test_array_output_names_dropped_columns(fill, suffix):
    Path("in.csv").write_text("t,a,note,\n2024-01-01,1,x,\n2024-01-02,,y,\n2024-01-03,3,z,\n")
    output = fill(f"in.csv -o out.{suffix}")
    assert "Dropped columns, which are not measurements: t, note." in output
    actual = np.load("out.npy") if suffix == "npy" else scipy.io.loadmat("out.mat")["x"]
    assert actual.ravel().tolist() == [1, 2, 3]


def test_long_text_is_kept_or_refused_by_name(fill):
    note = "x" * 200_000
    Path("in.csv").write_text(f"a,note\n1,{note}\n,b\n3,c\n")
    assert "'note' has a cell of 200,000 characters" in fill("in.csv -o out.xlsx", fails=True)
    fill("in.csv -o out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {"a": [1, 2, 3], "note": [note, "b", "c"]}


def test_conversion_keeps_units_and_duplicate_columns(fill):
    Path("in.csv").write_text("a,a,a.1\n1.0 kg,1,5\n,,5\n3.0 kg,3,5\n")
    assert "became: a.2" in fill("in.csv -o out.parquet")
    expected = {"a": ["1.0 kg", "2.0 kg", "3.0 kg"], "a.2": [1, 2, 3], "a.1": [5, 5, 5]}
    assert pq.read_table("out.parquet").to_pydict() == expected


def test_long_identifiers_are_not_imputed(fill):
    text = "id,a\n8900000000000000001,1\n,@\n8900000000000000007,3\n"
    Path("in.csv").write_text(text.replace("@", ""))
    fill("in.csv -o out.csv")
    assert Path("out.csv").read_text() == text.replace("@", "2")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([2**62 + 1, None]), "4611686018427387905"),
        (pa.array([decimal.Decimal("1234567890.1234567891"), None]), "1234567890.1234567891"),
        (pa.array([0.1, None], pa.float32()), "0.1"),
        (pa.array([datetime.date(1850, 1, 2), None]), "1850-01-02"),
        (pa.array([1, None], pa.timestamp("ns")), "1970-01-01 00:00:00.000000001"),
        (pa.array([datetime.datetime(2024, 1, 2, 3, 4), None]), "2024-01-02 03:04:00"),
        (pa.array(["007", None]).dictionary_encode(), "007"),
        (pa.array([True, None]), "True"),
    ],
)
def test_export_keeps_parquet_values(column, expected):
    table = pa.table({"value": column, "row": [1, 2]})
    assert export_table(table, Path("a.csv")).decode() == f"value,row\n{expected},1\n,2\n"
    sheet = openpyxl.load_workbook(io.BytesIO(export_table(table, Path("a.xlsx")))).active
    assert str(sheet["A2"].value) == expected
    assert sheet["A3"].value is None


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("cell", [[1, 2], b"\xff"])
def test_export_refuses_lists_and_binary_by_name(suffix, cell):
    with pytest.raises(InputError, match="column 'blob' has type"):
        export_table(pa.table({"blob": [cell]}), Path(f"a{suffix}"))


def test_parquet_decimal_column_is_filled_at_its_scale(fill):
    levels = [decimal.Decimal("1.00"), None, None, decimal.Decimal("2.00")]
    pq.write_table(pa.table({"level": levels}), "in.parquet")
    fill("in.parquet -o out.parquet")
    actual = pq.read_table("out.parquet")["level"].to_pylist()
    assert list(map(str, actual)) == ["1.00", "1.33", "1.67", "2.00"]


def test_reading_text_allocates_no_object_per_cell(tmp_path):
    path = tmp_path / "input.csv"
    path.write_text("a,b,c\n" + "12.25,-3.50,100.75\n,1.00,2.00\n" * 100_000)
    read_table(path, Dialect())  # Imports the libraries.
    tracemalloc.start()
    table = read_table(path, Dialect())
    table.encode(np.zeros(table.values.shape), table.gaps, path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * path.stat().st_size


def test_xlsx_export_uses_no_temporary_file(monkeypatch, tmp_path):
    """The only disk write is the atomic one, whose errors are reported without a traceback."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    assert zipfile.is_zipfile(io.BytesIO(export_table(pa.table({"a": [1]}), Path("a.xlsx"))))


# Formulas


def write_formula_workbook(path):
    """Column A has a gap in row 4, which the cached values treat as 0."""
    levels = [10, 20, 0, 40, 50, 60]
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet("Data")
        sheet.write_row(0, 0, ["level", "double", "total", "array", "guarded"])
        for row, level in enumerate(levels, start=2):
            if level:
                sheet.write(f"A{row}", level)
            sheet.write_formula(f"B{row}", f"=2*A{row}", None, 2 * level)
            sheet.write_formula(f"C{row}", f"=SUM(B$2:B{row})", None, 2 * sum(levels[: row - 1]))
            guarded = f'=IF(A{row}="",NA(),A{row})'
            sheet.write_formula(f"E{row}", guarded, None, level or "#N/A")
        sheet.write_array_formula("D2:D7", "{=A2:A7+1}", None, 11)
        summary = workbook.add_worksheet("Summary")
        summary.write_formula("A1", "=Data!C7", None, 360)
        summary.write_formula("B1", "=Data!B2", None, 20)


def replace_in_sheet(path, replacements):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            for old, new in replacements.items() if name.endswith("sheet1.xml") else ():
                assert old.encode() in content
                content = content.replace(old.encode(), new.encode())
            archive.writestr(name, content)


def read_column(workbook, letter):
    return [cell.value for cell in workbook["Data"][letter][1:]]


@pytest.mark.parametrize("is_shared", [False, True])
def test_fill_keeps_formulas_and_drops_only_stale_cached_values(fill, is_shared):
    write_formula_workbook("in.xlsx")
    if is_shared:
        followers = {f"<f>2*A{row}</f>": '<f t="shared" si="0"/>' for row in range(3, 8)}
        leader = {"<f>2*A2</f>": '<f t="shared" si="0" ref="B2:B7">2*A2</f>'}
        replace_in_sheet("in.xlsx", followers | leader)
    assert "no cached value" in fill("in.xlsx -o out.xlsx")
    before, after = map(openpyxl.load_workbook, ("in.xlsx", "out.xlsx"))
    for letter in "BCE":
        assert read_column(after, letter) == read_column(before, letter)
    assert vars(after["Data"]["D2"].value) == vars(before["Data"]["D2"].value)
    cached = openpyxl.load_workbook("out.xlsx", data_only=True)
    assert read_column(cached, "A") == [10, 20, 30, 40, 50, 60]
    assert read_column(cached, "B") == [20, 40, None, 80, 100, 120]
    assert read_column(cached, "C") == [20, 60, None, None, None, None]
    assert read_column(cached, "D") == [None] * 6
    assert list(cached["Summary"].values) == [(None, 20)]
    assert cached.calculation.fullCalcOnLoad


def test_conversion_names_formulas_and_omits_stale_values(fill):
    write_formula_workbook("in.xlsx")
    output = fill("in.xlsx -o out.parquet")
    assert "the formulas in double, total, array, guarded" in output
    assert "the sheets Summary" in output
    assert pq.read_table("out.parquet")["double"].to_pylist() == [20, 40, None, 80, 100, 120]


def test_formula_computed_from_gap_is_not_an_observation(tmp_path):
    write_formula_workbook(tmp_path / "in.xlsx")
    replace_in_sheet(tmp_path / "in.xlsx", {"<f>2*A2</f>": ""})
    table = read_table(tmp_path / "in.xlsx", Dialect())
    assert table.names == ["level", "double"]
    np.testing.assert_array_equal(table.values[:, 1], [20, 40, np.nan, 80, 100, 120])
    assert not table.gaps[:, 1].any()


@pytest.mark.parametrize("command", ["fill", "denoise --noise 1"])
def test_formulas_without_cached_values_are_kept(cli, command):
    SMOOTHNESS_RECIPE.save("lines.json")
    workbook = openpyxl.Workbook()
    workbook.active.title = "Data"
    workbook.active.append(["level", "double"])
    formulas = [f"=2*A{row + 2}" for row in range(40)]
    levels = np.random.default_rng(0).normal(size=40).round(2).tolist()
    for row, formula in enumerate(formulas):
        workbook.active.append([None if (row, command) == (5, "fill") else levels[row], formula])
    workbook.save("in.xlsx")
    cli(command, "in.xlsx -o out.xlsx --recipe lines.json")
    output = openpyxl.load_workbook("out.xlsx")
    assert read_column(output, "B") == formulas
    assert read_column(output, "A") != levels
    assert None not in read_column(output, "A")


@pytest.mark.parametrize(
    ("text", "is_dependent"),
    [
        ("B5*2", True),
        ("SUM($B$1:$B$9)", True),
        ("SUM(A:C)", True),
        ("SUM(5:5)", True),
        ("'It''s'!B5", True),
        ("SUM(levels)", True),
        ("SUM(Table1[level])", True),
        ('INDIRECT("B"&5)', True),
        ("SUM(A1:INDEX(C8:C9,1))", True),
        ("B6*1E+5+LOG10(2)", False),
        ('IF(TRUE,"B5",#N/A)', False),
        ("Other!B5", False),
        ("SUM(C:D,6:7)", False),
    ],
)
def test_formula_dependencies(text, is_dependent):
    formula = Formula(parse_range("It's", "Z99"), text)
    assert bool(find_dependents([formula], "It's", {1: np.array([4])})) == is_dependent


def _write_hourly_workbook(path):
    """Column B has a merged range in rows 10 to 12, and a gap in row 20."""
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = "Log"
    sheet.append(["time", "level"])
    for hour in range(30):
        time = datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=hour)
        sheet.append([time, None if hour == 18 else 0.5 + hour / 4])
    sheet.merge_cells("B10:B12")
    workbook.create_sheet("Other")
    workbook.save(path)


def test_hidden_cells_of_a_merged_range_are_not_gaps(tmp_path):
    _write_hourly_workbook(tmp_path / "in.xlsx")
    assert np.flatnonzero(read_table(tmp_path / "in.xlsx", Dialect()).gaps).tolist() == [18]


def test_excel_timestamps_keep_their_time_at_midnight(tmp_path):
    _write_hourly_workbook(tmp_path / "in.xlsx")
    recipe = Recipe.single("smoothness")
    fill_files(tmp_path / "in.xlsx", tmp_path / "out.csv", sheet="Log", recipe=recipe)
    times = [line.split(",")[0] for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert times[1:3] == ["2024-01-01 00:00:00", "2024-01-01 01:00:00"]
