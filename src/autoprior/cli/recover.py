"""The `recover` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .invocation import invoke_api
from .options import (
    KnownNoise,
    OutputPath,
    RecoveryOptions,
    SignalKind,
    VariableOptions,
    add_options,
)


@dataclass
class RecoverOptions:
    """The options of `recover` alone."""

    blur: Annotated[
        float | None, Option(help="Undo a Gaussian blur of this standard deviation, in samples.")
    ] = None
    upscale: Annotated[int | None, Option(help="Enlarge by this factor.")] = None
    matrix: Annotated[Path | None, Option(help="A .npy of the matrix A in y = A x.")] = None
    shape: Annotated[
        str | None, Option(metavar="H,W[,C]", help="With --matrix: x is an image of this shape.")
    ] = None
    noise: KnownNoise = None
    kind: SignalKind = None


@add_options(RecoverOptions, VariableOptions, RecoveryOptions)
def run_command(
    files: Annotated[
        list[Path], Argument(help=".npz files from degrade, or y as images or arrays.")
    ],
    output: OutputPath,
    **options: Any,
) -> None:
    """Recover a signal from any linear measurements."""
    from ..api.files.recovery import recover_files

    invoke_api(recover_files, files, output, **options)
