"""The rules for resizing, for softmax over each pixel, and for its costs."""

from will.activations.softmax import PixelSoftmax
from will.backends.cuda import lowering
from will.backends.cuda.toolbox import WARP, Launcher, Toolbox, source
from will.backends.pixels import PixelCostKernel, ResizeKernel
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.costs.pixels import Dice, PixelCrossEntropy
from will.layers.resize import Resize, Taps
from will.matrix import Matrix
from will.ops.base import Op, Saved
from will.plan.kernel import Action, Binding, Gradient, Kernel, Site


@kernel_rule
def resize(tools: Toolbox, site: Site) -> Kernel | None:
    op = site.chain[0].op
    return _Resize(tools, site, op) if type(op) is Resize else None


@kernel_rule
def pixel_softmax(tools: Toolbox, site: Site) -> Kernel | None:
    node = site.chain[0]
    if type(node.op) is PixelSoftmax and node not in site.with_gradient:
        return _Softmax(tools, site)
    return _Cost(tools, site) if type(node.op) in (PixelCrossEntropy, Dice) else None


class _Resize(ResizeKernel):
    description = "CUDA"

    def __init__(self, tools: Toolbox, site: Site, op: Resize) -> None:
        super().__init__(site, op)
        self._tools = tools

    def resample(self, old: Array, into: Gradient, down: Taps, across: Taps) -> Action:
        new = into.matrix.tensor
        sizes = lowering.constants(
            OLD_HEIGHT=old.shape[1],
            OLD_WIDTH=old.shape[2],
            HEIGHT=new.shape[1],
            WIDTH=new.shape[2],
            CHANNELS=new.shape[3],
            TAPS_DOWN=down.weights.shape[1],
            TAPS_ACROSS=across.weights.shape[1],
        )
        launch = self._tools.compile(sizes + source("resample"))
        return launch("resample", new.size, old, *down, *across, *into, new.size)


class _Softmax(Kernel):
    description = "CUDA, a thread for each pixel"

    def __init__(self, tools: Toolbox, site: Site) -> None:
        self.nodes, self._tools = (site.chain[0],), tools

    def forward(self, binding: Binding) -> list[Action]:
        launch, pixels = _compiled(self._tools, self.nodes[0].op, binding)
        x, lengths = [*binding.inputs, None][:2]
        return [launch("pixel_softmax", pixels, x, lengths, binding.y, pixels)]


class _Cost(PixelCostKernel):
    description = "CUDA, with softmax"

    def __init__(self, tools: Toolbox, site: Site) -> None:
        super().__init__(site)
        self._tools = tools

    def saved(self) -> dict[str, Saved]:
        return super().saved() | {"normalisers": Saved(self.op.input._replace(channels=2))}

    def sum_rows(self, binding: Binding, sums: Array) -> list[Action]:
        (launch, pixels), values = _compiled(self._tools, self.op, binding), self._values(binding)
        warps = sums.size // 4
        return [
            launch("normalise", pixels, binding.inputs[0], binding.saved["normalisers"], pixels),
            launch("class_sums", warps * WARP, *values, sums, warps),
        ]

    def spread(self, binding: Binding, slopes: Array, dx: Gradient) -> Action:
        launch, pixels = _compiled(self._tools, self.op, binding)
        return launch("logit_gradients", pixels, *self._values(binding), slopes, *dx, pixels)

    def _values(self, binding: Binding) -> list[Matrix | None]:
        return [binding.saved["normalisers"], *binding.inputs, None][:4]


def _compiled(tools: Toolbox, op: Op, binding: Binding) -> tuple[Launcher, int]:
    """The kernels for the op's input, and how many pixels the batch has."""
    width, height, classes = op.input
    code = lowering.constants(WIDTH=width, HEIGHT=height, CLASSES=classes) + source(
        "warp", "pixels"
    )
    return tools.compile(code), binding.y.columns * op.input.pixels
