"""The options that override a table's inferred schema."""

import zoneinfo
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypedDict

from ..errors import InputError

type Names = str | Sequence[Hashable]
"""A list of column names, or one string of them with commas between."""
type Limits = tuple[float | None, float | None]

MAX_LISTED_NAMES = 30


class SchemaOptions(TypedDict, total=False):
    """The keywords that override a schema. `autoprior.inspect` documents them."""

    time: Names | None
    by: Names | None
    columns: Names | None
    ignore: Names | None
    timezone: str | None
    column_type: Mapping[Any, str] | str | Sequence[str] | None
    bounds: Mapping[Any, Limits | str] | str | Sequence[str] | None


@dataclass(frozen=True)
class SchemaOverrides:
    """`SchemaOptions` as given. None means inferred. Methods resolve names to column indices."""

    time: Any = None
    by: Any = None
    columns: Any = None
    ignore: Any = None
    timezone: str | None = None
    column_type: Any = None
    bounds: Any = None

    def __post_init__(self) -> None:
        if self.timezone is not None and self.timezone not in zoneinfo.available_timezones():
            raise InputError(
                f"timezone must be an IANA name such as Europe/Berlin, got {self.timezone!r}"
            )

    @classmethod
    def pop_from(cls, options: dict[str, Any]) -> Self:
        """Remove the `SchemaOptions` from `options`, and return them."""
        return cls(**{field.name: options.pop(field.name, None) for field in fields(cls)})

    def list_given(self) -> list[str]:
        """Return the names of the options that are set."""
        return [field.name for field in fields(self) if getattr(self, field.name) is not None]

    def check_unused(self, subject: str) -> None:
        """Raise `InputError` if any option is given, since `subject` is not a table."""
        if given := self.list_given():
            raise InputError(f"{given[0]} applies only to tables, got {subject}")

    def resolve_columns(self, option: str, names: Sequence[str]) -> list[int] | None:
        """Return the indices in `names` of the columns that `option` lists, or None if unset.

        Raises
        ------
        InputError
            If a listed column does not exist.
        """
        value = getattr(self, option)
        if value is None:
            return None
        is_scalar = isinstance(value, str) or not hasattr(value, "__iter__")
        listed: list[Any] = []
        for item in [value] if is_scalar else value:
            is_list = isinstance(item, str) and item not in names
            listed += filter(None, map(str.strip, item.split(","))) if is_list else [item]
        return list(dict.fromkeys(_find_column(option, name, names) for name in listed))

    def resolve_column_types(self, names: Sequence[str]) -> dict[int, str]:
        """Return `column_type` by index in `names`."""
        return self._resolve_assignments("column_type", "wd=circular", names)

    def resolve_bounds(self, names: Sequence[str]) -> dict[int, Limits]:
        """Return `bounds` by index in `names`, as (lower, upper) with None for no limit."""
        assignments = self._resolve_assignments("bounds", "rain=0:", names)
        return {column: _parse_limits(limits) for column, limits in assignments.items()}

    def _resolve_assignments(self, option: str, example: str, names: Sequence[str]) -> dict:
        value = getattr(self, option)
        if value is None:
            return {}
        if isinstance(value, Mapping):
            return {_find_column(option, name, names): item for name, item in value.items()}
        assignments = {}
        for text in map(str, value if isinstance(value, list | tuple) else [value]):
            # A column's name may contain commas.
            for item in [text] if text.rpartition("=")[0] in names else text.split(","):
                name, separator, setting = item.rpartition("=")
                if not separator:
                    raise InputError(f"{option} must have the form {example}, got {item!r}")
                assignments[_find_column(option, name.strip(), names)] = setting.strip()
        return assignments


def _find_column(option: str, name: Any, names: Sequence[str]) -> int:
    """An integer that is no column's name is a position, from 0."""
    if str(name) not in names:
        if isinstance(name, int) and 0 <= name < len(names):
            return name
        listed = ", ".join(names[:MAX_LISTED_NAMES])
        raise InputError(f"{option} names the column {name!r}, but the columns are: {listed}")
    return names.index(str(name))


def _parse_limits(limits: Any) -> Limits:
    try:
        lower, upper = (
            None if limit in (None, "") else float(limit)
            for limit in (limits.split(":") if isinstance(limits, str) else limits)
        )
    except TypeError, ValueError:
        raise InputError(
            f"bounds must be LOWER:UPPER or a pair, of which one may be empty, got {limits!r}"
        ) from None
    return lower, upper
