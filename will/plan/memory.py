"""Gives each value and gradient a buffer, and lets buffers whose lives do not overlap share."""

from __future__ import annotations

import bisect
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from will.base.shape import Shape
from will.net import Node
from will.plan.kernel import Temporary
from will.plan.steps import Graph, Step

FOREVER = sys.maxsize
ARENA = 0
"""The region that buffers take turns in. Nothing in it outlives a run of the program."""
_ALIGNMENT = 256  # bytes; whole cache lines, and what a GPU's own allocations have


@dataclass(eq=False)
class Buffer:
    """Space that is in use from pass `first` to pass `last`.

    Of n steps, step i runs forward in pass i and backward in pass 2n - 1 - i.
    """

    shape: Shape
    dtype: np.dtype[Any]
    first: int
    last: int
    per_sample: bool = True
    region: int = -1
    offset: int = 0
    """The start within the region, in bytes."""

    def bytes(self, batch: int) -> int:
        return self.shape.size * self.dtype.itemsize * (batch if self.per_sample else 1)

    def use(self, time: int) -> None:
        self.last = max(self.last, time)


class Memory:
    """A plan's buffers. The kernels' declarations decide what is added to or reused in place."""

    def __init__(self, graph: Graph, steps: list[Step], batch: int, dtype: np.dtype[Any]) -> None:
        self._graph, self._dtype = graph, dtype
        self.buffers: list[Buffer] = []
        self.values = {n: self._new(n, -1, FOREVER) for n in graph.nodes if not n.inputs}
        self.gradients: dict[Node, Buffer] = {}
        self.saved: dict[Step, dict[str, Buffer]] = {}
        self.adds: dict[Step, list[bool]] = {}
        """For each input of a step, whether its gradient has been begun by an earlier pass."""
        last_pass = 2 * len(steps) - 1
        for time, step in enumerate(steps):
            self._forward(step, time, last_pass - time if step.has_backward else time)
        for time, step in enumerate(reversed(steps), len(steps)):
            if step.has_backward:
                self._backward(step, time)
        self.regions = _share(self.buffers, batch)
        """The size in bytes of the arena, and of each input's and result's own memory."""

    def _new(self, node: Node, first: int, last: int) -> Buffer:
        self.buffers.append(Buffer(node.shape, np.dtype(node.dtype or self._dtype), first, last))
        return self.buffers[-1]

    def _forward(self, step: Step, time: int, back: int) -> None:
        kernel, node = step.kernel, step.output
        for source in step.inputs:
            self.values[source].use(back if kernel.reads_input else time)
        if self._may_overwrite(step) and self.values[step.inputs[0]].last == time:
            self.values[node] = self.values[step.inputs[0]]
        else:
            self.values[node] = self._new(node, time, time)
        self.values[node].use(back if kernel.reads_output else time)
        if node in self._graph.results:
            self.values[node].use(FOREVER)
        self.saved[step] = {}
        for name, each in kernel.saved().items():
            life = (
                [back if each.backward else time] * 2
                if isinstance(each, Temporary)
                else [time, back]
            )
            dtype = np.dtype(each.dtype or self._dtype)
            self.saved[step][name] = Buffer(each.shape, dtype, life[0], life[1], each.per_sample)
        self.buffers += self.saved[step].values()

    def _backward(self, step: Step, time: int) -> None:
        if step.output not in self.gradients:  # the loss, whose gradient the caller fills in
            self.gradients[step.output] = self._new(step.output, -1, FOREVER)
        dy = self.gradients[step.output]
        dy.use(time)
        self.adds[step] = []
        for source in step.inputs:
            self.adds[step].append(source in self.gradients)
            if source in self.gradients:
                self.gradients[source].use(time)
            elif source in self._graph.with_gradient:
                reuse = self._may_overwrite(step) and dy.last == time
                self.gradients[source] = dy if reuse else self._new(source, time, time)

    def _may_overwrite(self, step: Step) -> bool:
        source, *others = step.inputs
        alone = not others and len(self._graph.readers[source]) == 1
        alike = (source.shape, source.dtype) == (step.output.shape, step.output.dtype)
        return step.kernel.in_place and alone and alike


def _share(buffers: list[Buffer], batch: int) -> list[int]:
    """Gives each buffer its place, as an allocator would while the passes run."""
    regions, arena = [0], _Arena()
    passing = [buffer for buffer in buffers if buffer.last < FOREVER]
    sizes = {buffer: -(-buffer.bytes(batch) // _ALIGNMENT) * _ALIGNMENT for buffer in passing}
    ended = sorted(passing, key=lambda buffer: -buffer.last)
    for buffer in sorted(passing, key=lambda buffer: buffer.first):
        while ended[-1].last < buffer.first:
            arena.release(ended[-1].offset, sizes[ended.pop()])
        buffer.region, buffer.offset = ARENA, arena.take(sizes[buffer])
    regions[ARENA] = arena.size
    for buffer in buffers:
        if buffer.last == FOREVER:
            buffer.region = len(regions)
            regions.append(buffer.bytes(batch))
    return regions


class _Arena:
    """An allocator. Neighbouring gaps merge, so a large buffer fits where small ones were."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[range] = []
        """The free ranges, in order."""

    def take(self, size: int) -> int:
        """The start of the smallest gap that is large enough, or else of the end."""
        gaps = self._gaps
        if fitting := [
            (gap.stop - gap.start, at) for at, gap in enumerate(gaps) if gap[size - 1 :]
        ]:
            at = min(fitting)[1]
            start, rest = gaps[at].start, gaps[at][size:]
            gaps[at : at + 1] = [rest] if rest else []
            return start
        start = gaps.pop().start if gaps and gaps[-1].stop == self.size else self.size
        self.size = start + size
        return start

    def release(self, start: int, size: int) -> None:
        gaps, stop = self._gaps, start + size
        at = bisect.bisect(gaps, start, key=lambda gap: gap.start)
        if at < len(gaps) and gaps[at].start == stop:
            stop = gaps.pop(at).stop
        if at and gaps[at - 1].stop == start:
            at -= 1
            start = gaps.pop(at).start
        gaps.insert(at, range(start, stop))
