"""Texts as the ids of a pretrained net's tokens. One that is too long has several windows."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.files import read_bytes
from will.base.hub import model_file
from will.data.features.base import Encoded, SampleFeature, Source
from will.data.features.text import Text, is_unspaced
from will.data.storage import allocate
from will.errors import InputError
from will.ops.registry import register

_MOST_BYTES = 256 << 20
_CHARACTERS_AT_ONCE = 1 << 19
_UNKNOWN = ("[UNK]", "<unk>")
_MULTILINGUAL = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@register("tokens")
@dataclass(frozen=True)
class Tokens(SampleFeature):
    tokenizer: bytes = field(default=b"", repr=False)
    """The content of tokenizer.json, deflated."""

    resembles = Text.resembles

    def fitted(self, source: Source, is_training: bool) -> Self:
        port, options = source.port, source.options
        if port.is_open or not port.shape.is_flat or port.padding is None:
            raise InputError(
                f"{port.name} takes tokens, so it needs node, the most in a window, and "
                "padding_value; a pretrained net for texts sets both"
            )
        if self.tokenizer:
            return self
        if not options.tokenizer or options.origins["tokenizer"].stored:
            raise InputError(f"{port.name} takes tokens; set tokenizer there")
        file = model_file(options.tokenizer, "tokenizer.json", source.context.notices)
        return replace(self, tokenizer=zlib.compress(read_bytes(file), 1))

    def encode(self, source: Source) -> Encoded:
        """Tokenises the texts. A window's weight is its number of tokens."""
        port, texts = source.port, [*source.column.texts()[0], ""]
        tokenizer, parts, counts = self._opened(port.shape.size), list[Array](), []
        ends = np.cumsum([len(each) + 100 for each in texts]) // _CHARACTERS_AT_ONCE
        for some in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(ends)) + 1):
            valid = [texts[at].encode(errors="replace").decode() for at in some]
            for each in tokenizer.encode_batch_fast(valid):
                windows = [each, *each.overflowing]
                parts += (np.array(window.ids, np.int32) for window in windows)
                counts.append(len(windows))
        self._warn_of_unknown(tokenizer, np.concatenate(parts), source)
        x = allocate((len(parts), *port.shape.hwc), np.int32)
        x[...] = port.padding
        for row, own in zip(x, parts, strict=True):
            row[0, 0, : len(own)] = own
        return Encoded(x, np.array(counts), np.array(list(map(len, parts))).clip(1))

    def metadata(self) -> dict[str, Any]:
        return {"tokenizer": self._opened(None).to_str()}

    @cached_property
    def _by_window(self) -> dict[int | None, Any]:
        return {}

    def _opened(self, window: int | None) -> Any:
        """The tokenizer for this window. It never changes afterwards, so threads may share it."""
        if opened := self._by_window.get(window):
            return opened

        from tokenizers import Tokenizer

        try:
            opened = Tokenizer.from_buffer(
                zlib.decompressobj().decompress(self.tokenizer, _MOST_BYTES)
            )
        except Exception as error:  # the library has no class of its own
            raise InputError(f"the tokenizer of {self.column} cannot be read: {error}") from error
        opened.no_padding()
        if window:
            opened.enable_truncation(window)
            self._by_window[window] = opened
        return opened

    def _warn_of_unknown(self, tokenizer: Any, ids: Array, source: Source) -> None:
        """Warns if most tokens are unknown or single letters, as in a script the model lacks."""
        found, counts = np.unique(ids, return_counts=True)
        marks, known, unknown = set(tokenizer.encode("").ids), 0, 0
        for at, count in zip(found.tolist(), counts.tolist(), strict=True):
            text = (tokenizer.id_to_token(at) or "").removeprefix("##")
            is_letter = len(text) == 1 and text.isalpha() and not text.isascii()
            if text in _UNKNOWN or (is_letter and not is_unspaced(text)):
                unknown += count
            elif at not in marks:
                known += count
        if unknown > max(known, 20):
            source.context.notices.warn(
                f"{source.column.where}: the pretrained net does not know most of its words; try "
                f"-s layer_backbone.type={_MULTILINGUAL}"
            )

    def __getstate__(self) -> dict[str, Any]:
        return {"column": self.column, "tokenizer": self.tokenizer}
