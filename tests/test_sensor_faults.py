"""Spikes and stuck runs are found, reported and left out of the fit; real events are not."""

import numpy as np
import pytest
from column_samples import build_imputation, impute_table, make_solar_power
from samples import SMOOTHNESS_RECIPE

STEPS = np.arange(720)
NOISE = np.random.default_rng(0).normal(0, 0.05, 720)
LEVEL = (20 + 4 * np.sin(2 * np.pi * STEPS / 48) + NOISE).round(2)
SOLAR = make_solar_power(720)


def overwrite_rows(values, rows, replacement):
    changed = values.copy()
    changed[rows] = replacement
    return changed


def find_faults(values):
    return {fault.kind: fault.rows.tolist() for fault in build_imputation(values).faults}


@pytest.mark.parametrize(
    ("values", "rows", "replacement"),
    [
        pytest.param(LEVEL, [300], 45, id="single"),
        pytest.param(LEVEL, [100, 101, 333], 0, id="dropouts"),
        pytest.param(LEVEL, [0, 719], 85, id="ends"),
        pytest.param(1e-6 * LEVEL, [300], 45e-6, id="small-units"),
        pytest.param(SOLAR, [300], 65535, id="zero-inflated"),
        pytest.param(SOLAR, [312], -400, id="below-floor"),
        pytest.param(SOLAR, [300], 2500, id="above-capacity"),
        pytest.param(9000 + SOLAR.cumsum(), [300], 0, id="meter"),
        pytest.param((STEPS * 7.0) % 360, [300], 9999, id="angle"),
    ],
)
def test_spikes_are_detected(values, rows, replacement):
    assert find_faults(overwrite_rows(values, rows, replacement)) == {"spike": rows}


@pytest.mark.parametrize(("start", "stop"), [(200, 215), (200, 249), (690, 720)])
def test_stuck_run_is_detected_after_its_first_sample(start, stop):
    values = overwrite_rows(LEVEL, slice(start, stop), LEVEL[start])
    assert find_faults(values) == {"stuck": list(range(start + 1, stop))}


REAL_EVENTS = {
    "narrow-peak": LEVEL + 40 * np.exp(-0.5 * (STEPS - 300) ** 2),
    "flood": LEVEL + 900 * np.exp(-np.abs(STEPS - 300) / 2) * (STEPS >= 300),
    "step": LEVEL + 30 * (STEPS >= 300),
    "step-at-end": LEVEL + 30 * (STEPS >= 717),
    "scheduled-job": LEVEL + 30 * (STEPS % 96 == 8),
    "rain-burst": overwrite_rows(np.where(NOISE > 0.06, 40 * NOISE, 0).round(1), 300, 22),
    "zero-nights": SOLAR,
    "saturation": np.minimum(LEVEL, 21.37),
    "set-point": overwrite_rows(LEVEL, slice(202, 260), 19),
    "repeated-set-point": np.where(STEPS % 240 < 30, 18.37, LEVEL),
    "shutdown": overwrite_rows(LEVEL, slice(200, 260), 0),
    "quantized": np.rint(20 + 4 * np.sin(STEPS / 60)),
    "heavy-tails": np.random.default_rng(0).standard_t(4, 720),
}


@pytest.mark.parametrize("name", REAL_EVENTS)
def test_real_event_is_no_fault(name):
    assert find_faults(REAL_EVENTS[name]) == {}


@pytest.mark.parametrize(("rows", "replacement"), [(slice(300, 301), 45), (slice(285, 301), None)])
def test_fault_is_treated_as_missing_and_kept_unless_replaced(rows, replacement):
    clean = overwrite_rows(LEVEL, slice(301, 305), np.nan)
    faulty = overwrite_rows(clean, rows, replacement or LEVEL[rows.start - 1])
    expected = impute_table(overwrite_rows(clean, rows, np.nan), SMOOTHNESS_RECIPE).x
    kept = impute_table(faulty, SMOOTHNESS_RECIPE).x
    np.testing.assert_allclose(kept[301:305], expected[301:305])
    np.testing.assert_array_equal(kept[rows, 0], faulty[rows])
    np.testing.assert_allclose(
        impute_table(faulty, SMOOTHNESS_RECIPE, replace_outliers=True).x, expected
    )


def test_spike_is_replaced_in_table_without_gaps():
    x = impute_table(overwrite_rows(LEVEL, 300, 45), SMOOTHNESS_RECIPE, replace_outliers=True).x
    assert x[300, 0] == pytest.approx((LEVEL[299] + LEVEL[301]) / 2, abs=1e-3)


def test_gap_in_frozen_record_matches_its_rows_unless_they_are_replaced():
    table = np.column_stack([np.roll(LEVEL, shift) + shift for shift in (1, 5, 9, 14)])
    table[201:230] = table[200]
    table[[210, 230], 0] = np.nan
    kept = impute_table(table, SMOOTHNESS_RECIPE).x
    replaced = impute_table(table, SMOOTHNESS_RECIPE, replace_outliers=True).x
    assert kept[210, 0] == table[200, 0] != replaced[210, 0]
    assert kept[230, 0] == replaced[230, 0]


def test_summary_has_count_and_first_times_of_unsorted_rows():
    values = overwrite_rows(LEVEL, [24, 100, 333, 500], 45)[::-1]
    timestamps = np.datetime64("2024-03-01T00") + STEPS[::-1]
    imputation = build_imputation(values, times=STEPS[::-1] * 1.0, timestamps=timestamps)
    assert list(imputation.describe_columns())[1:] == [
        "  a: 4 spike values, first at 2024-03-02 00:00, 2024-03-05 04:00, 2024-03-14 21:00"
    ]
