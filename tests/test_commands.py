from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import compute_rmse, make_image, make_series

import autoprior
from autoprior.io.measurements import read_measurements

COLOUR = np.uint8(255 * make_image(24, 33, 3))


def test_help_loads_no_numerical_library(python):
    code = (
        "import sys, autoprior.cli; print(sorted({'numpy', 'torch', 'numba'} & set(sys.modules)))"
    )
    assert python(code).stdout == "[]\n"


def test_demo_needs_no_input_files(cli):
    assert cli("demo --effort quick").count("True error") == 2
    assert pd.read_csv("autoprior-demo/filled.csv").notna().all().all()


@pytest.mark.parametrize(
    "task",
    [
        "random:0.5",
        "block:0.2",
        "compress:100",
        "noise:0.05",
        "poisson:200",
        "blur:2",
        "downsample:2",
    ],
)
def test_degrade_tune_and_recover_work_together(cli, task):
    truth = make_series(300)[:, 0]
    np.save("clean.npy", truth)
    cli("degrade clean.npy -o y.npz --seed 4 --task", task)
    assert np.array_equal(
        read_measurements(Path("y.npz"))[0].y, autoprior.degrade(truth, task, seed=4).y
    )
    cli("tune clean.npy -o recipe.json --prior gaussian-process --task", task)
    cli("recover y.npz -o out.npy --recipe recipe.json --save-recipe again.json")
    assert (
        np.load("out.npy").shape == truth.shape and compute_rmse(np.load("out.npy"), truth) < 0.04
    )
    assert Path("again.json").read_text() == Path("recipe.json").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fill absent.csv -o out.csv", "absent.csv: No such file"),
        ("fill x.npy -o x.npy", "is an input"),
        ("fill x.npy -o link.npy", "is an input"),
        ("fill x.npy -o out.npy --report r.html --save-recipe r.html", "same path"),
        ("fill x.npy -o nowhere/out.npy", "cannot write"),
        ("fill x.npy -o out.doc", "must end in"),
        ("fill x.npy -o out.npy --recipe x.npy", "not a usable recipe"),
        ("fill pickled.npy -o out.npy", "cannot be read"),
        ("fill in.png -o out.npy", "holds an image"),
        ("denoise cut.png -o out.png", "cut.png cannot be read"),
        ("denoise cut.tif -o out.tif", "cut.tif cannot be read"),
        ("denoise float.npy -o out.png", "cannot hold float64"),
        ("denoise in.png -o out.png --noise -1", "noise std"),
        ("inpaint in.png -o out.png", "nothing to repair"),
        ("recover x.npy -o out.npy", "--blur"),
        ("recover other.npz -o out.npy", "did not write it"),
        ("recover x.npy -o out.npy --matrix float.npy", "NaN|shape"),
        ("recover in.png -o out.png --upscale 9999", "limit"),
        ("degrade in.png -o y.npz --task mud:1", "unknown task"),
        ("tune in.png x.npy -o r.json --task noise:1", "all be series or all images"),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(cli, command, message):
    np.save("x.npy", [1, np.nan, 3])
    np.save("float.npy", np.ones((20, 20)))
    np.save("pickled.npy", np.array([{}]), allow_pickle=True)
    np.savez("other.npz", y=[1])
    Path("link.npy").symlink_to("x.npy")
    Image.fromarray(COLOUR).save("in.png")
    for name in ("cut.png", "cut.tif"):
        Image.fromarray(COLOUR).save(name)
        Path(name).write_bytes(Path(name).read_bytes()[:300])
    message = cli(command, fails=True)
    assert any(part in message for part in message.split("|"))
