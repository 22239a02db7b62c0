"""Quality of model selection without ground truth, and calibration of its error estimates.

Usage: python blind_choice.py [NAME_PREFIX]
"""

import sys
from functools import partial

import numpy as np
from common import compute_psnr, load_or_measure
from problems import PROBLEMS

import autoprior
from autoprior import Member, Recipe
from autoprior.core import ProblemKind


def compute_oracle_psnr(problem, trials, truth):
    """Return the true PSNR of the best single candidate, each at its best validated step count."""
    best_trials = {trial.prior: trial for trial in sorted(trials, key=lambda trial: trial.score)}
    recipes = [
        Recipe((Member(trial.prior, trial.steps),))
        for trial in best_trials.values()
        if np.isfinite(trial.score)
    ]
    return max(compute_psnr(autoprior.solve(problem, recipe).x, truth) for recipe in recipes)


def measure_selection(build_problem):
    """Return the PSNR, gain over the oracle, error ratio and interval coverage for one problem."""
    truth, problem = build_problem()
    result = autoprior.solve(problem)
    psnr = compute_psnr(result.x, truth)
    row = {"gain": psnr - compute_oracle_psnr(problem, result.trials, truth), "psnr": psnr}
    errors = np.abs(result.x.reshape(truth.shape) - truth)
    if problem.kind is ProblemKind.IMPUTATION:
        missing = ~problem.operator.measured
        errors = errors[missing]
        row["covered"] = float(np.mean(errors <= result.half_width.reshape(truth.shape)[missing]))
    row["ratio"] = result.expected_error / float(np.sqrt(np.mean(errors**2)))
    row["chosen"] = [
        f"{np.mean(member.weight):.0%} {member.prior.name}" for member in result.recipe.members
    ]
    return row


def print_summary(job, rows):
    """Print the mean gain, error ratios and coverage of the `rows` of one job."""
    ratios = [row["ratio"] for row in rows]
    coverages = [row.get("covered", np.nan) for row in rows]
    print(
        f"{job:9} {len(rows):2} problems, {np.mean([row['gain'] for row in rows]):+.2f} dB;"
        f" error within 25% in {sum(abs(ratio - 1) <= 0.25 for ratio in ratios)}"
        f" ({min(ratios):.2f} to {max(ratios):.2f}); coverage {np.mean(coverages):.1%}"
        f" ({min(coverages):.0%} to {max(coverages):.0%})"
    )


def main():
    """Print a row for each problem, then a summary for each job."""
    prefix = "".join(sys.argv[1:])
    rows = {}
    print(f"{'':28}  PSNR  over best single  expected/true  coverage")
    for name, build_problem in PROBLEMS.items():
        if name.startswith(prefix):
            row = load_or_measure(f"blind {name}", partial(measure_selection, build_problem))
            rows[name] = row
            figures = f"{row['psnr']:6.2f} {row['gain']:+6.2f} {row['ratio']:5.2f}"
            coverage = row.get("covered", np.nan)
            print(f"{name:28}{figures} {coverage:5.2f}", *row["chosen"], flush=True)
    for job in dict.fromkeys(name.split("/")[0] for name in rows):
        print_summary(job, [row for name, row in rows.items() if name.startswith(job)])
    gain = np.mean([row["gain"] for row in rows.values()])
    print(f"Mean gain over the best single candidate: {gain:+.2f} dB")


if __name__ == "__main__":
    main()
