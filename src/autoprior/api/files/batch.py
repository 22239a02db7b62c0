"""Runs a task on files: check the outputs, then read, solve, assemble and write in batches."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arguments import validate_path
from ...errors import USER_ERRORS, InputError, format_error
from ...metrics import compute_metrics
from ...pipeline.result import Result
from ...pipeline.solver import Solver, Subproblem, split_into_batches
from ...runtime.atomic_write import write_atomically
from ...selection.recipe import Recipe
from ...tables.schema import TableSchema
from .options import FilePath, FileSettings, to_paths
from .paths import is_multi_file, plan_output_paths
from .summary import describe_result
from .task import FileAdapter, FileOutput, FileTask

logger = logging.getLogger(__name__)
MAX_LISTED_FAILURES = 5


@dataclass(frozen=True)
class FileResult:
    """The outcome for one input file.

    Attributes
    ----------
    input_path : Path
    output_paths : tuple of Path
        The files that were written for it.
    recipe : Recipe
    expected_error : float or None
        As in `Result`.
    stopped : bool
        Whether the time limit or Ctrl-C cut the work short.
    metrics : mapping
        With a reference, the metrics of `compare`.
    notes : tuple of str
        What was filled, skipped, copied or dropped.
    schema : TableSchema or None
        As in `Result`.
    """

    input_path: Path
    output_paths: tuple[Path, ...]
    recipe: Recipe
    expected_error: float | None
    stopped: bool
    metrics: Mapping[str, float]
    notes: tuple[str, ...]
    schema: TableSchema | None = None


@dataclass(frozen=True, eq=False)
class _OpenFile:
    path: Path
    adapter: FileAdapter
    subproblems: list[Subproblem]

    @property
    def size(self) -> int:
        return sum(subproblem.size for subproblem in self.subproblems)


@dataclass(frozen=True, eq=False)
class _ReportedFile:
    """The file whose result the report and the saved recipe describe."""

    path: Path
    result: Result
    metrics: Mapping[str, float]


def process_files(
    task: FileTask,
    paths: FilePath | Sequence[FilePath],
    output: FilePath,
    options: Mapping[str, Any],
) -> list[FileResult]:
    """Run `task` on each file of `paths`, with `FileOptions`.

    Several inputs, or a directory, make `output` a directory, and share a recipe for each kind of
    problem. One that fails does not stop the others.

    Raises
    ------
    InputError
        If an option or output is invalid, or after the other files if any input failed.
    """
    return _FileRun(
        task, to_paths(paths), validate_path("output", output), FileSettings.from_options(options)
    ).run_all()


class _FileRun:
    def __init__(
        self, task: FileTask, paths: Sequence[Path], output: Path, settings: FileSettings
    ) -> None:
        self._task = task
        self._settings = settings
        self._is_multi_file = is_multi_file(paths)
        self._solver = Solver(settings.recipe, settings.build_settings())
        self._output_paths = plan_output_paths(task, paths, output, settings)
        self._results: list[FileResult] = []
        self._failed_paths: list[Path] = []
        self._reportable_files: list[_ReportedFile] = []

    def run_all(self) -> list[FileResult]:
        # Files are read in batches, which bounds the memory.
        batches = split_into_batches(self._open_files(), lambda file: file.size)
        batch = next(batches, [])  # Bad input is refused before a study directory is created.
        with self._solver.runtime.activate():
            while batch:
                self._process_batch(batch)
                batch = next(batches, [])
        if self._is_multi_file and self._reportable_files:
            reported = self._select_reported_file()
            self._write_outputs(self._encode_extra_outputs(reported), reported.path)
        if failed := self._failed_paths:
            names = [str(path) for path in failed[:MAX_LISTED_FAILURES]]
            if len(failed) > MAX_LISTED_FAILURES:
                names.append("...")
            raise InputError(
                f"{len(failed)} of {len(self._output_paths)} files failed: {', '.join(names)}"
            )
        return self._results

    def _open_files(self) -> Iterator[_OpenFile]:
        for path, output_path in self._output_paths.items():
            try:
                adapter = self._task.open_file(path, output_path, self._settings)
                yield _OpenFile(path, adapter, list(adapter.build_problems()))
            except USER_ERRORS as error:
                self._record_failure(path, error)

    def _process_batch(self, files: Sequence[_OpenFile]) -> None:
        try:
            results = self._solve_files(files)
        except USER_ERRORS as error:
            if len(files) == 1:
                self._record_failure(files[0].path, error)
                return
            for file in files:  # Solving them one by one isolates the cause.
                self._process_batch([file])
            return
        for file in files:
            try:
                assembled = file.adapter.assemble_output([results.pop(s) for s in file.subproblems])
                file.subproblems.clear()  # Frees the measurements before the output is encoded.
                self._finish_file(file, file.adapter.encode_results(assembled))
            except USER_ERRORS as error:
                self._record_failure(file.path, error)

    def _solve_files(self, files: Sequence[_OpenFile]) -> dict[Subproblem, Result]:
        subproblems = [subproblem for file in files for subproblem in file.subproblems]
        handled_count = len(self._results) + len(self._failed_paths) + len(files)
        pending_file_count = len(self._output_paths) - handled_count
        results = self._solver.solve(
            subproblems,
            share_recipes=self._is_multi_file or files[0].adapter.shares_recipe,
            pending_count=math.ceil(pending_file_count * len(subproblems) / len(files)),
            # By their names, the files remain the same study after a bad one has been repaired.
            study_label=[p.name for p in self._output_paths] if self._is_multi_file else None,
        )
        return dict(zip(subproblems, results, strict=True))

    def _finish_file(self, file: _OpenFile, output: FileOutput) -> None:
        result = output.result
        if not self._is_multi_file or result.trials or result.error_note:
            for line in describe_result(result, file.adapter.baseline_name):
                logger.info(line)
        elif result.stopped:
            logger.info(f"Stopped early, so {file.path} has only the best result so far.")
        else:
            for check in result.checks:
                if not check.passed:
                    logger.info(f"Check failed for {file.path}, {check.name}: {check.detail}")
        for note in output.notes:
            logger.info(note)
        metrics = _compare_with_reference(output, file.adapter)
        contents = dict(output.contents)
        settings = self._settings
        if (settings.report or settings.save_recipe) and (
            result.trials or not self._reportable_files
        ):
            reported = _ReportedFile(file.path, _annotate_scene(output, file.adapter), metrics)
            self._reportable_files.append(reported)
            if not self._is_multi_file:
                contents |= self._encode_extra_outputs(reported)
        self._write_outputs(contents, file.path)
        self._results.append(
            FileResult(
                input_path=file.path,
                output_paths=tuple(contents),
                recipe=result.recipe,
                expected_error=result.expected_error,
                stopped=result.stopped,
                metrics=metrics,
                notes=tuple(output.notes),
                schema=result.schema,
            )
        )

    def _select_reported_file(self) -> _ReportedFile:
        """Return the file on which the most used recipe was selected."""
        recipe_counts = Counter(result.recipe for result in self._results)
        return max(
            self._reportable_files,
            key=lambda file: (bool(file.result.trials), recipe_counts[file.result.recipe]),
        )

    def _encode_extra_outputs(self, reported: _ReportedFile) -> dict[Path, bytes]:
        settings = self._settings
        contents = {}
        if settings.save_recipe:
            if not reported.result.recipe.members:
                raise InputError("there was nothing to recover, so there is no recipe to save")
            contents[settings.save_recipe] = reported.result.recipe.to_json().encode()
        if settings.report:
            from ...reporting.results import build_result_page  # Matplotlib is slow to import.

            summary = [(name, f"{value:.4g}") for name, value in reported.metrics.items()]
            if self._is_multi_file:
                summary.append(("Files", f"{len(self._output_paths):,}"))
            page = build_result_page(reported.result, reported.path.name, summary)
            contents[settings.report] = settings.encode_report(page)
        return contents

    def _write_outputs(self, contents: Mapping[Path, bytes], input_path: Path) -> None:
        write_outputs(contents, [input_path, self._settings.reference])

    def _record_failure(self, path: Path, error: BaseException) -> None:
        if not self._is_multi_file:
            raise error
        self._failed_paths.append(path)
        logger.warning(f"{path} failed: {format_error(error)}")


def write_outputs(contents: Mapping[Path, bytes], sources: Sequence[Path | None]) -> None:
    """Write the files by `write_atomically`, and log their paths."""
    write_atomically(contents, sources)
    logger.info(f"Wrote {', '.join(map(str, contents))}")


def _compare_with_reference(output: FileOutput, adapter: FileAdapter) -> dict[str, float]:
    if not adapter.reference:
        return {}
    estimate = np.concatenate(output.frames, -1)
    metrics = compute_metrics(estimate, np.concatenate(adapter.reference, -1))
    values = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
    logger.info(f"Against the reference: {values}")
    return metrics


def _annotate_scene(output: FileOutput, adapter: FileAdapter) -> Result:
    """Return the output's result, with column names and the reference added for the report."""
    scene = output.result.scene
    if scene and output.column_names:
        scene = replace(scene, column_names=output.column_names)
    if scene and adapter.reference:
        truth = adapter.reference[len(adapter.reference) // 2]
        if scene.after.shape == truth.shape:
            scene = replace(scene, truth=truth)
    return replace(output.result, scene=scene)
