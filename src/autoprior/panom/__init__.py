"""PANOM: adapts a prior's regularization weight during the fit, as calibrated on clean examples.

Tianci Liu, Quan Zhang and Qi Lei, "PANOM: Automatic Hyper-parameter Tuning for Inverse Problems".
"""
