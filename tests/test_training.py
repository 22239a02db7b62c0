"""The simulators and the trainer in `training/`, at toy size on the CPU."""

import io
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import skimage.data
import torch
from PIL import Image

from autoprior.priors.learned import network
from training import batches, images, noise, textures, train

CONFIG = train.TrainingConfig(
    total_rounds=3, steps_per_round=1, batch_size=2, crop_size=16, max_shard_count=1, device="cpu"
)


@pytest.fixture(autouse=True)
def seed_torch():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture(scope="module")
def texture_bank():
    return textures.make_texture_bank(np.random.default_rng(0), 6)


@pytest.fixture
def pool(tmp_path):
    """A pool of one shard of small random images."""
    shard = np.random.default_rng(0).random((len(images.SHARD_GENERATORS), 24, 24, 3))
    np.save(images.get_shard_path(tmp_path, 0), shard.astype(np.float16))
    image_pool = batches.ImagePool(tmp_path, 1, "cpu")
    image_pool.load_shards(1)
    return image_pool


@pytest.mark.parametrize("generator", dict.fromkeys(images.SHARD_GENERATORS))
def test_image_generator_is_valid_and_reproducible(generator, texture_bank):
    first, second = (generator(np.random.default_rng(1), texture_bank) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert first.shape == (images.IMAGE_SIZE, images.IMAGE_SIZE, 3)
    assert first.min() >= 0
    assert 0.01 < first.std() < 1


@pytest.mark.parametrize("generator", textures.TEXTURE_GENERATORS)
def test_texture_generator_is_not_constant(generator):
    texture = generator(np.random.default_rng(0))
    assert texture.shape == textures.TEXTURE_SHAPE
    assert texture.std() > 0


@pytest.mark.parametrize("add_noise", [component.add_noise for component in batches.BLIND_MIXTURE])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_noise_is_unbiased(add_noise, channel_count):
    batch = add_noise(torch.full((32, channel_count, 32, 32), 0.5))
    residual = batch.noisy - batch.target
    assert residual.shape == (32, channel_count, 32, 32)
    assert residual.mean().abs() <= 0.1 * residual.std()


@pytest.mark.parametrize("add_noise", [noise.add_shot_noise, noise.add_speckle])
def test_std_map_matches_noise(add_noise):
    clean = torch.linspace(0.2, 1, 64).expand(32, 1, 64, 64)
    batch = add_noise(clean, lambda noisy: noisy.mean(2, keepdim=True).expand_as(noisy))
    ratios = (batch.noisy - batch.target).square().mean((1, 2, 3)) / batch.std.square().mean(
        (1, 2, 3)
    )
    assert ratios.median() == pytest.approx(1, abs=0.05)


def test_jpeg_error_matches_libjpeg():
    pixels = skimage.data.camera()[128:256, 192:320]
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=75)
    with Image.open(buffer) as decoded:
        expected = np.std(np.asarray(decoded) / 255 - pixels / 255)
    clean = torch.tensor(pixels / 255, dtype=torch.float32)[None, None]
    actual = (noise.compress_jpeg(clean, torch.full((1, 1, 1, 1), 75.0)) - clean).std()
    assert float(actual) == pytest.approx(expected, rel=0.1)


def test_resumed_run_equals_uninterrupted_run(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(network, "LEVEL_WIDTHS", (8, 8, 8))
    train.TrainingRun(CONFIG, pool.directory, tmp_path / "whole").train_networks()
    interrupted = train.TrainingRun(CONFIG, pool.directory, tmp_path / "resumed")
    interrupted.run_round()
    interrupted.run_round()
    interrupted.save_checkpoints()
    resumed = train.TrainingRun(CONFIG, pool.directory, tmp_path / "resumed")
    assert resumed.round_count == 2
    resumed.train_networks()
    for key, trainer in resumed.trainers.items():
        expected = safetensors.torch.load_file(tmp_path / "whole" / f"{trainer.name}.checkpoint")
        for name, tensor in trainer.get_state().items():
            assert torch.equal(tensor, expected[name]), name
        previous_weight = interrupted.trainers[key].network.noise_head.weight
        assert not torch.equal(trainer.network.noise_head.weight, previous_weight)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_training_steps_reduce_loss(device, monkeypatch):
    monkeypatch.setattr(network, "LEVEL_WIDTHS", (8, 8, 8))
    trainer = train.NetworkTrainer(1, True, replace(CONFIG, device=device))
    trainer.learning_rate.fill_(0.03)
    target = torch.zeros(2, 1, 16, 16, device=device)
    batch = noise.Batch(torch.randn_like(target), target)
    for _ in range(15):
        trainer.run_step(batch)
    train.synchronize_device(device)
    with torch.no_grad():
        assert train.compute_loss(trainer.network, batch)[1] < np.log(0.5)
