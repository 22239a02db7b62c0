"""Table 10 of Sun, Zhao and Scarlett on the shared scans, scaled down to run in minutes.

Scans are cropped to their central 96x96 samples. Untuned networks have an eighth of the paper's
channels and a tenth of its steps.
"""

import json
from functools import partial

import numpy as np
from common import RESULTS_DIRECTORY, load_or_measure
from joblib import Parallel, delayed
from scans import load_scan

import autoprior
from autoprior import Member, Recipe
from autoprior.priors.networks import ConvDecoder, DeepDecoder, DeepImagePrior
from autoprior.priors.smoothness import Smoothness
from autoprior.simulation.tasks import Task

TASK = "mri:4"
CROP_SIZE = 96
UNTUNED_STEPS = 2000
MASK_SEED = 7
TUNING_SCANS = ("brain16", "brain8")
TEST_SCANS = ("head8", "mprage", "fold-over")
UNTUNED_PRIORS = {
    "ConvDecoder": ConvDecoder(channels=32),
    "Deep Decoder": DeepDecoder(
        channels=46, layers=10, input_size=16, filter_size=1, step_size=0.008
    ),
    "DIP": DeepImagePrior(channels=32, step_size=0.008),
}


def load_cropped_kspace(name):
    """Return the center of a scan's first slice, of shape (coils, CROP_SIZE, CROP_SIZE)."""
    kspace = load_scan(name).kspace[0]
    rows, columns = (
        slice(max(size - CROP_SIZE, 0) // 2, (size + CROP_SIZE) // 2) for size in kspace.shape[1:]
    )
    return kspace[:, rows, columns]


def get_tuned_recipe(prior):
    """Return the cached recipe for `prior`, tuned on `TUNING_SCANS`."""

    def tune_prior():
        examples = [load_cropped_kspace(name) for name in TUNING_SCANS]
        return json.loads(autoprior.tune(examples, TASK, prior=prior).to_json())

    load_or_measure(f"table-recipe-{prior}", tune_prior)
    return Recipe.load(RESULTS_DIRECTORY / f"table-recipe-{prior}.json")


def compute_metrics(name, recipe):
    """Return the metrics of one scan's reconstruction against its fully sampled image."""
    kspace = load_cropped_kspace(name)
    mask = Task.parse(TASK).build_line_mask(kspace.shape[1:], MASK_SEED)
    x = autoprior.mri(kspace, mask, recipe=recipe, jobs=1)
    return autoprior.compare(x, autoprior.mri(kspace))


def main():
    """Print each method's mean metrics over `TEST_SCANS`."""
    recipes = {"Zero-filled": Recipe((Member(Smoothness()),)), "Default": None}
    for method, prior in UNTUNED_PRIORS.items():
        recipes[method] = Recipe((Member(prior, UNTUNED_STEPS),))
    recipes["Tuned ConvDecoder"] = get_tuned_recipe("conv-decoder")
    recipes["Tuned Deep Decoder"] = get_tuned_recipe("deep-decoder")
    results = Parallel(2, return_as="generator")(
        delayed(load_or_measure)(f"table {method} {name}", partial(compute_metrics, name, recipe))
        for method, recipe in recipes.items()
        for name in TEST_SCANS
    )
    for method, recipe in recipes.items():
        rows = [next(results) for _ in TEST_SCANS]
        means = (f"{metric} {np.mean([row[metric] for row in rows]):.3f}" for metric in rows[0])
        print(f"{method:20}", *means, recipe or "", flush=True)


if __name__ == "__main__":
    main()
