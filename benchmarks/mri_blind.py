"""MRI with default options: the gain over zero filling, the expected error, and an ablation.

Usage: python mri_blind.py [PRIOR ...], where the priors are to be added to the default search.
"""

import sys
from functools import partial

import numpy as np
from ablation import cache_searches
from common import compute_psnr, load_or_measure
from scans import load_undersampled_scan

import autoprior
from autoprior.selection.default_candidates import select_prior_classes

PROBLEMS = [
    ("brain16", "mri:8"),
    ("brain16", "mri-equispaced:4"),
    ("brain8", "mri:4"),
    ("one coil", "mri:4"),
    ("mprage", "mri:4"),
    ("mprage", "kMaskRandACS7"),
    ("head8", "mri:8"),
    ("fold-over", "mri:4"),
]


def measure_scan(name, task, extra_priors):
    """Return [zero-filled PSNR, PSNR, expected / true error, each prior's gain in dB, recipe]."""
    scan, truth = load_undersampled_scan(name, task)
    default_classes = select_prior_classes(None, scan.build_problem(0), "normal")
    default_priors = {prior_class.name for prior_class in default_classes}

    def score_image(x):
        return compute_psnr(x / truth.max(), truth / truth.max())

    gains = {}
    with cache_searches():
        result = autoprior.mri(scan, full_output=True)
        psnr = score_image(result.x)
        for prior in extra_priors or sorted(default_priors - {"smoothness"}):
            toggled_priors = sorted(default_priors ^ {prior})
            change = score_image(autoprior.mri(scan, prior=toggled_priors)) - psnr
            gains[prior] = -change if prior in default_priors else change
    error_ratio = result.expected_error / float(np.sqrt(np.mean((result.x - truth) ** 2)))
    zero_filled_psnr = score_image(scan.reconstruct_zero_filled(0))
    return [zero_filled_psnr, psnr, error_ratio, gains, str(result.recipe)]


def main():
    """Print a row for each problem."""
    extra_priors = sys.argv[1:]
    print(f"{'':28}zero-filled   PSNR  expected/true  gain of each prior")
    for name, task in PROBLEMS:
        zero_filled_psnr, psnr, error_ratio, gains, _ = load_or_measure(
            " ".join(["mri", name, task, *extra_priors]),
            partial(measure_scan, name, task, extra_priors),
        )
        figures = f"{zero_filled_psnr:11.2f}{psnr:7.2f}{error_ratio:15.2f}"
        gains_text = ", ".join(f"{prior} {gain:+.2f}" for prior, gain in gains.items())
        print(f"{name:10}{task:18}{figures}  {gains_text}", flush=True)


if __name__ == "__main__":
    main()
