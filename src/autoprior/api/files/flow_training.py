"""Trains a flow on example files."""

import logging
import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from ...core import Effort
from ...core.arguments import validate_path
from ...core.arrays import Kind
from ...io.examples import list_input_files
from ...priors.flows.flow import Flow
from ...priors.flows.training import has_stopped_improving
from ...runtime.atomic_write import check_suffix, check_writable, write_atomically
from ...runtime.settings import Progress
from ..flow_training import train_flow
from .options import (
    FilePath,
    FileSettings,
    ReadOptions,
    ReportOptions,
    read_clean_examples,
    to_paths,
)

REPORT_SAMPLE_COUNT = 32
SAMPLING_TEMPERATURE = 0.8
"""The standard deviation of the latents of the report's samples."""

_logger = logging.getLogger(__name__)


class FileTrainingOptions(ReadOptions, ReportOptions, total=False):
    """The options of a training on example files."""

    effort: Effort
    steps: int | None
    seed: int
    jobs: int | None
    device: str
    time_limit: float | None
    progress: Progress | None


def train_flow_files(
    paths: FilePath | Sequence[FilePath],
    output: FilePath,
    *,
    size: int | None = None,
    resume: bool = False,
    kind: Kind | None = None,
    **options: Unpack[FileTrainingOptions],
) -> Flow:
    """Train a flow on the examples in files, as `autoprior train-flow` does.

    The flow file and the report contain examples, and are no more readable than `paths`.

    Parameters
    ----------
    paths : path or sequence of paths
        Files or directories of clean signals, or one `.npy` or `.npz` file with a batch of them.
    output : path
        The `.safetensors` file to write; see `path` in `train_flow`.
    size, resume, kind
        As in `train_flow`.
    **options
        Other keywords of `train_flow`, the options for reading files, and the path of an HTML
        `report`.

    Returns
    -------
    Flow

    Raises
    ------
    InputError
        If an input cannot be read, an output cannot be written, or `train_flow` raises it.
    """
    paths = to_paths(paths)
    output = validate_path("output", output)
    settings = FileSettings.from_options(options, FileTrainingOptions)
    sources = list_input_files(paths)
    check_suffix(output, {".safetensors"})
    check_writable([output, settings.report], sources)
    sources += [path for path in paths if path.is_dir()]  # It may be all that protects its files.

    examples, kind = read_clean_examples(paths, kind, settings.dialect)
    flow = train_flow(
        examples,
        output,
        resume=resume,
        size=size,
        kind=kind,
        sources=sources,
        **settings.solver_options,
    )
    _log_summary(flow)
    if settings.report:
        write_atomically({settings.report: _render_report(flow, output.name, settings)}, sources)
        _logger.info("Wrote %s", settings.report)
    return flow


def _log_summary(flow: Flow) -> None:
    history = flow.history
    sizes = " by ".join(map(str, flow.shape[:-1]))
    step = f"{history['step']:,}"
    _logger.info(
        "A flow for %s samples: %.3f bits per dimension on validation.", sizes, history["bits"]
    )
    if has_stopped_improving(flow):
        _logger.info("Early stopping at step %s; more examples would improve the flow.", step)
    elif history["step"] < history["steps"]:
        total = f"{history['steps']:,}"
        _logger.info("Stopped at step %s of %s; --resume continues a checkpoint.", step, total)


def _render_report(flow: Flow, title: str, settings: FileSettings) -> bytes:
    from ...reporting.results import build_training_page  # Matplotlib is slow to import.

    latent_shape = (REPORT_SAMPLE_COUNT, math.prod(flow.shape))
    z = np.random.default_rng(0).standard_normal(latent_shape, np.float32)
    samples, _ = flow.decode_latents(SAMPLING_TEMPERATURE * z)
    batches = {"Examples": flow.examples[:REPORT_SAMPLE_COUNT], "Drawn from the flow": samples}
    return settings.encode_report(build_training_page(flow.history, batches, title))
