"""Choosing among priors: what to score them on, running their trials, and blending the best."""
