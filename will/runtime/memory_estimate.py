"""The memory that a net needs, and whether it fits. Nothing is allocated here."""

import math
from collections import Counter

import numpy as np

from will.backends.base import Backend
from will.errors import OutOfMemory
from will.layers.window import Windowed
from will.net import Net, Node
from will.plan.parameters import lay_out
from will.plan.program import Plan
from will.plan.reference import ReferenceKernel

_TEMPORARIES = 3  # arrays of one size that an op's plain maths holds at once
_COPIES_TO_SAVE = 2  # of the weights and solver state: the last that were saved, and the next


def require_memory(net: Net, backend: Backend, batch: int, training: bool) -> None:
    """Refuse a net that cannot fit, naming its largest layers and a batch that would."""
    if problem := shortage(plan_of(net, backend, batch, training)):
        raise OutOfMemory(problem)


def plan_of(net: Net, backend: Backend, batch: int, training: bool) -> Plan:
    return Plan(net, net.losses if training else net.results, training, batch, backend)


def shortage(plan: Plan) -> str:
    """Why a plan does not fit on its device and what would, or nothing if it fits."""
    needed, room = needed_bytes(plan), plan.backend.free_memory()
    if needed <= room:
        return ""
    largest = ", ".join(f"{name} ({amount(size)})" for name, size in _by_layer(plan).most_common(3))
    fitting = _largest_batch(plan, room)
    remedy = f"batch = {fitting} would fit" if fitting else "no batch would fit; make them smaller"
    return (
        f"{'training' if plan.graph.training else 'running'} this net at batch {plan.batch} needs "
        f"about {amount(needed)} of memory, and there is {amount(room)}; "
        f"its largest layers are {largest}; {remedy}"
    )


def needed_bytes(plan: Plan) -> int:
    """Parameters, buffers, and the largest of the arrays that come and go; without the data."""
    kept = sum(_parameter_bytes(plan).values())
    passing = max(_temporary_bytes(plan).values(), default=0)
    if plan.graph.training and plan.backend.device == "cpu":
        saved = sum(_parameter_bytes(plan, gradients=False).values())
        passing = max(passing, _COPIES_TO_SAVE * saved)
    return kept + plan.bytes + passing


def amount(size: float) -> str:
    units = ("kB", "MB", "GB", "TB", "PB", "EB")
    power = min(max(int(math.log10(max(size, 1))) // 3, 1), len(units))
    return f"{size / 1000**power:,.1f} {units[power - 1]}"


def _parameter_bytes(plan: Plan, gradients: bool = True) -> Counter[str]:
    """Each layer's weights, and for those that learn, gradients and solver state."""
    sizes: Counter[str] = Counter()
    for slot in lay_out(plan.net).values():
        solver = slot.layer.solver if plan.graph.training else None
        copies = 1 + slot.learns * (gradients + len(solver.state if solver else ()))
        sizes[slot.layer.name] += copies * slot.parameter.size * plan.backend.dtype.itemsize
    return sizes


def _temporary_bytes(plan: Plan) -> Counter[str]:
    """The most that each layer takes temporarily, outside the plan's buffers."""
    sizes: Counter[str] = Counter()
    for step in plan.steps:
        for node in step.kernel.nodes:
            values = max((each.size for each in node.parameters.values()), default=0)
            if isinstance(step.kernel, ReferenceKernel):
                values = max(values, plan.batch * _largest_array(node))
            else:  # a fused kernel holds each thread's sample in scratch
                values = max(values, min(plan.batch, plan.backend.threads) * node.shape.size)
            size = _TEMPORARIES * values * np.dtype(node.dtype or plan.backend.dtype).itemsize
            sizes[node.layer] = max(sizes[node.layer], size, step.kernel.scratch_bytes)
    return sizes


def _largest_array(node: Node) -> int:
    """The most values in one array, per sample. A windowed op pads, and copies out every patch."""
    sizes = [node.shape.size, *(source.shape.size for source in node.inputs)]
    if isinstance(node.op, Windowed):
        window = node.op.window
        places = (window.size * window.output(1).pixels, window.rows.extent * window.columns.extent)
        sizes.append(max(places) * node.op.input.channels)
    return max(sizes)


def _by_layer(plan: Plan) -> Counter[str]:
    sizes = _parameter_bytes(plan) + _temporary_bytes(plan)
    for values in (plan.memory.values, plan.memory.gradients):
        for layer, buffer in {(node.layer, buffer) for node, buffer in values.items()}:
            sizes[layer] += buffer.bytes(plan.batch)
    return sizes


def _largest_batch(plan: Plan, room: float) -> int:
    """Memory grows about linearly with the batch, so a guess from two plans is nearly right."""

    def needs(batch: int) -> int:
        graph = plan.graph
        return needed_bytes(Plan(plan.net, graph.results, graph.training, batch, plan.backend))

    least = needs(1)
    if least > room:
        return 0
    aim = least + 0.9 * (room - least)  # a margin, since the room differs a little between runs
    batch, needed = plan.batch, needed_bytes(plan)
    while needed > aim and batch > 1:
        batch = min(batch - 1, 1 + int((batch - 1) * (aim - least) / (needed - least)))
        needed = needs(batch)
    return batch
