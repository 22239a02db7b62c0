"""The `train-flow` command."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from .invocation import invoke_api
from .options import (
    ExamplePaths,
    ExecutionOptions,
    OutputFile,
    SignalKind,
    TableOptions,
    add_options,
)


@dataclass
class TrainFlowOptions:
    """The options of `train-flow` alone."""

    size: Annotated[
        int | None, Option(help="Learn patches of this size. [default: whole, if they are small]")
    ] = None
    resume: Annotated[bool, Option("--resume", help="Continue from the output, if it exists.")] = (
        False
    )
    kind: SignalKind = None


@add_options(TrainFlowOptions, TableOptions, ExecutionOptions)
def run_command(examples: ExamplePaths, output: OutputFile, **options: Any) -> None:
    """Learn a flow prior from clean examples. Its .safetensors file holds some of them."""
    from ..api.files.flow_training import train_flow_files

    invoke_api(train_flow_files, examples, output, **options)
