"""The original's weight file: little-endian float32 with no header.

Layers follow each other in the order in which they run, each with its weight, its bias and then
the tensors of its activations. Nothing in the file says which net it is for, but for its size.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.base.files import read_bytes, write_atomically
from will.errors import InputError
from will.layers.full_connect import FullConnect
from will.net import Net

_FLOAT = np.dtype("<f4")
_SIGNATURE = b"save_sign"
"""Later editions could append this word, and some text, to the numbers."""


def write_raw_weights(path: Path, net: Net, tensors: Mapping[str, Array]) -> None:
    """`tensors` are as a checkpoint holds them."""
    parts = (tensors[name].astype(_FLOAT).tobytes(order) for name, _, order in _layout(net))
    write_atomically(path, b"".join(parts))


def read_raw_weights(path: Path, net: Net) -> dict[str, Array]:
    """The tensors, as a checkpoint would hold them."""
    size = _FLOAT.itemsize * sum(p.size for node in net.nodes for p in node.parameters.values())
    raw = read_bytes(path, size + 64)
    if len(raw) < size or (raw[size:] and not raw[size:].lstrip().startswith(_SIGNATURE)):
        raise InputError(
            f"{path}: this is no checkpoint, or its start is damaged. Nor is it the original's raw "
            f"weights for this net: those have {size:,} bytes, and it has {path.stat().st_size:,}"
        )
    tensors, offset = {}, 0
    for name, shape, order in _layout(net):
        values = np.frombuffer(raw, _FLOAT, int(np.prod(shape)), offset)
        tensors[name] = values.reshape(shape[::-1]).T if order == "F" else values.reshape(shape)
        offset += values.nbytes
    return tensors


def _layout(net: Net) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """Each tensor's name and shape, and numpy's letter for the order of its elements."""
    for node in net.nodes:
        order = "F" if isinstance(node.op, FullConnect) else "C"
        for key, parameter in node.parameters.items():
            yield f"{node.name}.{key}", parameter.shape, order
