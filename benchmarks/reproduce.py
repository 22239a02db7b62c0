"""Tables 1 to 9 and Figure 3 of Sun, Zhao and Scarlett, through the public API. It resumes.

`reproduce.py [PATTERN...]` runs the cells whose names contain any pattern, by default all of them.
It then writes every cached result to `docs/reproduction.md`.
"""

import argparse
import time
from functools import partial

import joblib
import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, has_result, load_image, load_or_measure, load_result
from reproduction_page import write_page

import autoprior
from autoprior import Recipe, study

TRAIN_COUNT = 3
SYNTHETIC_TEST_COUNT = 20
NETWORK_STEPS = 1000
NOISE_TASKS = ["noise:0.1", "noise:0.05"]
SWEEP_TASKS = ["random:0.125", "block:0.25", "noise:0.05", "compress:500"]
SYNTHETIC_TASKS = ["block:0.5", "random:0.75", "compress:100", "noise:0.05"]
AIR_SIGNALS = {
    "NO2": {"column": "NO2(GT)", "length": 512},
    "O3": {"column": "PT08.S5(O3)", "length": 1024},
}


def list_tasks(missing_fractions, measurement_counts):
    """Return the names of the imputation, compressive sensing and denoising tasks."""
    tasks = [f"{mask}:{fraction}" for mask in ("block", "random") for fraction in missing_fractions]
    tasks += [f"compress:{count}" for count in measurement_counts]
    return tasks + NOISE_TASKS


ALL_TASKS = list_tasks((0.9, 0.75, 0.5, 0.25, 0.125), (100, 500, 1024))
TRANSFER_TASKS = list_tasks((0.5, 0.125), (100, 500))
COMPARISON_TASKS = {
    "rough": SYNTHETIC_TASKS,
    "smooth": SYNTHETIC_TASKS,
    "NO2": list_tasks((0.75, 0.5, 0.125), (25, 256)),
    "O3": list_tasks((0.75, 0.5, 0.125), (25, 256)),
    "photos": list_tasks((0.75, 0.5, 0.25), (400, 4096)),
}


def load_air_signals(column, length):
    """Return 8 signals in [0, 1]. As in Section 3.6, gaps are removed and the ends are joined."""
    path = DATA_DIRECTORY / "series" / "AirQualityUCI.csv"
    values = pd.read_csv(path, sep=";", decimal=",", na_values=[-200])[column].dropna()
    is_consecutive = values.index.to_series().diff() == 1
    joined = values.diff().where(is_consecutive, 0).cumsum().to_numpy()
    segments = joined[: 8 * length].reshape(8, length)
    return [(segment - segment.min()) / np.ptp(segment) for segment in segments]


def load_signals(dataset):
    """Return the training signals of `dataset`, followed by its test signals."""
    if dataset == "photos":
        names = ["kodim23", "head", "butterfly", "woman", "bird", "kate"]
        return [load_image(f"{name}.png", 128) for name in names]
    if dataset in AIR_SIGNALS:
        return load_air_signals(**AIR_SIGNALS[dataset])
    count = TRAIN_COUNT + SYNTHETIC_TEST_COUNT
    return [autoprior.gaussian_process(dataset, seed=500 + index) for index in range(count)]


def build_untuned_recipe(dataset, task):
    """Return the paper's untuned decoder, whose five blocks each double the size."""
    channels = 320 if task.startswith(("block", "random")) else 128
    input_size = 4 if dataset == "photos" else 128
    return Recipe.single("deep-decoder", NETWORK_STEPS, channels=channels, input_size=input_size)


def serialize_study(result):
    """Return a study's table and recipes as JSON data."""
    recipes = {name: recipe.to_json() for name, recipe in result.recipes.items()}
    return {"rows": result.table.to_dict("records"), "recipes": recipes}


def run_comparison(dataset, task, column, **options):
    """Measure one cell of Tables 5 to 9. A fixed recipe is tested on one signal only."""
    method = {
        "Tuned decoder": "deep-decoder",
        "Untuned decoder": build_untuned_recipe(dataset, task),
        "DIP": Recipe.single("dip", NETWORK_STEPS),
        "TV": "tv",
        "Lasso": "wavelet",
        "Default": "default",
    }[column]
    examples = load_signals(dataset)
    if isinstance(method, Recipe):
        examples = examples[: TRAIN_COUNT + 1]
    is_slow = dataset == "photos" or (dataset in AIR_SIGNALS and column == "Tuned decoder")
    effort = "quick" if is_slow and column != "Default" else "normal"
    return serialize_study(
        study.compare(
            examples, [task], {column: method}, train=TRAIN_COUNT, effort=effort, **options
        )
    )


def run_transfer(dataset, **options):
    """Measure the tuned settings and the transfer matrix of Tables 1 to 4."""
    examples = load_signals(dataset)[: 2 * TRAIN_COUNT]
    options["effort"] = "quick"
    cell = serialize_study(study.transfer(examples, TRANSFER_TASKS, train=TRAIN_COUNT, **options))
    for task in sorted(set(ALL_TASKS) - set(TRANSFER_TASKS)):
        recipe = autoprior.tune(examples[:TRAIN_COUNT], task, prior="deep-decoder", **options)
        cell["recipes"][task] = recipe.to_json()
    return cell


def run_sweep(dataset, task, **options):
    """Measure one task's curves of Figure 3."""
    examples = load_signals(dataset)[: 2 * TRAIN_COUNT]
    result = study.sweep(examples, task, train=TRAIN_COUNT, effort="quick", **options)
    return serialize_study(result)


def list_comparison_cells(columns):
    """Return the function that measures each cell of `columns`, by cell name."""
    return {
        f"{dataset} {task} {column}": partial(run_comparison, dataset, task, column)
        for column in columns
        for dataset, tasks in COMPARISON_TASKS.items()
        for task in tasks
    }


def list_cells():
    """Return the function that measures each cell, by result name, in ascending order of cost."""
    cells = list_comparison_cells(["Default", "Tuned decoder", "TV", "Lasso"])
    for dataset in ("rough", "smooth"):
        cells[f"{dataset} transfer"] = partial(run_transfer, dataset)
        for task in SWEEP_TASKS:
            cells[f"{dataset} {task} sweep"] = partial(run_sweep, dataset, task)
    cells |= list_comparison_cells(["Untuned decoder", "DIP"])
    return {f"paper {name}": run_cell for name, run_cell in cells.items()}


def measure_cell(name, run_cell, device):
    """Run one cell on one core, and add its CPU seconds to the result."""
    start = time.process_time()
    cell = run_cell(jobs=1, device=device)
    print(name, [round(row["psnr"], 2) for row in cell["rows"][:3]], flush=True)
    return cell | {"seconds": time.process_time() - start, "device": device}


def main():
    """Measure the selected cells in parallel, and write the page."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=joblib.cpu_count())
    arguments = parser.parse_args()
    cells = list_cells()
    joblib.Parallel(arguments.jobs, batch_size=1)(
        joblib.delayed(load_or_measure)(name, partial(measure_cell, name, run, arguments.device))
        for name, run in cells.items()
        if any(pattern in name for pattern in arguments.patterns)
    )
    results = {name.removeprefix("paper "): load_result(name) for name in cells if has_result(name)}
    write_page(results, len(cells))


if __name__ == "__main__":
    main()
