"""The `degrade` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from .options import (
    ExtraNoise,
    OutputFile,
    ScanOptions,
    Seed,
    SignalKind,
    TableOptions,
    TaskName,
    add_options,
)
from .terminal import print_log_messages


@dataclass
class DegradeOptions:
    """The options of `degrade` alone."""

    noise: ExtraNoise = 0.0
    seed: Seed = 0
    kind: SignalKind = None


@add_options(DegradeOptions, TableOptions, ScanOptions)
def run_command(
    signal: Annotated[Path, Argument(help="A clean image, table, scan or .npy file.")],
    output: OutputFile,
    task: TaskName,
    **options: Any,
) -> None:
    """Simulate a degradation, and store the measurements as .npz."""
    from ..api.files.simulation import degrade_file

    with print_log_messages():
        degrade_file(signal, output, task, **options)
