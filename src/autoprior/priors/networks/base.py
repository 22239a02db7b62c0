"""The base class of untrained network priors, and their fit by gradient descent."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np
from array_api_compat import array_namespace
from numpy import ndarray

from ...core import Array, Fit, Hardware, Prior, Problem, Shape
from ...errors import InputError
from ...kspace.coil_model import with_coil_maps
from ...search import Plan, Space, compute_rungs
from .network import Network

SOAP_WARMUP_STEPS = 10
"""Steps over which SOAP's learning rate rises linearly to `step_size`."""
AVERAGING_RATE = 8
"""Step t enters the running average of iterates with weight ``AVERAGING_RATE / t``."""
SIGMOID_MARGIN = 0.5
"""Normalized units by which a sigmoid output can exceed the range of directly measured samples."""
SIGMOID_LIMIT = 4.0
"""Magnitude of a sigmoid output, in normalized units, if no sample is measured directly."""
OPTIMIZER_STATE_COPIES = 8
"""Estimated size of the gradients and optimizer state, in copies of the parameters."""


@dataclass(frozen=True, kw_only=True)
class NetworkPrior(Prior):
    """Base class of priors whose estimate is the output G(w) of an untrained network.

    A fit minimizes ``mean((A G(w) - y) ** 2)`` over the weights w, for a limited number of steps.
    This is equation 4 of Sun, Zhao and Scarlett, whose settings are the defaults.

    Parameters
    ----------
    step_size : float
        The learning rate.
    optimizer : {"adam", "soap"}
        SOAP is applied to the weight matrices, and Adam to all other parameters.
    decay : int
        The step at which the learning rate has halved. With 0 it is constant.
    output : {"sigmoid", "linear"}
        The output activation. For k-space it is always linear.
    keep : {"best", "average"}
        The estimate is the iterate of lowest loss, or a running average of the late iterates.
    maps : bool
        For k-space, generate one image and apply estimated coil maps, not one image per coil.

    Raises
    ------
    InputError
        If `step_size` is not positive or `decay` is negative.
    """

    compiled: ClassVar[bool] = True

    step_size: float = 0.01
    optimizer: Literal["adam", "soap"] = "adam"
    decay: int = 0
    output: Literal["sigmoid", "linear"] = "sigmoid"
    keep: Literal["best", "average"] = "best"
    maps: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        if not self.step_size > 0:
            raise InputError(f"step_size must be > 0, got {self.step_size}")
        self._validate_minimums(decay=0)

    def _validate_minimums(self, **minimums: int) -> None:
        for name, minimum in minimums.items():
            if getattr(self, name) < minimum:
                raise InputError(f"{name} must be >= {minimum}, got {getattr(self, name)}")

    @classmethod
    def get_paper_space(cls, problem: Problem) -> Space:
        """Return the hyperparameter grid of `build_paper_plan`."""
        return cls.space(problem)

    @classmethod
    def build_paper_plan(cls, problem: Problem, seed: int) -> Plan:
        """Return the search of Sun, Zhao and Scarlett.

        It samples a tenth of the grid, runs successive halving over nine rungs up to 2,048 Adam
        steps, and then fine-tunes the best candidate.
        """
        space = cls.get_paper_space(problem)
        candidate_count = max(space.size // 10, 81)
        candidates = space.sample(cls(), candidate_count, seed)
        max_steps = 20_000 if problem.operator.fourier else 10_000
        return Plan(candidates, compute_rungs(2048, 9), space=space, max_steps=max_steps)

    @abstractmethod
    def build_network(
        self, shape: Shape, output_count: int, seed: int, hardware: Hardware, kspace: bool = False
    ) -> Network:
        """Return a randomly initialized network.

        Parameters
        ----------
        shape : tuple of int
            Spatial shape of the output.
        output_count : int
            Channels of the output.
        seed : int
            Seed of the input and the initial weights.
        hardware : Hardware
        kspace : bool
            Whether to use the architecture for k-space problems.

        Raises
        ------
        MemoryError
            If the network would be too large.
        """

    def turn(self, hardware: Hardware) -> AbstractContextManager:
        """Return the device lock, unless the fit runs on the CPU."""
        if hardware.device == "cpu":
            return super().turn(hardware)
        from .torch_state import lock_device  # PyTorch is slow to import.

        return lock_device()

    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a fit of a randomly initialized network. See `Prior.start`."""
        if self.maps:
            return with_coil_maps(_start_fit)(self, problem, seed, hardware)
        return _start_fit(self, problem, seed, hardware)

    def compute_learning_rate(self, step: int) -> float:
        """Return the learning rate of `step`, which counts from 1."""
        learning_rate = self.step_size
        if self.optimizer == "soap":
            learning_rate *= min(1, step / SOAP_WARMUP_STEPS)
        if self.decay:
            learning_rate /= 1 + (step / self.decay) ** 2
        return learning_rate


def _start_fit(prior: NetworkPrior, problem: Problem, seed: int, hardware: Hardware) -> Fit:
    is_kspace = problem.operator.fourier
    if is_kspace:
        prior = replace(prior, output="linear")
    network = prior.build_network(problem.shape, problem.channels, seed, hardware, is_kspace)
    return NetworkFit(prior, network, problem)


def _compute_sigmoid_range(problem: Problem) -> tuple[ndarray, ndarray]:
    """Return each channel's known bounds, or else a range that is likely to contain the signal."""
    if problem.operator.pointwise:
        axes = tuple(range(problem.ndim))
        low = problem.y.min(axes) - SIGMOID_MARGIN
        high = problem.y.max(axes) + SIGMOID_MARGIN
    else:
        low = np.full(problem.channels, -SIGMOID_LIMIT)
        high = np.full(problem.channels, SIGMOID_LIMIT)
    if problem.bounds and np.isfinite(problem.bounds[0] + problem.bounds[1]).all():
        low, high = (np.broadcast_to(bound, low.shape) for bound in problem.bounds)
    return low, high


class NetworkFit(Fit):
    """Minimizes the mean squared residual of the measurements. No step waits for the device."""

    def __init__(self, prior: NetworkPrior, network: Network, problem: Problem) -> None:
        from ...solvers.optimizers import Adam, Soap  # Numba is slow to import.

        self.prior = prior
        self.network = network
        self.step_count = 0
        # The network's output u represents the signal offset + scale * u.
        self._offset = np.zeros(1)
        self._scale = np.ones(1)
        if prior.output == "sigmoid":
            self._offset, high = _compute_sigmoid_range(problem)
            self._scale = high - self._offset
            if problem.operator.stride is None:  # It may combine channels, so they need one scale.
                self._scale = self._scale.max(keepdims=True)
        target = (problem.y - problem.operator.measure_constant(self._offset)) / self._scale
        self._target = network.to_device(target.astype(np.float32))
        self._operator = problem.operator.convert_arrays(network.to_device)
        self._gradient_factor = 2 / problem.y.size
        self._optimizers = [
            Soap(value) if prior.optimizer == "soap" and value.ndim == 3 else Adam(value)
            for value in network.parameters
        ]
        self._estimate = network.to_device(np.zeros(problem.operator.signal_shape, np.float32))
        self._best_loss = network.to_device(np.array(np.inf, np.float32))
        self._xp = array_namespace(self._estimate)
        parameter_bytes = sum(value.nbytes for value in network.parameters)
        self.nbytes = network.nbytes + OPTIMIZER_STATE_COPIES * parameter_bytes

    def advance(self, steps: int) -> None:
        """Take `steps` optimizer steps."""
        for _ in range(steps):
            self.step_count += 1
            x = self.network.forward()
            if self.prior.output == "sigmoid":
                x = 0.5 + 0.5 * self._xp.tanh(0.5 * x)
            residual = self._operator.forward(x) - self._target
            self._update_estimate(x, residual)
            residual *= self._gradient_factor
            output_gradient = self._operator.adjoint(residual)
            if self.prior.output == "sigmoid":
                output_gradient = output_gradient * x * (1 - x)
            gradients = self.network.backward(output_gradient)
            learning_rate = self.prior.compute_learning_rate(self.step_count)
            for optimizer, gradient in zip(self._optimizers, gradients, strict=True):
                optimizer.step(gradient, learning_rate)

    def _update_estimate(self, x: Array, residual: Array) -> None:
        if self.prior.keep == "best":
            loss = residual.reshape(-1) @ residual.reshape(-1)
            is_best = loss < self._best_loss
            self._estimate = self._xp.where(is_best, x, self._estimate)
            self._best_loss = self._xp.where(is_best, loss, self._best_loss)
        else:
            self._estimate += min(1, AVERAGING_RATE / self.step_count) * (x - self._estimate)

    def estimate(self) -> ndarray:
        """Return the best or the averaged iterate, as `prior.keep` selects."""
        return self._offset + self._scale * self.network.to_numpy(self._estimate)
