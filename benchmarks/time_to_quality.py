"""Time to reach the best PSNR of the reference decoder's 10,000 Adam steps, and the speedup.

`time_to_quality.py [PATTERN]` runs the cases whose names contain the pattern.
"""

import json
import sys
import tempfile
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    compute_geometric_mean,
    compute_psnr,
    load_image,
    load_or_measure,
    time_call,
    time_command,
)
from PIL import Image
from reference_curves import ALL_CASES, CASES, NOISE_STD, find_best_step

import autoprior
from autoprior import Noise, Recipe, gaussian_process

from reference_decoder import Setup, seconds_per_step

PUBLISHED_PSNR = {"butterfly half": 28.20}
"""The reference decoder's result, which exceeds that of the same fit by the compiled decoder."""
COMMAND_CASES = ("butterfly half", "bird half")


def tune_recipe(name):
    """Return, as JSON data, a recipe that is tuned on other signals for the task of case `name`."""
    signal_name, task = name.split(maxsplit=1)
    if signal_name in ("rough", "smooth"):
        examples = [gaussian_process(signal_name, seed=seed) for seed in range(3)]
        effort = "normal"
    else:
        size = 128 if signal_name == "woman" else 256
        examples = [load_image(file, size) for file in ("bird.png", "kodim05.png", "kodim23.png")]
        task = {"half": "random:0.5", "noise 25": f"noise:{NOISE_STD}"}.get(task, task)
        effort = "quick"
    recipe = autoprior.tune(examples, task, prior="deep-decoder", effort=effort)
    return json.loads(recipe.to_json())


def measure_reference(name):
    """Return the reference decoder's best PSNR, and the seconds that it takes to reach it."""
    build_problem, prior = ALL_CASES[name]
    step, psnr = find_best_step(name)
    truth, _ = build_problem()
    sizes = {key: value for key, value in asdict(prior).items() if key in Setup._fields}
    setup = Setup(truth.shape[:-1], truth.shape[-1], **sizes)
    return PUBLISHED_PSNR.get(name, psnr), step * seconds_per_step(setup)


def time_shortest_solve(target_psnr, recipe, truth, problem):
    """Return a description and the seconds of the shortest solve that reaches `target_psnr`.

    It increases the steps, and then the number of averaged fits. On failure the time is infinite.
    """
    member = recipe.members[0]
    step_counts = np.unique(np.geomspace(10, 1.5 * member.steps, 32).astype(int)).tolist()
    attempts = [replace(member, steps=steps) for steps in step_counts]
    attempts += [replace(attempts[-1], repeats=member.repeats * factor) for factor in (2, 4)]
    for attempt in attempts:
        result, seconds = time_call(autoprior.solve, problem, Recipe((attempt,)))
        psnr = compute_psnr(result.x, truth)
        if psnr >= target_psnr:
            return f"{attempt.repeats} x {attempt.steps}", seconds
    return f"{psnr:.2f} dB after {attempt.repeats} x {attempt.steps}", np.inf


def compare_tuned_recipe(directory, name):
    """Print and return the speedup of a tuned recipe. It is 0 if the target is not reached."""
    recipe_path = directory / "recipe"
    recipe_path.write_text(json.dumps(load_or_measure(f"tuned {name}", partial(tune_recipe, name))))
    target_psnr, reference_seconds = measure_reference(name)
    truth, problem = CASES[name].build_problem()
    noise = Noise(NOISE_STD if problem.is_denoising else 0.0)
    problem = replace(problem, bounds=(0, 1), noise=noise)
    steps, seconds = time_shortest_solve(target_psnr, Recipe.load(recipe_path), truth, problem)
    speedup = reference_seconds / seconds
    print(
        f"{name:22}{target_psnr:6.2f} dB in {reference_seconds:6.0f} s;"
        f" autoprior in {seconds:.2f} s ({steps} steps): {speedup:.0f} times",
        flush=True,
    )
    return speedup


def compare_command(directory, name):
    """Print the PSNR and speedup of one `autoprior inpaint` run, without a recipe."""
    target_psnr, reference_seconds = measure_reference(name)
    truth, problem = ALL_CASES[name].build_problem()
    Image.fromarray(np.uint8(np.rint(255 * problem.y))).save(directory / "in.png")
    Image.fromarray(~problem.operator.measured[..., 0]).save(directory / "mask.png")
    files = [directory / "in.png", "--mask", directory / "mask.png", "-o", directory / "out.png"]
    seconds, _ = time_command("inpaint", *files, "--prior", "deep-decoder", "--effort", "quick")
    psnr = compute_psnr(np.asarray(Image.open(directory / "out.png")) / 255, truth)
    print(
        f"{name:22}{target_psnr:6.2f} dB in {reference_seconds:6.0f} s; the command has"
        f" {psnr:.2f} dB in {seconds:.1f} s: {reference_seconds / seconds:.0f} times"
    )


def main(directory):
    """Run the selected cases, with temporary files in `directory`."""
    pattern = "".join(sys.argv[1:])
    speedups = [compare_tuned_recipe(directory, name) for name in CASES if pattern in name]
    speedups = [speedup for speedup in speedups if speedup > 0]
    mean_speedup = compute_geometric_mean(speedups)
    print(f"Geometric mean of the {len(speedups)} reached: {mean_speedup:.0f} times")
    for name in COMMAND_CASES:
        if pattern in name:
            compare_command(directory, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
