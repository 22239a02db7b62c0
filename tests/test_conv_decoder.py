import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st
from samples import SCANS, compute_rmse

from autoprior import InputError, Problem
from autoprior.core import Hardware
from autoprior.kernels.conv_decoder import CompiledConvDecoder
from autoprior.priors.networks.conv_decoder import ConvDecoder
from autoprior.priors.networks.deep_decoder import DeepDecoder
from autoprior.priors.networks.torch_conv_decoder import build_torch_conv_decoder

IMPLEMENTATIONS = {
    "compiled": lambda *arguments: CompiledConvDecoder(*arguments, thread_count=1),
    "two threads": lambda *arguments: CompiledConvDecoder(*arguments, thread_count=2),
    "pytorch": lambda *arguments: build_torch_conv_decoder(*arguments, Hardware()),
}


def compute_reference_output(latent, block_shapes, filter_size, taps, head, norms):
    """Evaluate the network with PyTorch's built-in layers, in double precision."""
    ndim = latent.ndim - 1
    channels = latent.shape[-1]
    convolve = F.conv1d if ndim == 1 else F.conv2d
    x = torch.tensor(latent).double().movedim(-1, 0)[None]
    blocks = zip(block_shapes, taps.chunk(len(block_shapes)), norms.split(2), strict=True)
    for shape, block_taps, (gain, bias) in blocks:
        # Upsampling computes its source indices in the input's precision, which in a fit is single.
        indices = torch.arange(x[0, 0].numel()).float().reshape(1, 1, *x.shape[2:])
        x = x.flatten(2)[..., F.interpolate(indices, shape, mode="nearest")[0, 0].long()]
        kernel = block_taps.permute(1, 2, 0).reshape(channels, channels, *[filter_size] * ndim)
        x = convolve(F.pad(x, [(filter_size - 1) // 2, filter_size // 2] * ndim), kernel).relu()
        x = F.batch_norm(x, None, None, gain, bias, training=True)
    return x[0].movedim(0, -1) @ head[0].T


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@given(
    shape=st.lists(st.integers(5, 30), min_size=1, max_size=2).map(tuple),
    channels=st.sampled_from([5, 16, 37]),
    layers=st.integers(2, 3),
    input_size=st.integers(3, 9),
    filter_size=st.integers(1, 7),
)
@example(shape=(90, 75), channels=5, layers=3, input_size=9, filter_size=3)  # Several strips.
@example(shape=(2000,), channels=5, layers=2, input_size=9, filter_size=4)
def test_output_and_gradients_match_reference(implementation, shape, **settings):
    prior = ConvDecoder(**settings)
    rng = np.random.default_rng(0)
    block_shapes = prior.compute_block_shapes(shape)
    tap_count = prior.filter_size ** len(shape)
    latent, parameters = prior.draw_initial_values(block_shapes, 3, tap_count, seed=0)
    latent = 10 * latent - 0.5
    parameters[2] = np.float32(rng.normal(size=parameters[2].shape))
    leaves = [torch.tensor(value).double().requires_grad_() for value in parameters]
    output = compute_reference_output(latent, block_shapes, prior.filter_size, *leaves)
    output_gradient = np.float32(rng.normal(size=output.shape))
    gradients = torch.autograd.grad(output, leaves, torch.tensor(output_gradient).double())
    expected_arrays = [tensor.detach().numpy() for tensor in (output, *gradients)]
    network = IMPLEMENTATIONS[implementation](latent, block_shapes, prior.filter_size, parameters)
    for _ in range(2):  # The second pass detects stale state from the first.
        arrays = [network.forward(), *network.backward(network.to_device(output_gradient))]
        for actual, expected in zip(arrays, expected_arrays, strict=True):
            assert (
                compute_rmse(network.to_numpy(actual), expected)
                < 2e-3 * compute_rmse(expected) + 1e-5
            )


@pytest.mark.parametrize("prior_class", [ConvDecoder, DeepDecoder])
def test_kspace_decoder_has_extra_full_size_block(prior_class):
    prior = prior_class(layers=3, input_size=4)
    assert prior.compute_block_shapes((16, 64), kspace=True) == [(8, 16), (16, 64), (16, 64)]


def test_filter_size_above_maximum_is_rejected():
    with pytest.raises(InputError, match="filter_size must be <= 7, got 8"):
        ConvDecoder(filter_size=8)


@pytest.mark.parametrize("operator_name", ["Fourier", "Sense"])
@pytest.mark.parametrize("device", ["cpu:0", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch_kspace_fit_matches_compiled_fit(device, operator_name, full_precision):
    operator = SCANS[operator_name]((12, 9), 1)
    problem = Problem(operator, np.random.default_rng(0).normal(size=operator.output_shape))
    prior = ConvDecoder(channels=8, layers=3)
    fits = {name: prior.start(problem, 0, Hardware(name)) for name in ("cpu", device, "meta")}
    for fit in fits.values():  # Tensors on the meta device have no values, so any read raises.
        fit.advance(6)
    expected = fits["cpu"].estimate()
    assert compute_rmse(fits[device].estimate(), expected) < 1e-2 * compute_rmse(expected)
