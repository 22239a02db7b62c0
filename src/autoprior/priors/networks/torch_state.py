"""Scoped control of PyTorch's threads, random numbers and device, safe under threads and `fork`."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch.overrides import TorchFunctionMode

OMP_PAUSE_SOFT = 1

_DEVICE_LOCK = threading.Lock()
_OPENMP = ThreadpoolController().select(user_api="openmp")
# MKL is linked statically into PyTorch's x86 Linux builds, where threadpoolctl does not find it.
_set_mkl_threads = getattr(ctypes.CDLL(torch._C.__file__), "MKL_Set_Num_Threads_Local", None)


def _release_openmp_threads() -> None:
    """Stop the calling thread's idle GNU OpenMP workers. The next parallel region restarts them.

    A forked child inherits the pool but not its threads, and would wait for them forever.
    """
    for library in _OPENMP.select(prefix="libgomp").lib_controllers:
        if hasattr(library.dynlib, "omp_pause_resource_all"):  # OpenMP 5.0, in GCC 9 and later.
            library.dynlib.omp_pause_resource_all(OMP_PAUSE_SOFT)


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(before=_release_openmp_threads)


@contextmanager
def limit_torch_threads(count: int) -> Iterator[None]:
    """Use `count` threads for PyTorch's CPU operations, in the calling thread only.

    `torch.set_num_threads` would also set the default of every thread that first uses PyTorch in
    the meantime, and such a thread would keep that count.
    """
    torch.get_num_threads()  # A thread's first call applies the default, overwriting any limit.
    with _OPENMP.limit(limits=count), ExitStack() as stack:
        if _set_mkl_threads is not None:
            previous_count = _set_mkl_threads(count)
            stack.callback(_set_mkl_threads, previous_count)
        yield


class SeededInitialization(TorchFunctionMode):
    """A context in which this thread's `torch.nn.init` calls draw from a private CPU generator.

    Layers get the same weights as after ``torch.manual_seed(seed)``, but the global generator is
    neither read nor advanced.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if "generator" in kwargs and kwargs["generator"] is None:
            kwargs["generator"] = self._generator
        return function(*args, **kwargs)


@contextmanager
def lock_device() -> Iterator[None]:
    """Hold the process-wide device lock, since only one CUDA graph can be captured at a time.

    Raises
    ------
    MemoryError
        If the device runs out of memory.
    """
    with _DEVICE_LOCK:
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise MemoryError from error


@contextmanager
def use_deterministic_cudnn() -> Iterator[None]:
    """Exclude the cuDNN algorithms whose summation order varies, so that a seed gives one result.

    The flag is process-wide, so the caller must be inside `lock_device`.
    """
    was_deterministic = torch.backends.cudnn.deterministic
    torch.backends.cudnn.deterministic = True
    try:
        yield
    finally:
        torch.backends.cudnn.deterministic = was_deterministic
