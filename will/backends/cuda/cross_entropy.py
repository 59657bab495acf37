"""The rule for softmax with cross-entropy."""

from will.backends.cuda import lowering
from will.backends.cuda.toolbox import WARP, Toolbox, source
from will.backends.rules import kernel_rule
from will.costs.base import CrossEntropy
from will.plan.kernel import Action, Binding, Kernel, Site


@kernel_rule
def cross_entropy(tools: Toolbox, site: Site) -> Kernel | str | None:
    op = site.chain[0].op
    if type(op) is not CrossEntropy:
        return None
    return "the CUDA kernel is for softmax" if op.binary else _CrossEntropy(tools, site, op)


class _CrossEntropy(Kernel):
    description = "CUDA, with softmax"
    reads_output = False

    def __init__(self, tools: Toolbox, site: Site, op: CrossEntropy) -> None:
        self.nodes = (site.chain[0],)
        self._tools = tools
        self._code = lowering.constants(
            CLASSES=op.input.size, SMOOTHING=op.label_smoothing
        ) + source("warp", "cross_entropy")

    def forward(self, binding: Binding) -> list[Action]:
        launch, samples = self._tools.compile(self._code), binding.y.columns
        return [launch("cross_entropy", samples * WARP, *binding.inputs, binding.y, samples)]

    def backward(self, binding: Binding) -> list[Action]:
        launch, samples = self._tools.compile(self._code), binding.y.columns
        values = (*binding.inputs, binding.dy)
        return [
            launch("cross_entropy_backward", samples * WARP, *values, *dx, samples)
            for dx in binding.dx[:1]
            if dx
        ]
