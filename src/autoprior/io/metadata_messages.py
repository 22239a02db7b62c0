"""Tells the user which metadata an output has."""

from pathlib import Path

from ..errors import sanitize_text


def describe_metadata(labels: list[str], kept_labels: set[str], path: Path) -> list[str]:
    """Return one message for the `labels` that are in `kept_labels`, and one for the others."""
    labels = list(dict.fromkeys(labels))
    groups = {
        "Copied": [label for label in labels if label in kept_labels],
        "Not copied": [label for label in labels if label not in kept_labels],
    }
    return [
        sanitize_text(f"{heading} to {path.name}: {', '.join(group)}.")
        for heading, group in groups.items()
        if group
    ]
