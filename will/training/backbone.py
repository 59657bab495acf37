"""Keeps a large frozen backbone once in a run's folder, for the other checkpoints to borrow.

During training it has a file of its own. Then the result, which is whole, takes that file's place.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from will.base.arrays import Array
from will.base.files import link_or_copy
from will.checkpoints.format import (
    Checkpoint,
    Loan,
    find_lender,
    loans_in,
    read_checkpoint,
    write_checkpoint,
)
from will.plan.parameters import Parameters

LARGE = 1 << 20  # frozen values; writing them takes longer than many an epoch of a head


class SharedBackbone:
    """A small backbone is not shared: it has no `names`, and each checkpoint stays whole."""

    def __init__(self, folder: Path, parameters: Parameters) -> None:
        self._folder, self._parameters = folder, parameters
        slots = [slot for slot in parameters.slots.values() if slot.in_backbone]
        is_large = sum(slot.parameter.size for slot in slots) >= LARGE
        self.names = frozenset(slot.name for slot in slots if is_large)

    @cached_property
    def _tensors(self) -> dict[str, Array]:
        return self._parameters.stored(self.names)

    @cached_property
    def _loan(self) -> Loan:
        return Loan.of(self._tensors)

    def stored(
        self, parameters: Parameters, known: dict[str, Array] | None = None
    ) -> dict[str, Array]:
        """All of the tensors, without copying the backbone or the `known` ones again."""
        tensors = (self._tensors if parameters is self._parameters else {}) | (known or {})
        tensors |= parameters.stored(parameters.slots.keys() - tensors.keys())
        return {name: tensors[name] for name in parameters.slots}

    def write_borrowing(self, path: Path, checkpoint: Checkpoint, result: str) -> None:
        """`checkpoint` lacks the backbone. `result` names the file to hand on instead."""
        if self.names:
            if not (file := _file_of(self._folder, self._loan)).is_file():
                write_checkpoint(file, Checkpoint(self._tensors))
            checkpoint = replace(checkpoint, loan=replace(self._loan, result=result))
        write_checkpoint(path, checkpoint)

    def read_without(self, path: Path) -> Checkpoint:
        """Reads a checkpoint without this backbone. One that borrows another is read whole."""
        own = read_checkpoint(path, whole=False)
        return read_checkpoint(path) if own.loan and own.loan != self._loan else own

    def leave_in(self, path: Path, result: Checkpoint | None = None) -> None:
        """Writes the result, or makes the one at `path` whole. Then drops what is not needed."""
        files = list(self._folder.glob(f"frozen-{'[0-9a-f]' * 8}.safetensors"))
        if result:
            write_checkpoint(path, result)
        elif not files:
            return
        elif (result := self.read_without(path)).loan:
            result = replace(result, tensors=self._tensors | result.tensors, loan=None)
            write_checkpoint(path, result)
        elif path in loans_in(self._folder):
            write_checkpoint(path, result)
        for loan in set(loans_in(self._folder).values()) if files else ():
            if not self._is_met(loan, result.tensors):
                files = [file for file in files if file != _file_of(self._folder, loan)]
        for file in files:
            with suppress(OSError):  # on Windows, another process may be reading it
                file.unlink()

    def _is_met(self, loan: Loan, tensors: Mapping[str, Array]) -> bool:
        if loan == self._loan and all(tensors.get(k) is v for k, v in self._tensors.items()):
            return True
        return loan == Loan.of({k: tensors[k] for k in loan.names if k in tensors})


def secure_backbones(folder: Path) -> None:
    """Gives borrowed backbones their own files, since resuming replaces their lender."""
    for loan in set(loans_in(folder).values()):
        if not (file := _file_of(folder, loan)).is_file() and (found := find_lender(folder, loan)):
            link_or_copy(found[0], file)


def _file_of(folder: Path, loan: Loan) -> Path:
    return folder / f"frozen-{loan.crc:08x}.safetensors"
