"""The `mri` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .invocation import invoke_api
from .options import (
    OutputPath,
    RecoveryOptions,
    ScanOptions,
    add_options,
)


@dataclass
class MriOptions:
    """The options of `mri` alone."""

    sampled: Annotated[
        Path | None,
        Option(metavar="FILE[:NAME]", help="Use only the samples where this mask is not zero."),
    ] = None
    maps: Annotated[
        Path | None, Option(metavar="FILE[:NAME]", help="Coil maps. [default: estimated]")
    ] = None
    complex: Annotated[
        bool, Option("--complex", help="Write the complex image, which has the phase too.")
    ] = False


@add_options(MriOptions, ScanOptions, RecoveryOptions)
def run_command(
    files: Annotated[
        list[Path], Argument(help="K-space as fastMRI, ISMRMRD, BART, MATLAB or NumPy.")
    ],
    output: OutputPath,
    **options: Any,
) -> None:
    """Reconstruct the image of an undersampled MRI scan."""
    from ..api.files.mri import mri_files

    invoke_api(mri_files, files, output, **options)
