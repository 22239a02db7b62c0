"""Trains a coupling flow by maximum likelihood, in steps that can stop and resume anywhere."""

import copy
import math
from dataclasses import replace

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...core import compute_digest, derive_seed
from ...errors import FitError, InputError
from ...solvers.optimizers import Adam
from ..networks.torch_state import SeededInitialization
from .coupling import CouplingFlow, compute_level_count
from .flow import Flow, Invertible
from .training_data import TrainingData

BATCH_SIZE = 64
LEARNING_RATE = 5e-3
WARMUP_STEPS = 30
MAX_GRADIENT_NORM = 1
AVERAGING_SPEED = 10
MIN_AVERAGING_RATE = 0.01
"""The moving average of the weights has the rate AVERAGING_SPEED / step, and at least this."""
SINGLE_CHANNEL_WIDTH = 24
MULTICHANNEL_WIDTH = 48
MIN_PATCH_COUNT = 10
VALIDATION_CROP_COUNT = 512
MIN_STORED_EXAMPLES = 32
MAX_STORED_EXAMPLES = 100
MIN_INITIALIZATION_CROPS = 2048
MAX_INITIALIZATION_VALUES = 2**24
MAX_VALIDATIONS_WITHOUT_IMPROVEMENT = 8
"""The early stopping criterion."""


def compute_bits_per_dimension(network: Invertible, x: Tensor, quantization_step: float) -> Tensor:
    """Return the mean negative log2-likelihood of a value of the batch `x`, as a scalar."""
    z, log_det = network.encode(x)
    nats = (z.square().sum(1) / 2 - log_det).mean() / z.shape[1] + math.log(2 * math.pi) / 2
    return (nats - math.log(quantization_step)) / math.log(2)


def has_stopped_improving(flow: Flow) -> bool:
    """Return whether the training of `flow` has met the early stopping criterion."""
    return flow.history["validations_without_improvement"] >= MAX_VALIDATIONS_WITHOUT_IMPROVEMENT


class Trainer:
    """The state of one training, for `step_count` steps on `device`.

    Attributes
    ----------
    flow : Flow
        The moving average of the weights at its best validation so far, on the CPU.
    step : int
        The number of completed steps.

    Raises
    ------
    InputError
        If `data` has too few patches, or too small ones.
    """

    def __init__(self, data: TrainingData, step_count: int, seed: int, device: str) -> None:
        level_count = compute_level_count(data.crop_shape)
        patch_count = len(data.patches)
        if patch_count < MIN_PATCH_COUNT or not level_count:
            raise InputError(
                f"a flow needs {MIN_PATCH_COUNT} or more separate examples with >= 2 samples per"
                f" axis, got {patch_count} of shape {data.crop_shape}; give more, or a smaller size"
            )
        self.step = 0
        self._data = data
        self._step_count = step_count
        self._seed = seed
        self._device = device
        self._shape = tuple(size - size % 2**level_count for size in data.crop_shape)

        rng = np.random.default_rng(derive_seed(seed, "split"))
        order = rng.permutation(patch_count)
        validation_count = min(max(patch_count // 10, 2), VALIDATION_CROP_COUNT)
        self._training_indices = order[validation_count:]
        validation_indices = np.resize(order[:validation_count], VALIDATION_CROP_COUNT)
        validation_crops = data.sample_crops(validation_indices, self._shape, rng)
        self._validation_crops = self._dequantize(validation_crops, rng)

        self._network = self._initialize_network(level_count, rng)
        self._average = copy.deepcopy(self._network).requires_grad_(False)
        # torch.optim would import PyTorch's compiler, which is slow and prints warnings at exit.
        self._optimizers = [Adam(value.detach()) for value in self._network.parameters()]
        history = {
            "step": 0,
            "steps": step_count,
            "bits": math.inf,
            "validations_without_improvement": 0,
            "curve": [],
            "data_digest": compute_digest(data.patches, self._shape, seed),
        }
        stored_count = min(max(validation_count, MIN_STORED_EXAMPLES), MAX_STORED_EXAMPLES)
        examples = validation_crops[:stored_count]
        self.flow = Flow(self._copy_average(), examples, data.offset, data.scale, history)

    @property
    def is_finished(self) -> bool:
        """Whether all steps are taken, or early stopping applies."""
        return self.step >= self._step_count or has_stopped_improving(self.flow)

    def advance(self) -> None:
        """Take one step of Adam on a batch that depends only on the seed and the step."""
        rng = np.random.default_rng(derive_seed(self._seed, "batch", self.step))
        indices = self._training_indices[rng.integers(len(self._training_indices), size=BATCH_SIZE)]
        x = self._dequantize(self._data.sample_crops(indices, self._shape, rng), rng)
        warmup_factor = (self.step + 1) / WARMUP_STEPS
        decay_factor = 2 * (1 - self.step / self._step_count)
        learning_rate = LEARNING_RATE * min(1, warmup_factor, decay_factor)
        self.step += 1

        self._network.zero_grad()
        with torch.enable_grad():
            compute_bits_per_dimension(self._network, x, self._data.quantization_step).backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        averaging_rate = max(min(AVERAGING_SPEED / self.step, 1), MIN_AVERAGING_RATE)
        for parameter, average, optimizer in zip(
            self._network.parameters(), self._average.parameters(), self._optimizers, strict=True
        ):
            optimizer.step(parameter.grad, learning_rate)
            average.lerp_(optimizer.value, averaging_rate)

    def run_validation(self) -> Flow:
        """Score the averaged weights, and update and return `flow`, with the state for `resume`.

        Raises
        ------
        FitError
            If no validation has had a finite loss.
        """
        losses = [
            compute_bits_per_dimension(self._average, x, self._data.quantization_step)
            for x in self._validation_crops.split(BATCH_SIZE)
        ]
        bits = float(torch.stack(losses).mean())
        history = {**self.flow.history, "step": self.step, "steps": self._step_count}
        history["curve"] = [*history["curve"], [self.step, bits]]
        network = self.flow.network
        if bits < history["bits"]:
            network = self._copy_average()
            history.update(bits=bits, validations_without_improvement=0)
        elif math.isinf(history["bits"]):
            raise FitError(f"the flow diverged: its validation loss is {bits}")
        else:
            history["validations_without_improvement"] += 1
        state = {name: tensor.detach().clone() for name, tensor in self._get_state().items()}
        self.flow = replace(self.flow, network=network, history=history, state=state)
        return self.flow

    @torch.no_grad()
    def resume(self, flow: Flow) -> None:
        """Continue from `flow`, or raise `InputError` if it had other data or another seed."""
        if flow.history.get("data_digest") != self.flow.history["data_digest"]:
            raise InputError("the flow to resume had other examples, another size or another seed")
        for name, tensor in self._get_state().items():
            tensor.copy_(flow.state.get(name, torch.zeros_like(tensor)))
        self.flow = flow
        self.step = flow.history["step"]
        for optimizer in self._optimizers:
            optimizer.step_count = self.step

    def _initialize_network(self, level_count: int, rng: np.random.Generator) -> CouplingFlow:
        shape = (*self._shape, self._data.patches.shape[-1])
        width = SINGLE_CHANNEL_WIDTH if shape[-1] == 1 else MULTICHANNEL_WIDTH
        with SeededInitialization(derive_seed(self._seed, "weights")):
            network = CouplingFlow(shape, level_count, width)
        network.to(self._device)

        patch_count = len(self._training_indices)
        max_crop_count = MAX_INITIALIZATION_VALUES // math.prod(shape)
        crop_count = min(max(patch_count, MIN_INITIALIZATION_CROPS), max_crop_count)
        indices = np.resize(self._training_indices, crop_count)
        # The linear parts hold out a fifth of the training patches.
        holdout_count = max(min(crop_count, patch_count) // 5, 2)
        is_holdout = np.isin(indices, self._training_indices[:holdout_count])
        indices = np.concatenate([indices[is_holdout], indices[~is_holdout]])
        crops = self._data.sample_crops(indices, self._shape, rng)
        network.fit_linear_parts(self._dequantize(crops, rng), int(is_holdout.sum()))
        return network

    def _dequantize(self, x: ndarray, rng: np.random.Generator) -> Tensor:
        noise = self._data.quantization_step * (rng.random(x.shape, np.float32) - 0.5)
        return torch.from_numpy(x + noise).to(self._device)

    def _copy_average(self) -> CouplingFlow:
        return copy.deepcopy(self._average).cpu().eval()

    def _get_state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for (name, parameter), average, optimizer in zip(
            self._network.named_parameters(),
            self._average.parameters(),
            self._optimizers,
            strict=True,
        ):
            state[f"{name}.value"] = parameter
            state[f"{name}.average"] = average
            state[f"{name}.first_moment"] = optimizer.first_moment
            state[f"{name}.second_moment"] = optimizer.second_moment
        return state
