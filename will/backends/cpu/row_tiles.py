"""One image on several threads: each runs the same chain on a band of its rows."""

import copy
import math
from dataclasses import replace

from will.backends.cpu.fusion import chain_rule
from will.backends.cpu.microkernels.product import even_parts
from will.backends.cpu.tasks import KernelContext, Stage
from will.layers.conv import Conv
from will.layers.pool import Pool
from will.layers.window import Slide
from will.matrix import Matrix
from will.net import Node
from will.plan.kernel import Action, Binding, Kernel, Site

_ROWS_TOGETHER = 4  # of the conv's output, so that no band ends within a usual Winograd tile


def row_tiled_chain_rule(context: KernelContext, site: Site) -> Kernel | str | None:
    """Where an image outweighs the weights, bands beat the chain's own split by channels."""
    chain, conv = chain_rule(context, site), site.chain[0].op
    if not isinstance(chain, Kernel) or site.training or site.batch > 1 or type(conv) is not Conv:
        return chain
    pools = [node.op for node in chain.nodes if isinstance(node.op, Pool)]
    if not all(_tiles(pool) for pool in pools):
        return chain
    shrink = math.prod(pool.window.rows.size for pool in pools)
    tasks = context.task_count(conv.flops() / 2 / context.target.lanes)
    bands = even_parts(conv.output.height, tasks, math.lcm(shrink, _ROWS_TOGETHER))
    weights = site.chain[0].parameters["weight"].size
    rows = conv.window.rows
    if len(bands) < 2 or weights > conv.output.size or max(rows.before, rows.after) >= rows.reach:
        return chain
    return RowTiles(context, site, chain, conv, bands)


class RowTiles(Kernel):
    def __init__(
        self, context: KernelContext, site: Site, whole: Kernel, conv: Conv, bands: list[slice]
    ) -> None:
        self._context, self.nodes, self._height = context, whole.nodes, conv.output.height
        self.description = f"{whole.description}; in {len(bands)} bands"
        self._bands: list[tuple[Kernel, slice, slice]] = []
        for task, rows in enumerate(bands):
            slide, reads = _band_of(conv.window.rows, rows)
            nodes = _cut(site, whole.nodes, slide)
            chain = chain_rule(context.alone(task), replace(site, chain=nodes, sources=_inputs))
            assert isinstance(chain, Kernel) and len(chain.nodes) == len(nodes)
            self._bands.append((chain, reads, rows))

    def prepare(self, binding: Binding) -> list[Action]:
        return [action for chain, *_ in self._bands for action in chain.prepare(binding)]

    def forward(self, binding: Binding) -> list[Action]:
        together = Stage(self._context, [])
        for chain, reads, rows in self._bands:
            x, *others = binding.inputs
            inputs = [Matrix.sharing(x.tensor[:, reads]), *(self._rows(m, rows) for m in others)]
            (stage,) = chain.forward(replace(binding, inputs=inputs, y=self._rows(binding.y, rows)))
            assert isinstance(stage, Stage)
            together.tasks += stage.tasks
        return [together]

    def _rows(self, matrix: Matrix, rows: slice) -> Matrix:
        """What corresponds to these rows of the conv's output, before or after the pool."""
        shrink = self._height // matrix.tensor.shape[1]
        return Matrix.sharing(matrix.tensor[:, rows.start // shrink : rows.stop // shrink])


def _tiles(pool: Pool) -> bool:
    rows = pool.window.rows
    exact = rows.stride == rows.size and rows.steps * rows.size == rows.length == rows.extent
    return exact and not pool.reverse


def _band_of(slide: Slide, rows: slice) -> tuple[Slide, slice]:
    """The slide that gives just these rows, and the rows of the input that it reads."""
    first = rows.start * slide.stride - slide.before
    end = (rows.stop - 1) * slide.stride + slide.reach - slide.before
    start, stop = max(first, 0), min(end, slide.length)
    band = replace(slide, length=stop - start, before=start - first, after=end - stop)
    return band, slice(start, stop)


def _cut(site: Site, nodes: tuple[Node, ...], slide: Slide) -> list[Node]:
    """Copies of the nodes that are as high as the band. They share the parameters, by name."""
    copies: dict[Node, Node] = {}
    height = slide.length
    for node in nodes:
        op = copy.copy(node.op)
        op.inputs = tuple(shape._replace(height=height) for shape in op.inputs)
        if isinstance(op, Conv | Pool):
            rows = slide if isinstance(op, Conv) else replace(op.window.rows, length=height)
            op.window, height = replace(op.window, rows=rows), rows.steps
        op.output = op.output._replace(height=height)
        inputs = tuple(copies.get(source, source) for source in site.sources(node))
        copies[node] = replace(node, op=op, inputs=inputs)
    return list(copies.values())


def _inputs(node: Node) -> tuple[Node, ...]:
    return node.inputs
