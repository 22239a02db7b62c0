"""Forty problems that cover every operator, on other data and degradations than the yardstick's.

Each entry of `PROBLEMS` returns (truth, problem).
"""

from functools import partial

import numpy as np
import pandas as pd
import scipy.io
from common import DATA_DIRECTORY, load_image
from scipy import ndimage

import autoprior
from autoprior.operators import Identity, Mask, Matrix
from autoprior.simulation.signals import make_sensor_table

SEED = 7
SERIES_DIRECTORY = DATA_DIRECTORY / "series"
CSV_RECORDINGS = {
    "power": ("ETTh1.csv", slice(1, None)),
    "weather": ("PRSA_Data_Aotizhongxin_20130301-20170228.csv", [5, 8, 10, 11, 12, 13, 16]),
    "office": ("occupancy_datatraining.txt", [1, 2, 4]),
    "room": ("ambient_temperature_system_failure.csv", [1]),
}
"""The file name and column indices of each recording."""
AIR_COLUMNS = [3, 5, 6, 8, 10, 11, 12, 13, 14]
AIR_SENTINEL = -200


def standardize_columns(values):
    """Return `values` as (rows, columns), each column with mean 0 and std 1."""
    values = np.asarray(values, float).reshape(len(values), -1)
    return (values - values.mean(0)) / values.std(0)


def load_recording(name, start, row_count=2000):
    """Return `row_count` complete rows of a recording from row `start` on, standardized."""
    if name == "heart":
        rows = scipy.io.loadmat(SERIES_DIRECTORY / "a103l.mat")["val"].T
    elif name == "air":
        frame = pd.read_csv(SERIES_DIRECTORY / "AirQualityUCI.csv", sep=";", decimal=",")
        rows = frame.iloc[:, AIR_COLUMNS].replace(AIR_SENTINEL, np.nan).dropna()
    else:
        file_name, columns = CSV_RECORDINGS[name]
        rows = pd.read_csv(SERIES_DIRECTORY / file_name).iloc[:, columns].dropna()
    return standardize_columns(rows[start : start + row_count])


def add_gaps(truth, fraction, max_length, whole_rows=False):
    """Remove runs of up to `max_length` rows, until `fraction` of each column is missing."""
    rng = np.random.default_rng(SEED)
    missing = np.zeros((len(truth), 1 if whole_rows else truth.shape[1]), bool)
    for column in missing.T:
        while column.mean() < fraction:
            start = rng.integers(len(truth))
            column[start : start + rng.integers(1, max_length + 1)] = True
    return truth, autoprior.Problem(Mask(~missing, truth.shape[1]), truth)


def add_scratches(truth, count, width):
    """Remove `count` straight lines, `width` pixels wide, from a square image."""
    rng = np.random.default_rng(SEED)
    missing = np.zeros(truth.shape[:2], bool)
    for start, end in rng.uniform(0, len(missing) - 1, (count, 2, 2)):
        missing[tuple(np.linspace(start, end, 400).round().astype(int).T)] = True
    missing = ndimage.maximum_filter(missing, width)
    return truth, autoprior.Problem(Mask(~missing[..., None], truth.shape[2]), truth)


def simulate_task(truth, task, noise_std=0.0):
    """Degrade `truth` by `task`. The problem omits the noise model, which must be estimated."""
    problem = autoprior.degrade(truth, task, noise=noise_std, seed=SEED)
    return truth, autoprior.Problem(problem.operator, problem.y)


def add_correlated_noise(truth, std=0.06, blur_std=0.7):
    """Add Gaussian noise that is blurred by `blur_std` pixels."""
    white_noise = np.random.default_rng(SEED).normal(size=truth.shape)
    noise = ndimage.gaussian_filter(white_noise, (blur_std, blur_std, 0))
    return truth, autoprior.Problem(Identity(truth.shape[:2]), truth + std * noise / noise.std())


def project_randomly(truth, measurement_count):
    """Measure `truth` with a dense Gaussian matrix."""
    matrix = np.random.default_rng(SEED).normal(size=(measurement_count, truth.size))
    operator = Matrix(matrix, truth.shape[:-1])
    return truth, autoprior.Problem(operator, operator.forward(truth))


def draw_process(kernel, length=2048):
    """Return a (length, 1) sample of a Gaussian process."""
    return autoprior.gaussian_process(kernel, length, seed=SEED)[:, None]


load_photo = partial(load_image, size=160)

PROBLEMS = {
    "fill/air": lambda: add_gaps(load_recording("air", 5000), fraction=0.15, max_length=30),
    "fill/air rows": lambda: add_gaps(
        load_recording("air", 3000), fraction=0.2, max_length=12, whole_rows=True
    ),
    "fill/air scattered": lambda: add_gaps(load_recording("air", 6500), fraction=0.4, max_length=1),
    "fill/power": lambda: add_gaps(load_recording("power", 9000), fraction=0.1, max_length=48),
    "fill/power rows": lambda: add_gaps(
        load_recording("power", 12000, 4000), fraction=0.15, max_length=24, whole_rows=True
    ),
    "fill/weather": lambda: add_gaps(
        load_recording("weather", 10000), fraction=0.25, max_length=24
    ),
    "fill/weather rows": lambda: add_gaps(
        load_recording("weather", 17000), fraction=0.1, max_length=6, whole_rows=True
    ),
    "fill/office": lambda: add_gaps(
        load_recording("office", 0, 8000), fraction=0.15, max_length=60
    ),
    "fill/room": lambda: add_gaps(load_recording("room", 500), fraction=0.2, max_length=20),
    "fill/heart": lambda: add_gaps(
        load_recording("heart", 20000, 6000), fraction=0.15, max_length=30
    ),
    "fill/made-up sensors": lambda: add_gaps(
        standardize_columns(make_sensor_table(seed=7)), fraction=0.2, max_length=16
    ),
    "fill/rough": lambda: simulate_task(draw_process("rough", 4096), "block:0.25"),
    "inpaint/bird half": lambda: simulate_task(load_photo("bird.png"), "random:0.5"),
    "inpaint/boat 80%": lambda: simulate_task(load_photo("boat.png"), "random:0.8"),
    "inpaint/barbara 30%": lambda: simulate_task(load_photo("barbara.png"), "random:0.3"),
    "inpaint/starfish blocks": lambda: simulate_task(load_photo("starfish.png"), "block:0.2"),
    "inpaint/parrots blocks": lambda: simulate_task(load_photo("kodim23.png"), "block:0.4"),
    "inpaint/peppers scratches": lambda: add_scratches(
        load_photo("peppers.png"), count=14, width=3
    ),
    "inpaint/bikes scratches": lambda: add_scratches(load_photo("kodim05.png"), count=20, width=2),
    "inpaint/library strokes": lambda: add_scratches(load_photo("library.png"), count=8, width=6),
    "denoise/parrot": lambda: simulate_task(load_photo("parrot.png"), "noise:0.1"),
    "denoise/woman": lambda: simulate_task(load_photo("woman.png"), "noise:0.05"),
    "denoise/airplane": lambda: simulate_task(load_photo("airplane.png"), "noise:0.2"),
    "denoise/starfish photons": lambda: simulate_task(load_photo("starfish.png"), "poisson:20"),
    "denoise/peppers correlated": lambda: add_correlated_noise(load_photo("peppers.png")),
    "denoise/heart": lambda: simulate_task(load_recording("heart", 5000, 4000)[:, :1], "noise:0.3"),
    "denoise/power": lambda: simulate_task(load_recording("power", 2000)[:, :1], "noise:0.5"),
    "deblur/parrot": lambda: simulate_task(load_photo("parrot.png"), "blur:1.5", noise_std=0.01),
    "deblur/bird": lambda: simulate_task(load_image("bird.png", 128), "blur:1", noise_std=0.03),
    "deblur/boat": lambda: simulate_task(load_photo("boat.png"), "blur:2.5", noise_std=0.003),
    "deblur/room": lambda: simulate_task(
        load_recording("room", 4000, 1000), "blur:3", noise_std=0.02
    ),
    "upscale/starfish": lambda: simulate_task(load_photo("starfish.png"), "downsample:2"),
    "upscale/woman": lambda: simulate_task(load_photo("woman.png"), "downsample:4"),
    "upscale/airplane": lambda: simulate_task(load_photo("airplane.png"), "downsample:3"),
    "upscale/heart": lambda: simulate_task(
        load_recording("heart", 9000, 2000)[:, :1], "downsample:4"
    ),
    "compress/peppers": lambda: simulate_task(load_image("peppers.png", 96), "compress:2000"),
    "compress/bird": lambda: simulate_task(
        load_image("bird.png", 64), "compress:1500", noise_std=0.01
    ),
    "compress/room": lambda: simulate_task(load_recording("room", 1000, 1024), "compress:256"),
    "compress/parrot, dense": lambda: project_randomly(load_image("parrot.png", 48), 700),
    "compress/steps, dense": lambda: project_randomly(
        np.sign(draw_process("smooth", 4096)[::8] - 0.5), 100
    ),
}
