"""The keys that give a layer another model's weights, and how the two sets of names correspond."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from will.config.ini import excerpt
from will.config.option import InputPath, Options, option, suggestion
from will.errors import OptionError

HUB = "hf:"
_NAME = re.compile(r"[^\s:+]+")


class Pretrained(Options):
    pretrained: Path | None = option(
        None,
        "First weights: hf://OWNER/NAME from the Hugging Face Hub, or a safetensors file.",
        kind=InputPath,
    )
    tensors: tuple[str, ...] = option(
        (),
        "What the pretrained file calls this layer, and `NAME as PART` for each part that it calls "
        "otherwise: `conv1, bn1 as bn`. `a + b` stacks two tensors.",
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
        """As the user wrote it; a Path drops the second slash of hf://."""
        text = self.pretrained.as_posix() if self.pretrained else ""
        return text.replace(f"{HUB}/", f"{HUB}//", 1) if text.startswith(HUB) else text

    @property
    def is_stored(self) -> bool:
        """Whether only a checkpoint's config names the source. Then it must not be opened."""
        return self.origins["pretrained"].stored

    def names_in_file(self, layer: str, tensor: str) -> list[str]:
        """What is stacked to give a tensor, such as `bn.weight`. The longest matching part wins."""
        renames = {"": [layer]} | self._renames()
        part = max((part for part in renames if _is_within(tensor, part)), key=len)
        rest = tensor.removeprefix(part) if part else f".{tensor}"
        return [name + rest for name in renames[part]]

    def sets_aside(self, name: str) -> bool:
        return any(fnmatchcase(f"{name}.", f"{each}.*") for each in self.unused_tensors)

    def require_parts(self, tensors: Iterable[str]) -> None:
        """`tensors` are the layer's own."""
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
        if len(self._renames()) < len(self.tensors):
            raise OptionError(
                "tensors names one thing twice; give the layer's name once, and then "
                "`NAME as PART` for its parts: `conv1, bn1 as bn`",
                "tensors",
            )
        if not all(_NAME.fullmatch(name) for names in self._renames().values() for name in names):
            raise OptionError(
                "tensors is a list with commas, like `conv1, bn1 as bn` or `a + b as weight`",
                "tensors",
            )

    def _renames(self) -> dict[str, list[str]]:
        items = (" ".join(item.split()).partition(" as ") for item in self.tensors)
        return {part: [name.strip() for name in names.split("+")] for names, _, part in items}


def _is_within(tensor: str, part: str) -> bool:
    return not part or f"{tensor}.".startswith(f"{part}.")
