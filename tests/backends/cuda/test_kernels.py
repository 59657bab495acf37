"""The CUDA kernels against the reference."""

import math

import numpy as np
import pytest
from support import assert_close, chain_ini, model_of, output_of, random_batch, training_pass
from support.columns import column_batch, column_net
from support.cuda import ALSO_ON_A_REAL_GPU, CLASSES, FRONT, IMAGE, branching_ini, gpu, gpu_backend

from will.backends.base import Backend
from will.backends.cuda import lowering
from will.base.arrays import to_device, to_host
from will.checks import cases
from will.checks.compare import compare
from will.ops.rng import key_for_step
from will.plan.parameters import Parameters
from will.plan.reference import ReferenceKernel
from will.tracing.trace import OPERATIONS, compute, trace

__all__ = ["gpu"]
pytestmark = [ALSO_ON_A_REAL_GPU, pytest.mark.usefixtures("gpu")]

CASES = {
    "conv": ["type = conv; channel = 5; window = 3, 2; active = relu"],
    "conv, strided": [
        "type = conv; channel = 6; window = 3, 2; stride = 2, 3; padding = 2, 1; "
        "groups = 2; dilation = 2; active = gelu"
    ],
    "conv, pointwise in groups": ["type = conv; channel = 6; groups = 2; need_bias = 0"],
    "conv, depthwise": ["type = conv; channel = 4; groups = 4; window = 2; padding = same"],
    "max pool": ["type = pool; window = 3; stride = 2; padding = 1; ceil_mode = 1; active = silu"],
    "max pool with gaps": ["type = pool; window = 2, 1; stride = 3"],
    "average pools": [
        "type = pool; pool_type = average; window = 3, 2; stride = 1; padding = 1",
        "type = pool; pool_type = average_padding; window = 3; stride = 2; padding = 1; "
        "ceil_mode = 1",
    ],
    "upsampling": [
        "type = pool; reverse = 1; window = 3; stride = 2; padding = 1",
        "type = pool; reverse = 1; nearest = 0; window = 2, 1",
    ],
    "bn and dropout": ["type = direct; active = tanh, bn, dropout; dropout_rate = 0.3"],
    "bn for each element": ["type = direct; active = tanh, bn; bn_type = per_active"],
    "attention and layer norm": [
        "type = conv; channel = 34; active = layer_norm",
        "type = attention; heads = 2",
        "type = pool; pool_type = average; window = global",
        "type = attention; need_bias = 0",
    ],
    "frozen": [f"{FRONT}; active = bn; need_train = 0"],
}


def assert_matches_reference(
    text, dtype=np.float32, tolerance=1e-4, sizes=(5, 1), frozen=(), **options
):
    """By default with no verification, which would put the reference in a wrong kernel's place."""
    tuned = model_of(text, max(sizes), gpu_backend(dtype, **{"checks": False} | options))
    plain = model_of(text, max(sizes))
    for node in (*tuned.net.nodes, *plain.net.nodes):
        node.frozen |= node.layer in frozen
    for model in (tuned, plain) if frozen else ():
        values = model.parameters.stored()
        with model.backend.running():
            model.parameters = Parameters(model.net, model.backend.zeros)
        model.parameters.load(values)
    for samples in sizes:
        x, y = random_batch(plain.net, samples)
        for model in (tuned, plain):
            with model.backend.running():
                model.backend.upload(model.batch.rng_key, key_for_step(1, samples))
            model.batch.first = 3
        (loss, gradients), (wanted_loss, wanted) = (training_pass(m, x, y) for m in (tuned, plain))
        assert_close(loss, wanted_loss, tolerance)
        assert not any(name.startswith(frozen) for name in gradients)
        assert not frozen or gradients["layer_1.weight"].any()
        for name in wanted:
            assert_close(gradients[name], wanted[name], tolerance, name)
        for name, values in plain.parameters.stored().items():
            assert_close(tuned.parameters.stored()[name], values, tolerance, name)
        assert_close(output_of(tuned, x), output_of(plain, x), tolerance)
    with tuned.backend.running():
        steps = tuned.program([tuned.net.loss], 1, training=True).plan.steps
    return {s.output.op.name for s in steps if isinstance(s.kernel, ReferenceKernel)}


@pytest.mark.parametrize("case", CASES)
def test_kernel(gpu, case):
    assert assert_matches_reference(chain_ini(IMAGE, FRONT, *CASES[case], CLASSES)) == set()


@pytest.mark.parametrize("case", ["encoder and decoder", "frozen encoder"])
def test_attention_that_the_kernel_cannot_do_is_left_to_the_reference(gpu, case):
    assert "attention" in assert_matches_reference(cases.CASES[case].settings().text)


@pytest.mark.parametrize(
    ("case", "plain"),
    [("masks", {"pixel_softmax"}), ("a label for each step", {"lengths", "zero_padding"})],
)
def test_resizing_and_the_costs_for_each_pixel(gpu, case, plain):
    """A pixel_softmax within a net is left to the reference, as its gradient is rarely needed."""
    net = cases.CASES[case].settings().net
    result = compare(net, gpu_backend(checks=False))
    assert result.passed, result.mismatch
    assert {each.split(":")[0] for each in result.kernels if "reference" in each} == plain


@pytest.mark.parametrize("layout", [(3, 2, 2500, 4, 5), (0, 0, 0, 4, 1500), (3, 0, 0, 0, 0)])
def test_column_embedding(gpu, layout):
    text, (x, y) = column_net(layout, 2), column_batch(layout, 2)
    x[:2, : layout[0] + layout[1]] = [[[[-1e9]]], [[[1e9]]]]  # stays in the tables
    tuned, plain = model_of(text, len(x), gpu_backend(checks=False)), model_of(text, len(x))
    for samples in (len(x), 3):  # the second pass must leave nothing of the first
        found, wanted = (training_pass(m, x[:samples], y[:samples])[1] for m in (tuned, plain))
        for name in wanted:
            assert_close(found[name], wanted[name], 1e-4, name)
    assert_close(output_of(tuned, x), output_of(plain, x), 1e-4)
    with tuned.backend.running():
        steps = tuned.program([tuned.net.loss], 3, training=True).plan.steps
    assert not isinstance(steps[0].kernel, ReferenceKernel)


@pytest.mark.parametrize("checks", [False, True])
def test_gradients_flow_through_frozen_layers(gpu, checks):
    middle = (f"{FRONT}; active = gelu, bn", FRONT, "type = full_connect; node = 5; active = tanh")
    text, frozen = chain_ini(IMAGE, FRONT, *middle, CLASSES), ("layer_2", "layer_3", "layer_4")
    assert assert_matches_reference(text, frozen=frozen, checks=checks) == set()


def test_gradients_add_up_in_double(gpu):
    assert assert_matches_reference(branching_ini(), np.float64, 1e-11) == {"combine"}


def test_sums_of_more_values_than_threads(gpu):
    text = chain_ini(
        "width = 61; height = 50; channel = 2",
        "type = conv; channel = 7; active = tanh, bn",
        CLASSES,
    )
    assert_matches_reference(text, sizes=(4,), tolerance=1e-3)


def test_tf32_is_close(gpu):
    assert_matches_reference(chain_ini(IMAGE, FRONT, CLASSES), tolerance=5e-3, tf32=True)


def test_the_first_maximum_wins_a_tie(gpu):
    text = chain_ini(IMAGE, FRONT, *CASES["max pool"], CLASSES)
    models = [model_of(text, 3, gpu_backend(checks=False)), model_of(text)]
    x, y = random_batch(models[0].net, 3)
    for model in models:  # every output of the conv is its bias, and its gradient shows who won
        model.parameters.load({"layer_1.weight": np.zeros((4, 2, 2, 2))})
    found, wanted = (training_pass(model, x, y)[1]["layer_1.weight"] for model in models)
    assert_close(found, wanted, 1e-4)


@pytest.mark.parametrize("case", ["conv", "max pool"])
def test_nan_reaches_the_loss(gpu, case):
    model = model_of(chain_ini(IMAGE, FRONT, *CASES[case], CLASSES), 3, gpu_backend(checks=False))
    x, y = random_batch(model.net, 3)
    x[1, 0, 0, 0] = np.nan
    assert np.isnan(output_of(model, x)).all(axis=(1, 2, 3)).tolist() == [False, True, False]
    assert math.isnan(training_pass(model, x, y)[0])


def test_huge_logits_give_a_finite_loss(gpu):
    text = chain_ini(IMAGE, FRONT, CLASSES)
    models = [model_of(text, 3, gpu_backend(checks=False)), model_of(text, 3, Backend())]
    x, y = random_batch(models[0].net, 3)
    assert_close(*(training_pass(model, 1e4 * x, y)[0] for model in models), 1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_operation(gpu, dtype):
    def everything(a, b):
        def apply(name):
            count = 3 if name == "where" else 1 if name == "erf" else getattr(np, name).nin
            return compute(name, *(a, b, -2.5)[:count])

        return [*map(apply, sorted(OPERATIONS)), a**2, a + math.inf, a * -math.inf, a + math.nan]

    values = np.array([-np.inf, -3, -0.7, 0, 0.3, 1, 2, np.inf, np.nan], dtype)
    a, b = (each.ravel() for each in np.meshgrid(values, values))
    lines, results = lowering.statements(trace(everything, 2), ["a[i]", "b[i]"])
    lines += [f"out[{at} * count + i] = {result};" for at, result in enumerate(results)]
    head = "KERNEL everything(const real* a, const real* b, real* out, int64 count)"
    backend = gpu_backend(dtype)
    with backend.running():
        out = backend.zeros(len(results) * a.size)
        launch = backend.tools.compile(
            lowering.block(head, [lowering.block("FOR_EACH(i, count)", lines)])
        )
        launch("everything", 1, to_device(a, "cuda"), to_device(b, "cuda"), out, a.size)()
        expected = np.array(everything(a, b), dtype)
    np.testing.assert_allclose(to_host(out).reshape(expected.shape), expected, 1e-5, 1e-7)


@pytest.mark.parametrize("kernels", [{"checks": True}, {"tuned": False}], ids=["fast", "reference"])
def test_int8_rounds_as_on_the_cpu(kernels):
    def text(precision):
        return chain_ini(
            "data = 7, 1, 20",
            f"type = attention; heads = 2; precision = {precision}",
            f"type = conv; channel = 9; active = gelu; precision = {precision}; need_train = 0",
        )

    on_gpu, plain = model_of(text("int8"), 3, gpu_backend(**kernels)), model_of(text("int8"))
    x = np.float32(random_batch(plain.net, 3)[0])
    y, exact = output_of(on_gpu, x), output_of(model_of(text("float32")), x)
    assert np.abs(y - output_of(plain, x)).mean() < 0.2 * np.abs(y - exact).mean()
    steps = on_gpu.program([on_gpu.net.output], 3).plan.steps
    assert all(isinstance(s.kernel, ReferenceKernel) == ("tuned" in kernels) for s in steps)
