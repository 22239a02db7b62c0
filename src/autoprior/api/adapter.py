"""The protocol between a user's data and the solver."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import numpy as np

from ..pipeline.result import Result
from ..pipeline.solver import Solver, Subproblem
from ..runtime.settings import Settings
from ..selection.recipe import Recipe


class Adapter[Output](Protocol):
    """Converts a user's data to problems, and their results to the user's kind of output."""

    def build_problems(self) -> Sequence[Subproblem]:
        """Return the problems to solve. It is called once, before `assemble_output`."""

    def assemble_output(self, results: Sequence[Result]) -> Output:
        """Return the output, given one result for each of those problems."""


class AdapterList[Output]:
    """An adapter for several others, such as the frames of a stack, whose output is a list."""

    def __init__(self, adapters: Sequence[Adapter[Output]]) -> None:
        self.adapters = adapters
        self._offsets: list[int] = []

    def build_problems(self) -> list[Subproblem]:
        """Return the problems of all the adapters, in order."""
        groups = [adapter.build_problems() for adapter in self.adapters]
        self._offsets = np.cumsum([0, *map(len, groups)]).tolist()
        return [subproblem for group in groups for subproblem in group]

    def assemble_output(self, results: Sequence[Result]) -> list[Output]:
        """Return each adapter's output."""
        ranges = zip(self.adapters, pairwise(self._offsets), strict=True)
        return [adapter.assemble_output(results[start:stop]) for adapter, (start, stop) in ranges]


class ProblemAdapter:
    """The adapter of one problem whose result needs no conversion."""

    def __init__(self, subproblem: Subproblem) -> None:
        self.subproblem = subproblem

    def build_problems(self) -> list[Subproblem]:
        """Return the problem."""
        return [self.subproblem]

    def assemble_output(self, results: Sequence[Result]) -> Result:
        """Return its result."""
        return results[0]


def solve_adapter[Output](
    adapter: Adapter[Output],
    recipe: Recipe | str | Path | None,
    settings: Settings,
    *,
    share_recipes: bool = True,
) -> Output:
    """Build the problems of `adapter`, solve them by `Solver.solve`, and assemble its output."""
    solver = Solver(recipe, settings)
    subproblems = adapter.build_problems()
    with solver.runtime.activate():
        results = solver.solve(subproblems, share_recipes=share_recipes)
        return adapter.assemble_output(results)
