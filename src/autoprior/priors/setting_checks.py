"""Validation of a prior's settings, for its `__post_init__`."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import NoReturn

import numpy as np

from ..core import Prior
from ..errors import InputError


def check_integer(prior: Prior, setting: str, low: int, high: float = math.inf) -> None:
    """Raise `InputError` unless the field `setting` is an integer in [`low`, `high`]."""
    value = getattr(prior, setting)
    if isinstance(value, bool) or not (isinstance(value, Integral) and low <= int(value) <= high):
        _raise_invalid(prior, setting, f"an integer {_format_range(low, high)}")


def check_number(prior: Prior, setting: str, low: float, high: float = math.inf) -> None:
    """Raise `InputError` unless the field `setting` is a finite number in [`low`, `high`]."""
    value = getattr(prior, setting)
    if not (_is_finite(value) and low <= value <= high):
        _raise_invalid(prior, setting, f"a finite number {_format_range(low, high)}")


def check_positive(prior: Prior, setting: str) -> None:
    """Raise `InputError` unless the field `setting` is a finite number > 0."""
    value = getattr(prior, setting)
    if not (_is_finite(value) and value > 0):
        _raise_invalid(prior, setting, "a finite number > 0")


def check_choice(prior: Prior, setting: str, choices: Collection[str]) -> None:
    """Raise `InputError` unless the field `setting` is one of `choices`."""
    value = getattr(prior, setting)
    if not (isinstance(value, str) and value in choices):
        _raise_invalid(prior, setting, f"one of {', '.join(choices)}")


def check_flags(prior: Prior, *settings: str) -> None:
    """Raise `InputError` unless each field in `settings` is a boolean."""
    for setting in settings:
        if not isinstance(getattr(prior, setting), bool | np.bool_):
            _raise_invalid(prior, setting, "True or False")


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _format_range(low: float, high: float) -> str:
    return f">= {low}" if high == math.inf else f"in [{low}, {high}]"


def _raise_invalid(prior: Prior, setting: str, expected: str) -> NoReturn:
    name = getattr(prior, "name", type(prior).__name__)
    raise InputError(f"{name}: {setting} must be {expected}, got {getattr(prior, setting)!r}")
