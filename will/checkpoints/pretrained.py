"""Matches the layers that say `pretrained` to their files, and accounts for every tensor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from will.base import hub
from will.base.arrays import Array
from will.base.log import Notices
from will.checkpoints.tensor_file import TensorFiles
from will.checkpoints.weights import MOST_LISTED, PYTORCH_COUNTER, some
from will.config.findings import listed
from will.config.ini import excerpt
from will.errors import InputError
from will.layers.pretrained import ZEROS, Pieces, Pretrained, Term
from will.net import Net


@dataclass(frozen=True)
class _Wanted:
    """One tensor of the net, and the names of its pieces in a file."""

    name: str
    shape: tuple[int, ...]
    pieces: Pieces
    keys: Pretrained


class _Source:
    """A model's tensors, under the names that `tensors` uses."""

    def __init__(self, keys: Pretrained, notices: Notices) -> None:
        self.files = TensorFiles(keys.source, notices)
        self._prefix = prefix = keys.prefix_among(self.files.shapes)
        shapes = self.files.shapes.items()
        self.shapes = {k.removeprefix(prefix): v for k, v in shapes if k.startswith(prefix)}

    def name(self, term: Term) -> str:
        return next((name for name in term.names if name in self.shapes), term.names[0])

    def shape(self, term: Term) -> tuple[int, ...]:
        shape = self.shapes[self.name(term)]
        return (len(range(shape[0])[term.rows]), *shape[1:]) if shape else shape

    def read(self, wanted: _Wanted) -> Array:
        sums = [reduce(np.add, map(self._rows, each)) for each in _real(wanted.pieces)]
        for at in (at for at, piece in enumerate(wanted.pieces) if _is_zeros(piece)):
            sums.insert(at, np.zeros_like(sums[0]))
        return (np.concatenate(sums, None) if sums[1:] else sums[0]).reshape(wanted.shape)

    def _rows(self, term: Term) -> Array:
        values = self.files.read(self._prefix + self.name(term))
        return values[term.rows] if values.ndim else values


def _is_zeros(piece: list[Term]) -> bool:
    return [term.names for term in piece] == [(ZEROS,)]


def _real(pieces: Pieces) -> Pieces:
    """The pieces that are not zeros. Zeros take the shape of the others."""
    return [piece for piece in pieces if not _is_zeros(piece)] or pieces


class FirstTensors(Mapping[str, Array]):
    """The given tensors, and the pretrained ones for the rest. Those are read only on demand."""

    def __init__(self, net: Net, notices: Notices, given: Mapping[str, Array]) -> None:
        """A source is opened only if `given` lacks one of its tensors."""
        self._given = given
        self._places: dict[str, tuple[_Source, _Wanted]] = {}
        self.files: list[Path] = []
        for source, wanted in _by_source(net).items():
            needed = [each for each in wanted if each.name not in given]
            if unread := [each.name for each in needed if each.keys.is_stored]:
                notices.warn(
                    f"{listed(unread, 3)} start untrained: will never opens what a checkpoint "
                    f"names as pretrained ({excerpt(source)}); to use it, name the INI with -c"
                )
            if needed := [each for each in needed if not each.keys.is_stored]:
                file = _opened(needed[0], wanted, notices)
                self._places |= {each.name: (file, each) for each in needed}
                self.files += file.files.paths
                notices.notice(f"pretrained: {len(needed)} tensors come from {file.files.source}")

    def __getitem__(self, name: str) -> Array:
        if name in self._given:
            return self._given[name]
        file, wanted = self._places[name]
        return file.read(wanted)

    def __contains__(self, name: object) -> bool:
        return name in self._given or name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter([*self._given, *self._places])

    def __len__(self) -> int:
        return len(self._given) + len(self._places)


def is_all_pretrained(net: Net) -> bool:
    """Whether the net has weights, and needs no training to have them all."""
    keys = [net.layers[node.layer].pretrained for node in net.weighted]
    return bool(keys) and all(each and not each.is_stored for each in keys)


def _by_source(net: Net) -> dict[str, list[_Wanted]]:
    found: dict[str, list[_Wanted]] = {}
    for layer in net.layers.values():
        for tensor, parameter in layer.parameters.items():
            if keys := layer.pretrained:
                pieces = keys.pieces(layer.name, tensor)
                wanted = _Wanted(f"{layer.name}.{tensor}", parameter.shape, pieces, keys)
                found.setdefault(keys.source, []).append(wanted)
    return found


def _opened(first: _Wanted, wanted: list[_Wanted], notices: Notices) -> _Source:
    source = first.keys.source
    try:
        file = _Source(first.keys, notices)
        _require_fit(file, wanted)
    except InputError as error:
        why = str(error).removeprefix(f"{source}: ")
        if isinstance(error, hub.NotFetched):
            why += f", as in: -s {first.name.partition('.')[0]}.pretrained=FILE"
        elif hub.could_name_a_model(source):
            why += f", or write hf://{source} for a model on the Hugging Face Hub"
        raise InputError(f"{first.keys.where('pretrained')}pretrained = {source}: {why}") from error
    return file


def _require_fit(file: _Source, wanted: list[_Wanted]) -> None:
    taken = {file.name(term) for each in wanted for piece in each.pieces for term in piece}
    keys = {each.keys.unused_tensors: each.keys for each in wanted}.values()
    spare = [
        name
        for name in sorted(file.shapes.keys() - taken)
        if not name.endswith(PYTORCH_COUNTER) and not any(each.sets_aside(name) for each in keys)
    ]
    problems = []
    if mismatches := [why for each in wanted if (why := _mismatch(file, each))]:
        problems.append(f"it does not fit the net: {some(mismatches)}")
    if spare:
        problems.append(
            f"no layer takes {listed(spare, MOST_LISTED)}; name each in a layer's `tensors`, "
            "or set it aside with `unused_tensors`"
        )
    if problems and "will_format" in file.files.metadata:
        problems.append("this is a will checkpoint; start from it with -m and -s fine_tune=1")
    if problems:
        raise InputError("\n".join(problems))


def _mismatch(file: _Source, wanted: _Wanted) -> str:
    pieces = _real(wanted.pieces)
    names = [file.name(term) for piece in pieces for term in piece]
    if missing := [name for name in names if name not in file.shapes]:
        return f"the file has no {listed(missing)}, for {wanted.name}"
    try:
        shapes = [np.broadcast_shapes(*map(file.shape, piece)) for piece in pieces]
    except ValueError:
        return f"{listed(names)} cannot be added, as their shapes differ"
    shapes += shapes[:1] * (len(wanted.pieces) - len(pieces))
    if shapes[1:] and (not all(shapes) or len({shape[1:] for shape in shapes}) > 1):
        return f"{listed(names)} cannot be stacked, being {listed(map(str, shapes))}"
    shape = (sum(each[0] for each in shapes), *shapes[0][1:]) if shapes[1:] else shapes[0]
    if _squeezed(shape) != _squeezed(wanted.shape):
        return f"{' + '.join(names)} is {shape}, and {wanted.name} is {wanted.shape}"
    return ""


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    """Axes of length 1 do not move any value, so a linear layer's weight fits a 1 x 1 conv."""
    return [length for length in shape if length != 1]
