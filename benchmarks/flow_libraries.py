"""Bits per dimension on the faces after a minute of training, compared with normflows' Glow."""

import time

import normflows
import numpy as np
import torch
from common import load_faces

import autoprior

TRAINING_SECONDS = 60
QUANTIZATION_STEP = 1 / 255
IMAGE_SIZE = 32
BATCH_SIZE = 64
GLOW_LEARNING_RATE = 5e-3


def dequantize_images(images):
    """Return uint8 images as a tensor in [0, 1], plus uniform noise of one quantization step."""
    x = torch.tensor(images / 255).float()
    return x + QUANTIZATION_STEP * (torch.rand_like(x) - 0.5)


def compute_bits_per_dimension(log_density):
    """Return the mean code length per pixel, given each image's log density in nats."""
    return (-log_density.mean() / IMAGE_SIZE**2 - np.log(QUANTIZATION_STEP)) / np.log(2)


def build_glow(levels=3, depth=4, width=32):
    """Return an untrained multiscale Glow for grayscale images."""
    base_distributions = []
    flows = []
    for level in range(levels):
        channels = 2 ** (levels + 1 - level)
        size = IMAGE_SIZE >> (levels - level)
        blocks = [normflows.flows.GlowBlock(channels, width) for _ in range(depth)]
        flows.append([*blocks, normflows.flows.Squeeze()])
        latent_channels = channels // 2 if level > 0 else channels
        latent_shape = (latent_channels, size, size)
        base_distributions.append(normflows.distributions.DiagGaussian(latent_shape))
    merges = [normflows.flows.Merge() for _ in range(levels - 1)]
    return normflows.MultiscaleFlow(base_distributions, flows, merges, class_cond=False)


def train_glow(images):
    """Return a Glow trained for `TRAINING_SECONDS` on (count, 1, height, width) `images`."""
    model = build_glow()
    start = time.monotonic()
    optimizer = torch.optim.Adam(model.parameters())
    while (remaining_fraction := 1 - (time.monotonic() - start) / TRAINING_SECONDS) > 0:
        optimizer.param_groups[0]["lr"] = GLOW_LEARNING_RATE * min(1, 2 * remaining_fraction)
        optimizer.zero_grad()
        batch = images[torch.randint(len(images), (BATCH_SIZE,))]
        compute_bits_per_dimension(model.log_prob(batch, None)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    return model


def main():
    """Print the test bits per dimension of both flows."""
    torch.manual_seed(0)
    train_images = dequantize_images(load_faces("train"))
    test_images = dequantize_images(load_faces("test"))
    glow = train_glow(train_images[:, None])
    with torch.no_grad():
        print(f"Glow: {compute_bits_per_dimension(glow.log_prob(test_images[:, None], None)):.3f}")
    flow = autoprior.train_flow(load_faces("train"), time_limit=TRAINING_SECONDS)
    z, log_determinant = flow.network.encode(test_images[..., None])
    log_density = torch.distributions.Normal(0, 1).log_prob(z).sum(1) + log_determinant
    print(f"autoprior: {compute_bits_per_dimension(log_density):.3f}")


if __name__ == "__main__":
    main()
