"""The `fill` command."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .invocation import invoke_api
from .options import (
    OutputPath,
    RecoveryOptions,
    SchemaOptions,
    TableOptions,
    add_options,
)


@dataclass
class FillOptions:
    """The options of `fill` alone."""

    intervals: Annotated[
        Path | None, Option(help="Also write a CSV with a flag and a 90% interval per filled cell.")
    ] = None
    max_gap: Annotated[
        str | None,
        Option(metavar="LENGTH", help="Leave longer gaps unfilled: time steps, or such as 6h."),
    ] = None
    replace_outliers: Annotated[
        bool, Option("--replace-outliers", help="Also replace spikes and stuck runs.")
    ] = False
    insert_rows: Annotated[
        bool, Option("--insert-rows", help="Also add the rows that the times skip.")
    ] = False


@add_options(FillOptions, TableOptions, SchemaOptions, RecoveryOptions)
def run_command(
    files: Annotated[
        list[Path], Argument(help="CSV, Excel, Parquet, WAV or array files; or a directory.")
    ],
    output: OutputPath,
    **options: Any,
) -> None:
    """Fill the gaps in a series or table."""
    # Arrow's default allocator retains about 50 MB after parsing, which NumPy cannot reuse.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from ..api.files.imputation import fill_files

    invoke_api(fill_files, files, output, **options)
