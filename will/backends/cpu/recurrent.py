"""Recurrent layers. Each task takes its own samples through all steps, so no thread waits.

A sweep goes through time in stretches that fit the cache. Only the state's own product is made step
by step: the inputs' product and the weights' gradients take a whole stretch at once.
"""

from collections.abc import Callable, Iterator

import numpy as np

from will.backends.cpu.jit.sizes import even_parts
from will.backends.cpu.microkernels.each import COPY
from will.backends.cpu.microkernels.gates import GateGradients, Gates
from will.backends.cpu.microkernels.product import Finish
from will.backends.cpu.packing import Packed
from will.backends.cpu.tasks import KernelContext, Stage, Task
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.base.shape import Shape
from will.layers.recurrent import RecurrentOp
from will.ops.base import Saved
from will.ops.recurrence import Sweep
from will.ops.registry import is_built_in
from will.plan.kernel import Action, Binding, Kernel, Site

_MOST_SAMPLES = 64  # that go through time together
_TILE_ROWS, _PANEL_VECTORS = 8, 3  # whole tiles for the usual batch sizes, on any processor
_WIDE_PANEL_VECTORS = 8
_STRETCH_FLOATS = 24 << 10
_LEAST_ROWS = 96  # of a stretch, to be worth the weights that it pulls through the cache


@kernel_rule
def recurrent_rule(context: KernelContext, site: Site) -> Kernel | None:
    op = site.chain[0].op
    if isinstance(op, RecurrentOp) and is_built_in(type(op)):
        return RecurrentKernel(context, site, op)
    return None


class RecurrentKernel(Kernel):
    description = "packed products and fused gates, by sample"
    reads_output = False

    def __init__(self, context: KernelContext, site: Site, op: RecurrentOp) -> None:
        self.context, self.node, self.nodes = context, site.chain[0], (site.chain[0],)
        self.op, self.stack = op, op.recurrence
        self.has_backward = self.node in site.with_gradient
        self._wants_dx = site.sources(self.node)[0] in site.with_gradient
        # With one or two rows, only a wide panel keeps enough sums in flight.
        is_wide = site.batch <= 2 and context.target.registers == 32
        self._vectors = _WIDE_PANEL_VECTORS if is_wide else _PANEL_VECTORS

    def saved(self) -> dict[str, Saved]:
        stack, cell = self.stack, self.stack.cell
        between = Saved(Shape(stack.steps, 1, stack.features(1)))
        saved = {f"output {at}": between for at in range(stack.levels - 1 + stack.adds_directions)}
        if self.has_backward:
            saved |= {f"gradient {at}": between for at in range(min(stack.levels - 1, 2))}
            for sweep in stack.sweeps():
                saved[sweep.name("states")] = Saved(
                    Shape(stack.steps + 1, cell.states, stack.hidden)
                )
                saved[sweep.name("kept")] = Saved(Shape(stack.steps, cell.kept, stack.hidden))
        return saved

    def prepare(self, binding: Binding) -> list[Action]:
        copies = []
        for key, matrix in binding.parameters.of(self.node).items():
            if key.startswith("weight"):
                copies.append((self.packed(binding, key), matrix.tensor))
                if self.has_backward and (self._wants_dx or not key.startswith("weight_ih_l0")):
                    copies.append((self.packed(binding, key, transposed=True), matrix.tensor.T))
        copies.sort(key=lambda pair: -pair[1].size)
        tasks = self.context.tasks(
            self.context.task_count(sum(each.size for _, each in copies) / 8)
        )
        for at, (packed, weight) in enumerate(copies):
            packed.fill(tasks[at % len(tasks)], weight)
        return [Stage(self.context, tasks)]

    def packed(self, binding: Binding, key: str, transposed: bool = False) -> Packed:
        """A packed weight, which all programs that run these parameters share."""

        def allocate(count: int) -> Array:
            return self.context.shared(binding.parameters, name, count)

        name = (self.node.name, key, transposed, self._vectors)
        width, depth = self.node.parameters[key].shape[:: -1 if transposed else 1]
        return Packed(self.context.target, depth, width, allocate, False, self._vectors)

    def forward(self, binding: Binding) -> list[Action]:
        stack, shares = self.stack, self._shares(binding)
        for task, samples in self._blocks(shares):
            values = self._values(binding, samples)
            for sweep in stack.sweeps():
                with task.scope():
                    x, y = values[sweep.level : sweep.level + 2]
                    _Sweep(self, task, binding, samples, sweep).forward(x, stack.part(sweep, y))
            if stack.adds_directions:
                parts = [stack.part(sweep, values[-2]) for sweep in stack.sweeps(0)]
                task.each(np.add, parts, [values[-1]])
        return [self.context.stage(shares)]

    def backward(self, binding: Binding) -> list[Action]:
        stack, shares = self.stack, self._shares(binding)
        for task, _ in shares:
            for key in binding.parameters.gradients_of(self.node):
                task.clear(self.gradient(binding, key)[task.index])
        for task, samples in self._blocks(shares):
            values, dy = self._values(binding, samples), binding.dy.tensor[samples]
            for level in reversed(range(stack.levels)):
                into, add = (
                    (binding.saved[f"gradient {(level - 1) % 2}"], False)
                    if level
                    else (binding.dx[0] or (None, False))
                )
                dx = None if into is None else self.op.sequences(into.tensor[samples])
                for sweep in stack.sweeps(level):
                    with task.scope():
                        part = stack.part(sweep, self.op.sequences(dy))
                        run = _Sweep(self, task, binding, samples, sweep)
                        run.backward(values[level], part, dx, add or sweep.reverse)
                dy = dx
        return [self.context.stage(shares), *self._sum_gradients(binding, len(shares))]

    def gradient(self, binding: Binding, key: str) -> Array:
        """Each task's own sum, as (task, input, output)."""
        size = (self.context.threads, *binding.parameters.of(self.node)[key].tensor.shape)
        shared = self.context.shared(binding.parameters, ("recurrent", key), int(np.prod(size)))
        return shared.reshape(size)

    def _sum_gradients(self, binding: Binding, tasks: int) -> Iterator[Action]:
        for key, total in binding.parameters.gradients_of(self.node).items():
            source = key.replace("bias_hh", "bias_ih") if self.stack.cell.adds_products else key
            parts = self.gradient(binding, source)[:tasks]
            yield self.context.sum_rows(parts.reshape(tasks, -1), total.tensor)

    def _shares(self, binding: Binding) -> list[tuple[Task, slice]]:
        samples = binding.y.columns
        unit = _TILE_ROWS if samples >= 2 * _TILE_ROWS * self.context.threads else 1
        return self.context.split(samples, samples * self.op.flops() / 32, unit)

    def _blocks(self, shares: list[tuple[Task, slice]]) -> Iterator[tuple[Task, slice]]:
        for task, share in shares:
            count = share.stop - share.start
            for some in even_parts(count, -(-count // _MOST_SAMPLES), _TILE_ROWS):
                yield task, slice(share.start + some.start, share.start + some.stop)

    def _values(self, binding: Binding, samples: slice) -> list[Array]:
        """The input, each level's output, and the sum of the directions if there is one."""
        between = [matrix for key, matrix in binding.saved.items() if key.startswith("output")]
        matrices = (binding.inputs[0], *between, binding.y)
        return [self.op.sequences(each.tensor[samples]) for each in matrices]


class _Sweep:
    """One block of samples in one sweep. Its own arrays are (step, sample, values)."""

    def __init__(
        self, kernel: RecurrentKernel, task: Task, binding: Binding, samples: slice, sweep: Sweep
    ) -> None:
        self._kernel, self._task, self._binding, self._sweep = kernel, task, binding, sweep
        self._cell, self._hidden = kernel.stack.cell, kernel.stack.hidden
        self._steps, self._count = kernel.stack.steps, samples.stop - samples.start
        self._width = self._cell.gates * self._hidden
        self._tensors = binding.parameters.of(kernel.node)
        self._lengths = binding.inputs[1].tensor[samples] if binding.inputs[1:] else None
        self._kept = list[Array]()
        if kernel.has_backward:
            states, kept = (
                binding.saved[sweep.name(k)].tensor[samples] for k in ("states", "kept")
            )
            self._states = states.reshape(self._steps + 1, self._count, -1)
            self._kept = [kept.reshape(self._steps, self._count, -1)]
        else:
            state = task.scratch(self._count, self._cell.states * self._hidden)
            self._states = np.broadcast_to(state, (self._steps + 1, *state.shape))

    def forward(self, x: Array, y: Array) -> None:
        task, x, y = self._task, self._sweep.ordered(x), self._sweep.ordered(y)
        gates, looped = Gates(self._cell, self._hidden), task.scratch(1, self._count, self._width)
        weight_hh, finish = self._packed("weight_hh"), Finish(self._bias("bias_hh"))
        task.clear(self._states[0])

        def stretch(start: int, count: int) -> None:
            def step(at: int) -> None:
                now = start + at
                weight_hh.multiply(task, self._h[now], looped[0], finish=finish)
                views = [(fed, at), (looped, 0), (self._states, now), (self._states, now + 1)]
                views += [(each, now) for each in (y, *self._kept)]
                task.calls.append(gates.at(self._time(now), self._lengths, *views))

            fed = self._fed(x[start : start + count])
            task.repeat(count, step)

        self._in_stretches(stretch)

    def _fed(self, x: Array) -> Array:
        task, bias = self._task, self._bias("bias_ih")
        fed = task.scratch(len(x), self._count, self._width)
        if self._has("weight_ih"):
            self._packed("weight_ih").multiply(task, x, fed, finish=Finish(bias))
        else:
            assert bias is not None
            for gate in self._gates():
                task.each(np.add, [x, bias[gate]], [fed[..., gate]])
        return fed

    def backward(self, x: Array, dy: Array, dx: Array | None, add: bool) -> None:
        task, cell, x, dy = self._task, self._cell, self._sweep.ordered(x), self._sweep.ordered(dy)
        gates, weight_hh = GateGradients(cell, self._hidden), self._packed("weight_hh", True)
        d_state = task.scratch(1, self._count, cell.states * self._hidden)
        dh = d_state[0, :, : self._hidden]
        task.clear(d_state)

        def stretch(done: int, count: int) -> None:
            def step(back: int) -> None:
                at = count - 1 - back
                now = some.start + at
                views = [(each, now) for each in (*self._kept, self._states, dy)]
                views += [(d_state, 0), *((each, at) for each in of_gates)]
                task.calls.append(gates.at(self._time(now), self._lengths, *views))
                weight_hh.multiply(task, of_gates[-1][at], dh, add=not cell.adds_products)

            some = slice(self._steps - done - count, self._steps - done)
            # Rows that lie a power of two apart would crowd a few of the cache's sets.
            of_gates = [
                task.scratch(count, self._count, self._width + 16)[..., : self._width]
                for _ in range(1 if cell.adds_products else 2)
            ]
            task.repeat(count, step)
            if dx is not None:
                self._input_gradient(of_gates[0], self._sweep.ordered(dx)[some], add)
            if self._kernel.node.learns:
                self._tensor_gradients(x[some], self._h[some], of_gates)

        self._in_stretches(stretch)

    def _input_gradient(self, d_fed: Array, dx: Array, add: bool) -> None:
        task = self._task
        if self._has("weight_ih"):
            self._packed("weight_ih", True).multiply(task, d_fed, dx, add)
        else:
            for gate in self._gates():
                task.copy(d_fed[..., gate], dx, add or gate.start > 0)

    def _tensor_gradients(self, x: Array, h: Array, of_gates: list[Array]) -> None:
        task = self._task
        sides = [("ih", x), ("hh", h)]
        groups = [sides] if len(of_gates) == 1 else [[side] for side in sides]
        for by_step, group in zip(of_gates, groups, strict=True):
            gradient = by_step.reshape(-1, self._width)
            with task.scope():
                depth, width = gradient.shape
                packed = Packed(task.target, depth, width, task.scratch, False, _PANEL_VECTORS)
                packed.fill(task, gradient)
                if self._has(bias := f"bias_{group[0][0]}"):
                    total = task.scratch(1, self._width)  # short sums round less
                    task.clear(total)
                    task.each(COPY, [gradient], sums=[total[0]])
                    task.copy(total, self._gradient(bias), add=True)
                for side, read in group:
                    if self._has(weight := f"weight_{side}"):
                        packed.multiply(
                            task, read.transpose(2, 0, 1), self._gradient(weight), add=True
                        )

    def _in_stretches(self, write: Callable[[int, int], None]) -> None:
        """Calls `write(done, count)` for each stretch of steps."""
        rows = max(_STRETCH_FLOATS // self._width, _LEAST_ROWS)
        length = min(-(-rows // self._count), self._steps)
        whole, rest = divmod(self._steps, length)
        self._task.repeat(whole, lambda index: write(index * length, length))
        if rest:
            write(whole * length, rest)

    @property
    def _h(self) -> Array:
        return self._states[..., : self._hidden]

    def _time(self, step: int) -> int:
        return self._steps - 1 - step if self._sweep.reverse else step

    def _gates(self) -> list[slice]:
        return even_parts(self._width, self._cell.gates)

    def _has(self, tensor: str) -> bool:
        return self._sweep.name(tensor) in self._tensors

    def _bias(self, tensor: str) -> Array | None:
        return self._tensors[self._sweep.name(tensor)].tensor[0] if self._has(tensor) else None

    def _packed(self, tensor: str, transposed: bool = False) -> Packed:
        return self._kernel.packed(self._binding, self._sweep.name(tensor), transposed)

    def _gradient(self, tensor: str) -> Array:
        return self._kernel.gradient(self._binding, self._sweep.name(tensor))[self._task.index]
