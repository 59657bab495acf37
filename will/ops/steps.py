"""Which steps of a padded sequence are real, for ops whose second input holds the lengths."""

import numpy as np

from will.base.arrays import Array
from will.ops.onnx import OnnxContext


def real_steps(lengths: Array, width: int) -> Array:
    """A mask of the real steps, as (N, 1, W, 1) to broadcast over a value."""
    return np.arange(width, like=lengths)[:, None] < lengths.reshape(-1, 1, 1, 1)


def real_steps_in_onnx(g: OnnxContext) -> str:
    """A mask of the real steps, as (N, 1, 1, W)."""
    return g.add("Less", np.arange(g.op.input.width), g.add.reshape(g.inputs[1], 1, 1, 1))
