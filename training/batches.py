"""Training batches: crops of simulated images, under each network's mixture of noise models."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from . import noise
from .images import EMISSION_GENERATORS, REFLECTANCE_GENERATORS, SHARD_GENERATORS, get_shard_path
from .noise import Batch, draw_log_uniform, draw_mask, draw_uniform


class MixtureComponent(NamedTuple):
    """A noise model, its fraction of a batch, and its fraction of emission images."""

    add_noise: Callable[..., Batch]
    gray_fraction: float
    color_fraction: float
    emission_fraction: float


BLIND_MIXTURE = (
    MixtureComponent(noise.add_white_noise, 0.25, 0.22, 0.12),
    MixtureComponent(noise.add_detector_noise, 0.29, 0.12, 0.55),
    MixtureComponent(noise.add_speckle, 0.05, 0.03, 0.25),
    MixtureComponent(noise.add_correlated_noise, 0.15, 0.11, 0.15),
    MixtureComponent(noise.add_camera_noise, 0.14, 0.42, 0.02),
    MixtureComponent(noise.add_stripes, 0.04, 0.03, 0.3),
    MixtureComponent(noise.add_no_noise, 0.08, 0.07, 0.2),
)
# A conditioned network also gets std maps from a pilot estimate.
CONDITIONED_MIXTURE = (
    MixtureComponent(noise.add_white_noise, 0.82, 0.88, 0.06),
    MixtureComponent(noise.add_shot_noise, 0.15, 0.10, 0.55),
    MixtureComponent(noise.add_speckle, 0.03, 0.02, 0.25),
)


class ImagePool:
    """The shards of a directory, held on the device. Shards may appear during training."""

    def __init__(self, directory, max_shard_count, device):
        self.directory = directory
        self.max_shard_count = max_shard_count
        self.device = device
        self.shard_count = 0
        self.shards = None

    def load_shards(self, max_count):
        """Load up to `max_count` more shards, in order."""
        for index in range(
            self.shard_count, min(self.shard_count + max_count, self.max_shard_count)
        ):
            path = get_shard_path(self.directory, index)
            if not path.exists():
                break
            shard = torch.from_numpy(np.load(path))
            if self.shards is None:
                self.shards = shard.new_empty(
                    self.max_shard_count, *shard.shape, device=self.device
                )
            self.shards[index] = shard
            self.shard_count += 1

    def draw_crops(self, count, channel_count, size, emission_fraction):
        """Draw crops (count, channel_count, size, size) with random flips and colour changes."""

        def draw_indices(stop):
            return torch.randint(stop, (count, 1, 1), device=self.device)

        def draw_positions():
            steps = torch.arange(size, device=self.device)
            steps = torch.where(draw_indices(2) == 0, steps, size - 1 - steps)
            return draw_indices(self.shards.shape[2] - size + 1) + steps

        image_indices = torch.where(
            torch.rand(count, 1, 1, device=self.device) < emission_fraction,
            len(REFLECTANCE_GENERATORS) + draw_indices(len(EMISSION_GENERATORS)),
            draw_indices(len(REFLECTANCE_GENERATORS)),
        )
        image_indices += draw_indices(self.shard_count) * len(SHARD_GENERATORS)
        images = self.shards.flatten(0, 1)
        crops = images[image_indices, draw_positions().mT, draw_positions()].permute(0, 3, 1, 2)
        crops = crops.to(torch.float32, memory_format=torch.contiguous_format)
        crops = torch.where(draw_mask(crops, 0.5), crops.mT, crops).contiguous()
        crops = crops.clamp(min=0) ** draw_log_uniform(crops, 0.8, 1.25)
        if channel_count == 1:
            weights = draw_uniform(crops, 0.05, 1, 3)
            return (crops * (weights / weights.sum(1, keepdim=True))).sum(1, keepdim=True)
        crops = torch.where(draw_mask(crops, 0.2), crops.flip(1), crops)
        return crops * draw_uniform(crops, 0.88, 1, 3)


def _estimate_pilot(blind_network, noisy):
    """Return the blind network's estimate or, for a quarter of the images, a Gaussian blur."""
    with torch.autocast(noisy.device.type, torch.bfloat16, enabled=noisy.is_cuda):
        estimate = noisy - blind_network(noisy)[0]
    blurred = noise.blur_images(noisy, draw_log_uniform(noisy, 0.8, 3))
    return torch.where(draw_mask(noisy, 0.25), blurred, estimate)


@torch.no_grad()
def simulate_batch(pool, count, channel_count, size, blind_network=None):
    """Return `count` shuffled examples.

    They are for a conditioned network if `blind_network` is given, which then supplies the pilot
    estimates of signal-dependent std maps. Otherwise they are for a blind one, without `std`.
    """
    is_blind = blind_network is None
    batches = []
    for component in BLIND_MIXTURE if is_blind else CONDITIONED_MIXTURE:
        fraction = component.gray_fraction if channel_count == 1 else component.color_fraction
        crop_count = int(fraction * count) + 1
        clean = pool.draw_crops(crop_count, channel_count, size, component.emission_fraction)
        if is_blind:
            batches.append(component.add_noise(clean)[:2])
        elif component.add_noise is noise.add_white_noise:
            batches.append(component.add_noise(noise.add_grain(clean)))
        else:
            batches.append(component.add_noise(clean, partial(_estimate_pilot, blind_network)))
    fields = [torch.cat(parts) for parts in zip(*batches, strict=True)]
    order = torch.randperm(len(fields[0]), device=pool.device)[:count]
    return Batch(*(field[order] for field in fields))
