"""Stores calibrations in the user's cache directory. They hold statistics, and no signal values."""

import json
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from ..core import compute_digest
from ..runtime.atomic_write import write_atomically
from ..runtime.settings import Panom
from .adaptive_fit import Calibration

VERSION = 1
"""Increment it when a change to the fits or the update rules invalidates stored calibrations."""
STORED_FIELDS = {
    "weight": "weight",
    "balance": "log_balance",
    "errors": "error_model",
    "closeness": "reference_psnrs",
    "ratio": "norm_ratio",
}
"""From the keys of the JSON file to the fields of `Calibration`."""
CHECKSUM_KEY = "check"


def get_cache_path(prior_fingerprint: str, simulation_fingerprint: str, panom: Panom) -> Path:
    """Return the file of one calibration. It depends on no seed, so all runs share it."""
    rule = True if panom.alpha is None else panom.references
    settings = rule, panom.steps, panom.count
    key = compute_digest(VERSION, prior_fingerprint, simulation_fingerprint, settings)
    directory = os.environ.get("AUTOPRIOR_CACHE") or platformdirs.user_cache_path("autoprior")
    return Path(directory) / f"calibration-{key}.json"


def read_calibration(path: Path) -> Calibration | None:
    """Return the calibration at `path`, or None if the file is missing or damaged."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(path.read_bytes())
        values = {key: stored[key] for key in STORED_FIELDS}
        if stored[CHECKSUM_KEY] == compute_digest(values):
            return Calibration(**{STORED_FIELDS[key]: value for key, value in values.items()})
    return None


def write_calibration(path: Path, calibration: Calibration) -> None:
    """Write `calibration` if the cache is writable. Without a cache, runs are only slower."""
    values = {key: getattr(calibration, name) for key, name in STORED_FIELDS.items()}
    values = json.loads(json.dumps(values))  # The checksum is of the values as they are read.
    content = json.dumps(values | {CHECKSUM_KEY: compute_digest(values)}).encode()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically({path: content})
