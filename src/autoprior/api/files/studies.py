"""Runs a study on example files, and writes its table and report."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

from ...core.arguments import validate_integer, validate_path
from ...core.arrays import Kind
from ...errors import InputError
from ...io.examples import list_input_files
from ...reporting.studies import build_study_page
from ...runtime.atomic_write import check_suffix, check_writable
from ...selection.recipe import Recipe
from ...simulation.signals import gaussian_process
from .. import studies
from .batch import write_outputs
from .options import FilePath, FileSearchOptions, FileSettings, read_clean_examples, to_paths

logger = logging.getLogger(__name__)
STUDY_TITLE_TAG = b"<title>Study: "
"""It identifies a report that a study wrote."""
MAX_RECIPE_COUNTS = {"transfer": 0, "sweep": 1}


def study_files(
    analysis: Literal["compare", "transfer", "sweep"],
    paths: FilePath | Sequence[FilePath] | None,
    output: FilePath,
    tasks: str | Sequence[str],
    *,
    recipes: FilePath | Sequence[FilePath] = (),
    signals: Literal["rough", "smooth"] | None = None,
    count: int = 8,
    train: int | None = None,
    kind: Kind | None = None,
    **options: Unpack[FileSearchOptions],
) -> studies.Study:
    """Run one of the analyses of `autoprior.study`, as the `study` command does.

    Parameters
    ----------
    analysis : {"compare", "transfer", "sweep"}
    paths : str, Path, sequence of them, or None
        Clean files, a directory, or an array of examples.
    output : str or Path
        The CSV file to write. The report goes beside it, unless `report` is given.
    tasks : str or sequence of str
        As for `degrade`. A sweep takes one.
    recipes : str, Path or sequence of them
        Recipe files: further methods to compare, or the one to sweep around.
    signals : {"rough", "smooth"}, optional
        Use `count` draws of `gaussian_process` in place of `paths`.
    train, kind
        As for `study.compare`.
    **options
        As for `tune_files`.

    Returns
    -------
    Study

    Raises
    ------
    InputError
        If an argument is invalid, or the report would replace a file that no study wrote.
    """
    settings = FileSettings.from_options(options, FileSearchOptions)
    output = validate_path("output", output)
    example_paths = to_paths(paths) if paths else []
    recipe_paths = to_paths(recipes, "recipes") if recipes else []
    max_recipe_count = MAX_RECIPE_COUNTS.get(analysis, math.inf)
    if len(recipe_paths) > max_recipe_count:
        raise InputError(
            f"{analysis} takes at most {max_recipe_count} recipes, got {len(recipe_paths)}"
        )
    input_paths = list_input_files(example_paths)
    check_suffix(output, {".csv"})
    report_path = settings.report or _derive_report_path(output)
    check_writable([output, report_path], [*input_paths, *recipe_paths])
    if bool(paths) == bool(signals):
        raise InputError("give clean examples, or else --signals rough or --signals smooth")
    if signals:
        first_seed = validate_integer("seed", settings.solver_options.get("seed", 0)) % 2**32
        count = validate_integer("count", count, minimum=1)
        examples = [gaussian_process(signals, seed=first_seed + index) for index in range(count)]
        kind = None
    else:
        examples, kind = read_clean_examples(example_paths, kind, settings.dialect)

    task_list = ",".join(studies.split_names(tasks))
    study_options: dict[str, Any] = {**settings.solver_options, "train": train, "kind": kind}
    if analysis == "compare":
        priors = studies.split_names(options.get("prior") or studies.COMPARED_PRIORS)
        methods: dict[str, studies.Method] = {name: name for name in [*priors, studies.DEFAULT]}
        methods |= {str(path): Recipe.load(path) for path in recipe_paths}
        study = studies.compare(examples, task_list, methods, **study_options)
    elif analysis == "transfer":
        study = studies.transfer(examples, task_list, **study_options)
    elif analysis == "sweep":
        recipe = recipe_paths[0] if recipe_paths else None
        study = studies.sweep(examples, task_list, recipe, **study_options)
    else:
        raise InputError(f"analysis must be compare, transfer or sweep, got {analysis!r}")

    logger.info(study.table.drop(columns="each").round(2).to_string(index=False))
    if study.stopped:
        logger.info("Stopped early, so some scores are too low.")
    report = settings.encode_report(build_study_page(study))
    write_outputs({output: study.to_csv().encode(), report_path: report}, input_paths)
    return study


def _derive_report_path(output: Path) -> Path:
    """The user did not name this file, so it may replace only the report of an earlier `output`."""
    path = output.with_suffix(".html")
    if path.is_file() and not (output.exists() and STUDY_TITLE_TAG in path.read_bytes()):
        raise InputError(f"the study's report would replace {path}; name another with --report")
    return path
