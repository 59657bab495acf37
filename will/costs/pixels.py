"""Costs for a class at each pixel, or at each step of a sequence."""

import numpy as np

from will.activations.softmax import PixelSoftmax, log_pixel_softmax
from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.costs.base import Cost
from will.errors import OptionError
from will.ops.base import Op, Saved, Tensors
from will.ops.registry import register
from will.ops.steps import real_steps


class PixelCost(Cost):
    """A mix of cross-entropy and Dice, from the logits and a class id for each pixel.

    A pixel counts for nothing if its id is negative or NaN, or if it lies beyond the length that a
    third input gives. Any other value that is no class makes the loss NaN.

    With probabilities a and one-hot targets y, the loss depends only on each class's sums of
    -y log a, a y, a and y. A kernel finds those for each row, and leaves the rest to this class.
    """

    entropy_weight: float
    dice_weight: float
    pixel_weights: tuple[float, ...] = ()

    def absorbs(self, activation: Op | None) -> bool:
        if type(activation) is not PixelSoftmax:
            raise OptionError(f"cost = {self.name} needs a net that ends in active = pixel_softmax")
        return True

    def target_shape(self, output: Shape) -> Shape:
        return output._replace(channels=1)

    def random_target(self, random: np.random.Generator, samples: int) -> Array:
        size = (samples, *self.inputs[1].hwc)
        return random.integers(-1, self.input.channels, size).astype(float)

    def saved(self) -> dict[str, Saved]:
        return {"sums": Saved(self.input._replace(width=4))}

    def forward(self, t: Tensors) -> Array:
        log_a, a, y = self._pixels(t)
        terms = (np.where(y > 0, -log_a, 0), a * y, a, y)
        t.sums.tensor[...] = np.stack([each.sum(axis=2) for each in terms], axis=2)
        return self.loss_and_slopes(t.sums.tensor)[0]

    def backward(self, t: Tensors) -> Array:
        _, a, y = self._pixels(t)
        slopes = self.loss_and_slopes(t.sums.tensor)[1] * t.dy.tensor
        by_entropy, by_overlap, by_area = np.split(slopes, 3, axis=2)
        by_log_a = a * (by_overlap * y + by_area) - by_entropy * y
        return by_log_a - a * by_log_a.sum(axis=3, keepdims=True)

    def loss_and_slopes(self, sums: Array) -> tuple[Array, Array]:
        """Each sample's loss, and its (N, 1, 3, C) slopes by the first three (N, H, 4, C) sums."""
        entropy, overlap, area, count = sums.sum(axis=1, dtype=np.float64).swapaxes(0, 1)
        weights = np.asarray(self.pixel_weights, like=sums) if self.pixel_weights else 1
        total = (weights * count).sum(axis=1, keepdims=True)
        by_entropy = self.entropy_weight * weights * (count > 0) / np.where(total > 0, total, 1)
        share, size = self.dice_weight / self.input.channels, area + count + 1
        dice = (2 * overlap + 1) / size
        slopes = np.stack([by_entropy, -2 * share / size, share * dice / size], axis=1)
        loss = (by_entropy * entropy + share * (1 - dice)).sum(axis=1)
        return loss.astype(sums.dtype), slopes[:, None].astype(sums.dtype)

    def _pixels(self, t: Tensors) -> tuple[Array, Array, Array]:
        """log a, then a and y, which are 0 where a pixel does not count."""
        x, ids, *lengths = (each.tensor for each in t.inputs)
        counts = (ids >= 0) & (real_steps(lengths[0], self.input.width) if lengths else True)
        y, log_a = counts & (ids == np.arange(self.input.channels, like=x)), log_pixel_softmax(x)
        a = np.where(y.any(axis=3, keepdims=True), np.exp(log_a), np.nan)
        return log_a, np.where(counts, a, 0), y.astype(x.dtype)


@register("pixel_cross_entropy")
class PixelCrossEntropy(PixelCost):
    """The mean over the pixels of -log a at the pixel's class. A negative class is ignored."""

    entropy_weight = 1.0
    dice_weight = option(0.0, "How much of the dice cost is added.", minimum=0)
    pixel_weights = option(
        (),
        "A weight for each class, which makes the mean a weighted one; by default 1.",
        kind=float,
        many=True,
        minimum=0,
    )

    def output_shape(self) -> Shape:
        if len(self.pixel_weights) not in (0, self.input.channels):
            raise OptionError(
                f"there are {len(self.pixel_weights)} pixel_weights; give one for each of the "
                f"{self.input.channels} classes",
                "pixel_weights",
            )
        return super().output_shape()


@register("dice")
class Dice(PixelCost):
    """1 - the mean over the classes of (2 sum(a y) + 1) / (sum(a) + sum(y) + 1), in each image."""

    entropy_weight, dice_weight = 0.0, 1.0
