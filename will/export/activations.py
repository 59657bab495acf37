"""The activations that read more than one element, in ONNX."""

from functools import partial
from typing import Any

import numpy as np

from will.activations.batch_norm import BatchNorm
from will.activations.local_norm import ContrastNorm, DivisiveNorm, ResponseNorm
from will.activations.recurrent import Recurrent
from will.activations.softmax import FindMax, LogSoftmax, Softmax
from will.activations.spatial_transformer import SpatialTransformer
from will.devices import Array
from will.export.builder import Rule, Site

# The operator, where each of its gates stands in PyTorch's order, and its attributes.
_CELLS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "relu": ("RNN", [0], {"activations": ["Relu"]}),
    "tanh": ("RNN", [0], {"activations": ["Tanh"]}),
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
}


def _over_sample(operator: str, site: Site) -> str:
    return site.from_rows(site.add(operator, site.x_as_rows(), axis=1))


def _batch_norm(site: Site) -> str:
    apart = site.op.bn_type == "per_active"
    y = site.add(
        "BatchNormalization",
        site.x_as_rows() if apart else site.x,
        *site.named("weight", "bias", "running_mean", "running_var"),
        epsilon=float(site.op.bn_epsilon),
    )
    return site.from_rows(y) if apart else y


def _response_norm(site: Site) -> str:
    n, alpha, beta, k = site.op.constants
    if n % 2 and alpha and beta:  # ONNX places an even window otherwise, and runtimes refuse 0
        attributes = {"alpha": float(alpha), "beta": float(beta), "bias": float(k)}
        return site.from_image(site.add("LRN", site.x_as_image(), size=n, **attributes))
    channels_as_rows = site.add.reshape(site.x, 1, site.op.input.channels, site.op.input.pixels)
    y = _divided_by_energy(site, channels_as_rows, (n, 1), count_include_pad=1)
    return site.from_rows(site.add("Flatten", y))


def _spatial_norm(site: Site, centred: bool) -> str:
    window = (site.op.constants[0],) * 2
    x = site.add("Sub", site.x, _mean(site, site.x, window)) if centred else site.x
    return _divided_by_energy(site, x, window)


def _divided_by_energy(site: Site, x: str, window: tuple[int, int], **pooling: int) -> str:
    add, (_, alpha, beta, k) = site.add, site.op.constants
    energy = add("Add", add("Mul", _mean(site, add("Mul", x, x), window, **pooling), alpha), k)
    return add("Mul", x, add("Pow", energy, -beta))


def _mean(site: Site, x: str, window: tuple[int, int], **pooling: int) -> str:
    pads = [size // 2 for size in window] + [(size - 1) // 2 for size in window]
    return site.add("AveragePool", x, kernel_shape=window, pads=pads, **pooling)


def _spatial_transformer(site: Site) -> str:
    add, (width, height, _) = site.add, site.op.input
    affine = add("Gemm", site.x_as_rows(), *site.named("weight", "bias"), transB=1)
    x, y = np.meshgrid(*((2 * np.arange(length) + 1) / length - 1 for length in (width, height)))
    centres = np.stack([x, y, np.ones_like(x)]).reshape(3, -1)
    places = add("Transpose", add("MatMul", add.reshape(affine, 2, 3), centres), perm=[0, 2, 1])
    return add("GridSample", site.x, add.reshape(places, height, width, 2), align_corners=0)


def _recurrent(site: Site) -> str:
    add, hidden, (width, _, channels) = site.add, site.op.hidden, site.op.input
    operator, gates, attributes = _CELLS[site.op.rnn_type]

    def tensor(name: str, level: int) -> Array:
        stored = site.tensors[f"{name}_l{level}"]
        return stored.reshape(len(gates), -1)[gates].reshape(1, *stored.shape)

    by_time = add("Transpose", site.x_as_image(), perm=[2, 0, 1, 3])
    sequence = add.reshape(by_time, 0, hidden)
    for level in range(site.op.rnn_num_layers):
        weights = tensor("weight_ih", level), tensor("weight_hh", level)
        bias = np.hstack([tensor("bias_ih", level), tensor("bias_hh", level)])
        states = add(operator, sequence, *weights, bias, hidden_size=hidden, **attributes)
        sequence = add("Squeeze", states, [1])
    y = add("Transpose", add.reshape(sequence, 0, channels, width), perm=[1, 2, 0, 3])
    return site.from_image(y)


RULES: dict[type, Rule] = {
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
