"""The `inpaint`, `denoise` and `recover` commands on image files."""

from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image, ImageCms
from samples import SMOOTHNESS_RECIPE, compute_rmse, make_image, make_series

import autoprior
from autoprior.io import input_checks
from autoprior.io.images.formats import read_image_file

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RGB = np.uint8(255 * make_image(24, 33, 3))
HOLES = np.random.default_rng(0).random((24, 33)) < 0.1


@pytest.fixture
def inpaint(cli):
    SMOOTHNESS_RECIPE.save("lines.json")
    Image.fromarray(HOLES).save("mask.png")
    return partial(cli, "inpaint --mask mask.png --recipe lines.json")


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_png_keeps_mode_profile_and_known_pixels(inpaint, mode):
    image = Image.fromarray(np.dstack([RGB, RGB[::-1, :, 0]]))
    image = (
        image.convert("RGB").quantize(20)
        if mode == "P"
        else image.convert(mode.replace("I;16", "L"))
    )
    image = Image.fromarray(np.uint16(image) * 251) if mode == "I;16" else image
    image.save("in.png", icc_profile=PROFILE)
    assert f"marks {HOLES.mean():.1%}" in inpaint("in.png -o out.PNG")
    with Image.open("out.PNG") as out:
        assert (out.mode, out.info["icc_profile"]) == (mode, PROFILE)
        assert np.array_equal(np.asarray(out)[~HOLES], np.asarray(image)[~HOLES])
        if mode.endswith("A"):
            assert out.getchannel("A").tobytes() == image.getchannel("A").tobytes()


def test_16_bit_color_keeps_low_bytes(inpaint):
    pixels = np.uint16(RGB) * 251 + 7
    tifffile.imwrite("in.tif", pixels, iccprofile=PROFILE, byteorder=">", planarconfig="contig")
    inpaint("in.tif -o first.png")
    inpaint("first.png -o second.png")
    assert np.array_equal(imagecodecs.imread("second.png")[~HOLES], pixels[~HOLES])
    assert read_image_file(Path("second.png")).rasters[0].icc_profile == PROFILE


def test_jpeg_orientation_is_applied_before_the_mask(inpaint):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save("in.jpg", exif=exif, quality=100, subsampling=0)
    inpaint("in.jpg -o out.jpg")
    assert compute_rmse(read_image_file(Path("out.jpg")).rasters[0].pixels[~HOLES], RGB[~HOLES]) < 5


def test_planar_tiff_and_hyperstack_keep_their_axes(inpaint):
    tifffile.imwrite(
        "planes.tif", np.moveaxis(RGB, -1, 0), photometric="rgb", planarconfig="separate"
    )
    inpaint("planes.tif -o out.tif")
    assert np.array_equal(tifffile.imread("out.tif")[:, ~HOLES].T, RGB[~HOLES])
    stack = np.float32([[RGB[..., c] + t for c in range(2)] for t in range(3)])
    tifffile.imwrite(
        "stack.tif", stack, imagej=True, resolution=(2, 2), metadata={"axes": "TCYX", "unit": "um"}
    )
    inpaint("stack.tif -o out.tif")
    with tifffile.TiffFile("out.tif") as out:
        assert (out.series[0].axes, out.imagej_metadata["unit"], out.pages[0].resolution) == (
            "TCYX",
            "um",
            (2, 2),
        )
        assert np.array_equal(out.asarray()[..., ~HOLES], stack[..., ~HOLES])


def test_mask_threshold_is_half_the_maximum(inpaint):
    Image.fromarray(RGB).save("in.png")
    red = np.dstack([255 * HOLES, 0 * HOLES, 0 * HOLES])
    antialiased = np.where(HOLES, 200, 90)
    painted = np.dstack([np.full((24, 33, 3), 255), 255 * HOLES])
    results = set()
    for mask in (HOLES, 255 * HOLES, red, antialiased, painted):
        Image.fromarray(np.uint8(mask)).save("mask.png")
        inpaint("in.png -o out.png")
        results.add(Path("out.png").read_bytes())
    assert len(results) == 1


def test_error_map_and_intervals_cover_recovered_samples(cli):
    np.save("image.npy", np.where(HOLES[..., None], np.nan, RGB))
    assert "plain interpolation" in cli(
        "inpaint image.npy -o out.npy --error-map map.tif --effort quick"
    )
    assert np.array_equal(tifffile.imread("map.tif").all(-1), HOLES)
    frame = pd.DataFrame({"=cmd()": make_series(400, kind="rough")[:, 0], "b": 1})
    frame.iloc[::7, 0] = np.nan
    frame.to_csv("in.csv", index=False)
    cli("fill in.csv -o out.csv --intervals bands.csv --effort quick")
    bands, filled = pd.read_csv("bands.csv"), pd.read_csv("out.csv").iloc[::7, 0]
    assert list(bands) == ["line", "'=cmd()_filled", "'=cmd()_low", "'=cmd()_high"]
    assert np.array_equal(bands.iloc[:, 1], frame.iloc[:, 0].isna())
    assert filled.between(bands.iloc[::7, 2], bands.iloc[::7, 3]).all()


def test_recover_accepts_blur_upscale_and_matrix(cli):
    truth = RGB[..., 0]
    options = "--effort quick -o out.npy"
    blurred = autoprior.degrade(truth, "blur:1").y[..., 0]
    np.save("y.npy", blurred)
    cli("recover y.npy --blur 1", options)
    assert compute_rmse(np.load("out.npy"), truth) < 0.6 * compute_rmse(blurred, truth)
    Image.fromarray(np.dstack([RGB, truth])).save("small.png")
    cli("recover small.png --upscale 2 --effort quick -o large.png")
    assert imagecodecs.imread("large.png").shape == (48, 66, 4)
    matrix = np.random.default_rng(0).normal(size=(500, truth.size))
    np.save("a.npy", matrix)
    np.save("y.npy", matrix @ truth.ravel())
    cli("recover y.npy --matrix a.npy --shape 24,33", options)
    assert compute_rmse(np.load("out.npy"), truth) < 0.3 * truth.std()


def test_reference_gives_metrics(inpaint, cli):
    Image.fromarray(RGB).save("in.png")
    messages = inpaint("in.png -o out.png --reference in.png")
    out = imagecodecs.imread("out.png")
    assert f"PSNR {20 * np.log10(RGB.max() / compute_rmse(out, RGB)):.4g}, SSIM 0.9" in messages
    Image.fromarray(RGB[1:]).save("other.png")
    assert "reference has shape" in inpaint("in.png -o x.png --reference other.png", fails=True)
    np.save("true.npy", [0.0, 1, 4, 3])
    np.save("gaps.npy", [0, 1, np.nan, 3])
    assert "PSNR 12.04" in cli("fill gaps.npy -o out.npy --reference true.npy")


def test_noise_option_is_in_sample_units(cli):
    truth = 1000 + 20_000 * make_image(48, 48)[..., 0]
    tifffile.imwrite(
        "in.tif",
        np.uint16([truth + np.random.default_rng(s).normal(0, 300, truth.shape) for s in (0, 1)]),
    )
    assert "deviation 300" in cli(
        "denoise in.tif -o out.tif --noise 300 --effort quick --prior patches"
    )
    assert (
        tifffile.imread("out.tif").dtype == "uint16"
        and compute_rmse(tifffile.imread("out.tif") - truth) < 270
    )


def test_oversized_input_is_refused(cli, monkeypatch):
    monkeypatch.setattr(input_checks, "MAX_VALUES", 100)
    Image.fromarray(RGB).save("in.png")
    assert "limit is 100" in cli("denoise in.png -o out.png", fails=True)


def write_elevation(name, nodata_value):
    """Write a noisy slope whose corner is nodata, and return the slope and that corner."""
    rows, columns = np.mgrid[:40, :40]
    truth = np.float32(500 + 2 * rows + columns)
    is_nodata = rows + columns < 20
    noisy = truth + np.random.default_rng(0).normal(0, 1, truth.shape).astype(np.float32)
    tags = [(42113, "s", 0, str(nodata_value))]
    tifffile.imwrite(name, np.where(is_nodata, nodata_value, noisy), extratags=tags)
    return truth, is_nodata


@pytest.mark.parametrize("nodata_value", [-9999, np.nan])
@pytest.mark.parametrize(
    ("command", "scale"), [("denoise", 1), ("recover --blur 0.5", 1), ("recover --upscale 2", 2)]
)
def test_nodata_is_kept_and_does_not_spread(cli, command, scale, nodata_value):
    truth, is_nodata = write_elevation("in.tif", nodata_value)
    SMOOTHNESS_RECIPE.save("lines.json")
    cli(command, "in.tif -o out.tif --noise 1 --recipe lines.json")
    output = tifffile.imread("out.tif").reshape(40, scale, 40, scale).mean((1, 3))
    np.testing.assert_array_equal(output[is_nodata], nodata_value)
    assert np.abs(output - truth)[~is_nodata].max() < 8


def test_inpaint_repairs_nodata_and_examples_refuse_it(cli):
    truth, is_nodata = write_elevation("in.tif", -9999)
    SMOOTHNESS_RECIPE.save("lines.json")
    assert "210 nodata values" in cli("inpaint in.tif -o out.tif --recipe lines.json")
    output = tifffile.imread("out.tif")
    assert np.abs(output - truth).max() < 40
    assert np.array_equal(output[~is_nodata], tifffile.imread("in.tif")[~is_nodata])
    assert "210 nodata values" in cli("tune in.tif --task noise:0.1 -o r.json", fails=True)


def test_stack_may_have_frames_without_holes(cli):
    stack = np.ones((3, 8, 8), np.float32)
    stack[0, 3, 3] = np.nan
    tifffile.imwrite("in.tif", stack, photometric="minisblack")
    SMOOTHNESS_RECIPE.save("lines.json")
    cli("inpaint in.tif -o out.tif --recipe lines.json")
    assert np.allclose(tifffile.imread("out.tif"), 1)
    assert "nothing to repair" in cli("inpaint out.tif -o again.tif", fails=True)


def test_hidden_color_does_not_bleed_into_holes(inpaint):
    rgba = np.full((24, 33, 4), 255, np.uint8)
    rgba[..., :3] = 100
    rgba[:, :10] = (255, 0, 255, 0)
    Image.fromarray(rgba).save("in.png")
    inpaint("in.png -o out.png")
    output = imagecodecs.imread("out.png")
    assert np.array_equal(output[:, 10:], rgba[:, 10:])
    assert np.array_equal(output[~HOLES], rgba[~HOLES])


def test_mask_directory_matches_file_name_before_stem(cli):
    for directory in ("images", "masks"):
        Path(directory).mkdir()
    for name, holes in {"a.png": HOLES, "a.tif": HOLES[::-1], "b.png": HOLES[:, ::-1]}.items():
        Image.fromarray(np.uint8(np.where(holes, 0, 100))).save(f"images/{name}")
        Image.fromarray(holes).save(f"masks/{name.replace('b.png', 'b.bmp')}")
    SMOOTHNESS_RECIPE.save("lines.json")
    cli("inpaint images --mask masks -o output --recipe lines.json")
    assert [np.unique(imagecodecs.imread(p)).tolist() for p in Path("output").iterdir()] == 3 * [
        [100]
    ]
    Image.fromarray(RGB).save("a.bmp")
    assert "several masks" in cli("inpaint a.bmp --mask masks -o out.bmp", fails=True)


def test_gps_position_is_reported_for_every_run(inpaint):
    exif = Image.Exif()
    exif[0x8825] = {1: "N"}
    Path("photos").mkdir()
    Image.fromarray(RGB).save("photos/a.jpg", exif=exif)
    Image.fromarray(RGB).save("photos/b.jpg")
    assert "Copied to out.jpg: GPS position" in inpaint("photos/a.jpg -o out.jpg")
    assert "GPS position" in inpaint("photos -o output")
