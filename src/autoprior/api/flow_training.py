"""Learns a flow prior from clean examples."""

import logging
from collections.abc import Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import torch

from ..core import Effort
from ..core.arrays import Kind
from ..errors import InputError
from ..priors.flows.checkpoints import CheckpointWriter
from ..priors.flows.flow import Flow
from ..priors.flows.training import Trainer
from ..priors.flows.training_data import TrainingData
from ..priors.networks.torch_state import limit_torch_threads
from ..runtime.atomic_write import check_writable
from ..runtime.context import Runtime
from ..runtime.settings import Progress, Settings

STEPS_BY_EFFORT = {"quick": 1_000, "normal": 10_000, "thorough": 40_000}
CHECKPOINT_INTERVAL = 200
"""Steps between validations, each of which is followed by a checkpoint."""
TRAINING_TIME_FRACTION = 0.97
"""The rest of a time limit is for the last validation and checkpoint."""

_logger = logging.getLogger(__name__)


def train_flow(
    examples: Any,
    path: str | Path | None = None,
    *,
    resume: bool = False,
    size: int | None = None,
    kind: Kind | None = None,
    effort: Effort = "normal",
    steps: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str = "cpu",
    time_limit: float | None = None,
    progress: Progress | None = None,
    sources: Sequence[str | Path] = (),
) -> Flow:
    """Train a normalizing flow on clean signals, by maximum likelihood.

    Parameters
    ----------
    examples : sequence of arrays, or array of shape (N, T), (N, H, W) or (N, H, W, C)
        Series or images. With ``kind="series"``, an array of (N, T, C) holds tables.
    path : str or Path, optional
        The safetensors file for the flow and its checkpoints. It holds up to 100 crops of the
        examples. An unfinished training does not replace a trained flow that may be better: it
        is written to ``NAME.unfinished-1.safetensors`` instead.
    resume : bool
        Continue from the flow at `path`, if that file exists.
    size : int, optional
        Learn patches of this many samples per axis. By default small examples are learnt whole.
    kind : {"series", "image"}, optional
        By default, inferred from the shape.
    effort : {"quick", "normal", "thorough"}
        1,000, 10,000 or 40,000 steps.
    steps : int, optional
        The number of steps, in place of `effort`.
    seed : int
        The seed of the validation split, the initial weights and the batches.
    jobs : int, optional
        The number of cores to use. By default, all.
    device : str
        The PyTorch device to train on.
    time_limit : float, optional
        Seconds after which training stops.
    progress : callable, optional
        Called with (label, completed steps, total steps).
    sources : sequence of str or Path
        The files that `examples` come from. The flow file is no more readable than any of them.

    Returns
    -------
    Flow
        The weights of this training with the lowest validation loss, on the CPU.

    Raises
    ------
    InputError
        If an argument is invalid, there are fewer than 10 patches, `path` cannot be written, or
        the flow to resume had other examples, another size or another seed.
    FitError
        If training diverges.
    """
    settings = Settings(
        effort=effort, seed=seed, jobs=jobs, device=device, time_limit=time_limit, progress=progress
    )
    steps = STEPS_BY_EFFORT[effort] if steps is None else steps
    _validate_arguments(path, resume, kind, steps, sources)
    path = None if path is None else Path(path)
    source_paths = [Path(source) for source in sources]
    check_writable([path], source_paths)

    runtime = Runtime(settings)
    runtime.deadline.start_stage(TRAINING_TIME_FRACTION)
    thread_count = runtime.executor.worker_count
    with runtime.activate(), limit_torch_threads(thread_count), torch.inference_mode(False):
        data = TrainingData.from_signals(examples, kind, size)
        trainer = Trainer(data, int(steps), settings.seed, device)
        writer = None
        if path:
            is_resumed = resume and path.exists()
            if is_resumed:
                trainer.resume(Flow.load(path))
            writer = CheckpointWriter(path, source_paths, is_resumed)
        _run_training(trainer, writer, runtime, int(steps))
    if writer:
        _log_output(writer, trainer.flow)
    return trainer.flow


def _validate_arguments(
    path: object, resume: object, kind: object, steps: object, sources: object
) -> None:
    if path is not None and not (path and isinstance(path, str | PathLike)):
        raise InputError(f"path must be a file path, got {path!r}")
    if resume not in (True, False):
        raise InputError(f"resume must be True or False, got {resume!r}")
    if resume and path is None:
        raise InputError("resume=True needs the path of the flow to resume, got path=None")
    if kind is not None and kind not in get_args(Kind):
        raise InputError(f"kind must be series or image, got {kind!r}")
    if not isinstance(steps, Integral) or int(steps) < 1:
        raise InputError(f"steps must be an integer >= 1, got {steps!r}")
    if isinstance(sources, str) or not isinstance(sources, Sequence):
        raise InputError(f"sources must be a list of paths, got {sources!r}")


def _run_training(
    trainer: Trainer, writer: CheckpointWriter | None, runtime: Runtime, step_count: int
) -> None:
    """Train until finished or out of time, and end with a validation and a checkpoint."""
    if not trainer.step:
        trainer.run_validation()
    while not (trainer.is_finished or runtime.deadline.is_expired()):
        trainer.advance()
        if trainer.step % CHECKPOINT_INTERVAL == 0:
            trainer.run_validation()
            if writer:
                writer.write_checkpoint(trainer.flow, trainer.is_finished)
        if progress := runtime.settings.progress:
            label = f"Training, at {trainer.flow.history['bits']:.3f} bits per dimension:"
            progress(label, trainer.step, step_count)
    if trainer.flow.history["step"] != trainer.step:
        trainer.run_validation()
    if writer:
        writer.write_checkpoint(trainer.flow, trainer.is_finished)


def _log_output(writer: CheckpointWriter, flow: Flow) -> None:
    if writer.written_path != writer.path:
        _logger.warning(
            "%s was not replaced: it holds a trained flow, and this training stopped at step %d.",
            writer.path,
            flow.history["step"],
        )
    if writer.written_path:
        _logger.info("Wrote %s", writer.written_path)
        _logger.warning(
            "%s holds %d of your examples, whole or cropped: share it only as you would those.",
            writer.written_path,
            len(flow.examples),
        )
