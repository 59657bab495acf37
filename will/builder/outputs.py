"""Reads what makes a layer an output: its cost, its target and any quantiles."""

from collections.abc import Sequence

from will.builder.ports import COST_WEIGHT, TARGET
from will.config.ini import COMMON
from will.config.reader import Reader
from will.costs.base import Cost, ElementwiseCost, default_cost
from will.costs.formula import FormulaCost
from will.costs.quantiles import WithQuantiles
from will.errors import OptionError
from will.layers.base import Layer
from will.layers.blend import Blend
from will.layers.full_connect import FullConnect
from will.lengths.masking import require_scorable
from will.net import Links, NetLayer, Output, last_activation
from will.ops.registry import Registry


class OutputReader:
    def __init__(
        self, links: Links, reader: Reader, registry: Registry, quantiles: Sequence[float] | None
    ) -> None:
        self._links, self._reader, self._registry = links, reader, registry
        self._quantiles = quantiles
        self._choosers = {family: registry.chooser(family) for family in (Layer, Cost)}

    def add_quantiles(self, layer: NetLayer) -> None:
        """Widens a regression's last layer, before it is linked."""
        if self._quantiles and isinstance(layer.connection, FullConnect) and self._predicts(layer):
            layer.connection.quantiles = len(self._quantiles)

    def read_cost(self, layer: NetLayer, is_linked: bool) -> bool:
        """Reads the cost and the target, and returns whether they fit the layer."""
        reader, name, errors_before = self._reader, layer.name, len(self._reader.errors)
        chosen = reader.value(self._choosers[Cost], name) or default_cost(last_activation(layer))
        kind = self._registry.members(Cost)[chosen]
        layer.cost = cost = reader.read(kind, _cost_section(kind, reader, name))
        layer.cost_weight = reader.value(COST_WEIGHT, name)
        if not any(
            TARGET.name in op.declared for op in (layer.connection, *layer.activations, cost)
        ):
            layer.target = reader.value(TARGET, name)
        if len(reader.errors) > errors_before or not is_linked:
            return False
        try:
            if self._quantiles is not None and self._is_regression(layer):
                layer.cost = _with_quantiles(layer, cost, self._quantiles)
            require_scorable(Output.of(layer, layer.cost))
        except OptionError as error:
            origin = cost.origins.get(error.key) or reader.origin(Cost.chooser, name)
            reader.refuse(name, str(error), origin)
            return False
        return True

    def _predicts(self, layer: NetLayer) -> bool:
        """Whether the layer is a regression's output, or the trained part of a blend."""
        links = self._links
        if layer.name in links.lasts:
            return self._is_regression(layer)
        lasts = (name for name in links.lasts if links.inputs[name][:1] == [layer.name])
        return any(self._reader.value(self._choosers[Layer], name) == Blend.name for name in lasts)

    def _is_regression(self, output: NetLayer) -> bool:
        chosen = self._reader.value(self._choosers[Cost], output.name)
        return chosen != "cross_entropy" and default_cost([None, *output.activations][-1]) == "mse"


def _with_quantiles(output: NetLayer, cost: Cost, levels: Sequence[float]) -> Cost:
    last = (output.inputs[0] if isinstance(output.connection, Blend) else output).connection
    if not (isinstance(last, FullConnect) and last.output.is_flat) or last.referenced:
        raise OptionError("quantiles and forecasts need a full_connect layer with node, at the end")
    if not isinstance(cost, ElementwiseCost):
        raise OptionError(f"quantiles and forecasts cannot go with cost = {cost.name}; try l1")
    return WithQuantiles(cost, levels)


def _cost_section(kind: type[Cost], reader: Reader, output: str) -> str:
    """Where a cost's options are read. The last layer's `formula` may be its activation's."""
    chosen_for_all = reader.origin(Cost.chooser, output) is reader.origin(Cost.chooser, COMMON)
    return COMMON if kind is FormulaCost and chosen_for_all else output
