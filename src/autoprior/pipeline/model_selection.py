"""Selects a recipe on one problem's own measurements, fits it, and estimates the error."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..core import Prior, Problem, Window
from ..core.deadline import FIT_TIME_FRACTION, SEARCH_TIME_FRACTION
from ..preprocessing.preparation import PreparedProblem
from ..priors.smoothness import Smoothness
from ..runtime.context import Runtime
from ..runtime.memory import release_freed_memory
from ..search import Plan
from ..selection.baseline import prefill_large_gaps
from ..selection.criterion import Criterion
from ..selection.denoising_budget import build_processed_recipe, limit_plans
from ..selection.ensemble_fit import EnsembleEstimate, EnsembleJob, fit_ensembles
from ..selection.recipe import Member, Recipe
from ..selection.search_plans import build_search_plans
from ..selection.selector import Selection, run_plan, select_recipe, validate_recipe
from ..selection.validation import Recorruption, ValidationScheme, get_scheme_class
from .denoising_error import PROCESSED_NOISE_NOTE, add_denoising_error
from .result import Result

MIN_MEASUREMENTS_PER_CHANNEL = 12
"""With fewer, nothing is validated and the baseline is used."""


def select_and_fit(problem: Problem, runtime: Runtime) -> Result:
    """Return the result of the recipe that validates best on `problem`."""
    deadline = runtime.deadline
    prepared = PreparedProblem.from_problem(problem)
    scheme_class = get_scheme_class(prepared.problem)
    scheme = scheme_class(prepared, runtime.settings.effort, runtime.settings.seed)

    if prepared.has_processed_noise and runtime.settings.prior is None:
        return _denoise_without_validation(scheme, runtime)

    deadline.start_stage(SEARCH_TIME_FRACTION)
    selection = _run_selection(scheme, runtime)

    deadline.start_stage(FIT_TIME_FRACTION)
    if selection:
        recipe = selection.recipe
        baseline_score = _score_baseline(selection, problem, runtime)
        validation_estimates = _collect_validation_estimates(selection)
    else:
        recipe = Recipe((Member(Smoothness.get_baseline(problem)),))
        validation_estimates = {}
    job = EnsembleJob(
        prefill_large_gaps(prepared.problem), recipe, scheme.tiling, validation_estimates
    )
    (estimate,) = fit_ensembles([job], runtime)
    result = build_result(prepared, estimate.x, recipe)
    if not selection:
        return result

    result = replace(
        result,
        trials=selection.trials,
        criterion=scheme.description,
        baseline_score=baseline_score,
    )
    return _attach_errors(result, scheme, selection, estimate, baseline_score, runtime)


def attach_recipe_errors(
    result: Result,
    prepared: PreparedProblem,
    recipe: Recipe,
    estimate: EnsembleEstimate,
    runtime: Runtime,
) -> Result:
    """Return `result` with the errors of `estimate`, the fit of a `recipe` that was not selected.

    The recipe's members are validated on `prepared`, under the weights that it gives them.
    """
    scheme_class = get_scheme_class(prepared.problem)
    scheme = scheme_class(prepared, runtime.settings.effort, runtime.settings.seed)
    criterion = _build_criterion(scheme, runtime)
    selection = validate_recipe(recipe, criterion, runtime) if criterion else None
    if not selection:
        return result
    baseline_score = _score_baseline(selection, prepared.problem, runtime)
    return _attach_errors(result, scheme, selection, estimate, baseline_score, runtime)


def _attach_errors(
    result: Result,
    scheme: ValidationScheme,
    selection: Selection,
    estimate: EnsembleEstimate,
    baseline_score: float | None,
    runtime: Runtime,
) -> Result:
    # Holdout errors do not describe tiles that the fallback filled, and cost time.
    if runtime.deadline.is_overdue() and len(scheme.tiling.windows) > 1:
        return result
    errors = scheme.estimate_error(selection, estimate, runtime)
    expected_error = scheme.prepared.restore_error(errors.expected_error)
    result = replace(
        result,
        expected_error=expected_error,
        error_map=errors.error_map,
        half_width=errors.half_width,
        holdout_scores=errors.holdout_scores,
    )
    if isinstance(scheme, Recorruption):
        return add_denoising_error(result, scheme, selection)
    if errors.failed_checks:
        return replace(result, baseline_score=None, checks=result.checks + errors.failed_checks)
    if not scheme.measures_baseline_error or expected_error is None or baseline_score is None:
        return result
    error_ratio = float(10 ** (-baseline_score / 10) / selection.holdout_mse) ** 0.5
    return replace(result, baseline_error=expected_error * error_ratio)


def build_result(prepared: PreparedProblem, estimate: ndarray, recipe: Recipe) -> Result:
    """Return the result of `estimate`, which `recipe` made for `prepared.problem`."""
    x, checks = prepared.restore_estimate(estimate)
    return Result(
        x,
        recipe,
        noise=prepared.noise_models,
        noise_descriptions=prepared.noise_descriptions,
        checks=checks,
    )


def _denoise_without_validation(scheme: ValidationScheme, runtime: Runtime) -> Result:
    runtime.deadline.start_stage(FIT_TIME_FRACTION)
    recipe = build_processed_recipe(scheme.problem, scheme.effort)
    (estimate,) = fit_ensembles([EnsembleJob(scheme.problem, recipe, scheme.tiling)], runtime)
    result = build_result(scheme.prepared, estimate.x, recipe)
    return replace(result, error_note=PROCESSED_NOISE_NOTE)


def _run_selection(scheme: ValidationScheme, runtime: Runtime) -> Selection | None:
    """Return None if the problem is too small to validate on, or there was no time."""
    problem = scheme.problem
    settings = runtime.settings
    plans = build_search_plans(settings.prior, problem.crop(scheme.windows[0]), settings.effort)
    plans = limit_plans(plans, problem, settings.effort)
    criterion = _build_criterion(scheme, runtime)
    return select_recipe(plans, criterion, runtime) if criterion else None


def _build_criterion(scheme: ValidationScheme, runtime: Runtime) -> Criterion | None:
    problem = scheme.problem
    if problem.operator.measured.sum() < MIN_MEASUREMENTS_PER_CHANNEL * problem.channels:
        return None
    if runtime.deadline.is_expired() and not runtime.journal:
        return None
    criterion = scheme.build_criterion()
    release_freed_memory(scheme.problem.y.size)
    return criterion if criterion.cases else None


def _score_baseline(selection: Selection, problem: Problem, runtime: Runtime) -> float | None:
    baseline = Smoothness.get_baseline(problem)
    trials = [trial for trial in selection.trials if trial.prior == baseline]
    if not trials:
        trials, _ = run_plan(Plan([baseline], [1]), selection.criterion, runtime)
    score = max((trial.score for trial in trials), default=-np.inf)
    return score if np.isfinite(score) else None


def _collect_validation_estimates(selection: Selection) -> dict[tuple[Prior, Window], ndarray]:
    estimates = defaultdict(list)
    for member in selection.ensemble.members:
        for case, estimate in zip(selection.criterion.cases, member.estimates, strict=True):
            if case.window:
                estimates[member.trial.prior, case.window].append(estimate)
    return {key: np.mean(folds, 0) for key, folds in estimates.items()}
