"""What Python users see of a net and its data. Changing a view never changes the net."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from html import escape

import numpy as np
from numpy.typing import ArrayLike

from will.base.arrays import Array
from will.base.shape import to_nchw
from will.config.ini import section_name
from will.experiment.predictor import Predictor
from will.matrix import Matrix
from will.net import Net, NetLayer
from will.reports.folding import Folding
from will.reports.table import table

# The original's enumerations. Its activations count from -1.
_CONNECTIONS = ("null", "full_connect", "conv", "pool", "direct", "corr", "combine", "extract")
_ACTIVATIONS = (
    *("sigmoid", "relu", "tanh", "clipped_relu", "scale", "softmax", "softmax_fast"),
    *("softmax_log", "findmax", "dropout", "recurrent", "softplus", "lrn", "lcn", "dn", "bn", "st"),
)


class LayerView:
    """One layer. `shape` is (width, height, channels)."""

    def __init__(self, owner: NetView, name: str) -> None:
        self._owner, self._name = owner, name
        layer = self._layer
        self.name = name
        self.type = layer.connection.name
        self.active = [node.op.name for node in layer.nodes[1:]]
        self.shape = tuple(layer.shape)
        self.parameters = layer.parameter_count
        self.next = [reader.name for reader in self._readers]

    @property
    def _layer(self) -> NetLayer:
        return self._owner._net().layers[self._name]

    @property
    def _readers(self) -> list[NetLayer]:
        """The layers that read this one, in the order of `next`."""
        net = self._owner._net()
        return [net.layers[name] for name in net.links.readers[self._name] if name in net.layers]

    def X(self, x: ArrayLike) -> Matrix:
        """The layer's values for the net's inputs `x`, before its activations."""
        return self._values(x, 0)

    def A(self, x: ArrayLike) -> Matrix:
        """The layer's values for the net's inputs `x`, after its activations."""
        return self._values(x, -1)

    def _values(self, x: ArrayLike, node: int) -> Matrix:
        predictor = self._owner._predictor()
        nodes = predictor.model.net.layers[self._name].nodes
        return Matrix.owning(predictor.model.predict(predictor.inputs(x), nodes[node]))

    @property
    def weights(self) -> dict[str, Matrix]:
        """Copies of the tensors, named as in a checkpoint: `weight`, `bn.weight` and so on."""
        parameters = self._owner._predictor().model.parameters
        stored = {
            name.removeprefix(f"{self._name}."): slot.fetch(parameters.values)
            for name, slot in parameters.slots.items()
            if slot.layer.name == self._name
        }
        return {
            k: Matrix.owning(v) if v.ndim > 2 else Matrix.from_array(v) for k, v in stored.items()
        }

    def __repr__(self) -> str:
        return f"<layer {self._name}: {self._layer.connection.name}, {self._layer.shape}>"

    def getName(self) -> str:
        return self._name

    def getOutWidth(self) -> int:
        return self._layer.shape.width

    def getOutHeight(self) -> int:
        return self._layer.shape.height

    def getOutChannel(self) -> int:
        return self._layer.shape.channels

    def getConnection(self) -> int:
        """The original will's number for the layer's type, or 0 if it has none."""
        name = self._layer.connection.name
        return _CONNECTIONS.index(name) if name in _CONNECTIONS else 0

    def getActiveFunction(self) -> int:
        """The original will's number for the layer's last activation, or -1."""
        name = self._layer.activations[-1].name if self._layer.activations else ""
        return _ACTIVATIONS.index(name) if name in _ACTIVATIONS else -1

    def getNextLayersCount(self) -> int:
        return len(self._readers)

    def getNextLayer(self, index: int) -> LayerView:
        return LayerView(self._owner, self._readers[index].name)


class NetView:
    """The layers in the order in which they run, by name or by number.

    The name of a layer that uses a block gives the block's last layer.
    """

    def __init__(self, net: Callable[[], Net], predictor: Callable[[], Predictor]) -> None:
        """A view follows its Brain, so it asks for the present net and weights each time."""
        self._net, self._predictor = net, predictor

    def __len__(self) -> int:
        return len(self._net().layers)

    def __iter__(self) -> Iterator[LayerView]:
        return (LayerView(self, name) for name in self._net().layers)

    def __getitem__(self, key: int | str) -> LayerView:
        names = list(self._net().layers)
        name = section_name(key) if isinstance(key, str) else names[key]
        if group := self._net().links.groups.get(name):
            name = group.last
        if name not in names:
            raise KeyError(f"there is no layer {key}; the layers are {', '.join(names)}")
        return LayerView(self, name)

    @property
    def parameters(self) -> int:
        return self._net().parameter_count

    def _rows(self) -> list[tuple[str, ...]]:
        rows = [("layer", "type", "active", "output", "parameters")]
        for item in (each for each in Folding(self._net()).items() if each.layers):
            last, group = self[item.layers[-1].name], item.group
            kind, active = (group.kind, "") if group else (last.type, ", ".join(last.active))
            shape = str(last._layer.shape)
            rows.append((item.name, kind, active, shape, f"{item.parameter_count:,}"))
        return [*rows, ("total", "", "", "", f"{self.parameters:,}")]

    def __repr__(self) -> str:
        return table(self._rows(), "<<<>>")

    def _repr_html_(self) -> str:
        from will.reports.graph import svg

        rows = "".join(
            f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>"
            for at, row in enumerate(self._rows())
            for tag in ["td" if at else "th"]
        )
        style = "display:flex;flex-wrap:wrap;gap:2em;align-items:flex-start"
        return f'<div style="{style}">{svg(self._net())}<table>{rows}</table></div>'

    def getLayersCount(self) -> int:
        return len(self)

    def getLayer(self, index: int | str) -> LayerView:
        return self[index]


class DataView:
    """A data set in file order, one sample to a column, in its own units."""

    def __init__(self, owner: Predictor, present: Callable[[], Predictor]) -> None:
        self._dataset, self._present = owner.training_data, present
        self._output, self._dtype = owner.model.net.output.shape, owner.model.backend.dtype
        self._takes_ids = bool(owner.model.net.input.dtype)

    def X(self) -> Matrix:
        if self._takes_ids:
            return Matrix.owning(to_nchw(self._dataset.x).astype(np.float64))  # exact up to 2^53
        return self._own_units(np.asarray(self._dataset.x))

    def Y(self) -> Matrix:
        """The targets; for classes, one-hot."""
        dataset, output = self._dataset, self._output
        if dataset.targets is not None:
            return self._own_units(dataset.targets)
        assert dataset.labels is not None
        hot = dataset.labels[:, None] == (np.arange(output.size) if output.size > 1 else 1)
        return Matrix.owning(hot.reshape(-1, *output.chw).astype(self._dtype))

    def A(self) -> Matrix:
        """The present net's output for `X()`."""
        return Matrix.owning(next(iter(self._present().outputs(self._dataset).values())))

    def _own_units(self, values: Array) -> Matrix:
        unit, dtype = 255 if values.dtype == np.uint8 else 1, self._dtype
        return Matrix.owning(np.divide(to_nchw(values), unit, dtype=dtype))
