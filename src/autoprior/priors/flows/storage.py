"""The flow file, version 1: a safetensors file with a JSON header and a checksum.

The tables here fix every stored name, independently of the Python classes.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ...core import compute_digest
from ...errors import InputError
from ..networks.torch_state import SeededInitialization
from .coupling import CouplingFlow

FORMAT = "autoprior-flow"
VERSION = 1

NETWORK_KEYS = {"shape": "shape", "levels": "level_count", "width": "width"}
"""From the keys of the header's "network" to the parameters of `CouplingFlow`."""
HISTORY_KEYS = {
    "step": "step",
    "steps": "steps",
    "bits": "bits",
    "curve": "curve",
    "stale": "validations_without_improvement",
    "source": "data_digest",
}
"""From the keys of the header's "history" to those of `Flow.history`."""
TENSOR_NAME_PARTS = {
    # CouplingFlow and Level
    "mean": "mean",
    "axes": "principal_axes",
    "spread": "std",
    "levels": "levels",
    "slopes": "regression_matrix",
    "size": "coarse_std",
    "couplings": "couplings",
    # Coupling and its layers
    "first": "input_layer",
    "places": "position_bias",
    "mix": "pointwise_layer",
    "last": "output_layer",
    "weight": "weight",
    "bias": "bias",
    # The training state of each parameter
    "value": "value",
    "average": "average",
    "exp_avg": "first_moment",
    "exp_avg_sq": "second_moment",
}
"""From the dot-separated parts of a stored tensor name, other than indices, to attribute names."""
NETWORK_PREFIX = "network."
TRAINING_PREFIX = "training."


class FlowVersionError(InputError):
    """The file is a flow, of a version that this release cannot read."""


def serialize_flow(fields: Mapping[str, Any]) -> bytes:
    """Return the file content for the `fields` of a `Flow`, whose network is a `CouplingFlow`."""
    network = fields["network"]
    stored_parts = _invert_mapping(TENSOR_NAME_PARTS)
    tensors = {"examples": torch.from_numpy(fields["examples"])}
    groups = {NETWORK_PREFIX: network.state_dict(), TRAINING_PREFIX: fields["state"]}
    for prefix, group in groups.items():
        for name, tensor in group.items():
            tensors[prefix + _translate_name(name, stored_parts)] = tensor
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "network": {key: getattr(network, name) for key, name in NETWORK_KEYS.items()},
        "offset": np.asarray(fields["offset"]).tolist(),
        "scale": np.asarray(fields["scale"]).tolist(),
        "history": _rename_keys(fields["history"], _invert_mapping(HISTORY_KEYS)),
    }
    header_text = json.dumps(header)
    metadata = {"autoprior": header_text, "checksum": _compute_checksum(header_text, tensors)}
    return safetensors.torch.save(tensors, metadata)


def read_flow_fields(path: str | Path) -> dict[str, Any]:
    """Return the fields of the `Flow` in the file at `path`.

    Raises
    ------
    InputError
        If the file is not a flow, is damaged, or has another version.
    OSError
        If it cannot be opened.
    """
    Path(path).open("rb").close()  # Unlike safetensors, this raises an OSError with its errno.
    try:
        with torch.inference_mode(False):  # Fits cannot differentiate through inference tensors.
            return _parse_file(path)
    except FlowVersionError:
        raise
    except KeyError:
        raise InputError(f"{path} is not a flow from `autoprior train-flow`") from None
    except (ValueError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is not a usable flow: {error}") from None


def _parse_file(path: str | Path) -> dict[str, Any]:
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        header = json.loads(metadata["autoprior"])
        if (header["format"], header["version"]) != (FORMAT, VERSION):
            raise FlowVersionError(
                f"{path} is not a usable flow: it has version {header['version']} of the format"
                f" {header['format']!r}; upgrade autoprior"
            )
        names = file.keys()
        tensors = {name: file.get_tensor(name).clone() for name in names}
    if _compute_checksum(metadata["autoprior"], tensors) != metadata["checksum"]:
        raise ValueError("it is damaged (checksum mismatch)")
    with SeededInitialization(0):  # It keeps the layers from drawing from the global generator.
        network = CouplingFlow(**_rename_keys(header["network"], NETWORK_KEYS))
    network.load_state_dict(_extract_tensors(tensors, NETWORK_PREFIX))
    return {
        "network": network.requires_grad_(False).eval(),
        "examples": tensors["examples"].numpy(),
        "offset": np.array(header["offset"]),
        "scale": np.array(header["scale"]),
        "history": _rename_keys(header["history"], HISTORY_KEYS),
        "state": _extract_tensors(tensors, TRAINING_PREFIX),
    }


def _extract_tensors(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {
        _translate_name(name.removeprefix(prefix), TENSOR_NAME_PARTS): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def _translate_name(name: str, parts: Mapping[str, str]) -> str:
    return ".".join(part if part.isdigit() else parts[part] for part in name.split("."))


def _rename_keys(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in values.items()}


def _invert_mapping(mapping: Mapping[str, str]) -> dict[str, str]:
    return {value: key for key, value in mapping.items()}


def _compute_checksum(header_text: str, tensors: Mapping[str, Tensor]) -> str:
    return compute_digest(header_text, *(tensors[name].numpy() for name in sorted(tensors)))
