"""The files that a column names: read on several threads, and each only once."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.media.kinds import BadFile, whole_file
from will.data.store import Store, digest, file_fingerprints

_FILES_IN_A_TASK = 32


@dataclass(frozen=True)
class Files:
    name: str
    """The name of the folder or list."""
    paths: Sequence[str]
    """The distinct paths. An empty one stands for the rows that name no file."""
    noun: str
    notices: Notices
    threads: int
    are_kept: bool
    """Whether what is made of them is worth caching."""
    faults: dict[int, str] = field(default_factory=dict)
    """Why each bad file cannot be read, by its place, as far as is known yet."""
    _facts: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def keys(self) -> Array:
        """Each file's key in the cache. A stretch's key changes with its file's."""
        wholes = list(map(whole_file, self.paths))
        distinct = list(dict.fromkeys(wholes))
        of_file = dict(zip(distinct, file_fingerprints(distinct).tolist(), strict=True))
        keys = (
            of_file[whole] if whole == path else digest(f"{of_file[whole]}{path[len(whole) :]}")
            for path, whole in zip(self.paths, wholes, strict=True)
        )
        return np.fromiter(keys, np.uint64)

    def only(self, paths: Sequence[str]) -> Files:
        return replace(self, paths=paths, faults={}, _facts={})

    def facts(
        self, kind: str, dtype: np.dtype[Any], look: Callable[[str], Any], threads: int = 0
    ) -> Array:
        """A small record for each file, made by `look`. A bad file's is all 0."""
        if kind not in self._facts:
            facts, store = np.zeros(len(self.paths), dtype), Store(kind, str(dtype), self.notices)
            self.fill(facts, look, store, threads, progress=False)
            self._facts[kind] = facts
        return self._facts[kind]

    def fill(
        self,
        rows: Array,
        read: Callable[[str], Any],
        store: Store,
        threads: int = 0,
        progress: bool = True,
    ) -> None:
        """Writes each good file's row, from the cache if that has it."""
        lacking = store.fill(self.keys, rows) if self.are_kept else np.arange(len(rows))
        for places, found in self.read(read, lacking, threads, progress):
            rows[places] = found
            if self.are_kept:
                store.add(self.keys[places], rows[places])

    def read(
        self, read: Callable[[str], Array], places: Array, threads: int = 0, progress: bool = True
    ) -> Iterator[tuple[list[int], list[Array]]]:
        """The places and the contents of the good ones among these files, a few at a time."""
        places = [at for at in places.tolist() if self.paths[at] and at not in self.faults]

        def read_some(task: list[int]) -> tuple[list[int], list[Array]]:
            found = {}
            for at in task:
                try:
                    found[at] = read(self.paths[at])
                except BadFile as fault:
                    self.faults[at] = str(fault)
            return list(found), list(found.values())

        if not places:
            return
        from concurrent.futures import ThreadPoolExecutor

        from tqdm import tqdm

        threads = threads or self.threads
        step = min(_FILES_IN_A_TASK, -(-len(places) // threads))
        tasks = [places[at : at + step] for at in range(0, len(places), step)]
        hidden = self.notices.quiet or not progress or None  # None: unless stderr is a terminal
        unit = f" {self.noun}s"
        bar = tqdm(desc="decoding", total=len(places), unit=unit, leave=False, disable=hidden)
        with warnings.catch_warnings(action="ignore"), bar, ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(tasks), ahead := 16 * threads):  # so that few wait in memory
                for found in pool.map(read_some, tasks[start : start + ahead]):
                    bar.update(step)
                    if found[0]:
                        yield found
