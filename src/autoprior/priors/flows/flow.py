"""A trained normalizing flow with its examples."""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from ...core import Shape, compute_digest
from ...errors import InputError
from ...runtime.atomic_write import write_atomically
from .coupling import CouplingFlow
from .examples import ExampleSet
from .storage import read_flow_fields, serialize_flow


class Invertible(Protocol):
    """A bijection between signals and standard normal latents.

    Signals have shape (batch, length, channels) or (batch, height, width, channels), and latents
    (batch, values). Each method also returns log |det| of its own Jacobian, of shape (batch,).
    """

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the latents of the signals `x`, and the log determinants."""

    def decode(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the signals of the latents `z`, and the log determinants."""


@dataclass(frozen=True, eq=False)
class Flow:
    """A normalizing flow, and the clean examples from which PANOM calibrates its weight.

    Parameters
    ----------
    network : Invertible
        An object with `decode`, and with `encode` for the poster's rule with clean references.
        Fitting does not change its device or training mode.
    examples : array_like of shape (count, length, channels) or (count, height, width, channels)
        Clean signals like those that the network has learnt, in the network's units.
    offset, scale : float or array_like of shape (channels,)
        A signal in the network's units is ``(x - offset) / scale``. An integer image is first
        divided by the maximum of its dtype.
    history : mapping
        From `train_flow`: the completed "step" of the planned "steps", the network's validation
        "bits" per dimension, and their "curve" as (step, bits) pairs.
    state : mapping of str to Tensor
        The optimizer state from which training resumes.

    Raises
    ------
    InputError
        If `network` has no `decode`, or `examples` are not finite or have another shape.
    """

    network: Invertible
    examples: ndarray
    offset: Any = 0.0
    scale: Any = 1.0
    history: Mapping[str, Any] = field(default_factory=dict)
    state: Mapping[str, Tensor] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not callable(getattr(self.network, "decode", None)):
            raise InputError(
                f"network must have a decode method, got {type(self.network).__name__}"
            )
        examples = np.asarray(self.examples, np.float32)
        if examples.ndim not in (3, 4) or not examples.size or not np.isfinite(examples).all():
            raise InputError(
                "examples must be finite, of shape (count, length, channels) or"
                f" (count, height, width, channels), got shape {examples.shape}"
            )
        object.__setattr__(self, "examples", examples)

    @property
    def shape(self) -> Shape:
        """The shape of one signal of the network, with its channel axis."""
        return self.examples.shape[1:]

    @cached_property
    def example_set(self) -> ExampleSet:
        """The examples with their offset and scale."""
        return ExampleSet(self.examples, self.offset, self.scale)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the examples and of two decoded latents, so that any network has one."""
        z = np.random.default_rng(0).standard_normal((2, math.prod(self.shape)), np.float32)
        x, log_det = self.decode_latents(z / 2)
        if x.shape != (2, *self.shape) or log_det.shape != (2,):
            raise InputError(
                f"network.decode must map 2 latents to shapes {(2, *self.shape)} and (2,),"
                f" got {x.shape} and {log_det.shape}"
            )
        return compute_digest(self.examples, x.round(3))

    @torch.no_grad()
    def decode_latents(self, z: ndarray) -> tuple[ndarray, ndarray]:
        """Return the signals and log determinants for float32 latents of shape (batch, values)."""
        x, log_det = self.prepare_network("cpu").decode(torch.from_numpy(z))
        return x.numpy(), log_det.numpy()

    def prepare_network(self, device: str) -> Invertible:
        """Return the network on `device` in evaluation mode: a copy, if it is not so already.

        A network that is not a `torch.nn.Module` is returned as it is.

        Raises
        ------
        InputError
            If a copy is needed and the network cannot be copied.
        """
        network = self.network
        if not isinstance(network, nn.Module):
            return network
        tensors = [*network.parameters(), *network.buffers()]
        is_on_device = all(tensor.device == torch.device(device) for tensor in tensors)
        if is_on_device and not any(module.training for module in network.modules()):
            return network
        return _copy_module(network).to(device).eval()

    def save(self, path: str | Path, sources: Iterable[Path] = ()) -> None:
        """Write the flow atomically. The file holds `examples`, so it is as confidential as they.

        Parameters
        ----------
        path : str or Path
            The safetensors file to write.
        sources : iterable of Path
            The files of the examples. The output is no more readable than any of them.

        Raises
        ------
        InputError
            If the network does not come from `train_flow`.
        """
        if not isinstance(self.network, CouplingFlow):
            raise InputError(
                "only a flow from train_flow can be saved, but network is a"
                f" {type(self.network).__name__}"
            )
        write_atomically({Path(path): serialize_flow(vars(self))}, sources)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a flow that `train_flow` or `save` wrote.

        Parameters
        ----------
        path : str or Path

        Returns
        -------
        Flow
            Its network is on the CPU.

        Raises
        ------
        InputError
            If the file is not a flow, is damaged, or has another version.
        OSError
            If it cannot be opened.
        """
        return cls(**read_flow_fields(path))


def _copy_module(module: nn.Module) -> Any:
    """Return a deep copy whose tensors are detached and share storage with the original's.

    `copy.deepcopy` alone would duplicate the weights, and refuses the non-leaf tensors that layers
    such as weight normalization keep as attributes.
    """
    attributes = [value for each in module.modules() for value in vars(each).values()]
    memo: dict[int, Any] = {}
    for value in [*attributes, *module.buffers()]:
        if isinstance(value, Tensor):
            memo[id(value)] = value.detach()
    for parameter in module.parameters():
        memo[id(parameter)] = nn.Parameter(parameter.detach(), requires_grad=False)
    try:
        return copy.deepcopy(module, memo)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"network cannot be copied ({error}); call its eval() and move it to the device first"
        ) from None
