"""Paths, timers, metrics and the result cache that all benchmarks use."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

REPOSITORY = Path(__file__).resolve().parents[1]
SHARED_DIRECTORY = Path(os.environ.get("AUTOPRIOR_SHARED", REPOSITORY.parent / "shared"))
DATA_DIRECTORY = SHARED_DIRECTORY / "data"
DOCS_DIRECTORY = REPOSITORY / "docs"
RESULTS_DIRECTORY = Path(__file__).with_name("results")
sys.path.append(str(SHARED_DIRECTORY / "yardstick"))


def _get_result_path(name):
    stem = name.replace("/", "-").replace(":", "-").replace(" ", "-")
    return RESULTS_DIRECTORY / f"{stem}.json"


def has_result(name):
    """Return whether the result called `name` is cached."""
    return _get_result_path(name).exists()


def load_result(name):
    """Return the cached result called `name`."""
    return json.loads(_get_result_path(name).read_text())


def load_or_measure(name, measure):
    """Return the result of `measure()`, cached as JSON so that a long benchmark can resume."""
    if not has_result(name):
        text = json.dumps(measure())
        RESULTS_DIRECTORY.mkdir(exist_ok=True)
        _get_result_path(name).write_text(text)
    return load_result(name)


def time_call(function, *args, **options):
    """Return the result of the call and its wall time in seconds."""
    start = time.perf_counter()
    result = function(*args, **options)
    return result, time.perf_counter() - start


def time_command(*arguments):
    """Run `autoprior`, and return its wall time in seconds and its peak memory in megabytes."""
    start = time.perf_counter()
    with subprocess.Popen(
        ["autoprior", *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"autoprior {arguments} failed with wait status {status}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def load_image(name, size=None):
    """Return a photo as (height, width, channels) in [0, 1], or its central square of `size`."""
    image = np.atleast_3d(np.asarray(Image.open(DATA_DIRECTORY / "images" / name)) / 255)[..., :3]
    if size is None:
        return image
    top, left = ((length - size) // 2 for length in image.shape[:2])
    return image[top : top + size, left : left + size]


def load_faces(split, count=None):
    """Return the first `count` 32x32 uint8 faces of the "train" or "test" split."""
    with np.load(DATA_DIRECTORY / "flow" / "lfwcrop_gray32.npz") as archive:
        return archive[split][:count]


def compute_psnr(estimate, truth):
    """Return the PSNR in dB, for a peak value of 1."""
    return float(-10 * np.log10(np.mean((estimate.reshape(truth.shape) - truth) ** 2)))


def compute_geometric_mean(values):
    """Return the geometric mean of an iterable of positive numbers."""
    return float(np.exp(np.mean(np.log(list(values)))))


def format_table_row(cells):
    """Return one row of a Markdown table."""
    return f"| {' | '.join(map(str, cells))} |"
