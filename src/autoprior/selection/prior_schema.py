"""How a prior's settings are stored in recipes and hashed into studies.

`SCHEMAS` fixes the names of format version 1, independently of the Python classes. A setting that a
class gains later enters digests only when it is not at its default, so stored studies stay valid.
A prior without a schema, such as a user's, is stored by its dataclass fields.
"""

from dataclasses import dataclass, fields
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from ..core import Prior, StoredRecord
from ..errors import InputError
from ..priors import get_prior_class


@dataclass(frozen=True)
class PriorSchema:
    """The stored form of one prior.

    Attributes
    ----------
    type_name : str
        The name of its `StoredRecord`.
    settings : tuple of str
        The names of its settings, in their stored order.
    unrecorded : tuple of str
        The settings that its `StoredRecord` omits.
    """

    type_name: str
    settings: tuple[str, ...]
    unrecorded: tuple[str, ...] = ()


_NETWORK_SETTINGS = ("step_size", "optimizer", "decay", "output", "keep", "maps", "channels")
_DECODER_SETTINGS = (*_NETWORK_SETTINGS, "layers", "input_size", "filter_size")
SCHEMAS = {
    "smoothness": PriorSchema("Smoothness", ("degree", "tension", "weight")),
    "gaussian-process": PriorSchema("GaussianProcess", ("kernel",)),
    "spectra": PriorSchema("Spectra", ("window", "memory", "rounds")),
    "tv": PriorSchema("TotalVariation", ("weight",)),
    "wavelet": PriorSchema("WaveletLasso", ("weight", "wavelet")),
    "components": PriorSchema("Components", ("coupled",)),
    "autoregression": PriorSchema(
        "Autoregression", ("memory", "weekly", "warp", "rotate", "rounds")
    ),
    "relations": PriorSchema("Relations", ("memory", "warp")),
    "calendar": PriorSchema("Calendar", ("residual_model", "box_cox")),
    "patches": PriorSchema(
        "Patches",
        ("side", "group", "spacing", "rounds", "strength", "radius", "apart", "scale", "noise"),
        unrecorded=("apart", "scale", "noise"),
    ),
    "deep-decoder": PriorSchema("DeepDecoder", _DECODER_SETTINGS, unrecorded=("maps",)),
    "conv-decoder": PriorSchema("ConvDecoder", _DECODER_SETTINGS, unrecorded=("maps",)),
    "dip": PriorSchema("DeepImagePrior", (*_NETWORK_SETTINGS, "levels"), unrecorded=("maps",)),
}


def get_stored_settings(prior: Prior) -> dict[str, Any]:
    """Return the settings of `prior` by their stored names, in their stored order."""
    schema = _get_schema(prior)
    settings = {name: getattr(prior, name) for name in schema.settings}
    for field in fields(prior):
        value = getattr(prior, field.name)
        if field.name not in settings and value != field.default:
            settings[field.name] = value
    return settings


def build_prior_record(prior: Prior) -> StoredRecord:
    """Return the form in which `prior` enters the fingerprint of a study's input."""
    schema = _get_schema(prior)
    settings = get_stored_settings(prior)
    recorded = {name: value for name, value in settings.items() if name not in schema.unrecorded}
    return StoredRecord(schema.type_name, **recorded)


def build_prior(name: str, settings: dict[str, Any]) -> Prior:
    """Return the prior called `name`, with `settings` from a user or from JSON.

    Raises
    ------
    InputError
        If the prior or a setting does not exist, or a value has the wrong type or range.
    """
    prior_class = get_prior_class(name)
    type_hints = get_type_hints(prior_class)
    setting_names = [field.name for field in fields(prior_class)]
    values = {key: _normalize_value(value) for key, value in settings.items()}
    for key, value in values.items():
        if key not in setting_names:
            raise InputError(
                f"{name} has no setting {key} = {value!r}; it has {', '.join(setting_names)}"
            )
        if not _matches_type(value, type_hints[key]):
            raise InputError(f"{name} has no setting {key} = {value!r}")
    return prior_class(**values)


def _get_schema(prior: Prior) -> PriorSchema:
    if schema := SCHEMAS.get(prior.name):
        return schema
    return PriorSchema(
        type(prior).__qualname__,
        settings=tuple(field.name for field in fields(prior)),
        unrecorded=tuple(field.name for field in fields(prior) if not field.repr),
    )


def _normalize_value(value: Any) -> Any:
    """JSON stores a tuple as a list, but a prior must be hashable."""
    if isinstance(value, list | tuple):
        return tuple(map(_normalize_value, value))
    return value.item() if isinstance(value, np.generic) else value


def _matches_type(value: Any, type_hint: Any) -> bool:
    origin = get_origin(type_hint)
    if origin is Literal:
        return value in get_args(type_hint)
    if origin is UnionType:
        return any(_matches_type(value, option) for option in get_args(type_hint))
    if type_hint is float:
        return type(value) in (int, float)
    if type_hint in (int, bool, str, type(None)):
        return type(value) is type_hint
    return isinstance(value, tuple) or tuple not in (origin, type_hint)
