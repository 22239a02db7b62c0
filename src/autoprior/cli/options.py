"""The options that several commands share. Each is a keyword of the API with the same name."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

OutputFile = Annotated[Path, Option("--output", "-o", help="The file to write.")]
OutputPath = Annotated[
    Path, Option("--output", "-o", help="The file to write, or a directory for several inputs.")
]
ExamplePaths = Annotated[
    list[Path], Argument(help="Clean files, a directory, or an array of (N, T) or (N, H, W[, C]).")
]
Seed = Annotated[int, Option(help="One seed gives one result.")]
TaskName = Annotated[
    str,
    Option(
        help="random:FRACTION, block:FRACTION, compress:COUNT, noise:STD, poisson:PEAK, blur:STD,"
        " downsample:FACTOR, mri:ACCELERATION[:CENTER] or mri-equispaced:ACCELERATION[:CENTER]."
        " A fraction is the part that is missing."
    ),
]
KnownNoise = Annotated[
    float | None, Option(help="The noise's standard deviation in the file's units, if known.")
]
ExtraNoise = Annotated[float, Option(help="Also add Gaussian noise of this standard deviation.")]
SignalKind = Annotated[
    Literal["series", "image"] | None,
    Option(help="What a matrix in an array file is. [default: an image, unless long and narrow]"),
]


@dataclass
class ExecutionOptions:
    """The options of every command that fits."""

    effort: Annotated[
        Literal["quick", "normal", "thorough"], Option(help="How much work to do.")
    ] = "normal"
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop by then with the best result so far.")
    ] = None
    seed: Seed = 0
    jobs: Annotated[int | None, Option(help="How many cores to use. [default: all]")] = None
    device: Annotated[str, Option(help="Where networks run: cpu or cuda.")] = "cpu"
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report.")] = None


@dataclass
class SearchOptions(ExecutionOptions):
    """The options of every command that selects among priors."""

    prior: Annotated[
        str | None, Option(metavar="NAME[,NAME]", help="Search only these, such as deep-decoder.")
    ] = None
    study: Annotated[
        Path | None, Option(metavar="DIR", help="Store the trials here; running again resumes.")
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the fits on this Dask cluster.")
    ] = None


@dataclass
class RecoveryOptions(SearchOptions):
    """The options of every command that recovers a signal."""

    recipe: Annotated[Path | None, Option(help="Skip the search and apply this recipe.")] = None
    save_recipe: Annotated[
        Path | None, Option(metavar="FILE.json", help="Store the selected recipe here.")
    ] = None
    reference: Annotated[
        Path | None, Option(help="The true signal. Prints PSNR, SSIM, MS-SSIM and VIF.")
    ] = None
    flow: Annotated[Path | None, Option(help="Use this flow from train-flow as the prior.")] = None
    beta: Annotated[float | None, Option(help="Fix its weight. [default: tuned by PANOM]")] = None
    alpha: Annotated[
        float | None, Option(help="Tune its weight by the poster's rule, with this mix.")
    ] = None
    examples: Annotated[
        Path | None, Option(help="Clean signals, by which PANOM tunes --prior tv or wavelet.")
    ] = None


@dataclass
class VariableOptions:
    """The option of files that hold several arrays or sheets."""

    variable: Annotated[
        str | None, Option("--variable", "--sheet", help="Which array or sheet of a file to use.")
    ] = None


@dataclass
class ScanOptions(VariableOptions):
    """How k-space files are read."""

    axes: Annotated[
        str | None,
        Option(help="Its axes, if ambiguous, from s(lice), c(oil), r(eadout) and p(hase): rpc."),
    ] = None
    domain: Annotated[
        Literal["kspace", "image"] | None,
        Option(help="image: the array holds complex coil images. [default: inferred]"),
    ] = None


@dataclass
class TableOptions(VariableOptions):
    """How tables are read."""

    missing: Annotated[
        list[str] | None,
        Option(metavar="SENTINEL", help="A value that marks a gap, such as -200. May be repeated."),
    ] = None
    encoding: Annotated[str, Option(help="The encoding of a text file.")] = "utf-8"
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark, if ambiguous.")] = (
        None
    )
    date_format: Annotated[
        str | None, Option(help="The format of dates, if ambiguous, such as '%d/%m/%Y %H:%M'.")
    ] = None


@dataclass
class SchemaOptions:
    """What overrides a table's inferred schema."""

    time: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="The columns of each row's time; '' for none."),
    ] = None
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMNS",
            help="The columns that separate series; '' for none.",
        ),
    ] = None
    columns: Annotated[
        list[str] | None,
        Option("--columns", metavar="COLUMNS", help="The measurements. Others are unchanged."),
    ] = None
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns to leave unchanged and unused.")
    ] = None
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="The zone of local times, such as Europe/Berlin.")
    ] = None
    column_type: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=TYPE",
            help="continuous, circular, cumulative, categorical or zero-inflated. May be repeated.",
        ),
    ] = None
    bounds: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=LOWER:UPPER", help="Limits, such as rain=0:. May be repeated."),
    ] = None


def add_options[F: Callable[..., None]](*groups: type) -> Callable[[F], F]:
    """Return a decorator that declares the fields of `groups` as a command's `**options`."""

    def decorate_command(command: F) -> F:
        declared = inspect.signature(command).parameters.values()
        parameters = {p.name: p for p in declared if p.kind is not p.VAR_KEYWORD}
        for group in groups:
            for name, parameter in inspect.signature(group).parameters.items():
                parameters[name] = parameter.replace(kind=parameter.KEYWORD_ONLY)
        command.__signature__ = inspect.Signature([*parameters.values()])  # type: ignore[attr-defined]
        command.__annotations__ = {name: p.annotation for name, p in parameters.items()}
        return command

    return decorate_command
