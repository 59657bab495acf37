from collections.abc import Mapping

import numpy as np

from will.activations.base import Activation
from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.matrix import Matrix
from will.ops.base import Parameter, Saved, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("bn", "batch_normalization")
class BatchNorm(Activation):
    """(x - mean) / sqrt(variance + epsilon) * weight + bias, with the batch's statistics.

    Outside training, in a frozen layer, and for a batch that has only one value of each feature,
    the running statistics stand in for the batch's.
    """

    bn_type: str = option(
        "auto",
        "Statistics for each channel (spatial, and auto) or for each element (per_active).",
        choices=["auto", "spatial", "per_active"],
    )
    bn_epsilon: float = option(1e-5, "Added to the variance.", above=0)
    bn_momentum: float = option(
        0.1, "The weight of each batch in the running statistics.", above=0, maximum=1
    )
    reads_output = False

    @property
    def features(self) -> Shape:
        return self.input if self.bn_type == "per_active" else Shape.flat(self.input.channels)

    def parameters(self) -> dict[str, Parameter]:
        def each_feature(role: str, start: float) -> Parameter:
            return Parameter((self.features.size,), role, start, self.features.chw, (1, 2, 0))

        return {
            "weight": each_feature("scale", 1.0),
            "bias": each_feature("scale", 0.0),
            "running_mean": each_feature("state", 0.0),
            "running_var": each_feature("state", 1.0),
        }

    def saved(self) -> dict[str, Saved]:
        return dict.fromkeys(("mean", "inverse_deviation"), Saved(self.features, per_sample=False))

    def flops(self) -> int:
        return 4 * self.output.size

    def count(self, samples: int) -> int:
        """How many values of each feature a batch holds."""
        return samples * self.input.size // self.features.size

    def forward(self, t: Tensors) -> Matrix:
        x = t.x.reshape(self.features.size, -1)
        mean, variance = t.running_mean, t.running_var
        if self._uses_batch(t):
            count = self.count(t.batch.total)
            exact = self._batch_mean(_sums(x), t)
            mean = _rounded(exact, x)
            squares = self._batch_mean(_sums((x - mean) ** 2), t)
            variance = _rounded(squares - (exact - mean.tensor[0]) ** 2, x)  # the mean's rounding
            unbiased = variance * (count / (count - 1))
            t.running_mean[:] = t.running_mean + self.bn_momentum * (mean - t.running_mean)
            t.running_var[:] = t.running_var + self.bn_momentum * (unbiased - t.running_var)
        inverse_deviation = 1 / np.sqrt(variance + self.bn_epsilon)
        t.mean[:], t.inverse_deviation[:] = mean, inverse_deviation
        return (x - mean) * (inverse_deviation * t.weight) + t.bias

    def gradients(
        self, t: Tensors, of_inputs: bool, of_parameters: bool
    ) -> tuple[Matrix, Mapping[str, Matrix]]:
        dy = t.dy.reshape(self.features.size, -1)
        normal = (t.x.reshape(*dy.shape) - t.mean) * t.inverse_deviation
        sums = {"bias": _sums(dy), "weight": _sums(dy * normal)}
        of_weights = {key: _rounded(each, dy) for key, each in sums.items()}
        if self._uses_batch(t):
            offset, tilt = (_rounded(self._batch_mean(each, t), dy) for each in sums.values())
            dy = dy - offset - normal * tilt
        return dy * (t.inverse_deviation * t.weight), of_weights

    def _uses_batch(self, t: Tensors) -> bool:
        return t.training and self.count(t.batch.total) > 1

    def _batch_mean(self, sums: Array, t: Tensors) -> Array:
        return t.batch.sum_over_replicas(sums) / self.count(t.batch.total)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        apart = self.bn_type == "per_active"
        y = g.add(
            "BatchNormalization",
            g.x_as_rows() if apart else g.x,
            *g.named("weight", "bias", "running_mean", "running_var"),
            epsilon=float(self.bn_epsilon),
        )
        return g.from_rows(y) if apart else y


def _sums(values: Matrix) -> Array:
    """Each feature's sum, in float64, since a long float32 sum loses digits."""
    return values.tensor.sum(axis=0, dtype=np.float64)


def _rounded(features: Array, like: Matrix) -> Matrix:
    return Matrix.sharing(features.astype(like.dtype)[None])
