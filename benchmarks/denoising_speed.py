"""Time and memory of the whole `denoise` command on a large simulated colour photo.

FFDNet (Zhang, Zuo and Zhang, 2018) is timed in the same run as its architecture with random
weights. Its time is one forward pass on all cores, without start-up or file I/O.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import compute_psnr, format_table_row, time_call, time_command
from denoising_scenes import COLOR_PHOTOS, SAMPLE_DIRECTORY
from PIL import Image

NOISE_STD = 15
TILE_SIZE = 500
WARMUP_MEGAPIXELS = 0.3
FFDNET_DEPTH = 12
FFDNET_WIDTH = 96


def get_photo_shape(megapixels):
    """Return the even (height, width) of a 3:2 photo."""
    height = 4 * round((megapixels * 1e6 / 1.5) ** 0.5 / 4)
    return height, height * 3 // 2


def write_photo(path, megapixels):
    """Write a mosaic of enlarged sample photos with white noise, and its truth as `.npy`."""
    rng = np.random.default_rng(0)
    height, width = get_photo_shape(megapixels)
    photos = [Image.open(SAMPLE_DIRECTORY / name).convert("RGB") for name in COLOR_PHOTOS]
    canvas = Image.new("RGB", (width, height))
    for top in range(0, height, TILE_SIZE):
        for left in range(0, width, TILE_SIZE):
            photo = photos[rng.integers(len(photos))]
            size = int(rng.integers(min(photo.size) // 2, min(photo.size)))
            x, y = (int(rng.integers(length - size)) for length in photo.size)
            tile = photo.resize((TILE_SIZE, TILE_SIZE), box=(x, y, x + size, y + size))
            canvas.paste(tile, (left, top))
    truth = np.asarray(canvas)
    noisy = truth + NOISE_STD * rng.standard_normal(truth.shape, np.float32)
    pixels = np.rint(noisy).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(path, compress_level=1, quality=95)
    np.save(path.with_suffix(".npy"), truth)


def measure_psnr(output_path, truth_path):
    """Return the PSNR of an image file."""
    return compute_psnr(np.asarray(Image.open(output_path)) / 255, np.load(truth_path) / 255)


def time_ffdnet(megapixels):
    """Return the seconds of one forward pass, after a small one that loads the kernels."""
    import torch
    from torch import nn

    layers = [nn.Conv2d(3 * 4 + 1, FFDNET_WIDTH, 3, padding=1), nn.ReLU(inplace=True)]
    for _ in range(FFDNET_DEPTH - 2):
        layers += [nn.Conv2d(FFDNET_WIDTH, FFDNET_WIDTH, 3, padding=1), nn.ReLU(inplace=True)]
    network = nn.Sequential(*layers, nn.Conv2d(FFDNET_WIDTH, 3 * 4, 3, padding=1))

    @torch.inference_mode()
    def run_network(image):
        planes = nn.functional.pixel_unshuffle(image, 2)
        noise_map = torch.full_like(planes[:, :1], NOISE_STD / 255)
        return nn.functional.pixel_shuffle(network(torch.cat([planes, noise_map], 1)), 2)

    run_network(torch.rand(1, 3, 64, 64))
    return time_call(run_network, torch.rand(1, 3, *get_photo_shape(megapixels)))[1]


def run_in_subprocess(function, *arguments):
    """Return the result of the call. A command's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_command(megapixels, efforts, suffix):
    """Yield each effort with the command's seconds, peak megabytes and PSNR."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"photo.{suffix}")
        output_path = path.with_stem("output")
        run_in_subprocess(write_photo, path, megapixels)
        for effort in efforts:
            seconds, megabytes = time_command(
                "denoise", path, "-o", output_path, "--effort", effort
            )
            psnr = run_in_subprocess(measure_psnr, output_path, path.with_suffix(".npy"))
            yield effort, seconds, megabytes, psnr


def main():
    """Print a table of times, relative to FFDNet's, and of peak memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=float, default=6, help="0 skips the timing")
    parser.add_argument("--memory-megapixels", type=float, default=24, help="0 skips it")
    parser.add_argument("--efforts", nargs="+", default=["quick", "normal"])
    parser.add_argument("--suffix", choices=["png", "jpg", "tif"], default="png")
    arguments = parser.parse_args()
    list(measure_command(WARMUP_MEGAPIXELS, arguments.efforts, arguments.suffix))  # Compiles.

    print("| Method | Megapixels | Seconds | Relative to FFDNet | Peak MB | PSNR, dB |")
    print("|---" * 6 + "|")
    for megapixels, is_timed in [
        (arguments.megapixels, True),
        (arguments.memory_megapixels, False),
    ]:
        if not megapixels:
            continue
        if is_timed:
            ffdnet_seconds = run_in_subprocess(time_ffdnet, megapixels)
            print(format_table_row(["FFDNet", megapixels, f"{ffdnet_seconds:.1f}", 1, "", ""]))
        runs = measure_command(megapixels, arguments.efforts, arguments.suffix)
        for effort, seconds, megabytes, psnr in runs:
            ratio = f"{seconds / ffdnet_seconds:.2f}" if is_timed else ""
            cells = [
                effort,
                megapixels,
                f"{seconds:.1f}",
                ratio,
                f"{megabytes:,.0f}",
                f"{psnr:.2f}",
            ]
            print(format_table_row(cells), flush=True)


if __name__ == "__main__":
    main()
