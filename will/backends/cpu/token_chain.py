"""Chains for transformers: layer norm, linear layers, attention, and the pointwise ops between."""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from will.activations.layer_norm import LayerNorm, RmsNorm
from will.activations.per_channel import LayerScale
from will.backends.cpu.chain import Chain, Phase
from will.backends.cpu.fusion import pointwise_run
from will.backends.cpu.geometry import Tokens
from will.backends.cpu.jit.sizes import even_parts
from will.backends.cpu.microkernels.attend import QUERY_VECTORS
from will.backends.cpu.ops.attention import Heads
from will.backends.cpu.ops.base import Block, FusedOp
from will.backends.cpu.ops.pointwise import Pointwise
from will.backends.cpu.ops.tokenwise import FusedLayerNorm, FusedLayerScale, Linear
from will.backends.cpu.tasks import KernelContext, Stage, Task
from will.base.arrays import Array
from will.layers.attention import Attention
from will.layers.conv import Conv
from will.matrix import Matrix
from will.net import Node
from will.ops.base import Op, Saved
from will.plan.kernel import Action, Binding, Gradient, Kernel, Site

_BLOCK_TOKENS = 96  # enough to hide the fetching of the weights, and whole tiles of every height
_TILE_ROWS = 6


def fuse_tokens(context: KernelContext, site: Site) -> Kernel | str | None:
    """A chain that begins with a transformer's op. A convnet's 1 x 1 convs do not count."""
    first = site.chain[0].op
    in_sequence = _is_linear(first) and first.input.is_sequence
    if not in_sequence and type(first) not in (LayerNorm, RmsNorm, LayerScale, Attention):
        return None
    nodes, fused = _fused_ops(context, site)
    if not fused:
        return "attention with a key mask or a position bias has no fast backward pass"
    if any(isinstance(each, Heads) for each in fused):
        return AttentionChain(context, site, nodes, fused)
    context, site = copy.copy(context), replace(site, batch=site.batch * first.input.pixels)
    context.geometry = Tokens()
    return TokenChain(context, site, *_fused_ops(context, site))


def _fused_ops(context: KernelContext, site: Site) -> tuple[list[Node], list[FusedOp]]:
    nodes, fused = list[Node](), list[FusedOp]()
    while waiting := list(site.chain[len(nodes) :]):
        node, op = waiting[0], waiting[0].op
        if type(op) is Attention:
            follows_its_mask = any(each in nodes for each in site.sources(node)[1:])
            if follows_its_mask or (node in site.with_gradient and not op.is_plain):
                break
            into, out = (Linear(context, site, node, f"{side}_proj_") for side in ("in", "out"))
            fused += [into, Heads(context, site, node, op), out]
        elif type(op) is LayerNorm or type(op) is RmsNorm:
            fused.append(FusedLayerNorm(context, site, node, op))
        elif type(op) is LayerScale:
            fused.append(FusedLayerScale(context, site, node))
        elif _is_linear(op):
            fused.append(Linear(context, site, node))
        elif (
            pointwise := pointwise_run(context, site, waiting, nodes[-1])
        ) and not pointwise.waits:
            fused.append(pointwise)
        else:
            break
        if isinstance(fused[-1], Linear):
            fused[-1].absorb(waiting[1:], site)
        nodes += fused[-1].nodes
    return nodes, fused


def _is_linear(op: Op) -> bool:
    return type(op) is Conv and op.is_linear


class _EvenChain(Chain):
    """A chain whose blocks have one size, so that most need not be recorded one by one."""

    _unit = 1
    """A block's size is a multiple of this."""

    def __init__(
        self, context: KernelContext, site: Site, nodes: Sequence[Node], fused: Sequence[FusedOp]
    ) -> None:
        super().__init__(context, site, nodes, fused)
        self.description = ", ".join(dict.fromkeys(each.description for each in fused))
        self._block = max(1, _BLOCK_TOKENS // fused[0].input.pixels)

    def forward(self, binding: Binding) -> list[Action]:
        if self._training:
            return super().forward(binding)
        (phase,), samples = self.phases, binding.y.columns
        tasks = len(self.shares(phase, samples, backward=False))
        size = _block_size(samples, self._block, tasks, self._unit)

        def write(task: Task, some: slice) -> None:
            self.forward_block(phase, Block(task, some, binding))

        return [self.context.split_in_blocks(samples, size, tasks, write)]

    def in_blocks(self, phase: Phase, share: Block, write: Callable[[Block], None]) -> None:
        _in_blocks(share, self._block, write, first_differs=self._has_backward)

    def forward_block(self, phase: Phase, block: Block) -> None:
        x, *kept = self.values(block)
        _run(self.fused_ops, block, x, kept, not self._training)


def _block_size(count: int, best: int, tasks: int, unit: int) -> int:
    """A size near `best` that gives each task equally many blocks."""
    blocks = tasks * max(1, round(count / (best * tasks)))
    return -(-count // (blocks * unit)) * unit


def _in_blocks(
    share: Block, size: int, write: Callable[[Block], None], first_differs: bool
) -> None:
    """Calls `write` for each block. The last block also takes a short remainder."""
    task, count = share.task, max(1, round(len(share) / size))

    def block(index: int) -> None:
        write(
            share.part(
                slice(index * size, len(share) if index == count - 1 else (index + 1) * size)
            )
        )

    alike = count - (count * size != len(share))
    second = min(int(first_differs), alike)
    task.repeat(second, block)
    task.repeat(alike - second, lambda index: block(second + index))
    task.repeat(count - alike, lambda index: block(alike + index))


def _run(
    fused_ops: Sequence[FusedOp], block: Block, x: Array, kept: Sequence[Array], overwrite: bool
) -> None:
    for at, (fused, into) in enumerate(zip(fused_ops, kept, strict=True)):
        in_place = overwrite and at and isinstance(fused, Pointwise | FusedLayerScale)
        x = fused.forward(block, x, x if into is None and in_place else into)


class TokenChain(_EvenChain):
    """A chain without attention. Each token counts as a sample, so any batch splits evenly."""

    _unit = _TILE_ROWS

    def saved(self) -> dict[str, Saved]:
        whole = self.nodes[0].shape
        kept = super().saved().items()
        return {key: Saved(whole._replace(channels=each.shape.channels)) for key, each in kept}

    def forward(self, binding: Binding) -> list[Action]:
        return super().forward(_by_token(binding))

    def backward(self, binding: Binding) -> list[Action]:
        return super().backward(_by_token(binding))

    def shares(self, phase: Phase, samples: int, backward: bool) -> list[tuple[Task, slice]]:
        return self.context.split(
            samples, samples * phase.work, _TILE_ROWS, phase.overhead(backward)
        )


class AttentionChain(_EvenChain):
    """A chain with attention. A task takes whole samples; in prediction, all share the rest."""

    def forward(self, binding: Binding) -> list[Action]:
        samples = binding.y.columns
        tasks = self.context.task_count(sum(fused.work for fused in self.fused_ops))
        are_many_and_short = self._block > 1 and samples >= self.context.most_tasks
        whole = samples if self._training or are_many_and_short else samples - samples % tasks
        if whole == samples:
            return super().forward(binding)
        first = super().forward(_of_samples(binding, slice(whole))) if whole else []
        return [*first, *self._together(_of_samples(binding, slice(whole, None)), tasks)]

    def _together(self, binding: Binding, tasks: int) -> list[Action]:
        """One stage for the heads, split by head, and one for each run of other ops, by token."""
        runs = [list(run) for _, run in itertools.groupby(self.fused_ops, _is_heads)]
        x, stages = binding.inputs[0].tensor, list[Action]()
        for at, run in enumerate(runs):
            y = binding.y.tensor
            if run is not runs[-1]:
                size = len(x) * run[-1].output.size
                y = self.context.shared(binding.parameters, ("between stages", at), size)
                y = y.reshape(-1, *run[-1].output.hwc)
            if isinstance(run[0], Heads):
                team = self.context.tasks(tasks)
                _share_heads(run[0], team, binding, x, y)
                stages.append(Stage(self.context, team))
            else:
                stages.append(_share_tokens(run, tasks, _by_token(binding), _tokens(x), _tokens(y)))
            x = y
        return stages


def _is_heads(fused: FusedOp) -> bool:
    return isinstance(fused, Heads)


def _share_heads(fused: Heads, tasks: list[Task], binding: Binding, x: Array, y: Array) -> None:
    """Splits the heads among the tasks, and their queries too if there are few heads."""
    heads, unit = fused.op.heads, QUERY_VECTORS * fused.context.target.lanes
    parts = len(tasks) // (len(x) * heads) if fused.context.threads * 2 > len(x) * heads else 1
    queries = even_parts(fused.input.pixels, max(parts, 1), unit)
    for at, some in enumerate(queries):
        team = tasks[at :: len(queries)]
        for task, share in zip(team, even_parts(len(x) * heads, len(team)), strict=False):
            for sample in range(share.start // heads, -(-share.stop // heads)):
                first, one = sample * heads, slice(sample, sample + 1)
                own = slice(max(share.start - first, 0), share.stop - first)
                fused.attend(task, x[one], y[one], binding, one, own, some)


def _share_tokens(run: list[FusedOp], tasks: int, binding: Binding, x: Array, y: Array) -> Stage:
    def write(task: Task, some: slice) -> None:
        _run(run, Block(task, some, binding), x[some], [*[None] * (len(run) - 1), y[some]], True)

    size = _block_size(len(x), _BLOCK_TOKENS, tasks, _TILE_ROWS)
    return run[0].context.split_in_blocks(len(x), size, tasks, write)


def _tokens(values: Array) -> Array:
    return values.reshape(-1, 1, 1, values.shape[-1])


def _by_token(binding: Binding) -> Binding:
    return _viewed(binding, _tokens)


def _of_samples(binding: Binding, samples: slice) -> Binding:
    return _viewed(binding, lambda values: values[samples])


def _viewed(binding: Binding, change: Callable[[Array], Array]) -> Binding:
    def view(matrix: Matrix) -> Matrix:
        return Matrix.sharing(change(matrix.tensor))

    return replace(
        binding,
        inputs=list(map(view, binding.inputs)),
        y=view(binding.y),
        dx=[dx and Gradient(view(dx.matrix), dx.add) for dx in binding.dx],
        dy=view(binding.dy),
        saved={key: view(matrix) for key, matrix in binding.saved.items()},
    )
