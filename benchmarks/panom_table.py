"""The PANOM poster's table and its plot of beta, on the shared faces. It resumes.

It measures wall time, so the machine must be otherwise idle.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    DATA_DIRECTORY,
    DOCS_DIRECTORY,
    RESULTS_DIRECTORY,
    format_table_row,
    load_faces,
    load_or_measure,
    time_call,
)
from matplotlib.figure import Figure
from PIL import Image

import autoprior
from autoprior import Panom

IMAGE_COUNT = 50
IMAGE_SIZE = 32
FLOW_PATH = RESULTS_DIRECTORY / "faces.safetensors"
TASKS = {"Gaussian": "noise:0.1", "Poisson": "poisson:255", "Compressive": "compress:256"}
DATASETS = ("test", "other")
"""Held-out faces, and out-of-distribution crops of photos."""
BETA_RULES = {
    **{f"alpha = {alpha:g}": Panom.poster(alpha) for alpha in (0, 0.5, 1)},
    "Best references": Panom.poster(0.5, "best"),
    "Default": Panom(),
    "beta = 1": 1.0,
}
INITIALIZATIONS = {"100 times too low": Panom(start=0.003), "100 times too high": Panom(start=30)}


def load_dataset(dataset):
    """Return the images of one of `DATASETS`, in [0, 1]."""
    if dataset == "test":
        return load_faces("test", IMAGE_COUNT) / 255
    paths = sorted((DATA_DIRECTORY / "images").glob("*.png"))
    photos = [Image.open(path).convert("L") for path in paths if "mask" not in path.name]
    rng = np.random.default_rng(1)
    crops = []
    for index in range(IMAGE_COUNT):
        photo = np.asarray(photos[index % len(photos)])
        top, left = rng.integers(np.subtract(photo.shape, IMAGE_SIZE))
        crops.append(photo[top : top + IMAGE_SIZE, left : left + IMAGE_SIZE])
    return np.array(crops) / 255


def build_problems(task, dataset):
    """Return one problem per image. Compressive measurements get noise of a tenth of their std."""
    problems = []
    for seed, x in enumerate(load_dataset(dataset)):
        noise_std = 0.1 * autoprior.degrade(x, task, seed=seed).y.std() if "compress" in task else 0
        problem = autoprior.degrade(x, task, noise=noise_std, seed=seed)
        problems.append(autoprior.Problem(problem.operator, problem.y, problem.noise, (0, 1)))
    return problems


def measure_cell(task, dataset, time_calibration, options):
    """Solve all problems. With `time_calibration`, do so on an empty cache and then again."""
    solve = partial(autoprior.solve_many, build_problems(task, dataset), alike=False, **options)
    with tempfile.TemporaryDirectory() as empty_cache:
        cache = empty_cache if time_calibration else str(RESULTS_DIRECTORY / "calibrations")
        os.environ["AUTOPRIOR_CACHE"] = cache
        results, first_seconds = time_call(solve)
        seconds = time_call(solve)[1] if time_calibration else first_seconds
        calibration_count = len(list(Path(empty_cache).iterdir()))
    estimates = np.array([result.x for result in results])
    errors = np.sqrt(np.mean((estimates - load_dataset(dataset)) ** 2, (1, 2)))
    expected_errors = np.array([result.expected_error or 0 for result in results])
    trajectories = [result.trajectory for result in results[:8] if result.trajectory is not None]
    return {
        "psnr": (-20 * np.log10(errors)).tolist(),
        "seconds": seconds,
        "calibration": (first_seconds - seconds) / max(calibration_count, 1),
        "expected": (expected_errors / errors).tolist(),
        "paths": [trajectory[:, 0].tolist() for trajectory in trajectories],
    }


def get_cell(task, dataset, name, time_calibration=False, **options):
    """Return the cached result of `measure_cell`. The `options` go to `solve_many`."""
    measure = partial(measure_cell, task, dataset, time_calibration, options)
    return load_or_measure(f"panom {task} {dataset} {name}", measure)


def search_beta_grid(task, dataset, point_count, prefix="", beta_range=(0.01, 10), **options):
    """Return each image's oracle beta and its PSNR. Grids reuse the betas they have in common."""
    betas = np.geomspace(*beta_range, point_count).round(6)
    cells = [
        get_cell(task, dataset, f"{prefix}fixed {beta:g}", beta=beta, flow=FLOW_PATH, **options)
        for beta in betas
    ]
    scores = np.array([cell["psnr"] for cell in cells])
    assert 0 < scores.mean(1).argmax() < point_count - 1, f"best beta is an end of {beta_range}"
    seconds = sum(cell["seconds"] for cell in cells)
    return {"psnr": scores.max(0), "seconds": seconds, "best": betas[scores.argmax(0)]}


def format_psnr(cell):
    """Return the cell's mean PSNR and its standard error."""
    standard_error = np.std(cell["psnr"], ddof=1) / IMAGE_COUNT**0.5
    return f"{np.mean(cell['psnr']):.2f} ± {standard_error:.2f}"


def print_row(*cells):
    """Print one row of a Markdown table."""
    print(format_table_row(cells), flush=True)


def print_default_rule_row(title, task, dataset):
    """Compare the default rule with the oracle grid, and with itself from poor initial betas."""
    default = get_cell(task, dataset, "Default", dataset == "test", flow=FLOW_PATH)
    oracle = search_beta_grid(task, dataset, 15)
    calibrated = default if dataset == "test" else get_cell(task, dataset, "again", flow=FLOW_PATH)
    psnr_changes = []
    for name, rule in INITIALIZATIONS.items():
        cell = get_cell(task, dataset, name, flow=FLOW_PATH, beta=rule)
        psnr_changes.append(f"{np.mean(cell['psnr']) - np.mean(default['psnr']):+.2f}")
    print_row(
        title,
        dataset,
        f"{np.mean(oracle['psnr'] - default['psnr']):.2f}",
        f"{oracle['seconds'] / calibrated['seconds']:.1f}",
        f"{calibrated['seconds']:.1f}",
        f"{default['calibration']:.0f}",
        *psnr_changes,
        np.quantile(default["expected"], [0.1, 0.9]).round(2),
    )


def print_poster_row(title, task, dataset):
    """Print the PSNR of each rule and of oracle grids of three sizes."""
    cells = [
        get_cell(task, dataset, name, flow=FLOW_PATH, beta=rule)
        for name, rule in BETA_RULES.items()
    ]
    point_counts = (9, 14, 19) if "compress" in task else (5, 10, 15)
    cells += [search_beta_grid(task, dataset, count) for count in point_counts]
    print_row(title, dataset, *map(format_psnr, cells))


def plot_trajectories():
    """Plot beta against the update, from cached cells, with each oracle beta as a dotted line."""
    figure = Figure((10, 5.2), layout="constrained")
    panels = figure.subplots(2, 3, sharey=True)
    for column, (title, task) in zip(panels.T, TASKS.items(), strict=True):
        oracle_betas = search_beta_grid(task, "other", 15)["best"]
        for axes, rule in zip(column, ("alpha = 0.5", "Default"), strict=True):
            for index, trajectory in enumerate(get_cell(task, "other", rule)["paths"][:5]):
                axes.semilogy(trajectory, color=f"C{index}")
                jitter = 1.02 ** (index - 2)  # Separates the lines of equal betas.
                axes.axhline(oracle_betas[index] * jitter, color=f"C{index}", ls=":", lw=1)
            axes.set(title=f"{title}: {rule.lower()}", xlabel="Update")
            axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("beta")
    figure.savefig(DOCS_DIRECTORY / "panom.png", dpi=90)


def main():
    """Train the flow if it is missing, and print the tables."""
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    if not FLOW_PATH.exists():
        _, seconds = time_call(autoprior.train_flow, load_faces("train"), FLOW_PATH)
        print("Training took", seconds, "s")
    print("Bits per dimension:", autoprior.Flow.load(FLOW_PATH).history["bits"])
    rows = [(title, task, dataset) for title, task in TASKS.items() for dataset in DATASETS]
    timing_columns = ("Speedup", "s", "Calibration, s")
    print_row("", "", "Below the grid", *timing_columns, *INITIALIZATIONS, "Expected / true")
    for row in rows:
        print_default_rule_row(*row)
    print_row("", "", *BETA_RULES, "5 (9)", "10 (14)", "15 (19)")
    for row in rows:
        print_poster_row(*row)
    plot_trajectories()
    print_row("No examples", format_psnr(get_cell(TASKS["Compressive"], "test", "blind")))
    for prior in ("tv", "wavelet"):
        for task in (TASKS["Gaussian"], TASKS["Compressive"]):
            oracle = search_beta_grid(task, "test", 9, f"{prior} ", (0.04, 10), prior=prior)
            cell = get_cell(task, "test", prior, prior=prior, flow=FLOW_PATH)
            print_row(prior, task, format_psnr(cell), format_psnr(oracle))


if __name__ == "__main__":
    main()
