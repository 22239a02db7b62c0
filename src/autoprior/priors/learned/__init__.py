"""Denoising networks trained on simulated images and noise."""

from .prior import Learned

__all__ = ["Learned"]
