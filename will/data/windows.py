"""A sample that is too long for its input has several windows, and the net runs on each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from will.base.arrays import Array
from will.data.storage import select


@dataclass(frozen=True)
class Windows:
    inputs: dict[str, Array]
    """All windows of each input that has some. A sample's windows follow each other."""
    weights: Array
    """Each window's share of its sample's prediction."""
    counts: Array
    """Each sample's number of windows. `firsts` has the place of its first."""
    firsts: Array

    @classmethod
    def of(cls, inputs: dict[str, Array], weights: Array | None, counts: Array) -> Windows:
        """Each sample's weights are scaled to add up to 1. By default they are equal."""
        owners, _ = _owners(counts)
        weights = np.ones(len(owners)) if weights is None else weights
        shares = weights / np.bincount(owners, weights)[owners]
        return cls(inputs, shares, counts, counts.cumsum() - counts)

    @classmethod
    def joined(cls, parts: Sequence[Windows]) -> Windows:
        """The windows of several inputs. One that has fewer than another repeats its own."""
        if len(parts) == 1:
            return parts[0]
        counts = np.max([each.counts for each in parts], axis=0)
        owners, within = _owners(counts)
        inputs, weights = dict[str, Array](), np.zeros(len(owners))
        for each in parts:
            places = each.firsts[owners] + within % each.counts[owners]
            inputs |= {name: select(x, places) for name, x in each.inputs.items()}
            weights += each.weights[places] * (each.counts == counts)[owners]
        return cls.of(inputs, weights, counts)

    def subset(self, samples: Array) -> Windows:
        return replace(self, counts=self.counts[samples], firsts=self.firsts[samples])

    def first_of(self, name: str) -> Array:
        """Each sample's first window."""
        return select(self.inputs[name], self.firsts)

    def places(self) -> tuple[Array, Array]:
        """For each window of these samples: its sample, and its place in `inputs`."""
        owners, within = _owners(self.counts)
        return owners, self.firsts[owners] + within

    @property
    def own_weights(self) -> Array:
        return self.weights[self.places()[1]]


def _owners(counts: Array) -> tuple[Array, Array]:
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
