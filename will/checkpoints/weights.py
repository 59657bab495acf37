"""Weights as a value, and how they are matched to a net: all of them, or those that fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.checkpoints.format import SOLVER_PREFIX, Checkpoint, is_safetensors, read_checkpoint
from will.checkpoints.legacy import read_raw_weights
from will.config.findings import listed
from will.data.dataset import Preprocessing
from will.errors import InputError
from will.net import Net, Node

FINE_TUNE = "to keep the layers that fit and train the others anew, train with fine_tune = 1"

_MOST_LISTED = 12
_LARGEST = np.finfo(np.float32).max
PYTORCH_COUNTER = ".num_batches_tracked"


@dataclass(frozen=True, eq=False)
class Weights:
    """Tensors, with everything that gives them their meaning. None of it changes apart."""

    path: Path
    """Where they were read from, or saved."""
    tensors: Mapping[str, Array]
    config: str = ""
    preprocessing: Preprocessing | None = None
    frozen: tuple[str, ...] = ()
    """The ops that `freeze_loaded` kept from training."""
    base: Path | None = None
    """The file that this process began to train them from, however many runs ago."""
    fine_tuned: bool = False
    """Whether this process has fitted them to their task already."""

    @classmethod
    def of(cls, checkpoint: Checkpoint, path: Path) -> "Weights":
        tensors = {k: v for k, v in checkpoint.tensors.items() if not k.startswith(SOLVER_PREFIX)}
        return cls(path, tensors, checkpoint.config, checkpoint.preprocessing)

    @classmethod
    def read(cls, path: Path, net: Net, notices: Notices) -> "Weights":
        """From a checkpoint, a plain safetensors file or the original's raw file."""
        if is_safetensors(path):
            return cls.of(read_checkpoint(path), path)
        return cls(path, read_raw_weights(path, net, notices))

    def fit(self, net: Net) -> bool:
        return not any(map(self._mismatch, net.nodes))

    def for_all_of(self, net: Net, notices: Notices, remedy: str = FINE_TUNE) -> dict[str, Array]:
        """Every tensor of the net, or an error that ends in `remedy`."""
        if mismatches := list(filter(None, map(self._mismatch, net.nodes))):
            raise InputError(
                f"{self.path}: these weights do not fit this net: {some(mismatches)}\n{remedy}"
            )
        tensors = self.tensors_of(net.nodes)
        if unused := self._unused(tensors):
            notices.warn(f"{self.path}: this net has no place for {listed(unused, _MOST_LISTED)}")
        return tensors

    def to_fine_tune(
        self, net: Net, preprocessing: Preprocessing | None, notices: Notices, strict: bool = False
    ) -> list[Node]:
        """The ops to load. `preprocessing` is that of the new data, if it is known.

        If `strict`, only `load` may leave a layer out.
        """
        weighted = [node for node in net.nodes if node.parameters]
        reset = {node: why for node in weighted if (why := self._mismatch(node))}
        old = self.preprocessing
        if old and preprocessing and _targets(old) != _targets(preprocessing):
            reset = dict.fromkeys(head(net), "it was trained for other targets") | reset
        unwanted = {node: "it has no load = 1" for node in weighted if not _loads(net, node)}
        mismatches = [f"{node.name}: {why}" for node, why in reset.items() if node not in unwanted]
        if strict and mismatches:
            raise InputError(
                f"{self.path}: these weights do not fit the layers with load = 1: "
                f"{some(mismatches)}\n{FINE_TUNE}"
            )
        reset |= unwanted
        loaded = [node for node in weighted if node not in reset]
        if not loaded:
            raise InputError(
                f"{self.path}: there is nothing to fine-tune, as none of its layers fits one of "
                f"this net by name and shape: {some(list(reset.values()))}"
            )
        resets = some([f"{node.name} ({why})" for node, why in reset.items()], ", ")
        names = some([node.name for node in loaded], ", ")
        notices.notice(f"fine-tuning {self.path}: loaded {names}; reset {resets or 'nothing'}")
        return loaded

    def preprocessing_to_fine_tune(self, net: Net) -> Preprocessing | None:
        """Inputs are prepared as before while the layer that reads them is kept; targets anew."""
        old = self.preprocessing
        first = next((node for node in net.nodes if node.parameters), None)
        is_kept = first and _loads(net, first) and not self._mismatch(first)
        return old.for_new_targets() if old and is_kept else None

    def tensors_of(self, nodes: Iterable[Node]) -> dict[str, Array]:
        names = (f"{node.name}.{key}" for node in nodes for key in node.parameters)
        return {name: require_usable(self.path, name, self.tensors[name]) for name in names}

    def _mismatch(self, node: Node) -> str:
        for key, parameter in node.parameters.items():
            name = f"{node.name}.{key}"
            if name not in self.tensors:
                return f"the file has no {name}"
            found = self.tensors[name].shape
            of_folds = self.config and found[1:] == parameter.shape and found[0] > 1
            if found != parameter.shape and not of_folds:
                return f"{name} is {found} in the file and {parameter.shape} in the net"
        return ""

    def _unused(self, used: dict[str, Array]) -> list[str]:
        names = self.tensors.keys() - used.keys()
        return sorted(name for name in names if not name.endswith(PYTORCH_COUNTER))


def require_usable(path: Path, name: str, values: Array) -> Array:
    if values.dtype.kind != "f" or not -_LARGEST <= values.min() <= values.max() <= _LARGEST:
        found = "NaN or huge values" if values.dtype.kind == "f" else "whole numbers"
        raise InputError(f"{path}: its {name} holds {found}; use other weights")
    return values


def head(net: Net) -> list[Node]:
    """The ops with weights of the last layer that has any."""
    weighted = [node for node in net.nodes if node.parameters]
    return [node for node in weighted if node.layer == weighted[-1].layer]


def _loads(net: Net, node: Node) -> bool:
    return net.layers[node.layer].load


def _targets(preprocessing: Preprocessing) -> list[str]:
    return list(preprocessing.classes or preprocessing.target_names or ())


def some(reasons: list[str], separator: str = "; ") -> str:
    more = [f"and {len(reasons) - _MOST_LISTED} more"] if reasons[_MOST_LISTED:] else []
    return separator.join(reasons[:_MOST_LISTED] + more)
