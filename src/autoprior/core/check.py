"""The outcome of a test that a result underwent before it was returned."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """The outcome of one test of a result.

    Attributes
    ----------
    name : str
        What was tested, such as "residual level".
    passed : bool
        If false, a more conservative result was returned.
    detail : str
        One sentence with the measured values.
    """

    name: str
    passed: bool
    detail: str
