"""Recovery from files of linear measurements: `recover_files`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Unpack

import numpy as np

from ...core import Noise, Operator, Problem, ProblemKind
from ...core.arguments import validate_optional_path, validate_size
from ...core.arrays import Kind, cast_to_dtype
from ...errors import InputError
from ...io.input_checks import check_size
from ...io.measurements import read_measurements
from ...io.numpy_files import read_array
from ...io.signals import SUFFIXES, read_source
from ...io.source import ArraySource, Source
from ...kspace.scan import Scan
from ...operators import Blur, Downsample, Matrix
from ...pipeline.result import Result
from ...pipeline.solver import Subproblem
from .batch import FileResult, process_files
from .options import FileOptions, FilePath, FileSettings
from .signal_files import SignalFileAdapter, list_valid_frames
from .task import FileAdapter, FileTask, read_reference_frames

MEASUREMENTS_SUFFIX = ".npz"


def recover_files(
    paths: FilePath | Sequence[FilePath],
    output: FilePath,
    *,
    blur: float | None = None,
    upscale: int | None = None,
    matrix: FilePath | None = None,
    shape: str | Sequence[int] | None = None,
    noise: float | Noise | None = None,
    kind: Kind | None = None,
    **options: Unpack[FileOptions],
) -> list[FileResult]:
    """Recover x from files of y = A x + w, as `autoprior recover` does.

    A `.npz` file from `degrade` holds its operator. Any other file needs exactly one of `blur`,
    `upscale` and `matrix`.

    Parameters
    ----------
    paths : str, Path or sequence of them
        Files of measurements, or directories of them.
    output : str or Path
        The output file, or a directory if there are several inputs.
    blur : float, optional
        A is a Gaussian blur with this standard deviation, in samples.
    upscale : int, optional
        A averages blocks of this size, which is at least 2.
    matrix : str or Path, optional
        A `.npy` file of A, with shape (measurements, signal values).
    shape : sequence of int or str, optional
        With `matrix`, x is an image of (height, width[, channels]), also written "H,W[,C]". By
        default it is a series.
    noise : float or Noise, optional
        The standard deviation of w in the units of y, or a noise model.
    kind : {"series", "image"}, optional
        As for `denoise`.
    **options
        Those of `solve`, and `recipe`, `save_recipe`, `reference`, `report` and `variable`.

    Returns
    -------
    list of FileResult
        One for each input file.

    Raises
    ------
    InputError
        If a file, output or option is invalid.
    FitError
        If every candidate diverges or needs too much memory.
    """
    if shape is not None and not matrix:
        raise InputError("--shape goes with --matrix")
    task = _RecoveryTask(
        blur=blur,
        upscale=None if upscale is None else validate_size("--upscale", upscale, minimum=2),
        matrix_path=validate_optional_path("matrix", matrix),
        shape=() if shape is None else _parse_shape(shape),
        noise=noise if noise is None or isinstance(noise, Noise) else Noise(noise),
        kind=kind,
    )
    return process_files(task, paths, output, options)


def _parse_shape(shape: str | Sequence[int]) -> tuple[int, ...]:
    text = shape if isinstance(shape, str) else ",".join(map(str, np.ravel(shape)))
    sizes = text.lower().replace("x", ",").split(",")
    if len(sizes) not in (2, 3) or not all(size.strip().isdecimal() for size in sizes):
        raise InputError(f"write --shape as HEIGHT,WIDTH or HEIGHT,WIDTH,CHANNELS, not {shape!r}")
    return tuple(map(int, sizes))


@dataclass(frozen=True, eq=False)
class _FrameAdapter:
    """The adapter of one problem, whose estimate becomes a frame of type `dtype`."""

    problem: Problem
    dtype: np.dtype

    def build_problems(self) -> list[Subproblem]:
        return [Subproblem(self.problem)]

    def assemble_output(self, results: Sequence[Result]) -> Result:
        (result,) = results
        x = result.x.reshape(self.problem.operator.signal_shape)
        return replace(result, x=cast_to_dtype(x, self.dtype))


@dataclass(frozen=True)
class _RecoveryTask(FileTask):
    blur: float | None
    upscale: int | None
    matrix_path: Path | None
    shape: tuple[int, ...]
    noise: Noise | None
    kind: Kind | None

    input_suffixes = frozenset({MEASUREMENTS_SUFFIX, *SUFFIXES})

    def list_extra_inputs(self) -> Sequence[Path]:
        return [self.matrix_path] if self.matrix_path else []

    def get_output_name(self, path: Path) -> str:
        return f"{path.stem}.npy" if path.suffix.lower() == MEASUREMENTS_SUFFIX else path.name

    def open_file(self, path: Path, output_path: Path, settings: FileSettings) -> FileAdapter:
        has_operator = path.suffix.lower() == MEASUREMENTS_SUFFIX
        options = [self.blur, self.upscale, self.matrix_path]
        if len(options) - options.count(None) != (0 if has_operator else 1):
            raise InputError(
                "give a .npz from degrade, or else one of --blur, --upscale and --matrix"
            )
        if has_operator:
            problem, dtype = read_measurements(path)
            if problem.kind == ProblemKind.KSPACE:
                return self._open_scan(problem, output_path, settings)
        elif self.matrix_path:
            problem = Problem(self._matrix, read_array(path).ravel())
            dtype = np.dtype(float)
        else:
            source = read_source(path, self.kind, settings.dialect)
            return self._build_adapter(
                source, self._build_problems(path, source), output_path, settings
            )
        source = ArraySource([np.zeros(problem.operator.signal_shape, dtype)])
        return self._build_adapter(source, [problem], output_path, settings)

    @cached_property
    def _matrix(self) -> Matrix:
        assert self.matrix_path
        return Matrix(read_array(self.matrix_path), self.shape[:2], *self.shape[2:])

    def _build_problems(self, path: Path, source: Source) -> list[Problem]:
        """Return the deblurring or upscaling problem of each frame."""
        factor = self.upscale or 1
        value_count = sum(frame.size * factor ** (frame.ndim - 1) for frame in source.frames)
        check_size(path, value_count, quantity=f"values after upscaling by {factor}")
        problems = []
        for y, properties in list_valid_frames(source):
            signal_shape = tuple(size * factor for size in y.shape[:-1])
            operator: Operator
            if self.blur is None:
                operator = Downsample(signal_shape, factor, y.shape[-1])
            else:
                operator = Blur(signal_shape, self.blur, y.shape[-1])
            problems.append(Problem(operator, y, bounds=properties.bounds))
        return problems

    def _build_adapter(
        self, source: Source, problems: list[Problem], output_path: Path, settings: FileSettings
    ) -> FileAdapter:
        """`source` gives the format and dtype of the output, and `problems` its shape."""
        source.check_output(output_path)
        if self.noise is not None:
            problems = [replace(problem, noise=self.noise) for problem in problems]
        adapters = [
            _FrameAdapter(problem, frame.dtype)
            for problem, frame in zip(problems, source.frames, strict=True)
        ]
        shapes = [problem.operator.signal_shape for problem in problems]
        placeholder = ArraySource([np.broadcast_to(0, shape) for shape in shapes])
        reference = read_reference_frames(placeholder, settings)
        return SignalFileAdapter(source, output_path, adapters, reference)

    def _open_scan(
        self, problem: Problem, output_path: Path, settings: FileSettings
    ) -> FileAdapter:
        if self.noise is not None:
            raise InputError("a scan's noise is estimated from its k-space; leave out --noise")
        from .mri import ScanFileAdapter  # Only scans need its libraries.

        return ScanFileAdapter(Scan.from_problem(problem), output_path, settings.reference)
