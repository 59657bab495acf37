"""A net: linked, pruned and ordered layers with known shapes. Nothing is allocated here."""

from __future__ import annotations

import copy
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.ini import section_name
from will.config.option import suggestion
from will.costs.base import Cost
from will.costs.pixels import PixelCost
from will.errors import OptionError
from will.layers.base import IdLayer, Layer, Quantisable, Referring, Selection
from will.layers.blend import Blend
from will.layers.initialisers import Initialiser
from will.layers.null import padding_of
from will.layers.pretrained import Pretrained
from will.ops.base import Op, Parameter
from will.solvers.base import Solver
from will.solvers.schedules import Schedule

FIRST, LAST = "layer_in", "layer_out"
IDS = "int64"
Edges = Mapping[str, list[str]]


@dataclass(frozen=True)
class Group:
    """The layers that one section stands for: a use of a block, or a row of copies."""

    name: str
    kind: str
    """A description, such as `residual` or `3 x residual`."""
    members: list[Group | str]
    last: str
    """The layer that gives its output."""

    @cached_property
    def layers(self) -> list[str]:
        """The names of its layers, at any depth."""
        return [
            name
            for member in self.members
            for name in (member.layers if isinstance(member, Group) else [member])
        ]


@dataclass(frozen=True)
class Links:
    order: list[str]
    """The layers from the inputs to the outputs, each after its own. Empty after a mistake."""
    inputs: Edges
    """Each kept layer's inputs. After a mistake, it has those probably meant to be kept."""
    readers: Edges
    """Each layer's readers, whether it is pruned or not."""
    groups: Mapping[str, Group] = field(default_factory=dict)
    """The groups by name, each before those inside it."""
    firsts: Collection[str] = (FIRST,)
    lasts: Collection[str] = (LAST,)
    """The net's outputs, as `firsts` are its inputs."""
    dormant: Collection[str] = ()
    """The inputs that have no column, and the layers that only they feed."""

    @property
    def pruned(self) -> list[str]:
        return [n for n in self.readers if n not in self.inputs and n not in self.dormant]


@dataclass(eq=False)
class Node:
    """An op and the value that it computes."""

    name: str
    """The prefix of its tensors in a checkpoint: `layer_a`, or `layer_a.bn` for an activation."""
    layer: str
    op: Op
    inputs: tuple[Node, ...] = field(default=(), repr=False)
    frozen: bool = False
    dtype: str | None = None
    """The value's type: `IDS`, or None for the net's float type. The builder settles it."""
    tied_to: str = ""
    """The node whose tensors it uses, if it has none of its own."""

    @property
    def shape(self) -> Shape:
        return self.op.output

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return self.op.parameters()

    @cached_property
    def tensors(self) -> dict[str, str]:
        """What a checkpoint calls each of its parameters."""
        return {key: f"{self.tied_to or self.name}.{key}" for key in self.parameters}

    @property
    def learns(self) -> bool:
        return not self.frozen and any(each.trainable for each in self.parameters.values())

    @property
    def quantised(self) -> bool:
        """Whether it multiplies in int8. A layer that thaws goes back to floats."""
        return self.frozen and isinstance(self.op, Quantisable) and self.op.runs_in_int8

    @property
    def salt(self) -> int:
        return zlib.crc32(self.name.encode(errors="replace"))


@dataclass(eq=False)
class NetLayer:
    """One section of the INI: a connection that computes X, then activations that give A."""

    name: str
    connection: Layer
    activations: list[Op]
    inputs: list[NetLayer] = field(default_factory=list, repr=False)
    readers: list[NetLayer] = field(default_factory=list, repr=False)
    nodes: list[Node] = field(default_factory=list, repr=False)
    """The connection's node, which computes X, then the activations', which give A."""
    solver: Solver | None = None
    schedule: Schedule | None = None
    initialiser: Initialiser | None = None
    pretrained: Pretrained | None = None
    load: bool = True
    """Whether it takes its weights from `load_file` or `-m`."""
    freeze_fraction: float = 0.0
    """The share of a run's epochs that pass before it learns."""
    tied_to: str = ""
    """The layer that it repeats for another column, with the same weights."""
    cost: Cost | None = None
    """An output's cost. `cost_weight` and `target` also apply only to an output."""
    cost_weight: float = 1.0
    target: tuple[str, ...] = ()

    @property
    def shape(self) -> Shape:
        return self.connection.output

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The parameters, by their names within the layer: `weight`, `bn.weight`."""
        return {
            f"{node.name}.{key}".removeprefix(f"{self.name}."): parameter
            for node in self.nodes
            for key, parameter in node.parameters.items()
            if not node.tied_to
        }

    @property
    def parameter_count(self) -> int:
        """The number of trained values. As in PyTorch, running statistics do not count."""
        return sum(each.size for each in self.parameters.values() if each.trainable)

    def link(self, earlier: Mapping[str, NetLayer]) -> None:
        """Infer shapes from the inputs, which are among the `earlier` layers, all linked."""
        sources = tuple(layer.nodes[-1] for layer in self.inputs)
        if isinstance(self.connection, Referring) and self.connection.reference:
            self.connection.referenced = _referenced(self.connection.reference, earlier).shape
        self.connection.link(*(node.shape for node in sources))
        nodes = [Node(self.name, self.name, self.connection, sources)]
        uses: Counter[str] = Counter()
        for activation in self.activations:
            activation.link(self.shape)
            uses[activation.name] += 1
            repeat = uses[activation.name] if uses[activation.name] > 1 else ""
            name = f"{self.name}.{activation.name}{repeat}"
            if not activation.is_identity(training=True):
                nodes.append(Node(name, self.name, activation, (nodes[-1],)))
        for node in nodes if self.tied_to else ():
            node.tied_to = self.tied_to + node.name.removeprefix(self.name)
        self.nodes = nodes


def _referenced(name: str, earlier: Mapping[str, NetLayer]) -> NetLayer:
    if section_name(name) not in earlier:
        hint = suggestion(name, earlier) or "; branches run in the order of next"
        raise OptionError(
            f"reference = {name}: no such layer runs before this one{hint}", "reference"
        )
    return earlier[section_name(name)]


@dataclass(frozen=True, eq=False)
class Output:
    """A layer whose value is predicted, and scored against a target."""

    name: str
    node: Node
    target: Node
    loss: Node
    cost: Cost
    weight: float

    @classmethod
    def of(cls, layer: NetLayer, cost: Cost) -> Output:
        node, suffix = layer.nodes[-1], f" of {layer.name}" * (layer.name != LAST)
        skips = cost.absorbs(last_activation(layer)) or isinstance(node.op, Blend)
        scored = node.inputs[0] if skips else node
        target = Node(f"target{suffix}", layer.name, Op())
        target.op.link(cost.target_shape(scored.shape))
        lengths = node.inputs[1:] if isinstance(cost, PixelCost) else ()
        loss = Node(f"cost{suffix}", layer.name, cost, (scored, target, *lengths))
        cost.link(*(each.shape for each in loss.inputs))
        return cls(layer.name, node, target, loss, cost, layer.cost_weight)

    @property
    def scored(self) -> Node:
        """What the cost reads: the output, its logits, or the first input of a blend."""
        return self.loss.inputs[0]

    @property
    def pretrained_forecast(self) -> Node | None:
        """The other input of a blend."""
        others = self.node.inputs[1:] if isinstance(self.node.op, Blend) else ()
        return others[0] if others else None


class Net:
    """A linked net. `input`, `output`, `cost` and `loss` belong to its first ports."""

    def __init__(self, layers: list[NetLayer], links: Links) -> None:
        self.layers = {layer.name: layer for layer in layers}
        """The layers, in the order in which they run."""
        self.links = links
        self.nodes = _with_unlisted([node for layer in layers for node in layer.nodes])
        """The layers' nodes, and those that `will.lengths` has put between them."""
        self.inputs = {name: self.layers[name].nodes[0] for name in links.firsts}
        lasts = (self.layers[name] for name in links.lasts)
        self.outputs = {each.name: Output.of(each, each.cost) for each in lasts if each.cost}
        self.input = next(iter(self.inputs.values()))
        self._lead(next(iter(self.outputs.values())))

    def _lead(self, first: Output) -> None:
        self.output, self.cost, self.loss = first.node, first.cost, first.loss

    def of_output(self, name: str) -> Net:
        """The same nodes, as if that were the only output."""
        other = copy.copy(self)
        other.outputs = {name: self.outputs[name]}
        other._lead(self.outputs[name])
        return other

    @property
    def losses(self) -> list[Node]:
        return [each.loss for each in self.outputs.values()]

    @property
    def results(self) -> list[Node]:
        return [each.node for each in self.outputs.values()]

    @property
    def weighted(self) -> list[Node]:
        """The nodes that have tensors of their own."""
        return [node for node in self.nodes if node.parameters and not node.tied_to]

    def counterparts(self, nodes: Iterable[Node]) -> list[Node]:
        """This net's nodes with the names of another's."""
        named = {node.name: node for node in (*self.nodes, *self.losses)}
        return [named[node.name] for node in nodes]

    def with_frozen(self, names: Collection[str]) -> Net:
        """A copy in which the nodes of these names do not learn. It shares this net's ops."""
        nodes: dict[Node, Node] = {}
        for node in self.nodes:
            inputs = tuple(nodes[each] for each in node.inputs)
            frozen = node.frozen or (node.tied_to or node.name) in names
            nodes[node] = replace(node, inputs=inputs, frozen=frozen)
        layers = {name: replace(layer) for name, layer in self.layers.items()}
        for layer in layers.values():
            layer.nodes = [nodes[node] for node in layer.nodes]
            layer.inputs = [layers[each.name] for each in layer.inputs]
            layer.readers = [layers[each.name] for each in layer.readers]
        return Net(list(layers.values()), self.links)

    @property
    def parameter_count(self) -> int:
        return sum(layer.parameter_count for layer in self.layers.values())

    @property
    def flops(self) -> int:
        """The arithmetic of one sample's forward pass."""
        return sum(node.op.flops() for node in self.nodes if node.inputs)

    @cached_property
    def id_counts(self) -> dict[str, Array | None]:
        """For each input that holds ids, how many each of its places allows, as (H, W, C)."""
        return {k: self._id_counts(v) if v.dtype == IDS else None for k, v in self.inputs.items()}

    def _id_counts(self, first: Node) -> Array:
        shape, most = first.shape, np.iinfo(IDS).max
        counts = np.full(shape.size, most)
        places = {first: np.arange(shape.size).reshape(1, *shape.hwc)}
        for node in self.nodes:
            for source in filter(places.__contains__, node.inputs):
                if isinstance(node.op, Selection):
                    places[node] = node.op.select(places[source])
                elif isinstance(node.op, IdLayer):
                    read = places[source]
                    counts[read] = np.minimum(counts[read], min(node.op.id_count(), most))
        return counts.reshape(shape.hwc)

    def random_input(self, random: np.random.Generator, samples: int, name: str = FIRST) -> Array:
        """(N, H, W, C) values that an input can take: ids within range, or floats from 0 to 1."""
        shape, padding = self.inputs[name].shape, padding_of(self.inputs[name].op)
        size, counts = (samples, *shape.hwc), self.id_counts[name]
        x = (
            random.random(size, np.float32)
            if counts is None
            else random.integers(counts, size=size)
        )
        if padding is not None:
            for steps in x.reshape(samples, 1, -1, 1) if shape.is_flat else x:
                length = random.integers(1, steps.shape[1] + 1)
                steps[:, length:] = np.nan if counts is None else padding
        return x


def _with_unlisted(listed: list[Node]) -> list[Node]:
    """The nodes, and any inputs of theirs that are not listed, each after its inputs."""
    nodes: dict[Node, None] = {}

    def add(node: Node) -> None:
        for source in node.inputs:
            if source not in nodes:
                add(source)
        nodes[node] = None

    for node in listed:
        add(node)
    return list(nodes)


def last_activation(layer: NetLayer) -> Op | None:
    return layer.nodes[-1].op if len(layer.nodes) > 1 else None
