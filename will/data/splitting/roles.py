"""What decides a sample's side of a split: its content, and the columns of its group and time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from will.base.arrays import Array


@dataclass(frozen=True)
class Roles:
    """Each array has a value for each sample."""

    fingerprints: Array = None
    """The hash of each sample's inputs."""
    chance: float = 0.0
    """The chance that two unrelated rows have the same fingerprint."""
    groups: Array | None = None
    """The fingerprint of each sample's group, or 0 for none."""
    times: Array | None = None
    column: str = ""
    """The column that holds the groups or the times."""
    repeated_id: str = ""
    """A column that names people or things, each of which has several rows."""

    def subset(self, index: Array) -> Roles:
        arrays: dict[str, Any] = {
            k: v[index] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        return replace(self, **arrays)
