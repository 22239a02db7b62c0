"""Transformations of a problem before it is fitted: normalization and tiling."""
