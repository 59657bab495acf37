"""Builds a Net from its sections, and records what is wrong with them."""

from collections.abc import Iterator

from will.activations.base import Activation
from will.config.option import Option, option
from will.config.reader import Reader
from will.costs import Cost, default_cost
from will.errors import OptionError
from will.initialisers import Initialiser
from will.layers.base import Layer
from will.layers.null import Null
from will.links import FIRST, LAST, NEXT, Links
from will.net import Net, NetLayer, last_activation
from will.registry import Registry, chosen_by
from will.schedules import Schedule
from will.solvers.base import Solver

NEED_TRAIN = chosen_by("need_train", option(True, "0 freezes this layer and all that feed it."))
FAMILIES = (Layer, Activation, Solver, Schedule, Initialiser, Cost)


def layer_options(registry: Registry) -> Iterator[Option]:
    """Everything that may stand in a layer's section."""
    yield from (NEXT, NEED_TRAIN)
    for family in FAMILIES:
        yield from registry.options(family)


def assemble(links: Links, reader: Reader, registry: Registry) -> Net | None:
    """The net, or None if it has mistakes; those are left with the reader."""
    layers: dict[str, NetLayer] = {}
    errors_before = len(reader.errors)
    for name in links.order:
        layers[name] = _read_layer(name, [layers[n] for n in links.inputs[name]], reader, registry)
    if not layers:
        return None
    _freeze(layers, reader)
    ordered = list(layers.values())
    chosen = reader.value(registry.chooser(Cost), LAST)
    chosen = chosen or default_cost(last_activation(ordered[-1]))
    cost = reader.read(registry.members(Cost)[chosen], LAST)
    if len(reader.errors) > errors_before:
        return None
    if links.pruned:
        reader.notices.append(
            f"pruned, being on no path from {FIRST} to {LAST}: {', '.join(links.pruned)}"
        )
    try:
        return Net(ordered, links, cost)
    except OptionError as error:
        origin = cost.origins.get(error.key) or reader.origin(Cost.chooser, LAST)
        reader.refuse(LAST, str(error), origin)
        return None


def _read_layer(name: str, inputs: list[NetLayer], reader: Reader, registry: Registry) -> NetLayer:
    errors_before = len(reader.errors)
    connection = registry.read(Layer, reader, name)
    kinds = registry.members(Activation)
    chosen = reader.value(registry.chooser(Activation), name)
    layer = NetLayer(name, connection, [reader.read(kinds[each], name) for each in chosen], inputs)
    for source in inputs:
        source.readers.append(layer)
    if len(reader.errors) == errors_before:
        _link(layer, reader)
    if not layer.nodes or any(node.parameters for node in layer.nodes):
        layer.solver = registry.read(Solver, reader, name)
        layer.initialiser = registry.read(Initialiser, reader, name)
        if layer.solver and layer.solver.has_rate:
            layer.schedule = registry.read(Schedule, reader, name)
    return layer


def _link(layer: NetLayer, reader: Reader) -> None:
    """Infer the layer's shape, unless a mistake upstream has left its inputs without one."""
    if message := _misplaced(layer):
        reader.refuse(layer.name, message, reader.origin(Layer.chooser, layer.name))
    elif all(source.nodes for source in layer.inputs):
        try:
            layer.link()
        except OptionError as error:
            origins = [op.origins.get(error.key) for op in (layer.connection, *layer.activations)]
            sources = ", ".join(f"{source.name} is {source.shape}" for source in layer.inputs)
            message = f"{error} (its input: {sources})" if sources else str(error)
            reader.refuse(layer.name, message, next(filter(None, origins), None))


def _misplaced(layer: NetLayer) -> str:
    is_null = isinstance(layer.connection, Null)
    if layer.name == FIRST:
        return "" if is_null else "holds the data, so its type must be null"
    if len(layer.inputs) > 1 and not layer.connection.several_inputs:
        names = ", ".join(source.name for source in layer.inputs)
        return f"has several inputs ({names}); join them in a layer with type = combine first"
    return f"needs a type, such as full_connect or conv; only {FIRST} is null" if is_null else ""


def _freeze(layers: dict[str, NetLayer], reader: Reader) -> None:
    frozen: set[str] = set()
    for name, layer in reversed(layers.items()):
        if not reader.value(NEED_TRAIN, name) or name in frozen:
            frozen.update(source.name for source in layer.inputs)
            for node in layer.nodes:
                node.frozen = True
