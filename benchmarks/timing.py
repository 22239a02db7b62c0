"""Seconds and peak memory of each feature at three sizes, by command and in Python. It resumes.

`timing.py [PATTERN]` runs the features whose names contain the pattern, and prints a Markdown
table. Each measurement runs in a new process.
"""

import multiprocessing
import resource
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial

import numpy as np
from common import format_table_row, load_or_measure, time_call, time_command
from timed_jobs import FEATURES

FEATURES_WITHOUT_WARMUP = ["train-flow"]
"""Their step count is independent of the size, so a warm-up would take as long as the run."""


def measure_in_python(name, size, directory):
    """Return the job's command line, and the measurements of its Python call and its baseline.

    "python" is [seconds, peak megabytes], and "peer" is [seconds, autoprior's margin in dB]. A
    small run first loads the libraries.
    """
    warnings.simplefilter("ignore")
    feature = FEATURES[name]
    with chdir(directory):
        warmup_job = feature.build_job(feature.sizes[0])
        job = feature.build_job(size)
        if name not in FEATURES_WITHOUT_WARMUP:
            warmup_job.run_autoprior()
        estimate, seconds = time_call(job.run_autoprior)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        measurements = {"python": [seconds, megabytes]}
        if job.run_baseline:
            warmup_job.run_baseline()
            baseline_estimate, seconds = time_call(job.run_baseline)
            score = job.compute_score(np.asarray(estimate))
            baseline_score = job.compute_score(np.asarray(baseline_estimate))
            measurements["peer"] = [seconds, score - baseline_score]
    return job.command_line, measurements


def measure_feature(name, size):
    """Return the result of `measure_in_python`, plus the command's [seconds, peak megabytes]."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, context) as pool:
        command_line, measurements = pool.submit(measure_in_python, name, size, directory).result()
        effort = [] if command_line.startswith("degrade") else ["--effort", "quick"]
        with chdir(directory):
            return measurements | {"command": time_command(*command_line.split(), *effort)}


def format_seconds(seconds):
    """Return a duration with two decimals below 1 s, one below 10 s, and otherwise none."""
    if seconds < 1:
        return f"{seconds:.2f}"
    return f"{seconds:.1f}" if seconds < 10 else f"{seconds:.0f}"


def build_row(name):
    """Measure a feature at each size, and return the cells of its table row."""
    feature = FEATURES[name]
    runs = [
        load_or_measure(f"timing {name} {size}", partial(measure_feature, name, size))
        for size in feature.sizes
    ]

    def format_runs(key, index, format_value):
        return " / ".join(format_value(run[key][index]) if key in run else "-" for run in runs)

    sizes = (" x ".join(f"{length:,}" for length in np.ravel(size)) for size in feature.sizes)
    cells = [name, f"{' / '.join(sizes)} {feature.unit}".strip()]
    for key in ("command", "python"):
        cells += [format_runs(key, 0, format_seconds), format_runs(key, 1, "{:,.0f}".format)]
    if feature.baseline is None:
        return [*cells, "", "", ""]
    baseline_seconds = format_runs("peer", 0, format_seconds)
    return [*cells, feature.baseline, baseline_seconds, format_runs("peer", 1, "{:+.1f}".format)]


def main():
    """Print the start-up time and the table."""
    pattern = "".join(sys.argv[1:])
    print(f"--help: {np.median([time_command('--help')[0] for _ in range(9)]):.2f} s\n")
    print("| Feature | Sizes | Command, s | MB | Python, s | MB | Baseline | s | Margin, dB |")
    print("|---" * 9 + "|")
    for name in FEATURES:
        if pattern in name:
            print(format_table_row(build_row(name)), flush=True)


if __name__ == "__main__":
    main()
