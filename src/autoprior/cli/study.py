"""The `study` commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from .invocation import invoke_api
from .options import SearchOptions, SignalKind, TableOptions, TaskName, add_options

app = Typer(help="Analyse priors on clean examples.", no_args_is_help=True, rich_markup_mode=None)

Examples = Annotated[
    list[Path] | None, Argument(help="Clean files, a directory, or an array of examples.")
]
OutputTable = Annotated[
    Path, Option("--output", "-o", help="The CSV to write. A report is written beside it.")
]
TaskNames = Annotated[list[str], Option("--task", help="As for degrade. Repeat it, or use commas.")]


@dataclass
class ExampleOptions:
    """Which examples a study uses."""

    signals: Annotated[
        Literal["rough", "smooth"] | None,
        Option(help="Use the paper's Gaussian-process signals in place of files."),
    ] = None
    count: Annotated[int, Option(min=1, max=10_000, help="How many of them.")] = 8
    train: Annotated[
        int | None, Option(help="Tune on this many examples. [default: 3, at most half]")
    ] = None
    kind: SignalKind = None


@app.command("compare")
@add_options(ExampleOptions, TableOptions, SearchOptions)
def run_comparison(
    examples: Examples = None,
    *,
    output: OutputTable,
    tasks: TaskNames,
    recipe: Annotated[list[Path] | None, Option(help="Also test this recipe as it is.")] = None,
    **options: Any,
) -> None:
    """Compare tuned priors with each other, and with the default, which uses no examples."""
    from ..api.files.studies import study_files

    invoke_api(study_files, "compare", examples, output, tasks, recipes=recipe or (), **options)


@app.command("transfer")
@add_options(ExampleOptions, TableOptions, SearchOptions)
def run_transfer(
    examples: Examples = None, *, output: OutputTable, tasks: TaskNames, **options: Any
) -> None:
    """Tune for each task, and test on all of them."""
    from ..api.files.studies import study_files

    invoke_api(study_files, "transfer", examples, output, tasks, **options)


@app.command("sweep")
@add_options(ExampleOptions, TableOptions, SearchOptions)
def run_sweep(
    examples: Examples = None,
    *,
    output: OutputTable,
    task: TaskName,
    recipe: Annotated[Path | None, Option(help="Vary this. [default: one is tuned]")] = None,
    **options: Any,
) -> None:
    """Vary one hyperparameter at a time, and rank them by their effect."""
    from ..api.files.studies import study_files

    recipes = [recipe] if recipe else []
    invoke_api(study_files, "sweep", examples, output, [task], recipes=recipes, **options)
