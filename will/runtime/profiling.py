"""Times a training step, kernel by kernel, on random data."""

import statistics
import time
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from will.base.arrays import to_device, to_host
from will.net import Node
from will.plan.steps import Step
from will.runtime.model import Model
from will.runtime.optimiser import Optimiser
from will.solvers.schedules import SchedulePosition

_SECONDS = 1.0
_FEWEST_ROUNDS = 3


class Timing(NamedTuple):
    step: Step
    forward: float
    """Seconds, with whatever the kernel derives from new weights."""
    backward: float
    flops: int
    """The FLOPs of the plain formulas. A cleverer kernel may need fewer."""


class Profile(NamedTuple):
    timings: list[Timing]
    solver: float
    whole: float
    """Seconds for the step when it runs in one piece, as in training."""


def profile(model: Model) -> Profile:
    """Leaves the model's weights changed."""
    backend, samples = model.backend, model.batch_size
    with backend.running():
        program = model.program(model.net.losses, samples, training=True)
        model.batch.total = samples
        random = np.random.default_rng(0)
        made_up = [
            (x, model.net.random_input(random, samples, k)) for k, x in program.inputs.items()
        ]
        for name, y in program.targets.items():
            made_up.append((y, model.net.outputs[name].cost.random_target(random, samples)))
        for matrix, values in made_up:
            matrix.tensor[...] = to_device(values.astype(matrix.dtype), backend.device)
        for weights in program.weights.values():
            weights.tensor[...] = 0  # the same work, without the risk of diverging
        optimiser, passes = Optimiser(model), program.preparations + program.passes

        def solve() -> None:
            optimiser.step(SchedulePosition(0, 1, 1))

        def wait() -> None:
            to_host(model.batch.rng_key)

        *seconds, solver = _medians([*(backend.link(p.actions) for p in passes), solve], wait)
        whole = sum(_medians([program.run, solve], wait))
    spent = {(each.step, each.direction): took for each, took in zip(passes, seconds, strict=True)}
    timings = [
        Timing(
            step,
            spent[step, "prepare"] + spent[step, "forward"],
            spent.get((step, "backward"), 0.0),
            samples * _flops(step, program.plan.graph.with_gradient),
        )
        for step in program.plan.steps
    ]
    return Profile(timings, solver, whole)


def product_rate(model: Model, size: int = 1024) -> float:
    """FLOPs a second of a large matrix product in the device's BLAS, on the same threads."""
    from threadpoolctl import threadpool_limits

    backend = model.backend
    with backend.running(), threadpool_limits(backend.threads, "blas"):
        a, b, c = (backend.zeros(size * size).reshape(size, size) + 1 for _ in range(3))
        (seconds,) = _medians([lambda: np.matmul(a, b, out=c)], lambda: to_host(c[0, :1]))
    return 2 * size**3 / seconds


def _flops(step: Step, with_gradient: Container[Node]) -> int:
    """Each gradient that is wanted costs about as much as the forward pass."""
    flows = any(source in with_gradient for source in step.inputs)
    total = 0
    for node in step.kernel.nodes:
        total += node.op.flops() * (1 + flows + node.learns)
        flows = node in with_gradient
    return total


def _medians(actions: Sequence[Callable[[], object]], wait: Callable[[], object]) -> list[float]:
    """Each action's median seconds. They run in turn, so the CPU cache is as in training."""
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + _SECONDS
    while len(rounds) < _FEWEST_ROUNDS or time.perf_counter() < deadline:
        rounds.append([])
        for action in actions:
            began = time.perf_counter()
            action()
            wait()
            rounds[-1].append(time.perf_counter() - began)
    return [statistics.median(column) for column in zip(*rounds, strict=True)]
