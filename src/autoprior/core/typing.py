"""Type aliases that all layers share."""

from typing import Any, Literal

Array = Any
"""A NumPy array, or a PyTorch tensor where a fit runs on another device."""
Shape = tuple[int, ...]
Window = tuple[slice, ...]
"""One slice per signal axis, each with an explicit start and stop."""
Effort = Literal["quick", "normal", "thorough"]
