"""Assigns an output to each input, and refuses outputs that would destroy data."""

import stat
from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from ...io.examples import list_input_files
from ...io.signals import SUFFIXES
from ...runtime.atomic_write import check_writable
from ...selection.recipe import is_recipe_file
from .options import FileSettings
from .task import FileTask


def is_multi_file(paths: Sequence[Path]) -> bool:
    """Return whether `paths` make the output a directory."""
    return len(paths) > 1 or paths[0].is_dir()


def plan_output_paths(
    task: FileTask, paths: Sequence[Path], output: Path, settings: FileSettings
) -> dict[Path, Path]:
    """Return the output path of each input file, and create the output directory if needed.

    Raises
    ------
    InputError
        If an output cannot be written, or would replace an input or a file of another kind.
    """
    extra_inputs = [*task.list_extra_inputs(), *settings.input_paths]
    extra_outputs = task.get_extra_outputs()
    input_paths = list_input_files(paths, task.input_suffixes)
    if settings.save_recipe:
        if "flow" in settings.solver_options and "prior" not in settings.solver_options:
            raise InputError("a flow is its own recipe, so there is none to save")
        check_recipe_path(settings.save_recipe)

    if is_multi_file(paths):
        for option, path in {**extra_outputs, "--reference": settings.reference}.items():
            if path:
                raise InputError(f"{option} is for one input, and there are several")
        excluded = {path.resolve() for path in extra_inputs}  # A mask may be in the directory.
        input_paths = [p for p in input_paths if p.resolve() not in excluded] or input_paths
        _create_output_directory(output, paths)
        output_paths = {path: output / task.get_output_name(path) for path in input_paths}
    else:
        output_paths = dict.fromkeys(input_paths, output)

    outputs = [*output_paths.values(), *extra_outputs.values(), settings.save_recipe]
    check_writable([*outputs, settings.report], [*input_paths, *extra_inputs])
    return output_paths


def check_recipe_path(path: Path) -> None:
    """Refuse a recipe path that names data, as in `--save-recipe *.csv` without the path."""
    if path.suffix.lower() in SUFFIXES:
        raise InputError(f"a recipe is a JSON file, but {path} has the suffix of a data file")
    if path.is_file() and path.stat().st_size and not is_recipe_file(path):
        raise InputError(f"{path} exists and is not a recipe; write the recipe to another file")


def _create_output_directory(output: Path, paths: Sequence[Path]) -> None:
    if not output.is_dir() and (output.exists() or output.suffix.lower() in SUFFIXES):
        raise InputError(f"with several inputs the output must be a directory, got {output}")
    mode = 0o777
    for path in filter(Path.is_dir, paths):  # A private directory's copy is private too.
        mode &= stat.S_IMODE(path.stat().st_mode) | stat.S_IRWXU
    output.mkdir(mode, exist_ok=True)
