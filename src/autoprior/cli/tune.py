"""The `tune` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from .invocation import invoke_api
from .options import (
    ExtraNoise,
    OutputFile,
    ScanOptions,
    SearchOptions,
    SignalKind,
    TableOptions,
    TaskName,
    add_options,
)


@dataclass
class TuneOptions:
    """The options of `tune` alone."""

    metric: Annotated[Literal["psnr", "ssim"], Option(help="What to maximize.")] = "psnr"
    schedule: Annotated[
        Literal["default", "paper"], Option(help="paper: 5,400 decoders, which takes hours.")
    ] = "default"
    noise: ExtraNoise = 0.0
    kind: SignalKind = None


@add_options(TuneOptions, TableOptions, ScanOptions, SearchOptions)
def run_command(
    examples: Annotated[list[Path], Argument(help="Clean images, tables, scans or .npy files.")],
    output: OutputFile,
    task: TaskName,
    **options: Any,
) -> None:
    """Select a recipe on clean examples, and store it as .json."""
    from ..api.files.simulation import tune_files

    invoke_api(tune_files, examples, output, task, **options)
