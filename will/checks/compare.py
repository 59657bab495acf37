"""Runs a whole net on a backend and on the float64 reference, and measures how they differ."""

from dataclasses import dataclass

import numpy as np

from will.backends.base import Backend
from will.base.arrays import Array, to_device, to_host
from will.checks.measure import TOLERANCE, relative_error, uneven_weights
from will.matrix import Matrix
from will.net import Net
from will.ops.rng import key_for_step
from will.plan.program import Program
from will.runtime.model import Model
from will.runtime.optimiser import Optimiser
from will.solvers.schedules import SchedulePosition

_SOLVER_STEPS = 3


@dataclass(frozen=True)
class Comparison:
    errors: dict[str, float]
    """The relative error of each thing that was compared; inf for NaN."""
    kernels: list[str]
    """The descriptions of those that ran."""

    @property
    def worst(self) -> tuple[str, float]:
        return max(self.errors.items(), key=lambda item: item[1])

    @property
    def passed(self) -> bool:
        return self.worst[1] <= TOLERANCE

    @property
    def mismatch(self) -> str:
        what, error = self.worst
        return f"{what} is not finite" if error == np.inf else f"{what} is off by {error:.1e}"


def compare(net: Net, backend: Backend, batch: int = 5, clip_norm: float = 0) -> Comparison:
    """Output, loss, gradients, running statistics and solver steps, for a full and a short batch.

    Rounding may put one value on the other side of a relu's kink or a pool's tie. That is rare, so
    a mismatch is excused if two further sets of random values both pass. NaN never is.
    """
    pair = _Pair(net, backend, batch, clip_norm)
    first = pair.compare(seed=0)
    if first.passed or first.worst[1] == np.inf:
        return first
    others = [pair.compare(seed) for seed in (1, 2)]
    return others[0] if all(each.passed for each in others) else first


class _Pair:
    def __init__(self, net: Net, backend: Backend, batch: int, clip_norm: float) -> None:
        self._net, self._batch, self._clip_norm = net, batch, clip_norm
        self._models = (Model(net, backend, batch), Model(net, Backend(np.float64), batch))
        self._errors: dict[str, float] = {}
        self._kernels: dict[str, None] = {}

    def compare(self, seed: int) -> Comparison:
        self._errors, random = {}, np.random.default_rng(seed)
        for turn, samples in enumerate((self._batch, max(1, self._batch // 2))):
            # New weights each turn: a kernel must renew whatever it derives from them.
            weights = uneven_weights(self._models[1].parameters, 2 * seed + turn)
            weights = {name: each.astype(np.float32) for name, each in weights.items()}
            x = random.standard_normal((samples, *self._net.input.shape.hwc), np.float32)
            if self._net.id_counts is not None:
                x = self._net.random_input(random, samples)
            y = random.random((samples, *self._net.output.shape.hwc), np.float32)
            actual, expected = (self._passes(model, weights, x, y) for model in self._models)
            self._note(actual, expected)
        if self._models[1].parameters.gradients.size:
            self._compare_steps(weights, random)
        return Comparison(self._errors, list(self._kernels))

    def _note(self, actual: dict[str, Array], expected: dict[str, Array]) -> None:
        gradients = [np.abs(each).max() for name, each in expected.items() if "gradient" in name]
        for name, values in expected.items():
            # The gradient of a bias in front of bn is 0, but for rounding.
            vanishes = "gradient" in name and np.abs(values).max() < 1e-9 * max(gradients)
            error = relative_error(actual[name], values, max(gradients) if vanishes else 1e-30)
            self._errors[name] = max(error, self._errors.get(name, 0))

    def _passes(
        self, model: Model, weights: dict[str, Array], x: Array, y: Array
    ) -> dict[str, Array]:
        net, parameters = self._net, model.parameters
        with model.backend.running():
            parameters.load(weights)
            model.batch.total = len(x)
            model.backend.upload(model.batch.rng_key, key_for_step(0, len(x)))
            results = {}
            for name, node in {"the output": net.output, "the test loss": net.loss}.items():
                program = self._run(model, model.program([node], len(x)), x, y)
                results[name] = to_host(program.value(node).tensor).copy()
            program = self._run(model, model.program([net.loss], len(x), training=True), x, y)
            results["the training loss"] = to_host(program.value(net.loss).tensor).copy()
            for name, slot in parameters.slots.items():
                if slot.learns:
                    results[f"the gradient of {name}"] = slot.fetch(parameters.gradients)
                elif not slot.parameter.trainable:
                    results[name] = slot.fetch(parameters.values)
        return results

    def _run(self, model: Model, program: Program, x: Array, y: Array) -> Program:
        shares = np.linspace(0.5, 1.5, len(x), dtype=np.float32) / len(x)  # uneven: class weights
        _fill(program.x, x)
        _fill(program.target, y)
        _fill(program.sample_weight, shares)
        program.run()
        if model is self._models[0]:
            for step in program.plan.steps:
                ops = " + ".join(node.op.name for node in step.kernel.nodes)
                self._kernels[f"{ops}: {step.kernel.description}"] = None
        return program

    def _compare_steps(self, weights: dict[str, Array], random: np.random.Generator) -> None:
        """Both are given the same gradients, since adam makes much of a tiny one's rounding."""
        names = [slot.name for slot in self._models[0].parameters.learning()]
        steps = [
            {name: random.standard_normal(weights[name].shape, np.float32) for name in names}
            for _ in range(_SOLVER_STEPS)
        ]
        actual, expected = (self._stepped(model, weights, steps) for model in self._models)
        for name, first in weights.items():
            # A step is only as exact as the weight that it is added to.
            resolution = 4 * _SOLVER_STEPS * np.finfo(np.float32).eps * np.abs(first).max()
            self._errors[f"the solver's step of {name}"] = relative_error(
                actual[name] - first, expected[name] - first, resolution / TOLERANCE + 1e-30
            )

    def _stepped(
        self, model: Model, weights: dict[str, Array], steps: list[dict[str, Array]]
    ) -> dict[str, Array]:
        parameters = model.parameters
        with model.backend.running():
            parameters.load(weights)
            optimiser = Optimiser(model, self._clip_norm)
            for step, gradients in enumerate(steps):
                for name, gradient in gradients.items():
                    parameters.slots[name].put(parameters.gradients, gradient)
                optimiser.step(SchedulePosition(step, _SOLVER_STEPS, 1))
            return parameters.stored()


def _fill(matrix: Matrix | None, values: Array) -> None:
    if matrix is not None:
        values = values.astype(matrix.dtype).reshape(matrix.tensor.shape)
        matrix.tensor[...] = to_device(values, matrix.device)
