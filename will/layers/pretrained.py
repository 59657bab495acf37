"""The keys that give a layer another model's weights, and how the two sets of names correspond."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from will.base.hub import HUB
from will.config.ini import excerpt
from will.config.option import InputPath, Options, option, suggestion
from will.errors import OptionError

ZEROS = "0"
_NAME = r"[^\s:+|\[\]]+"
_TERM = re.compile(rf"({_NAME}(?: ?\| ?{_NAME})*)(?:\[(\d{{1,9}})(:?)\])?")


class Term(NamedTuple):
    """Rows of a tensor of the file, which has the first of these names that occurs."""

    names: tuple[str, ...]
    rows: slice

    @classmethod
    def of(cls, text: str) -> "Term":
        if not (parts := _TERM.fullmatch(text.strip())):
            raise OptionError(
                "tensors is a list with commas, like `conv1, bn1 as bn` or `a + b as weight`",
                "tensors",
            )
        names, start, onward = parts.groups()
        rows = slice(int(start), None if onward else int(start) + 1) if start else slice(None)
        return cls(tuple(name.strip() for name in names.split("|")), rows)

    def within(self, rest: str) -> "Term":
        return self._replace(names=tuple(n if n == ZEROS else n + rest for n in self.names))


Pieces = list[list[Term]]
"""What is stacked to give a tensor. Each piece is a sum."""


class Pretrained(Options):
    pretrained: Path | None = option(
        None,
        "First weights: hf://OWNER/NAME from the Hugging Face Hub, a folder or a safetensors file.",
        kind=InputPath,
    )
    tensors: tuple[str, ...] = option(
        (),
        "What the pretrained file calls this layer, and `NAME as PART` for each part that it calls "
        "otherwise: `conv1, bn1 as bn`. `a + b` stacks two tensors.",
        kind=str,
        many=True,
    )
    tensor_prefixes: tuple[str, ...] = option(
        (),
        "What may lead all names in the pretrained file, such as `bert`. The first that occurs is "
        "taken off, and the tensors without it, such as a task's head, are set aside.",
        kind=str,
        many=True,
    )
    unused_tensors: tuple[str, ...] = option(
        (),
        "Names in the pretrained file that no layer takes, such as its classifier's. "
        "* matches any text.",
        kind=str,
        many=True,
    )

    @property
    def source(self) -> str:
        """The address or path as the user wrote it; a Path drops the second slash of hf://."""
        text = self.pretrained.as_posix() if self.pretrained else ""
        return text.replace(f"{HUB}/", f"{HUB}//", 1) if text.startswith(HUB) else text

    @property
    def is_stored(self) -> bool:
        """Whether only a checkpoint's config names the source. Then it must not be opened."""
        return self.origins["pretrained"].stored

    def pieces(self, layer: str, tensor: str) -> Pieces:
        """The file's pieces for a tensor such as `bn.weight`. The longest matching part wins."""
        renames = {"": [[Term((layer,), slice(None))]]} | self._renames()
        part = max((part for part in renames if _is_within(tensor, part)), key=len)
        rest = tensor.removeprefix(part) if part else f".{tensor}"
        return [[term.within(rest) for term in piece] for piece in renames[part]]

    def prefix_among(self, names: Collection[str]) -> str:
        """The first of `tensor_prefixes` that these names use, with its dot."""
        prefixes = (f"{each}." for each in self.tensor_prefixes)
        return next((each for each in prefixes if any(n.startswith(each) for n in names)), "")

    def sets_aside(self, name: str) -> bool:
        return any(fnmatchcase(f"{name}.", f"{each}.*") for each in self.unused_tensors)

    def require_parts(self, tensors: Iterable[str]) -> None:
        """Refuses an `as PART` that matches none of the layer's own `tensors`."""
        own = list(tensors)
        for part in self._renames():
            if not any(_is_within(tensor, part) for tensor in own):
                hint = suggestion(part, {*own, *(each.partition(".")[0] for each in own)})
                raise OptionError(
                    f"tensors: this layer has no {excerpt(part)}, only {', '.join(own)}{hint}",
                    "tensors",
                )

    def validate(self) -> None:
        if re.match(r"https?:", self.source):
            raise OptionError(
                "pretrained takes no web address; write hf://OWNER/NAME, or download the file",
                "pretrained",
            )
        parts = [" ".join(item.split()).partition(" as ")[2] for item in self.tensors]
        if len(set(parts)) < len(parts):
            raise OptionError(
                "tensors names one thing twice; give the layer's name once, and then "
                "`NAME as PART` for its parts: `conv1, bn1 as bn`",
                "tensors",
            )
        self._renames()

    def _renames(self) -> dict[str, Pieces]:
        items = (" ".join(item.split()).partition(" as ") for item in self.tensors)
        return {
            part: [list(map(Term.of, piece.split(" plus "))) for piece in names.split("+")]
            for names, _, part in items
        }


def _is_within(tensor: str, part: str) -> bool:
    return not part or f"{tensor}.".startswith(f"{part}.")
