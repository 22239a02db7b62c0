"""What a column's name suggests. Callers confirm each suggestion by the column's values."""

import re
from collections.abc import Sequence
from itertools import pairwise

from .cells import normalize_cell


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


COMPONENT_NAMES = {
    "year": ("year", "yr", "yyyy", "yy"),
    "month": ("month", "mon", "mo", "mm", "mnth"),
    "day": ("day", "dy", "dd", "dayofmonth"),
    "day of year": ("doy", "dayofyear", "yday", "jday", "julianday", "julian", "jd"),
    "hour": (
        "hour",
        "hr",
        "hh",
        "hourofday",
        "hourending",
        "hhmm",
        "hourminute",
        "stunde",
        "heure",
        "hora",
    ),
    "minute": ("minute", "min", "mn", "mi"),
    "second": ("second", "sec", "ss"),
    "weekday": ("weekday", "dayofweek", "dow", "wday"),
    "week": ("week", "weekofyear"),
    "quarter": ("quarter", "qtr"),
}
MIN_TIME_COLUMN_COUNT = 5
"""A wide table has at least this many columns that are named by a time."""
_TIME_WORDS = _split_words("t time timestamp date datetime epoch unix elapsed seconds year day ts")
_DATE_WORDS = _split_words("time timestamp date datetime epoch unix ts stamp")
_IDENTIFIER_WORDS = _split_words("id uid uuid serial zip zipcode postcode")
_ENTITY_WORDS = _split_words(
    "station site sensor device logger entity subject patient participant plot location"
    " country city variable parameter element channel series symbol ticker trial run unit well"
    " turbine geo region"
)
_COUNTER_WORDS = _split_words("no nr number num record recno index idx row unnamed seq")
_FLAG_WORDS = _split_words("qc qa qaqc qf qn flag flags flg qflag quality valid cd source")
_QUALITY_SUBJECTS = _split_words("air water sleep signal link")
"""The quality of these is a measurement."""
_QUANTITY_WORDS = _split_words(
    "temp temperature pressure flow level speed power energy current voltage load count"
    " radiation irradiance kw kwh watts amps volts"
)


def split_name(name: str) -> list[str]:
    """Return the lowercase words of `name`, without a unit in brackets: "siteId (x)" has two."""
    name = re.sub(r"(?<=.)[(\[].*", "", normalize_cell(name))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def find_component(name: str) -> str | None:
    """Return the key of `COMPONENT_NAMES` that `name` spells, if any."""
    joined = "".join(split_name(name))
    return next((key for key, names in COMPONENT_NAMES.items() if joined in names), None)


def parse_year_name(name: str) -> int | None:
    """Return the year of a name such as "1990" or "1990 [YR1990]", or None."""
    match = re.fullmatch(r"((?:1[789]|20)\d\d)(?: \[YR\1\])?", name.strip())
    return int(match[1]) if match else None


def are_regular_years(names: Sequence[str]) -> bool:
    """Return whether `names` are `MIN_TIME_COLUMN_COUNT` or more evenly spaced years."""
    years = [year for name in names if (year := parse_year_name(name))]
    if not len(years) == len(names) >= MIN_TIME_COLUMN_COUNT:
        return False
    steps = {later - earlier for earlier, later in pairwise(years)}
    return len(steps) == 1 and 0 not in steps


def is_time_name(name: str) -> bool:
    """Return whether `name` starts with a word for a time, as "t (s)" and "TIMESTAMP_END" do."""
    return not _TIME_WORDS.isdisjoint(split_name(name)[:1])


def is_temperature_name(name: str) -> bool:
    """Return whether `name` starts with the symbol "T" or "Ts", as "T (K)" and "Ts_10" do."""
    return bool(re.match(r"Ts?(?![a-zA-Z])", name.strip()))


def is_date_name(name: str) -> bool:
    """Return whether `name` has a word for a date or a timestamp."""
    return not _DATE_WORDS.isdisjoint(split_name(name))


def is_identifier_name(name: str) -> bool:
    """Return whether `name` ends with a word such as "id", or is like "site_no"."""
    words = split_name(name)
    is_numbered_entity = (
        len(words) == 2 and words[0] in _ENTITY_WORDS and words[1] in ("no", "number", "code")
    )
    return is_numbered_entity or not _IDENTIFIER_WORDS.isdisjoint(words[-1:])


def is_entity_name(name: str) -> bool:
    """Return whether `name` is that of something that has its own series, such as "station"."""
    words = [word for word in split_name(name) if word != "name"]
    return is_identifier_name(name) or (len(words) == 1 and words[0] in _ENTITY_WORDS)


def is_counter_name(name: str) -> bool:
    """Return whether `name` is that of a row number, as "RECORD" and "#" are."""
    words = split_name(name)
    return name == "#" or not _COUNTER_WORDS.isdisjoint(words[:1] if len(words) <= 2 else ())


def is_quantity_name(name: str) -> bool:
    """Return whether `name` has a word for a linear quantity, such as "power"."""
    return not _QUANTITY_WORDS.isdisjoint(split_name(name))


def is_flag_name(name: str) -> bool:
    """Return whether `name` has a word for a quality flag."""
    words = set(split_name(name))
    if not words.isdisjoint(_QUALITY_SUBJECTS):
        words.discard("quality")
    if "Cd" in name:  # Cadmium.
        words.discard("cd")
    if not words.isdisjoint(_QUANTITY_WORDS):  # "source_temp", but not "temp_source".
        words -= {"source", "valid"} - set(split_name(name)[-1:])
    return not words.isdisjoint(_FLAG_WORDS)
