"""Commands with several input files."""

import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import compute_rmse, make_blobs, make_series

from autoprior.cli import main

STORED = Path(__file__).with_name("stored")
SERIES_WITH_GAPS = np.where(np.arange(200) % 9 < 2, np.nan, make_series(200, kind="rough")[:, 0])
QUICK = {"effort": "quick", "prior": "smoothness,tv", "full_output": True}


def test_files_share_one_recipe_and_a_failure_stops_no_other(cli, monkeypatch, capsys):
    Path("in").mkdir()
    truths = make_blobs(3, 24)
    noisy = np.clip(truths + np.random.default_rng(0).normal(0, 8, truths.shape), 0, 255)
    for name, image in zip("acd", noisy, strict=True):
        Image.fromarray(np.uint8(image)).save(f"in/{name}.png")
    message = cli("denoise in -o out --effort quick --save-recipe r.json --report r.html")
    assert message.count("Validated") == 1 and Path("r.html").exists()
    assert compute_rmse([np.asarray(Image.open(f"out/{name}.png")) for name in "acd"], truths) < 5
    Path("in/b.png").write_text("junk")
    np.save("in/b2.npy", np.arange(30.0))  # It is read, but the recipe cannot fit a series.
    monkeypatch.setattr(
        sys, "argv", ["autoprior", "denoise", "in", "-o", "again", "--recipe", "r.json"]
    )
    with pytest.raises(SystemExit, match="2 of 5 files failed"):
        main()
    assert "b.png failed" in capsys.readouterr().err
    assert {p.name: p.read_bytes() for p in Path("again").iterdir()} == {
        p.name: p.read_bytes() for p in Path("out").iterdir()
    }
    assert "is an input" in cli("denoise in -o in", fails=True)
    assert "must be a directory" in cli("denoise in -o out.png", fails=True)
    assert "one input" in cli("fill in -o x --intervals i.csv", fails=True)


def test_tables_with_other_empty_columns_share_a_recipe(cli):
    table = np.stack(
        [SERIES_WITH_GAPS, np.roll(SERIES_WITH_GAPS, 3), np.roll(SERIES_WITH_GAPS, 5)], 1
    )
    np.save("a.npy", table * [1, np.nan, 1])
    np.save("b.npy", table)
    assert cli("fill a.npy b.npy -o out --effort quick").count("Validated") == 1
    assert np.isnan(np.load("out/a.npy")).any(0).tolist() == [False, True, False]


def test_examples_are_never_overwritten_and_sentinels_are_refused(cli):
    Path("clean").mkdir()
    np.save("in.npy", SERIES_WITH_GAPS)
    np.save("clean/a.npy", np.where(np.isnan(SERIES_WITH_GAPS), -200, SERIES_WITH_GAPS))
    assert "-200 looks" in cli("fill in.npy -o out.npy --prior tv --examples clean", fails=True)
    np.save("clean/a.npy", make_series(200))
    assert "a.npy" in cli("fill in.npy -o clean/a.npy --prior tv --examples clean", fails=True)
