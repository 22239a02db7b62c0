import numpy as np
import pytest
import torch
import torch.nn.functional as F

from autoprior.core import Hardware
from autoprior.priors.networks.torch_unet import INPUT_CHANNELS, build_torch_unet


def compute_reference_output(latent, parameters, levels):
    """Evaluate the U-Net with PyTorch's built-in convolutions and upsampling."""
    ndim = latent.ndim - 2
    layers = zip(parameters[::2], parameters[1::2], strict=True)
    convolve = F.conv1d if ndim == 1 else F.conv2d
    mode = "linear" if ndim == 1 else "bilinear"

    def apply_block(x, filter_size, stride=1):
        weight, (gain, bias) = next(layers)
        kernel = weight.reshape(len(gain), *[filter_size] * ndim, -1).movedim(-1, 1)
        x = convolve(F.pad(x, [filter_size // 2] * 2 * ndim, "replicate"), kernel, stride=stride)
        return F.leaky_relu(F.group_norm(x, len(gain), gain, bias), 0.2)

    x = latent
    skips = []
    for _ in range(levels):
        skips.append(apply_block(x, 1))
        x = apply_block(apply_block(x, 3, stride=2), 3)
    for skip in reversed(skips):
        x = torch.cat([skip, F.interpolate(x, skip.shape[2:], mode=mode)], 1)
        x = apply_block(apply_block(x, 3), 1)
    weight, (gain, bias) = next(layers)
    return gain * (x[0].movedim(0, -1) @ weight[0].T) + bias


@pytest.mark.parametrize("shape", [(37,), (16, 16), (13, 22), (1, 20)])
def test_output_and_gradients_match_reference(shape):
    network = build_torch_unet(shape, 3, channels=8, levels=2, seed=0, hardware=Hardware())
    rng = np.random.default_rng(0)
    rng.random(sum(weight.numel() for weight in network.parameters[::2]))  # Skip the weight draws.
    latent = torch.tensor(rng.random((*shape, INPUT_CHANNELS), np.float32) / 10)
    expected_output = compute_reference_output(latent.movedim(-1, 0)[None], network.leaves, 2)
    assert torch.allclose(network.forward(), expected_output, atol=1e-4)
    output_gradient = torch.ones(*shape, 3).cumsum(0)
    expected_gradients = torch.autograd.grad(expected_output, network.leaves, output_gradient)
    for actual, expected in zip(network.backward(output_gradient), expected_gradients, strict=True):
        assert torch.dist(actual, expected) < 1e-3 * expected.norm() + 1e-3
