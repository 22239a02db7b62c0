"""Each prior's gain: the PSNR with it minus the PSNR without it, given the other default priors."""

from functools import partial
from unittest.mock import patch

import numpy as np
from common import compute_psnr, load_or_measure
from problems import PROBLEMS

import autoprior
from autoprior.priors import get_prior_classes
from autoprior.selection import selector
from autoprior.selection.default_candidates import select_prior_classes

GROUPS = {
    "fill, tables": ["fill/air", "fill/power"],
    "fill, whole rows": ["fill/weather rows", "fill/air rows", "fill/power rows"],
    "fill, one column": ["fill/room", "fill/rough"],
    "inpaint": ["inpaint/boat 80%", "inpaint/starfish blocks", "inpaint/peppers scratches"],
    "denoise, images": ["denoise/parrot", "denoise/airplane"],
    "denoise, series": ["denoise/power", "denoise/heart"],
    "deblur, upscale": ["deblur/parrot", "upscale/airplane"],
    "compress, images": ["compress/bird", "compress/parrot, dense"],
    "compress, series": ["compress/room", "compress/steps, dense"],
}
SLOW_PRIOR_PROBLEMS = {
    "dip": ["compress/bird"],
    "conv-decoder": ["fill/air", "fill/power", "compress/bird"],
}
"""These priors are tried on the listed problems only."""


def cache_searches():
    """Return a context in which each prior is searched once. Use it for one problem and seed."""
    results = {}
    run_plan = selector.run_plan

    def run_plan_once(plan, *arguments):
        key = tuple(plan.candidates)
        if key not in results:
            results[key] = run_plan(plan, *arguments)
        return results[key]

    return patch.object(selector, "run_plan", run_plan_once)


def measure_gains(problem_name):
    """Return the default priors of one problem, and each prior's gain in dB."""
    truth, problem = PROBLEMS[problem_name]()
    default_priors = {cls.name for cls in select_prior_classes(None, problem, "normal")}

    def score_priors(priors):
        return compute_psnr(autoprior.solve(problem, prior=sorted(priors)).x, truth)

    gains = {}
    with cache_searches():
        default_psnr = score_priors(default_priors)
        for prior, prior_class in get_prior_classes().items():
            is_selected = problem_name in SLOW_PRIOR_PROBLEMS.get(prior, PROBLEMS)
            if prior in default_priors:
                if len(default_priors) > 1:
                    gains[prior] = default_psnr - score_priors(default_priors - {prior})
            elif is_selected and prior_class.supports(problem):
                gains[prior] = score_priors(default_priors | {prior}) - default_psnr
    return {"default": sorted(default_priors), "gains": gains}


def main():
    """Print each prior's gains in each group. An asterisk marks a default prior."""
    for group, names in GROUPS.items():
        rows = [load_or_measure(f"ablation {name}", partial(measure_gains, name)) for name in names]
        print(group)
        for prior in get_prior_classes():
            if gains := [row["gains"][prior] for row in rows if prior in row["gains"]]:
                flag = "*" if prior in rows[0]["default"] else " "
                print(f"  {flag}{prior:18}{np.mean(gains):+6.2f}", np.round(gains, 2), flush=True)


if __name__ == "__main__":
    main()
