"""The rule that offers fused chains, and splits a single image among threads by its rows."""

import itertools
import math
from dataclasses import replace

from will.backends.cpu.fusion import fuse
from will.backends.cpu.geometry import RowTile
from will.backends.cpu.jit.sizes import even_parts
from will.backends.cpu.tasks import KernelContext, Stage
from will.backends.cpu.token_chain import fuse_tokens
from will.backends.rules import kernel_rule
from will.layers.conv import Conv
from will.layers.pool import Pool
from will.matrix import Matrix
from will.net import Node
from will.plan.kernel import Action, Binding, Kernel, Site

_ROWS_TOGETHER = 4  # of the conv's output, so that no row tile ends within a usual Winograd tile


@kernel_rule
def fusion_rule(context: KernelContext, site: Site) -> Kernel | str | None:
    if tokens := fuse_tokens(context, site):
        return tokens
    chain = fuse(context, site)
    if not isinstance(chain, Kernel):
        return chain
    nodes = list(itertools.takewhile(_works_by_rows, chain.nodes))
    if nodes and len(tiles := _row_tiles(context, site, nodes)) > 1:
        return RowTiles(context, replace(site, chain=nodes), tiles)
    return chain


def _row_tiles(context: KernelContext, site: Site, nodes: list[Node]) -> list[RowTile]:
    """The row tiles, if any. They beat a split by channels if the image outweighs the weights."""
    conv = nodes[0].op
    if site.training or site.batch > 1 or type(conv) is not Conv:
        return []
    slide, pools = conv.window.rows, [n.op for n in nodes if isinstance(n.op, Pool)]
    weights = nodes[0].parameters["weight"].size
    reads_only_padding = max(slide.before, slide.after) >= slide.reach  # as a tile might
    if weights > conv.output.size or reads_only_padding:
        return []
    unit = math.lcm(math.prod(pool.window.rows.size for pool in pools), _ROWS_TOGETHER)
    tasks = context.task_count(conv.flops() / 2 / context.target.lanes, overhead=2 * weights)
    return [RowTile(conv, rows) for rows in even_parts(conv.output.height, tasks, unit)]


def _works_by_rows(node: Node) -> bool:
    """Whether the op can run on row tiles. A pool can if its windows divide the rows exactly."""
    if not isinstance(pool := node.op, Pool):
        return True
    rows = pool.window.rows
    exact = rows.stride == rows.size and rows.steps * rows.size == rows.length == rows.extent
    return exact and not pool.reverse


class RowTiles(Kernel):
    def __init__(self, context: KernelContext, site: Site, tiles: list[RowTile]) -> None:
        self._context, self._chains = context, dict[RowTile, Kernel]()
        for tile in tiles:
            chain = fuse(context.alone(tile), replace(site, weights_change=False))
            assert isinstance(chain, Kernel) and chain.nodes == tuple(site.chain)
            self._chains[tile] = chain
        self.nodes, method = tuple(site.chain), self._chains[tiles[0]].description
        self.description = f"{method}; in {len(tiles)} row tiles"

    def prepare(self, binding: Binding) -> list[Action]:
        return [action for chain in self._chains.values() for action in chain.prepare(binding)]

    def forward(self, binding: Binding) -> list[Action]:
        together = Stage(self._context, [])
        for tile, chain in self._chains.items():
            (stage,) = chain.forward(_bound_to(tile, binding))
            assert isinstance(stage, Stage)
            together.tasks += stage.tasks
        return [together]


def _bound_to(tile: RowTile, binding: Binding) -> Binding:
    def rows(matrix: Matrix) -> Matrix:
        return Matrix.sharing(matrix.tensor[:, tile.rows_of(matrix.tensor.shape[1])])

    x, *others = binding.inputs
    inputs = [Matrix.sharing(x.tensor[:, tile.input_rows]), *map(rows, others)]
    return replace(binding, inputs=inputs, y=rows(binding.y))
