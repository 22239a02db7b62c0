"""The jobs of `timing.py`: each feature's input files, command, Python call and baseline.

The baselines require scikit-learn, statsmodels, opencv-contrib-python-headless, bm3d, noisereduce
and sigpy. They are given the true noise level, and run at one setting.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile
import tifffile
from common import DATA_DIRECTORY, RESULTS_DIRECTORY, compute_psnr, load_faces, load_image
from PIL import Image, ImageDraw
from problems import add_gaps, load_recording

import autoprior


class Job(NamedTuple):
    """One feature at one size. Building it writes its input files to the working directory."""

    command_line: str
    run_autoprior: Callable
    compute_score: Callable | None = None  # Takes the result of either `run_` function.
    run_baseline: Callable | None = None


class Feature(NamedTuple):
    """One row of the timing table."""

    build_job: Callable  # Takes one of `sizes`.
    unit: str
    sizes: list
    baseline: str | None = None


def _build_scorer(truth, where=...):
    return lambda x: compute_psnr(np.reshape(x, truth.shape)[where], truth[where])


def _load_mirrored_photo(name, size):
    return np.pad(load_image(name), [(0, size), (0, size), (0, 0)], "symmetric")[:size, :size]


def _draw_noise(shape, std):
    return np.random.default_rng(0).normal(0, std, shape)


def _write_table(row_count, columns):
    """Write a table with gaps to in.csv, and return it and its scorer."""
    recording = load_recording("power", 0, 17_000)[:, columns]
    values = np.resize(recording, (row_count, recording.shape[1]))
    truth, problem = add_gaps(values, fraction=0.1, max_length=24)
    missing = ~problem.operator.measured
    hours = pd.date_range("1900", periods=row_count, freq="h")
    frame = pd.DataFrame(truth, hours).mask(missing).round(4).add_prefix("sensor")
    frame.to_csv("in.csv", index_label="time")
    return frame, _build_scorer(truth, missing)


def _build_table_job(row_count):
    frame, scorer = _write_table(row_count, slice(None))

    def run_iterative_imputer():
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer

        return IterativeImputer().fit_transform(frame)

    run = partial(autoprior.fill, frame, effort="quick")
    return Job("fill in.csv -o out.csv", run, scorer, run_iterative_imputer)


def _build_column_job(row_count):
    from peers import kalman

    frame, scorer = _write_table(row_count, [0])
    run = partial(autoprior.fill, frame, effort="quick")
    return Job("fill in.csv -o out.csv", run, scorer, lambda: kalman(frame.to_numpy()))


def _build_report_job(row_count):
    frame, _ = _write_table(row_count, [0, 2, 6])

    def write_report():
        result = autoprior.fill(frame, prior="smoothness", effort="quick", full_output=True)
        result.report("out.html")

    return Job("fill in.csv -o out.csv --prior smoothness --report out.html", write_report)


def _build_inpainting_job(size, prior=None):
    truth = _load_mirrored_photo("kodim05.png", size)
    mask = Image.new("1", (size, size))
    rng = np.random.default_rng(0)
    scratch_count = 1 + size**2 // 15_000
    for start in rng.uniform(0, size, (scratch_count, 2)):
        ImageDraw.Draw(mask).line([*start, *(start + rng.normal(0, 70, 2))], fill=1, width=3)
    missing = np.asarray(mask)
    image = np.uint8(np.rint(255 * truth))
    image[missing] = 0
    Image.fromarray(image).save("in.tif")
    mask.save("mask.png")

    def run_autoprior():
        return autoprior.inpaint(image, missing, prior=prior, effort="quick") / 255

    def run_opencv_fsr():
        import cv2

        output = np.zeros_like(image)
        cv2.xphoto.inpaint(image, np.uint8(~missing), output, cv2.xphoto.INPAINT_FSR_FAST)
        return output / 255

    command_line = "inpaint in.tif --mask mask.png -o out.tif"
    scorer = _build_scorer(truth, missing)
    if prior:
        return Job(f"{command_line} --prior {prior}", run_autoprior, scorer)
    return Job(command_line, run_autoprior, scorer, run_opencv_fsr)


def _build_image_denoising_job(size, noise_std=0.1):
    truth = _load_mirrored_photo("test011.png", size)[..., 0]
    y = np.float32(truth + _draw_noise(truth.shape, noise_std))
    tifffile.imwrite("in.tif", y)

    def run_bm3d():
        import bm3d

        return bm3d.bm3d(y, noise_std)

    run = partial(autoprior.denoise, y, effort="quick")
    return Job("denoise in.tif -o out.tif", run, _build_scorer(truth), run_bm3d)


def _build_audio_denoising_job(length, noise_std=0.02, sample_rate=8000):
    speech, _ = soundfile.read(DATA_DIRECTORY / "series" / "7_jackson_0.wav")
    truth = np.resize(speech, length)
    y = truth + _draw_noise(length, noise_std)
    soundfile.write("in.wav", y, sample_rate, "FLOAT")

    def run_spectral_gating():
        from noisereduce import reduce_noise

        noise = _draw_noise(sample_rate, noise_std)
        return reduce_noise(y, sample_rate, stationary=True, y_noise=noise, prop_decrease=0.5)

    run = partial(autoprior.denoise, y, effort="quick")
    return Job("denoise in.wav -o out.wav", run, _build_scorer(truth), run_spectral_gating)


def _crop_or_pad(coil_arrays, height, width):
    padded = np.pad(coil_arrays, [(0, 0), (200, 200), (200, 200)])
    top = (padded.shape[1] - height) // 2
    left = (padded.shape[2] - width) // 2
    return padded[:, top : top + height, left : left + width]


def _build_mri_job(shape):
    """Resize the 8-coil head scan to (coils, height, width), and undersample it 4 times."""
    from cases import Mri, centred, kspace
    from peers import mri_runs

    coil_count, height, width = shape
    coil_weights = _draw_noise((coil_count, 8, 2), 1).view(complex)[..., 0]
    images = centred(np.fft.ifft2, _crop_or_pad(kspace("head8"), width, width))
    images = np.tensordot(coil_weights, _crop_or_pad(images, height, width), 1)
    full_kspace = centred(np.fft.fft2, images)
    noise = _draw_noise((*shape, 2), 0.03 * full_kspace.std()).view(complex)[..., 0]
    case = Mri(full_kspace + noise, 4, 1)
    np.save("in.npy", case.kspace)

    def run_sigpy():
        l1_runs = [run for name, run in mri_runs(case) if "L1" in name]
        return l1_runs[3]()

    run = partial(autoprior.mri, case.kspace, effort="quick")
    return Job("mri in.npy -o out.npy", run, case.score, run_sigpy if coil_count < 15 else None)


def _build_recovery_job(truth, task, noise_std=0.0, baseline=None):
    from autoprior.io.measurements import encode_measurements

    problem = autoprior.degrade(truth, task, noise=noise_std)
    Path("y.npz").write_bytes(encode_measurements(problem, truth.dtype))
    return Job(
        "recover y.npz -o out.npy",
        lambda: autoprior.solve(problem, effort="quick").x,
        _build_scorer(truth),
        partial(baseline, problem.y[..., 0]) if baseline else None,
    )


def _build_deblurring_job(size, blur_std=1.5):
    def run_wiener(y):
        from skimage.restoration import unsupervised_wiener

        taps = np.exp(-(np.arange(-6, 7) ** 2) / (2 * blur_std**2))
        psf = np.outer(taps, taps) / taps.sum() ** 2
        return unsupervised_wiener(np.pad(y, 16, "symmetric"), psf, rng=0)[0][16:-16, 16:-16]

    truth = _load_mirrored_photo("test011.png", size)[..., 0]
    return _build_recovery_job(truth, f"blur:{blur_std}", noise_std=0.01, baseline=run_wiener)


def _build_upscaling_job(size):
    def run_lanczos(y):
        return Image.fromarray(np.float32(y)).resize((size, size), Image.Resampling.LANCZOS)

    truth = _load_mirrored_photo("test011.png", size)[..., 0]
    return _build_recovery_job(truth, "downsample:2", baseline=run_lanczos)


def _build_compressive_job(length):
    return _build_recovery_job(load_recording("heart", 0, length)[:, 0], f"compress:{length // 4}")


def _build_degradation_job(size):
    image = _load_mirrored_photo("kodim05.png", size)
    np.save("in.npy", image)
    return Job("degrade in.npy --task blur:2 -o y.npz", lambda: autoprior.degrade(image, "blur:2"))


def _write_examples(length):
    examples = [load_recording("heart", 20_000 * index, length)[:, 0] for index in range(4)]
    for index, example in enumerate(examples):
        np.save(f"{index}.npy", example)
    return examples


def _build_tuning_job(length):
    examples = _write_examples(length)[:3]
    return Job(
        "tune 0.npy 1.npy 2.npy --task random:0.5 --prior deep-decoder -o out.json",
        lambda: autoprior.tune(examples, "random:0.5", prior="deep-decoder", effort="quick"),
    )


def _build_study_job(length):
    examples = _write_examples(length)

    def run_study():
        result = autoprior.study.compare(examples, "noise:0.3", "tv,default", effort="quick")
        result.report("out.html")

    files = "0.npy 1.npy 2.npy 3.npy"
    return Job(f"study compare {files} --task noise:0.3 --prior tv -o out.csv", run_study)


def _build_flow_training_job(face_count):
    faces = load_faces("train", face_count)
    np.save("in.npy", faces)
    flow_path = RESULTS_DIRECTORY / f"flow-{face_count}.safetensors"
    run = partial(autoprior.train_flow, faces, flow_path, effort="quick")
    return Job("train-flow in.npy -o out.safetensors", run)


def _build_flow_denoising_job(face_count, noise_std=0.1):
    """Use the flow of the largest training job. The warm-up run calibrates it."""
    flow_path = RESULTS_DIRECTORY / "flow-12000.safetensors"
    truth = load_faces("test", face_count) / 255
    noisy_faces = truth + _draw_noise(truth.shape, noise_std)
    np.save("in.npy", noisy_faces)

    def denoise_faces():
        operator = autoprior.operators.Identity(truth.shape[1:])
        problems = [autoprior.Problem(operator, y, autoprior.Noise(noise_std)) for y in noisy_faces]
        results = autoprior.solve_many(problems, flow=flow_path, effort="quick")
        return [result.x for result in results]

    command_line = f"denoise in.npy -o out.npy --noise {noise_std} --flow {flow_path}"
    return Job(command_line, denoise_faces, _build_scorer(truth))


FEATURES = {
    "fill, 7 columns": Feature(_build_table_job, "rows", [200, 1700, 17_000], "IterativeImputer"),
    "fill, 1 column": Feature(_build_column_job, "rows", [200, 1700, 17_000], "Kalman smoother"),
    "inpaint, colour scratches": Feature(
        _build_inpainting_job, "px", [128, 500, 1580], "OpenCV FSR fast"
    ),
    "denoise, grey": Feature(_build_image_denoising_job, "px", [64, 256, 810], "BM3D"),
    "denoise, speech": Feature(
        _build_audio_denoising_job, "samples", [3400, 40_000, 400_000], "noisereduce"
    ),
    "mri": Feature(
        _build_mri_job, "", [(4, 96, 96), (8, 230, 180), (15, 640, 368)], "SigPy L1-ESPIRiT"
    ),
    "recover, blur": Feature(_build_deblurring_job, "px", [64, 256, 810], "unsupervised_wiener"),
    "recover, 2x": Feature(_build_upscaling_job, "px", [64, 256, 810], "Lanczos"),
    "recover, compressive": Feature(_build_compressive_job, "samples", [400, 4000, 40_000]),
    "inpaint, Deep Decoder": Feature(
        partial(_build_inpainting_job, prior="deep-decoder"), "px", [48, 100, 316]
    ),
    "degrade, blur": Feature(_build_degradation_job, "px", [128, 500, 1580]),
    "tune, 3 series": Feature(_build_tuning_job, "samples", [200, 1600, 16_000]),
    "study compare": Feature(_build_study_job, "samples", [200, 1600, 16_000]),
    "--report, 3 columns": Feature(_build_report_job, "rows", [1000, 100_000, 1_000_000]),
    "train-flow": Feature(_build_flow_training_job, "faces", [120, 1200, 12_000]),
    "denoise, --flow": Feature(_build_flow_denoising_job, "faces", [5, 50, 500]),
}
