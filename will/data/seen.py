"""Which samples a model's weights have learnt, so that no later score counts one of them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.data.stored import require

# A sample's side of a split is one of these, or else the fold whose net leaves it out.
LEARNT, HELD_OUT, NEW = -1, -2, -3

_BITS = 48
_MOST_ENTRIES = 1 << 21  # they take 22 MB of a checkpoint's header
_SPARE_BITS = 8  # of a coarse record: one unrelated sample in 256 matches it, at most
_FLUKE = 1e-4


@dataclass(frozen=True)
class Seen:
    """An entry is 64 bits: the first 48 of a fingerprint, how many of those count, and a side."""

    entries: bytes = b""
    """The entries, sorted."""
    chance: float = 0.0
    """The chance that a new sample equals one on record, without being its copy."""

    @property
    def is_blank(self) -> bool:
        """Weights with a blank record may have learnt any sample."""
        return not self.entries

    def sides(self, keys: Array) -> Array:
        """Each sample's side: `NEW` if it is not on record, `LEARNT` if entries disagree."""
        sides = np.full(len(keys), NEW, np.int16)
        for bits in np.unique(self._bits).tolist():
            own, starts = self._entries[self._bits == bits], _first_bits(keys, bits)
            first, stop = own.searchsorted(starts), own.searchsorted(starts | 0xFFFF, "right")
            found = first < stop
            for at in (first[found], stop[found] - 1):
                sides[found] = agreed(sides[found], _sides_in(own[at]))
        return sides

    def is_beyond(self, keys: Array) -> Array:
        """Which keys a full record cannot tell of, as it keeps only the lowest fingerprints."""
        is_full = len(self._entries) >= _MOST_ENTRIES
        return keys > self._entries[-1] if is_full else np.zeros(len(keys), bool)

    def has_copies(self, matches: int, samples: int) -> bool:
        """Whether so many matches are more than chance explains."""
        expected = samples * (self.chance + np.exp2(-self._bits.astype(float)).sum())
        return matches > (expected + 4 * math.sqrt(expected) + 1 if expected > _FLUKE else 0)

    def adding(self, keys: Array, sides: Array, chance: float) -> Seen:
        """A record with these samples too. Their entries replace any earlier ones."""
        new = _entries_of(keys, _BITS, sides)
        kept = np.ones(len(self._entries), bool)
        for bits in np.unique(self._bits).tolist():
            own = self._bits == bits
            kept[own] = ~np.isin(_first_bits(self._entries[own], bits), _first_bits(keys, bits))
        entries = np.unique(np.concatenate([self._entries[kept], new]))
        return Seen(entries[:_MOST_ENTRIES].astype("<u8").tobytes(), chance)

    def coarse(self) -> Seen:
        """A record for sharing, with hashes so short that guessing values reveals no row."""
        bits = np.minimum(self._bits, len(self._entries).bit_length() + _SPARE_BITS)
        entries = _entries_of(self._entries, bits, _sides_in(self._entries))
        return replace(self, entries=np.sort(entries).astype("<u8").tobytes())

    @cached_property
    def _entries(self) -> Array:
        return np.frombuffer(self.entries, "<u8")

    @cached_property
    def _bits(self) -> Array:
        return (self._entries >> 8).astype(np.uint8)

    def __post_init__(self) -> None:
        are_valid = len(self.entries) % 8 == 0 and ((self._bits > 0) & (self._bits <= _BITS)).all()
        require(are_valid and self.chance >= 0, "a record of fingerprints")


def agreed(first: Array, second: Array) -> Array:
    """Each sample's side by two records: `LEARNT` where they disagree."""
    both = np.where(first == second, first, LEARNT)
    return np.where(first == NEW, second, np.where(second == NEW, first, both))


def _first_bits(keys: Array, bits: int | Array) -> Array:
    dropped = np.uint64(64) - np.asarray(bits, np.uint64)
    return keys >> dropped << dropped


def _entries_of(keys: Array, bits: int | Array, sides: Array) -> Array:
    return _first_bits(keys, bits) | np.asarray(bits, np.uint64) << 8 | sides.astype(np.uint8)


def _sides_in(entries: Array) -> Array:
    return entries.astype(np.uint8).view(np.int8)
