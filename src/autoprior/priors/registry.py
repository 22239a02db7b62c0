"""Lookup of built-in and user-defined prior classes by name."""

import importlib
import pkgutil
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from pathlib import Path

from ..core import Prior, Problem, iterate_subclasses
from ..core.prior import is_builtin_prior
from ..errors import InputError


@cache
def _import_builtin_priors() -> None:
    """Import each module and subpackage of `priors`, but not the modules inside a subpackage.

    A subpackage's `__init__` imports its prior classes, and must not import PyTorch or Numba.
    """
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")


def get_prior_classes() -> dict[str, type[Prior]]:
    """Return all named subclasses of `Prior` by lowercase name, in ascending `rank`.

    Of several classes with one name, a built-in one takes precedence, then the last one defined.
    """
    _import_builtin_priors()
    named = [cls for cls in iterate_subclasses(Prior) if "_definition_index" in vars(cls)]
    named.sort(key=lambda cls: (is_builtin_prior(cls), cls._definition_index))
    by_name = {cls.name.lower(): cls for cls in named}
    return dict(sorted(by_name.items(), key=lambda item: (item[1].rank, item[0])))


def get_prior_class(name: str) -> type[Prior]:
    """Return the prior class called `name`, ignoring case and surrounding whitespace.

    Raises
    ------
    InputError
        If `name` is not a string, or no prior has it.
    """
    if not isinstance(name, str):
        raise InputError(f"a prior name must be a string, got {name!r}")
    classes = get_prior_classes()
    key = name.strip().lower()
    if key not in classes:
        raise InputError(f"unknown prior {name!r}; choose from {', '.join(sorted(classes))}")
    return classes[key]


def parse_prior_names(names: str | Iterable[str]) -> list[type[Prior]]:
    """Return the distinct classes for a comma-separated string or a list of names, by `rank`.

    Raises
    ------
    InputError
        If `names` is empty or of another type, or holds a name that is blank or unknown.
    """
    if not isinstance(names, Iterable) or isinstance(names, bytes):
        raise InputError(f"prior must be a name or a list of names, got {names!r}")
    items = names.split(",") if isinstance(names, str) else list(names)
    if not items or any(isinstance(item, str) and not item.strip() for item in items):
        raise InputError(f"prior must hold one or more non-blank names, got {names!r}")
    selected = {get_prior_class(item) for item in items}
    return [cls for cls in get_prior_classes().values() if cls in selected]


def check_prior_definition(prior_class: type[Prior], axis_names: Iterable[str]) -> None:
    """Raise `InputError` if `prior_class` is abstract, or an axis of its space is not a field."""
    class_name = prior_class.__name__
    if method_names := sorted(prior_class.__abstractmethods__):
        raise InputError(f"{class_name} must implement {', '.join(method_names)}")
    field_names = {field.name for field in fields(prior_class)}
    if unknown_names := sorted(set(axis_names) - field_names):
        raise InputError(
            f"the axes {unknown_names} of {class_name}.space must be annotated fields of the class,"
            " which needs @dataclass(frozen=True)"
        )


def check_prior_supported(prior_class: type[Prior], problem: Problem) -> None:
    """Raise `InputError` unless `prior_class` supports `problem`."""
    if prior_class.supports(problem):
        return
    message = (
        f"the prior {prior_class.name!r} cannot recover a {problem.ndim}D signal of shape"
        f" {problem.shape} with channels={problem.channels} from the operator"
        f" {type(problem.operator).__name__}"
    )
    if problem.ndim not in prior_class.supported_ndims:
        supported = " and ".join(f"{ndim}D" for ndim in prior_class.supported_ndims)
        message += f"; it supports {supported} signals"
    raise InputError(message)
