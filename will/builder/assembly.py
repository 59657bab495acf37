"""Builds a Net from its sections, and records what is wrong with them."""

import copy
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from will.activations.base import Activation
from will.base.shape import Shape
from will.builder.dtypes import settle_dtypes
from will.builder.joins import INPUTS, check_join
from will.builder.layer_checks import (
    misplacement,
    remark_on,
    require_modest_numbers,
    require_modest_shape,
)
from will.builder.outputs import OutputReader
from will.builder.ports import COST_WEIGHT, TARGET, is_input
from will.builder.topology import NEXT
from will.builder.transfer import TRANSFER_OPTIONS, read_transfer_keys
from will.builder.twins import Twin, with_twins
from will.config.findings import listed
from will.config.option import Option, option
from will.config.reader import Reader
from will.costs.base import Cost
from will.data.features.base import BaseFeature
from will.errors import OptionError
from will.layers.base import Layer, Referring
from will.layers.full_connect import FullConnect
from will.layers.initialisers import Initialiser
from will.layers.null import Null
from will.lengths.masking import PaddingError, mask_padding
from will.net import Links, Net, NetLayer, Node
from will.ops.base import Op
from will.ops.registry import Registry, chosen_by
from will.solvers.base import Solver
from will.solvers.schedules import Schedule

MOST_ACTIVATIONS = 32

NEED_TRAIN = chosen_by("need_train", option(True, "0 freezes this layer and all that feed it."))
REPEAT = chosen_by(
    "repeat",
    option(
        None,
        "Chains copies of this layer or block, each with its own weights. 0 passes the input on.",
        kind=int,
        minimum=0,
    ),
)
LAYER_FAMILIES = (Layer, Activation, Solver, Schedule, Initialiser, Cost)


def layer_options(registry: Registry) -> Iterator[Option]:
    """Everything that may stand in a layer's section."""
    yield from (NEXT, INPUTS, REPEAT, NEED_TRAIN, TARGET, COST_WEIGHT, *TRANSFER_OPTIONS)
    for family in LAYER_FAMILIES:
        yield from registry.options(family)


def assemble(
    links: Links,
    reader: Reader,
    registry: Registry,
    unsized: Collection[str] = (),
    quantiles: Sequence[float] | None = None,
) -> Net | None:
    """The net, or None if it has mistakes; those are left with the reader.

    Outputs of amounts give the `quantiles` too. A forecast has some, or an empty list.
    """
    errors_before = len(reader.errors)
    for name in (name for name in links.dormant if is_input(name, reader.entries(name))):
        reader.value(registry.chooser(BaseFeature), name)
    links, twins = with_twins(links, reader, registry)
    builder = _Assembler(links, reader, registry, quantiles)
    for name in links.order:
        builder.add(name, twins.get(name))
        if name in unsized:
            builder.forget_shape(name)
    net = builder.finish() if links.order else None
    if links.pruned:
        kept = set(map(reader.outermost, links.inputs))
        shown = (name if (top := reader.outermost(name)) in kept else top for name in links.pruned)
        names = listed(dict.fromkeys(shown))
        ends = f"{' or '.join(links.firsts)} to {' or '.join(links.lasts)}"
        reader.notices.append(f"pruned, being on no path from {ends}: {names}")
    return net if len(reader.errors) == errors_before else None


class _Assembler:
    def __init__(
        self, links: Links, reader: Reader, registry: Registry, quantiles: Sequence[float] | None
    ) -> None:
        self._links, self._reader, self._registry = links, reader, registry
        self._outputs = OutputReader(links, reader, registry, quantiles)
        self._choosers = {family: registry.chooser(family) for family in LAYER_FAMILIES}
        self._layers: dict[str, NetLayer] = {}
        self._shapeless: set[str] = set()
        """Layers that a mistake, theirs or one upstream, has left with a made-up shape."""
        self._owners: dict[str, str] = {}

    def add(self, name: str, twin: Twin | None) -> None:
        reader, inputs = self._reader, [self._layers[each] for each in self._links.inputs[name]]
        errors_before = len(reader.errors)
        if twin and twin.column:
            layer = _repeat(self._layers[twin.original], name, inputs)
            valid = twin.original not in self._shapeless
        else:
            connection = self._read(Layer, name)
            if isinstance(connection, Null) and self._is_input(name):
                connection.feature = reader.value(self._registry.chooser(BaseFeature), name)
            valid = len(reader.errors) == errors_before
            layer = NetLayer(name, connection, self._activations(name), inputs)
            check_join(layer, reader, self._links)
            self._outputs.add_quantiles(layer)
        if twin and isinstance(layer.connection, Null):
            columns = reader.value(Null.declared["columns"], twin.original)
            layer.connection.columns = columns[twin.column : twin.column + 1]
        for source in inputs:
            source.readers.append(layer)
        if not (valid and self._link(layer)):
            self._shapeless.add(name)
            layer.nodes = [Node(name, name, Op())]
            layer.nodes[0].op.link(Shape.flat(1))
        self._layers[name] = layer
        if layer.tied_to:
            for node, original in zip(layer.nodes, self._layers[layer.tied_to].nodes, strict=True):
                node.frozen = original.frozen
        elif name in self._shapeless or any(node.parameters for node in layer.nodes):
            layer.solver = self._read(Solver, name)
            layer.initialiser = self._read(Initialiser, name)
            read_transfer_keys(layer, reader)
            if layer.solver and layer.solver.has_rate:
                layer.schedule = self._read(Schedule, name)

    def forget_shape(self, name: str) -> None:
        self._shapeless.add(name)

    def finish(self) -> Net | None:
        self._freeze()
        if not self._shapeless:
            self._settle_dtypes()
            self._mask_padding()
        are_sound = [
            self._outputs.read_cost(self._layers[name], name not in self._shapeless)
            for name in self._links.lasts
        ]
        return Net(list(self._layers.values()), self._links) if all(are_sound) else None

    def _is_input(self, name: str) -> bool:
        return name in self._links.firsts

    def _read(self, family: Any, section: str) -> Any:
        """A family's member for a section. After a wrong choice, its keys are left unread."""
        reader = self._reader
        errors_before = len(reader.errors)
        kind = self._registry.members(family)[reader.value(self._choosers[family], section)]
        wrong = len(reader.errors) > errors_before or (kind is Null and not self._is_input(section))
        return kind() if wrong else reader.read(kind, section)

    def _activations(self, section: str) -> list[Op]:
        """The valid activations. They keep the shape, so the rest of the net can be checked."""
        reader, chooser = self._reader, self._choosers[Activation]
        chosen = reader.value(chooser, section)
        if len(chosen) > MOST_ACTIVATIONS:
            message = f"active lists {len(chosen)}; a layer may have {MOST_ACTIVATIONS} activations"
            reader.refuse(section, message, reader.origin(chooser, section))
            return []
        valid = []
        for name in chosen:
            errors_before = len(reader.errors)
            activation = reader.read(self._registry.members(Activation)[name], section)
            valid += [activation] if len(reader.errors) == errors_before else []
        return valid

    def _link(self, layer: NetLayer) -> bool:
        """Infer the layer's shape, if that can be done."""
        known = [source for source in layer.inputs if source.name not in self._shapeless]
        if message := misplacement(layer, self._is_input(layer.name)):
            self._reader.refuse(layer.name, message, self._reader.origin(Layer.chooser, layer.name))
            return False
        op = layer.connection
        if isinstance(op, Referring) and op.reference and self._shapeless:
            return False
        if len(known) < len(layer.inputs) and not isinstance(op, FullConnect):  # sized by its keys
            return False
        try:
            require_modest_numbers(layer)
            layer.link(self._layers)
            require_modest_shape(layer)
            self._require_own_names(layer)
        except OptionError as error:
            origins = [op.origins.get(error.key) for op in (layer.connection, *layer.activations)]
            if not error.key and hasattr(layer.connection, "output"):  # an activation's mistake
                origins.append(self._reader.origin(Activation.chooser, layer.name))
            shapes = listed(f"{source.name} is {source.shape}" for source in known)
            inputs = f" (its input{'s' * (len(known) > 1)}: {shapes})" if known else ""
            self._reader.refuse(layer.name, f"{error}{inputs}", next(filter(None, origins), None))
            return False
        if remark := remark_on(layer):  # not a warning, which --strict would make an error
            self._reader.notices.append(f"[{layer.name}] {remark}")
        return True

    def _require_own_names(self, layer: NetLayer) -> None:
        for node in layer.nodes:
            for tensor in () if node.tied_to else node.tensors.values():
                if (owner := self._owners.setdefault(tensor, layer.name)) != layer.name:
                    raise OptionError(f"and {owner} would both save {tensor}; rename one of them")

    def _settle_dtypes(self) -> None:
        nodes = [node for layer in self._layers.values() for node in layer.nodes]
        firsts = [self._layers[name].nodes[0] for name in self._links.firsts]
        for node, message in settle_dtypes(nodes, firsts):
            origin = self._reader.origin(node.op.chooser, node.layer)
            self._reader.refuse(node.layer, message, origin)

    def _mask_padding(self) -> None:
        try:
            if not self._reader.errors:
                mask_padding(list(self._layers.values()), self._links)
        except PaddingError as error:
            op, layer = error.node.op, error.node.layer
            origin = op.origins.get(error.key) or self._reader.origin(op.chooser, layer)
            self._reader.refuse(layer, str(error), origin)

    def _freeze(self) -> None:
        frozen: set[str] = set()
        for name, layer in reversed(self._layers.items()):
            if not self._reader.value(NEED_TRAIN, layer.tied_to or name) or name in frozen:
                frozen.update(source.name for source in layer.inputs)
                for node in layer.nodes:
                    node.frozen = True


def _repeat(original: NetLayer, name: str, inputs: list[NetLayer]) -> NetLayer:
    connection, *activations = map(copy.copy, (original.connection, *original.activations))
    assert isinstance(connection, Layer)
    own: dict[str, Any] = {"inputs": inputs, "readers": [], "tied_to": original.name}
    return replace(original, name=name, connection=connection, activations=activations, **own)
