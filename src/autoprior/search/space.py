"""Search spaces: the hyperparameter values that a search may try."""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

Evaluate = Callable[[Sequence[Any], int], Sequence[float]]
"""Returns the score of each candidate after a total number of steps. Higher is better."""


@dataclass(frozen=True)
class Axis:
    """The values of one hyperparameter.

    Parameters
    ----------
    values : sequence
        The values that a grid or a random sample takes.
    resolution : float, optional
        The smallest increment of fine-tuning. Without it, the values are categories.
    lowest : float, default 1
        The smallest value that fine-tuning or a sweep may propose.
    highest : float, default inf
        The largest value that fine-tuning or a sweep may propose.
    """

    values: Sequence[Any]
    resolution: float | None = None
    lowest: float = 1
    highest: float = math.inf


class Space(dict[str, Axis]):
    """A dictionary from the name of a dataclass field to its `Axis`.

    It is constructed like `dict`, for example as ``Space(width=Axis((3, 9, 27)))``.
    """

    @property
    def size(self) -> int:
        """The number of combinations of the axes' values."""
        return math.prod(len(axis.values) for axis in self.values())

    def grid(self, base: Any) -> list[Any]:
        """Return a candidate for every combination of values.

        Parameters
        ----------
        base : dataclass instance
            Supplies the fields that have no axis.

        Returns
        -------
        list
            `size` copies of `base`, in which the last axis varies fastest.
        """
        return [self._build_candidate(base, values) for values in self._list_combinations()]

    def sample(self, base: Any, count: int, seed: int) -> list[Any]:
        """Draw candidates uniformly from the grid, without replacement.

        Parameters
        ----------
        base : dataclass instance
            Supplies the fields that have no axis.
        count : int
            The maximum number of candidates.
        seed : int
            The seed of the draw.

        Returns
        -------
        list
            ``min(count, size)`` distinct copies of `base`.
        """
        drawn = random.Random(seed).sample(self._list_combinations(), min(count, self.size))
        return [self._build_candidate(base, values) for values in drawn]

    def _list_combinations(self) -> list[tuple[Any, ...]]:
        return list(itertools.product(*(axis.values for axis in self.values())))

    def _build_candidate(self, base: Any, values: tuple[Any, ...]) -> Any:
        return replace(base, **dict(zip(self, values, strict=True)))
