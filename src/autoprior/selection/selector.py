"""Runs each prior's search on one criterion, and stacks the finalists into a recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core import Prior
from ..errors import FitError
from ..runtime.context import Runtime
from ..search import Plan
from .criterion import Criterion
from .ensemble import Ensemble, stack_finalists
from .evaluator import Evaluator, Finalist, Trial
from .recipe import Member, Recipe

EXACT_SCORE_DB = 110
"""Above this score, the remaining priors have nothing to add."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The selected recipe, with the ensemble, criterion and trials behind it."""

    recipe: Recipe
    ensemble: Ensemble
    criterion: Criterion
    trials: tuple[Trial, ...]

    @property
    def holdout_mse(self) -> float:
        """The ensemble's cross-validated mean squared error, in the squared units of the cases."""
        pairs = zip(self.criterion.cases, self.ensemble.holdout_residuals, strict=True)
        losses = [np.sum(case.weights * residuals**2) for case, residuals in pairs]
        return self.criterion.compute_mse(losses)


def run_plan(
    plan: Plan, criterion: Criterion, runtime: Runtime
) -> tuple[list[Trial], list[Finalist]]:
    """Return all trials of one prior's search, and its finalists."""
    evaluator = Evaluator(plan, criterion, runtime)
    plan.run(evaluator.evaluate_candidates)
    return evaluator.trials, evaluator.collect_finalists()


def select_recipe(
    plans: Sequence[Plan], criterion: Criterion, runtime: Runtime
) -> Selection | None:
    """Return the best ensemble, or None if the deadline expired before any trial had a score.

    Steps are not comparable between priors, so each has its own search, and only finalists meet.

    Raises
    ------
    FitError
        If every candidate failed.
    """
    trials: list[Trial] = []
    finalists: list[Finalist] = []
    for plan in plans:
        plan_trials, plan_finalists = run_plan(plan, criterion, runtime)
        trials += plan_trials
        finalists += plan_finalists
        if not criterion.metric and any(f.trial.score > EXACT_SCORE_DB for f in finalists):
            break
    if not finalists:
        if runtime.deadline.has_stopped_work:
            return None
        raise FitError("every candidate diverged or needed too much memory")

    problem = criterion.cases[0].problem
    is_table = problem.operator.pointwise and problem.ndim == 1
    ensemble = stack_finalists(finalists, criterion, problem.channels if is_table else 1)
    best = max(finalists, key=lambda finalist: finalist.trial.score)
    if criterion.metric and _score_ensemble(ensemble, criterion) < best.trial.score:
        ensemble = stack_finalists([best], criterion, 1)  # Least squares may not suit the metric.
    members = [
        Member(finalist.trial.prior, finalist.trial.steps, tuple(weight.tolist()), finalist.repeats)
        for finalist, weight in zip(ensemble.members, ensemble.weights, strict=True)
    ]
    members.sort(key=lambda member: -sum(member.weight))
    recipe = Recipe(tuple(members), _score_ensemble(ensemble, criterion))
    return Selection(recipe, ensemble, criterion, tuple(trials))


def validate_recipe(recipe: Recipe, criterion: Criterion, runtime: Runtime) -> Selection | None:
    """Score the members of `recipe` under its own weights, without a search.

    Returns None if a member failed or the deadline expired.
    """
    finalists = []
    for member in recipe.members:
        plan = Plan([member.prior], schedule=partial(_get_steps, member), repeats=member.repeats)
        finalists += run_plan(plan, criterion, runtime)[1]
    if len(finalists) < len(recipe.members):
        return None
    weights = recipe.compute_weights(criterion.cases[0].problem.channels)
    ensemble = Ensemble(finalists, weights, holdout_residuals=())
    residuals = [
        case.compute_residuals(ensemble.combine_case(index)[0])
        for index, case in enumerate(criterion.cases)
    ]
    ensemble = replace(ensemble, holdout_residuals=residuals)
    return Selection(recipe, ensemble, criterion, tuple(each.trial for each in finalists))


def _get_steps(member: Member, prior: Prior) -> int:
    return member.steps


def _score_ensemble(ensemble: Ensemble, criterion: Criterion) -> float:
    values = [
        criterion.evaluate_case(case, ensemble.combine_case(index)[0])
        for index, case in enumerate(criterion.cases)
    ]
    return criterion.compute_score(values)
