from will.layers.base import Shaped
from will.ops.registry import register


@register("null", "none")
class Null(Shaped):
    """The input layer, which holds the data."""
