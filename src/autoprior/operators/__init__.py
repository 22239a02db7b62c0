"""The built-in linear measurement operators, and the validation of custom ones."""

from ..core.operator import Composition
from .blur import Blur
from .circulant import Circulant
from .downsample import Downsample
from .fourier import Fourier
from .identity import Identity
from .mask import Mask
from .matrix import Matrix
from .sense import Sense
from .subset import Subset
from .validation import BUILTIN_OPERATORS, check_adjoint, validate_operator

__all__ = [
    "BUILTIN_OPERATORS",
    "Blur",
    "Circulant",
    "Composition",
    "Downsample",
    "Fourier",
    "Identity",
    "Mask",
    "Matrix",
    "Sense",
    "Subset",
    "check_adjoint",
    "validate_operator",
]
