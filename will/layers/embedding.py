import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import IdLayer
from will.ops.base import Parameter, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("embedding")
class Embedding(IdLayer):
    """Replaces each id by a learnt vector. A flat input of n ids gives a sequence, n x 1 x node.

    In an image, the vectors of a pixel's ids follow each other along the channels.
    """

    node: int | None = option(None, "Size of each id's vector.", kind=int, minimum=1)
    num_embeddings: int | None = option(
        None, "How many ids there are. They count from 0.", kind=int, minimum=1
    )
    reads_output = False
    example = "num_embeddings = 11; node = 5"

    def output_shape(self) -> Shape:
        if not self.node or not self.num_embeddings:
            raise OptionError(
                "embedding needs num_embeddings, one more than the largest id, "
                "and node, the size of each id's vector"
            )
        self.table_shape = (self.num_embeddings, self.node)
        if self.input.is_flat:
            return Shape(self.input.size, 1, self.node)
        return self.input._replace(channels=self.input.channels * self.node)

    def id_count(self) -> int:
        return self.table_shape[0]

    def parameters(self) -> dict[str, Parameter]:
        return {"weight": Parameter(self.table_shape, order=(0, 1))}  # each vector in one piece

    def forward(self, t: Tensors) -> Array:
        return t.weight.tensor.reshape(self.table_shape).take(t.x.tensor.reshape(-1), axis=0)

    def parameter_gradients(self, t: Tensors) -> dict[str, Array]:
        return {"weight": sums_by_id(t.x.tensor, t.dy.tensor, self.table_shape[0])}

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        ids = g.add.reshape(g.x, 1, 1, self.input.size) if self.input.is_flat else g.x
        vectors = g.add("Gather", *g.named("weight"), ids)  # (N, C, H, W, node)
        return g.from_rows(g.add("Flatten", g.add("Transpose", vectors, perm=[0, 1, 4, 2, 3])))


def sums_by_id(ids: Array, vectors: Array, count: int) -> Array:
    """For each of `count` ids, the sum of the vectors at the places that hold it.

    It sorts the ids and sums each one's run: scattered sums on a GPU vary from run to run.
    """
    order = ids.reshape(-1).argsort()
    ids, vectors = ids.reshape(-1)[order], vectors.reshape(len(order), -1)[order]
    sums = np.zeros_like(vectors, dtype=np.float64, shape=(len(vectors) + 1, vectors.shape[1]))
    sums[1:] = vectors.cumsum(axis=0, dtype=np.float64)
    starts, stops = (np.searchsorted(ids, ids, side) for side in ("left", "right"))
    result = np.zeros_like(vectors, shape=(count, vectors.shape[1]))
    result[ids] = sums[stops] - sums[starts]
    return result
