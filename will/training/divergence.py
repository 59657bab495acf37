"""Finds where NaN or infinity first appeared.

By the time a loss shows it, the update has spread it to every layer. Training is deterministic, so
the steps since the last good snapshot are taken again, and the fatal one is run op by op.
"""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from will.backends.base import Backend
from will.base.arrays import Array
from will.costs.base import Cost
from will.data.dataset import Dataset
from will.data.feed import Feed
from will.data.folds import FoldFeed, seed_of
from will.layers.null import padding_of
from will.net import Net, Node
from will.ops.rng import key_for_step
from will.runtime.ensemble import Ensemble, members_of
from will.runtime.model import Model
from will.runtime.optimiser import Optimiser
from will.runtime.train_step import Learner
from will.solvers.schedules import SchedulePosition
from will.training.options import RunOptions

REMEDIES = (
    "the usual remedies: a lower learn_rate_base, clip_norm = 1, warmup_epoches = 1, or "
    "normalize = standard in [data_preparer]; also look for extreme values in the data"
)


@dataclass(frozen=True)
class Snapshot:
    """Finite weights, the solver's state with them, and the steps that led there."""

    weights: dict[str, Array]
    solver: dict[str, Array]
    step: int


def first_not_finite(tensors: Mapping[str, Array]) -> str | None:
    return next((name for name, values in tensors.items() if not np.isfinite(values).all()), None)


def trace_training(
    model: Model,
    feed: Feed,
    options: RunOptions,
    good: Snapshot,
    steps: Iterable[tuple[Array, SchedulePosition]],
) -> tuple[int, str] | None:
    """Repeats `steps`, and gives the first bad one's number and place. It changes the weights."""
    if not isinstance(model, Ensemble):
        return _trace_one(model, feed, options, options.seed, good, steps)
    assert isinstance(feed, FoldFeed)
    found, steps = [], list(steps)
    for fold, member in enumerate(model.members):
        solver = {name: values[fold] for name, values in good.solver.items()}
        own = Snapshot(model.parameters.of_fold(fold, good.weights), solver, good.step)
        own_steps = ((feed.samples(fold, places), position) for places, position in steps)
        if bad := _trace_one(member, feed, options, seed_of(options.seed, fold), own, own_steps):
            found.append((bad[0], f"{bad[1]}, in fold {fold + 1}"))
    return min(found, default=None)


def _trace_one(
    model: Model,
    feed: Feed,
    options: RunOptions,
    seed: int,
    good: Snapshot,
    steps: Iterable[tuple[Array, SchedulePosition]],
) -> tuple[int, str] | None:
    parameters = model.parameters
    parameters.load(good.weights)
    optimiser = Optimiser(model, options.clip_norm, options.weight_average)
    learner = Learner(model, optimiser, seed)
    learner.optimiser.load(good.solver)
    learner.begin(feed)
    optimiser.use_live_weights()
    for indices, position in steps:
        before = parameters.values.copy()
        learner.step(indices, position)
        if math.isfinite(learner.take_loss()) and np.isfinite(parameters.values).all():
            continue
        parameters_before = copy.copy(parameters)
        parameters_before.values = before
        weights = parameters_before.stored()
        place = _trace_step(_reference(model, weights), feed, indices, position.step, seed)
        updated = first_not_finite(parameters.stored())
        return position.step + 1, place or (f"the update of {updated}" if updated else "the loss")
    return None


def trace_evaluation(model: Model, dataset: Dataset) -> str:
    nodes = _traced(model.net)
    for member in members_of(model):
        for _, values in _reference(member, member.parameters.stored()).infer(dataset, nodes):
            if place := first_not_finite(dict(zip(map(_describe, nodes), values, strict=True))):
                return place
    return "the loss"


def _reference(model: Model, weights: dict[str, Array]) -> Model:
    """The same net on the host, with no op fused into another."""
    plain = Model(model.net, Backend(model.backend.dtype), model.batch_size)
    plain.parameters.load(weights)
    return plain


def _trace_step(model: Model, feed: Feed, indices: Array, step: int, seed: int) -> str | None:
    net, parameters = model.net, model.parameters
    nodes = _traced(net)
    with model.backend.running():
        program = model.program(nodes, len(indices), training=True)
        model.batch.total = len(indices)
        model.backend.upload(model.batch.rng_key, key_for_step(seed, step))
        feed.fill(indices, program, step, len(indices))
        program.run()
    places = {_describe(node): program.value(node).tensor for node in nodes}
    for slot in reversed(list(parameters.learning())):
        places[f"the gradient of {slot.name}"] = slot.fetch(parameters.gradients)
    return first_not_finite(places)


def _traced(net: Net) -> list[Node]:
    """The nodes to check. A padded input is left out, since NaN may be its padding."""
    return [*(node for node in net.nodes if padding_of(node.op) is None), *net.losses]


def _describe(node: Node) -> str:
    what = "the cost" if isinstance(node.op, Cost) else "the output"
    return f"{what} of {node.layer} ({node.op.name})"
