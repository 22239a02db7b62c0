"""Run by `make test-deepinv`, in its own environment, because deepinv requires torchvision."""

import deepinv
import numpy as np
import pytest
import torch
from deepinv import physics as dp
from skimage.data import shepp_logan_phantom
from skimage.transform import resize

import autoprior
from autoprior import InputError, Recipe, adapt
from autoprior.interop.deepinv import Reconstructor
from autoprior.interop.deepinv_physics import adapt_batch
from autoprior.simulation.signals import make_test_image


def compute_psnr(x, truth):
    return float(-10 * torch.log10((x - truth).square().mean()))


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def test_reconstructor_inpaints_and_denoises_batch():
    x = torch.tensor(make_test_image(48) / 255).float().movedim(-1, 0)[None]
    x = torch.cat([x, x.flip(-1)])
    model = Reconstructor(effort="quick")
    noise = deepinv.physics.GaussianNoise(0.1)
    for physics in deepinv.physics.Inpainting(x.shape[1:], 0.7), deepinv.physics.Denoising(noise):
        with torch.no_grad():
            estimate = model(y := physics(x), physics)
        assert (estimate.shape, estimate.dtype) == (x.shape, x.dtype)
        assert compute_psnr(estimate, x) > compute_psnr(y, x) + 4


def test_tomography_beats_filtered_back_projection():
    x = torch.tensor(resize(shepp_logan_phantom(), (48, 48))).float()[None, None]
    physics = deepinv.physics.Tomography(angles=16, img_width=48, normalize=False)
    problem = autoprior.adapt(physics, y := physics(x))
    estimate = torch.tensor(autoprior.solve(problem, prior="tv", effort="quick").x)
    assert compute_psnr(estimate, x) > compute_psnr(physics.A_dagger(y, fbp=True), x) + 3


SMOOTH = Recipe.single("smoothness", 1, degree=2)


def make_batch(*shape):
    """Return 2 smooth signals in [0.2, 0.8] of shape (2, *shape)."""
    phase = sum(torch.meshgrid(*(torch.arange(size) / 7 for size in shape), indexing="ij"))
    return 0.5 + 0.3 * torch.stack([phase.sin(), phase.cos()])


def make_mask_physics():
    return dp.Inpainting((1, 24, 24), (torch.rand(2, 1, 24, 24) < 0.6).float())


def make_kernels():
    kernels = torch.zeros(2, 1, 5, 5)
    kernels[0, 0, 2, 2:] = torch.tensor([0.6, 0.3, 0.1])
    kernels[1, 0, :3, 2] = torch.tensor([0.1, 0.3, 0.6])
    return kernels


def make_closure_physics():
    weights = 0.5 + torch.rand(2, 1, 24, 24)
    return dp.LinearPhysics(lambda x: weights * x, lambda y: weights * y)


ITEM_PHYSICS = {
    "masks": make_mask_physics,
    "kernels": lambda: dp.Blur(make_kernels(), padding="circular"),
    "equal kernels": lambda: dp.Blur(make_kernels()[[0, 0]], padding="circular"),
    "FFT kernels": lambda: dp.BlurFFT((1, 24, 24), make_kernels()),
    "closure": make_closure_physics,
}


@pytest.mark.parametrize("name", ITEM_PHYSICS)
def test_batch_uses_operator_of_each_item(name):
    physics = ITEM_PHYSICS[name]()
    x = make_batch(1, 24, 24)
    y = physics(x)
    for problem, item in zip(adapt_batch(physics, y), x, strict=True):
        predicted = problem.operator.forward(item.movedim(0, -1).numpy())
        np.testing.assert_allclose(predicted, problem.y, atol=1e-5)
    estimate = Reconstructor(SMOOTH)(y, physics)
    assert min(map(compute_psnr, estimate, x, strict=True)) > 35


@pytest.mark.parametrize("name", ["masks", "FFT kernels", "closure"])
def test_single_item_with_batched_physics_is_refused(name):
    physics = ITEM_PHYSICS[name]()
    with pytest.raises(InputError, match="batch of size 2"):
        adapt(physics, physics(make_batch(1, 24, 24))[1:])


def test_single_item_with_batched_kernels_is_refused_by_deepinv():
    physics = ITEM_PHYSICS["kernels"]()
    with pytest.raises(AssertionError, match="Batch size of the kernel"):
        adapt(physics, physics(make_batch(1, 24, 24))[1:])


def test_shared_physics_is_applied_to_one_item():
    batch_sizes = []

    def halve(x):
        batch_sizes.append(len(x))
        return x / 2

    problems = adapt_batch(dp.LinearPhysics(halve, halve), make_batch(1, 8, 8))
    problems[1].operator.forward(np.ones((8, 8, 1)))
    assert batch_sizes[-1] == 1


@pytest.mark.parametrize(
    ("item_shape", "signal_shape"),
    [((90,), (90, 1)), ((1, 90), (90, 1)), ((3, 90), (90, 3)), ((2, 8, 9, 10), (8, 9, 10, 2))],
)
def test_series_and_volumes_keep_their_axes(item_shape, signal_shape):
    x = make_batch(*item_shape)
    physics = dp.Inpainting(item_shape, (torch.rand(1, *item_shape) < 0.7).float())
    y = physics(x)
    assert adapt(physics, y[:1]).operator.signal_shape == signal_shape
    estimate = Reconstructor(SMOOTH)(y, physics)
    assert estimate.shape == x.shape
    assert compute_psnr(estimate, x) > 35


NOISE_MODELS = {
    "Gaussian": lambda: dp.GaussianNoise(torch.tensor([0.02, 0.2])),
    "Poisson": lambda: dp.PoissonNoise(torch.tensor([0.01, 0.1])),
    "Poisson counts": lambda: dp.PoissonNoise(torch.tensor([0.01, 0.1]), normalize=False),
    "PoissonGaussian": lambda: dp.PoissonGaussianNoise(0.02, 0.1),
    "Gamma": lambda: dp.GammaNoise(20.0),
    "Uniform": lambda: dp.UniformNoise(0.2),
    "Laplace": lambda: dp.LaplaceNoise(0.1),
}


@pytest.mark.parametrize("name", NOISE_MODELS)
def test_noise_model_matches_sampled_mean_and_variance(name):
    physics = dp.Denoising(NOISE_MODELS[name]())
    for problem in adapt_batch(physics, physics(torch.full((2, 1, 200, 200), 0.6))):
        assert problem.y.mean() == pytest.approx(0.6, abs=0.01)
        assert problem.noise.compute_variance(0.6) == pytest.approx(problem.y.var(), rel=0.05)


def test_complex_gaussian_noise_matches_sampled_std():
    physics = dp.LinearPhysics(lambda x: 1j * x, lambda y: y.imag, noise_model=dp.GaussianNoise())
    problem = adapt(physics, physics(torch.zeros(1, 1, 100, 100)))
    assert problem.noise.std == pytest.approx(problem.y.std(), rel=0.03)


def test_photon_counts_are_reconstructed_in_signal_units():
    x = make_batch(1, 32, 32)
    physics = dp.Denoising(dp.PoissonNoise(0.02, normalize=False))
    y = physics(x)
    estimate = Reconstructor(effort="quick")(y, physics)
    assert compute_psnr(estimate, x) > compute_psnr(0.02 * y, x) + 5


@pytest.mark.parametrize("name", ["SaltPepperNoise", "RicianNoise", "FisherTippettNoise"])
def test_biased_noise_model_is_refused_unless_noise_is_given(name):
    physics = dp.Denoising(getattr(dp, name)())
    y = physics(make_batch(1, 8, 8)[:1])
    with pytest.raises(InputError, match=name):
        adapt(physics, y)
    assert adapt(physics, y, noise=0.1).noise.std == 0.1


@pytest.mark.parametrize("name", ["ZeroNoise", "UniformGaussianNoise", "LogPoissonNoise"])
def test_noise_without_known_level_is_left_to_estimation(name):
    physics = dp.Denoising(getattr(dp, name)())
    assert adapt(physics, physics(make_batch(1, 8, 8)[:1])).noise is None


@pytest.mark.parametrize(
    ("physics", "message"),
    [
        (dp.Physics(torch.square), "LinearPhysics"),
        (dp.Denoising().stack(dp.Denoising()), "one tensor"),
        (dp.Denoising(sensor_model=torch.sign), "sensor_model"),
        (dp.LinearPhysics(torch.fft.fft2, torch.fft.ifft2), "must be real"),
    ],
)
def test_unsupported_physics_is_refused(physics, message):
    with pytest.raises(InputError, match=message):
        Reconstructor(SMOOTH)(physics(make_batch(1, 8, 8)), physics)


def test_sigma_for_another_batch_size_is_refused():
    physics = dp.Denoising(dp.GaussianNoise(torch.tensor([0.1, 0.2])))
    with pytest.raises(InputError, match=r"GaussianNoise\.sigma"):
        adapt(physics, make_batch(1, 8, 8)[:1])
