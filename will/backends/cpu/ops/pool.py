from functools import cached_property

import numpy as np

from will.backends.cpu.microkernels.window import fold, spread
from will.backends.cpu.ops.base import Block, FusedOp
from will.backends.cpu.ops.frames import framed, gathering, is_padded, is_tiling, new_frame, patches
from will.backends.cpu.tasks import KernelContext
from will.base.arrays import Array
from will.base.shape import Shape
from will.layers.pool import Pool
from will.net import Node
from will.ops.base import Saved
from will.plan.kernel import Site


class Pooling(FusedOp):
    """A pool. A max pool notes each window's winner, so that its input need not be kept."""

    def __init__(self, context: KernelContext, site: Site, node: Node, op: Pool) -> None:
        super().__init__(context, site, [node])
        self.op, self.window = op, context.geometry.window(op)
        self.mode = "max" if op.pool_type == "max" else "mean"
        self.splits_channels = not op.reverse
        self._padding = -np.inf if self.mode == "max" else 0
        self.description = "vector pooling"

    @property
    def work(self) -> float:
        pixels = min(self.input.pixels, self.output.pixels) * self.window.size
        return 2 * pixels * self.context.vectors(self.input.channels)

    def saved(self) -> dict[str, Saved]:
        if self.mode != "max" or not self.has_backward:
            return {}
        channels = self.context.target.padded(self.output.channels)
        dtype = np.min_scalar_type(self.window.size - 1).name
        return {self._key: Saved(Shape(*self.output[:2], channels), dtype=dtype)}

    def room_for_input(self, block: Block) -> Array | None:
        if self.op.reverse or not is_padded(self.window):
            return None
        channels = len(range(self.input.channels)[block.channels])
        return new_frame(block, self.window, channels, self._padding)

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        x = x if self.place else x[..., block.channels]
        return (
            self._spread(block, x, into, False) if self.op.reverse else self._fold(block, x, into)
        )

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        if self.op.reverse:
            return block.deliver(self._fold(block, dy, None if add else into), into, add)
        return self._spread(block, dy, into, add)

    def _fold(self, block: Block, large: Array, into: Array | None) -> Array:
        windows = patches(framed(block, large, self.window, self._padding), self.window)
        small = block.output(into, *windows.shape[1:3], large.shape[-1])
        block.task.calls.append(fold(self.mode, windows, small, self.winners_or_factors(block)))
        return small

    def _spread(self, block: Block, small: Array, into: Array | None, add: bool) -> Array:
        tiles = is_tiling(self.window)
        windows, large = gathering(block, self.window, small.shape[-1], into, add, not tiles)
        adds = not tiles or (add and large is into)
        block.task.calls.append(
            spread(self.mode, windows, small, self.winners_or_factors(block), adds)
        )
        return block.deliver(large, into, add)

    def winners_or_factors(self, block: Block) -> Array:
        if self.mode == "mean":
            return self._factors
        return block.binding.saved[self._key].tensor[block.samples] if self.has_backward else None

    @property
    def _key(self) -> str:
        return f"winners of {self.nodes[0].name}"

    @cached_property
    def _factors(self) -> Array:
        one = np.ones(1, np.float32)
        if self.op.reverse and self.op.nearest:
            return one
        return 1 / self.op.divisors(one)[: self.window.rows.steps]  # a row tile has fewer
