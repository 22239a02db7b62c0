"""Discovery of priors and operators by their base class."""

from collections.abc import Iterator
from typing import Any


def iterate_subclasses(base: Any) -> Iterator[Any]:
    """Yield every direct and indirect subclass of `base`, depth first."""
    for subclass in base.__subclasses__():
        yield subclass
        yield from iterate_subclasses(subclass)
