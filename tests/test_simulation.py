"""The arguments of `degrade`, `gaussian_process` and `compare`."""

import numpy as np
import pytest

from autoprior import InputError, compare, degrade, gaussian_process

IMAGE = np.linspace(0, 1, 144).reshape(12, 12)
KSPACE = np.exp(1j * np.arange(288)).reshape(2, 12, 12)


@pytest.mark.parametrize(("signal", "task"), [(IMAGE, "random:0.5"), (KSPACE, "mri:2")])
@pytest.mark.parametrize("seed", [3, -3])
def test_degrade_treats_numpy_and_python_seeds_equally(signal, task, seed):
    expected = degrade(signal, task, noise=0.1, seed=seed).y
    assert np.array_equal(degrade(signal, task, noise=0.1, seed=np.int32(seed)).y, expected)
    assert not np.array_equal(degrade(signal, task, noise=0.1, seed=seed + 1).y, expected)


def test_gaussian_process_accepts_numpy_integers():
    actual = gaussian_process("rough", np.uint8(200), np.int64(3))
    assert np.array_equal(actual, gaussian_process("rough", 200, 3))


@pytest.mark.parametrize(
    ("signal", "task", "options", "message"),
    [
        (IMAGE, 0.5, {}, "task must be a string"),
        (IMAGE, "random:1", {}, "FRACTION must be between 0 and 1, got 'random:1'"),
        (IMAGE, "random:0.5:0.1", {}, "must have the form random:FRACTION"),
        (IMAGE, "blur:nan", {}, "STD must be finite and > 0"),
        (IMAGE, "downsample:1.5", {}, "FACTOR must be an integer"),
        (IMAGE, "poisson:1e30", {}, "photons per sample"),
        (IMAGE - 1, "poisson:30", {}, "no negative values"),
        (IMAGE, "blur:1", {"noise": -1}, "noise must be .* >= 0, got -1"),
        (IMAGE, "blur:1", {"noise": "0.1"}, "noise must be"),
        (IMAGE, "blur:1", {"seed": 1.5}, "seed must be an integer, got 1.5"),
        (IMAGE, "blur:1", {"kind": "table"}, "kind must be"),
        (KSPACE, "mri:2", {"noise": np.nan}, "noise must be"),
        (KSPACE, "mri:0.5", {}, "acceleration must be >= 1"),
        (np.stack([KSPACE, KSPACE]), "mri:2", {}, "one slice of k-space, got 2"),
    ],
)
def test_degrade_refuses_invalid_arguments(signal, task, options, message):
    with pytest.raises(InputError, match=message):
        degrade(signal, task, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("Rough",), "kind must be 'rough' or 'smooth', got 'Rough'"),
        (("rough", 1), "length must be >= 2, got 1"),
        (("rough", 10.0), "length must be an integer"),
        (("rough", 10, -1), "seed must be >= 0, got -1"),
    ],
)
def test_gaussian_process_refuses_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        gaussian_process(*arguments)


@pytest.mark.parametrize(
    ("estimate", "reference", "options", "message"),
    [
        (IMAGE[1:], IMAGE, {}, "reference has shape"),
        (IMAGE * np.nan, IMAGE, {}, "no sample is finite"),
        (np.where(IMAGE > 0.5, np.inf, IMAGE), IMAGE, {}, "must not be infinite, but 72"),
        (IMAGE, 0 * IMAGE, {}, "no range"),
        (IMAGE, 0 * IMAGE - 2, {}, "all its values are -2"),
        (IMAGE, IMAGE, {"kind": "table"}, "kind must be"),
    ],
)
def test_compare_refuses_invalid_arguments(estimate, reference, options, message):
    with pytest.raises(InputError, match=message):
        compare(estimate, reference, **options)


def test_compare_returns_only_psnr_for_a_reference_with_gaps():
    reference = np.where(IMAGE < 0.2, np.nan, IMAGE)
    assert compare(IMAGE + 0.1, reference) == {"PSNR": pytest.approx(20)}
