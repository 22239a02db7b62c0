"""HTML reports and Matplotlib figures."""

import base64
import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from PIL import Image
from playwright.sync_api import sync_playwright
from samples import SMOOTHNESS_RECIPE, make_image, make_series

import autoprior
from autoprior import Result
from autoprior.reporting.images import compute_error_image
from autoprior.reporting.results import build_result_page
from autoprior.reporting.scene import Scene

MARKUP_NAME = "<img src=x onerror=alert(1)> $\\frac{$ 温度"


def decode_image(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def render_figure(result):
    figure = result.plot()
    figure.canvas.draw()
    pixels = np.array(figure.canvas.buffer_rgba())
    pyplot.close(figure)
    return pixels


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_report_loads_offline_and_escapes_names(cli):
    table = pd.DataFrame({MARKUP_NAME: make_series(500, kind="rough")[:, 0]})
    is_missing = np.random.default_rng(0).random(table.shape) < 0.2
    table.mask(is_missing).assign(n=1).to_csv("<b>.csv", index=False)
    cli("fill <b>.csv -o out.csv --effort quick --prior smoothness --report table.html")
    Image.fromarray(np.uint8(255 * make_image(40, 60, 3))).save("in.png")
    Image.fromarray(np.eye(40, 60) > 0).save("mask.png")
    cli("inpaint in.png --mask mask.png -o out.png --prior smoothness --report image.html")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 360, "height": 700})
        events = []
        urls = []
        for event_name in ("dialog", "pageerror", "console"):
            page.on(event_name, lambda event: events.append(event))
        page.on("request", lambda request: urls.append(request.url))
        for name in ("table", "image"):
            page.goto(Path(f"{name}.html").resolve().as_uri())
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            text = page.inner_text("body")
            assert "Gain over interpolation" in text
            assert f"--report {name}.html" in text
            if name == "table":
                assert MARKUP_NAME in text
                assert page.inner_text("h1") == "<b>.csv"
        page.locator("input").fill("20")
        clip = page.locator("[alt=After]").evaluate("image => getComputedStyle(image).clipPath")
        assert "20%" in clip
        assert not events
        assert all(url.endswith(".html") for url in urls)


@pytest.mark.parametrize(
    "shape", [(1_000_000, 2), (3000, 50), (1500, 2000, 3), (1, 1, 1), (1, 1), (3, 8, 9, 1)]
)
def test_report_size_is_bounded(tmp_path, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    Result(x, SMOOTHNESS_RECIPE, scene=Scene(x, x, x > 0.2, x, x)).report(tmp_path / "page.html")
    assert 1e3 < (tmp_path / "page.html").stat().st_size < 5e6


@pytest.mark.parametrize("has_error_map", [False, True])
def test_report_and_plot_are_independent_of_masked_pixels(monkeypatch, has_error_map):
    monkeypatch.setitem(pyplot.rcParams, "svg.hashsalt", "fixed")  # SVG ids are otherwise random.
    estimate = np.broadcast_to(np.linspace(0, 1, 520)[:, None], (60, 520, 3))
    known = np.ones(estimate.shape, bool)
    known[20:40, 100:160] = False
    error_map = np.where(known, 0, 0.1) if has_error_map else None
    pages = []
    figures = []
    for seed in range(2):
        original = np.where(known, estimate, np.random.default_rng(seed).random(estimate.shape))
        scene = Scene(estimate, original, known, error_map, truth=original)
        result = Result(estimate, SMOOTHNESS_RECIPE, scene=scene)
        pages.append(build_result_page(result))
        figures.append(render_figure(result))
    cards = pages[0].sections[0].cards
    assert cards[-1].caption == "zoom"
    assert np.all(decode_image(cards[0].before_url)[20:40, 100:160] == (255, 0, 200))
    assert pages[0].render_html() == pages[1].render_html()
    assert np.array_equal(*figures)


def test_inpainting_scene_holds_no_masked_pixels():
    image = make_image(24, 24, 3)
    mask = np.zeros((24, 24), bool)
    mask[8:14, 8:14] = True
    scenes = [
        autoprior.inpaint(
            np.where(mask[..., None], hidden_value, image),
            mask,
            recipe=SMOOTHNESS_RECIPE,
            full_output=True,
        ).scene
        for hidden_value in (0.0, 1.0)
    ]
    assert np.array_equal(scenes[0].before, scenes[1].before)
    assert np.array_equal(scenes[0].after, scenes[1].after)


def test_true_error_is_shown_without_a_mask_or_for_a_simulated_one():
    truth = make_image(8, 8)
    scene = Scene(truth + 0.25, truth, truth=truth)
    simulated = replace(scene, known=truth > 0.5, is_simulated=True)
    for error_image in map(compute_error_image, (scene, simulated)):
        assert error_image.title == "True error"
        assert np.allclose(error_image.values, 0.25)


def test_table_result_plots_imputed_values_and_renders_a_fragment():
    result = autoprior.fill(pd.DataFrame({"$x^$": [1, 2, np.nan, 4.0]}), full_output=True)
    figure = result.plot()
    figure.canvas.draw()
    lines = {line.get_label(): line.get_ydata() for line in figure.axes[0].lines}
    assert np.allclose(lines["Imputed"], [np.nan, 2, 3, 4], equal_nan=True)
    fragment = result._repr_html_()
    assert "$x^$" in fragment
    assert "<html" not in fragment
    pyplot.close(figure)


def test_image_result_plots_input_estimate_and_difference():
    figure = autoprior.solve(
        autoprior.degrade(make_image(20, 20), "downsample:2"), SMOOTHNESS_RECIPE
    ).plot()
    assert [axes.get_title() for axes in figure.axes[:3]] == ["Measured", "Recovered", "Difference"]
    pyplot.close(figure)
