"""Weights as a value, and how they are matched to a net: all of them, or those that fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.checkpoints.format import SOLVER_PREFIX, Checkpoint
from will.config.findings import listed
from will.data.schema import Schema, Target
from will.errors import InputError
from will.net import Net, Node

FINE_TUNE = "to keep the layers that fit and train the others anew, train with fine_tune = 1"

MOST_LISTED = 12
_LARGEST = np.finfo(np.float32).max
PYTORCH_COUNTER = ".num_batches_tracked"


@dataclass(frozen=True, eq=False)
class Weights:
    """A model's tensors, with the config and the schema that give them their meaning."""

    path: Path
    """The file that the weights were read from, or saved in."""
    tensors: Mapping[str, Array]
    config: str = ""
    schema: Schema | None = None
    frozen: tuple[str, ...] = ()
    """The ops that `freeze_loaded` kept from training."""
    base: Path | None = None
    """The file that this process began to train them from, however many runs ago."""
    fine_tuned: bool = False
    """Whether this process has fitted them to their task already."""

    @classmethod
    def of(cls, checkpoint: Checkpoint, path: Path) -> "Weights":
        tensors = {k: v for k, v in checkpoint.tensors.items() if not k.startswith(SOLVER_PREFIX)}
        return cls(path, tensors, checkpoint.config, checkpoint.schema)

    def fit(self, net: Net) -> bool:
        return not any(map(self._mismatch, net.weighted))

    def for_all_of(self, net: Net, notices: Notices, remedy: str = FINE_TUNE) -> dict[str, Array]:
        """Every tensor of the net, or an error that ends in `remedy`."""
        if mismatches := list(filter(None, map(self._mismatch, net.weighted))):
            raise InputError(
                f"{self.path}: these weights do not fit this net: {some(mismatches)}\n{remedy}"
            )
        tensors = self.tensors_of(net.weighted)
        if unused := self._unused(tensors):
            notices.warn(f"{self.path}: this net has no place for {listed(unused, MOST_LISTED)}")
        return tensors

    def to_fine_tune(
        self, net: Net, schema: Schema | None, notices: Notices, strict: bool = False
    ) -> list[Node]:
        """The ops to load. `schema` is that of the new data, if it is known.

        If `strict`, only `load` may leave a layer out.
        """
        weighted = net.weighted
        reset = {node: why for node in weighted if (why := self._mismatch(node))}
        for name, target in schema.outputs.items() if schema and self.schema else ():
            if self.schema and _differ(self.schema.outputs.get(name, Target()), target):
                reset = (
                    dict.fromkeys(head(net.of_output(name)), "it was trained for other targets")
                    | reset
                )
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

    def schema_to_fine_tune(self, net: Net) -> Schema | None:
        """The schema of the inputs whose first layer is kept. Targets are fitted anew."""
        if not (old := self.schema):
            return None
        firsts = {name: _first_weighted(net, name) for name in net.inputs if name in old.inputs}
        kept = [k for k, v in firsts.items() if v and _loads(net, v) and not self._mismatch(v)]
        inputs = {name: old.inputs[name] for name in kept}
        return replace(old, inputs=inputs, outputs={}) if kept else None

    def tensors_of(self, nodes: Iterable[Node]) -> dict[str, Array]:
        names = (name for node in nodes for name in node.tensors.values())
        return {name: require_usable(self.path, name, self.tensors[name]) for name in names}

    def _mismatch(self, node: Node) -> str:
        for key, parameter in node.parameters.items():
            name = node.tensors[key]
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
    """For each output, the ops with weights of the last layer before it that has any."""
    layers = set()
    for output in net.results:
        feeding = {output}
        for node in reversed(net.nodes):
            if node in feeding and node.parameters:
                layers.add(node.layer)
                break
            feeding.update(node.inputs if node in feeding else ())
    return [node for node in net.weighted if node.layer in layers]


def _first_weighted(net: Net, name: str) -> Node | None:
    reached = {net.inputs[name]}
    for node in (node for node in net.nodes if not reached.isdisjoint(node.inputs)):
        if node.parameters:
            return node
        reached.add(node)
    return None


def _loads(net: Net, node: Node) -> bool:
    return net.layers[node.layer].load


def _differ(old: Target, new: Target) -> bool:
    """Older formats do not name the one column of a list."""
    return (old.classes or old.names) != (new.classes or new.names) and bool(
        old.classes or old.names or new.classes or new.names[1:]
    )


def some(reasons: list[str], separator: str = "; ") -> str:
    more = [f"and {len(reasons) - MOST_LISTED} more"] if reasons[MOST_LISTED:] else []
    return separator.join(reasons[:MOST_LISTED] + more)
