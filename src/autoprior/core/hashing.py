"""Digests and derived seeds.

Studies and flow files store these digests, so their values must not change between releases.
"""

import hashlib

import numpy as np
from numpy import ndarray


class StoredRecord:
    """A type name and named values, whose `repr` is independent of any class in the package.

    An object enters a digest through one of these, so that it can be renamed or gain a field
    without invalidating stored studies.
    """

    def __init__(self, type_name: str, /, **values: object) -> None:
        self.type_name = type_name
        self.values = values

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.values.items())
        return f"{self.type_name}({arguments})"


def compute_digest(*parts: object) -> str:
    """Return 32 hexadecimal digits that depend on these arrays, plain values and records."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, ndarray):
            digest.update(np.ascontiguousarray(part).data)
            part = part.shape, part.dtype.str
        digest.update(repr(part).encode())
    return digest.hexdigest()[:32]


def derive_seed(*keys: object) -> int:
    """Return a 32-bit seed that depends on `keys` alone, and not on the worker or the time."""
    plain_keys = tuple(int(key) if isinstance(key, np.integer) else key for key in keys)
    return int.from_bytes(hashlib.sha256(repr(plain_keys).encode()).digest()[:4])
