"""What the backends' kernels for a `PixelCost` share."""

from will.base.arrays import Array
from will.base.shape import Shape
from will.costs.pixels import PixelCost
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Gradient, Kernel, Site


class PixelCostKernel(Kernel):
    """A subclass goes over the pixels. The few sums between its two trips are left to the op."""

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
