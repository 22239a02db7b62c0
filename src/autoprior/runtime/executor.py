"""Runs tasks on threads or on a cluster.

Local workers are threads: kernels release the GIL, and a fit can continue without being copied.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from operator import call

import numpy as np

from ..core import Deadline, Hardware
from .cluster import Cluster
from .settings import Progress

type Task[T] = Callable[[Hardware], T]


@dataclass
class Executor:
    """Distributes tasks over `worker_count` threads, or over `cluster` if that is set."""

    worker_count: int
    device: str
    deadline: Deadline
    progress: Progress | None = None
    cluster: Cluster | None = None

    def map[K, T](
        self,
        label: str,
        tasks: Mapping[K, Task[T]],
        *,
        allow_kernel_threads: bool = False,
        is_serial: bool = False,
    ) -> Iterator[tuple[K, T]]:
        """Yield each task's key and result, in the order of `tasks`.

        Parameters
        ----------
        label : str
            Names the work in progress reports.
        tasks : mapping
            Picklable functions of the hardware that they may use.
        allow_kernel_threads : bool
            Whether a single task may use all cores inside its kernels.
        is_serial : bool
            Run local tasks one by one, because they hold the GIL or share a device.
        """
        self._report_progress(label, 0, len(tasks))
        idle_core_count = 1
        if len(tasks) <= self.worker_count and not self.cluster:
            idle_core_count = self.worker_count
        thread_count = idle_core_count if allow_kernel_threads and len(tasks) == 1 else 1
        hardware = Hardware(self.device, thread_count, idle_core_count)
        calls = [partial(_run_task, task, hardware) for task in tasks.values()]
        pool_size = 1 if is_serial else min(self.worker_count, len(tasks))
        with ExitStack() as stack:
            if self.cluster:
                results = self.cluster.map(calls, self.deadline)
            elif pool_size > 1:
                results = stack.enter_context(ThreadPool(pool_size)).imap(call, calls)
            else:
                results = map(call, calls)
            for done_count, (key, result) in enumerate(zip(tasks, results, strict=True), 1):
                self._report_progress(label, done_count, len(tasks))
                yield key, result

    def _report_progress(self, label: str, done_count: int, total_count: int) -> None:
        if self.progress:
            self.progress(label, done_count, total_count)


def _run_task[T](task: Task[T], hardware: Hardware) -> T:
    with np.errstate(all="ignore"):  # Divergence is a valid outcome, and is checked for.
        return task(hardware)
