"""Puts checkpoints on the disk: each with all of the net's weights, but not too often."""

from dataclasses import replace
from pathlib import Path
from time import monotonic

from will.checkpoints.format import Checkpoint, write_checkpoint
from will.plan.parameters import Parameters
from will.runtime.ensemble import StackedParameters

_LARGE = 1 << 20  # frozen values; writing them takes longer than many an epoch of a head
_LONGEST_WAIT = 30.0  # seconds
_WAIT_OF_FOLDS = 5.0  # many nets and their solvers' states outweigh a short epoch too


class Writer:
    """Training a head gives only the head's tensors. The others come from `parameters`."""

    def __init__(self, parameters: Parameters, save_minutes: float) -> None:
        self._parameters = parameters
        self._of_folds = isinstance(parameters, StackedParameters)
        self._pause = min(_WAIT_OF_FOLDS if self._of_folds else _LONGEST_WAIT, 60 * save_minutes)
        self._waiting: dict[Path, Checkpoint] = {}
        self._flushed_at = monotonic()

    def write(self, path: Path, checkpoint: Checkpoint) -> None:
        self._write_all({path: checkpoint})

    def write_soon(self, path: Path, checkpoint: Checkpoint) -> None:
        """It is written by `flush`, unless a newer one for that path comes first."""
        self._waiting.pop(path, None)
        self._waiting[path] = checkpoint

    def flush_if_due(self) -> None:
        slots = self._parameters.slots
        is_cheap = sum(slots[name].parameter.size for name in self._lacking(self._waiting)) < _LARGE
        if (is_cheap and not self._of_folds) or monotonic() - self._flushed_at >= self._pause:
            self.flush()

    def flush(self) -> None:
        """In the order in which they came."""
        waiting, self._waiting = self._waiting, {}
        self._write_all(waiting)
        self._flushed_at = monotonic()

    def _write_all(self, checkpoints: dict[Path, Checkpoint]) -> None:
        front = self._parameters.stored(self._lacking(checkpoints))
        for path, checkpoint in checkpoints.items():
            write_checkpoint(path, replace(checkpoint, tensors=front | checkpoint.tensors))

    def _lacking(self, checkpoints: dict[Path, Checkpoint]) -> list[str]:
        held = [checkpoint.tensors for checkpoint in checkpoints.values()]
        return [name for name in self._parameters.slots if any(name not in each for each in held)]
