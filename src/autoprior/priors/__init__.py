"""The priors. Each module or subpackage here is imported at the first registry lookup."""

from .registry import check_prior_supported, get_prior_class, get_prior_classes, parse_prior_names

__all__ = ["check_prior_supported", "get_prior_class", "get_prior_classes", "parse_prior_names"]
