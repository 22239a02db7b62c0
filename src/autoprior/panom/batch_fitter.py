"""Fits many problems in concurrent batches, which never depend on the number of workers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy import ndarray

from ..core import Deadline, DeadlineExceeded, Fit, Hardware, Problem, advance_fit
from ..core.weighted import WeightedPrior
from ..priors.flows.examples import ExampleSet
from ..priors.flows.prior import FlowPrior
from ..priors.networks.torch_state import limit_torch_threads
from ..runtime.context import Runtime
from ..runtime.settings import Panom
from .adaptive_fit import (
    BalanceFit,
    Calibration,
    PanomFit,
    PosterFit,
    compute_log_balance,
    get_mle_step_count,
)

MAX_CPU_BATCH_VALUES = 2**15
MAX_DEVICE_BATCH_VALUES = 2**21


@dataclass(frozen=True)
class FitRequest:
    """A normalized problem with a noise model, and its fixed weight or PANOM's calibration."""

    problem: Problem
    weighting: float | Calibration


@dataclass(frozen=True)
class FitOutcome:
    """The final state of one problem's fit.

    Attributes
    ----------
    x : ndarray of shape (*shape, channels)
    prior_norm, log_balance : float
    trajectory : ndarray of shape (updates + 1,)
        The initial weight, and the weight after each update.
    is_complete : bool
        Whether all steps were taken before the deadline.
    """

    x: ndarray
    prior_norm: float
    log_balance: float
    trajectory: ndarray
    is_complete: bool


@dataclass(frozen=True)
class BatchFitter:
    """Fits `prior` for `panom.steps` steps, to problems in the units of `examples`."""

    prior: WeightedPrior
    examples: ExampleSet
    panom: Panom
    runtime: Runtime

    def run_fits[K](self, label: str, requests: Mapping[K, FitRequest]) -> dict[K, FitOutcome]:
        """Return the outcome of each request by its key, in the order of `requests`."""
        deadline = self.runtime.deadline
        uses_device = self.runtime.settings.device != "cpu" and isinstance(self.prior, FlowPrior)
        max_values = MAX_DEVICE_BATCH_VALUES if uses_device else MAX_CPU_BATCH_VALUES
        tasks = {
            keys: partial(_fit_batch, self.prior, self.panom, deadline, [requests[k] for k in keys])
            for keys in _group_into_batches(requests, max_values)
        }
        outcomes: dict[K, FitOutcome] = {}
        for keys, batch_outcomes in self.runtime.executor.map(label, tasks, is_serial=uses_device):
            outcomes.update(zip(keys, batch_outcomes, strict=True))
        if not all(outcome.is_complete for outcome in outcomes.values()):
            deadline.has_stopped_work = True  # A cluster's worker has only a copy of the deadline.
        return {key: outcomes[key] for key in requests}


def _group_into_batches[K](
    requests: Mapping[K, FitRequest], max_values: int
) -> list[tuple[K, ...]]:
    """Return the keys of each batch: requests of one shape and calibration, evenly divided."""
    groups = defaultdict(list)
    for key, request in requests.items():
        operator = request.problem.operator
        calibration = request.weighting if isinstance(request.weighting, Calibration) else None
        group = operator.signal_shape, request.problem.y.shape, operator.pointwise, calibration
        groups[group].append(key)
    batches = []
    for (signal_shape, *_), keys in groups.items():
        batch_count = min(math.ceil(len(keys) * math.prod(signal_shape) / max_values), len(keys))
        for indices in np.array_split(np.arange(len(keys)), batch_count):
            batches.append(tuple(keys[index] for index in indices))
    return batches


def _fit_batch(
    prior: WeightedPrior,
    panom: Panom,
    deadline: Deadline,
    requests: Sequence[FitRequest],
    hardware: Hardware,
) -> list[FitOutcome]:
    problems = [request.problem for request in requests]
    weighting = requests[0].weighting
    with limit_torch_threads(hardware.threads), torch.inference_mode(False):
        if isinstance(weighting, Calibration):
            panom_fit = _start_panom_fit(prior, problems, panom, weighting, deadline, hardware)
            is_complete = _complete_fit(panom_fit, panom.steps, deadline)
            fit = panom_fit.fit
            trajectories = np.transpose(panom_fit.trajectory)
        else:
            weights = np.array([request.weighting for request in requests], float)
            fit = prior.start_batch(problems, weights, panom.steps, hardware)
            is_complete = _complete_fit(fit, panom.steps, deadline)
            trajectories = weights[:, None]
        estimates = fit.estimate_batch()
        prior_norms = fit.compute_prior_norms()
        log_balances = compute_log_balance(fit)
    return [
        FitOutcome(x, prior_norms[index], log_balances[index], trajectories[index], is_complete)
        for index, x in enumerate(estimates)
    ]


def _start_panom_fit(
    prior: WeightedPrior,
    problems: Sequence[Problem],
    panom: Panom,
    calibration: Calibration,
    deadline: Deadline,
    hardware: Hardware,
) -> PanomFit:
    weights = np.full(len(problems), panom.start or calibration.weight)
    fit = prior.start_batch(problems, weights, panom.steps, hardware)
    if panom.alpha is None:
        return BalanceFit(fit, panom, calibration)
    mle_step_count = get_mle_step_count(panom)
    mle_fit = prior.start_batch(problems, np.zeros(len(problems)), mle_step_count, hardware)
    _complete_fit(mle_fit, mle_step_count, deadline)
    noise_stds = np.array([problem.noise_std for problem in problems])
    return PosterFit(fit, panom, calibration, mle_fit, noise_stds)


def _complete_fit(fit: Fit, step_count: int, deadline: Deadline) -> bool:
    """Advance `fit`, and return whether it took `step_count` steps before `deadline`."""
    try:
        return advance_fit(fit, step_count, deadline) == step_count
    except DeadlineExceeded:
        return False
