"""Recovers signals from any linear measurements."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from ..core import Problem
from ..core.arguments import check_type
from ..errors import InputError
from ..pipeline.result import Result
from ..pipeline.solver import Subproblem
from ..runtime.settings import Options, Settings
from ..selection.recipe import Recipe
from .adapter import AdapterList, ProblemAdapter, solve_adapter


def solve(
    problem: Problem, recipe: Recipe | str | Path | None = None, **options: Unpack[Options]
) -> Result:
    """Recover x from y = A x + w.

    Parameters
    ----------
    problem : Problem
        The operator and measurements.
    recipe : Recipe, str or Path, optional
        A recipe, or its file, to apply in place of model selection.
    **options
        The options of every job: `prior`, `effort`, `seed`, `jobs`, `device`, `time_limit`,
        `progress`, `study`, `scheduler`, `flow`, `examples` and `beta`.

    Returns
    -------
    Result
        Its arrays have the signal's shape and units, with a channel axis only if there are
        several channels.

    Raises
    ------
    InputError
        If an option is invalid, or the operator fails the dot test.
    FitError
        If every candidate diverges or needs too much memory.
    """
    return solve_many([problem], recipe, **options)[0]


def solve_many(
    problems: Iterable[Problem],
    recipe: Recipe | str | Path | None = None,
    *,
    alike: bool = True,
    **options: Unpack[Options],
) -> list[Result]:
    """Solve several problems, whose fits share the workers.

    Parameters
    ----------
    problems : iterable of Problem
        Under a flow they form one batch, in which each has its own weight.
    recipe : Recipe, str or Path, optional
        A recipe, or its file, to apply to all of them.
    alike : bool
        Select a recipe on a typical problem, and apply it to those that resemble it.
    **options
        As for `solve`.

    Returns
    -------
    list of Result
        In the order of `problems`.

    Raises
    ------
    InputError, FitError
        As for `solve`.
    """
    check_type("problems", problems, Iterable)
    adapters = []
    for problem in problems:
        if not isinstance(problem, Problem):
            raise InputError(f"problem must be an autoprior.Problem, got {type(problem).__name__}")
        adapters.append(ProblemAdapter(Subproblem(problem)))
    return solve_adapter(AdapterList(adapters), recipe, Settings(**options), share_recipes=alike)
