"""The camera options, gaps, output types and reports of image denoising."""

from dataclasses import replace
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from samples import compute_rmse

import autoprior
from autoprior import InputError, Noise, Recipe, denoise
from autoprior.api.files.summary import describe_frames, describe_result
from autoprior.core import Check
from autoprior.io.signals import read_source
from autoprior.io.source import ArraySource
from autoprior.noise.description import NoiseDescription, NoiseHypothesis
from autoprior.preprocessing.nodata import fill_by_resampling
from autoprior.preprocessing.rounding import requires_float, round_preserving_totals
from autoprior.reporting.residuals import compute_autocorrelation

SMOOTH = Recipe.single("smoothness", degree=2, weight=100.0)
QUICK = "--prior smoothness --effort quick"
ROWS, COLUMNS = np.mgrid[:64, :64]
WAVES = 1 + 0.8 * np.sin(ROWS / 9) * np.cos(COLUMNS / 11)


def draw_counts(mean_count, dtype=np.uint16):
    return np.random.default_rng(0).poisson(mean_count * WAVES).astype(dtype)


@pytest.mark.parametrize(("dtype", "offset"), [("uint16", 0), ("uint16", 100), ("uint8", 0)])
def test_low_counts_become_float_and_keep_their_total(dtype, offset):
    counts = draw_counts(0.2, dtype)
    x = denoise(counts + offset, Noise(gain=1, dark=offset), recipe=SMOOTH)
    assert x.dtype == np.float32
    assert np.sum(x - offset) == pytest.approx(counts.sum(), rel=0.01)


def test_float_is_required_only_for_low_counts():
    def is_float_required(truth, measured):
        return requires_float(truth[..., None], measured[..., None], has_known_gain=False)

    rng = np.random.default_rng(0)
    assert is_float_required(0.2 * WAVES, draw_counts(0.2, np.uint8))
    assert not is_float_required(100 * WAVES, draw_counts(100))
    for level, std, dtype in [(3.4, 0.7, np.uint8), (49.4, 7, np.uint8), (500.5, 9, np.uint16)]:
        blank = np.full(WAVES.shape, level)
        assert not is_float_required(blank, np.rint(rng.normal(blank, std)).astype(dtype))


def test_error_diffusion_keeps_row_sums_and_integers():
    estimate = np.dstack([0.2 * WAVES, np.rint(9 * WAVES), 0.2 * WAVES])
    rounded = round_preserving_totals(estimate, np.dtype("uint8"), [0, 1])
    assert np.abs(np.cumsum(rounded - estimate, 1)[..., 0]).max() < 1
    assert np.array_equal(rounded[..., 1], estimate[..., 1]) and not rounded[..., 2].any()


@pytest.mark.parametrize(
    ("arguments", "dtype"),
    [("out.tif", "float32"), ("out.png", "uint16"), ("out.tif --dtype input", "uint16")],
)
def test_file_keeps_total_counts_in_any_format(cli, arguments, dtype):
    counts = draw_counts(0.2)
    tifffile.imwrite("in.tif", counts)
    SMOOTH.save("recipe.json")
    message = cli("denoise in.tif --gain 1 --offset 0 --recipe recipe.json -o", arguments)
    output = imagecodecs.imread(arguments.split()[0])
    assert output.dtype == dtype and "totals" in message
    assert output.sum() == pytest.approx(counts.sum(), rel=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"axes": "TYX", "SignificantBits": 12}},
        {"imagej": True, "metadata": {"axes": "TYX"}, "byteorder": ">"},
        {"compression": "png", "photometric": "minisblack"},
        {"compression": "lzw", "predictor": True, "photometric": "minisblack"},
        {"bitspersample": 12, "photometric": "minisblack"},
        {"colormap": np.tile(np.arange(256, dtype="u2") * 257, (3, 1)), "imagej": True},
    ],
)
def test_tiff_stack_is_converted_to_float(cli, options):
    stack = np.stack([draw_counts(50), draw_counts(90)])
    stack = stack.astype(np.uint8 if "colormap" in options else np.uint16)
    tifffile.imwrite("in.tif", stack, **options)
    SMOOTH.save("recipe.json")
    cli("denoise in.tif -o out.tif --dtype float32 --noise 7 --recipe recipe.json")
    with tifffile.TiffFile("in.tif") as original, tifffile.TiffFile("out.tif") as output:
        assert output.series[0].axes == original.series[0].axes
        assert (
            output.asarray().dtype == np.float32
            and compute_rmse(output.asarray()[0], 50 * WAVES) < 4
        )
        assert not output.is_ome or 'Type="float"' in output.ome_metadata


def test_matlab_hdf5_variable_is_converted_to_float(cli):
    with h5py.File("in.mat", "w", userblock_size=512) as file:
        file["x"] = draw_counts(50).T
        file["x"].attrs["MATLAB_class"] = np.bytes_("uint16")
    with Path("in.mat").open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    cli("denoise in.mat -o out.mat --dtype float32", QUICK)
    with h5py.File("out.mat") as file:
        assert file["x"].dtype == np.float32 and file["x"].attrs["MATLAB_class"] == b"single"


def test_float_input_is_written_as_png_with_integer_dtype(cli):
    np.save("in.npy", draw_counts(100, float))
    cli("denoise in.npy -o out.png --dtype uint8", QUICK)
    assert compute_rmse(imagecodecs.imread("out.png"), 100 * WAVES) < 5


def test_tensor_has_the_chosen_dtype():
    torch = pytest.importorskip("torch")
    image = torch.from_numpy(draw_counts(50, np.float32))
    assert denoise(image, 7, dtype="uint8", recipe=SMOOTH).dtype == torch.uint8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.tif -o out.png --dtype float32", "cannot hold float32"),
        ("in.tif -o out.tif --dtype uint8", "never rescaled"),
        ("in.tif -o out.tif --dtype half", "dtype must be one of"),
        ("in.tif -o out.tif --gain 0", "gain must be a finite number > 0, got 0"),
        ("in.tif -o out.tif --offset nan", "offset must be a finite number"),
        ("in.tif -o out.tif --error-map in.tif", "is an input"),
        ("in.tif -o out.tif --error-map map.png", "png"),
        ("alpha.png -o out.tif --dtype float32", "without alpha"),
        ("series.npy -o out.npy --dtype float32", "only to images"),
        ("empty.npy -o out.npy", "NaN or infinite"),
    ],
)
def test_invalid_option_is_refused(cli, arguments, message):
    tifffile.imwrite("in.tif", draw_counts(500))
    Image.new("RGBA", (8, 8)).save("alpha.png")
    np.save("series.npy", WAVES[0])
    np.save("empty.npy", np.full((20, 20), np.nan))
    assert message in cli("denoise", arguments, fails=True)


def test_noise_model_conflicts_with_gain():
    with pytest.raises(InputError, match="omit gain"):
        denoise(WAVES, Noise(1), gain=2)


def test_stated_camera_model_is_used_and_printed(cli):
    tifffile.imwrite("in.tif", 100 + 2 * draw_counts(50))
    message = cli("denoise in.tif -o out.tif --gain 2 --offset 100 --noise 1.5", QUICK)
    assert "gain 2 counts per photon, offset 100, read noise 1.5 counts" in message
    assert compute_rmse(tifffile.imread("out.tif"), 100 + 100 * WAVES) < 7


@pytest.mark.parametrize("shape", [(2, 3, 20, 24), (2, 20, 24, 3)])
def test_error_map_has_the_axes_of_the_stack(cli, shape):
    stack = np.random.default_rng(0).normal(100, 9, shape).astype(np.uint8)
    tifffile.imwrite("in.tif", stack, photometric="rgb" if shape[-1] == 3 else "minisblack")
    cli("denoise in.tif -o out.tif --error-map map.tif", QUICK)
    error_map = tifffile.imread("map.tif")
    assert (error_map.shape, error_map.dtype) == (shape, np.float32)


def test_error_map_follows_the_noise_of_each_frame(cli):
    truth = 1000 + 100 * WAVES
    stack = np.random.default_rng(0).normal(truth, np.reshape([5, 7, 10], (3, 1, 1)))
    tifffile.imwrite("in.tif", stack, photometric="minisblack")
    cli("denoise in.tif -o out.tif --error-map map.npy", QUICK)
    for frame, error_map in zip(tifffile.imread("out.tif"), np.load("map.npy"), strict=True):
        assert 0.5 < compute_rmse(error_map) / compute_rmse(frame, truth) < 2


def test_gaps_are_filled_and_do_not_spread():
    rng = np.random.default_rng(0)
    truth = 1000 + 100 * WAVES
    noisy = rng.normal(truth, 10)
    gaps = rng.random(truth.shape) < 0.1
    gaps[20:32, 20:32] = True
    image = np.where(gaps, np.nan, noisy)
    image[25, 25] = np.inf
    x = denoise(image, 10, recipe=SMOOTH)
    complete_error = compute_rmse(denoise(noisy, 10, recipe=SMOOTH), truth)
    assert compute_rmse(x[~gaps], truth[~gaps]) < 1.25 * complete_error
    assert compute_rmse(x[gaps], truth[gaps]) < 2 * complete_error


def test_resampling_continues_thin_lines_across_strips():
    rng = np.random.default_rng(0)
    truth = np.broadcast_to(rng.integers(0, 255, (1, 30, 2), np.uint8), (300, 30, 2))
    invalid = rng.random(truth.shape) < 0.1
    assert np.array_equal(fill_by_resampling(np.where(invalid, 0, truth), invalid), truth)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_resampled_low_counts_are_unbiased_integers(dtype):
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.2, (150, 150, 1)).astype(dtype)
    invalid = rng.random(counts.shape) < 0.2
    filled = fill_by_resampling(counts, invalid)[invalid]
    assert not np.any(filled % 1) and filled.mean() == pytest.approx(0.2, rel=0.15)


def test_large_png_round_trips(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (850, 850, 3), np.uint8)
    path = tmp_path / "large.png"
    path.write_bytes(ArraySource([pixels]).encode(path, [pixels]))
    assert np.array_equal(read_source(path).frames[0], pixels)


def test_autocorrelation_of_row_stripes_is_horizontal():
    stripes = np.random.default_rng(0).normal(size=(400, 1, 1)).repeat(20, 1)
    assert compute_autocorrelation(stripes, 1) == pytest.approx(1)
    assert np.abs(compute_autocorrelation(stripes, 0)[1:]).max() < 0.15


def test_summary_and_report_name_each_channel_and_check(tmp_path):
    description = NoiseDescription(hypothesis=NoiseHypothesis.WHITE, rms_std=3)
    result = replace(
        autoprior.denoise(np.dstack([WAVES, WAVES.T]), 0.1, recipe=SMOOTH, full_output=True),
        noise=(Noise(3), Noise(4)),
        noise_descriptions=(description, replace(description, impulse_fraction=0.002)),
        checks=(Check("residual level", False, "It is <too> high."),),
        expected_error=None,
        error_note="a check failed",
    )
    lines = list(describe_result(result, "interpolation"))
    assert lines[1].startswith("Noise in channel 2: white, standard deviation 4, 0.2% hot")
    assert lines[-2] == "Check failed, residual level: It is <too> high."
    assert lines[-1] == "Expected error: unknown, because a check failed"
    frames = [result, replace(result, checks=())]
    assert list(describe_frames(frames)) == ["Check failed in 1 of 2 frames: residual level"]
    result.report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert all(text in html for text in ("0.2% hot", "&lt;too&gt;", "input minus output"))
