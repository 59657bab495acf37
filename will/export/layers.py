"""The connections in ONNX."""

import functools
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.export.builder import Converter, OpContext
from will.layers.combine import Combine
from will.layers.conv import Conv
from will.layers.direct import Direct
from will.layers.extract import Extract
from will.layers.full_connect import FullConnect
from will.layers.pool import Pool
from will.layers.window import Window


def _full_connect(context: OpContext) -> str:
    y = context.add("Gemm", context.x_as_rows(), *context.named("weight", "bias"), transB=1)
    return context.from_rows(y)


def _conv(context: OpContext) -> str:
    rows, columns = context.op.window.rows, context.op.window.columns
    y = context.add(
        "Conv",
        context.x_as_image(),
        *context.named("weight", "bias"),
        dilations=[rows.dilation, columns.dilation],
        group=context.op.groups,
        **_geometry(context.op.window),
    )
    return context.from_image(y)


def _pool(context: OpContext) -> str:
    add, pool, x = context.add, context.op, context.x_as_image()
    if pool.reverse:
        return context.from_image(_upsample(context, x))
    if pool.pool_type == "max":
        return context.from_image(add("MaxPool", x, **_geometry(pool.window)))
    counted = int(pool.pool_type == "average_padding")
    y = add("AveragePool", x, count_include_pad=counted, **_geometry(pool.window))
    if counted and pool.ceil_mode:  # a last window's overhang does not count
        y = add("Mul", y, pool.window.size / _divisors(pool))
    return context.from_image(y)


def _upsample(context: OpContext, x: str) -> str:
    add, pool = context.add, context.op
    slides = (pool.window.rows, pool.window.columns)
    sizes = [slide.size for slide in slides]
    if not pool.nearest:
        x = add("Div", x, _divisors(pool))
    if all(slide.size == slide.stride and not slide.after for slide in slides):
        scales = np.array([1, 1, *sizes])
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return add("Resize", x, "", scales, mode="nearest", **nearest)
    return add(
        "ConvTranspose",
        x,
        np.ones((pool.input.channels, 1, *sizes)),
        group=pool.input.channels,
        output_padding=[s.extent - (s.steps - 1) * s.stride - s.size for s in slides],
        **_geometry(pool.window),
    )


def _divisors(pool: Pool) -> Array:
    return pool.divisors(np.empty(0))[..., 0]


def _geometry(window: Window) -> dict[str, Any]:
    """Rounding up is written as more padding, since runtimes differ over `ceil_mode`."""
    slides = (window.rows, window.columns)
    return {
        "kernel_shape": [slide.size for slide in slides],
        "strides": [slide.stride for slide in slides],
        "pads": [s.before for s in slides] + [s.extent - s.length - s.before for s in slides],
    }


def _combine(context: OpContext) -> str:
    add = context.add
    if context.op.combine_type == "concat":
        return add("Concat", *context.inputs, axis=1)
    pairs = zip(context.inputs, context.op.weights, strict=True)
    terms = [x if weight == 1 else add("Mul", x, weight) for x, weight in pairs]
    return functools.reduce(functools.partial(add, "Add"), terms)


CONVERTERS: dict[type, Converter] = {
    FullConnect: _full_connect,
    Conv: _conv,
    Pool: _pool,
    Combine: _combine,
    Extract: lambda context: context.add("Gather", context.x, list(context.op.picked), axis=1),
    Direct: lambda context: context.from_rows(context.x_as_rows()),
}
