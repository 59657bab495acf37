"""Data that trials share: it is read again only where a searched key changes how it is read."""

from __future__ import annotations

import json
import pickle
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from will.builder.auto import open_ends
from will.data.checks import require_augmentable
from will.data.dataset import Data, Preprocessing
from will.data.ends import Ends
from will.data.given import Handed
from will.data.options import DataOptions
from will.data.preparer import AUGMENTATIONS, DataPreparer
from will.data.sizes import Survey
from will.experiment.config import Config

T = TypeVar("T")

_MOST_KEPT = 4
_OF_BATCHES = {*AUGMENTATIONS, "d_channel", "trans", "shuffle"}
"""The preparer's keys that act after loading."""


class _Recent:
    """Keeps the latest results. Threads that want the same one wait for the first."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            self._results[key] = self._results.pop(key) if key in self._results else make()
            for stale in list(self._results)[:-_MOST_KEPT]:
                del self._results[stale]
            return self._results[key]


@dataclass(frozen=True, eq=False)
class SharingConfig(Config):
    """Configs that are made from one another with `replace` share their data."""

    surveys: _Recent = field(default_factory=_Recent)
    datasets: _Recent = field(default_factory=_Recent)

    def survey_data(self, preprocessing: Preprocessing | None, handed: Handed) -> Survey:
        outline = self.outline
        ends = open_ends(outline.net, outline.run, set(self.auto))
        run = outline.run
        key = _key(outline.data, outline.preparer, ends, run.seed, run.chooses_epoch, preprocessing)
        return self.surveys.get(key, partial(super().survey_data, preprocessing, handed))

    def load(self, preprocessing: Preprocessing | None) -> Data:
        """The training and validation data. Test data is not even read."""
        sources, context = self.sources, self.sources.context
        require_augmentable(context)
        parts = (part for name, part in vars(context).items() if name not in ("notices", "threads"))
        key = _key(*parts, preprocessing)
        return self.datasets.get(key, lambda: sources.load(preprocessing, testing=False))


def _key(*parts: object) -> Hashable:
    return tuple(map(_identity, parts))


def _identity(part: object) -> Hashable:
    if isinstance(part, Ends):  # each trial has its own net, which changes nothing that is read
        part = replace(part, resizable=None)
    if isinstance(part, DataPreparer) and not part.prepares:
        return part.name, *(getattr(part, key) for key in part.declared if key not in _OF_BATCHES)
    if isinstance(part, DataPreparer | DataOptions):
        return part.identity()
    return json.dumps(part.to_json()) if isinstance(part, Preprocessing) else pickle.dumps(part)
