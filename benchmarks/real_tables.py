"""Measure `fill` on real tables with hidden outages, beside interpolation and gradient boosting.

Usage: python real_tables.py [TABLE ...] [--data DIRECTORY ...] [--rows N] [--seeds N ...]

A score is -20 log10 of the columns' mean RMSE / std on the hidden cells. Results are cached by
`--label`, so an interrupted run resumes. Tables whose files are absent are skipped.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, format_table_row, load_or_measure
from real_table_cases import TABLES, draw_outages

import autoprior

MAX_ERROR_RATIO = 1.5
HEADER = (
    "Table",
    "Score, dB",
    "Coverage",
    "Columns within 1.5",
    "Over interpolation",
    "Over boosting",
    "Quick minus normal",
    "CPU seconds",
)


def interpolate_linearly(damaged):
    """Return the table with each column interpolated, and its ends held constant."""
    return damaged.interpolate(limit_direction="both")


def impute_by_boosting(damaged):
    """Regress each column on the others, with their gaps, and on the calendar and the time."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    times = damaged.index
    hours = times.hour + times.minute / 60
    calendar = np.column_stack([hours, times.day_of_week, times.day_of_year, np.arange(len(times))])
    values = damaged.to_numpy(copy=True)
    for column, is_missing in enumerate(np.isnan(values).T):
        inputs = np.hstack([np.delete(damaged.to_numpy(), column, 1), calendar])
        model = HistGradientBoostingRegressor(random_state=0)
        model.fit(inputs[~is_missing], values[~is_missing, column])
        values[is_missing, column] = model.predict(inputs[is_missing])
    return values


def compute_column_rms(values, hidden):
    """Return each column's root mean square over its `hidden` cells."""
    return np.sqrt(np.mean(np.square(np.asarray(values, float)), 0, where=hidden))


def compute_score(estimate, truth, hidden):
    """Return the score in dB."""
    errors = compute_column_rms(np.asarray(estimate) - truth.to_numpy(), hidden)
    return float(-20 * np.log10(np.mean(errors / truth.std().to_numpy())))


def measure_peers(truth, hidden):
    """Return the score of each peer."""
    damaged = truth.mask(hidden)
    return {
        "interpolation": compute_score(interpolate_linearly(damaged), truth, hidden),
        "boosting": compute_score(impute_by_boosting(damaged), truth, hidden),
    }


def run_fill(damaged, effort):
    """Return the estimate, error map and interval limits, as arrays of the shape of `damaged`."""
    is_long = damaged.columns.nlevels > 1
    data = damaged.stack().reset_index(level=1) if is_long else damaged
    result = autoprior.fill(data, missing=(), effort=effort, full_output=True, jobs=1)
    frames = [result.x, result.error_map, result.lower, result.upper]
    if is_long:
        stations = data.iloc[:, 0]
        frames = [frame.set_index(stations, append=True).unstack() for frame in frames]
    return [frame[damaged.columns].to_numpy(float) for frame in frames]


def measure_fill(truth, hidden, effort):
    """Return the score, the coverage, and each column's actual and expected error."""
    start = time.process_time()
    estimate, error_map, lower, upper = run_fill(truth.mask(hidden), effort)
    values = truth.to_numpy()
    return {
        "seconds": time.process_time() - start,
        "score": compute_score(estimate, truth, hidden),
        "coverage": float(((lower <= values) & (values <= upper))[hidden].mean()),
        "actual": compute_column_rms(estimate - values, hidden).tolist(),
        "expected": compute_column_rms(error_map, hidden).tolist(),
    }


def measure_table(name, truth, seed, label):
    """Return the figures of one table under one draw of outages."""
    hidden = draw_outages(truth, name, seed)
    key = f"real-tables/{name}/{len(truth)}/{seed}"
    peers = load_or_measure(f"{key}/peers", partial(measure_peers, truth, hidden))
    normal, quick = (
        load_or_measure(f"{key}/{label}/{effort}", partial(measure_fill, truth, hidden, effort))
        for effort in ("normal", "quick")
    )
    log_ratios = np.log(np.divide(normal["expected"], normal["actual"]))
    return {
        "score": normal["score"],
        "coverage": normal["coverage"],
        "calibrated_count": np.sum(np.abs(log_ratios) <= np.log(MAX_ERROR_RATIO)),
        "column_count": len(log_ratios),
        "interpolation": normal["score"] - peers["interpolation"],
        "boosting": normal["score"] - peers["boosting"],
        "quick": quick["score"] - normal["score"],
        "seconds": normal["seconds"],
    }


def format_figures(name, runs):
    """Return the Markdown row of the DataFrame `runs`, with totals of counts and other means."""
    means = runs.mean()
    cells = [
        name,
        f"{means.score:.2f}",
        f"{means.coverage:.1%}",
        f"{runs.calibrated_count.sum()} of {runs.column_count.sum()}",
        f"{means.interpolation:+.2f}",
        f"{means.boosting:+.2f}",
        f"{means.quick:+.2f}",
        f"{means.seconds:.1f}",
    ]
    return format_table_row(cells)


def main():
    """Print one row for each table, and one for all."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", choices=list(TABLES), metavar="TABLE")
    parser.add_argument("--data", type=Path, action="append", default=[DATA_DIRECTORY])
    parser.add_argument("--rows", type=int, default=8000, help="the leading rows of each table")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10], help="0 to 9 were tuned on")
    parser.add_argument("--label", default="current", help="names the cached results of fill")
    arguments = parser.parse_args()

    print(format_table_row(HEADER), format_table_row(["---"] * len(HEADER)), sep="\n")
    all_runs = []
    for name in arguments.tables or TABLES:
        if not (path := TABLES[name].find_file(arguments.data)):
            print(f"Skipped {name}: found no {TABLES[name].file_pattern}")
            continue
        truth = TABLES[name].read(path).iloc[: arguments.rows].astype(float)
        runs = [measure_table(name, truth, seed, arguments.label) for seed in arguments.seeds]
        print(format_figures(name, pd.DataFrame(runs)), flush=True)
        all_runs += runs
    if all_runs:
        print(format_figures("All", pd.DataFrame(all_runs)))


if __name__ == "__main__":
    main()
