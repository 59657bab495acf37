"""The shapes and windows that fused ops work on: the whole image's, or a row tile's."""

from dataclasses import replace

from will.base.shape import Shape
from will.layers.conv import Conv
from will.layers.window import Window, Windowed
from will.net import Node


class Geometry:
    """The geometry of the whole image."""

    is_whole = True

    def input(self, node: Node) -> Shape:
        return node.op.input

    def output(self, node: Node) -> Shape:
        return node.shape

    def window(self, op: Windowed) -> Window:
        return op.window


class RowTile(Geometry):
    """Some rows of a conv's output, and what belongs to them in the ops that follow it.

    Those work element by element, or are pools whose windows divide the rows exactly.
    """

    is_whole = False

    def __init__(self, conv: Conv, rows: slice) -> None:
        self._conv, self._rows = conv, rows
        whole = conv.window.rows
        first = rows.start * whole.stride - whole.before
        end = (rows.stop - 1) * whole.stride + whole.reach - whole.before
        start, stop = max(first, 0), min(end, whole.length)
        self.input_rows = slice(start, stop)
        """The input rows that the conv reads. Only a tile at the image's edge has padding."""
        self._slide = replace(whole, length=stop - start, before=start - first, after=end - stop)

    def rows_of(self, height: int) -> slice:
        """The tile's rows in a value of that height, before or after the pool."""
        shrink = self._conv.output.height // height
        return slice(self._rows.start // shrink, self._rows.stop // shrink)

    def input(self, node: Node) -> Shape:
        if node.op is self._conv:
            return node.op.input._replace(height=self._slide.length)
        return self._cut(node.op.input)

    def output(self, node: Node) -> Shape:
        return self._cut(node.shape)

    def window(self, op: Windowed) -> Window:
        if op is self._conv:
            return replace(op.window, rows=self._slide)
        return replace(op.window, rows=replace(op.window.rows, length=self._cut(op.input).height))

    def _cut(self, shape: Shape) -> Shape:
        rows = self.rows_of(shape.height)
        return shape._replace(height=rows.stop - rows.start)


class Tokens(Geometry):
    """The geometry in which each token is a sample of its own."""

    def input(self, node: Node) -> Shape:
        return Shape.flat(node.op.input.channels)

    def output(self, node: Node) -> Shape:
        return Shape.flat(node.shape.channels)
