"""Grouping of a table's columns. Tables have shape (rows, columns)."""

import math
from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from ...core import check_deadline

MAX_GROUP_COLUMNS = 16
"""Columns are modeled jointly in groups of this size, so the cost is linear in their number."""


def cluster_columns(x: ndarray) -> list[ndarray]:
    """Partition the column indices of a complete table into groups of correlated columns."""
    column_count = x.shape[1]
    if column_count <= MAX_GROUP_COLUMNS:
        return [np.arange(column_count)]
    from scipy.cluster import hierarchy  # Only wide tables need it.

    normalized = x / (np.linalg.norm(x, axis=0) + 1e-12)
    distances = np.maximum(1 - np.abs(normalized.T @ normalized), 0)
    linkage = hierarchy.linkage(distances[np.triu_indices(column_count, 1)], "average")
    group_count = math.ceil(column_count / MAX_GROUP_COLUMNS)
    return np.array_split(hierarchy.leaves_list(linkage), group_count)


def iterate_incomplete_groups(x: ndarray, known: ndarray) -> Iterator[ndarray]:
    """Yield those groups of `cluster_columns` in which `known` has a false entry."""
    for group in cluster_columns(x):
        check_deadline()
        if not known[:, group].all():
            yield group
