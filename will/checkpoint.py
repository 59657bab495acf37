"""Checkpoints: one safetensors file, with PyTorch's tensor shapes and will's metadata."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from will.data.dataset import Encoding
from will.devices import Array
from will.errors import InputError
from will.files import write_atomically
from will.parameters import Parameters

FORMAT_VERSION = 1


@dataclass
class Checkpoint:
    """A plain safetensors file has only its tensors."""

    tensors: dict[str, Array]
    config: str = ""
    encoding: Encoding | None = None
    progress: dict[str, Any] = field(default_factory=dict)


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    metadata = {
        "will_format": str(FORMAT_VERSION),
        "config": checkpoint.config,
        "encoding": json.dumps(checkpoint.encoding and checkpoint.encoding.to_json()),
        "progress": json.dumps(checkpoint.progress),
    }
    write_atomically(path, safetensors.numpy.save(checkpoint.tensors, metadata))


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise InputError(f"{path}: there is no such checkpoint")
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path}: this is no safetensors file, or it is damaged: {error}"
        ) from error
    if "will_format" not in metadata:
        return Checkpoint(tensors)
    if metadata["will_format"] != str(FORMAT_VERSION):
        raise InputError(f"{path}: it has the newer format {metadata['will_format']}; upgrade will")
    encoding = json.loads(metadata["encoding"])
    return Checkpoint(
        tensors,
        metadata["config"],
        encoding and Encoding.from_json(encoding),
        json.loads(metadata["progress"]),
    )


def load_weights(parameters: Parameters, checkpoint: Checkpoint, path: Path) -> None:
    for name, slot in parameters.slots.items():
        if name not in checkpoint.tensors:
            raise InputError(f"{path}: it has no {name}, so it belongs to another net")
        if (found := checkpoint.tensors[name].shape) != slot.parameter.shape:
            raise InputError(f"{path}: its {name} is {found}; this net's is {slot.parameter.shape}")
    parameters.load({name: checkpoint.tensors[name] for name in parameters.slots})
