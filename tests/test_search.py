from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoprior import degrade
from autoprior.priors.networks.deep_decoder import PAPER_SPACE, DeepDecoder
from autoprior.search import Axis, Plan, Space, compute_rungs, fine_tune, run_successive_halving


@dataclass(frozen=True)
class Point:
    size: int = 64
    rate: float = 0.01
    kind: str = "a"


SPACE = Space(
    size=Axis((16, 32, 64, 128), 1),
    rate=Axis((0.005, 0.007, 0.01, 0.025), 5e-4, 5e-4),
    kind=Axis(("a", "b", "c")),
)


def build_recording_evaluator(score):
    calls = []

    def evaluate(candidates, steps):
        calls.append((list(candidates), steps))
        return [score(candidate) for candidate in candidates]

    return evaluate, calls


def test_paper_schedule_has_published_sizes_and_no_empty_rung():
    plan = DeepDecoder.build_paper_plan(degrade(np.ones(9), "noise:1"), 0)
    evaluate, calls = build_recording_evaluator(lambda prior: prior.channels)
    assert run_successive_halving(plan.candidates, evaluate, plan.rungs, plan.eta).channels == 512
    assert PAPER_SPACE.size == 54_000 and len(set(plan.candidates)) == 5400
    assert [len(candidates) for candidates, _ in calls] == [5400, 1800, 600, 200, 66, 22, 7, 2, 1]
    assert [steps for _, steps in calls] == [1, 1, 2, 8, 25, 75, 227, 682, 2048]


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.integers(1, 5), st.integers(2, 4))
def test_halving_returns_best_candidate(scores, rungs, eta):
    assert run_successive_halving(
        scores, lambda given, _: given, compute_rungs(100, rungs, eta), eta
    ) == max(scores)


def test_fine_tuning_halves_increments_down_to_resolution():
    evaluate, calls = build_recording_evaluator(lambda p: p.size + p.rate + (p.kind == "c"))
    best = fine_tune(Point(), SPACE, evaluate, 50)
    # Half of 64 - 32, then 8, 4, 2 and 1; and half of 0.01 - 0.007, then half of that.
    assert best == Point(64 + 31, pytest.approx(0.01 + 0.0015 + 0.00075), "c")
    assert [point.size for point in calls[0][0]] == [64, 48, 80]
    assert len(calls) == 5 + 2 + 1 and {steps for _, steps in calls} == {50}


@given(st.integers(33, 95))
def test_fine_tuning_finds_peak_between_listed_values(peak):
    evaluate, _ = build_recording_evaluator(lambda point: -abs(point.size - peak))
    assert fine_tune(Point(), SPACE, evaluate, 1) == Point(peak)


@pytest.mark.parametrize(("direction", "expected"), [(1, 80), (-1, 55)])
def test_fine_tuning_stays_within_axis_limits(direction, expected):
    evaluate, calls = build_recording_evaluator(lambda point: direction * point.size)
    space = Space(size=Axis((32, 64), resolution=1, lowest=55, highest=80))
    assert fine_tune(Point(), space, evaluate, 1).size == expected
    assert all(55 <= point.size <= 80 for points, _ in calls for point in points)


def test_plan_stops_doubling_steps_below_min_gain():
    step_counts = []

    def evaluate(candidates, steps):
        step_counts.append(steps)
        return [min(steps, 40)] * len(candidates)

    Plan([Point()], rungs=(10,), max_steps=1000, min_gain=1).run(evaluate)
    assert sorted(set(step_counts)) == [10, 20, 40, 80]


def test_plan_runs_best_candidate_for_max_steps():
    evaluate, calls = build_recording_evaluator(lambda point: point.size)
    best = Plan(SPACE.grid(Point()), (5, 15), space=SPACE, rounds=1, max_steps=99).run(evaluate)
    assert best.size == 160 and calls[-1] == ([best], 99)


def test_samples_are_seeded_and_distinct():
    drawn = SPACE.sample(Point(), 20, seed=1)
    assert drawn == SPACE.sample(Point(), 20, seed=1) != SPACE.sample(Point(), 20, seed=2)
    assert len(set(drawn)) == 20
