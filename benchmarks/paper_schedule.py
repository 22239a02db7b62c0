"""Runs the paper's successive halving and greedy fine-tuning. It takes about 40 minutes."""

import json
import time

from common import load_or_measure

import autoprior

TASK = "random:0.75"


def draw_examples(seed=0):
    """Return three rough Gaussian process signals."""
    return [autoprior.gaussian_process("rough", seed=3 * seed + index) for index in range(3)]


def measure_paper_schedule():
    """Return the recipe, its CPU seconds, and [fit count, cumulative CPU seconds] per batch."""
    batches = []
    start = time.process_time()

    def record_batch(_, completed_count, total_count):
        if total_count and completed_count == total_count:
            elapsed = round(time.process_time() - start)
            batches.append([total_count, elapsed])
            print(f"{total_count} fits, {elapsed} CPU seconds so far", flush=True)

    recipe = autoprior.tune(draw_examples(), TASK, schedule="paper", progress=record_batch)
    seconds = time.process_time() - start
    return {"recipe": json.loads(recipe.to_json()), "core_seconds": seconds, "batches": batches}


def get_paper_schedule_result():
    """Return the cached result of `measure_paper_schedule`."""
    return load_or_measure("paper schedule", measure_paper_schedule)


if __name__ == "__main__":
    print(get_paper_schedule_result())
