"""Builds a Net from its sections, and records what is wrong with them."""

import copy
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from will.activations.base import Activation
from will.base.shape import Shape
from will.builder.dtypes import settle_dtypes
from will.builder.ends import COST_WEIGHT, TARGET, is_input
from will.builder.joins import INPUTS, check_join
from will.builder.topology import NEXT
from will.builder.transfer import TRANSFER_OPTIONS, read_transfer_keys
from will.builder.twins import Twin, with_twins
from will.config.findings import listed
from will.config.ini import COMMON
from will.config.option import Option, option
from will.config.reader import Reader
from will.costs.base import Cost, ElementwiseCost, default_cost
from will.costs.formula import FormulaCost
from will.costs.quantiles import WithQuantiles
from will.data.features.base import BaseFeature
from will.errors import OptionError
from will.layers.base import Layer, Referring
from will.layers.blend import Blend
from will.layers.conv import Conv
from will.layers.full_connect import FullConnect
from will.layers.initialisers import Initialiser
from will.layers.null import Null
from will.layers.recurrent import RecurrentOp
from will.lengths.masking import PaddingError, mask_padding, require_scorable
from will.net import Links, Net, NetLayer, Node, Output, last_activation
from will.ops.base import Op
from will.ops.registry import Registry, chosen_by
from will.solvers.base import Solver
from will.solvers.schedules import Schedule

MOST_ACTIVATIONS = 32
MOST_VALUES = 2**31 - 1
"""In one sample of a layer's output, and the bound of every whole number in its section."""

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
        self._quantiles = quantiles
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
            if self._quantiles and isinstance(connection, FullConnect) and self._predicts(layer):
                connection.quantiles = len(self._quantiles)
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
        are_sound = [self._read_cost(self._layers[name]) for name in self._links.lasts]
        return Net(list(self._layers.values()), self._links) if all(are_sound) else None

    def _read_cost(self, layer: NetLayer) -> bool:
        """Whether that made the layer an output."""
        reader, name, errors_before = self._reader, layer.name, len(self._reader.errors)
        chosen = reader.value(self._choosers[Cost], name) or default_cost(last_activation(layer))
        kind = self._registry.members(Cost)[chosen]
        layer.cost = cost = reader.read(kind, _cost_section(kind, reader, name))
        layer.cost_weight = reader.value(COST_WEIGHT, name)
        if not any(
            TARGET.name in op.declared for op in (layer.connection, *layer.activations, cost)
        ):
            layer.target = reader.value(TARGET, name)
        if len(reader.errors) > errors_before or name in self._shapeless:
            return False
        try:
            if self._quantiles is not None and self._gives_amounts(layer):
                layer.cost = _with_quantiles(layer, cost, self._quantiles)
            require_scorable(Output.of(layer, layer.cost))
        except OptionError as error:
            origin = cost.origins.get(error.key) or reader.origin(Cost.chooser, name)
            reader.refuse(name, str(error), origin)
            return False
        return True

    def _predicts(self, layer: NetLayer) -> bool:
        """Whether it is an output of amounts, or the trained part of a blend."""
        links = self._links
        if layer.name in links.lasts:
            return self._gives_amounts(layer)
        lasts = (name for name in links.lasts if links.inputs[name][:1] == [layer.name])
        return any(self._reader.value(self._choosers[Layer], name) == Blend.name for name in lasts)

    def _gives_amounts(self, output: NetLayer) -> bool:
        chosen = self._reader.value(self._choosers[Cost], output.name)
        return chosen != "cross_entropy" and default_cost([None, *output.activations][-1]) == "mse"

    def _is_input(self, name: str) -> bool:
        return name in self._links.firsts

    def _read(self, family: Any, section: str) -> Any:
        """After a wrong choice its keys are left unread, since what they mean is unknown."""
        reader = self._reader
        errors_before = len(reader.errors)
        kind = self._registry.members(family)[reader.value(self._choosers[family], section)]
        wrong = len(reader.errors) > errors_before or (kind is Null and not self._is_input(section))
        return kind() if wrong else reader.read(kind, section)

    def _activations(self, section: str) -> list[Op]:
        """Those without mistakes. They keep the shape, so the rest of the net can be checked."""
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
        if message := _misplaced(layer, self._is_input(layer.name)):
            self._reader.refuse(layer.name, message, self._reader.origin(Layer.chooser, layer.name))
            return False
        op = layer.connection
        if isinstance(op, Referring) and op.reference and self._shapeless:
            return False
        if len(known) < len(layer.inputs) and not isinstance(op, FullConnect):  # sized by its keys
            return False
        try:
            _require_modest_numbers(layer)
            layer.link(self._layers)
            _require_modest_shape(layer)
            self._require_own_names(layer)
        except OptionError as error:
            origins = [op.origins.get(error.key) for op in (layer.connection, *layer.activations)]
            if not error.key and hasattr(layer.connection, "output"):  # an activation's mistake
                origins.append(self._reader.origin(Activation.chooser, layer.name))
            shapes = listed(f"{source.name} is {source.shape}" for source in known)
            inputs = f" (its input{'s' * (len(known) > 1)}: {shapes})" if known else ""
            self._reader.refuse(layer.name, f"{error}{inputs}", next(filter(None, origins), None))
            return False
        if remark := _hardly_meant(layer):  # not a warning, which --strict would make an error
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


def _with_quantiles(output: NetLayer, cost: Cost, levels: Sequence[float]) -> Cost:
    last = (output.inputs[0] if isinstance(output.connection, Blend) else output).connection
    if not (isinstance(last, FullConnect) and last.output.is_flat) or last.referenced:
        raise OptionError("quantiles and forecasts need a full_connect layer with node, at the end")
    if not isinstance(cost, ElementwiseCost):
        raise OptionError(f"quantiles and forecasts cannot go with cost = {cost.name}; try l1")
    return WithQuantiles(cost, levels)


def _repeat(original: NetLayer, name: str, inputs: list[NetLayer]) -> NetLayer:
    connection, *activations = map(copy.copy, (original.connection, *original.activations))
    assert isinstance(connection, Layer)
    own: dict[str, Any] = {"inputs": inputs, "readers": [], "tied_to": original.name}
    return replace(original, name=name, connection=connection, activations=activations, **own)


def _misplaced(layer: NetLayer, holds_data: bool) -> str:
    is_null = isinstance(layer.connection, Null)
    if holds_data and layer.inputs:
        return f"is an input, so it cannot be in the next of {layer.inputs[0].name}"
    if holds_data:
        return "" if is_null else "holds the data, so its type must be null"
    if len(layer.inputs) > 1 and not layer.connection.several_inputs:
        names = listed(source.name for source in layer.inputs)
        return f"has several inputs ({names}); join them in a layer with type = combine first"
    return "needs a type, such as full_connect or conv; only an input is null" if is_null else ""


def _hardly_meant(layer: NetLayer) -> str:
    op = layer.connection
    if isinstance(op, RecurrentOp) and op.input.is_flat:
        return (
            f"its flat input is a single step; for a sequence, write data = {op.input.size}, 1, 1"
        )
    if not (isinstance(op, Conv) and op.input.is_sequence and op.output.height == 1):
        return ""
    rows, columns = op.window.rows.size, op.window.columns.size
    remark = f"on a sequence, all but one of the window's {rows} rows meet only padding"
    padding = f" and padding = {op.padding_width}, 0" * isinstance(op.padding_width, int)
    return f"{remark}; window = {columns}, 1{padding} does the same with less work" * (rows > 1)


def _require_modest_numbers(layer: NetLayer) -> None:
    for op in (layer.connection, *layer.activations):
        for name in op.origins:
            value = getattr(op, name)
            for number in value if isinstance(value, tuple) else (value,):
                if isinstance(number, int) and number > MOST_VALUES:
                    raise OptionError(
                        f"{name} = {number:,} is past the limit, {MOST_VALUES:,}", name
                    )


def _require_modest_shape(layer: NetLayer) -> None:
    if layer.shape.size > MOST_VALUES:
        raise OptionError(
            f"its output, {layer.shape}, has {layer.shape.size:,} values for each sample, "
            f"which is past the limit, {MOST_VALUES:,}",
            next(reversed(layer.connection.origins), "type"),
        )


def _cost_section(kind: type[Cost], reader: Reader, output: str) -> str:
    """Where a cost's options are read. The last layer's `formula` may be its activation's."""
    chosen_for_all = reader.origin(Cost.chooser, output) is reader.origin(Cost.chooser, COMMON)
    return COMMON if kind is FormulaCost and chosen_for_all else output
