"""Measures the peak resident memory of `autoprior fill` on generated CSV files.

    python benchmarks/table_memory.py [LAYOUT ...] [--scale 4] [--options "--effort quick"]

Prints each file's size, the peak including the interpreter, and their ratio.
"""

import argparse
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Layout(NamedTuple):
    """The shape of a table of about 37 MB."""

    row_count: int
    column_count: int
    has_timestamps: bool


LAYOUTS = {
    "narrow": Layout(row_count=1_000_000, column_count=3, has_timestamps=True),
    "numeric": Layout(row_count=1_000_000, column_count=6, has_timestamps=False),
    "wide": Layout(row_count=30_000, column_count=200, has_timestamps=True),
}
MISSING_FRACTION = 0.02


def write_table(path: Path, layout: Layout, scale: float) -> None:
    """Write noisy sinusoids with two decimals, and with cells missing at random."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    shape = round(layout.row_count * scale), layout.column_count
    phases = 2 * np.pi * np.arange(shape[0])[:, None] / 1440 + np.arange(shape[1])
    values = 50 + 20 * np.sin(phases) + rng.normal(0, 0.3, shape)
    values[rng.random(shape) < MISSING_FRACTION] = np.nan
    frame = pd.DataFrame(values.round(2)).add_prefix("sensor_")
    if layout.has_timestamps:
        frame.insert(0, "time", pd.date_range("2020-01-01", periods=shape[0], freq="min"))
    frame.to_csv(path, index=False)


def measure_peak_bytes(command: list[str]) -> int:
    """Run `command`, and return its maximum resident set size."""
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{shlex.join(command)} failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    """Print a Markdown table with one row for each layout."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layouts", nargs="*", choices=LAYOUTS)
    parser.add_argument("--scale", type=float, default=1, help="Multiplies the number of rows.")
    parser.add_argument("--options", default="", help="Further options of `autoprior fill`.")
    arguments = parser.parse_args()
    print("| Layout | File (MB) | Peak (MB) | Ratio |\n|---|---|---|---|")
    for name in arguments.layouts or LAYOUTS:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "input.csv"
            # A child inherits its parent's peak, so this process must never hold the table.
            writer = multiprocessing.Process(
                target=write_table, args=(path, LAYOUTS[name], arguments.scale)
            )
            writer.start()
            writer.join()
            command = [sys.executable, "-m", "autoprior", "fill", str(path)]
            command += ["-o", str(path.with_name("output.csv")), *shlex.split(arguments.options)]
            peak = measure_peak_bytes(command)
            size = path.stat().st_size
        print(f"| {name} | {size / 1e6:.0f} | {peak / 1e6:.0f} | {peak / size:.1f} |", flush=True)


if __name__ == "__main__":
    main()
