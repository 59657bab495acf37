"""Rules for conv and full_connect: products on cuBLAS, then bias and activation in one pass."""

import numpy as np

from will.backends.cuda import lowering
from will.backends.cuda.elementwise import IDENTITY, Formulas
from will.backends.cuda.pooling import window_code
from will.backends.cuda.toolbox import Toolbox, source, summing_threads
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.layers.conv import Conv
from will.layers.full_connect import FullConnect
from will.matrix import Matrix
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Kernel, Site


@kernel_rule
def full_connect(tools: Toolbox, site: Site) -> Kernel | None:
    op = site.chain[0].op
    if type(op) is not FullConnect:
        return None
    return _Product(tools, site, op.input.size, op.output.size)


@kernel_rule
def convolution(tools: Toolbox, site: Site) -> Kernel | None:
    op = site.chain[0].op
    if type(op) is not Conv:
        return None
    patches = window_code(op.window, op.input.channels) + lowering.constants(GROUPS=op.groups)
    patches = "" if op.is_pointwise else patches + source("patches")
    depth = op.window.size * op.input.channels
    return _Product(tools, site, depth, op.channel, op.groups, patches)


class _Product(Kernel):
    """Rows of `depth` inputs, times the weight, give rows of `width` outputs.

    The rows are the input itself unless there is code for `patches`. Those are gathered again for
    the backward pass: keeping every layer's would take many times the memory of the net.
    """

    def __init__(
        self, tools: Toolbox, site: Site, depth: int, width: int, groups: int = 1, patches: str = ""
    ) -> None:
        self._tools, self._node = tools, site.chain[0]
        self._depth, self._width, self._groups, self._gathers = depth, width, groups, bool(patches)
        follower = Formulas.of(site.chain[1].op) if len(site.chain) > 1 else None
        formulas = follower if isinstance(follower, Formulas) else IDENTITY
        self._activates = formulas is follower
        self.nodes = tuple(site.chain[: 1 + self._activates])
        self._code = patches + formulas.code(width)
        self.description = "cuBLAS" + " on patches" * self._gathers + ", TF32" * tools.tf32
        self.reads_input, self.reads_output = self._node.learns, formulas.slope.reads(1)
        has_backward = self._node in site.with_gradient
        self._keeps_product = has_backward and formulas.slope.reads(0)
        outputs = site.batch * self._node.shape.size
        patch_values = outputs // width * depth * self._gathers
        gradient_values = outputs * (has_backward and self._activates)
        tools.reserve("patches", patch_values)
        tools.reserve("gradient", gradient_values)
        self.scratch_bytes = (patch_values + gradient_values) * site.dtype.itemsize
        if self._node.quantised:
            self.scratch_bytes += tools.reserve_for_int8(site.batch * self._node.op.input.size)

    def saved(self) -> dict[str, Saved]:
        return {"product": Saved(self._node.shape)} if self._keeps_product else {}

    def forward(self, binding: Binding) -> list[Action]:
        own, count = binding.parameters.of(self._node), binding.y.tensor.size
        product = binding.saved.get("product", binding.y)
        rows, actions = self._rows(binding)
        weight, out = self._by_output(own["weight"]), self._by_output(product)
        if self._groups == 1:
            actions += self._tools.linear(rows, weight, out, self._node.quantised)
        else:
            actions.append(self._tools.product(rows, weight, out, self._groups))
        if self._activates or "bias" in own:
            launch = self._tools.compile(self._code)
            actions.append(launch("activate", count, product, own.get("bias"), binding.y, count))
        return actions

    def backward(self, binding: Binding) -> list[Action]:
        tools, groups, (dx,) = self._tools, self._groups, binding.dx
        dy, actions = self._through_activation(binding)
        gradient = binding.parameters.gradients_of(self._node).get("weight")
        if gradient is not None:
            rows, gathering = self._rows(binding)
            actions += [*gathering, tools.product(rows, dy, self._by_output(gradient), groups, "a")]
        weight = self._by_output(binding.parameters.of(self._node)["weight"])
        if dx and self._gathers:
            launch, count = tools.compile(self._code), dx.matrix.tensor.size
            patches = self._patches(binding)
            actions.append(tools.product(dy, weight, patches, groups, "b"))
            actions.append(launch("scatter_patches", count, patches, *dx, count))
        elif dx:
            rows = dx.matrix.tensor.reshape(-1, self._depth)
            actions.append(tools.product(dy, weight, rows, groups, "b", dx.add))
        return actions

    def _through_activation(self, binding: Binding) -> tuple[Array, list[Action]]:
        """The gradient at the product. The same pass sums it into the bias's gradient."""
        tools, count = self._tools, binding.y.tensor.size
        bias = binding.parameters.of(self._node).get("bias")
        of_bias = binding.parameters.gradients_of(self._node).get("bias")
        if not self._activates and of_bias is None:
            return self._by_output(binding.dy), []
        threads = summing_threads(count, self._width)
        parts = None if of_bias is None else tools.scratch("parts", threads, np.float64)
        gradient = tools.scratch("gradient", count) if self._activates else None
        values = (binding.saved.get("product", binding.y), bias, binding.y, binding.dy)
        launch = tools.compile(self._code)
        actions = [
            launch("activate_backward", threads, *values, gradient, False, parts, threads, count)
        ]
        if of_bias is not None:
            actions.append(tools.sum_parts(parts, self._width, None, of_bias))
        result = binding.dy.tensor if gradient is None else gradient
        return result.reshape(-1, self._width), actions

    def _rows(self, binding: Binding) -> tuple[Array, list[Action]]:
        x = binding.inputs[0].tensor
        if not self._gathers:
            return x.reshape(-1, self._depth), []
        launch, patches = self._tools.compile(self._code), self._patches(binding)
        return patches, [launch("gather_patches", patches.size, x, patches, patches.size)]

    def _patches(self, binding: Binding) -> Array:
        count = binding.y.tensor.size // self._width * self._depth
        return self._tools.scratch("patches", count).reshape(-1, self._depth)

    def _by_output(self, matrix: Matrix) -> Array:
        return matrix.tensor.reshape(-1, self._width)
