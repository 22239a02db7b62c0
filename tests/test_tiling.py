"""Tile geometry and blending."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import make_image

import autoprior
from autoprior import Member, Problem, Recipe, degrade, solve
from autoprior.operators import Downsample, Mask
from autoprior.preprocessing import tiling as tiles
from autoprior.preprocessing.tiling import Tiling
from autoprior.priors.smoothness import Smoothness


@given(st.integers(1, 1500), st.integers(1, 700), st.integers(1, 5))
def test_tiles_cover_signal_and_align_with_stride(height, width, factor):
    operator = Downsample((height, width), factor)
    problem = Problem(operator, np.zeros(operator.output_shape, np.float32))
    tiling = Tiling.from_problem(problem)
    total_weight = np.zeros((height, width, 1))
    for window in tiling.windows:
        total_weight[window] += tiling.compute_weights(window)
        assert max(problem.crop(window).shape) <= tiles.MAX_TILE_SIZE[2] + 2 * factor
        assert not any(span.start % factor for span in window)
    assert total_weight.min() > 0.2


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setitem(tiles.MAX_TILE_SIZE, 2, 64)
    monkeypatch.setitem(tiles.OVERLAP, 2, 16)
    monkeypatch.setitem(tiles.MAX_TILE_SIZE, 1, 256)
    monkeypatch.setitem(tiles.OVERLAP, 1, 32)


@pytest.mark.parametrize("task", ["random:0.5", "noise:0.1", "blur:1", "downsample:3"])
def test_tiled_estimate_matches_untiled(task, request):
    # Each tile is normalized by its own std, so the image is periodic to make those equal.
    truth = np.tile(make_image(16, 16), (10, 9, 1))[:150, :130]
    problem = degrade(truth, task, noise=0.02 * (task == "blur:1"))
    recipe = Recipe((Member(Smoothness(2)),))
    untiled = solve(problem, recipe).x
    request.getfixturevalue("small_tiles")
    assert len(Tiling.from_problem(problem).windows) > 3
    assert np.abs(solve(problem, recipe).x - untiled).max() < 0.01


def test_inpainting_skips_complete_tiles():
    known = np.ones((2000, 2000), bool)
    known[1000:1005, 100:105] = False
    assert len(Tiling.from_problem(Problem(Mask(known), known)).windows) == 1


def test_gap_longer_than_tile_is_interpolated(small_tiles):
    line = np.linspace(0, 1, 3000)
    gapped = np.where((line > 0.2) & (line < 0.8), np.nan, line)
    assert np.abs(autoprior.fill(gapped, effort="quick") - line).max() < 0.02


def test_volume_tiles_blend_to_original():
    volume = np.random.default_rng(0).random((70, 20, 130, 1))
    operator = Downsample(volume.shape[:-1], 2)
    problem = Problem(operator, operator.forward(volume))
    tiling = Tiling.from_problem(problem)
    assert len(tiling.windows) == 6
    for window in tiling.windows:
        tile = problem.crop(window)
        np.testing.assert_allclose(tile.operator.forward(volume[window]), tile.y)
    blended = np.zeros_like(volume)
    assert tiling.join(([volume[window]] for window in tiling.windows), blended).all()
    np.testing.assert_allclose(blended, volume, atol=1e-6)
