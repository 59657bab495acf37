"""Several copies of one net, each with its own weights, used as one model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.net import Net, Node
from will.plan.parameters import Parameters
from will.runtime.averaging import OverFolds, means, needed_for_means
from will.runtime.features import Features
from will.runtime.model import Batches, Model

_BLOCK = 1 << 22  # values, in or out, of the samples that are sorted into their folds at once


def folds_in(net: Net, tensors: Mapping[str, Array]) -> set[int]:
    """The number of folds in each tensor that has an extra first axis for them."""
    shapes = {n.tensors[k]: p.shape for n in net.weighted for k, p in n.parameters.items()}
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
            slot = self.slots[name]
            if not slot.learns and self.agree(name):
                tensors[name] = slot.fetch(self.values)
            else:
                tensors[name] = np.stack([slot.peek(each.block_of(slot)) for each in self._members])
        return tensors

    def agree(self, name: str) -> bool:
        slot = self.slots[name]
        first, *others = (each.block_of(slot) for each in self._members)
        own = slice(slot.start, slot.stop)
        return all(each is first or np.array_equal(first[own], each[own]) for each in others)

    def of_fold(self, fold: int, tensors: Mapping[str, Array]) -> dict[str, Array]:
        return {
            name: values[fold] if values.ndim > len(self.slots[name].parameter.shape) else values
            for name, values in tensors.items()
        }


class Ensemble(Model):
    """A model whose output is the mean of its members', and whose loss is that of the mean.

    A dataset that has folds is predicted out of fold instead: each sample by the member
    that never saw it. The values of other nodes are the first member's.
    """

    def __init__(self, members: Sequence[Model]) -> None:
        first = members[0]
        self.members, self.net, self.backend = members, first.net, first.backend
        self.batch_size, self.predicting = first.batch_size, first.predicting
        self.parameters: StackedParameters = StackedParameters([m.parameters for m in members])

    @cached_property
    def features(self) -> Features | None:
        features = self.members[0].features
        if features is None:
            return None
        names = {name for each in features.backbones.values() for name in each.tensor_names}
        return features if all(map(self.parameters.agree, names)) else None

    @cached_property
    def head(self) -> "Ensemble":
        return Ensemble([member.head for member in self.members])

    def copy_as(self, net: Net) -> "Ensemble":
        return Ensemble([member.copy_as(net) for member in self.members])

    def forget_plans(self) -> None:
        for member in self.members:
            member.forget_plans()

    def _infer(self, dataset: Dataset, results: Sequence[Node]) -> Batches:
        net, count = self.net, len(self.members)
        inputs, outputs = (
            sum(n.shape.size for n in ns) for ns in (net.inputs.values(), net.results)
        )
        size = self.batch_size * max(
            count, _BLOCK // (max(inputs, outputs * count) * self.batch_size)
        )
        needed = needed_for_means(net, results)
        for samples, some in replace(dataset, names=None).pieces(size):
            if some.folds is not None:
                yield samples, self._out_of_fold(replace(some, folds=None), some.folds, results)
                continue
            each = (member.values(some, member.net.counterparts(needed)) for member in self.members)
            found = dict(zip(needed, map(np.stack, zip(*each, strict=True)), strict=True))
            yield samples, means(net, results, found, OverFolds(), some, self.members[0].batch)

    def _out_of_fold(self, dataset: Dataset, folds: Array, results: Sequence[Node]) -> list[Array]:
        dtype = self.backend.dtype
        values = [np.empty((len(dataset), *n.shape.chw), n.dtype or dtype) for n in results]
        for fold, member in enumerate(self.members):
            if len(own := np.flatnonzero(folds == fold)):
                found = member.values(dataset.subset(own), member.net.counterparts(results))
                for whole, part in zip(values, found, strict=True):
                    whole[own] = part
        return values
