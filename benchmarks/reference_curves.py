"""PSNR against steps for the paper's decoders, compiled and with Adam. About 25 minutes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from common import compute_psnr, load_image, load_or_measure
from threadpoolctl import threadpool_limits

from autoprior.core import Hardware, Problem, ProblemKind
from autoprior.operators import Identity, Mask
from autoprior.preprocessing.scaling import NormalizedProblem
from autoprior.priors.networks import DeepDecoder
from autoprior.simulation.signals import gaussian_process
from autoprior.simulation.tasks import Task

MAX_STEPS = 10_000
STEPS_PER_POINT = 20
SEED = 100
NOISE_STD = 25 / 255


class Case(NamedTuple):
    """A function that returns (truth, problem), and the paper's decoder for that problem."""

    build_problem: Callable
    prior: DeepDecoder


def _build_series_problem(kernel, task):
    truth = gaussian_process(kernel, seed=SEED)[:, None]
    return truth, Task.parse(task).simulate_measurements(truth, seed=SEED)


def _build_compressive_problem(file_name):
    truth = load_image(file_name, 128)
    return truth, Task.parse("compress:4096").simulate_measurements(truth, seed=SEED)


def _build_inpainting_problem(file_name):
    truth = load_image(file_name, 256)
    missing = np.random.default_rng(0).random(truth.shape[:2]) < 0.5
    return truth, Problem(Mask(~missing[..., None], 3), truth)


def _build_denoising_problem(file_name):
    truth = load_image(file_name, 256)
    y = truth + np.random.default_rng(0).normal(0, NOISE_STD, truth.shape)
    return truth, Problem(Identity(truth.shape[:2], 3), y)


IMAGE_DECODER = DeepDecoder(channels=128, layers=6, input_size=8, filter_size=4, step_size=0.01)
CASES = {
    "rough random:0.75": Case(
        partial(_build_series_problem, "rough", "random:0.75"),
        DeepDecoder(channels=158, layers=6, input_size=33, filter_size=73, step_size=0.003),
    ),
    "rough compress:500": Case(
        partial(_build_series_problem, "rough", "compress:500"),
        DeepDecoder(channels=146, layers=20, input_size=22, filter_size=9, step_size=0.003),
    ),
    "smooth random:0.5": Case(
        partial(_build_series_problem, "smooth", "random:0.5"),
        DeepDecoder(channels=178, layers=8, input_size=42, filter_size=38, step_size=0.003),
    ),
    "woman compress:4096": Case(
        partial(_build_compressive_problem, "woman.png"), replace(IMAGE_DECODER, input_size=4)
    ),
    "butterfly half": Case(partial(_build_inpainting_problem, "butterfly.png"), IMAGE_DECODER),
    "butterfly noise 25": Case(partial(_build_denoising_problem, "butterfly.png"), IMAGE_DECODER),
}
ALL_CASES = CASES | {
    "bird half": Case(partial(_build_inpainting_problem, "bird.png"), IMAGE_DECODER),
}


def measure_curve(case):
    """Return [step, PSNR] at every `STEPS_PER_POINT` steps of one fit."""
    truth, problem = case.build_problem()
    normalized = NormalizedProblem.from_problem(replace(problem, bounds=(0, 1)))
    fit = case.prior.start(normalized.problem, 0, Hardware())
    points = []
    for step in range(STEPS_PER_POINT, MAX_STEPS + 1, STEPS_PER_POINT):
        fit.advance(STEPS_PER_POINT)
        x = normalized.restore(fit.estimate()).clip(0, 1)
        if problem.kind is ProblemKind.IMPUTATION:
            x = np.where(problem.operator.measured, problem.y, x)
        points.append([step, compute_psnr(x, truth)])
    return points


def find_best_step(name):
    """Return the [step, PSNR] at the maximum of a case's cached curve."""
    with threadpool_limits(1, "blas"):
        points = load_or_measure(f"curve {name}", partial(measure_curve, ALL_CASES[name]))
    return max(points, key=lambda point: point[1])


if __name__ == "__main__":
    for case_name in ALL_CASES:
        best_step, best_psnr = find_best_step(case_name)
        print(f"{case_name:22} {best_psnr:.2f} dB at step {best_step}", flush=True)
