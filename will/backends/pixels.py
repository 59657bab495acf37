"""What the CPU's and the GPU's kernels for resizing and for the pixel costs share."""

from will.base.arrays import Array
from will.base.shape import Shape
from will.costs.pixels import PixelCost
from will.layers.resize import Resize, Taps
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Gradient, Kernel, Site


class ResizeKernel(Kernel):
    """Resizing and its gradient are the same weighted sums, with different taps."""

    reads_input = reads_output = False

    def __init__(self, site: Site, op: Resize) -> None:
        self.nodes, self.op = (site.chain[0],), op

    def resample(self, old: Array, into: Gradient, down: Taps, across: Taps) -> Action:
        raise NotImplementedError

    def forward(self, binding: Binding) -> list[Action]:
        x = binding.inputs[0].tensor
        return [self.resample(x, Gradient(binding.y, False), *self.op.taps(False, x))]

    def backward(self, binding: Binding) -> list[Action]:
        dy = binding.dy.tensor
        return [self.resample(dy, dx, *self.op.taps(True, dy)) for dx in binding.dx if dx]


class PixelCostKernel(Kernel):
    """A pixel cost's kernel. A subclass loops over the pixels, and the op combines the sums."""

    reads_output = False

    def __init__(self, site: Site) -> None:
        self.nodes, op = (site.chain[0],), site.chain[0].op
        assert isinstance(op, PixelCost)
        self.op = op

    def sum_rows(self, binding: Binding, sums: Array) -> list[Action]:
        raise NotImplementedError

    def spread(self, binding: Binding, slopes: Array, dx: Gradient) -> Action:
        """Gives the logits' gradient, from the slopes of the loss by the sums."""
        raise NotImplementedError

    def saved(self) -> dict[str, Saved]:
        return self.op.saved() | {"slopes": Saved(Shape(3, 1, self.op.input.channels))}

    def forward(self, binding: Binding) -> list[Action]:
        sums, slopes = (binding.saved[name].tensor for name in ("sums", "slopes"))

        def finish() -> None:
            binding.y.tensor[:, 0, 0, 0], slopes[...] = self.op.loss_and_slopes(sums)

        return [*self.sum_rows(binding, sums), finish]

    def backward(self, binding: Binding) -> list[Action]:
        slopes, dx = binding.saved["slopes"].tensor, binding.dx[0]

        def weigh() -> None:
            slopes[...] *= binding.dy.tensor

        return [weigh, self.spread(binding, slopes, dx)] if dx else []
