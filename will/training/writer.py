"""Puts checkpoints on the disk: with the weights that training leaves out, but not too often."""

from dataclasses import replace
from pathlib import Path
from time import monotonic

from will.checkpoints.format import Checkpoint, write_checkpoint
from will.plan.parameters import Parameters
from will.runtime.ensemble import StackedParameters
from will.training.backbone import LARGE, SharedBackbone

_LONGEST_WAIT = 30.0  # seconds
_WAIT_OF_LARGE = 2.0
_WAIT_OF_FOLDS = 5.0  # many nets and their solvers' states outweigh a short epoch too


class Writer:
    """Training a head gives only the head's tensors. The others come from `parameters`."""

    def __init__(
        self, parameters: Parameters, backbone: SharedBackbone, save_minutes: float
    ) -> None:
        self._parameters, self._backbone = parameters, backbone
        self._of_folds = isinstance(parameters, StackedParameters)
        self._pause = min(_WAIT_OF_FOLDS if self._of_folds else _LONGEST_WAIT, 60 * save_minutes)
        self._waiting: dict[Path, tuple[Checkpoint, str]] = {}
        self._flushed_at = monotonic()

    def write(self, path: Path, checkpoint: Checkpoint, result: str) -> None:
        """`result` names the file to hand on, should this one borrow the backbone."""
        self._write_all({path: (checkpoint, result)})

    def write_whole(self, path: Path, checkpoint: Checkpoint) -> None:
        tensors = self._backbone.stored(self._parameters, checkpoint.tensors)
        write_checkpoint(path, replace(checkpoint, tensors=tensors))

    def write_soon(self, path: Path, checkpoint: Checkpoint, result: str) -> None:
        """Queues a checkpoint for `flush`, in place of any older one for that path."""
        self._waiting.pop(path, None)
        self._waiting[path] = checkpoint, result

    def flush_if_due(self) -> None:
        slots = self._parameters.slots
        is_cheap = sum(slots[name].parameter.size for name in self._lacking(self._waiting)) < LARGE
        values = sum(v.size for each, _ in self._waiting.values() for v in each.tensors.values())
        pause = self._pause if self._of_folds or not is_cheap else _WAIT_OF_LARGE * (values > LARGE)
        if monotonic() - self._flushed_at >= min(pause, self._pause):
            self.flush()

    def flush(self) -> None:
        """Writes the queued checkpoints, in the order in which they came."""
        waiting, self._waiting = self._waiting, {}
        self._write_all(waiting)
        self._flushed_at = monotonic()

    def _write_all(self, checkpoints: dict[Path, tuple[Checkpoint, str]]) -> None:
        frozen = self._parameters.stored(self._lacking(checkpoints))
        for path, (checkpoint, result) in checkpoints.items():
            filled = replace(checkpoint, tensors=frozen | checkpoint.tensors)
            self._backbone.write_borrowing(path, filled, result)

    def _lacking(self, checkpoints: dict[Path, tuple[Checkpoint, str]]) -> list[str]:
        held = [checkpoint.tensors for checkpoint, _ in checkpoints.values()]
        names = self._parameters.slots.keys() - self._backbone.names
        return [name for name in names if any(name not in each for each in held)]
