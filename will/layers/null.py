from will.config.option import option
from will.layers.base import Shaped
from will.ops.base import Op
from will.ops.registry import register


@register("null", "none")
class Null(Shaped):
    """An input, which holds the data: layer_in, or a further layer that has `columns`."""

    columns: tuple[str, ...] = option(
        (),
        "The table's columns that it takes; auto takes all of its `feature`. Without any, "
        "layer_in takes those that no other input does.",
        kind=str,
        many=True,
    )
    feature: str | None = option(
        None, "The type of its columns, such as image or audio; by default guessed.", kind=str
    )
    padding_value: float | str | None = option(
        None,
        "Lets sequences differ in length: the value or id of the steps that pad them at the end.",
        kind=float,
        choices=["nan"],
    )


def padding_of(op: Op) -> float | None:
    """What pads the data of a net whose input is this op."""
    value = op.padding_value if isinstance(op, Null) else None
    return None if value is None else float(value)
