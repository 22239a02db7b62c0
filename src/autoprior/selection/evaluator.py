"""Scores the candidates of one search plan, continuing each fit from where it stopped."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from numpy import ndarray

from ..core import Deadline, Fit, Hardware, Prior, advance_fit, compute_digest, derive_seed
from ..runtime.context import Runtime
from ..search import Plan
from .criterion import Criterion, ValidationCase
from .fitting import FIT_FAILURES, extract_estimate
from .prior_schema import get_stored_settings

MAX_CACHE_BYTES = 2**30
CACHE_BYTES_PER_SAMPLE = 32
"""The memory of a fit beyond its `nbytes`: a few float64 copies of the signal."""
MAX_CHECKPOINTS = 8
CHECKPOINTS_PER_DOUBLING = 2
MIN_CHECKPOINT_RATIO = 1.15
"""An intermediate checkpoint has at least this many times the steps of the previous rung."""
MIN_PARALLEL_SIZE = 4500
"""On fewer values, array operations are too short for a second thread to get the GIL."""


@dataclass(frozen=True)
class Trial:
    """A candidate's score after a number of steps.

    Attributes
    ----------
    prior : Prior
        The candidate.
    steps : int
        The number of steps that it had taken.
    score : float
        Higher is better. It is minus infinity for a fit that failed.
    measures : tuple of float
        The metric or loss on each validation case.
    """

    prior: Prior
    steps: int
    score: float
    measures: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True, eq=False)
class Finalist:
    """A trial that may join the ensemble, with its estimate for each validation case."""

    trial: Trial
    estimates: Sequence[ndarray]
    repeats: int = 1


@dataclass(frozen=True)
class _Checkpoint:
    """A candidate's value and estimate on each case. A journal entry has no estimates."""

    values: Sequence[float]
    estimates: Sequence[ndarray] = ()


@dataclass
class _CandidateState:
    steps: int = 0
    best_score: float = -math.inf
    fits: dict[int, tuple[Fit, int]] = field(default_factory=dict)
    """By case index, each with the number of steps that it has taken."""


class Evaluator:
    """Runs one plan's candidates on a criterion.

    Fits are only a cache: above a memory limit the worst are dropped, and are repeated from their
    seeds if the search asks for them again.

    Attributes
    ----------
    trials : list of Trial
        Every score so far.
    """

    def __init__(self, plan: Plan, criterion: Criterion, runtime: Runtime) -> None:
        self.trials: list[Trial] = []
        self._plan = plan
        self._criterion = criterion
        self._runtime = runtime
        self._finalists: list[Finalist] = []
        self._states: dict[Prior, _CandidateState] = {}
        self._cached_bytes: dict[Prior, int] = {}

    def evaluate_candidates(self, candidates: Sequence[Prior], steps: int) -> list[float]:
        """Return each candidate's best score at any checkpoint up to `steps`."""
        problem = self._criterion.cases[0].problem
        priors = [candidate.canonicalize(problem) for candidate in candidates]
        schedules = {}
        for prior in priors:
            if checkpoint_steps := self._schedule_checkpoints(prior, steps):
                schedules[prior] = checkpoint_steps
                self._cached_bytes.pop(prior, None)

        # Stored and new results are recorded in one order, so that a resumed search breaks ties
        # as an uninterrupted one does.
        stored = {prior: self._load_checkpoints(prior, schedules[prior]) for prior in schedules}
        for is_stored, run in groupby(schedules, key=lambda prior: stored[prior] is not None):
            if is_stored:
                for prior in run:
                    self._record_checkpoints(prior, schedules[prior][-1], stored[prior] or {})
                continue
            for prior, checkpoints in self._fit_candidates({p: schedules[p] for p in run}):
                self._record_checkpoints(prior, schedules[prior][-1], checkpoints)
                self._store_checkpoints(prior, schedules[prior], checkpoints)
        return [self._states[prior].best_score for prior in priors]

    def collect_finalists(self) -> list[Finalist]:
        """Release the cached fits, and return the best candidates with their estimates."""
        self._states.clear()
        finalists = [
            finalist if finalist.estimates else self._restore_estimates(finalist)
            for finalist in self._finalists
        ]
        self._states.clear()
        return [finalist for finalist in finalists if finalist.estimates]

    def _schedule_checkpoints(self, prior: Prior, steps: int) -> list[int]:
        """Intermediate checkpoints let the search select the number of steps too."""
        done_steps = self._states.setdefault(prior, _CandidateState()).steps
        if self._plan.schedule:
            steps = self._plan.schedule(prior)
            return [steps] if done_steps < steps else []
        if done_steps >= steps:
            return []
        ratios = (2 ** (-index / CHECKPOINTS_PER_DOUBLING) for index in range(MAX_CHECKPOINTS))
        counts = {round(steps * ratio) for ratio in ratios}
        return sorted(n for n in counts if n == steps or n > MIN_CHECKPOINT_RATIO * done_steps)

    def _fit_candidates(
        self, schedules: Mapping[Prior, list[int]]
    ) -> Iterator[tuple[Prior, dict[int, _Checkpoint]]]:
        """Yield each candidate with the checkpoints that it reached on all cases."""
        runtime = self._runtime
        cases = self._criterion.cases
        scoring_rule = replace(self._criterion, cases=())  # A cluster's task carries one case.
        tasks = {
            (prior, case_index): partial(
                _fit_case,
                prior=prior,
                checkpoint_steps=checkpoint_steps,
                fits=self._states.setdefault(prior, _CandidateState()).fits,
                case_index=case_index,
                case=case,
                criterion=scoring_rule,
                seed=derive_seed(runtime.settings.seed, "case", case_index),
                deadline=runtime.deadline,
            )
            for prior, checkpoint_steps in schedules.items()
            for case_index, case in enumerate(cases)
        }
        first_prior = next(iter(schedules))
        is_small = math.prod(cases[0].problem.operator.signal_shape) < MIN_PARALLEL_SIZE
        results = runtime.executor.map(
            f"Validating {first_prior.name}", tasks, is_serial=is_small and not first_prior.compiled
        )
        for prior, group in groupby(results, key=lambda item: item[0][0]):
            yield prior, _merge_cases([case_result for _, case_result in group])

    def _record_checkpoints(
        self, prior: Prior, target_steps: int, checkpoints: Mapping[int, _Checkpoint]
    ) -> None:
        state = self._states[prior]
        previous_finalists = self._finalists
        for steps, checkpoint in checkpoints.items():
            score = self._criterion.compute_score(checkpoint.values)
            trial = Trial(prior, steps, score, tuple(checkpoint.values))
            self.trials.append(trial)
            if score > state.best_score:
                state.best_score = score
                self._add_finalist(Finalist(trial, checkpoint.estimates, self._plan.repeats))
        self._store_finalists(previous_finalists)
        if target_steps not in checkpoints and not self._runtime.deadline.has_stopped_work:
            self.trials.append(Trial(prior, target_steps, -math.inf))
        state.steps = target_steps
        self._cache_fits(prior)

    def _add_finalist(self, finalist: Finalist) -> None:
        ranked = [other for other in self._finalists if other.trial.prior != finalist.trial.prior]
        ranked.append(finalist)
        ranked.sort(key=lambda other: -other.trial.score)
        self._finalists = ranked[: self._plan.finalists]

    def _cache_fits(self, prior: Prior) -> None:
        sample_count = sum(case.target_mask.size for case in self._criterion.cases)
        fit_bytes = sum(fit.nbytes for fit, _ in self._states[prior].fits.values())
        self._cached_bytes[prior] = CACHE_BYTES_PER_SAMPLE * sample_count + fit_bytes
        while sum(self._cached_bytes.values()) > MAX_CACHE_BYTES:
            worst = min(self._cached_bytes, key=lambda other: self._states[other].best_score)
            del self._cached_bytes[worst]
            self._states[worst].fits.clear()

    def _compute_key(self, prior: Prior, steps: int | list[int]) -> str:
        settings = tuple(get_stored_settings(prior).values())
        return compute_digest(self._criterion.score_fingerprint, prior.name, settings, steps)

    def _load_checkpoints(
        self, prior: Prior, checkpoint_steps: list[int]
    ) -> dict[int, _Checkpoint] | None:
        if not (journal := self._runtime.journal):
            return None
        if not (entry := journal.entries.get(self._compute_key(prior, checkpoint_steps))):
            return None
        return {steps: _Checkpoint(values) for steps, values in entry["measures"]}

    def _store_checkpoints(
        self, prior: Prior, checkpoint_steps: list[int], checkpoints: Mapping[int, _Checkpoint]
    ) -> None:
        journal = self._runtime.journal
        if not journal or self._runtime.deadline.has_stopped_work:
            return
        entry = {
            "prior": prior.name,
            "settings": get_stored_settings(prior),
            "measures": [(steps, checkpoint.values) for steps, checkpoint in checkpoints.items()],
        }
        journal.write_entry(self._compute_key(prior, checkpoint_steps), entry)

    def _store_finalists(self, previous_finalists: Sequence[Finalist]) -> None:
        if not (journal := self._runtime.journal):
            return
        for finalist in set(previous_finalists) ^ set(self._finalists):
            key = self._compute_key(finalist.trial.prior, finalist.trial.steps)
            if finalist in previous_finalists:
                journal.delete_estimates(key)
            elif finalist.estimates:
                journal.save_estimates(key, finalist.estimates)

    def _restore_estimates(self, finalist: Finalist) -> Finalist:
        """Load or recompute the estimates of a finalist whose score came from the journal."""
        assert self._runtime.journal
        prior = finalist.trial.prior
        steps = finalist.trial.steps
        estimates = self._runtime.journal.load_estimates(self._compute_key(prior, steps))
        if len(estimates) == len(self._criterion.cases):
            return replace(finalist, estimates=estimates)
        checkpoints = dict(self._fit_candidates({prior: [steps]}))[prior]
        return replace(finalist, estimates=checkpoints[steps].estimates if checkpoints else ())


def _fit_case(
    hardware: Hardware,
    *,
    prior: Prior,
    checkpoint_steps: Sequence[int],
    fits: dict[int, tuple[Fit, int]],
    case_index: int,
    case: ValidationCase,
    criterion: Criterion,
    seed: int,
    deadline: Deadline,
) -> dict[int, tuple[float, ndarray]]:
    """Return the value and estimate at each checkpoint that the fit reaches.

    On a cluster `fits` is a copy, so no fit is cached and each rung starts from step 0.
    """
    results: dict[int, tuple[float, ndarray]] = {}
    if deadline.is_expired():
        return results
    try:
        with prior.turn(hardware):
            if case_index in fits:
                fit, done_steps = fits.pop(case_index)
            else:
                fit = prior.start(case.normalized.problem, seed, hardware)
                done_steps = 0
            for steps in checkpoint_steps:
                done_steps += advance_fit(fit, steps - done_steps, deadline)
                if done_steps < steps:
                    break
                estimate = extract_estimate(fit, case.normalized, case.problem)
                results[steps] = criterion.evaluate_case(case, estimate), estimate
            fits[case_index] = fit, done_steps
    except FIT_FAILURES:
        pass
    return results


def _merge_cases(
    case_results: Sequence[Mapping[int, tuple[float, ndarray]]],
) -> dict[int, _Checkpoint]:
    checkpoints = {}
    for steps in case_results[0]:
        if all(steps in result for result in case_results):
            values, estimates = zip(*(result[steps] for result in case_results), strict=True)
            checkpoints[steps] = _Checkpoint(values, estimates)
    return checkpoints
