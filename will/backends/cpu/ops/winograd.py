"""Winograd's convolution: tiles are transformed so that far fewer products are needed.

In the transformed space each place in a tile is a matrix product of its own, over the channels.
The backward pass is the same in reverse, with every matrix transposed.
"""

from collections.abc import Callable
from functools import partial

from will.backends.cpu.ops.base import Block, temporary
from will.backends.cpu.ops.conv import Convolution, fetch_cost, is_cold, overlapped
from will.backends.cpu.ops.folding import Folding
from will.backends.cpu.ops.tiles import Tiles
from will.backends.cpu.ops.toom_cook import toom_cook
from will.backends.cpu.packing import Packed, odd_lines, pack, spaced
from will.backends.cpu.tasks import KernelContext, Stage, Task, wide
from will.base.arrays import Array
from will.layers.conv import Conv
from will.net import Node
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Site

_TRANSFORM_COST = 10  # vector instructions for each place of a tile, with its trips to the cache
_RENEWAL_COST = 10  # and for each weight, which training must transform anew in every step
_START_COST = 4  # of a sum in a product
_LEAST_TILES, _TILE_UNIT = 24, 12  # in one product; the unit suits its usual heights
_TILE_FLOATS = 48 << 10  # the transformed tiles that fit the cache beside the weights
_MOST_KEPT = 1 << 18  # transformed weights that are worth keeping though the weights change


class WinogradBase(Convolution):
    """The tiles, and the transformed weights."""

    def __init__(
        self, context: KernelContext, site: Site, node: Node, op: Conv, tile: tuple[int, int]
    ) -> None:
        super().__init__(context, site, node, op)
        self.folding = Folding(self.window)
        window = self.folding.window
        self._taps = (window.rows.size, window.columns.size)
        self.tiles = Tiles(window, *map(toom_cook, tile, self._taps))
        self.reads, self.writes = self.input.channels * self.folding.factor, self.output.channels
        self.transformed_size = self.tiles.places * self.reads * self.writes
        self._changes = site.weights_change and node.learns
        self._just_in_time = self._changes and self.transformed_size > _MOST_KEPT
        """Whether it transforms its weights before each use, in memory that layers share."""

    @property
    def name(self) -> str:
        down, across = (
            length - taps + 1 for length, taps in zip(self.tiles.shape, self._taps, strict=True)
        )
        folded = ", with the stride folded into the channels" * (self.folding.factor > 1)
        return f"Winograd F({across}x{down}, {self._taps[1]}x{self._taps[0]}){folded}"

    def cost(self, together: int) -> float:
        """The work for one sample, if each product takes `together` tiles."""
        reads, writes = map(self.context.vectors, (self.reads, self.writes))
        places, rows = self.tiles.places, max(together, 4)  # fewer leave the multipliers idle
        products = places * rows * (self.reads + _START_COST) * writes
        each_tile = overlapped(products, fetch_cost(self.transformed_size)) / together
        each_tile += places * _TRANSFORM_COST * (reads + writes)
        renewal = places * self.reads * writes * _RENEWAL_COST + fetch_cost(self.transformed_size)
        folding = 4 * self.input.pixels * self.context.vectors(self.input.channels)
        return (
            self.tiles.count * each_tile
            + renewal / self._batch * self._changes
            + folding * (self.folding.factor > 1)
        )

    def saved(self) -> dict[str, Saved]:
        kept: dict[str, Saved] = {}
        for side in self._sides if self._just_in_time else ():
            kept[f"{side} weights"] = temporary(self._packed_size(side), side == "backward")
        return kept

    def prepare(self, binding: Binding) -> list[Action]:
        return [] if self._just_in_time else self.renew(binding, *self._sides)

    def renew(self, binding: Binding, *sides: str) -> list[Action]:
        weight, actions = self.weight(binding), list[Action]()
        if self.folding.factor > 1:
            (task,) = self.context.tasks(1)
            folded = self.owned("folded", *self._taps, self.reads, self.writes)
            for plain, part in self.folding.weights(weight, folded):
                task.copy(plain, part)
            weight, actions = folded, [Stage(self.context, [task])]
        panels = [
            (part[:, :, at], run[:, at])
            for side in sides
            for part, run in self.weights(binding, side).beside(
                weight if side == "forward" else weight.swapaxes(2, 3)
            )
            for at in range(run.shape[1])
        ]
        work = len(sides) * self.transformed_size / self.context.target.lanes * _RENEWAL_COST
        shares = self.context.split(len(panels), work, overhead=0)
        for task, some in shares:
            for part, run in panels[some]:
                with task.scope():
                    dense = part
                    if part.strides[-1] > part.itemsize:
                        pack(task, part, dense := task.scratch(*part.shape))
                    self.tiles.from_taps(task, dense, run)
        return [*actions, self.context.stage(shares)]

    def weights(self, binding: Binding, side: str) -> Packed:
        allocate: Callable[[int], Array] = partial(self.kept, binding, (side, self.tiles.shape))
        if self._just_in_time:
            allocate = partial(self.space, binding, f"{side} weights")
        cold, stack = is_cold(self.transformed_size), (self.tiles.places,)
        return Packed(self.context.target, *self._sizes(side), allocate, cold, stack=stack)

    def planes(self, allocate: Callable[[int], Array], rows: int, columns: int) -> Array:
        """A matrix for each place of a tile."""
        width = spaced(self.context.target.padded(columns))
        planes = allocate(self.planes_size(rows, columns)).reshape(self.tiles.places, -1)
        return planes[:, : rows * width].reshape(-1, rows, width)[..., :columns]

    def planes_size(self, rows: int, columns: int) -> int:
        width = spaced(self.context.target.padded(columns))
        return self.tiles.places * odd_lines(rows * width)

    def gather(self, task: Task, side: str, images: Array, some: slice, space: Array) -> None:
        zeros = self.owned("zeros", max(self.reads, self.writes))
        self.tiles.gather(task, side, images, some, space, zeros)

    @property
    def _sides(self) -> tuple[str, ...]:
        return ("forward", "backward") if self.has_backward and self.wants_dx else ("forward",)

    def _sizes(self, side: str) -> tuple[int, int]:
        return (self.reads, self.writes) if side == "forward" else (self.writes, self.reads)

    def _packed_size(self, side: str) -> int:
        return Packed.size(self.context.target, *self._sizes(side), (self.tiles.places,))


class Winograd(WinogradBase):
    """Winograd's conv for a few cached tiles at a time, past which the weights stream."""

    def __init__(
        self, context: KernelContext, site: Site, node: Node, op: Conv, tile: tuple[int, int]
    ) -> None:
        super().__init__(context, site, node, op, tile)
        self.task_sums = self.planes_size(self.reads, self.writes) * node.learns

    @property
    def _most_tiles(self) -> int:
        by_cache = _TILE_FLOATS // self.planes_size(1, self.reads + self.writes)
        return max(by_cache, _LEAST_TILES)

    @property
    def work(self) -> float:
        tiles = self.tiles.count * -(-self._batch // self.context.threads)
        return self.cost(min(tiles, self._most_tiles))

    @property
    def least_block(self) -> int:
        return -(-self._most_tiles // self.tiles.count)

    def overhead(self, backward: bool) -> float:
        return self.transformed_size * (2 if backward else 0.25)

    def saved(self) -> dict[str, Saved]:
        return Convolution.saved(self) | super().saved()

    def before_forward(self, binding: Binding) -> list[Action]:
        return self.renew(binding, "forward") if self._just_in_time else []

    def before_backward(self, binding: Binding) -> list[Action]:
        return self.renew(binding, "backward") if self._just_in_time and self.wants_dx else []

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        def stretch(some: slice, inputs: Array, products: Array) -> None:
            self.gather(task, "input", folded, some, inputs)
            weights.multiply(task, inputs, products)
            self.tiles.scatter(task, "output", products, some, y, self.bias(block))

        task, weights = block.task, self.weights(block.binding, "forward")
        y = block.output(into, *self.output.hwc)
        with task.scope():
            folded = self.folding.images(task, x)
            self._in_stretches(block, stretch)
        return y

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        def stretch(some: slice, inputs: Array, products: Array) -> None:
            self.gather(task, "output", dy, some, products)
            if self.node.learns:
                self.gather(task, "input", folded, some, inputs)
                right, sums = (wide(each, task.target.lanes) for each in (products, gradient))
                task.multiply(
                    inputs.swapaxes(1, 2), right, sums, add=bool(some.start or block.before)
                )
            if self.wants_dx:
                self.weights(block.binding, "backward").multiply(task, products, inputs)
                self.tiles.scatter(task, "input", inputs, some, folded_dx, None)

        task, dx = block.task, None
        self.gather_bias_gradient(block, dy)
        if self.wants_dx:
            dx = block.output(into, *self.input.hwc)
            folded_dx = self.folding.images(task, dx, copy=False)
            if not add:
                task.clear(dx)
        if self.node.learns:
            folded = self.folding.images(task, x)
            gradient = self.planes(lambda _: block.sums[self], self.reads, self.writes)
        self._in_stretches(block, stretch)
        if self.node.learns and block.last:
            self._to_weights(task, gradient, self.weight_gradient(block.binding, task.index))
        if self.wants_dx and folded_dx is not dx:
            self.folding.add_to_images(task, folded_dx, dx)
        return dx

    def _to_weights(self, task: Task, transformed: Array, gradient: Array) -> None:
        if self.folding.factor == 1:
            self.tiles.to_taps(task, transformed, gradient)
            return
        folded = task.scratch(*self._taps, self.reads, self.writes, dense=True)
        self.tiles.to_taps(task, transformed, folded)
        for plain, part in self.folding.weights(gradient, folded):
            task.copy(part, plain)

    def _in_stretches(self, block: Block, write: Callable[[slice, Array, Array], None]) -> None:
        """Calls `write` with each run of tiles, and with room before and after the product."""

        def stretch(index: int) -> None:
            some = slice(index * size, tiles if index == count - 1 else (index + 1) * size)
            rooms = (
                self.planes(task.scratch, some.stop - some.start, n)
                for n in (self.reads, self.writes)
            )
            write(some, *rooms)

        task, tiles = block.task, len(block) * self.tiles.count
        size = self._most_tiles - self._most_tiles % _TILE_UNIT
        count = max(1, round(tiles / size))
        # The first begins the sums, and the last takes what is left.
        task.repeat(1, stretch)
        task.repeat(max(count - 2, 0), lambda index: stretch(1 + index))
        task.repeat(int(count > 1), lambda _: stretch(count - 1))
