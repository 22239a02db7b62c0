"""The keyword arguments that the functions on files share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict

from numpy import ndarray

from ...core.arguments import check_option_names, check_type, validate_path
from ...core.arrays import Kind
from ...errors import InputError
from ...io.examples import list_input_files, read_examples
from ...io.tables.reading import Dialect
from ...runtime.atomic_write import check_suffix
from ...runtime.settings import Options, Panom, SearchOptions, Settings
from ...selection.recipe import Recipe
from ...tables.overrides import SchemaOptions, SchemaOverrides
from ...tables.sentinels import check_sentinels

if TYPE_CHECKING:
    from ...reporting.page import Page

type FilePath = str | PathLike[str]
MAX_CHECKED_EXAMPLES = 100
"""Only this many examples are searched for a sentinel value."""
TEXT_OPTION_NAMES = {"command", "date_format", "encoding", "sheet", "variable"}
PATH_OPTION_NAMES = {"reference", "report", "save_recipe"}


class ReadOptions(SchemaOptions, total=False):
    """How input files are read. Each is the command's option of the same name."""

    variable: str | None
    sheet: str | None
    missing: Sequence[str] | None
    encoding: str
    decimal: Literal[".", ","] | None
    date_format: str | None


class ReportOptions(TypedDict, total=False):
    """The path of an HTML report, and a `command` line for it to show."""

    report: FilePath | None
    command: str


class FileSearchOptions(SearchOptions, ReadOptions, ReportOptions, total=False):
    """The options of a search on example files."""


class FileOptions(Options, ReadOptions, ReportOptions, total=False):
    """The options of a recovery from files. `examples` is a file or directory here."""

    recipe: Recipe | FilePath | None
    save_recipe: FilePath | None
    reference: FilePath | None
    alpha: float | None


@dataclass(frozen=True)
class FileSettings:
    """`FileOptions`, divided among the readers, the solver and the additional files."""

    dialect: Dialect
    solver_options: Mapping[str, Any]
    command: str = ""
    report: Path | None = None
    recipe: Recipe | Path | None = None
    save_recipe: Path | None = None
    reference: Path | None = None

    @classmethod
    def from_options(cls, options: Mapping[str, Any], options_type: Any = FileOptions) -> Self:
        """Divide `options`, in which None stands for the default.

        Raises
        ------
        TypeError
            If an option is not a key of the `TypedDict` class `options_type`.
        InputError
            If `report` is not an HTML path, or both `alpha` and `beta` are given.
        """
        check_option_names(options, options_type.__optional_keys__)
        remaining = {name: value for name, value in options.items() if value is not None}
        for name in TEXT_OPTION_NAMES & remaining.keys():
            check_type(name, remaining[name], str)
        if "sheet" in remaining:
            if "variable" in remaining:
                raise InputError("sheet and variable are the same option: give one of them")
            remaining["variable"] = remaining.pop("sheet")
        overrides = SchemaOverrides.pop_from(remaining)
        read_options = {n: remaining.pop(n) for n in ReadOptions.__optional_keys__ & {*remaining}}
        # Under a flow an array may hold a batch, as the flow's training array did.
        dialect = Dialect(**read_options, stacked="flow" in remaining, overrides=overrides)
        command = remaining.pop("command", "")
        recipe = remaining.pop("recipe", None)
        if not isinstance(recipe, Recipe | None):
            recipe = validate_path("recipe", recipe)
        paths = {
            name: validate_path(name, remaining.pop(name))
            for name in PATH_OPTION_NAMES & remaining.keys()
        }
        if "report" in paths:
            check_suffix(paths["report"], {".html", ".htm"})
        if "alpha" in remaining:
            if "beta" in remaining:
                raise InputError("--beta fixes the weight and --alpha tunes it: give one of them")
            remaining["beta"] = Panom.poster(remaining.pop("alpha"))
        return cls(dialect, remaining, command, recipe=recipe, **paths)

    @property
    def uses_panom(self) -> bool:
        """Whether a flow or examples replace model selection."""
        return "flow" in self.solver_options or "examples" in self.solver_options

    @property
    def input_paths(self) -> list[Path]:
        """The files that the options name for reading."""
        paths = [path for path in (self.recipe, self.reference) if isinstance(path, Path)]
        if isinstance(flow := self.solver_options.get("flow"), str | PathLike):
            paths.append(Path(flow))
        if "examples" in self.solver_options:
            paths += list_input_files(to_paths(self.solver_options["examples"], "examples"))
        return paths

    def build_settings(self) -> Settings:
        """Return the solver's settings, with the examples read from their files."""
        options = dict(self.solver_options)
        if "examples" in options:
            dialect = replace(self.dialect, variable=None)  # It names a part of the input only.
            options["examples"], _ = read_clean_examples(
                to_paths(options["examples"], "examples"), None, dialect
            )
        return Settings(**options)

    def encode_report(self, page: Page) -> bytes:
        """Return the HTML of `page`, with the command that repeats the run."""
        return replace(page, command=self.command).render_html().encode()


def check_no_table_options(options: Mapping[str, Any]) -> None:
    """Raise `InputError` for an option that a function on images or scans would ignore."""
    for name in sorted(ReadOptions.__optional_keys__ - {"variable"}):
        if options.get(name) is not None:
            raise InputError(f"{name} applies only to tables and series, got {options[name]!r}")


def to_paths(paths: FilePath | Sequence[FilePath], name: str = "paths") -> list[Path]:
    """Return the argument `name`, one path or several, as a non-empty list."""
    if isinstance(paths, str) or not isinstance(paths, Iterable):
        return [validate_path(name, paths)]
    if not (listed := [validate_path(name, path) for path in paths]):
        raise InputError("there are no input files")
    return listed


def read_clean_examples(
    paths: Sequence[Path], kind: Kind | None, dialect: Dialect, allow_batch: bool = True
) -> tuple[list[ndarray], Kind]:
    """Return `read_examples`, refusing an undeclared sentinel that would be learnt as a value."""
    examples, kind = read_examples(paths, kind, replace(dialect, stacked=False), allow_batch)
    if kind == "series" and dialect.infers_sentinels:
        for example in examples[:MAX_CHECKED_EXAMPLES]:
            check_sentinels(example, "give --missing {0:g} if it is one, or else --missing ''")
    return examples, kind
