"""Mistakes in one layer that its op cannot see: its place in the net, and its size."""

from will.config.findings import listed
from will.errors import OptionError
from will.layers.conv import Conv
from will.layers.null import Null
from will.layers.recurrent import RecurrentOp
from will.net import NetLayer

MOST_VALUES = 2**31 - 1
"""The limit on one sample of a layer's output, and on any whole number in its section."""


def misplacement(layer: NetLayer, holds_data: bool) -> str:
    is_null = isinstance(layer.connection, Null)
    if holds_data and layer.inputs:
        return f"is an input, so it cannot be in the next of {layer.inputs[0].name}"
    if holds_data:
        return "" if is_null else "holds the data, so its type must be null"
    if len(layer.inputs) > 1 and not layer.connection.several_inputs:
        names = listed(source.name for source in layer.inputs)
        return f"has several inputs ({names}); join them in a layer with type = combine first"
    return "needs a type, such as full_connect or conv; only an input is null" if is_null else ""


def remark_on(layer: NetLayer) -> str:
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


def require_modest_numbers(layer: NetLayer) -> None:
    for op in (layer.connection, *layer.activations):
        for name in op.origins:
            value = getattr(op, name)
            for number in value if isinstance(value, tuple) else (value,):
                if isinstance(number, int) and number > MOST_VALUES:
                    raise OptionError(
                        f"{name} = {number:,} is past the limit, {MOST_VALUES:,}", name
                    )


def require_modest_shape(layer: NetLayer) -> None:
    if layer.shape.size > MOST_VALUES:
        raise OptionError(
            f"its output, {layer.shape}, has {layer.shape.size:,} values for each sample, "
            f"which is past the limit, {MOST_VALUES:,}",
            next(reversed(layer.connection.origins), "type"),
        )
