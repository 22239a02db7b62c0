"""Selects a recipe on clean examples, for later use on signals of the same kind."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack

from ..core import Problem, ProblemKind
from ..core.arrays import Kind
from ..core.deadline import FIT_TIME_FRACTION
from ..errors import FitError, InputError
from ..pipeline.tuning_result import Tuning
from ..priors.networks.base import NetworkPrior
from ..runtime.context import Runtime
from ..runtime.settings import SearchOptions, Settings
from ..search import Plan
from ..selection.criterion import Metric
from ..selection.default_candidates import select_prior_classes
from ..selection.example_criterion import build_example_criterion
from ..selection.search_plans import build_search_plans
from ..selection.selector import select_recipe


def tune(
    examples: Sequence[Any],
    task: str,
    *,
    metric: str | Metric = "psnr",
    noise: float = 0.0,
    schedule: Literal["default", "paper"] = "default",
    kind: Kind | None = None,
    full_output: bool = False,
    **options: Unpack[SearchOptions],
) -> Any:
    """Select the recipe with the best mean score on degraded copies of clean examples.

    Parameters
    ----------
    examples : sequence of array_like
        Clean series of shape (time[, columns]), images of shape (height, width[, channels]), or
        fully sampled k-space.
    task : str
        The degradation, as for `degrade`, such as "block:0.5".
    metric : {"psnr", "ssim"} or callable
        What to maximize. PSNR's peak is the examples' range. A function takes (estimate, truth).
    noise : float
        Standard deviation of additional Gaussian noise, in the examples' units.
    schedule : {"default", "paper"}
        "paper" searches a network exactly as Sun, Zhao and Scarlett (2021) do.
    kind : {"series", "image"}, optional
        What a matrix is. By default its shape decides.
    full_output : bool
        Return the whole `Tuning`.
    **options
        As for `solve`, except `flow`, `examples` and `beta`.

    Returns
    -------
    Recipe or Tuning

    Raises
    ------
    InputError
        If an argument is invalid, or `study` was started with other arguments.
    FitError
        If no candidate has a score when the search ends.
    """
    settings = Settings(**options)
    if settings.uses_panom:
        raise InputError("a flow's weight is tuned as it is fitted, so it needs no recipe")
    runtime = Runtime(settings)
    criterion = build_example_criterion(examples, task, metric, noise, settings.seed, kind)
    problem = criterion.cases[0].problem
    if schedule == "paper":
        plans = _build_paper_plans(problem, settings)
    elif schedule == "default":
        plans = build_search_plans(settings.prior, problem, settings.effort, on_examples=True)
    else:
        raise InputError(f"schedule must be default or paper, got {schedule!r}")

    metric_name = (
        metric.upper() if isinstance(metric, str) else getattr(metric, "__name__", "score")
    )
    runtime.deadline.start_stage(FIT_TIME_FRACTION)
    with runtime.activate():
        if runtime.journal:
            runtime.register_study_input((criterion.fingerprint, metric_name, schedule))
        selection = select_recipe(plans, criterion, runtime)
    if selection is None:
        raise FitError("the search was stopped before any candidate had a score")
    if not full_output:
        return selection.recipe
    return Tuning.from_selection(selection, metric_name, runtime.deadline.has_stopped_work)


def _build_paper_plans(problem: Problem, settings: Settings) -> list[Plan]:
    default_prior = "conv-decoder" if problem.kind is ProblemKind.KSPACE else "deep-decoder"
    plans = []
    for cls in select_prior_classes(settings.prior or default_prior, problem, settings.effort):
        if not issubclass(cls, NetworkPrior):
            raise InputError(
                "the paper's schedule searches deep-decoder, conv-decoder and dip only,"
                f" got {cls.name}"
            )
        plans.append(cls.build_paper_plan(problem, settings.seed))
    return plans
