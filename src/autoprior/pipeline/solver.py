"""Solves batches of problems: by a given recipe, by model selection, or under PANOM."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..core import Check, Problem
from ..core.deadline import FIT_TIME_FRACTION
from ..errors import InputError
from ..operators import validate_operator
from ..preprocessing.preparation import PreparedProblem
from ..preprocessing.tiling import Tiling
from ..priors import get_prior_classes
from ..reporting.scene import Scene
from ..runtime.context import Runtime
from ..runtime.settings import Settings
from ..selection.baseline import compute_fallback_estimate, prefill_large_gaps
from ..selection.ensemble_fit import EnsembleJob, fit_ensembles
from ..selection.recipe import ChannelColumns, Recipe
from ..selection.validation.series_errors import format_column_label
from .model_selection import attach_recipe_errors, build_result, select_and_fit
from .recipe_sharing import Assignment, RecipePool
from .result import Result
from .signal_profile import SignalProfile

SELECTION_COST = 4
"""Model selection takes about as long as this many fits of its recipe."""
MAX_BATCH_VALUES = 2**23
"""Problems are fitted together until they hold this many values, which bounds the memory."""
TIMED_BATCH_VALUES = 2**19
"""The same under a time limit, so that little time is spent on preparing unfitted problems."""
CLUSTER_BATCH_FACTOR = 16
MIN_TYPICAL_SIZE = 16
"""A problem with a shorter axis does not share a recipe with larger ones."""
UNSUITED_RECIPE_CHECK = Check(
    "shared recipe",
    passed=False,
    detail="The limit on selections was reached, so the recipe is that of a dissimilar signal.",
)


@dataclass(frozen=True, eq=False)
class Subproblem:
    """One problem of a job.

    Attributes
    ----------
    problem : Problem
    columns : ChannelColumns, optional
        If the problem encodes a table, the column of each channel. Recipes describe the columns.
    estimates_error : bool
        Whether a given or shared recipe is validated on this problem, to estimate its error.
    channel_names : sequence of str
        The labels of the channels in `Result.holdout_scores`. By default, they are numbered.
    compute_input_fingerprints : callable, optional
        Identifies the input in a study, in place of `problem`. All problems of one input share it.
    depends_on_schema : bool
        Whether the input is a table that its schema changes. See `Journal.register_input`.
    """

    problem: Problem
    columns: ChannelColumns | None = None
    estimates_error: bool = False
    channel_names: Sequence[str] = ()
    compute_input_fingerprints: Callable[[], list[str]] | None = None
    depends_on_schema: bool = False

    @property
    def size(self) -> int:
        """The number of values in the measurements or the signal, whichever is larger."""
        return max(self.problem.y.size, math.prod(self.problem.operator.signal_shape))

    @property
    def recipe_key(self) -> Hashable:
        """A key that is equal for problems that can share a recipe."""
        problem = self.problem
        column_count = problem.channels if self.columns is None else self.columns.column_count
        is_small = min(problem.shape) < MIN_TYPICAL_SIZE
        priors = tuple(name for name, cls in get_prior_classes().items() if cls.supports(problem))
        return type(problem.operator), problem.kind, problem.ndim, column_count, is_small, priors


class Solver:
    """Solves problems inside `runtime.activate()`, and remembers the recipes that it selects.

    Parameters
    ----------
    recipe : Recipe, str or Path, optional
        A recipe, or its file, that replaces model selection.
    settings : Settings

    Raises
    ------
    InputError
        If `recipe` is combined with a prior or a flow, or cannot be loaded.
    """

    def __init__(self, recipe: Recipe | str | Path | None, settings: Settings) -> None:
        if not isinstance(recipe, Recipe | str | Path | None):
            raise InputError(f"recipe must be a Recipe or a path, got {type(recipe).__name__}")
        if recipe and (settings.prior or settings.uses_panom):
            option = "flow" if settings.uses_panom else "prior"
            raise InputError(
                f"a recipe already names its priors: give a recipe or a {option}, not both"
            )
        self.runtime = Runtime(settings)
        self._given_recipe = Recipe.load(recipe) if isinstance(recipe, str | Path) else recipe
        self._pools: dict[Hashable, RecipePool] = defaultdict(RecipePool)
        self._panom_solver = None
        if settings.uses_panom:
            from .panom_solver import PanomSolver  # Importing PyTorch takes a second.

            self._panom_solver = PanomSolver(self.runtime)

    def solve(
        self,
        subproblems: Sequence[Subproblem],
        *,
        share_recipes: bool = True,
        pending_count: int = 0,
        study_label: object = None,
    ) -> list[Result]:
        """Return the result of each subproblem.

        Parameters
        ----------
        subproblems : sequence of Subproblem
        share_recipes : bool
            Select only on a typical member of each group of similar problems.
        pending_count : int
            The number of problems in later calls, for which time is reserved.
        study_label : object, optional
            Identifies the problems in a study. By default, their content does.
        """
        runtime = self.runtime
        for subproblem in subproblems:
            _validate_problem(subproblem.problem)
        if runtime.journal:
            runtime.register_study_input(
                study_label or list(self._describe_inputs(subproblems)),
                not study_label and any(each.depends_on_schema for each in subproblems),
            )

        results = {}
        assignments = {}
        if self._given_recipe or self._panom_solver:
            selection_indices = []
        elif share_recipes and (len(subproblems) + pending_count > 1 or self._pools):
            assignments = self._assign_groups(subproblems)
            selection_indices = [i for i, each in assignments.items() if each.is_representative]
        else:
            selection_indices = list(range(len(subproblems)))
        fit_indices = sorted(set(range(len(subproblems))) - set(selection_indices))
        for done_count, index in enumerate(selection_indices):
            selection_cost = SELECTION_COST * (len(selection_indices) - done_count)
            total_cost = selection_cost + len(fit_indices) + pending_count
            runtime.deadline.allocate_time_budget(SELECTION_COST / total_cost)
            results[index] = self._select_recipe(subproblems[index])
            if assignments:
                assignments[index].group.recipe = results[index].recipe

        total_count = max(len(fit_indices) + pending_count, 1)
        runtime.deadline.allocate_time_budget(len(fit_indices) / total_count)
        runtime.deadline.start_stage(FIT_TIME_FRACTION)
        batches = split_into_batches(
            fit_indices, lambda index: subproblems[index].size, self._get_batch_limit()
        )
        for batch in batches:
            recipes = [
                assignments[index].group.recipe if assignments else self._given_recipe
                for index in batch
            ]
            batch_results = self._fit_batch([subproblems[index] for index in batch], recipes)
            results.update(zip(batch, batch_results, strict=True))
        for index, assignment in assignments.items():
            if not assignment.is_suited:
                checks = (*results[index].checks, UNSUITED_RECIPE_CHECK)
                results[index] = replace(results[index], checks=checks)
        return [results[index] for index in range(len(subproblems))]

    def _describe_inputs(self, subproblems: Sequence[Subproblem]) -> Iterator[tuple[str, object]]:
        record = self._given_recipe.stored_record if self._given_recipe else None
        described = set()
        for subproblem in subproblems:
            problem = subproblem.problem
            compute_fingerprints = subproblem.compute_input_fingerprints
            if self._panom_solver:
                yield problem.fingerprint, self._panom_solver.compute_fingerprint(problem)
            elif compute_fingerprints is None:
                yield problem.fingerprint, record
            elif compute_fingerprints not in described:
                described.add(compute_fingerprints)
                yield from ((fingerprint, record) for fingerprint in compute_fingerprints())

    def _get_batch_limit(self) -> int:
        if self.runtime.executor.cluster:
            return CLUSTER_BATCH_FACTOR * MAX_BATCH_VALUES
        if self.runtime.settings.time_limit and not self._panom_solver:
            return TIMED_BATCH_VALUES
        return MAX_BATCH_VALUES

    def _assign_groups(self, subproblems: Sequence[Subproblem]) -> dict[int, Assignment]:
        profiles: dict[Hashable, dict[int, SignalProfile]] = defaultdict(dict)
        for index, subproblem in enumerate(subproblems):
            profile = SignalProfile.from_problem(subproblem.problem, subproblem.columns)
            profiles[subproblem.recipe_key][index] = profile
        assignments: dict[int, Assignment] = {}
        for key, key_profiles in profiles.items():
            assignments |= self._pools[key].assign_groups(key_profiles)
        return assignments

    def _select_recipe(self, subproblem: Subproblem) -> Result:
        result = select_and_fit(subproblem.problem, self.runtime)
        if subproblem.columns is not None:
            result = replace(result, recipe=result.recipe.expand_columns(subproblem.columns))
        return self._finalize_result(result, subproblem)

    def _fit_batch(
        self, subproblems: Sequence[Subproblem], recipes: Sequence[Recipe | None]
    ) -> list[Result]:
        problems = [subproblem.problem for subproblem in subproblems]
        if self._panom_solver:
            results = self._panom_solver.solve(problems)
        else:
            results = self._apply_recipes(subproblems, [recipe for recipe in recipes if recipe])
        return list(map(self._finalize_result, results, subproblems, strict=True))

    def _apply_recipes(
        self, subproblems: Sequence[Subproblem], recipes: Sequence[Recipe]
    ) -> list[Result]:
        deadline = self.runtime.deadline
        # Each needs a noise estimate, so a long stack of small frames would outlast the deadline.
        prepared_problems = [
            PreparedProblem.from_problem(each.problem)
            for each in subproblems
            if not deadline.is_overdue()
        ]
        if len(prepared_problems) < len(subproblems):
            logging.getLogger(__name__).warning(
                "The time limit has passed: the remaining signals are only interpolated or copied"
            )
            estimates = [compute_fallback_estimate(each.problem, deadline) for each in subproblems]
            return list(map(Result, estimates, recipes, strict=True))

        jobs = []
        for subproblem, prepared, recipe in zip(
            subproblems, prepared_problems, recipes, strict=True
        ):
            if subproblem.columns is not None:
                recipe = recipe.select_columns(subproblem.columns)
            tiling = Tiling.from_problem(prepared.problem)
            jobs.append(EnsembleJob(prefill_large_gaps(prepared.problem), recipe, tiling))
        results = []
        for index, estimate in enumerate(fit_ensembles(jobs, self.runtime)):
            prepared = prepared_problems[index]
            result = build_result(prepared, estimate.x, recipes[index])
            if subproblems[index].estimates_error:
                recipe = jobs[index].recipe
                result = attach_recipe_errors(result, prepared, recipe, estimate, self.runtime)
            results.append(result)
        return results

    def _finalize_result(self, result: Result, subproblem: Subproblem) -> Result:
        """Attach the scene and the channels' names, and drop a channel axis of size 1."""
        problem = subproblem.problem
        names = {format_column_label(i): name for i, name in enumerate(subproblem.channel_names)}
        scores = [replace(s, column=names.get(s.column, s.column)) for s in result.holdout_scores]
        result = replace(result, holdout_scores=tuple(scores))
        scene = Scene.from_problem(problem, result.x, result.error_map, result.half_width)
        result = replace(result, stopped=self.runtime.deadline.has_stopped_work, scene=scene)
        if problem.channels > 1:
            return result
        return replace(
            result,
            x=result.x[..., 0],
            error_map=None if result.error_map is None else result.error_map[..., 0],
            half_width=None if result.half_width is None else result.half_width[..., 0],
        )


def split_into_batches[T](
    items: Iterable[T], get_size: Callable[[T], int], limit: int = MAX_BATCH_VALUES
) -> Iterator[list[T]]:
    """Yield consecutive items in lists, each ending as soon as its total size reaches `limit`."""
    batch = []
    total_size = 0
    for item in items:
        batch.append(item)
        total_size += get_size(item)
        if total_size >= limit:
            yield batch
            batch = []
            total_size = 0
    if batch:
        yield batch


def _validate_problem(problem: Problem) -> None:
    operator = problem.operator
    channel_count = problem.channels if operator.pointwise else 1
    measured = operator.measured
    if not measured.all() and not measured.reshape(-1, channel_count).any(0).all():
        raise InputError("nothing was measured in at least one channel, so it cannot be recovered")
    validate_operator(operator)
