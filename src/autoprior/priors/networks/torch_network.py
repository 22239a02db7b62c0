"""Adapts a PyTorch function to the `Network` interface, on any device."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...core import Hardware
from .torch_state import limit_torch_threads, use_deterministic_cudnn

_get_capture_stream = cache(torch.cuda.Stream)
"""One stream per device for all graph captures, since each stream allocates its own workspace."""


class TorchNetwork:
    """A `Network` whose gradients come from autograd.

    On CUDA both passes are captured as graphs, since a small network's kernels take less time to
    run than to launch. Each replay overwrites the results of the previous one.

    Parameters
    ----------
    function : callable
        Takes one tensor per parameter, and returns the output.
    parameters : sequence of ndarray
        The initial values.
    hardware : Hardware
    """

    def __init__(
        self, function: Callable[..., Tensor], parameters: Sequence[ndarray], hardware: Hardware
    ) -> None:
        self.device = torch.device(hardware.device)
        self.nbytes = 0
        self.function = function
        self.thread_count = hardware.threads
        self.leaves = tuple(self.to_device(value).requires_grad_() for value in parameters)
        self.parameters: Sequence[Tensor] = [leaf.detach() for leaf in self.leaves]
        self.graphs: list[torch.cuda.CUDAGraph] = []
        if self.device.type == "cuda":
            self._capture_graphs()

    @use_deterministic_cudnn()
    def _capture_graphs(self) -> None:
        forward_graph = torch.cuda.CUDAGraph()
        backward_graph = torch.cuda.CUDAGraph()
        stream = _get_capture_stream(self.device)
        initial_bytes = torch.cuda.memory_allocated(self.device)
        torch.cuda.synchronize(self.device)
        with torch.cuda.stream(stream):  # A warm-up pass, in which the libraries initialize.
            self.output_gradient = torch.zeros_like(self.forward())
            self.backward(self.output_gradient)
        # Another prior's thread may run a user's operator on the device during the capture.
        capture_graph = partial(torch.cuda.graph, stream=stream, capture_error_mode="thread_local")
        with capture_graph(forward_graph):
            self.forward()
        self.nbytes = 2 * (torch.cuda.memory_allocated(self.device) - initial_bytes)
        with capture_graph(backward_graph, forward_graph.pool()):
            self.gradients = self.backward(self.output_gradient)
        self.graphs = [forward_graph, backward_graph]

    def forward(self) -> Tensor:
        """Return the output, detached from the autograd graph."""
        if self.graphs:
            self.graphs[0].replay()
        else:
            with torch.enable_grad(), limit_torch_threads(self.thread_count):
                self.output = self.function(*self.leaves)
        return self.output.detach()

    def backward(self, gradient: Tensor) -> Sequence[Tensor]:
        """Return the gradients of `parameters`, given that of the latest output."""
        if self.graphs:
            self.output_gradient.copy_(gradient)
            self.graphs[1].replay()
            return self.gradients
        # Autograd's worker thread would start without a CUDA context, and emit a warning.
        with (
            limit_torch_threads(self.thread_count),
            torch.autograd.set_multithreading_enabled(False),
        ):
            return torch.autograd.grad(self.output, self.leaves, gradient)

    def to_device(self, array: ndarray) -> Tensor:
        """Return a copy of `array` on the device. Floats are converted to single precision."""
        dtype = {"f": np.float32, "c": np.complex64}.get(array.dtype.kind, array.dtype)
        return torch.from_numpy(array.astype(dtype)).to(self.device)

    def to_numpy(self, array: Tensor) -> ndarray:
        """Return a tensor as a NumPy array."""
        return array.cpu().numpy()
