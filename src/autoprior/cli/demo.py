"""The `demo` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .invocation import invoke_api
from .options import SearchOptions, add_options


@add_options(SearchOptions)
def run_command(
    output: Annotated[Path, Option("--output", "-o", help="The directory to write.")] = Path(
        "autoprior-demo"
    ),
    **options: Any,
) -> None:
    """Recover a built-in sensor table and image, and write a report."""
    from ..api.files.demo import run_demo

    invoke_api(run_demo, output, **options)
