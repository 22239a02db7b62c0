"""The non-local low-rank patch prior."""

from .prior import Patches

__all__ = ["Patches"]
