"""The rule for layer_norm."""

import numpy as np

from will.activations.layer_norm import LayerNorm
from will.backends.cuda import lowering
from will.backends.cuda.toolbox import WARP, Toolbox, source, summing_threads
from will.backends.rules import kernel_rule
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Kernel, Site


@kernel_rule
def layer_norm(tools: Toolbox, site: Site) -> Kernel | None:
    op = site.chain[0].op
    return _LayerNorm(tools, site, op) if type(op) is LayerNorm else None


class _LayerNorm(Kernel):
    description = "CUDA, a warp for each token"
    reads_output = False

    def __init__(self, tools: Toolbox, site: Site, op: LayerNorm) -> None:
        self.nodes, self._tools, self._width = (site.chain[0],), tools, op.input.channels
        constants = lowering.constants(WIDTH=self._width, EPSILON=float(op.layer_norm_epsilon))
        self._code = constants + source("warp", "layer_norm")

    def saved(self) -> dict[str, Saved]:
        return {"statistics": Saved(self.nodes[0].shape._replace(channels=2))}

    def forward(self, binding: Binding) -> list[Action]:
        launch, own = self._tools.compile(self._code), binding.parameters.of(self.nodes[0])
        tokens = binding.y.tensor.size // self._width
        values = (binding.inputs[0], own["weight"], own["bias"], binding.saved["statistics"])
        return [launch("layer_norm", tokens * WARP, *values, binding.y, tokens)]

    def backward(self, binding: Binding) -> list[Action]:
        tools, node, count = self._tools, self.nodes[0], binding.y.tensor.size
        launch, tokens, actions = tools.compile(self._code), count // self._width, []
        values = (binding.inputs[0], binding.saved["statistics"], binding.dy)
        if gradients := binding.parameters.gradients_of(node):
            threads = summing_threads(count, self._width)
            parts = list(tools.scratch("parts", 2 * threads, np.float64).reshape(2, -1))
            actions.append(launch("layer_norm_parts", threads, *values, *parts, threads, count))
            for name, part in zip(("weight", "bias"), parts, strict=True):
                actions.append(tools.sum_parts(part, self._width, None, gradients[name]))
        if dx := binding.dx[0]:
            weight = binding.parameters.of(node)["weight"]
            actions.append(
                launch("layer_norm_backward", tokens * WARP, *values, weight, *dx, tokens)
            )
        return actions
