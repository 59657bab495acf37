"""Safetensors files that are read one tensor at a time, and so never lie in memory whole."""

import json
from pathlib import Path

import safetensors

from will.base import hub
from will.base.arrays import Array
from will.base.log import Notices
from will.checkpoints.format import decode_tensor, is_safetensors
from will.checkpoints.weights import require_usable
from will.errors import InputError

_LENGTH_BYTES = 8
_SUFFIX = ".safetensors"
_WHOLE, _INDEX = f"model{_SUFFIX}", f"model{_SUFFIX}.index.json"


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


class TensorFiles:
    """The one file of a model's weights, or its shards, as one set of tensors."""

    def __init__(self, source: str, notices: Notices) -> None:
        """`source` is a file, a folder, or an address of the Hub."""
        self.source, self.paths = _located(source, notices)
        files = [TensorFile(path) for path in self.paths]
        self.metadata = files[0].metadata
        self._homes = {name: file for file in files for name in file.shapes}
        self.shapes = {name: file.shapes[name] for name, file in self._homes.items()}

    def read(self, name: str) -> Array:
        file = self._homes[name]
        return require_usable(file.path, name, file.read(name))


def _located(source: str, notices: Notices) -> tuple[str, list[Path]]:
    """The source with its commit, and its files."""
    model, file = source, None
    if source.startswith(hub.HUB):
        address = hub.Address.of(source)
        model, file = address.model, address.file
        if file and not file.endswith(_SUFFIX):
            raise InputError("will downloads only .safetensors files, as other kinds can hold code")
    elif not Path(source).is_dir():
        return source, [Path(source)]
    try:
        path = hub.model_file(model, file or _WHOLE, notices)
        return hub.pinned(model, path) + (f"/{file}" if file else ""), [path]
    except (hub.NoSuchFile, hub.NotFetched) as error:
        if file:
            raise
        try:
            index = hub.model_file(model, _INDEX, notices)
        except hub.NoSuchFile:
            raise InputError(
                f"{error}; will reads only safetensors files, so name the one to take, or a "
                "revision that has one, as in hf://OWNER/NAME@refs/pr/1"
            ) from error
        except hub.NotFetched:
            raise error from None
    model = hub.pinned(model, index)
    return model, [hub.model_file(model, name, notices) for name in _shards(index)]


def _shards(index: Path) -> list[str]:
    try:
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        if names and all(Path(name).name == name and name.endswith(_SUFFIX) for name in names):
            return names
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(f"{index} does not list safetensors files beside it; fetch it again")
