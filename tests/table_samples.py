"""Small tables with known values, for the tests of schemas and inserted rows."""

from pathlib import Path

import numpy as np
import pandas as pd


def make_times(count, step="h", start="2024-02-20"):
    """Return `count` evenly spaced timestamps."""
    return pd.date_range(start, periods=count, freq=step)


def make_wave(count, mean=20.0, seed=0, noise_std=0.05):
    """Return a slow sinusoid of amplitude 3 with white noise, with two decimals."""
    noise = np.random.default_rng(seed).normal(0, noise_std, count)
    return (mean + 3 * np.sin(np.arange(count) / 9 + seed) + noise).round(2)


def make_long_table(count=40):
    """Return the hourly series of two sites and three variables, sorted by time."""
    keys = [(site, name) for site in ("east", "west") for name in ("flow", "level", "salt")]
    parts = [
        pd.DataFrame(
            {
                "time": make_times(count),
                "site": site,
                "variable": name,
                "value": make_wave(count, 100.0 * (index + 1), index),
            }
        )
        for index, (site, name) in enumerate(keys)
    ]
    return pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)


def write_lines(name, *blocks):
    """Write the lines of `blocks` to the file `name`, and return its path."""
    path = Path(name)
    path.write_text("".join(f"{line}\n" for block in blocks for line in block))
    return path


def format_rows(columns, separator=",", header=True):
    """Return the DataFrame of `columns` as delimited lines."""
    return pd.DataFrame(columns).to_csv(sep=separator, header=header, index=False).splitlines()
