"""The functions that start from clean files: `degrade_file` and `tune_files`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from ...core.arguments import validate_path
from ...core.arrays import Kind
from ...errors import InputError
from ...io.examples import list_input_files
from ...io.measurements import encode_measurements
from ...io.numpy_files import encode_array
from ...io.signals import SUFFIXES, read_source
from ...kspace.scan import Scan
from ...pipeline.tuning_result import Tuning
from ...runtime.atomic_write import check_suffix, check_writable
from ...simulation.tasks import Task
from ..degradation import degrade
from ..tuning import tune
from .batch import write_outputs
from .options import (
    FilePath,
    FileSearchOptions,
    FileSettings,
    ReadOptions,
    read_clean_examples,
    to_paths,
)

logger = logging.getLogger(__name__)
SCAN_SUFFIXES = {".npy", ".mat", ".h5", ".mrd", ".cfl"}
type Domain = Literal["kspace", "image"]


def degrade_file(
    path: FilePath,
    output: FilePath,
    task: str,
    *,
    noise: float = 0.0,
    seed: int = 0,
    kind: Kind | None = None,
    axes: str | None = None,
    domain: Domain | None = None,
    **options: Unpack[ReadOptions],
) -> None:
    """Simulate measurements of a clean file, as `autoprior degrade` does.

    Parameters
    ----------
    path : str or Path
        A clean image, table, array or scan.
    output : str or Path
        A `.npz` file of measurements, or for a scan also a `.npy` file of masked k-space.
    task, noise, seed, kind
        As for `degrade`.
    axes, domain
        As for `mri_files`.
    **options
        How the file is read: `variable`, `missing`, `encoding`, `decimal` and `date_format`.

    Raises
    ------
    InputError
        If the input, task or output is invalid.
    """
    path = validate_path("path", path)
    output = validate_path("output", output)
    settings = FileSettings.from_options(options, ReadOptions)
    is_mri = Task.parse(task).is_mri
    _check_scan_options(task, axes, domain)
    check_suffix(output, {".npz", ".npy"} if is_mri else {".npz"})
    check_writable([output], [path])
    if is_mri:
        scan = _read_scan(path, settings, axes, domain)
        content = _encode_degraded_scan(scan, output, task, noise, seed)
    else:
        source = read_source(path, kind, settings.dialect)
        if len(source.frames) > 1:
            raise InputError(f"{path} is a stack; degrade takes one image")
        source.check_no_nodata(path)
        (signal,) = source.frames
        problem = degrade(signal, task, noise=noise, seed=seed, kind=source.kind)
        content = encode_measurements(problem, signal.dtype)
        logger.info(f"{problem.operator.measured.sum():,} measurements of {signal.size:,} values")
    write_outputs({output: content}, [path])


def tune_files(
    paths: FilePath | Sequence[FilePath],
    output: FilePath,
    task: str,
    *,
    metric: str = "psnr",
    schedule: Literal["default", "paper"] = "default",
    noise: float = 0.0,
    kind: Kind | None = None,
    axes: str | None = None,
    domain: Domain | None = None,
    **options: Unpack[FileSearchOptions],
) -> Tuning:
    """Select a recipe on clean files and store it, as `autoprior tune` does.

    Parameters
    ----------
    paths : str, Path or sequence of them
        Clean images, tables, arrays or scans, or directories of them.
    output : str or Path
        The recipe's `.json` file.
    task, metric, schedule, noise, kind
        As for `tune`.
    axes, domain
        As for `mri_files`.
    **options
        Those of `tune` and of `degrade_file`, and `report`, the path of an HTML page.

    Returns
    -------
    Tuning

    Raises
    ------
    InputError, FitError
        As for `tune`, and if an output is invalid.
    """
    paths = to_paths(paths)
    output = validate_path("output", output)
    settings = FileSettings.from_options(options, FileSearchOptions)
    _check_scan_options(task, axes, domain)
    input_paths = list_input_files(paths, {*SUFFIXES, *SCAN_SUFFIXES})
    check_suffix(output, {".json"})
    check_writable([output, settings.report], input_paths)
    examples: Sequence[Any]
    if Task.parse(task).is_mri:
        scans = (
            _read_scan(p, settings, axes, domain) for p in list_input_files(paths, SCAN_SUFFIXES)
        )
        examples = [scan.select_middle_slice() for scan in scans]
    else:
        examples, kind = read_clean_examples(paths, kind, settings.dialect, allow_batch=False)
    tuning = tune(
        examples,
        task,
        metric=metric,
        noise=noise,
        schedule=schedule,
        kind=kind,
        full_output=True,
        **settings.solver_options,
    )

    recipe = tuning.recipe
    contents = {output: recipe.to_json().encode()}
    if settings.report:
        from ...reporting.results import build_tuning_page  # Matplotlib is slow to import.

        page = build_tuning_page(tuning, f"Tuning for {task}")
        contents[settings.report] = settings.encode_report(page)
    logger.info(f"Selected, with a mean {tuning.metric} of {recipe.score:.4g} on the examples:")
    logger.info(str(recipe))
    logger.info(tuning.describe_generalization())
    write_outputs(contents, input_paths)
    return tuning


def _check_scan_options(task: str, axes: str | None, domain: Domain | None) -> None:
    if (axes or domain) and not Task.parse(task).is_mri:
        raise InputError(f"axes and domain describe a scan, so they need an MRI task, got {task!r}")


def _read_scan(path: Path, settings: FileSettings, axes: str | None, domain: Domain | None) -> Scan:
    from ...io.mri.reading import Hints, read_scan, split_variable_name  # Slow to import.

    path, variable = split_variable_name(path)
    return read_scan(path, Hints(variable or settings.dialect.variable, axes, domain))


def _encode_degraded_scan(scan: Scan, output: Path, task: str, noise: float, seed: int) -> bytes:
    if output.suffix.lower() == ".npz":
        problem = degrade(scan, task, noise=noise, seed=seed)
        return encode_measurements(problem, np.dtype(np.float32))
    scan = Task.parse(task).undersample_scan(scan, noise, seed)
    kspace = np.array([scan.get_measured_kspace(index) for index in range(len(scan.kspace))])
    return encode_array(kspace if scan.has_slice_axis else kspace[0])
