"""The `inpaint` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .invocation import invoke_api
from .options import (
    OutputPath,
    RecoveryOptions,
    VariableOptions,
    add_options,
)


@dataclass
class InpaintOptions:
    """The options of `inpaint` alone."""

    mask: Annotated[
        Path | None, Option(help="White where the image needs repair; or a directory, by name.")
    ] = None
    grow: Annotated[int, Option(help="Dilate the mask by this many pixels.")] = 0
    error_map: Annotated[
        Path | None, Option(help="Also write each pixel's expected error, as .tif or .npy.")
    ] = None


@add_options(InpaintOptions, VariableOptions, RecoveryOptions)
def run_command(
    files: Annotated[
        list[Path], Argument(help="PNG, JPEG, BMP, TIFF or array files; or a directory.")
    ],
    output: OutputPath,
    **options: Any,
) -> None:
    """Repair the masked or NaN pixels of an image."""
    from ..api.files.restoration import inpaint_files

    invoke_api(inpaint_files, files, output, **options)
