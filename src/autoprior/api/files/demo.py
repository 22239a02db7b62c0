"""Damages a synthetic table and image, recovers them, and writes the files and a report."""

import hashlib
import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy import ndarray

from ...core.arguments import validate_path
from ...errors import InputError
from ...io.images.formats import encode_pixels
from ...operators import Mask
from ...pipeline.result import Result
from ...reporting.page import Page, Section
from ...reporting.results import build_result_page
from ...runtime.atomic_write import check_writable, write_atomically
from ...simulation.signals import make_sensor_table, make_test_image
from ..imputation import fill
from ..restoration import inpaint
from .options import FilePath, FileSearchOptions, FileSettings
from .summary import describe_result

logger = logging.getLogger(__name__)
COLUMN_NAMES = ["temperature", "humidity", "power"]
DATA_FILE_NAMES = ("damaged.png", "mask.png", "repaired.png", "gaps.csv", "filled.csv")
REPORT_NAME = "report.html"
MANIFEST_NAME = ".autoprior-demo.json"
"""It holds the SHA-256 of each file that the demo wrote. Only those files are replaced."""


def run_demo(output_directory: FilePath, **options: Unpack[FileSearchOptions]) -> None:
    """Recover a built-in table and image, as `autoprior demo` does.

    Parameters
    ----------
    output_directory : str or Path
        Receives the damaged and recovered files, and `report.html` unless `report` is given.
    **options
        As for `solve`, and `report`.

    Raises
    ------
    InputError
        If one of those files exists and is not an unchanged output of the demo.
    """
    directory = validate_path("output_directory", output_directory)
    settings = FileSettings.from_options(options, FileSearchOptions)
    report_path = settings.report or directory / REPORT_NAME
    implicit_names = DATA_FILE_NAMES if settings.report else (*DATA_FILE_NAMES, REPORT_NAME)
    manifest = _read_manifest(directory)
    for name in implicit_names:
        path = directory / name
        if path.is_file() and manifest.get(name) != _compute_checksum(path.read_bytes()):
            raise InputError(f"the demo would replace {path}; give it a new directory with -o")
    directory.mkdir(parents=True, exist_ok=True)
    check_writable([report_path, *(directory / name for name in DATA_FILE_NAMES)], [])

    table = make_sensor_table()
    outages = [Mask.random((len(table),), 0.15, block=12, seed=seed) for seed in range(3)]
    gaps = ~np.hstack([mask.known for mask in outages])
    damaged_table = np.where(gaps, np.nan, table)
    filled = fill(damaged_table, **_build_job_options(settings, "table"))

    image = make_test_image()
    holes = ~Mask.random(image.shape[:2], 0.6).known
    damaged_image = np.where(holes, 0, image)
    repaired = inpaint(damaged_image, holes, **_build_job_options(settings, "picture"))

    sections = _describe_example("A table of three sensors", filled, table, gaps)
    sections += _describe_example("An image", repaired, image, holes[..., 0])
    pixels = {
        "damaged.png": damaged_image,
        "mask.png": np.uint8(255) * holes,
        "repaired.png": repaired.x,
    }
    contents = {directory / name: encode_pixels(each, Path(name)) for name, each in pixels.items()}
    contents[directory / "gaps.csv"] = _encode_csv(damaged_table)
    contents[directory / "filled.csv"] = _encode_csv(filled.x)
    contents[report_path] = settings.encode_report(Page("autoprior demo", sections=sections))
    manifest |= {name: _compute_checksum(contents[directory / name]) for name in implicit_names}
    write_atomically(contents | {directory / MANIFEST_NAME: json.dumps(manifest).encode()})
    logger.info(
        f"Wrote the damaged and repaired files to {directory}. Open {report_path} to see them."
    )


def _read_manifest(directory: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((directory / MANIFEST_NAME).read_bytes()))
    return {}


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _build_job_options(settings: FileSettings, study_name: str) -> Mapping[str, Any]:
    options = {**settings.solver_options, "full_output": True}
    if "study" in options:
        options["study"] = Path(options["study"]) / study_name
    if "time_limit" in options:
        options["time_limit"] /= 2
    return options


def _encode_csv(table: ndarray) -> bytes:
    lines = [",".join(["time", *COLUMN_NAMES])]
    for hour, row in enumerate(table):
        cells = ["" if np.isnan(value) else f"{value:.2f}" for value in row]
        lines.append(",".join([str(hour), *cells]))
    return "\n".join([*lines, ""]).encode()


def _describe_example(
    title: str, result: Result, truth: ndarray, missing: ndarray
) -> list[Section]:
    """Log the result beside its true error, and return its sections of the report."""
    assert result.scene
    true_error = np.sqrt(np.mean((result.x - truth.astype(float))[missing] ** 2))
    logger.info(f"{title}, with {missing.mean():.0%} missing.")
    for line in describe_result(result, "plain interpolation"):
        logger.info(line)
    logger.info(f"True error: {true_error:.3g}\n")
    scene = replace(
        result.scene, column_names=COLUMN_NAMES, truth=truth if truth.ndim == 2 else None
    )
    page = build_result_page(replace(result, scene=scene))
    summary = ". ".join(f"{name}: {value}" for name, value in page.summary)
    first_section, *other_sections = page.sections
    return [replace(first_section, title=title, text=f"{summary}."), *other_sections]
