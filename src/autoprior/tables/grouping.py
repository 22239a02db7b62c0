"""Indexes the series of a table that has several, such as one per station."""

import numpy as np
from numpy import ndarray


def split_groups(group_indices: ndarray | None) -> list[ndarray | slice]:
    """Return an index of the rows of each group. A single series gets a slice, to avoid copies."""
    if group_indices is None:
        return [slice(None)]
    order = np.argsort(group_indices, kind="stable")
    return list(np.split(order, np.cumsum(np.bincount(group_indices))[:-1]))
