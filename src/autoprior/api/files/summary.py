"""Describes a result in a few lines of text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...pipeline.result import Result
from ...reporting.noise import describe_noise_models, format_outcome


def describe_result(result: Result, baseline_name: str | None) -> Iterator[str]:
    """Yield the noise, recipe, checks and error. Without `baseline_name`, omit the error."""
    if result.stopped:
        yield "Stopped early; this is the best result so far."
    yield from _describe_noise(result)
    if result.criterion:
        count = len({trial.prior for trial in result.trials})
        noun = "candidate" if count == 1 else "candidates"
        yield f"Validated {count} {noun} on {result.criterion}, and selected:"
    if result.beta is not None:
        source = "as given" if result.trajectory is None else "by PANOM"
        yield f"Weight {source}: {result.beta:.3g}"
    elif result.recipe.members:
        yield str(result.recipe)
    for check in result.checks:
        yield f"Check {format_outcome(check)}, {check.name}: {check.detail}"
    if result.expected_error is None and result.error_note:
        yield f"Expected error: unknown, because {result.error_note}"
    if baseline_name and result.expected_error is not None:
        text = f"Expected error: {result.expected_error:.3g} root mean square"
        if result.baseline_error is not None:
            text += f" ({baseline_name}: {result.baseline_error:.3g})"
        yield text


def describe_frames(results: Sequence[Result]) -> Iterator[str]:
    """Yield how many recipes the frames of a stack needed, and which checks failed in how many."""
    if (selection_count := sum(bool(result.trials) for result in results)) > 1:
        yield f"The frames differ, so {selection_count} recipes were selected; one is shown."
    failure_counts = Counter(
        name for result in results for name in {c.name for c in result.checks if not c.passed}
    )
    for name, count in sorted(failure_counts.items()):
        yield f"Check failed in {count:,} of {len(results):,} frames: {name}"


def _describe_noise(result: Result) -> Iterator[str]:
    lines = describe_noise_models(result.noise, result.noise_descriptions, result.is_offset_known)
    if len(lines) == 1:
        yield f"Noise: {lines[0]}"
    elif result.scene and result.scene.ndim > 1:  # A table may have hundreds of columns.
        for number, line in enumerate(lines, 1):
            yield f"Noise in channel {number}: {line}"
