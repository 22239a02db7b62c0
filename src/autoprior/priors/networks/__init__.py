"""Untrained network priors."""

from .conv_decoder import ConvDecoder
from .deep_decoder import DeepDecoder
from .deep_image_prior import DeepImagePrior

__all__ = ["ConvDecoder", "DeepDecoder", "DeepImagePrior"]
