"""Runs the stages of a Deep Decoder pass on the calling thread and on optional worker threads.

A task is one chunk of one stage. A thread claims a task with an atomic operation, trying the chunk
with its own index first, and waits for all tasks of a stage before it starts the next. The caller
runs every task that no worker has claimed, so a late or absent worker cannot block a pass. The
chunks are fixed, so the result does not depend on which thread runs them.

Passes have increasing ids, and ``pass_id % 2`` is the direction. The counters hold the id of the
latest pass that reached them, and so never need to be reset.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .compiler import compile_kernel, compile_routine
from .decoder_backward import (
    compute_weight_gradient,
    reduce_norm_gradient,
    scatter_gradient,
    sum_outer_products,
)
from .decoder_forward import apply_convolution, apply_filter, reduce_statistics, sum_moments
from .decoder_workspace import Workspace
from .synchronization import fetch_max, load_atomic, yield_processor

FORWARD, BACKWARD = range(2)
MOMENTS, STATISTICS, CONVOLUTION, FILTER = range(4)
OUTER_PRODUCTS, WEIGHT_GRADIENT, NORM_GRADIENT, SCATTER_FIRST, SCATTER_SECOND = range(4, 9)

MAX_IDLE_POLLS = 10_000
"""Polls after which an idle worker exits. Until then, a new pass needs no GIL to reach it."""


class Schedule(NamedTuple):
    """The stages of both passes, and the counters through which threads share their tasks."""

    stages: ndarray  # (stages, 3): operation, level and task count
    pass_starts: ndarray  # (3,): offsets into `stages` of the two directions, and the end
    current_pass: ndarray  # (1,): id of the latest pass that was started
    claimed: ndarray  # (stages, chunks): id of the latest pass in which each task was claimed
    completed: ndarray  # (stages, chunks): id of the latest pass in which each task was completed


def build_schedule(workspace: Workspace) -> Schedule:
    """Return the schedule of the decoder in `workspace`."""
    head_level = len(workspace.chunk_counts) - 1
    forward_stages = []
    backward_stages = []
    for level, chunk_count in enumerate(workspace.chunk_counts):
        if level > 0:  # The latent input has no norm.
            forward_stages.append((MOMENTS, level, chunk_count))
            forward_stages.append((STATISTICS, level, 1))
        forward_stages.append((CONVOLUTION, level, chunk_count))
        if level < head_level and workspace.taps.size > 1:
            forward_stages.append((FILTER, level, chunk_count))
    for level, chunk_count in reversed(list(enumerate(workspace.chunk_counts))):
        backward_stages.append((OUTER_PRODUCTS, level, chunk_count))
        backward_stages.append((WEIGHT_GRADIENT, level, chunk_count))
        if level > 0:
            backward_stages.append((NORM_GRADIENT, level, 1))
            backward_stages.append((SCATTER_FIRST, level, chunk_count))
            backward_stages.append((SCATTER_SECOND, level, chunk_count))
    stages = np.array(forward_stages + backward_stages)
    counter_shape = (len(stages), workspace.chunk_counts.max())
    return Schedule(
        stages=stages,
        pass_starts=np.array([0, len(forward_stages), len(stages)]),
        current_pass=np.zeros(1, np.int64),
        claimed=np.zeros(counter_shape, np.int64),
        completed=np.zeros(counter_shape, np.int64),
    )


@compile_routine
def _run_task(workspace: Workspace, operation: int, level: int, chunk: int) -> None:
    chunk_count = workspace.chunk_counts[level]
    if operation == MOMENTS:
        sum_moments(workspace, level, chunk, chunk_count)
    elif operation == STATISTICS:
        reduce_statistics(workspace, level, chunk_count)
    elif operation == CONVOLUTION:
        apply_convolution(workspace, level, chunk, chunk_count)
    elif operation == FILTER:
        apply_filter(workspace, level, chunk, chunk_count)
    elif operation == OUTER_PRODUCTS:
        sum_outer_products(workspace, level, chunk, chunk_count)
    elif operation == WEIGHT_GRADIENT:
        compute_weight_gradient(workspace, level, chunk, chunk_count)
    elif operation == NORM_GRADIENT:
        reduce_norm_gradient(workspace, level, chunk_count)
    else:
        scatter_gradient(workspace, level, chunk, chunk_count, operation - SCATTER_FIRST)


@compile_routine
def _join_pass(workspace: Workspace, schedule: Schedule, thread_index: int, pass_id: int) -> None:
    """Run unclaimed tasks of the pass, and return when all of its tasks are completed."""
    direction = pass_id % 2
    for stage in range(schedule.pass_starts[direction], schedule.pass_starts[direction + 1]):
        operation = schedule.stages[stage, 0]
        level = schedule.stages[stage, 1]
        task_count = schedule.stages[stage, 2]
        claimed = schedule.claimed[stage]
        completed = schedule.completed[stage]
        if thread_index < task_count:
            for i in range(task_count):
                chunk = (thread_index + i) % task_count
                is_unclaimed = load_atomic(claimed, chunk) < pass_id
                if is_unclaimed and fetch_max(claimed, chunk, pass_id) < pass_id:
                    _run_task(workspace, operation, level, chunk)
                    fetch_max(completed, chunk, pass_id)
        for chunk in range(task_count):
            while load_atomic(completed, chunk) < pass_id:
                yield_processor()


@compile_kernel
def run_passes(workspace: Workspace, schedule: Schedule, thread_index: int, direction: int) -> None:
    """Run one pass as the caller, or join the caller's passes as a worker.

    Both roles share this kernel, so that the stages are compiled once.

    Parameters
    ----------
    workspace : Workspace
    schedule : Schedule
    thread_index : int
        0 for the caller, which starts a pass and returns when it is completed. Any other thread is
        a worker, which returns after `MAX_IDLE_POLLS` polls without a new pass.
    direction : {FORWARD, BACKWARD}
        Direction of the caller's pass. Workers ignore it.
    """
    if thread_index == 0:
        pass_id = (load_atomic(schedule.current_pass, 0) // 2 + 1) * 2 + direction
        fetch_max(schedule.current_pass, 0, pass_id)
        _join_pass(workspace, schedule, thread_index, pass_id)
        return
    joined_pass_id = 0
    idle_polls = 0
    while idle_polls < MAX_IDLE_POLLS:
        pass_id = load_atomic(schedule.current_pass, 0)
        if pass_id > joined_pass_id:
            _join_pass(workspace, schedule, thread_index, pass_id)
            joined_pass_id = pass_id
            idle_polls = 0
        else:
            idle_polls += 1
            yield_processor()
