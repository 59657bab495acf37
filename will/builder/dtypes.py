"""Settles which of a net's values are ids, and finds the ops that cannot take what they get."""

from collections.abc import Sequence

from will.layers.base import IdLayer, Selection
from will.net import FIRST, IDS, Node


def settle_dtypes(nodes: Sequence[Node], inputs: Sequence[Node]) -> list[tuple[Node, str]]:
    """Set each node's dtype, and return the mismatches.

    An input holds ids if it reaches an op that takes them, directly or through selections.
    """
    origins = {node: node for node in inputs}
    takers: dict[Node, Node] = {}
    for node in nodes:
        for source in filter(origins.__contains__, node.inputs):
            if isinstance(node.op, Selection):
                origins[node] = origins[source]
            elif isinstance(node.op, IdLayer):
                takers.setdefault(origins[source], node)
    for node in (node for node, origin in origins.items() if origin in takers):
        node.dtype = IDS
    return [
        (node, mismatch)
        for node in nodes
        for source in node.inputs
        if (mismatch := _mismatch(node, source, takers.get(origins.get(source, source))))
    ]


def _mismatch(node: Node, source: Node, first_taker: Node | None) -> str:
    if isinstance(node.op, IdLayer) and source.dtype != IDS:
        return (
            f"{node.op.name} takes ids (whole numbers), but {source.name} gives floats; "
            f"connect it to {FIRST}, with no activation and only extract or direct in between"
        )
    if source.dtype == IDS and not isinstance(node.op, IdLayer | Selection):
        assert first_taker is not None
        return (
            f"{node.op.name} takes floats, but {source.name} holds ids (whole numbers) for "
            f"{first_taker.layer}; put it after an embedding"
        )
    return ""
