"""Fits the members of recipes to all the measurements, tile by tile, and averages them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby

import numpy as np
from numpy import ndarray

from ..core import (
    Deadline,
    Hardware,
    Prior,
    Problem,
    Window,
    advance_fit,
    compute_digest,
    derive_seed,
)
from ..errors import FitError
from ..preprocessing.tiling import Tiling
from ..priors import check_prior_supported
from ..runtime.context import Runtime
from ..runtime.memory import release_freed_memory
from .baseline import compute_fallback_estimate
from .ensemble import combine_estimates
from .fitting import FIT_FAILURES, SharedNormalization, extract_estimate
from .prior_schema import get_stored_settings
from .recipe import Member, Recipe


@dataclass(frozen=True, eq=False)
class EnsembleJob:
    """A recipe to fit to a problem.

    Attributes
    ----------
    problem : Problem
    recipe : Recipe
    tiling : Tiling
    validation_estimates : mapping
        Estimates from model selection, by prior and window, which replace unfinished fits.
    """

    problem: Problem
    recipe: Recipe
    tiling: Tiling
    validation_estimates: Mapping[tuple[Prior, Window], ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class EnsembleEstimate:
    """The estimate `x`, and the members' mean squared deviation from it at each sample."""

    x: ndarray
    disagreement: ndarray


@dataclass(eq=False)
class _Tile:
    job: EnsembleJob
    window: Window
    normalization: SharedNormalization

    @cached_property
    def fingerprint(self) -> str:
        return self.normalization.problem.fingerprint


@dataclass(frozen=True, eq=False)
class _FitRequest:
    """One fit of one member to one tile."""

    tile: _Tile
    member_index: int
    seed: int

    @property
    def member(self) -> Member:
        return self.tile.job.recipe.members[self.member_index]

    @property
    def journal_key(self) -> str:
        member = self.member
        settings = get_stored_settings(member.prior)
        return compute_digest(
            member.prior.name, settings, member.steps, self.seed, self.tile.fingerprint
        )


@dataclass(frozen=True, eq=False)
class _FitOutcome:
    estimate: ndarray | None = None
    is_complete: bool = False


def fit_ensembles(jobs: Sequence[EnsembleJob], runtime: Runtime) -> list[EnsembleEstimate]:
    """Return the estimate of each job. The fits of all jobs share the workers.

    Raises
    ------
    InputError
        If a recipe does not suit its problem.
    FitError
        If every member fails on some tile.
    """
    for job in jobs:
        job.recipe.compute_weights(job.problem.channels)
        for member in job.recipe.members:
            check_prior_supported(type(member.prior), job.problem)
    requests = [request for job in jobs for request in _build_requests(job, runtime.settings.seed)]
    # Outcomes are consumed as they arrive, so only a few tiles' estimates are in memory at once.
    outcomes = _run_requests(requests, runtime)
    return [
        _join_tiles(job, job_outcomes, runtime.deadline)
        for job, job_outcomes in groupby(outcomes, key=lambda item: item[0].tile.job)
    ]


def _build_requests(job: EnsembleJob, seed: int) -> Iterator[_FitRequest]:
    members = job.recipe.members
    # Slow priors start first, so that the fast ones fill the cores that become idle.
    member_order = sorted(range(len(members)), key=lambda index: -members[index].prior.rank)
    for window in job.tiling.windows:
        tile = _Tile(job, window, SharedNormalization(job.problem.crop(window)))
        for member_index in member_order:
            for repeat in range(members[member_index].repeats):
                fit_seed = derive_seed(seed, "final", window, repeat)
                yield _FitRequest(tile, member_index, fit_seed)


def _run_requests(
    requests: Sequence[_FitRequest], runtime: Runtime
) -> Iterator[tuple[_FitRequest, _FitOutcome]]:
    """Yield each request with its outcome, in order, from the study's directory if it is there."""
    journal = runtime.journal
    if not journal:
        yield from _fit_requests(requests, runtime)
        return
    for is_stored, run in groupby(requests, key=lambda r: journal.has_estimates(r.journal_key)):
        if not is_stored:
            yield from _fit_requests(list(run), runtime)
            continue
        for request in run:
            if estimates := journal.load_estimates(request.journal_key):
                yield request, _FitOutcome(estimates[0], is_complete=True)
            else:
                yield from _fit_requests([request], runtime)


def _fit_requests(
    requests: Sequence[_FitRequest], runtime: Runtime
) -> Iterator[tuple[_FitRequest, _FitOutcome]]:
    tasks = {
        request: partial(
            _fit_member, request.member, request.tile.normalization, request.seed, runtime.deadline
        )
        for request in requests
    }
    for request, outcome in runtime.executor.map("Fitting", tasks, allow_kernel_threads=True):
        if runtime.journal and outcome.is_complete and outcome.estimate is not None:
            runtime.journal.save_estimates(request.journal_key, [outcome.estimate])
        yield request, outcome


def _fit_member(
    member: Member,
    normalization: SharedNormalization,
    seed: int,
    deadline: Deadline,
    hardware: Hardware,
) -> _FitOutcome:
    if deadline.is_expired():
        return _FitOutcome()
    normalized = normalization.get_normalized()
    try:
        with member.prior.turn(hardware):
            fit = member.prior.start(normalized.problem, seed, hardware)
            done_steps = advance_fit(fit, member.steps, deadline)
            if not done_steps:
                return _FitOutcome()
            estimate = extract_estimate(fit, normalized, normalization.problem)
            return _FitOutcome(estimate, is_complete=done_steps == member.steps)
    except FIT_FAILURES:
        return _FitOutcome()


def _join_tiles(
    job: EnsembleJob, outcomes: Iterable[tuple[_FitRequest, _FitOutcome]], deadline: Deadline
) -> EnsembleEstimate:
    problem = job.problem
    release_freed_memory(problem.y.size)
    x = np.zeros(problem.operator.signal_shape, problem.y.dtype if problem.transform else float)
    disagreement = np.zeros(problem.operator.signal_shape, np.float32)
    tile_estimates = (
        _combine_members(tile, tile_outcomes, deadline)
        for tile, tile_outcomes in groupby(outcomes, key=lambda item: item[0].tile)
    )
    is_covered = job.tiling.join(tile_estimates, x, disagreement)
    release_freed_memory(problem.y.size)
    if problem.has_exact_samples:
        np.copyto(x, problem.y, where=problem.operator.measured)
    elif problem.operator.pointwise:
        np.copyto(x, problem.y, where=~is_covered)  # Tiles without gaps are not fitted.
    return EnsembleEstimate(x, disagreement)


def _combine_members(
    tile: _Tile, outcomes: Iterable[tuple[_FitRequest, _FitOutcome]], deadline: Deadline
) -> tuple[ndarray, ndarray]:
    """An unfinished member is replaced by its validation estimate, or else omitted."""
    job = tile.job
    member_outcomes = defaultdict(list)
    for request, outcome in outcomes:
        member_outcomes[request.member_index].append(outcome)
    tile.normalization.release_memory()

    complete_estimates = {}
    partial_estimates = {}
    for index, repeats in member_outcomes.items():
        estimates = [each.estimate for each in repeats if each.is_complete]
        validation_key = job.recipe.members[index].prior, tile.window
        if estimates:
            complete_estimates[index] = np.mean(np.array(estimates), 0)
        elif validation_key in job.validation_estimates:
            complete_estimates[index] = job.validation_estimates[validation_key]
        elif repeats[0].estimate is not None and len(job.tiling.windows) == 1:
            partial_estimates[index] = repeats[0].estimate

    if usable := complete_estimates or partial_estimates:
        weights = job.recipe.compute_weights(job.problem.channels)[list(usable)] + 1e-300
        return combine_estimates(list(usable.values()), weights / weights.sum(0))
    if not deadline.has_stopped_work:
        raise FitError("every prior of the recipe diverged or needed too much memory")
    return compute_fallback_estimate(tile.normalization.problem, deadline), np.zeros(1)
