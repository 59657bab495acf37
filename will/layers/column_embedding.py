"""The first layer of a net for tables."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Layer
from will.layers.embedding import sums_by_id
from will.ops.base import Parameter, Tensors
from will.ops.onnx import INT64, OnnxContext, onnx_converter
from will.ops.registry import register

MOST_IDS = 2**24
"""The limit on ids. They travel as float32, which holds every whole number up to this."""


class Layout(NamedTuple):
    """How many of a row's inputs are of each kind, and how many ids they choose from."""

    ranks: int = 0
    categories: int = 0
    category_ids: int = 0
    words: int = 0
    """How many words there are. Each takes two inputs: its id and its weight."""
    word_ids: int = 0


class Parts(NamedTuple):
    """Where each kind lies in a row of the layer's input or output."""

    ranks: slice
    categories: slice
    words: slice
    plain: slice

    @classmethod
    def of(cls, *sizes: int) -> "Parts":
        return cls(*(slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))))


@register("column_embedding")
class ColumnEmbedding(Layer):
    """Gives each of a table's columns a learnt vector. After layer_in, it turns column types on.

    A number's vector is a piecewise linear function of its rank, from 0 to 1. A category's is
    looked up by its id. All text shares one: the weighted sum of its words' vectors. Any further
    inputs pass unchanged.
    """

    layout: tuple[int, ...] = option(
        (0, 0, 0, 0, 0),
        "auto, or how many ranks, categories, category ids, words and word ids a row has.",
        minimum=0,
    )
    node: int | None = option(None, "Size of each column's vector.", kind=int, minimum=1)
    bins: int = option(24, "Linear pieces for each number.", minimum=1, maximum=4096)
    text_node: int = option(16, "Size of the text's vector.", minimum=1)
    reads_output = False

    def output_shape(self) -> Shape:
        if not self.node:
            raise OptionError("column_embedding needs node, the size of each column's vector")
        if not self.input.is_flat:
            raise OptionError("column_embedding needs a flat input, such as a table's row")
        if len(self.layout) != len(Layout._fields):
            raise OptionError("layout has five numbers; set layout = auto", "layout")
        self.size = self.node
        self.counts = ranks, categories, category_ids, words, word_ids = Layout(*self.layout)
        plain = self.input.size - ranks - categories - 2 * words
        idless = (categories and not category_ids) or (words and not word_ids)
        if plain < 0 or idless or max(category_ids, word_ids) > MOST_IDS:
            raise OptionError("layout does not fit the input; set layout = auto", "layout")
        self.reads = Parts.of(ranks, categories, 2 * words, plain)
        text = self.text_node if words else 0
        self.writes = Parts.of(ranks * self.size, categories * self.size, text, plain)
        return Shape.flat(self.writes.plain.stop)

    def parameters(self) -> dict[str, Parameter]:
        counts, found = self.counts, {}
        if counts.ranks:  # row b is how far the vectors move across bin b
            found["steps"] = Parameter((self.bins, counts.ranks * self.size), order=(0, 1))
        if counts.categories:
            found["categories"] = Parameter((counts.category_ids, self.size), order=(0, 1))
        if counts.words:
            found["words"] = Parameter((counts.word_ids, self.text_node), order=(0, 1))
        return found

    def flops(self) -> int:
        return 3 * self.output.size + 2 * self.counts.words * self.text_node

    def passed(self, ranks: Array) -> Array:
        """The share of each bin that these ranks have passed, less its mean over all ranks."""
        starts = np.ones_like(ranks, shape=self.bins).cumsum() - 1
        shares = np.clip(ranks[..., None] * self.bins - starts, 0, 1)
        return shares - (1 - (starts + 0.5) / self.bins)

    def forward(self, t: Tensors) -> Array:
        ranks, categories, words, plain = _split(t.x.tensor, self.reads)
        parts = []
        if self.counts.ranks:
            parts.append((self.passed(ranks)[..., None] * self._steps(t)).sum(axis=2))
        if self.counts.categories:
            parts.append(self._vectors(t, "categories", categories))
        if self.counts.words:
            vectors = self._vectors(t, "words", words[:, ::2])
            parts.append((vectors * words[:, 1::2, None]).sum(axis=1))
        return np.concatenate([*(part.reshape(len(plain), -1) for part in parts), plain], axis=1)

    def backward(self, t: Tensors) -> Array:
        ranks, _, words, _ = _split(t.x.tensor, self.reads)
        of_ranks, _, of_text, of_plain = _split(t.dy.tensor, self.writes)
        dx = np.zeros_like(of_plain, shape=(len(ranks), self.input.size))
        dx[:, self.reads.plain] = of_plain
        if self.counts.ranks:
            starts = np.ones_like(ranks, shape=self.bins).cumsum() - 1
            within = np.floor(ranks[..., None] * self.bins) == starts
            slopes = (within[..., None] * self._steps(t)).sum(axis=2) * self.bins
            dx[:, self.reads.ranks] = (slopes * of_ranks.reshape(slopes.shape)).sum(axis=2)
        if self.counts.words:
            vectors = self._vectors(t, "words", words[:, ::2])
            dx[:, self.reads.words][:, 1::2] = (vectors * of_text[:, None]).sum(axis=2)
        return dx

    def parameter_gradients(self, t: Tensors) -> dict[str, Array]:
        ranks, categories, words, _ = _split(t.x.tensor, self.reads)
        of_ranks, of_categories, of_text, _ = _split(t.dy.tensor, self.writes)
        counts, found = self.counts, {}
        if counts.ranks:
            terms = self.passed(ranks)[..., None] * of_ranks.reshape(*ranks.shape, 1, -1)
            found["steps"] = terms.sum(axis=0).transpose(1, 0, 2).reshape(self.bins, -1)
        if counts.categories:
            ids = _ids(categories, counts.category_ids)
            found["categories"] = sums_by_id(ids, of_categories, counts.category_ids)
        if counts.words:
            ids, terms = (
                _ids(words[:, ::2], counts.word_ids),
                words[:, 1::2, None] * of_text[:, None],
            )
            found["words"] = sums_by_id(ids, terms, counts.word_ids)
        return found

    def _steps(self, t: Tensors) -> Array:
        """The `steps` tensor as (ranks, bins, node)."""
        return t.steps.tensor.reshape(self.bins, -1, self.size).transpose(1, 0, 2)

    def _vectors(self, t: Tensors, name: str, ids: Array) -> Array:
        table = t.named[name].tensor.reshape(self.parameters()[name].shape)
        return table.take(_ids(ids, len(table)), axis=0)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        add, reads, parts = g.add, self.reads, []

        def inputs(part: slice, skip: int = 0, step: int = 1) -> str:
            return add("Slice", g.x, [part.start + skip], [part.stop], [1], [step])

        def vectors(name: str, ids: str) -> str:
            ids = add("Clip", ids, 0.0, len(g.tensors[name]) - 1.0)
            return add("Gather", *g.named(name), add("Cast", ids, to=INT64))

        if self.counts.ranks:
            places = add("Mul", add("Unsqueeze", inputs(reads.ranks), [2, 3]), float(self.bins))
            shares = add("Clip", add("Sub", places, np.arange(float(self.bins))), 0.0, 1.0)
            steps = g.tensors["steps"].reshape(self.bins, -1, self.size).transpose(1, 0, 2)
            parts.append(add("MatMul", add("Add", shares, self.passed(np.zeros(()))), steps))
        if self.counts.categories:
            parts.append(vectors("categories", inputs(reads.categories)))
        if self.counts.words:
            weights = add("Unsqueeze", inputs(reads.words, 1, 2), [1])
            parts.append(add("MatMul", weights, vectors("words", inputs(reads.words, 0, 2))))
        if reads.plain.start < reads.plain.stop:
            parts.append(inputs(reads.plain))
        return add("Concat", *(add("Flatten", part) for part in parts), axis=1)


def _split(rows: Array, parts: Parts) -> Sequence[Array]:
    return [rows.reshape(len(rows), -1)[:, part] for part in parts]


def _ids(values: Array, count: int) -> Array:
    return np.clip(values, 0, count - 1).astype(np.int64)
