"""The criterion of `tune`: clean examples under a simulated degradation."""

from collections.abc import Iterator, Sequence, Sized
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from ..core import Problem, derive_seed
from ..core.arguments import check_type
from ..core.arrays import Kind, SignalLayout, build_layouts
from ..errors import InputError
from ..kspace.magnitude import Magnitude
from ..kspace.scan import Scan
from ..metrics import METRICS
from ..noise.stabilization import StabilizedProblem
from ..preprocessing.scaling import estimate_normalization
from ..preprocessing.tiling import Tiling
from ..simulation.tasks import Task
from .criterion import Criterion, CriterionId, Metric, ValidationCase


def build_example_criterion(
    examples: Sequence[Any],
    task: str,
    metric: str | Metric = "psnr",
    noise: float = 0.0,
    seed: int = 0,
    kind: Kind | None = None,
) -> Criterion:
    """Return a case for each example. The parameters and errors are those of `tune`."""
    degradation = Task.parse(task)
    check_type("examples", examples, Sized)
    if not len(examples):
        raise InputError("tuning needs at least one example")
    if not callable(metric) and not (isinstance(metric, str) and metric in METRICS):
        raise InputError(f"unknown metric {metric!r}; choose from {', '.join(METRICS)}")
    if degradation.is_mri:
        cases = [
            _build_scan_case(Scan.from_data(example), degradation, noise, derive_seed(seed, index))
            for index, example in enumerate(examples)
        ]
        peak = 1.0
        layout = SignalLayout.from_data(cases[0].target_mask[..., 0], "image")
    else:
        layouts = build_layouts(examples, kind)
        cases = list(_build_signal_cases(layouts, degradation, noise, seed))
        peak = max(float(np.ptp(case.target)) for case in cases) or 1.0
        layout = layouts[0]
    if isinstance(metric, str):
        return Criterion(CriterionId.CLEAN_EXAMPLES, cases, partial(METRICS[metric], peak=peak))  # type: ignore[call-arg]
    custom_metric = partial(_apply_custom_metric, metric, layout)
    return Criterion(CriterionId.CLEAN_EXAMPLES, cases, custom_metric, is_custom_metric=True)


def _apply_custom_metric(
    metric: Metric, layout: SignalLayout, estimate: ndarray, truth: ndarray
) -> float:
    return metric(layout.remove_added_axis(estimate), layout.remove_added_axis(truth))


def _build_signal_cases(
    layouts: Sequence[SignalLayout], task: Task, noise: float, seed: int
) -> Iterator[ValidationCase]:
    """A large example is represented by one typical tile."""
    for index, layout in enumerate(layouts):
        truth = layout.get_finite_values().astype(np.float64)
        example_seed = derive_seed(seed, index)
        problem = task.simulate_measurements(truth, example_seed, noise, layout.full_scale)
        (window,) = Tiling.from_problem(problem).select_representatives(problem, 1)
        problem = problem.crop(window)
        truth = truth[window]
        if not problem.operator.measured.any():
            raise InputError(f"the task {task.kind} leaves nothing of example {index + 1}")
        if problem.noise and problem.noise.gain:
            # Priors receive Poisson noise after stabilization, so they are tuned in that form.
            stabilized = StabilizedProblem.from_problem(problem)
            problem = stabilized.problem
            truth = stabilized.forward(truth)
        scale = estimate_normalization(problem)[1]
        yield ValidationCase.from_signal(problem, truth, scale)


def _build_scan_case(scan: Scan, task: Task, noise: float, seed: int) -> ValidationCase:
    """The middle slice is scored by its magnitude image, at a peak of 1."""
    scan = scan.select_middle_slice()
    sampled = scan.find_sampling_mask(0)
    if not sampled.any() or not scan.is_fully_sampled(sampled):
        raise InputError("the examples must be fully sampled")
    truth = scan.assemble_images([scan.reconstruct_zero_filled(0)])[..., None]
    problem = task.undersample_scan(scan, noise, seed).build_problem(0)
    case = ValidationCase.from_signal(problem, truth / truth.max(), np.ones(1))
    return replace(case, predict=partial(_predict_magnitude, scan, problem, sampled, truth.max()))


def _predict_magnitude(
    scan: Scan, problem: Problem, sampled: ndarray, peak: float, x: ndarray
) -> ndarray:
    image = Magnitude.from_estimate(problem, x, sampled).image
    return scan.assemble_images([image])[..., None] / peak
