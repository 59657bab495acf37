"""Settles which of a net's values are ids, and finds the ops that cannot take what they get."""

from collections.abc import Sequence

from will.layers.base import IdLayer, Selection
from will.net import FIRST, IDS, Node


def settle_dtypes(nodes: Sequence[Node]) -> list[tuple[Node, str]]:
    """Set each node's dtype, and return the mismatches. The first node is the net's input.

    The input holds ids if it reaches an op that takes them, directly or through selections.
    """
    data = {nodes[0]}
    for node in nodes[1:]:
        if isinstance(node.op, Selection) and node.inputs[0] in data:
            data.add(node)
    takers = [node for node in nodes if isinstance(node.op, IdLayer)]
    first = next((node for node in takers if not data.isdisjoint(node.inputs)), None)
    for node in data if first else ():
        node.dtype = IDS
    return [
        (node, mismatch)
        for node in nodes
        for source in node.inputs
        if (mismatch := _mismatch(node, source, first))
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
