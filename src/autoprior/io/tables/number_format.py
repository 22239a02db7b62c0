"""Parses numbers in any locale's notation, and formats new ones to match their column."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ...errors import InputError
from ...tables.cells import (
    MISSING_TOKENS,
    TextColumn,
    is_missing_token,
    iterate_chunks,
    normalize_cell,
)

MIN_SIGNIFICANT_DIGITS = 6
"""Minimum precision of a new number in a column that uses exponents."""
_NUMBER_PATTERN = re.compile(
    r"(?P<open>[-+(]?)(?P<currency>[$€£¥] ?)?(?P<sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '\u2019](?=\d{3}(?!\d)))*)(?P<exponent>[eE][-+]?\d+)?"
    r"(?P<close>[-)]?)(?P<unit> ?(?:[%°$€£¥]|[^\W\d_])(?:[^\W\d_]|[/%°][^\W_]*){0,7}\d?)?"
)
_DIGIT_PATTERNS = {
    decimal: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+)(?:[{decimal}]\d*)?"
    )
    for decimal, thousands in {".": ",", ",": "."}.items()
}


def find_decimal_separators(cell: str) -> str:
    """Return the decimal separators with which `cell` is a number: "", ".", "," or ".,"."""
    match = _NUMBER_PATTERN.fullmatch(normalize_cell(cell))
    if not match:
        return ""
    digits = match["digits"]
    return "".join(key for key, pattern in _DIGIT_PATTERNS.items() if pattern.fullmatch(digits))


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal separator."""
    return bool(find_decimal_separators(cell))


def is_numeric_sample(cells: Sequence[str]) -> bool:
    """Return whether most of the `cells` that are not missing are numbers."""
    present = [cell for cell in cells if not is_missing_token(cell)]
    return sum(map(is_number, present)) > len(present) / 2


def parse_number(cell: str, decimal: str) -> float:
    """Return the value of `cell` with the decimal separator `decimal`, or NaN for other text."""
    match = _NUMBER_PATTERN.fullmatch(normalize_cell(cell))
    if not match or not _DIGIT_PATTERNS[decimal].fullmatch(match["digits"]):
        return math.nan
    digits = re.sub(rf"[^\d{decimal}]", "", match["digits"]).replace(decimal, ".")
    magnitude = float(digits + (match["exponent"] or ""))
    is_negative = "-" in (match["open"], match["sign"]) or match["close"] in ("-", ")")
    return -magnitude if is_negative else magnitude


def parse_sentinels(sentinels: Collection[str]) -> list[float]:
    """Return the values of those `sentinels` that are numbers, with either decimal separator."""
    return [
        parse_number(sentinel, separators[0])
        for sentinel in sentinels
        if (separators := find_decimal_separators(sentinel))
    ]


def parse_column(
    column: TextColumn, decimal: str, sentinels: Collection[str] = ()
) -> tuple[ndarray, ndarray]:
    """Parse a column of cells as numbers.

    Parameters
    ----------
    column : TextColumn
        Cells to parse.
    decimal : {".", ","}
        Decimal separator.
    sentinels : collection of str
        Numbers and words that denote a missing value, in addition to `MISSING_TOKENS`.

    Returns
    -------
    values : ndarray of shape (rows,)
        NaN where a cell is missing or is text.
    gaps : ndarray of shape (rows,)
        True where a cell is missing.
    """
    tokens = MISSING_TOKENS | {normalize_cell(sentinel).lower() for sentinel in sentinels}
    plain_pattern = rf"^-?(\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][-+]?\d\d?)?$"
    values = np.empty(len(column))
    gaps = np.zeros(len(column), bool)
    for chunk in iterate_chunks(len(column)):
        cells = pc.utf8_trim_whitespace(column[chunk])
        is_plain = np.asarray(pc.match_substring_regex(cells, plain_pattern))
        plain_cells = pc.replace_substring(cells.filter(is_plain), ",", ".")
        values[chunk][is_plain] = plain_cells.cast(pa.float64())
        if is_plain.all():
            continue
        # Arrow cannot parse the others, so each distinct one is parsed in Python.
        other_cells = cells.filter(~is_plain)
        distinct = pc.unique(other_cells)
        indices = np.asarray(pc.index_in(other_cells, distinct))
        texts = distinct.to_pylist()
        is_token = np.array([normalize_cell(text).lower() in tokens for text in texts])
        parsed = np.array([parse_number(text, decimal) for text in texts])
        values[chunk][~is_plain] = parsed[indices]
        gaps[chunk][~is_plain] = is_token[indices]
    gaps |= np.isin(values, parse_sentinels(sentinels))
    values[gaps | np.isinf(values)] = np.nan
    return values, gaps


@dataclass(frozen=True)
class NumberFormat:
    """The notation of a column's numbers.

    Attributes
    ----------
    decimal : {".", ","}
        Decimal separator.
    precision : int
        Number of digits after the decimal separator.
    uses_exponent : bool
        Whether any cell is in scientific notation.
    currency, unit : str
        Text before and after each number.
    """

    decimal: str
    precision: int
    uses_exponent: bool = False
    currency: str = ""
    unit: str = ""

    @classmethod
    def from_cells(cls, cells: Sequence[str], decimal: str) -> NumberFormat | None:
        """Infer the format of `cells`. Return None if they have different units."""
        matches = [
            match for cell in cells if (match := _NUMBER_PATTERN.fullmatch(normalize_cell(cell)))
        ]
        affixes = {(match["currency"] or "", match["unit"] or "") for match in matches}
        if len({(currency.strip(), unit.strip()) for currency, unit in affixes} - {("", "")}) > 1:
            return None
        fractions = (match["digits"].partition(decimal)[2] for match in matches)
        precision = max(map(len, fractions), default=0)
        uses_exponent = any(match["exponent"] for match in matches)
        return cls(decimal, precision, uses_exponent, *max(affixes, default=("", "")))

    def format_plain(self, value: float) -> str:
        """Return the finite `value` at this precision, with a decimal point and no unit."""
        if self.uses_exponent:
            return f"{value:.{max(self.precision + 1, MIN_SIGNIFICANT_DIGITS)}g}"
        return f"{value:z.{self.precision}f}"

    def format_number(self, value: float) -> str:
        """Return the finite `value` in this notation."""
        return self.currency + self.format_plain(value).replace(".", self.decimal) + self.unit


def choose_decimal_separators(
    votes: Mapping[int, Counter[str]], examples: Mapping[int, Sequence[str]], delimiter: str
) -> dict[int, str]:
    """Choose each column's decimal separator, by the cells that are valid with only one.

    Parameters
    ----------
    votes : mapping of Counter
        By column, the number of sampled cells with each result of `find_decimal_separators`.
    examples : mapping of sequence of str
        By column, sampled numbers.
    delimiter : str
        The file's field delimiter.

    Raises
    ------
    InputError
        If no cell of the table decides how a number such as "1,500" is read.
    """
    table_votes = sum(votes.values(), Counter[str]())
    separators = {}
    for column, column_votes in votes.items():
        counts = column_votes if column_votes["."] or column_votes[","] else table_votes
        if not (counts["."] or counts[","] or delimiter == ","):
            _check_unambiguous(examples[column], delimiter)
        separators[column] = "," if counts[","] > counts["."] else "."
    return separators


def _check_unambiguous(cells: Sequence[str], delimiter: str) -> None:
    has_integers = any(normalize_cell(cell).lstrip("-").isdigit() for cell in cells)
    for cell in cells:
        if "," in cell or ("." in cell and has_integers and delimiter == ";"):
            raise InputError(f"the number {cell!r} is ambiguous; give --decimal . or --decimal ,")
