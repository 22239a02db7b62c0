"""The `denoise` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .invocation import invoke_api
from .options import (
    KnownNoise,
    OutputPath,
    RecoveryOptions,
    SchemaOptions,
    SignalKind,
    TableOptions,
    add_options,
)


@dataclass
class DenoiseOptions:
    """The options of `denoise` alone."""

    noise: KnownNoise = None
    gain: Annotated[
        float | None,
        Option(help="The camera's counts per photon. --noise is then its read noise, in counts."),
    ] = None
    offset: Annotated[float | None, Option(help="The camera's value at zero light.")] = None
    dtype: Annotated[
        str | None,
        Option(
            metavar="TYPE",
            help="An image's output type: input, or a name such as float32 or uint16."
            " [default: input, or float if rounding would change totals]",
        ),
    ] = None
    error_map: Annotated[
        Path | None, Option(help="Also write each pixel's expected error, as .tif or .npy.")
    ] = None
    kind: SignalKind = None


@add_options(DenoiseOptions, TableOptions, SchemaOptions, RecoveryOptions)
def run_command(
    files: Annotated[
        list[Path], Argument(help="Images, stacks, tables, WAV or array files; or a directory.")
    ],
    output: OutputPath,
    **options: Any,
) -> None:
    """Remove noise from an image or series."""
    from ..api.files.restoration import denoise_files

    invoke_api(denoise_files, files, output, **options)
