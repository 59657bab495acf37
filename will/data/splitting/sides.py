"""Gives each training sample its side: held out, in a fold, or just learnt.

The seed draws the sides, and the record of what the weights have seen overrules it. Both act on
units: the samples that must stay together, as copies or as one group.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.data.context import Context
from will.data.seen import HELD_OUT, LEARNT, NEW, Seen, agreed
from will.data.splitting import drawing
from will.data.splitting.copies import Copies, find_copies, joined, numbered
from will.data.splitting.roles import Roles
from will.data.wording import counted
from will.errors import InputError

PARTS = 5
"""Validation data is cut into so many, to score each at the epoch that the others choose."""


@dataclass(frozen=True)
class Pool:
    """The samples to divide. Each array has a value for each."""

    name: str
    roles: Roles
    targets: Array
    """The fingerprints of their targets."""
    strata: Array
    """Codes that a validation split keeps in proportion."""
    ranks: Array
    """What folds get like shares of: class numbers, or else floats."""
    originals: Array | None = None
    """The first sample that looks like each."""
    heeds_copies: bool = True

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def copies(self) -> Copies:
        return find_copies(self.roles.fingerprints, self.targets, self.roles.chance)

    @cached_property
    def first_copies(self) -> Array:
        return joined(self.copies.keys, *([] if self.originals is None else [self.originals]))

    @cached_property
    def units(self) -> Array:
        """Each sample's unit, numbered in file order, but those without a group come last."""
        firsts, groups = np.arange(len(self)), self.roles.groups
        firsts = self.first_copies if self.heeds_copies else firsts
        if groups is not None:
            firsts = joined(firsts, np.where(groups == 0, firsts.astype(np.uint64), groups))
            firsts = firsts + len(self) * (groups[firsts] == 0)
        return np.unique(firsts, return_inverse=True)[1]

    def held_out(self, context: Context, fraction: float) -> Array:
        if not fraction:
            return np.zeros(len(self), bool)
        units, times = self.units, self.roles.times
        _, firsts, sizes = np.unique(units, return_index=True, return_counts=True)
        if times is not None:
            held, remedy = drawing.latest(times, fraction), "split_by_time needs different times"
            held &= np.bincount(units, ~held)[units] == 0
        elif self.roles.groups is not None:
            held = drawing.held_out_groups(sizes, fraction, context.seed)[units]
            remedy = "split_by_group needs a column with at least two groups"
        else:
            held = drawing.held_out_in_strata(self.strata[firsts], fraction, context.seed)[units]
            remedy = f"raise validation_split = {fraction:g}, or give more samples"
        if not held.any():
            raise InputError(
                f"{self.name}: a split of its {self._units(units)} sets none aside; {remedy}"
            )
        return held

    def sides(self, context: Context, held: Array) -> Array:
        """Each sample's side, as the seed draws it."""
        sides, folds = np.where(held, HELD_OUT, LEARNT).astype(np.int16), context.options.folds
        if folds < 2:
            return sides
        _, firsts, units = np.unique(self.units[~held], return_index=True, return_inverse=True)
        if len(firsts) < folds:
            raise InputError(
                f"{context.options.where('folds')}folds = {folds}, but {self.name} has only "
                f"{self._units(units)}; set fewer"
            )
        if self.roles.groups is None:
            ranks = self.ranks[~held][firsts]
            drawn = drawing.folds_in_turn(ranks, ranks.dtype.kind == "i", folds, context.seed)
        else:
            drawn = drawing.folds_of_groups(np.bincount(units), folds, context.seed)
        sides[~held] = drawn[units]
        return sides

    def overruled(self, drawn: Array, seen: Seen, folds: int) -> Array:
        """Corrects the drawn sides: a learnt unit is never scored, and a scored one stays so."""
        inputs = self.roles.fingerprints
        known = np.full(len(self), LEARNT if seen.is_blank else NEW)
        # More rows may turn copies into twins by chance, or the reverse.
        for keys in (inputs, numbered(inputs, self.targets), *self._group_keys()):
            known = agreed(known, seen.sides(keys))
        if (drawn != known)[known != NEW].any():
            known[seen.is_beyond(self.copies.keys)] = LEARNT
        if self.roles.times is not None or not (drawn == HELD_OUT).any():
            known[known == HELD_OUT] = NEW
        known[known >= (folds if folds > 1 else 0)] = LEARNT
        lowest, highest = np.full(len(self), folds), np.full(len(self), NEW)
        np.minimum.at(lowest, self.units[known != NEW], known[known != NEW])
        np.maximum.at(highest, self.units, known)
        known = np.where(highest == NEW, NEW, agreed(lowest, highest))[self.units]
        return np.where(known == NEW, drawn, known).astype(np.int16)

    def recorded(self, sides: Array, seen: Seen) -> Seen:
        keys, sides = [self.copies.keys], [sides]
        if (groups := self.roles.groups) is not None:
            keys, sides = [*keys, groups[groups != 0]], [*sides, sides[0][groups != 0]]
        return seen.adding(np.concatenate(keys), np.concatenate(sides), self.copies.chance)

    def parts(self, held: Array, seed: int) -> Array:
        """Cuts the held-out samples into parts of whole units, or into stretches of time."""
        if self.roles.times is None:
            return parts_of(self.units[held], seed)
        ranks = np.unique(self.roles.times[held], return_inverse=True)[1]
        return ranks * min(PARTS, ranks.max() + 1) // (ranks.max() + 1)

    def _group_keys(self) -> list[Array]:
        return [] if self.roles.groups is None else [self.roles.groups]

    def _units(self, units: Array) -> str:
        count = len(np.unique(units))
        if self.roles.groups is not None:
            return counted(count, "group")
        return counted(count, "sample") + " without copies" * (count < len(units))


def parts_of(units: Array, seed: int) -> Array:
    codes = np.unique(units, return_inverse=True)[1]
    return np.random.default_rng(seed).permutation(codes.max() + 1)[codes] % PARTS
