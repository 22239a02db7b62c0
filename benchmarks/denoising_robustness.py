"""Whether `denoise` harms any of 200 varied inputs, and whether its expected error is right.

An input is harmed if the output's RMSE against the truth is over 0.2 dB above the input's. A clean
input has no error, so its RMSE is taken to be 1/255 of its range (a PSNR of 48 dB): it is harmed if
it changes by more than one 8-bit gray level. For clean inputs only, the expected and the true
error are raised to that level too before they are compared.

Tune on the development split only. The held-out split has other seeds and other source pixels.
Results are cached under a hash of the package's files, so a run resumes until the code changes.
"""

import argparse
import hashlib
from collections import defaultdict
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
from common import format_table_row, load_or_measure
from denoising_cases import CASE_COUNT, SPLITS, build_case

import autoprior

MAX_LOSS_DB = 0.2
MAX_ERROR_FACTOR = 1.5
CLEAN_ERROR_FRACTION = 1 / 255
MAX_GAIN_DB = 30
"""Caps the gain of an output that equals the truth, so that means stay finite."""
WORST_CASE_COUNT = 10


def compute_rmse(estimate, truth):
    """Return the root mean square error, in float64."""
    return float(np.sqrt(np.mean((estimate - truth) ** 2)))


def measure_case(case, effort, jobs):
    """Return the gain in dB, the ratio of the expected to the true error or None, and CPU time."""
    start = process_time()
    result = autoprior.denoise(case.noisy, kind="image", effort=effort, jobs=jobs, full_output=True)
    seconds = process_time() - start
    input_error = compute_rmse(case.noisy, case.truth)
    floor = 0.0 if input_error else CLEAN_ERROR_FRACTION * float(np.ptp(case.truth))
    input_error = max(input_error, floor)
    error = max(compute_rmse(result.x, case.truth), input_error * 10 ** (-MAX_GAIN_DB / 20))
    error_ratio = None
    if result.expected_error is not None:
        error_ratio = max(float(result.expected_error), floor) / max(error, floor)
    gain = float(20 * np.log10(input_error / error))
    return {"gain": gain, "error_ratio": error_ratio, "seconds": seconds}


def is_harmed(row):
    """Return whether the output is worse than the input, or is not finite."""
    return not row["gain"] >= -MAX_LOSS_DB


def is_miscalibrated(row):
    """Return whether an expected error is present and off by more than `MAX_ERROR_FACTOR`."""
    ratio = row["error_ratio"]
    return ratio is not None and not 1 / MAX_ERROR_FACTOR <= ratio <= MAX_ERROR_FACTOR


def format_case(row):
    """Return one line with a case's index, categories and measurements."""
    ratio = "absent" if row["error_ratio"] is None else f"{row['error_ratio']:.2f}"
    return (
        f"{row['index']:3} {' '.join(row['categories'].values()):58}"
        f" {row['gain']:+6.2f} dB  expected/true {ratio:6} {row['seconds']:5.1f} s"
    )


def print_summary(rows):
    """Print the means by category, the worst cases and the totals."""
    groups = defaultdict(list)
    for row in rows:
        for name, value in row["categories"].items():
            groups[f"{name}: {value}"].append(row)
    print("\n| Category | Inputs | Mean gain, dB | Worst | Harmed | Miscalibrated | Absent |")
    print("|---" * 7 + "|")
    for name, group in sorted(groups.items()):
        gains = [row["gain"] for row in group if row["categories"]["noise"] != "clean"]
        cells = [name, len(group), f"{np.mean(gains):+.2f}" if gains else "-"]
        cells.append(f"{min(row['gain'] for row in group):+.2f}")
        cells += [sum(map(is_harmed, group)), sum(map(is_miscalibrated, group))]
        cells.append(sum(row["error_ratio"] is None for row in group))
        print(format_table_row(cells))
    print("\nMeans omit clean inputs. Lowest gains:")
    for row in sorted(rows, key=lambda row: row["gain"])[:WORST_CASE_COUNT]:
        print(format_case(row))
    calibrated_count = len(rows) - sum(map(is_miscalibrated, rows))
    print(f"\nOver {MAX_LOSS_DB} dB worse: {sum(map(is_harmed, rows))} of {len(rows)}")
    print(f"Expected error within a factor of {MAX_ERROR_FACTOR}, or absent: {calibrated_count}")
    print(f"Expected error absent: {sum(row['error_ratio'] is None for row in rows)}")


def hash_sources():
    """Return a short digest of the package's code and weights, and of this benchmark."""
    package = Path(autoprior.__file__).parent
    paths = [*package.rglob("*.py"), *package.rglob("*.safetensors")]
    paths += Path(__file__).parent.glob("denoising_*.py")
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:8]


def parse_arguments():
    """Return the command-line options."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=SPLITS, default=SPLITS[0])
    parser.add_argument("--effort", choices=["quick", "normal", "thorough"], default="normal")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--indices", type=int, nargs="+", default=range(CASE_COUNT))
    parser.add_argument("--step", type=int, default=1, help="run every STEP-th selected case")
    parser.add_argument("--only", nargs="+", default=[], help="required categories: sky weak")
    parser.add_argument("--label", help="cache key, in place of the hash of the code")
    return parser.parse_args()


def main():
    """Measure the selected cases, and print each and a summary."""
    arguments = parse_arguments()
    prefix = f"robustness {arguments.label or hash_sources()} {arguments.split} {arguments.effort}"
    cases = [(index, build_case(arguments.split, index)) for index in arguments.indices]
    cases = [pair for pair in cases if {*arguments.only} <= {*pair[1].categories.values()}]
    if not cases:
        raise SystemExit(f"no case has all of the categories {arguments.only}")
    rows = []
    for index, case in cases[:: arguments.step]:
        measure = partial(measure_case, case, arguments.effort, arguments.jobs)
        row = load_or_measure(f"{prefix} {index}", measure)
        rows.append(row | {"index": index, "categories": case.categories})
        print(format_case(rows[-1]), flush=True)
    print_summary(rows)


if __name__ == "__main__":
    main()
