"""Tables of scikit-learn, xarray and pandas, against the real packages."""

import numpy as np
import pandas as pd
import xarray as xr
from samples import SMOOTHNESS_RECIPE, compute_rmse, make_image, make_series
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import autoprior
from autoprior.interop.sklearn import Imputer

X = make_series(120)[:, 0]
INCOMPLETE = np.where(np.arange(120)[:, None] % [7, 11] == 3, np.nan, np.stack([X, X[::-1]], 1))
TIMES = pd.date_range("2024-01-01", periods=120, freq="h")


def test_imputer_passes_estimator_checks():
    order_dependent_checks = (
        "check_methods_subset_invariance",
        "check_methods_sample_order_invariance",
    )
    expected = dict.fromkeys(order_dependent_checks, "rows are in time order")
    check_estimator(Imputer(prior="smoothness"), expected_failed_checks=expected, on_skip=None)


def test_imputer_completes_rows_in_pipeline():
    frame = pd.DataFrame(INCOMPLETE, TIMES, ["a", "b"])
    model = make_pipeline(Imputer(effort="quick"), Ridge(1e-6)).set_output(transform="pandas")
    assert model.fit(frame[:80], X[:80]).score(frame[80:], X[80:]) > 0.99
    filled = model[0].transform(frame[3:4])
    assert filled.index.equals(TIMES[3:4]) and np.allclose(filled, frame[:80].mean())


def test_xarray_objects_keep_labels_and_use_time_coordinate():
    array = xr.DataArray(INCOMPLETE.T, {"site": ["a", "b"], "time": TIMES}, attrs={"unit": "K"})
    shuffled = array.isel(time=np.random.default_rng(0).permutation(120))
    filled = autoprior.fill(shuffled, recipe=SMOOTHNESS_RECIPE)
    assert filled.copy(data=shuffled.values).identical(shuffled)
    assert np.array_equal(
        filled.sortby("time").T, autoprior.fill(INCOMPLETE, recipe=SMOOTHNESS_RECIPE)
    )
    dataset = array.to_dataset("site").assign(height=3)
    assert autoprior.fill(dataset, recipe=SMOOTHNESS_RECIPE).identical(
        filled.sortby("time").to_dataset("site").assign(height=3)
    )
    image = xr.DataArray(np.moveaxis(make_image(20, 24, 3), -1, 0), dims=("band", "y", "x"))
    repaired = autoprior.inpaint(image.where(image.x != 5), recipe=SMOOTHNESS_RECIPE)
    assert repaired.dims == image.dims and compute_rmse(repaired.values, image.values) < 0.05


def test_denoise_keeps_non_numeric_dataframe_columns():
    frame = pd.DataFrame(
        {"at": TIMES, "v": X + 0.05 * np.random.default_rng(0).normal(size=120), "note": "ok"}
    )
    denoised = autoprior.denoise(frame, 0.05, effort="quick")
    assert (
        denoised[["at", "note"]].equals(frame[["at", "note"]])
        and compute_rmse(denoised.v, X) < 0.03
    )
