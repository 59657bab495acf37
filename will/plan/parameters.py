"""All of a net's parameters in one flat block, and their gradients in another."""

import copy
import zlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from will.base.arrays import Array, copy_into, to_host
from will.matrix import Matrix
from will.net import Net, NetLayer, Node
from will.ops.base import Parameter
from will.plan.frozen import frozen_backbones

_ALIGNMENT = 16  # elements, so that each tensor starts on a cache line
_NOT_LEARNING, _BACKBONE = "not learning", "frozen backbone"


@dataclass(frozen=True)
class Slot:
    """Where one parameter lies in a flat block."""

    name: str
    """The tensor's name in a checkpoint: `layer_a.weight`."""
    layer: NetLayer
    parameter: Parameter
    start: int
    learns: bool
    in_backbone: bool = False
    """Whether it is of a frozen backbone, and so never changes."""

    @property
    def stop(self) -> int:
        return self.start + self.parameter.size

    def view(self, block: Array) -> Matrix:
        return self.shaped(block[self.start : self.stop])

    def shaped(self, values: Array) -> Matrix:
        return Matrix.sharing(values.reshape(-1, self.parameter.shape[0]))

    def fetch(self, block: Array) -> Array:
        """A copy on the host, in the shape and order of a file."""
        return self.parameter.to_stored(to_host(block[self.start : self.stop]))

    def peek(self, block: Array) -> Array:
        """As `fetch`, but it may be a view of the block. That saves the time of transposing."""
        return self.parameter.as_stored(to_host(block[self.start : self.stop]))

    def put(self, block: Array, stored: Array) -> None:
        copy_into(self.view(block).tensor, self.parameter.from_stored(stored))


def update_group(layer: NetLayer, parameter: Parameter) -> tuple[Any, ...]:
    """A key that is equal for parameters that one update can serve."""
    rules = (layer.solver, layer.schedule)
    return (parameter.role, *(rule and rule.identity() for rule in rules))


def lay_out(net: Net) -> dict[str, Slot]:
    """Slots in the net's order. In memory, those that learn come first, by update group.

    Those of frozen backbones come last, so the block begins with just what the head would have.
    """
    names: list[str] = []
    constant = {node for each in frozen_backbones(net).values() for node in each.nodes}
    groups: dict[Any, list[tuple[str, NetLayer, Parameter]]] = {}
    for node in net.weighted:
        layer = net.layers[node.layer]
        for key, parameter in node.parameters.items():
            names.append(node.tensors[key])
            learns = parameter.trainable and not node.frozen
            idle = _BACKBONE if node in constant else _NOT_LEARNING
            group = update_group(layer, parameter) if learns else idle
            groups.setdefault(group, []).append((names[-1], layer, parameter))
    for idle in (_NOT_LEARNING, _BACKBONE):
        groups[idle] = groups.pop(idle, [])
    slots, start = {}, 0
    for group, members in groups.items():
        for name, layer, parameter in members:
            learns, in_backbone = isinstance(group, tuple), group == _BACKBONE
            slots[name] = Slot(name, layer, parameter, start, learns, in_backbone)
            start += -(-parameter.size // _ALIGNMENT) * _ALIGNMENT
    return {name: slots[name] for name in names}


class WeightBlock:
    """Stands for one block of weights, in every `Parameters` that shares it."""

    def __init__(self) -> None:
        self.derived: set[Hashable] = set()

    def once_loaded(self, key: Hashable, actions: Iterable[Callable[[], None]]) -> None:
        """Derives something from frozen weights, unless that has been done since they were set."""
        if key not in self.derived:
            for action in actions:
                action()
            self.derived.add(key)


class Parameters:
    def __init__(
        self, net: Net, zeros: Callable[[int], Array], lender: "Parameters | None" = None
    ) -> None:
        """With a `lender`, of the same net, `values` ends before the frozen backbones."""
        self.slots, self._lender = lay_out(net), lender
        own = (slot for slot in self.slots.values() if not (lender and slot.in_backbone))
        self.values = zeros(max((slot.stop for slot in own), default=0))
        self.gradients = zeros(max((slot.stop for slot in self.learning()), default=0))
        self.block = WeightBlock()
        self._version = [0]
        self._of_tied = {
            node.name: {
                key: zeros(each.size) for key, each in node.parameters.items() if each.trainable
            }
            for node in net.nodes
            if node.tied_to and node.learns
        }
        """Gradients of tied nodes. Kernels write rather than add, so each node needs its own."""

    @property
    def version(self) -> int:
        """A count of changes to `values`, so that kernels renew what they derive from them."""
        return self._version[0]

    @version.setter
    def version(self, version: int) -> None:
        self._version[0] = version

    def of_head(self, head: Net) -> "Parameters":
        """The head's parameters. They share these values, gradients and version."""
        part = copy.copy(self)
        part.slots = lay_out(head)
        assert all(slot.start == self.slots[name].start for name, slot in part.slots.items())
        part.values = self.values[: max((slot.stop for slot in part.slots.values()), default=0)]
        return part

    def block_of(self, slot: Slot) -> Array:
        return self._lender.values if self._lender and slot.stop > self.values.size else self.values

    def learning(self) -> Iterator[Slot]:
        return (slot for slot in self.slots.values() if slot.learns)

    def of(self, node: Node) -> dict[str, Matrix]:
        slots = {key: self.slots[name] for key, name in node.tensors.items()}
        return {key: slot.view(self.block_of(slot)) for key, slot in slots.items()}

    def gradients_of(self, node: Node) -> dict[str, Matrix]:
        slots = {key: self.slots[name] for key, name in node.tensors.items()}
        if own := self._of_tied.get(node.name):
            return {key: slots[key].shaped(values) for key, values in own.items()}
        return {key: slot.view(self.gradients) for key, slot in slots.items() if slot.learns}

    def sums_of_tied(self, nodes: Iterable[Node]) -> list[Callable[[], Any]]:
        """Actions that add the tied nodes' gradients to those of the weights that they share."""
        sums: list[Callable[[], Any]] = []
        for node in sorted(nodes, key=lambda each: each.name):
            for key, values in self._of_tied.get(node.name, {}).items():
                slot = self.slots[node.tensors[key]]
                total = self.gradients[slot.start : slot.stop]
                sums.append(partial(np.add, total, values, out=total))
        return sums

    def initialise(self, seed: int, given: Mapping[str, Array] | None = None) -> None:
        """Draws each tensor from its own stream, so changing one layer affects no other."""
        for name, slot in self.slots.items():
            if self._lender and slot.in_backbone:
                continue
            shape, start = slot.parameter.shape, slot.parameter.start
            if given is not None and name in given:
                first = given[name]
            elif start is None:
                assert slot.layer.initialiser is not None
                random = np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])
                first = slot.layer.initialiser.draw(shape, random)
            else:
                first = np.broadcast_to(start, shape)
            slot.put(self.values, first)
        self._note_loading()

    def load(self, tensors: Mapping[str, Array]) -> None:
        for name, stored in tensors.items():
            self.slots[name].put(self.block_of(self.slots[name]), stored)
        self._note_loading()

    def _note_loading(self) -> None:
        self.block.derived.clear()
        self.version += 1

    def stored(self, names: Collection[str] | None = None) -> dict[str, Array]:
        """These tensors, or every one in the net's order, as a file holds it."""
        if names is not None or self._lender:
            slots = (self.slots[name] for name in (self.slots if names is None else names))
            return {slot.name: slot.fetch(self.block_of(slot)) for slot in slots}
        values = to_host(self.values)
        return {name: slot.fetch(values) for name, slot in self.slots.items()}
