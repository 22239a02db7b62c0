"""Normalizing flows: the network, its training and file, and `prior.FlowPrior`.

Prior discovery imports this file, so it must not import the modules that need PyTorch.
"""
