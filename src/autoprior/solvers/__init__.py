"""Machinery that several priors share: optimizers, gradient descent and linear solvers."""
