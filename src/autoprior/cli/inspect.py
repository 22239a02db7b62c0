"""The `inspect` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from ..errors import sanitize_text
from .options import SchemaOptions, SignalKind, TableOptions, add_options


@dataclass
class InspectOptions:
    """The options of `inspect` alone."""

    kind: SignalKind = None
    axes: Annotated[str | None, Option(help="The axes of a scan, as for mri.")] = None


@add_options(InspectOptions, TableOptions, SchemaOptions)
def run_command(
    file: Annotated[Path, Argument(help="A table, image, array, sound, scan or measurement file.")],
    **options: Any,
) -> None:
    """Print what is inferred about a file, without fitting."""
    from ..api.inspection import inspect

    for line in str(inspect(file, **options)).split("\n"):
        echo(sanitize_text(line))
