"""Matches a file's weights to a net: all of them, or for fine-tuning, those that fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.checkpoints.format import SOLVER_PREFIX, Checkpoint, is_safetensors, read_checkpoint
from will.checkpoints.legacy import read_raw_weights
from will.data.dataset import Preprocessing
from will.errors import InputError
from will.net import Net, Node

_MOST_LISTED = 12
_LARGEST = np.finfo(np.float32).max
_PYTORCH_COUNTER = ".num_batches_tracked"


@dataclass(frozen=True)
class Weights:
    path: Path
    checkpoint: Checkpoint

    @classmethod
    def read(cls, path: Path, net: Net) -> "Weights":
        """From a checkpoint, a plain safetensors file or the original's raw file."""
        if is_safetensors(path):
            return cls(path, read_checkpoint(path))
        return cls(path, Checkpoint(read_raw_weights(path, net)))

    def for_all_of(self, net: Net, notices: Notices, remedy: str) -> dict[str, Array]:
        """Every tensor of the net, or an error that ends in `remedy`."""
        if misfits := [misfit for node in net.nodes if (misfit := self._misfit(node))]:
            raise InputError(
                f"{self.path}: these weights do not fit this net: {listed(misfits, '; ')}\n{remedy}"
            )
        tensors = self.tensors_of(net.nodes)
        if unused := self._unused(tensors):
            notices.warn(f"{self.path}: this net has no place for {listed(unused)}")
        return tensors

    def to_fine_tune(
        self, net: Net, preprocessing: Preprocessing | None, notices: Notices
    ) -> list[Node]:
        """The ops to load. `preprocessing` is that of the new data, if it is known."""
        weighted = [node for node in net.nodes if node.parameters]
        reset = {node: why for node in weighted if (why := self._misfit(node))}
        old = self.checkpoint.preprocessing
        if old and preprocessing and _targets(old) != _targets(preprocessing):
            reset = dict.fromkeys(head(net), "it was trained for other targets") | reset
        loaded = [node for node in weighted if node not in reset]
        if not loaded:
            raise InputError(
                f"{self.path}: there is nothing to fine-tune, as none of its layers fits one of "
                f"this net by name and shape: {listed(reset.values(), '; ')}"
            )
        resets = listed((f"{node.name} ({why})" for node, why in reset.items()), most=len(weighted))
        names = listed((node.name for node in loaded), most=len(weighted))
        notices.notice(f"fine-tuning {self.path}: loaded {names}; reset {resets or 'nothing'}")
        return loaded

    def preprocessing_to_fine_tune(self, net: Net) -> Preprocessing | None:
        """Inputs are prepared as before while the layer that reads them is kept; targets anew."""
        old = self.checkpoint.preprocessing
        first = next((node for node in net.nodes if node.parameters), None)
        return old.for_new_targets() if old and first and not self._misfit(first) else None

    def tensors_of(self, nodes: Iterable[Node]) -> dict[str, Array]:
        names = (f"{node.name}.{key}" for node in nodes for key in node.parameters)
        tensors = {name: self.checkpoint.tensors[name] for name in names}
        for name, values in tensors.items():
            if values.dtype.kind != "f" or not np.abs(values).max() <= _LARGEST:
                found = "NaN or huge values" if values.dtype.kind == "f" else "whole numbers"
                raise InputError(f"{self.path}: its {name} holds {found}; use other weights")
        return tensors

    def _misfit(self, node: Node) -> str:
        for key, parameter in node.parameters.items():
            name = f"{node.name}.{key}"
            if name not in self.checkpoint.tensors:
                return f"the file has no {name}"
            if (found := self.checkpoint.tensors[name].shape) != parameter.shape:
                return f"{name} is {found} in the file and {parameter.shape} in the net"
        return ""

    def _unused(self, used: dict[str, Array]) -> list[str]:
        return sorted(
            name
            for name in self.checkpoint.tensors.keys() - used.keys()
            if not name.startswith(SOLVER_PREFIX) and not name.endswith(_PYTORCH_COUNTER)
        )


def head(net: Net) -> list[Node]:
    """The ops with weights of the last layer that has any."""
    weighted = [node for node in net.nodes if node.parameters]
    return [node for node in weighted if node.layer == weighted[-1].layer]


def _targets(preprocessing: Preprocessing) -> list[str] | None:
    return preprocessing.classes or preprocessing.target_names


def listed(items: Iterable[str], separator: str = ", ", most: int = _MOST_LISTED) -> str:
    items = list(items)
    more = [f"and {len(items) - most} more"] if len(items) > most else []
    return separator.join(items[:most] + more)
