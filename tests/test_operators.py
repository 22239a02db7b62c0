"""The operator contract, each operator's values, and the methods that solvers call."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import OPERATORS, SCANS, apply_centered_fft
from scipy import linalg, ndimage
from skimage.measure import block_reduce

import autoprior
from autoprior import InputError, Problem, operators
from autoprior.core import iterate_subclasses
from autoprior.core.operator import DataTerm
from autoprior.numerics.dct import apply_dct_filter, compute_laplacian_spectrum
from autoprior.operators import Blur, Circulant, Downsample, Identity, Mask, Matrix, Subset

SHAPES = st.lists(st.integers(1, 11), min_size=1, max_size=3).map(tuple)


def make_composition(shape, channels):
    return Downsample(shape, 2, channels) @ Blur(shape, 0.8, channels)


FACTORIES = OPERATORS | SCANS | {"Composition": make_composition}


def make_operator(name, shape, channels):
    return FACTORIES[name]((*shape, 5)[:2] if name in SCANS else shape, channels)


def build_dense_matrix(function, shape):
    basis = np.eye(math.prod(shape)).reshape(-1, *shape)
    return np.stack([function(vector).ravel() for vector in basis], 1)


class WrongAdjoint(autoprior.Operator):
    def forward(self, x):
        return np.cumsum(x, 0)

    adjoint = forward


class CumulativeSum(WrongAdjoint):
    def adjoint(self, y):
        return np.cumsum(y[::-1], 0)[::-1]


def test_every_builtin_operator_is_registered_and_covered_by_contract():
    classes = iterate_subclasses(autoprior.Operator)
    packages = ("autoprior.operators", "autoprior.core")
    defined = {cls.__name__ for cls in classes if cls.__module__.startswith(packages)}
    assert defined == set(operators.BUILTIN_OPERATORS)
    assert defined <= set(FACTORIES)


@pytest.mark.parametrize("name", FACTORIES)
@given(shape=SHAPES, channels=st.integers(1, 3))
def test_contract(name, shape, channels):
    operator = make_operator(name, shape, channels)
    rng = np.random.default_rng(1)
    x, other = rng.normal(size=(2, *operator.signal_shape))
    y = rng.normal(size=operator.output_shape)
    original_x, original_y = x.copy(), y.copy()
    forward, adjoint = operator.forward(x), operator.adjoint(y)
    assert (forward.shape, adjoint.shape) == (y.shape, x.shape)
    assert np.vdot(forward, y) == pytest.approx(np.vdot(x, adjoint), abs=1e-9)
    assert np.allclose(operator.forward(x + 2 * other), forward + 2 * operator.forward(other))
    assert np.allclose(operator.apply_gram(x), operator.adjoint(forward))
    assert not forward[~operator.measured].any()
    assert np.array_equal(x, original_x) and np.array_equal(y, original_y)
    assert operator.forward(np.float32(x)).dtype == "float32"
    assert operator.adjoint(np.float32(y)).dtype == "float32"
    converted = operator.convert_arrays(torch.tensor)
    assert np.allclose(converted.forward(torch.tensor(x)).numpy(), forward)
    assert np.allclose(converted.adjoint(torch.tensor(y)).numpy(), adjoint)


@pytest.mark.parametrize("name", FACTORIES)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "int64"])
def test_contract_integer_input_equals_float_input(name, dtype):
    operator = make_operator(name, (6, 7), 2)
    converted = operator.convert_arrays(torch.tensor)
    rng = np.random.default_rng(0)
    for method, shape in [
        ("forward", operator.signal_shape),
        ("adjoint", operator.output_shape),
        ("apply_gram", operator.signal_shape),
    ]:
        values = rng.choice([0, 200, 255], shape).astype(dtype)
        expected = getattr(operator, method)(values.astype(float))
        from_array = getattr(operator, method)(values)
        from_tensor = getattr(converted, method)(torch.tensor(values)).numpy()
        for actual in (from_array, from_tensor):
            assert actual.dtype.kind == "f"
            np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", FACTORIES)
def test_contract_holdout_groups_are_consecutive_labels(name):
    operator = make_operator(name, (6, 7), 2)
    labels = operator.get_holdout_groups()
    group_count = 6 * 7 if name in SCANS else labels.size
    assert labels.shape == operator.output_shape
    assert np.array_equal(np.unique(labels), np.arange(group_count))


@pytest.mark.parametrize("name", sorted(FACTORIES.keys() - {"Sense"}))
@pytest.mark.parametrize("shape", [(20,), (4, 3, 5)])
def test_estimate_norm_is_tight_upper_bound(name, shape):
    operator = make_operator(name, shape, 1)
    expected = np.linalg.norm(build_dense_matrix(operator.forward, operator.signal_shape), 2)
    assert 0.999 * expected <= operator.estimate_norm() <= 1.15 * expected


@pytest.mark.parametrize("name", [*OPERATORS, "Composition"])
@pytest.mark.parametrize("shape", [(30,), (6, 5), (4, 3, 5)])
@pytest.mark.parametrize("is_subset", [False, True])
def test_solve_regularized_matches_dense_solution(name, shape, is_subset):
    rng = np.random.default_rng(0)
    operator = make_operator(name, shape, 1)
    if is_subset:
        operator = Subset(operator, rng.random(operator.output_shape) < 0.8)
    y = operator.forward(rng.normal(size=operator.signal_shape))
    penalty = 0.1 * (compute_laplacian_spectrum(shape) + 0.1)
    matrix = build_dense_matrix(operator.forward, operator.signal_shape)
    regularizer = build_dense_matrix(lambda x: apply_dct_filter(x, penalty), operator.signal_shape)
    expected = np.linalg.solve(matrix.T @ matrix + regularizer, matrix.T @ y.ravel())
    actual = operator.solve_regularized(y, penalty, operator.estimate_spectral_response(), 200)
    np.testing.assert_allclose(actual.ravel(), expected, atol=0.03 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["Mask", "Blur", "Downsample", "Fourier"])
def test_data_step_matches_dense_proximal_operator(name):
    operator = make_operator(name, (6, 4), 1)
    truth, x = np.random.default_rng(0).normal(size=(2, *operator.signal_shape))
    y = operator.forward(truth)
    data = DataTerm(y, operator.adjoint(y), operator.estimate_spectral_response(), False)
    matrix = build_dense_matrix(operator.forward, x.shape)
    system = matrix.T @ matrix + 0.3 * np.eye(x.size)
    expected = np.linalg.solve(system, matrix.T @ y.ravel() + 0.3 * x.ravel())
    np.testing.assert_allclose(operator.apply_data_step(x, data, 0.3).ravel(), expected, atol=1e-4)


def test_data_step_copies_noiseless_samples():
    operator = Mask([True, False])
    y = np.array([[5.0], [0.0]])
    data = DataTerm(y, y, operator.estimate_spectral_response(), is_noiseless=True)
    assert operator.apply_data_step(np.ones((2, 1)), data, 100).tolist() == [[5], [1]]


def test_initial_estimate_has_signal_units():
    x = np.arange(4.0)[:, None]
    scaled_identity = Matrix(7 * np.eye(4))
    assert np.allclose(scaled_identity.compute_initial_estimate(scaled_identity.forward(x)), x)
    assert np.allclose(Downsample((8,), 2).compute_initial_estimate(x), x.repeat(2, 0))
    assert not scaled_identity.compute_initial_estimate(np.zeros(4)).any()


def test_composition_matches_matrix_product():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(5, 12)), rng.normal(size=(3, 5))
    known = np.array([True, False, True])
    operator = Mask(known) @ Matrix(second) @ Matrix(first, (3, 4))
    actual = build_dense_matrix(operator.forward, (3, 4, 1))
    assert np.allclose(actual, known[:, None] * second @ first)
    assert np.array_equal(operator.measured[:, 0], known)
    operators.check_adjoint(operator)


def test_composition_with_mismatched_shapes_is_refused():
    with pytest.raises(InputError, match=r"\(4, 4, 1\).*\(8, 8, 1\)"):
        Blur((8, 8), 1) @ Downsample((8, 8), 2)


def test_composition_is_solved():
    truth = np.sin(np.arange(120) / 9)
    operator = make_composition((120,), 1)
    problem = Problem(operator, operator.forward(truth[:, None]))
    estimate = autoprior.solve(problem, prior="smoothness", effort="quick").x
    assert np.sqrt(np.mean((estimate - truth) ** 2)) < 0.01


@pytest.mark.parametrize(
    "wrap",
    [
        lambda operator: operator,
        lambda operator: Subset(operator, np.arange(20)[:, None] % 5 > 0),
        lambda operator: Blur((20,), 1) @ operator,
        lambda operator: Subset(operator @ Blur((20,), 1), True),
    ],
)
def test_wrapped_custom_operator_is_dot_tested(wrap):
    operators.validate_operator(wrap(CumulativeSum((20,))))
    with pytest.raises(InputError, match="dot test"):
        autoprior.solve(Problem(wrap(WrongAdjoint((20,))), np.ones(20)))


@pytest.mark.parametrize("shape", [(), (0,), (2, 2, 2, 2)])
def test_invalid_shape_is_refused(shape):
    with pytest.raises(InputError, match="shape must have 1 to 3 axes"):
        Identity(shape)


@given(shape=SHAPES, std=st.floats(0.2, 6))
def test_blur_matches_scipy(shape, std):
    x = np.random.default_rng(0).normal(size=(*shape, 2))
    expected = ndimage.gaussian_filter(x, [std] * len(shape) + [0], truncate=8)
    assert np.allclose(Blur(shape, std, 2).forward(x), expected, atol=1e-6)


@given(shape=SHAPES, factor=st.integers(1, 4))
def test_downsample_averages_full_and_partial_blocks(shape, factor):
    x = np.random.default_rng(0).normal(size=shape)
    expected = block_reduce(x, factor, np.nanmean, cval=np.nan)
    assert np.allclose(Downsample(shape, factor).forward(x[..., None])[..., 0], expected)


@given(shape=st.tuples(st.integers(1, 9), st.integers(1, 9)))
def test_kspace_operators_match_numpy_centred_fft(shape):
    sense = SCANS["Sense"](shape, 2)
    x = np.random.default_rng(0).normal(size=(*shape, 4))
    images = np.einsum("schw,hws->chw", sense.maps, x.view(complex))
    expected = np.moveaxis(apply_centered_fft(np.fft.fftn, images) * sense.sampled, 0, -1)
    assert np.allclose(sense.forward(x).view(complex), expected)
    pairs = np.moveaxis(images, 0, -1).copy().view(float)
    assert np.allclose(operators.Fourier(sense.sampled, 3).forward(pairs).view(complex), expected)


def test_circulant_matches_dense_matrix():
    operator = Circulant.random((15,), 6)
    x = np.arange(15.0)
    matrix = linalg.circulant(operator.taps)[operator.rows] * operator.signs
    assert np.allclose(operator.forward(x[:, None]), matrix @ x)


@pytest.mark.parametrize(("shape", "block_size"), [((4096,), 16), ((256, 256), 8)])
def test_block_task_has_expected_block_size_and_missing_fraction(shape, block_size):
    known = autoprior.degrade(np.ones(shape), "block:0.75").operator.measured[..., 0]
    assert np.array_equal(
        block_reduce(known, block_size, np.all), block_reduce(known, block_size, np.any)
    )
    assert known.mean() == pytest.approx(0.25, abs=0.06)


def test_degrade_noise_has_stated_variance():
    flat = np.full(40_000, 0.5)
    assert autoprior.degrade(flat, "noise:0.1").y.std() == pytest.approx(0.1, rel=0.02)
    assert autoprior.degrade(flat, "poisson:20").y.var() == pytest.approx(0.5 / 20, rel=0.03)
    white = autoprior.degrade(np.full((200, 200), 255, np.uint8), "poisson:100").y
    assert white.std() / white.mean() == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize(
    "task", ["blur", "random:1", "random:x", "compress:1.5", "compress:99", "noise:-1", "smear:2"]
)
def test_invalid_task_is_refused(task):
    with pytest.raises(InputError):
        autoprior.degrade(np.ones(20), task)


def test_problem_zeroes_unmeasured_entries_and_validates_y():
    problem = Problem(Mask(np.array([True, False, False])), np.array([1, 7, np.nan]))
    assert problem.y.ravel().tolist() == [1, 0, 0]
    with pytest.raises(InputError, match="NaN"):
        Problem(Identity((2,)), np.array([1, np.nan]))
    with pytest.raises(InputError, match="shape"):
        Problem(Identity((2,)), np.ones(3))
