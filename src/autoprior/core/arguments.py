"""Validates the arguments of public functions. Each `InputError` names the parameter and value."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import InputError
from .typing import Shape


def validate_integer(name: str, value: object, minimum: float = -math.inf) -> int:
    """Return a Python or NumPy integer of at least `minimum` as `int`."""
    if not isinstance(value, Integral):
        raise InputError(f"{name} must be an integer, got {value!r}")
    if int(value) < minimum:
        raise InputError(f"{name} must be >= {minimum}, got {value}")
    return int(value)


def _is_size(value: object, minimum: int) -> bool:
    return isinstance(value, Real) and float(value).is_integer() and float(value) >= minimum


def validate_size(name: str, value: Any, minimum: int = 1) -> int:
    """Return a whole number of at least `minimum`, which may be a float such as 2.0, as `int`."""
    if not _is_size(value, minimum):
        raise InputError(f"{name} must be an integer >= {minimum}, got {value!r}")
    return int(value)


def validate_shape(shape: object, max_ndim: int) -> Shape:
    """Return a sequence of 1 to `max_ndim` sizes as a tuple of `int`."""
    sizes = tuple(shape) if isinstance(shape, Iterable) else ()
    if not 1 <= len(sizes) <= max_ndim or not all(_is_size(size, 1) for size in sizes):
        raise InputError(f"shape must have 1 to {max_ndim} axes of size >= 1, got {shape!r}")
    return tuple(map(int, sizes))


def validate_positive(name: str, value: object) -> float:
    """Return a finite number above zero as `float`."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a finite number > 0, got {value!r}")
    return float(value)


def validate_noise_std(noise: object) -> float:
    """Return a finite, non-negative `noise` as `float`."""
    if not isinstance(noise, Real) or not 0 <= float(noise) < math.inf:
        raise InputError(f"noise must be a finite standard deviation >= 0, got {noise!r}")
    return float(noise)


def validate_path(name: str, value: object) -> Path:
    """Return a string or path-like object as `Path`."""
    if not isinstance(value, str | PathLike):
        raise InputError(f"{name} must be a path, got {type(value).__name__}")
    if "\0" in str(value):
        raise InputError(f"{name} must not contain a null character, got {value!r}")
    return Path(value)


def validate_optional_path(name: str, value: object) -> Path | None:
    """Return `validate_path(name, value)`, or None if `value` is None."""
    return None if value is None else validate_path(name, value)


def check_type(name: str, value: object, expected_type: type) -> None:
    """Raise `InputError` unless `value` is an instance of `expected_type`."""
    if not isinstance(value, expected_type):
        raise InputError(
            f"{name} must be of type {expected_type.__name__}, got {type(value).__name__}"
        )


def check_option_names(names: Iterable[str], accepted_names: Collection[str]) -> None:
    """Raise `TypeError`, as for any unexpected keyword, if a name is not in `accepted_names`."""
    for name in names:
        if name not in accepted_names:
            raise TypeError(
                f"unexpected keyword argument {name!r}; the options are"
                f" {', '.join(sorted(accepted_names))}"
            )
