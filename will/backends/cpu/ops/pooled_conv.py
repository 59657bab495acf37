"""A first conv and its max pool, whose weights' gradient comes from the pool's winners alone."""

import math

from will.backends.cpu.microkernels.picked import picked_product
from will.backends.cpu.ops.base import Block, FusedOp
from will.backends.cpu.ops.conv import DirectConv
from will.backends.cpu.ops.frames import framed, is_padded, patches
from will.backends.cpu.ops.pool import Pooling
from will.backends.cpu.tasks import KernelContext, wide
from will.base.arrays import Array
from will.ops.base import Saved
from will.plan.kernel import Site


def gains_from_winners(site: Site, conv: FusedOp, pool: FusedOp) -> bool:
    """Whether `PooledConv` can replace the two ops, and would be faster.

    It gives no input gradient, and it copies the patches once for each pool window.
    """
    if type(conv) is not DirectConv or not isinstance(pool, Pooling) or pool.mode != "max":
        return False
    first = site.sources(conv.nodes[0])[0] not in site.with_gradient
    copies_little = pool.output.pixels * pool.window.size <= conv.output.pixels
    simple = conv.op.groups == 1 and not is_padded(pool.window) and pool.window.size <= 16
    return conv.has_backward and first and simple and copies_little and conv.op.channel >= 16


class PooledConv(DirectConv):
    description = "direct; its gradient reads only the pool's winners"

    def __init__(self, context: KernelContext, site: Site, conv: FusedOp, pool: FusedOp) -> None:
        assert isinstance(conv, DirectConv) and isinstance(pool, Pooling)
        super().__init__(context, site, conv.nodes[0], conv.op)
        self._pool, self.delivered = pool, pool.output
        self.task_sums = self.op.channel * context.target.padded(math.prod(self.weight_shape[:3]))

    def saved(self) -> dict[str, Saved]:
        return super().saved() | self._pool.saved()

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        return self._pool.forward(block, super().forward(block, x, None), into)

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        task, lanes = block.task, self.context.target.lanes
        self.gather_bias_gradient(block, dy)
        by_window = patches(patches(framed(block, x, self.window), self.window), self._pool.window)
        depth = math.prod(self.weight_shape[:3])
        offered = task.scratch(math.prod(by_window.shape[:3]), self._pool.window.size, depth)
        task.copy(by_window, offered.reshape(by_window.shape))
        transposed = block.sums[self].reshape(self.op.channel, -1)
        if block.first:
            task.clear(transposed)
        winners = self._pool.winners_or_factors(block)
        dy, winners = (each.reshape(len(offered), -1) for each in (dy, winners))
        task.calls += picked_product(task.target, dy, winners, wide(offered, lanes), transposed)
        if block.last:
            task.copy(
                transposed[:, :depth].T,
                self.weight_gradient(block.binding, task.index).reshape(depth, -1),
            )
        return None
