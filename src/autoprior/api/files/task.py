"""What each kind of recovery from files defines: a task, and an adapter for each file."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy import ndarray

from ...errors import InputError
from ...io.signals import SUFFIXES, Source, read_source
from ...pipeline.result import Result
from ...pipeline.solver import Subproblem
from ..adapter import Adapter, AdapterList
from .options import FileSettings


@dataclass(frozen=True)
class FileOutput:
    """What the recovery of one file produces.

    Attributes
    ----------
    contents : mapping
        The bytes of each output path.
    frames : sequence of ndarray
        The estimate, for comparison with a reference. Each frame has a channel axis.
    result : Result
        The result that is summarized and reported.
    notes : sequence of str
        Further lines for the user.
    column_names : sequence of str
        The names of a table's columns.
    """

    contents: Mapping[Path, bytes]
    frames: Sequence[ndarray]
    result: Result
    notes: Sequence[str] = ()
    column_names: Sequence[str] = ()


class FileAdapter(ABC):
    """The adapter of one file, which has an in-memory adapter for each frame or series.

    Attributes
    ----------
    reference : sequence of ndarray, optional
        The true frames. They are only compared with the output, after it has been encoded.
    shares_recipe : bool
        Whether the file's problems share one selected recipe, when it is the only input.
    baseline_name : str or None
        The method that the expected error is compared with. None omits the error from the
        summary, for a table whose columns have different units.
    """

    shares_recipe = True
    baseline_name: str | None = "plain interpolation"

    def __init__(
        self, adapters: Sequence[Adapter[Result]], reference: Sequence[ndarray] | None = None
    ) -> None:
        self._adapters = AdapterList(adapters)
        self.reference = reference

    def build_problems(self) -> list[Subproblem]:
        """Return the problems of all frames or series."""
        return self._adapters.build_problems()

    def assemble_output(self, results: Sequence[Result]) -> list[Result]:
        """Return the output of each in-memory adapter, given one result for each problem."""
        return self._adapters.assemble_output(results)

    @abstractmethod
    def encode_results(self, results: Sequence[Result]) -> FileOutput:
        """Return the file's output, given that of `assemble_output`."""


class FileTask(ABC):
    """One kind of recovery, with the options that are particular to it."""

    input_suffixes: Collection[str] = SUFFIXES

    def list_extra_inputs(self) -> Sequence[Path]:
        """Return the other files that the task reads, such as masks."""
        return ()

    def get_extra_outputs(self) -> Mapping[str, Path | None]:
        """Return the other files that the task writes for a single input, by option name."""
        return {}

    def get_output_name(self, path: Path) -> str:
        """Return the name of the output for `path`, in an output directory."""
        return path.name

    @abstractmethod
    def open_file(self, path: Path, output_path: Path, settings: FileSettings) -> FileAdapter:
        """Read `path`, and check that `output_path` can hold its result."""


def select_main_result(results: Sequence[Result]) -> Result:
    """Return the result on which the most used recipe was selected, or else the middle one."""
    recipe_counts = Counter(result.recipe for result in results)
    middle = results[len(results) // 2]
    main = max((middle, *results), key=lambda each: (bool(each.trials), recipe_counts[each.recipe]))
    return replace(main, stopped=any(result.stopped for result in results))


def read_reference_frames(source: Source, settings: FileSettings) -> Sequence[ndarray] | None:
    """Return the frames of the reference file, if one is given, checked against `source`."""
    if not settings.reference:
        return None
    frames = read_source(settings.reference, source.kind, settings.dialect).frames
    check_reference(frames, source.frames)
    return frames


def check_reference(reference: Sequence[ndarray], frames: Sequence[ndarray]) -> None:
    """Raise `InputError` if `reference` is all zero, or its shape is not that of `frames`."""
    reference_shape = (len(reference), *reference[0].shape)
    result_shape = (len(frames), *frames[0].shape)
    if reference_shape != result_shape:
        raise InputError(
            f"the reference has shape {reference_shape}, but the result {result_shape}"
        )
    if not any(np.nan_to_num(frame).any() for frame in reference):
        raise InputError("the reference is empty or all zero")
