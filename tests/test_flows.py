"""The coupling flow, its training and its file."""

import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from samples import compute_rmse, make_blobs

import autoprior
from autoprior import Flow, InputError
from autoprior.api import flow_training
from autoprior.priors.flows import storage
from autoprior.priors.flows.coupling import CouplingFlow
from autoprior.priors.flows.patch_grid import PatchGrid
from autoprior.priors.flows.training import Trainer
from autoprior.priors.flows.training_data import TrainingData

STORED_FLOW = Path(__file__).with_name("stored") / "flow-1.safetensors"


@pytest.mark.parametrize("shape", [(8, 1), (12, 2), (4, 8, 1), (4, 4, 3)])
def test_coupling_flow_is_invertible_and_log_det_matches_jacobian(shape):
    torch.manual_seed(0)
    network = CouplingFlow(shape, 2, 8)
    x = torch.randn(200, *shape).cumsum(1)
    network.fit_linear_parts(x, 50)
    for parameter in network.double().parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    z, log_det = network.encode(x := x[:2].double())
    decoded, decoder_log_det = network.decode(z)
    assert torch.allclose(decoded, x, atol=1e-4)
    assert torch.allclose(decoder_log_det, -log_det, atol=1e-4)
    jacobian = torch.autograd.functional.jacobian(lambda v: network.encode(v[None])[0][0], x[0])
    assert torch.allclose(jacobian.flatten(1).slogdet()[1], log_det[0], atol=1e-4)


def test_bits_per_dimension_equal_entropy_of_gaussian_pixels():
    pixels = np.uint8(np.random.default_rng(0).normal(128, 10, (3000, 4, 4)).round())
    bits = autoprior.train_flow(pixels, steps=20, jobs=1).history["bits"]
    assert bits == pytest.approx(np.log2(10 * np.sqrt(2 * np.pi * np.e)), abs=0.05)


def test_training_improves_on_gaussian_initialization():
    curve = autoprior.train_flow(make_blobs(400, 8), steps=60, jobs=1).history["curve"]
    assert curve[-1][1] < curve[0][1] - 0.15


def test_resumed_training_equals_uninterrupted_training(tmp_path):
    examples = make_blobs(60, 8)
    path = tmp_path / "flow.safetensors"
    trainer = Trainer(TrainingData.from_signals(examples), 12, 0, "cpu")
    for _ in range(5):
        trainer.advance()
    trainer.run_validation().save(path)
    resumed = autoprior.train_flow(examples, path, resume=True, steps=12, jobs=1)
    expected = autoprior.train_flow(examples, steps=12, jobs=1)
    assert all(torch.allclose(resumed.state[k], v, atol=1e-6) for k, v in expected.state.items())
    with pytest.raises(InputError, match="other examples"):
        autoprior.train_flow(examples[1:], path, resume=True)


@pytest.mark.parametrize(
    ("examples_shape", "expected_shape"),
    [
        ((20, 28, 28), (28, 28, 1)),
        ((20, 9, 13, 3), (8, 12, 3)),
        ((20, 101), (100, 1)),
        ((2, 130, 90), (32, 32, 1)),
        ((1, 3000), (128, 1)),
    ],
)
def test_flow_shape_follows_example_shape(examples_shape, expected_shape):
    examples = np.random.default_rng(0).random(examples_shape)
    assert Trainer(TrainingData.from_signals(examples), 1, 0, "cpu").flow.shape == expected_shape


@settings(max_examples=10)
@given(st.integers(1, 30), st.integers(1, 30))
def test_patch_grid_blend_inverts_extraction(height, width):
    x = torch.rand(2, height, width, 2)
    grid = PatchGrid((height, width, 2), (8, 12, 2), "cpu")
    assert torch.allclose(grid.blend_patches(grid.extract_patches(x)), x, atol=1e-6)


def test_command_trains_on_directory_within_time_limit_and_writes_report(cli):
    Path("faces").mkdir()
    for index, image in enumerate(make_blobs(12, 8)):
        Image.fromarray(image).save(f"faces/{index}.png")
    output = cli("train-flow faces -o f.safetensors --time-limit 0.001 --report f.html")
    assert "bits per dimension" in output and "--resume continues" in output
    assert "f.safetensors holds 32 of your examples" in output
    assert Flow.load("f.safetensors").examples.max() <= 1 and "Drawn" in Path("f.html").read_text()
    np.save("few.npy", make_blobs(3, 8))
    assert "10 or more" in cli("train-flow few.npy -o g.safetensors", fails=True)
    np.save(
        "sentinel.npy", np.where(np.arange(50) % 9, np.random.default_rng(0).random((12, 50)), -200)
    )
    assert "-200 looks like" in cli("train-flow sentinel.npy -o g.safetensors", fails=True)


def test_training_is_silent_and_does_not_import_torch_compiler(python):
    train = "autoprior.train_flow(numpy.random.default_rng(0).random((20, 8, 8)), steps=2)"
    process = python(
        f"import sys, numpy, autoprior; {train}; print('torch._dynamo' in sys.modules)"
    )
    assert (process.stdout, process.stderr) == ("False\n", "")


def test_stored_flow_loads_and_denoises():
    flow = Flow.load(STORED_FLOW)
    x = make_blobs(1, 8, seed=9)[0] / 255
    noisy = x + np.random.default_rng(0).normal(0, 0.1, x.shape)
    assert compute_rmse(autoprior.denoise(noisy, 0.1, flow=flow, beta=0.5), x) < 0.6 * compute_rmse(
        noisy, x
    )


@pytest.mark.parametrize("index", [0, 5, 20, 400, -1000, -1, None])
def test_damaged_flow_is_refused(tmp_path, index):
    content = bytearray((STORED_FLOW).read_bytes())
    if index is None:
        del content[-100:]
    else:
        content[index] ^= 1
    (tmp_path / "flow").write_bytes(content)
    with pytest.raises(InputError, match="is not a"):
        Flow.load(tmp_path / "flow")


def test_stored_flow_decodes_to_recorded_values():
    x, log_det = Flow.load(STORED_FLOW).network.decode(torch.linspace(-1, 1, 64)[None])
    assert x.ravel()[[0, 27, 63]].tolist() == pytest.approx([0.13314, 0.42563, 0.24478], abs=1e-4)
    assert log_det.item() == pytest.approx(-271.775, abs=1e-2)


def read_flow_file(path):
    with safetensors.safe_open(path, "pt") as file:
        return file.metadata(), set(file.keys())


def test_saved_flow_has_stored_names_and_checksum(tmp_path):
    Flow.load(STORED_FLOW).save(tmp_path / "copy")
    assert read_flow_file(tmp_path / "copy") == read_flow_file(STORED_FLOW)


def test_training_state_is_saved_under_version_1_names(tmp_path):
    autoprior.train_flow(make_blobs(12, 8), tmp_path / "flow", steps=1, jobs=1)
    metadata, names = read_flow_file(tmp_path / "flow")
    prefix = "training.levels.0.couplings.0.places"
    assert {f"{prefix}.{part}" for part in ("value", "average", "exp_avg", "exp_avg_sq")} <= names
    for key in ("step", "steps", "bits", "stale", "curve", "source"):
        assert f'"{key}":' in metadata["autoprior"]


def train_until(step, path, **options):
    """Train for 100 planned steps on fixed examples, with an interruption after `step`."""

    def interrupt(label, completed_count, total_count):
        if completed_count == step:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        autoprior.train_flow(
            make_blobs(40, 8), path, steps=100, jobs=1, progress=interrupt, **options
        )


@pytest.fixture
def trained_path(tmp_path, monkeypatch):
    """The file of a flow that was trained for 6 steps. Checkpoints follow every 2 steps."""
    monkeypatch.setattr(flow_training, "CHECKPOINT_INTERVAL", 2)
    path = tmp_path / "flow.safetensors"
    autoprior.train_flow(make_blobs(40, 8), path, steps=6, jobs=1)
    return path


@pytest.mark.parametrize("resume", [False, True])
def test_training_stopped_at_step_zero_preserves_trained_flow(trained_path, resume):
    expected = read_flow_file(trained_path)
    autoprior.train_flow(make_blobs(40, 8), trained_path, resume=resume, time_limit=1e-6, jobs=1)
    assert read_flow_file(trained_path) == expected
    assert list(trained_path.parent.iterdir()) == [trained_path]


@pytest.mark.parametrize("seed", [0, 1])
def test_worse_or_incomparable_checkpoint_is_written_to_unused_path(trained_path, seed):
    expected = trained_path.read_bytes()
    occupied_path = trained_path.with_name("flow.unfinished-1.safetensors")
    occupied_path.write_text("user data")
    train_until(2, trained_path, seed=seed)
    assert trained_path.read_bytes() == expected
    assert occupied_path.read_text() == "user data"
    assert Flow.load(trained_path.with_name("flow.unfinished-2.safetensors")).history["step"] == 2


def test_better_checkpoint_replaces_trained_flow(trained_path):
    previous_bits = Flow.load(trained_path).history["bits"]
    train_until(10, trained_path)
    history = Flow.load(trained_path).history
    assert history["step"] == 10
    assert history["bits"] < previous_bits
    assert list(trained_path.parent.iterdir()) == [trained_path]


def test_finished_training_replaces_trained_flow(trained_path):
    autoprior.train_flow(make_blobs(40, 8), trained_path, steps=3, seed=1, jobs=1)
    assert Flow.load(trained_path).history["step"] == 3
    assert list(trained_path.parent.iterdir()) == [trained_path]


def test_flow_of_later_version_is_refused_and_preserved(tmp_path, monkeypatch, caplog):
    flow = Flow.load(STORED_FLOW)
    path = tmp_path / "flow.safetensors"
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", 2)
        flow.save(path)
    autoprior.train_flow(make_blobs(12, 8), path, time_limit=1e-6, jobs=1)
    assert "was not replaced" in caplog.text
    with pytest.raises(InputError, match="version 2"):
        Flow.load(path)


def test_example_count_is_logged_only_if_file_is_written(tmp_path, caplog):
    caplog.set_level(logging.WARNING)
    autoprior.train_flow(make_blobs(12, 8), steps=1, jobs=1)
    assert not caplog.text
    autoprior.train_flow(make_blobs(12, 8), tmp_path / "flow", steps=1, jobs=1)
    assert f"holds {len(Flow.load(tmp_path / 'flow').examples)} of your examples" in caplog.text


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("is_private", [False, True])
def test_flow_and_report_are_no_more_readable_than_examples(tmp_path, is_private):
    examples_path = tmp_path / "examples.npy"
    np.save(examples_path, make_blobs(12, 8))
    expected_mode = 0o600 if is_private else 0o644
    examples_path.chmod(expected_mode)
    outputs = [tmp_path / "flow.safetensors", tmp_path / "report.html"]
    for path in outputs:
        shutil.copyfile(STORED_FLOW, path)
        path.chmod(0o644)
    autoprior.train_flow_files(str(examples_path), str(outputs[0]), steps=1, report=outputs[1])
    assert [path.stat().st_mode & 0o777 for path in outputs] == [expected_mode] * 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("steps", 0),
        ("steps", 2.5),
        ("size", 1),
        ("size", 4.5),
        ("kind", "photo"),
        ("effort", "maximum"),
        ("seed", None),
        ("jobs", 0),
        ("time_limit", -1),
        ("progress", 3),
        ("resume", True),
        ("path", 3),
        ("path", ""),
        ("sources", "examples.npy"),
    ],
)
def test_invalid_training_argument_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        autoprior.train_flow(make_blobs(12, 8), **{name: value})


def test_unwritable_path_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match="cannot write"):
        autoprior.train_flow(make_blobs(12, 8), tmp_path / "missing" / "flow.safetensors")


def test_concurrent_training_and_fitting_leave_torch_state_unchanged():
    problem = autoprior.degrade(make_blobs(1, 8)[0] / 255, "noise:0.1")

    def train_and_solve(grad_context):
        with grad_context():
            expected_state = torch.is_grad_enabled(), torch.get_num_threads()
            flow = autoprior.train_flow(make_blobs(12, 8), steps=2, jobs=1)
            x = autoprior.solve(problem, flow=flow, beta=1, effort="quick", jobs=1).x
            assert (torch.is_grad_enabled(), torch.get_num_threads()) == expected_state
        return x

    rng_state = torch.get_rng_state()
    grad_contexts = [torch.enable_grad, torch.no_grad, torch.inference_mode]
    with ThreadPoolExecutor(3) as executor:
        estimates = list(executor.map(train_and_solve, grad_contexts))
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert not np.ptp(estimates, 0).any()


def test_network_is_copied_only_if_its_device_or_mode_differs():
    flow = Flow.load(STORED_FLOW)
    assert flow.prepare_network("cpu") is flow.network
    moved = flow.prepare_network("meta")
    assert {tensor.device.type for tensor in [*moved.parameters(), *moved.buffers()]} == {"meta"}
    assert {tensor.device.type for tensor in flow.network.state_dict().values()} == {"cpu"}


def test_flow_refuses_network_without_decode():
    with pytest.raises(InputError, match="decode"):
        replace(Flow.load(STORED_FLOW), network=torch.nn.Identity())
