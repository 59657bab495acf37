"""Several copies of one net, each with its own weights, used as one model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.data.feed import Feed
from will.net import Net, Node
from will.plan.parameters import Parameters
from will.runtime.averaging import (
    OverFolds,
    averages_exponentials,
    losses_of,
    mean_output,
    mean_scored,
)
from will.runtime.features import Features
from will.runtime.model import Model

_BLOCK = 1 << 22  # values, in or out, of the samples that are sorted into their folds at once


def folds_in(net: Net, tensors: Mapping[str, Array]) -> set[int]:
    """The lengths of the extra first axis, of those tensors that have one."""
    shapes = {f"{n.name}.{k}": p.shape for n in net.nodes for k, p in n.parameters.items()}
    return {len(v) for name, v in tensors.items() if v.ndim > len(shapes.get(name, v.shape))}


def members_of(model: Model) -> Sequence[Model]:
    return model.members if isinstance(model, Ensemble) else [model]


class StackedParameters(Parameters):
    """In a file, the nets' tensors are stacked on a first axis. Frozen ones that agree are not."""

    def __init__(self, members: Sequence[Parameters]) -> None:
        vars(self).update(vars(members[0]))
        self._members = members

    def load(self, tensors: Mapping[str, Array]) -> None:
        for fold, member in enumerate(self._members):
            member.load(self.of_fold(fold, tensors))

    def stored(self, names: Collection[str] | None = None) -> dict[str, Array]:
        tensors = {}
        for name in self.slots if names is None else names:
            each = [member.slots[name].peek(member.values) for member in self._members]
            same = not self.slots[name].learns and all(np.array_equal(each[0], e) for e in each)
            tensors[name] = each[0].copy() if same else np.stack(each)
        return tensors

    def of_fold(self, fold: int, tensors: Mapping[str, Array]) -> dict[str, Array]:
        return {
            name: values[fold] if values.ndim > len(self.slots[name].parameter.shape) else values
            for name, values in tensors.items()
        }


class Ensemble(Model):
    """Its output is the mean of its members', and its loss is that of the mean.

    A dataset that is dealt into folds is predicted out of fold instead: each sample by the member
    that never saw it. The values of other nodes are the first member's.
    """

    def __init__(self, members: Sequence[Model]) -> None:
        first = members[0]
        self.members, self.net, self.backend = members, first.net, first.backend
        self.batch_size, self._predicting = first.batch_size, first._predicting
        self.parameters: StackedParameters = StackedParameters([m.parameters for m in members])

    @cached_property
    def features(self) -> Features | None:
        features = self.members[0].features
        if features is None:
            return None
        names = [f"{node.name}.{key}" for node in features.front.nodes for key in node.parameters]
        return None if folds_in(self.net, self.parameters.stored(names)) else features

    @cached_property
    def head(self) -> "Ensemble":
        return Ensemble([member.head for member in self.members])

    def copy_as(self, net: Net) -> "Ensemble":
        return Ensemble([member.copy_as(net) for member in self.members])

    def forget_plans(self) -> None:
        for member in self.members:
            member.forget_plans()

    @property
    def averages_exponentials(self) -> bool:
        """Whether the outputs are logarithms of probabilities."""
        return averages_exponentials(self.net)

    def infer(
        self, dataset: Dataset, results: Sequence[Node]
    ) -> Iterator[tuple[slice, list[Array]]]:
        if dataset.folds is not None:
            yield from self._out_of_fold(dataset, dataset.folds, results)
            return
        net, feed, over = self.net, Feed(dataset), OverFolds()
        wanted = [net.loss.inputs[0] if node is net.loss else node for node in results]
        once = list(dict.fromkeys(wanted))
        for samples, block in self._blocks(dataset):
            found = [dict(zip(once, _all(m, block, once), strict=True)) for m in self.members]
            values = []
            for node, source in zip(results, wanted, strict=True):
                each = np.stack([of_member[source] for of_member in found])
                if node is net.loss:
                    mean, indices = mean_scored(net, each, over), np.r_[samples]
                    values.append(losses_of(net, mean, feed, indices, self.members[0].batch))
                else:
                    values.append(mean_output(net, each, over) if node is net.output else each[0])
            yield samples, values

    def _out_of_fold(
        self, dataset: Dataset, folds: Array, results: Sequence[Node]
    ) -> Iterator[tuple[slice, list[Array]]]:
        dataset = replace(dataset, folds=None, names=None)
        for samples in self._slices(len(dataset)):
            count, dtype = samples.stop - samples.start, self.backend.dtype
            values = [np.empty((count, *n.shape.chw), n.dtype or dtype) for n in results]
            for fold, member in enumerate(self.members):
                if len(own := np.flatnonzero(folds[samples] == fold)):
                    found = _all(member, dataset.subset(samples.start + own), results)
                    for whole, part in zip(values, found, strict=True):
                        whole[own] = part
            yield samples, values

    def _slices(self, count: int) -> Iterator[slice]:
        size = max(self.net.input.shape.size, self.net.output.shape.size * len(self.members))
        step = self.batch_size * max(len(self.members), _BLOCK // (size * self.batch_size))
        return (slice(at, min(at + step, count)) for at in range(0, count, step))

    def _blocks(self, dataset: Dataset) -> Iterator[tuple[slice, Dataset]]:
        dataset = replace(dataset, names=None)
        for samples in self._slices(len(dataset)):
            whole = samples.stop - samples.start == len(dataset)
            yield (
                samples,
                dataset if whole else dataset.subset(np.arange(samples.start, samples.stop)),
            )


def _all(model: Model, dataset: Dataset, results: Sequence[Node]) -> list[Array]:
    named = {node.name: node for node in (*model.net.nodes, model.net.loss)}  # heads are not shared
    batches = [values for _, values in model.infer(dataset, [named[n.name] for n in results])]
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]
