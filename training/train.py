"""The resumable trainer. ``python -m training.train IMAGES OUTPUT`` trains all four networks."""

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass, fields
from pathlib import Path

import safetensors.torch
import torch
from torch.nn import functional

from autoprior.priors.learned.network import (
    VARIANCE_BLOCK_SIZE,
    DenoisingNetwork,
    get_network_name,
)

from .batches import ImagePool, simulate_batch
from .noise import Batch

MOMENTUM = 0.95
# The quintic Newton-Schulz iteration of Muon (Jordan et al., 2024).
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEP_COUNT = 5
WARMUP_FRACTION = 0.005
VARIANCE_LOSS_WEIGHT = 0.03
# Errors below these fractions of a crop's signal std and noise std earn little further reward,
# so that clean or flat crops do not dominate the logarithmic loss.
SIGNAL_ERROR_FLOOR = 0.012
NOISE_ERROR_FLOOR = 0.03
MIN_ERROR_VARIANCE = 1e-7
# Shards that are loaded before the first step, and between rounds.
INITIAL_SHARD_COUNT = 12
SHARDS_PER_ROUND = 4
GRAPH_WARMUP_STEP_COUNT = 2
VALIDATION_SEED = 2**31
MAX_VALIDATION_SHARD_COUNT = 8
LOG_INTERVAL_SECONDS = 60


@dataclass(frozen=True)
class TrainingConfig:
    """Hyperparameters. The schedule spans `total_rounds` if it is set, else `total_seconds`."""

    total_seconds: float = 1200.0
    total_rounds: int = 0
    steps_per_round: int = 48
    batch_size: int = 40
    crop_size: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.03
    max_shard_count: int = 800
    seed: int = 0
    device: str = "cuda"


def synchronize_device(device):
    """Wait for all streams of `device`, if it is a GPU."""
    if torch.device(device).type == "cuda":
        torch.cuda.synchronize(device)


def orthogonalize_matrices(matrices):
    """Return `matrices` (count, rows, columns) with their singular values moved close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    matrices = matrices.bfloat16() if matrices.is_cuda else matrices
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_STEP_COUNT):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices.float()


def _compute_variance_loss(predicted_variance, squared_error, floor):
    """A scale-free loss whose minimum is at the conditional mean of `squared_error`."""
    observed = functional.avg_pool2d(squared_error, VARIANCE_BLOCK_SIZE) + floor
    std = (predicted_variance + floor).sqrt()
    return (std + observed / std).mean((1, 2, 3)).log().mean()


def compute_loss(network, batch):
    """Return the training loss, and its main term: the mean log of each crop's squared error."""
    noisy = batch.noisy
    with torch.autocast(noisy.device.type, torch.bfloat16, noisy.is_cuda, cache_enabled=False):
        predicted_noise, noise_variance, error_variance = network(noisy, batch.std)
    noise = noisy - batch.target
    squared_noise, squared_error = noise.square(), (predicted_noise - noise).square()
    floor = (
        SIGNAL_ERROR_FLOOR**2 * batch.target.var((2, 3), keepdim=True).mean(1, keepdim=True)
        + NOISE_ERROR_FLOOR**2 * squared_noise.mean((1, 2, 3), keepdim=True)
        + MIN_ERROR_VARIANCE
    )
    log_error = (squared_error.mean((1, 2, 3), keepdim=True) + floor).log().mean()
    variance_loss = _compute_variance_loss(noise_variance, squared_noise, floor)
    variance_loss += _compute_variance_loss(error_variance, squared_error.detach(), floor)
    return log_error + VARIANCE_LOSS_WEIGHT * variance_loss, log_error.detach()


class NetworkTrainer:
    """One network with its Muon state. On CUDA a step is a graph on the trainer's own stream."""

    def __init__(self, channel_count, is_blind, config):
        self.name = get_network_name(channel_count, is_blind)
        self.config = config
        self.network = DenoisingNetwork(channel_count, is_blind)
        torch.nn.init.zeros_(self.network.noise_head.weight)
        self.network.to(config.device, memory_format=torch.channels_last)
        # Weights of one shape are orthogonalised as one batch.
        groups = defaultdict(list)
        for weight in self.network.parameters():
            groups[weight.shape].append(weight)
        self.weight_groups = list(groups.values())
        self.momenta = [torch.zeros_like(_stack_matrices(group)) for group in self.weight_groups]
        self.learning_rate = torch.zeros((), device=config.device)
        self.graph = self.stream = self.graph_inputs = None

    def get_state(self):
        """Return the weights and momenta by name. The tensors share memory with the trainer."""
        momenta = {f"momentum.{index}": momentum for index, momentum in enumerate(self.momenta)}
        return self.network.state_dict() | momenta

    def load_state(self, state):
        """Copy `state`, as from `get_state`, into the trainer in place."""
        for name, tensor in self.get_state().items():
            tensor.copy_(state[name])

    def _update_weights(self, batch):
        self.network.zero_grad()
        compute_loss(self.network, batch)[0].backward()
        with torch.no_grad():
            gradients = [
                _stack_matrices([weight.grad for weight in group]) for group in self.weight_groups
            ]
            # Normalising the gradient bounds the effect of an outlying batch on the momentum.
            norm = torch.stack([gradient.norm() for gradient in gradients]).norm() + 1e-12
            decay = 1 - self.learning_rate * self.config.weight_decay
            for group, momentum, gradient in zip(
                self.weight_groups, self.momenta, gradients, strict=True
            ):
                gradient = (gradient / norm).nan_to_num_(0, 0, 0)
                momentum.lerp_(gradient, 1 - MOMENTUM)
                updates = orthogonalize_matrices(gradient.lerp_(momentum, MOMENTUM))
                updates *= self.learning_rate * max(1, updates.shape[1] / updates.shape[2]) ** 0.5
                updated = _stack_matrices(group) * decay - updates
                torch._foreach_copy_(
                    [_view_as_matrix(weight) for weight in group], updated.unbind()
                )

    def _capture_graph(self, batch):
        self.stream = torch.cuda.Stream()
        self.graph_inputs = Batch(*(None if field is None else field.clone() for field in batch))
        state = {name: tensor.clone() for name, tensor in self.get_state().items()}
        torch.cuda.synchronize()
        # Only the shapes of a training step are worth autotuning.
        torch.backends.cudnn.benchmark = True
        with torch.cuda.stream(self.stream):
            for _ in range(GRAPH_WARMUP_STEP_COUNT):
                self._update_weights(self.graph_inputs)
            self.load_state(state)
        torch.cuda.synchronize()
        self.network.zero_grad()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=self.stream):
            self._update_weights(self.graph_inputs)
        torch.backends.cudnn.benchmark = False

    def run_step(self, batch):
        """Update the weights on `batch`. On CUDA, the caller synchronises before and after."""
        if not batch.noisy.is_cuda:
            self._update_weights(batch)
            return
        if self.graph is None:
            self._capture_graph(batch)
        with torch.cuda.stream(self.stream):
            for destination, source in zip(self.graph_inputs, batch, strict=True):
                if source is not None:
                    destination.copy_(source)
            self.graph.replay()


def _view_as_matrix(weight):
    return weight.detach().permute(0, 2, 3, 1).flatten(1)


def _stack_matrices(weights):
    return torch.stack([_view_as_matrix(weight) for weight in weights])


class TrainingRun:
    """The four networks and the progress of their common schedule."""

    def __init__(self, config, image_directory, output_directory):
        self.config = config
        self.output_directory = output_directory
        self.pool = ImagePool(image_directory, config.max_shard_count, config.device)
        torch.manual_seed(config.seed)
        self.trainers = {
            (channel_count, is_blind): NetworkTrainer(channel_count, is_blind, config)
            for channel_count in (1, 3)
            for is_blind in (True, False)
        }
        self.round_count = 0
        self.elapsed_seconds = 0.0
        self.is_warmed_up = False
        for trainer in self.trainers.values():
            path = self._get_checkpoint_path(trainer)
            if path.exists():
                state = safetensors.torch.load_file(path)
                trainer.load_state(state)
                self.round_count = int(state["round_count"])
                self.elapsed_seconds = float(state["elapsed_seconds"])

    def _get_checkpoint_path(self, trainer):
        return self.output_directory / f"{trainer.name}.checkpoint"

    def get_progress(self):
        """Return the completed fraction of the schedule."""
        if self.config.total_rounds:
            return self.round_count / self.config.total_rounds
        return self.elapsed_seconds / self.config.total_seconds

    def _simulate_batches(self, pool, count, seed):
        torch.manual_seed(seed)
        return [
            simulate_batch(
                pool,
                count,
                channel_count,
                self.config.crop_size,
                None if is_blind else self.trainers[channel_count, True].network,
            )
            for channel_count, is_blind in self.trainers
        ]

    def run_round(self):
        """Simulate data for `steps_per_round` steps, and take them for every network."""
        config, start_time = self.config, time.monotonic()
        progress = self.get_progress()
        factor = min(1, 0.1 + progress / WARMUP_FRACTION) * (1 - progress)
        for trainer in self.trainers.values():
            trainer.learning_rate.fill_(config.learning_rate * factor)
        self.pool.load_shards(SHARDS_PER_ROUND)
        count = config.steps_per_round * config.batch_size
        batches = self._simulate_batches(
            self.pool, count, 1_000_003 * config.seed + self.round_count
        )
        synchronize_device(config.device)
        for start in range(0, count, config.batch_size):
            rows = slice(start, start + config.batch_size)
            for trainer, batch in zip(self.trainers.values(), batches, strict=True):
                trainer.run_step(
                    Batch(*(None if field is None else field[rows] for field in batch))
                )
        synchronize_device(config.device)
        self.round_count += 1
        # The first round of a process includes graph capture, which is not training time.
        if self.is_warmed_up:
            self.elapsed_seconds += time.monotonic() - start_time
        self.is_warmed_up = True

    @torch.no_grad()
    def compute_validation_scores(self, pool):
        """Return each network's mean PSNR in dB, with the loss's floor, on crops from `pool`."""
        pool.load_shards(MAX_VALIDATION_SHARD_COUNT)
        batches = self._simulate_batches(pool, 8 * self.config.batch_size, VALIDATION_SEED)
        scores = {}
        for trainer, batch in zip(self.trainers.values(), batches, strict=True):
            parts = zip(
                *(f.split(self.config.batch_size) for f in batch if f is not None), strict=True
            )
            log_errors = [compute_loss(trainer.network, Batch(*part))[1] for part in parts]
            scores[trainer.name] = float(-10 * torch.stack(log_errors).mean().exp().log10())
        return scores

    def save_checkpoints(self):
        """Write each trainer's state atomically."""
        self.output_directory.mkdir(parents=True, exist_ok=True)
        progress = {
            "round_count": torch.tensor(self.round_count),
            "elapsed_seconds": torch.tensor(self.elapsed_seconds),
        }
        for trainer in self.trainers.values():
            _save_tensors(trainer.get_state() | progress, self._get_checkpoint_path(trainer))

    def export_weights(self):
        """Write each network's weights as float16, in the package's format."""
        for trainer in self.trainers.values():
            weights = {name: tensor.half() for name, tensor in trainer.network.state_dict().items()}
            _save_tensors(weights, self.output_directory / f"{trainer.name}.safetensors")

    def train_networks(self, timeout_seconds=float("inf"), validation_pool=None):
        """Train until the schedule ends or `timeout_seconds` pass, then save everything."""
        deadline = time.monotonic() + timeout_seconds
        while self.pool.shard_count < min(INITIAL_SHARD_COUNT, self.config.max_shard_count):
            if time.monotonic() > deadline:
                raise TimeoutError(f"too few shards in {self.pool.directory} to start training")
            self.pool.load_shards(INITIAL_SHARD_COUNT)
            time.sleep(0.05)
        next_log_time = time.monotonic() + LOG_INTERVAL_SECONDS
        while self.get_progress() < 1 and time.monotonic() < deadline:
            self.run_round()
            if time.monotonic() > next_log_time:
                next_log_time += LOG_INTERVAL_SECONDS
                self.save_checkpoints()
                self._print_progress(validation_pool)
        self.save_checkpoints()
        self.export_weights()
        self._print_progress(validation_pool)

    def _print_progress(self, validation_pool):
        scores = {} if validation_pool is None else self.compute_validation_scores(validation_pool)
        step_count = self.round_count * self.config.steps_per_round
        print(
            f"{self.elapsed_seconds:.0f} s, {step_count} steps, {self.pool.shard_count} shards",
            *(f"| {name} {score:.3f} dB" for name, score in scores.items()),
            flush=True,
        )


def _save_tensors(tensors, path):
    temporary_path = path.with_suffix(".tmp")
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    safetensors.torch.save_file(tensors, temporary_path)
    temporary_path.replace(path)


def main():
    """Train, or resume from the checkpoints in the output directory."""
    parser = argparse.ArgumentParser(description="Train the learned prior's networks.")
    parser.add_argument("image_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--validation-directory", type=Path, help="shards of other seeds")
    parser.add_argument("--timeout", type=float, default=float("inf"), help="seconds for this call")
    for field in fields(TrainingConfig):
        option = "--" + field.name.replace("_", "-")
        parser.add_argument(option, type=type(field.default), default=field.default)
    arguments = parser.parse_args()
    config = TrainingConfig(**{f.name: getattr(arguments, f.name) for f in fields(TrainingConfig)})
    torch.set_float32_matmul_precision("high")
    validation_pool = None
    if arguments.validation_directory:
        directory = arguments.validation_directory
        validation_pool = ImagePool(directory, MAX_VALIDATION_SHARD_COUNT, config.device)
    run = TrainingRun(config, arguments.image_directory, arguments.output_directory)
    run.train_networks(arguments.timeout, validation_pool)


if __name__ == "__main__":
    main()
