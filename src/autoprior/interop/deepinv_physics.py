"""Converts a deepinv physics and a batch of measurements to one `Problem` per item.

deepinv's tensors have shape (batch, channels, *shape); those without a channel axis are series.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..core import Noise, Problem
from ..errors import InputError, require_extra
from .external_operators import TorchFunctionOperator, build_problem

with require_extra("deepinv"):
    from deepinv.physics import LinearPhysics
    from deepinv.physics import noise as noise_models

PROBE_TOLERANCE = 1e-5
"""The relative difference within which two outputs for a probe count as equal."""


def adapt_batch(
    physics: Any,
    y: Tensor,
    noise: Noise | float | None = None,
    bounds: tuple[Any, Any] | None = None,
) -> list[Problem]:
    """Build a problem for each item of `y`, with that item's operator and noise parameters.

    Parameters
    ----------
    physics : deepinv.physics.LinearPhysics
        Its masks, kernels and noise levels may be shared or given per item.
    y : Tensor of shape (batch, ...)
        The measurements.
    noise : Noise or float, optional
        Overrides the physics' noise model, in the units of A x.
    bounds : tuple, optional
        The range (low, high) of the signal.

    Raises
    ------
    InputError
        If the physics is nonlinear or stacked, has a sensor model or another batch size, or
        `noise` is None and its noise model has no equivalent.
    """
    item_shape = _get_item_shape(physics, y)
    channels, *shape = item_shape if len(item_shape) > 1 else (1, *item_shape)
    batch_size = len(y) if _has_item_parameters(physics, y, item_shape) else 1
    problems = []
    for index, measurements in enumerate(y):
        function = partial(_apply_physics, physics, item_shape, batch_size, index % batch_size)
        operator = TorchFunctionOperator(tuple(shape), channels, function, (*shape, channels), y)
        gain = _get_count_gain(physics.noise_model, y, index)
        model = _convert_noise_model(physics.noise_model, y, index) if noise is None else noise
        problems.append(build_problem(operator, gain * measurements.movedim(0, -1), model, bounds))
    return problems


def _get_item_shape(physics: Any, y: Tensor) -> tuple[int, ...]:
    """Validate the physics' type and batch size, and return its input shape without the batch."""
    name = type(physics).__name__
    if not isinstance(physics, LinearPhysics):
        raise InputError(f"the physics must be a deepinv LinearPhysics, got {name}")
    if not isinstance(y, Tensor):
        raise InputError(f"y must be one tensor, got {type(y).__name__} for the physics {name}")
    batch_size, *item_shape = physics.A_adjoint(y).shape
    if batch_size != len(y):
        raise InputError(
            f"the physics {name} has parameters for a batch of size {batch_size},"
            f" but y has batch size {len(y)}"
        )
    return tuple(item_shape)


def _has_item_parameters(physics: Any, y: Tensor, item_shape: tuple[int, ...]) -> bool:
    """Test whether the operator may differ between items. Also refuse a sensor model."""
    probe = torch.randn(item_shape, generator=torch.Generator().manual_seed(0))
    probe = probe.to(y.device, torch.promote_types(y.real.dtype, torch.float32))
    with torch.no_grad():
        output = physics.A(torch.stack([probe] * len(y)))
        if not _are_equal(physics.sensor(output.clone()), output):
            raise InputError(
                f"the physics {type(physics).__name__} has a sensor_model, which is not supported"
            )
    operator_buffers = (
        buffer for name, buffer in physics.named_buffers() if "noise_model." not in name
    )
    # Parameters that are equal for all items may still require the full batch.
    has_batch_buffer = any(buffer.shape[:1] == (len(y),) for buffer in operator_buffers)
    return has_batch_buffer or not _are_equal(output[:1], output)


def _are_equal(actual: Tensor, expected: Tensor) -> bool:
    return bool((actual - expected).abs().max() <= PROBE_TOLERANCE * expected.abs().max())


def _apply_physics(
    physics: Any, item_shape: tuple[int, ...], batch_size: int, index: int, x: Tensor
) -> Tensor:
    """Apply the operator of item `index` to `x`. Input and output have their channels last."""
    item = x.movedim(-1, 0).reshape(item_shape)
    return physics.A(torch.stack([item] * batch_size))[index].movedim(0, -1)


def _get_count_gain(model: Any, y: Tensor, index: int) -> float:
    """Return the factor that converts `y` to the units of A x: 1, unless it holds photon counts."""
    if isinstance(model, noise_models.PoissonNoise) and not model.normalize:
        return _get_parameter(model, "gain", y, index)
    return 1.0


def _convert_noise_model(model: Any, y: Tensor, index: int) -> Noise | None:
    """Return the model with the same variance for item `index`, or None to have it estimated."""
    get_parameter = partial(_get_parameter, model, y=y, index=index)
    # A subclass may override the distribution, so only exact types match.
    match type(model):
        case noise_models.GaussianNoise:
            # PyTorch divides a complex variable's variance between its two parts.
            return Noise(get_parameter("sigma") / (2**0.5 if y.is_complex() else 1))
        case noise_models.PoissonNoise:
            return Noise(gain=get_parameter("gain"))
        case noise_models.PoissonGaussianNoise:
            return Noise(get_parameter("sigma"), gain=get_parameter("gain"))
        case noise_models.GammaNoise:
            return Noise(speckle=get_parameter("l") ** -0.5)
        case noise_models.UniformNoise:
            return Noise(get_parameter("a") / 3**0.5)
        case noise_models.LaplaceNoise:
            return Noise(get_parameter("b") * 2**0.5)
        case (
            noise_models.ZeroNoise
            | noise_models.UniformGaussianNoise
            | noise_models.LogPoissonNoise
        ):
            return None
    raise InputError(
        f"the noise model {type(model).__name__} is not supported, because its mean may differ"
        " from A x; to treat it as zero-mean noise, call autoprior.adapt(physics, y, noise=...)"
    )


def _get_parameter(model: Any, name: str, y: Tensor, index: int) -> float:
    """Return a noise parameter for item `index`. It must be a scalar, or one value per item."""
    values = torch.as_tensor(getattr(model, name))
    if values.numel() == 1:
        return values.item()
    if values.numel() == len(values) == len(y):
        return values[index].item()
    raise InputError(
        f"{type(model).__name__}.{name} must be a scalar or have one value for each of the"
        f" {len(y)} items of y, got shape {tuple(values.shape)}"
    )
