"""Checkpoints: one safetensors file, with PyTorch's tensor shapes and will's metadata.

docs/reference/formats.md defines the format. Files of every released version must stay readable.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from will.base.arrays import Array
from will.base.files import PATIENCE, read_bytes, real_path, write_atomically
from will.checkpoints.migration import migrated
from will.data.schema import Schema
from will.errors import InputError
from will.version import __version__

FORMAT = 3
SOLVER_PREFIX = "solver."

_PREFIX = "will_"
_FORMAT, _CHECKSUM, _LOAN = "will_format", "will_checksum", "will_loan"
_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8", "I32": "<i4"}
_TYPES |= {"I16": "<i2", "I8": "i1", "U8": "u1", "BOOL": "?"}
_WRITTEN_TYPES = {np.dtype(kind): name for name, kind in _TYPES.items() if name != "BF16"}
_LENGTH_BYTES = 8
_MOST_HEADER = 100_000_000  # bytes, as in safetensors
_UNREADABLE = (safetensors.SafetensorError, OSError, ValueError, TypeError, RecursionError)
_PICKLE_STARTS = (b"PK\3\4", b"\x80\x02\x8a\x0a")


@dataclass(frozen=True)
class Loan:
    """The tensors that a checkpoint leaves to another file in its folder, whichever has them."""

    names: tuple[str, ...]
    crc: int
    result: str = field(default="", compare=False)
    """The file to hand on instead. It is only ever shown, and never opened."""

    @classmethod
    def of(cls, tensors: Mapping[str, Array]) -> "Loan":
        checksum = _checksum(_as_written(tensors), {}, "crc32")
        return cls(tuple(sorted(tensors)), int(checksum.partition(":")[2], 16))

    @classmethod
    def parse(cls, text: str) -> "Loan":
        match json.loads(text):
            case {"names": list(names), "crc": int(crc), "result": str(result)} if 0 <= crc < 2**32:
                return cls(tuple(map(str, names)), crc, result)
        raise ValueError("its record of borrowed tensors is invalid")


@dataclass
class Checkpoint:
    """A checkpoint file's contents. A plain safetensors file has only its tensors."""

    tensors: dict[str, Array]
    config: str = ""
    schema: Schema | None = None
    progress: dict[str, Any] = field(default_factory=dict)
    loan: Loan | None = None
    """The borrowed tensors, which `tensors` lacks."""


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """The same checkpoint always gives the same bytes."""
    tensors = _as_written(checkpoint.tensors)
    metadata = {
        _FORMAT: str(FORMAT),
        "will_version": __version__,
        "will_config": checkpoint.config.encode(errors="replace").decode(),
        "will_encoding": json.dumps(checkpoint.schema and checkpoint.schema.to_json()),
        "will_progress": json.dumps(checkpoint.progress),
    }
    if checkpoint.loan:
        metadata[_LOAN] = json.dumps(asdict(checkpoint.loan))
    metadata[_CHECKSUM] = _checksum(tensors, metadata, "crc32")
    # The library's writer copies every tensor twice, and puts the metadata in a random order.
    described: dict[str, Any] = {"__metadata__": metadata}
    contents, end = [], 0
    for name in sorted(tensors, key=lambda name: (-tensors[name].itemsize, name)):  # so, aligned
        values = tensors[name]
        start, end = end, end + values.nbytes
        kind = _WRITTEN_TYPES[values.dtype]
        described[name] = {"dtype": kind, "shape": values.shape, "data_offsets": (start, end)}
        contents.append(_bytes_of(values))
    header = json.dumps(described, separators=(",", ":")).encode()
    header += b" " * (-len(header) % _LENGTH_BYTES)
    length = len(header).to_bytes(_LENGTH_BYTES, "little")
    write_atomically(path, length, header, *contents, patience=PATIENCE)


def _as_written(tensors: Mapping[str, Array]) -> dict[str, Array]:
    return {k: np.asarray(v, v.dtype.newbyteorder("<"), order="C") for k, v in tensors.items()}


def _bytes_of(values: Array) -> memoryview:
    return values.reshape(-1).view(np.uint8).data


def is_safetensors(path: Path) -> bool:
    """Whether the file starts like one. Raises for a file that cannot hold weights at all."""
    try:
        if not path.is_file():
            if path.is_dir():
                raise InputError(f"{path}: this is a folder; name a checkpoint in it")
            raise InputError(f"{path}: there is no such file of weights; check its name")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    start = read_bytes(path, _LENGTH_BYTES + 1)
    if start[4:] == b"\0\0\0\0{":
        return True
    if start.startswith(_PICKLE_STARTS):
        raise InputError(
            f"{path}: this is a pickle or an archive, which will never opens; "
            "from PyTorch, save the state_dict with safetensors.torch.save_file"
        )
    return False


def read_checkpoint(path: Path, whole: bool = True) -> Checkpoint:
    """Unless `whole`, the tensors that it borrows are left out."""
    checkpoint = _read_file(path)
    if whole and (loan := checkpoint.loan):
        folder = real_path(path).parent
        # A second look, since a running job may have moved them to another file meanwhile.
        if not (found := find_lender(folder, loan) or find_lender(folder, loan)):
            raise InputError(
                f"{path}: this checkpoint is not whole, and no intact file beside it has its "
                f"frozen weights. The file to hand on is the finished run's {loan.result[:80]!r}, "
                "which --train reports as saved.\nTo use this one, keep both in one folder, or "
                "make a whole copy there with -m and --export FILE.safetensors"
            )
        checkpoint.tensors, checkpoint.loan = found[1] | checkpoint.tensors, None
    return checkpoint


def find_lender(folder: Path, loan: Loan) -> tuple[Path, dict[str, Array]] | None:
    """A file that has exactly those tensors, and the tensors."""
    for path in _files_in(folder):
        with suppress(*_UNREADABLE), safetensors.safe_open(path, "numpy") as file:
            if set(loan.names) <= set(file.keys()):
                tensors = {name: file.get_tensor(name) for name in dict.fromkeys(loan.names)}
                if Loan.of(tensors) == loan:
                    return path, tensors
    return None


def loans_in(folder: Path) -> dict[Path, Loan]:
    """The loan of each checkpoint that has one, read from its header alone."""
    loans = {}
    for path in _files_in(folder):
        with suppress(*_UNREADABLE), safetensors.safe_open(path, "numpy") as file:
            if text := (file.metadata() or {}).get(_LOAN):
                loans[path] = Loan.parse(text)
    return loans


def _files_in(folder: Path) -> list[Path]:
    """The safetensors files, without links: in a stranger's folder, those could lead anywhere."""
    paths = sorted(folder.glob("*.safetensors"))
    return [path for path in paths if not path.is_symlink() and path.is_file()]


def _read_file(path: Path) -> Checkpoint:
    if not is_safetensors(path):
        raise _damaged(path, "it does not start like a safetensors file")
    raw = read_bytes(path)  # in one piece, since a running job may replace the file
    try:
        views = safetensors.deserialize(raw)
        metadata = _header(raw).get("__metadata__") or {}
        ours = {key: text for key, text in metadata.items() if key.startswith(_PREFIX)}
        if ours:
            _require_known_format(path, ours.get(_FORMAT, ""))
        tensors = {name: decode_tensor(view) for name, view in views}
        if not ours:
            return Checkpoint(tensors)
        stated = ours.pop(_CHECKSUM, "")
        if stated != _checksum(tensors, ours, stated.partition(":")[0]):
            raise ValueError("its checksum does not match")
        config = ours["will_config"]
        schema, progress = (
            json.loads(ours["will_encoding"]),
            json.loads(ours["will_progress"]),
        )
        if not isinstance(progress, dict):
            raise ValueError("its progress is no JSON object")
        loan = Loan.parse(ours[_LOAN]) if _LOAN in ours else None
    except (safetensors.SafetensorError, ValueError, KeyError, RecursionError) as error:
        raise _damaged(path, str(error)[:200]) from error
    schema = read_schema(path, schema, int(ours[_FORMAT]))
    return Checkpoint(tensors, config, schema, progress, loan)


def read_schema(path: Path, stored: Any, version: int) -> Schema | None:
    try:
        if stored is None:
            return None
        return Schema.from_json(stored if version == FORMAT else migrated(stored))
    except (TypeError, ValueError, KeyError, AttributeError, IndexError) as error:
        raise _damaged(path, f"its record of the data is invalid: {str(error)[:200]}") from error


def read_record(path: Path) -> tuple[str, dict[str, Any]]:
    """A checkpoint's config and progress, without reading its tensors, and so unverified."""
    length = int.from_bytes(read_bytes(path, _LENGTH_BYTES), "little")
    try:
        raw = read_bytes(path, _LENGTH_BYTES + min(length, _MOST_HEADER))
        metadata = _header(raw)["__metadata__"]
        _require_known_format(path, metadata[_FORMAT])
        return str(metadata["will_config"]), dict(json.loads(metadata["will_progress"]))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(path, "its header cannot be read") from error


def _header(raw: bytes) -> dict[str, Any]:
    end = _LENGTH_BYTES + int.from_bytes(raw[:_LENGTH_BYTES], "little")
    return json.loads(raw[_LENGTH_BYTES:end])


def _require_known_format(path: Path, version: str) -> None:
    if version.isdecimal() and int(version) > FORMAT:
        raise InputError(
            f"{path}: it has the newer checkpoint format {version[:9]}, and will {__version__} "
            f"reads up to format {FORMAT}; upgrade will"
        )
    if version not in map(str, range(1, FORMAT + 1)):
        raise ValueError("its format version is missing")


def decode_tensor(view: Mapping[str, Any]) -> Array:
    if view["dtype"] not in _TYPES:
        raise ValueError(f"it holds {view['dtype']} numbers, which will does not read")
    values = np.frombuffer(view["data"], _TYPES[view["dtype"]])
    if view["dtype"] == "BF16":  # the upper half of a float32
        values = (values.astype("<u4") << 16).view("<f4")
    return values.reshape(view["shape"])


def _checksum(tensors: Mapping[str, Array], metadata: Mapping[str, str], method: str) -> str:
    """A checksum of the contents and not the bytes, so another tool may lay the file out anew."""
    pieces: list[Any] = [text.encode() for pair in sorted(metadata.items()) for text in pair]
    for name, values in sorted(tensors.items()):
        layout = " ".join(map(str, (values.dtype.name, *values.shape)))
        pieces += name.encode(), layout.encode(), _bytes_of(values)
    digest, crc = hashlib.sha256(), 0
    for piece in pieces:
        for content in (len(piece).to_bytes(_LENGTH_BYTES, "little"), piece):
            if method == "crc32":
                crc = zlib.crc32(content, crc)
            else:  # format 1
                digest.update(content)
    return f"crc32:{crc:08x}" if method == "crc32" else f"sha256:{digest.hexdigest()}"


def _damaged(path: Path, why: str) -> InputError:
    return InputError(
        f"{path}: this checkpoint is damaged or cut short ({why}); copy it again, or use another"
    )
