"""The public functions on files. Each does what the command of the same name does.

They report through the `autoprior` logger, at level INFO.
"""
