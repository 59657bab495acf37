"""The original's weight file: little-endian float32 with no header.

Layers follow each other in the order in which they run, each with its weight, its bias and then
the tensors of its activations. Nothing in the file says which net it is for, but for its size.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.base.files import read_bytes, write_atomically
from will.base.log import Notices
from will.errors import InputError
from will.layers.full_connect import FullConnect
from will.net import Net, Node

_FLOAT = np.dtype("<f4")
_SIGNATURE = b"save_sign"
"""Later editions could append this word, and some text, to the numbers."""


def write_raw_weights(path: Path, net: Net, tensors: Mapping[str, Array]) -> None:
    """`tensors` are as a checkpoint holds them."""
    parts = (
        tensors[name].astype(_FLOAT).tobytes(order) for name, _, order in _layout(net.weighted)
    )
    write_atomically(path, b"".join(parts))


def read_raw_weights(path: Path, net: Net, notices: Notices) -> dict[str, Array]:
    """The tensors, as a checkpoint would hold them.

    With `load_all_layers = 0`, the file may hold just the layers with `load = 1`, or start with
    them: the original read those from the start, whatever followed.
    """
    chosen = [node for node in net.weighted if net.layers[node.layer].load]
    raw = read_bytes(path, _size(net.weighted) + 64)
    for nodes in (net.weighted, chosen):
        rest = raw[_size(nodes) :]
        if len(raw) >= _size(nodes) and (not rest or rest.lstrip().startswith(_SIGNATURE)):
            return _tensors(raw, nodes)
    if _size(chosen) < min(len(raw), _size(net.weighted)):
        notices.warn(
            f"{path} holds another net's raw weights; the layers with load = 1 take its first "
            f"{_size(chosen):,} bytes, which is right only if that net began with them"
        )
        return _tensors(raw, chosen)
    raise InputError(
        f"{path}: this is no checkpoint, or its start is damaged. Nor is it the original's raw "
        f"weights for this net: those have {_size(chosen):,} bytes, and it has "
        f"{path.stat().st_size:,}"
    )


def _size(nodes: Iterable[Node]) -> int:
    return _FLOAT.itemsize * sum(p.size for node in nodes for p in node.parameters.values())


def _tensors(raw: bytes, nodes: Iterable[Node]) -> dict[str, Array]:
    tensors, offset = {}, 0
    for name, shape, order in _layout(nodes):
        values = np.frombuffer(raw, _FLOAT, int(np.prod(shape)), offset)
        tensors[name] = values.reshape(shape[::-1]).T if order == "F" else values.reshape(shape)
        offset += values.nbytes
    return tensors


def _layout(nodes: Iterable[Node]) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """Each tensor's name and shape, and numpy's letter for the order of its elements."""
    for node in nodes:
        order = "F" if isinstance(node.op, FullConnect) else "C"
        for key, parameter in node.parameters.items():
            yield node.tensors[key], parameter.shape, order
