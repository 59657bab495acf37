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
    """Of its inputs."""
    chance: float = 0.0
    """That of two unrelated rows to have the same."""
    groups: Array | None = None
    """The fingerprint of its group's name, or 0 for none."""
    times: Array | None = None
    column: str = ""
    """The one that holds the groups or the times."""
    repeated_id: str = ""
    """A column that names people or things, each of which has several rows."""

    def subset(self, index: Array) -> Roles:
        arrays: dict[str, Any] = {
            k: v[index] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        return replace(self, **arrays)
