"""The activations that read more than one element, in ONNX."""

from functools import partial
from typing import Any

import numpy as np

from will.activations.batch_norm import BatchNorm
from will.activations.local_norm import ContrastNorm, DivisiveNorm, ResponseNorm
from will.activations.recurrent import Recurrent
from will.activations.softmax import FindMax, LogSoftmax, Softmax
from will.activations.spatial_transformer import SpatialTransformer
from will.base.arrays import Array
from will.export.builder import Converter, OpContext

# The operator, where each of its gates stands in PyTorch's order, and its attributes.
_CELLS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "relu": ("RNN", [0], {"activations": ["Relu"]}),
    "tanh": ("RNN", [0], {"activations": ["Tanh"]}),
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
}


def _over_sample(operator: str, context: OpContext) -> str:
    return context.from_rows(context.add(operator, context.x_as_rows(), axis=1))


def _batch_norm(context: OpContext) -> str:
    apart = context.op.bn_type == "per_active"
    y = context.add(
        "BatchNormalization",
        context.x_as_rows() if apart else context.x,
        *context.named("weight", "bias", "running_mean", "running_var"),
        epsilon=float(context.op.bn_epsilon),
    )
    return context.from_rows(y) if apart else y


def _response_norm(context: OpContext) -> str:
    n, alpha, beta, k = context.op.constants
    if n % 2 and alpha and beta:  # ONNX places an even window otherwise, and runtimes refuse 0
        attributes = {"alpha": float(alpha), "beta": float(beta), "bias": float(k)}
        return context.from_image(context.add("LRN", context.x_as_image(), size=n, **attributes))
    channels_as_rows = context.add.reshape(
        context.x, 1, context.op.input.channels, context.op.input.pixels
    )
    y = _divided_by_energy(context, channels_as_rows, (n, 1), count_include_pad=1)
    return context.from_rows(context.add("Flatten", y))


def _spatial_norm(context: OpContext, centred: bool) -> str:
    window = (context.op.constants[0],) * 2
    x = context.add("Sub", context.x, _mean(context, context.x, window)) if centred else context.x
    return _divided_by_energy(context, x, window)


def _divided_by_energy(context: OpContext, x: str, window: tuple[int, int], **pooling: int) -> str:
    add, (_, alpha, beta, k) = context.add, context.op.constants
    energy = add("Add", add("Mul", _mean(context, add("Mul", x, x), window, **pooling), alpha), k)
    return add("Mul", x, add("Pow", energy, -beta))


def _mean(context: OpContext, x: str, window: tuple[int, int], **pooling: int) -> str:
    pads = [size // 2 for size in window] + [(size - 1) // 2 for size in window]
    return context.add("AveragePool", x, kernel_shape=window, pads=pads, **pooling)


def _spatial_transformer(context: OpContext) -> str:
    add, (width, height, _) = context.add, context.op.input
    affine = add("Gemm", context.x_as_rows(), *context.named("weight", "bias"), transB=1)
    x, y = np.meshgrid(*((2 * np.arange(length) + 1) / length - 1 for length in (width, height)))
    centres = np.stack([x, y, np.ones_like(x)]).reshape(3, -1)
    places = add("Transpose", add("MatMul", add.reshape(affine, 2, 3), centres), perm=[0, 2, 1])
    return add("GridSample", context.x, add.reshape(places, height, width, 2), align_corners=0)


def _recurrent(context: OpContext) -> str:
    add, hidden, (width, _, channels) = context.add, context.op.hidden, context.op.input
    operator, gates, attributes = _CELLS[context.op.rnn_type]

    def tensor(name: str, level: int) -> Array:
        stored = context.tensors[f"{name}_l{level}"]
        return stored.reshape(len(gates), -1)[gates].reshape(1, *stored.shape)

    by_time = add("Transpose", context.x_as_image(), perm=[2, 0, 1, 3])
    sequence = add.reshape(by_time, 0, hidden)
    for level in range(context.op.rnn_num_layers):
        weights = tensor("weight_ih", level), tensor("weight_hh", level)
        bias = np.hstack([tensor("bias_ih", level), tensor("bias_hh", level)])
        states = add(operator, sequence, *weights, bias, hidden_size=hidden, **attributes)
        sequence = add("Squeeze", states, [1])
    y = add("Transpose", add.reshape(sequence, 0, channels, width), perm=[1, 2, 0, 3])
    return context.from_image(y)


CONVERTERS: dict[type, Converter] = {
    BatchNorm: _batch_norm,
    Softmax: partial(_over_sample, "Softmax"),
    LogSoftmax: partial(_over_sample, "LogSoftmax"),
    FindMax: partial(_over_sample, "Hardmax"),
    ResponseNorm: _response_norm,
    DivisiveNorm: partial(_spatial_norm, centred=False),
    ContrastNorm: partial(_spatial_norm, centred=True),
    SpatialTransformer: _spatial_transformer,
    Recurrent: _recurrent,
}
