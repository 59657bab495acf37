"""A safetensors file that is read one tensor at a time, and so never lies in memory whole."""

import json
from pathlib import Path

import safetensors

from will.base.arrays import Array
from will.checkpoints.format import decode_tensor, is_safetensors
from will.errors import InputError

_LENGTH_BYTES = 8


class TensorFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not is_safetensors(path):
            raise InputError(f"{path}: this is not a safetensors file")
        try:
            # The library checks the header against the file. Reading through it would map the
            # whole file into memory, and fail on bfloat16.
            with safetensors.safe_open(path, "numpy"), path.open("rb") as file:
                length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
                self._header = json.loads(file.read(length))
        except (safetensors.SafetensorError, OSError, ValueError) as error:
            raise self._unreadable(error) from error
        self._start = _LENGTH_BYTES + length
        self.metadata = self._header.pop("__metadata__", None) or {}
        self.shapes = {name: tuple(entry["shape"]) for name, entry in self._header.items()}

    def read(self, name: str) -> Array:
        entry = self._header[name]
        start, stop = entry["data_offsets"]
        try:
            with self.path.open("rb") as file:
                file.seek(self._start + start)
                return decode_tensor(entry | {"data": file.read(stop - start)})
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> InputError:
        return InputError(
            f"{self.path}: this file cannot be read ({str(error)[:200]}); if it is damaged or "
            "cut short, fetch it again"
        )
