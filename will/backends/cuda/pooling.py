"""The rule for pooling and upsampling."""

from will.backends.cuda import lowering
from will.backends.cuda.toolbox import Toolbox, source
from will.backends.rules import kernel_rule
from will.layers.pool import Pool
from will.layers.window import Window
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Kernel, Site

_FIELDS = ("length", "size", "stride", "before", "after", "dilation", "reach", "steps")


def window_code(window: Window, channels: int) -> str:
    geometry = {
        f"{axis}_{field}".upper(): getattr(slide, field)
        for axis, slide in (("row", window.rows), ("column", window.columns))
        for field in _FIELDS
    }
    return lowering.constants(CHANNELS=channels, **geometry) + source("window")


@kernel_rule
def pooling(tools: Toolbox, site: Site) -> Kernel | None:
    op = site.chain[0].op
    if type(op) is not Pool:
        return None
    return (_MaxPool if op.pool_type == "max" else _AveragePool)(tools, site, op)


class _MaxPool(Kernel):
    description = "CUDA, keeping only the winners' places"
    reads_input = reads_output = False

    def __init__(self, tools: Toolbox, site: Site, op: Pool) -> None:
        self.nodes = (site.chain[0],)
        self._tools, self._learns = tools, site.chain[0] in site.with_gradient
        self._code = window_code(op.window, op.input.channels) + source("max_pool")

    def saved(self) -> dict[str, Saved]:
        return {"winners": Saved(self.nodes[0].shape, dtype="int32")} if self._learns else {}

    def forward(self, binding: Binding) -> list[Action]:
        launch, count = self._tools.compile(self._code), binding.y.tensor.size
        winners = binding.saved.get("winners")
        return [launch("max_pool", count, binding.inputs[0], binding.y, winners, count)]

    def backward(self, binding: Binding) -> list[Action]:
        launch, count = self._tools.compile(self._code), binding.inputs[0].tensor.size
        winners = binding.saved["winners"]
        return [
            launch("max_pool_backward", count, binding.dy, winners, *dx, count)
            for dx in binding.dx
            if dx
        ]


class _AveragePool(Kernel):
    description = "CUDA"
    reads_input = reads_output = False

    def __init__(self, tools: Toolbox, site: Site, op: Pool) -> None:
        self.nodes = (site.chain[0],)
        self._tools = tools
        self._there, self._back = ("spread", "collect") if op.reverse else ("collect", "spread")
        kind = lowering.constants(
            DIVIDES=not (op.reverse and op.nearest),
            COUNTS_PADDING=op.pool_type == "average_padding",
        )
        self._code = window_code(op.window, op.input.channels) + kind + source("average_pool")

    def forward(self, binding: Binding) -> list[Action]:
        launch, count = self._tools.compile(self._code), binding.y.tensor.size
        return [launch(self._there, count, binding.inputs[0], binding.y, False, count)]

    def backward(self, binding: Binding) -> list[Action]:
        launch, count = self._tools.compile(self._code), binding.inputs[0].tensor.size
        return [launch(self._back, count, binding.dy, *dx, count) for dx in binding.dx if dx]
