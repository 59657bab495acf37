from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Selection
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("extract")
class Extract(Selection):
    """Takes some of its input's channels, or some nodes of a flat input."""

    start: int = option(0, "The first channel taken, counted from 0.", minimum=0)
    channel: int = option(1, "How many channels are taken.", minimum=1)
    channels: tuple[int, ...] = option(
        (), "The channels to take, in place of start and channel.", kind=int, many=True, minimum=0
    )

    @cached_property
    def picked(self) -> tuple[int, ...]:
        """For each channel of the output, the input's channel. One may come several times."""
        return self.channels or tuple(range(self.start, self.start + self.channel))

    def idle_options(self) -> list[str]:
        return ["start", "channel"] if self.channels else []

    def output_shape(self) -> Shape:
        last = max(self.channels, default=self.start + self.channel - 1)
        if last >= self.input.channels:
            raise OptionError(
                f"there is no channel {last} to extract; they run from 0 to "
                f"{self.input.channels - 1}",
                "channels" if self.channels else "channel" if self.channel > 1 else "start",
            )
        return self.input._replace(channels=len(self.channels) or self.channel)

    def select(self, x: Array) -> Array:
        return np.concatenate([x[..., source] for source, _ in self._runs], axis=3)

    def backward(self, t: Tensors) -> Array:
        dy = t.dy.tensor
        dx = np.zeros_like(dy, shape=(len(dy), *self.input.hwc))
        for source, target in self._runs:
            dx[..., source] += dy[..., target]
        return dx

    @cached_property
    def _runs(self) -> list[tuple[slice, slice]]:
        """Stretches of neighbouring channels: where each lies in the input and in the output."""
        picked = self.picked
        starts = [at for at in range(len(picked)) if not at or picked[at] != picked[at - 1] + 1]
        return [
            (slice(picked[start], picked[stop - 1] + 1), slice(start, stop))
            for start, stop in zip(starts, [*starts[1:], len(picked)], strict=True)
        ]

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("Gather", g.x, list(self.picked), axis=1)
