"""Data that trials share: it is read again only where a searched key changes how it is read."""

from __future__ import annotations

import json
import pickle
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from will.data.augmentation.suitability import require_augmentable
from will.data.context import Context
from will.data.dataset import Data
from will.data.given import Handed
from will.data.options import DataOptions
from will.data.ports import Ports
from will.data.preparer import AUGMENTATIONS, DataPreparer
from will.data.schema import Schema
from will.data.sources import Survey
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

    def survey_data(self, schema: Schema | None, handed: Handed) -> Survey:
        key = _key(self.open_context({}), schema)
        return self.surveys.get(key, partial(super().survey_data, schema, handed))

    def load(self, schema: Schema | None) -> Data:
        """The training and validation data. Test data is not even read."""
        sources, context = self.sources, self.sources.context
        require_augmentable(context)
        key = _key(context, schema)
        return self.datasets.get(key, lambda: sources.load(schema, testing=False))


def _key(context: Context, schema: Schema | None) -> Hashable:
    unread = ("notices", "threads", "features")
    parts = (_identity(v, context) for k, v in vars(context).items() if k not in unread)
    return *parts, schema and json.dumps(schema.to_json())


def _identity(part: object, context: Context) -> Hashable:
    if isinstance(part, Ports):  # each trial has its own net, which changes nothing that is read
        part = replace(part, inputs={k: replace(v, resizable=None) for k, v in part.inputs.items()})
    if isinstance(part, DataPreparer) and not part.prepares:
        keys = [key for key in part.declared if key not in _OF_BATCHES]
        return part.name, *(
            getattr(part.of_input(name), key) for name in context.ports.inputs for key in keys
        )
    return part.identity() if isinstance(part, DataPreparer | DataOptions) else pickle.dumps(part)
