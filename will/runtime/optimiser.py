"""Applies each layer's solver to the flat parameter block, and holds the solvers' state."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from will.base.arrays import Array, to_host
from will.matrix import Matrix
from will.plan.kernel import Action
from will.plan.parameters import Slot, update_group
from will.plan.update import Update
from will.runtime.model import Model
from will.solvers.base import Solver
from will.solvers.schedules import Schedule, SchedulePosition
from will.tracing.trace import NotElementwiseError, Trace, trace

_LIVE = "live_weight"


@dataclass(frozen=True)
class _Group:
    """Neighbours in the block with one role, solver and schedule."""

    slots: list[Slot]
    solver: Solver
    schedule: Schedule | None

    def rate(self, position: SchedulePosition) -> float:
        return (
            self.solver.learn_rate_base * self.schedule.warmed(position) if self.schedule else 0.0
        )

    def scalars(self, position: SchedulePosition) -> list[float]:
        return [self.rate(position), *self.solver.constants(position.step + 1)]

    @property
    def scalar_count(self) -> int:
        return 1 + len(self.solver.constants(1))


class Optimiser:
    """With a `weight_average`, it also keeps a moving average of the weights, at that decay rate.

    The model then holds the average, and the state holds the weights that are being trained, as in
    a checkpoint. `use_live_weights` swaps the two for training, and `use_average` swaps them back.
    """

    def __init__(self, model: Model, clip_norm: float = 0, weight_average: float = 0) -> None:
        self._parameters, self._backend = model.parameters, model.backend
        self._clip_norm = clip_norm
        self._groups = list(_groups(model.parameters.learning()))
        names = dict.fromkeys(name for group in self._groups for name in group.solver.state)
        self._state = {name: self._backend.zeros(self._parameters.gradients.size) for name in names}
        self._decay, self._is_live = weight_average, False
        self._averaging = (_LIVE,) if weight_average else ()
        if weight_average:
            self._state[_LIVE] = self._backend.zeros(self._parameters.gradients.size)
            self._state[_LIVE][...] = self._parameters.values[: self._parameters.gradients.size]
        self._scalars = self._backend.zeros(1 + sum(group.scalar_count for group in self._groups))
        self._clip_factor = self._backend.zeros(1)
        cells = (Matrix.sharing(self._scalars[at : at + 1, None]) for at in itertools.count())
        updates: list[Update] = []
        share = [next(cells)][: len(self._averaging)]
        for group in self._groups:
            updates += self._updates(group, [*itertools.islice(cells, group.scalar_count), *share])
        clipping: list[Action] = [self._measure_gradient] if clip_norm else []
        self._apply = self._backend.link(clipping + self._backend.update(updates))

    def step(self, position: SchedulePosition) -> None:
        self.use_live_weights()
        # The newest weights' share of the average. It starts at 1, to forget the random ones.
        scalars = [max(1 - self._decay, 10 / (position.step + 10))]
        scalars += [value for group in self._groups for value in group.scalars(position)]
        self._backend.upload(self._scalars, np.array(scalars, self._backend.dtype))
        self._apply()
        self._parameters.version += 1

    def use_live_weights(self) -> None:
        if self._decay and not self._is_live:
            self._swap()

    def use_average(self) -> None:
        if self._is_live:
            self._swap()

    def _swap(self) -> None:
        kept = self._state[_LIVE]
        held = self._parameters.values[: len(kept)]
        held[...], kept[...] = kept.copy(), held.copy()
        self._is_live = not self._is_live
        self._parameters.version += 1

    def rate(self, position: SchedulePosition) -> float | None:
        """The learning rate of the first layer that has one."""
        return next((group.rate(position) for group in self._groups if group.schedule), None)

    def stored(self) -> dict[str, Array]:
        """The state as a file holds it: `solver.velocity.layer_a.weight` and so on."""
        return {key: values.copy() for key, values in self.peek()}

    def peek(self) -> Iterator[tuple[str, Array]]:
        """The state as in `stored`, but not copied: the next step may change these arrays."""
        blocks = {name: to_host(block) for name, block in self._state.items()}
        return ((key, slot.peek(blocks[name])) for key, name, slot in self._state_slots())

    def load(self, tensors: Mapping[str, Array]) -> None:
        for key, name, slot in self._state_slots():
            slot.put(self._state[name], tensors[key])

    def _state_slots(self) -> Iterator[tuple[str, str, Slot]]:
        for group in self._groups:
            for name, slot in itertools.product(self._state_of(group), group.slots):
                yield f"solver.{name}.{slot.name}", name, slot

    def _state_of(self, group: _Group) -> tuple[str, ...]:
        return (*group.solver.state, *self._averaging)

    def _updates(self, group: _Group, scalars: list[Matrix]) -> Iterator[Update]:
        """One update for the whole group if it is elementwise, else one for each tensor."""
        function = self._function(group)
        scalars = [Matrix.sharing(self._clip_factor[:, None]), *scalars]
        blocks = [self._parameters.values, self._parameters.gradients]
        blocks += [self._state[name] for name in self._state_of(group)]
        traced = _try_trace(function, len(blocks) + len(scalars))
        whole = slice(group.slots[0].start, group.slots[-1].stop)
        if traced:
            stretches = [[Matrix.sharing(block[None, whole]) for block in blocks]]
        else:
            stretches = [[slot.view(block) for block in blocks] for slot in group.slots]
        for weight, gradient, *state in stretches:
            yield Update(function, traced, weight, gradient, state, scalars)

    def _function(self, group: _Group) -> Callable[..., Sequence[Any]]:
        role, count = group.slots[0].parameter.role, len(group.solver.state)

        def update(weight: Any, gradient: Any, *rest: Any) -> Sequence[Any]:
            clip_factor, rate, *constants = rest[count:]
            gradient = gradient * clip_factor if self._clip_norm else gradient
            return group.solver.update(role, weight, gradient, rate, *rest[:count], *constants)

        def update_and_average(weight: Any, gradient: Any, *rest: Any) -> Sequence[Any]:
            average, *scalars, share = rest[count:]
            weight, *state = update(weight, gradient, *rest[:count], *scalars)
            return [weight, *state, average + share * (weight - average)]

        return update_and_average if self._decay else update

    def _measure_gradient(self) -> None:
        gradients = self._parameters.gradients
        length = np.sqrt(gradients @ gradients)
        self._clip_factor[...] = np.minimum(self._clip_norm / (length + 1e-6), 1)


def _groups(slots: Iterator[Slot]) -> Iterator[_Group]:
    in_memory = sorted(slots, key=lambda slot: slot.start)
    for _, members in itertools.groupby(in_memory, lambda s: update_group(s.layer, s.parameter)):
        group = list(members)
        layer = group[0].layer
        assert layer.solver is not None
        yield _Group(group, layer.solver, layer.schedule)


def _try_trace(function: Callable[..., Any], arity: int) -> Trace | None:
    try:
        return trace(function, arity)
    except NotElementwiseError:
        return None
