"""`tune` on three rough signals, compared with random search, Optuna and the paper's schedule.

The baselines search the same space with the same evaluator, one candidate per core at a time.
"""

import itertools
import json
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import optuna
from common import compute_psnr, load_or_measure, time_command
from joblib import Parallel, delayed
from paper_schedule import TASK, draw_examples, get_paper_schedule_result

import autoprior
from autoprior.priors.networks import DeepDecoder
from autoprior.runtime.context import Runtime
from autoprior.runtime.settings import Settings
from autoprior.selection.evaluator import Evaluator
from autoprior.selection.example_criterion import build_example_criterion
from autoprior.selection.search_plans import build_search_plans

CORE_COUNT = 2
SEED_COUNT = 3
TEST_SEEDS = range(1000, 1020)
HYPERBAND_RUNGS = (50, 150, 450, 1350)
RANDOM_SEARCH_STEPS = 450


def build_default_plan(problem):
    """Return the plan that `tune` runs for the Deep Decoder."""
    (plan,) = build_search_plans("deep-decoder", problem, "normal", on_examples=True)
    return plan


def run_default_search(evaluate, problem, seed, deadline):
    """Run the search of `tune` to its end."""
    build_default_plan(problem).run(evaluate)


def run_random_search(evaluate, problem, seed, deadline):
    """Evaluate random candidates until `deadline`."""
    base = DeepDecoder.build_base_candidate(problem)
    candidates = iter(DeepDecoder.space(problem).sample(base, 1000, seed))
    while not deadline.is_expired():
        evaluate(list(itertools.islice(candidates, CORE_COUNT)), RANDOM_SEARCH_STEPS)


def _suggest_candidate(trial, problem):
    settings = {
        name: axis.values[trial.suggest_int(name, 0, len(axis.values) - 1)]
        for name, axis in DeepDecoder.space(problem).items()
    }
    return replace(DeepDecoder.build_base_candidate(problem), **settings)


def run_tpe_hyperband(evaluate, problem, seed, deadline):
    """Run Optuna's TPE sampler with its Hyperband pruner until `deadline`."""
    study = optuna.create_study(
        study_name="tune",
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True),
        pruner=optuna.pruners.HyperbandPruner(HYPERBAND_RUNGS[0], HYPERBAND_RUNGS[-1], 3),
    )
    while not deadline.is_expired():
        candidates = {}
        for _ in range(CORE_COUNT):
            trial = study.ask()
            candidates[trial] = _suggest_candidate(trial, problem)
        for steps in HYPERBAND_RUNGS:
            scores = evaluate(list(candidates.values()), steps) if candidates else []
            for trial, score in zip(list(candidates), scores, strict=True):
                trial.report(score, steps)
                if steps == HYPERBAND_RUNGS[-1]:
                    study.tell(trial, score)
                elif trial.should_prune():
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    del candidates[trial]


BASELINES = {"random_search": run_random_search, "tpe_hyperband": run_tpe_hyperband}


def measure_trajectory(run_search, seed, time_limit=None):
    """Return [elapsed seconds, best mean PSNR on the examples] after each batch of candidates."""
    criterion = build_example_criterion(draw_examples(seed), TASK, seed=seed)
    problem = criterion.cases[0].problem
    start = time.time()
    runtime = Runtime(Settings(seed=seed, time_limit=time_limit))
    evaluator = Evaluator(build_default_plan(problem), criterion, runtime)
    points = []

    def evaluate_and_record(candidates, steps):
        scores = evaluator.evaluate_candidates(candidates, steps)
        points.append([time.time() - start, max(trial.score for trial in evaluator.trials)])
        return scores

    runtime.deadline.start_stage(1)
    with runtime.activate():
        run_search(evaluate_and_record, problem, seed, runtime.deadline)
    return points


def _score_test_signal(recipe_path, seed):
    truth = autoprior.gaussian_process("rough", seed=seed)
    problem = autoprior.degrade(truth, TASK, seed=seed)
    return compute_psnr(autoprior.solve(problem, recipe_path, jobs=1).x, truth)


def score_recipe(recipe_path):
    """Return the recipe's PSNR on each test signal."""
    calls = (delayed(_score_test_signal)(recipe_path, seed) for seed in TEST_SEEDS)
    return Parallel(CORE_COUNT)(calls)


def measure_command(directory):
    """Return the seconds of `autoprior tune`, and the test PSNRs of its recipe."""
    paths = []
    for index, example in enumerate(draw_examples()):
        paths.append(directory / f"{index}.npy")
        np.save(paths[-1], example)
    recipe_path = directory / "recipe.json"
    options = ["--task", TASK, "--prior", "deep-decoder", "-o", recipe_path]
    seconds, _ = time_command("tune", *paths, *options)
    return {"seconds": seconds, "scores": score_recipe(recipe_path)}


def compare_baselines(seed):
    """Print the PSNR that each baseline reaches in the time of the default search."""
    measure = partial(measure_trajectory, run_default_search, seed)
    points = load_or_measure(f"search ours {seed}", measure)
    total_seconds, final_psnr = points[-1]
    print(f"Seed {seed}: autoprior {final_psnr:.2f} dB in {total_seconds:.0f} s", flush=True)
    for name, run_search in BASELINES.items():
        measure = partial(measure_trajectory, run_search, seed, total_seconds)
        _, baseline_psnr = load_or_measure(f"search {name} {seed}", measure)[-1]
        seconds = next((elapsed for elapsed, psnr in points if psnr >= baseline_psnr), np.inf)
        print(
            f"  {name:14}{baseline_psnr:.2f} dB,"
            f" which autoprior reaches in {seconds / total_seconds:.0%} of the time"
        )


def main(directory):
    """Print all comparisons, with temporary files in `directory`."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    command_result = load_or_measure("search command", partial(measure_command, directory))
    psnr = np.mean(command_result["scores"])
    print(
        f"The command: {command_result['seconds']:.0f} s;"
        f" {psnr:.2f} dB on {len(TEST_SEEDS)} signals"
    )
    for seed in range(SEED_COUNT):
        compare_baselines(seed)
    paper_result = get_paper_schedule_result()
    _, cpu_seconds = paper_result["batches"][-2]  # The last batch only selects the step count.
    recipe_path = directory / "paper.json"
    recipe_path.write_text(json.dumps(paper_result["recipe"]))
    paper_psnr = np.mean(load_or_measure("search paper", partial(score_recipe, recipe_path)))
    print(
        f"The paper's schedule: {cpu_seconds / CORE_COUNT:.0f} s on {CORE_COUNT} cores;"
        f" {paper_psnr:.2f} dB on the same signals, where autoprior has {psnr:.2f}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
