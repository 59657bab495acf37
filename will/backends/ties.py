"""Finds the outputs that rounding could decide, from the reference alone.

Where relu's input is 1e-8, or a max pool's two largest values lie that close, a right kernel may
take the other branch, and then has a wholly different gradient. So no gradient is sent there.
"""

import numpy as np

from will.backends.harness import Harness, Key, Values
from will.base.arrays import Array
from will.layers.conv import Conv
from will.layers.full_connect import FullConnect

LINEAR = (Conv, FullConnect)
_HASHES = (0x9E3779B97F4A7C15, 0xD1B54A32D192ED03)
"""A hash factor for each direction in which the values are moved."""
_FOURTH_DIFFERENCE = {-2: 1, -1: -4, 1: -4, 2: 1}  # and 6 at 0
_MOST_TIES = 0.75


def find_ties(reference: Harness, values: Values, margin: float, as_replica: bool) -> Array:
    """How far each output may move if it is a tie, and 0 for the others.

    Every op's inputs are moved by up to `margin` of their largest. Along that line a smooth
    output's fourth difference all but vanishes, and one with a kink or a jump does not.
    """
    nodes = reference.nodes
    reach = np.zeros((len(values[reference.inputs[0]]), *nodes[-1].shape.hwc))
    if all(type(node.op) in LINEAR for node in nodes):
        return reach
    base = reference.run(values, as_replica=as_replica)
    if type(nodes[0].op) in LINEAR:  # it has no kinks, and most of the work
        reference = Harness.reference(reference.site, nodes[1:])
        values = {**base.values, **values}
    moved: list[Key] = [n for n in (*reference.inputs, *reference.nodes[:-1]) if not n.dtype]
    step, defined = margin / 2, np.isfinite(base.output)
    for factor in _HASHES if moved else ():
        moves = {key: step * _direction(base.values[key], factor) for key in moved}
        difference, furthest = np.zeros(reach.shape), np.zeros(reach.shape)
        for steps, weight in _FOURTH_DIFFERENCE.items():
            offsets = {key: steps * move for key, move in moves.items()}
            change = reference.run(values, offsets=offsets, as_replica=as_replica).output
            change -= base.output
            difference += weight * change
            furthest = np.maximum(furthest, np.abs(change))
        tied = defined & ~(np.abs(difference) <= step**2 * largest(base.output))
        reach[tied] = np.maximum(reach[tied], np.nan_to_num(furthest[tied], nan=np.inf))
    # A sum over thousands of kinks always holds one. Rather than test nothing, spare nothing.
    return reach if np.mean(reach > 0) <= _MOST_TIES else np.zeros(reach.shape)


def largest(values: Array) -> float:
    return float(np.abs(values).max(where=np.isfinite(values), initial=0))


def _direction(values: Array, factor: int) -> Array:
    """A move for each value, from its hash: half to all of the largest value, either way.

    So 0 stays 0 and equal values stay equal: a kernel must break exact ties as the reference does.
    """
    hashed = ((values + 0.0).view(np.uint64) * np.uint64(factor)).view(np.int64)  # -0 + 0 is 0
    return (hashed * 2.0**-64 + np.sign(hashed) / 2) * largest(values)
