"""The compiled kernels against the float64 reference, with guard zones around every buffer."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import llvmlite.binding as llvm
import numpy as np
import pytest
from support import assert_close, chain_ini, model_of, output_of, random_batch, training_pass
from support.cpu import SHARE, GuardedBackend, assert_passes, between

from will.backends.cpu.backend import CompiledBackend
from will.backends.cpu.jit.compiler import compile_call
from will.backends.cpu.jit.dispatch import Follow, Lead
from will.backends.cpu.jit.microkernel import Microkernel, nest, recorded
from will.backends.cpu.jit.target import Target
from will.backends.cpu.microkernels.gather import Gather, gather
from will.backends.cpu.microkernels.pixels import SoftmaxPixels
from will.backends.cpu.ops import winograd
from will.backends.cpu.tasks import Stage
from will.base.log import Notices
from will.checks.cases import CASES, Case
from will.checks.compare import compare
from will.data.dataset import Dataset
from will.plan import memory
from will.plan.program import Plan, Program

pytestmark = pytest.mark.usefixtures("all_threads", "buffers_apart")

AWKWARD = {
    "Winograd, whole tiles": between(
        "type = conv; channel = 32; window = 3; padding = 1; active = elu",
        size="24, 24",
        channels=32,
    ),
    "Winograd, odd tiles": between(
        "type = conv; channel = 35; window = 5; active = bn",
        "type = pool; pool_type = average; window = 2",
        size="19, 15",
        channels=21,
    ),
    "Winograd, one axis": between(
        "type = conv; channel = 64; window = 1, 5; padding = same", size="9, 16", channels=70
    ),
    "wide conv": between("type = conv; channel = 70; window = 3; stride = 2, 3; padding = 2"),
    "depthwise": between(
        "type = conv; channel = 19; groups = 19; window = 5, 3; stride = 2; padding = 1",
        channels=19,
    ),
    "pool of over 256": between("type = pool; window = global", size="17, 16"),
    "bn and pool": between("type = direct; active = bn, tanh", "type = pool; window = 2"),
    "wide bn": between("type = full; node = 83; active = bn, sigmoid, dropout"),
    "wide full_connect": Case(
        ["node = 601", "type = full; node = 150", "type = full; node = 77; active = softmax"]
    ),
}
TOKENS = {
    "attention in blocks of queries": between(
        "type = attention; heads = 2; active = dropout, layer_norm", size="23, 7", channels=38
    ),
    "attention, thin heads": between("type = attention; heads = 5; need_bias = 0", size="3, 2"),
    "deep linear layers": between(
        "type = direct; active = layer_norm",
        "type = conv; channel = 531; active = gelu, layer_norm",
        "type = conv; channel = 128; need_bias = 0",
        size="3, 2",
    ),
}
EVERY_MICROKERNEL = [
    AWKWARD["Winograd, odd tiles"],
    AWKWARD["depthwise"],
    Case(
        [
            "node = 6",
            "type = column_embedding; layout = 2, 1, 3, 1, 3; node = 2",
            "type = full; node = 2",
        ]
    ),
    *(
        CASES[name]
        for name in ("conv and max pool", "branches", "formulas", "transformer", "masks")
    ),
    CASES["lstm, gru, rnn"],
    CASES["int8"],
]


QUICK = ("conv and max pool", "branches", "formulas", "depthwise", "bn and pool", "lstm, gru, rnn")


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in CASES | AWKWARD]
)
def test_on_three_threads(name):
    kernels = assert_passes((CASES | AWKWARD)[name], GuardedBackend(3), batch=29)
    assert "Winograd F" in kernels or "Winograd" not in name


@pytest.mark.parametrize(("threads", "batch"), [(1, 1), (3, 1), (16, 6)])
@pytest.mark.parametrize("name", [name for name in AWKWARD if name != "wide bn"])
def test_with_few_samples(name, threads, batch):
    assert_passes(AWKWARD[name], GuardedBackend(threads), batch)


@pytest.mark.parametrize("name", TOKENS)
def test_tokens_of_samples_that_do_not_divide_among_the_threads(name):
    assert_passes(TOKENS[name], GuardedBackend(2), batch=3)


def test_one_image_is_cut_into_row_tiles():
    strided = (
        "type = conv; channel = 4; window = 3; stride = 2; padding = 1; next = layer_3, layer_4"
    )
    branch = "type = conv; channel = 4; window = 3; dilation = 2; padding = same; active = bn"
    joined = ["type = combine; active = relu", "type = pool; pool_type = average; window = 2"]
    kernels = assert_passes(between(strided, branch, *joined, size="15, 27"), GuardedBackend(3), 1)
    assert re.search(r"conv \+ bn \+ combine \+ relu \+ pool: [^:]*in 4 row tiles", kernels)


def test_a_gradient_flows_through_frozen_layers():
    """Fine-tuning may freeze what it has loaded, and train a new layer in front of that."""
    middle = ["type = conv; channel = 4; window = 2; active = bn, tanh", "type = full; node = 5"]
    net = between(*middle).settings().net
    for node in net.nodes:
        node.frozen = node.layer in ("layer_2", "layer_3")
    result = compare(net, GuardedBackend(2))
    assert result.passed, result.mismatch
    assert "[layer_1] conv: the gradient of weight" in result.errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cpu", "features", "lanes"),
    [("haswell", "+avx,+avx2,+fma", 8), ("x86-64", "", 4)],
)
def test_narrower_vectors(cpu, features, lanes):
    target = replace(Target.host(), cpu=cpu, features=features)
    if not target.is_x86 or Target.host().lanes < lanes:
        pytest.skip(f"this processor cannot run code for {cpu}")
    assert target.lanes == lanes
    for case in EVERY_MICROKERNEL:
        assert_passes(case, GuardedBackend(2, target), batch=29)


@pytest.mark.arm
@pytest.mark.slow
@pytest.mark.parametrize("at", range(len(EVERY_MICROKERNEL)))
def test_every_microkernel_on_this_processor(at):
    """The next test holds that list complete for Arm, at these threads and this batch."""
    assert_passes(EVERY_MICROKERNEL[at], GuardedBackend(2), batch=29)


@pytest.mark.parametrize(
    ("target", "magic"),
    [
        (Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), b"\x7fELF"),
        (Target("arm64-apple-darwin", "apple-m1", "+neon"), b"\xcf\xfa\xed\xfe"),
        (Target("x86_64-pc-windows-msvc", "skylake-avx512", "+avx,+avx2,+avx512f"), b""),
    ],
    ids=["Arm", "Apple", "Windows"],
)
def test_code_generates_for_other_systems(target, magic):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    backend = CompiledBackend(2, Notices(quiet=True), target)
    backend.link = lambda actions: None
    board = np.zeros(1, np.int64)
    calls = {Lead: Lead()(board, 0), Follow: Follow()(board, 0)}
    row = np.zeros(21, np.float32)
    calls[Gather] = gather(target, np.zeros((1, 1, 21), "u1"), board, row, row, row[None, None])
    calls[SoftmaxPixels] = SoftmaxPixels(7, 3, False)(*nest([row[None]] * 3, 1), row)
    for case in EVERY_MICROKERNEL:
        model = model_of(case.settings().text, 29, backend)
        plan = Plan(model.net, [model.net.loss], True, 29, backend)
        for each in Program(plan, 29, model.parameters, model.batch).passes:
            stages = (action for action in each.actions if isinstance(action, Stage))
            found = recorded(call for stage in stages for task in stage.tasks for call in task)
            calls |= {type(call.microkernel): call for call in found}
    assert calls.keys() == set(concrete_subclasses(Microkernel))
    magic = b"\x7fELF" if os.name == "nt" else magic  # there, llvmlite's JIT writes nothing else
    for call in calls.values():
        machine_code = compile_call("microkernel", call, target)
        assert machine_code.startswith(magic) and b"microkernel" in machine_code


def concrete_subclasses(base):
    for kind in base.__subclasses__():
        yield from concrete_subclasses(kind) if kind.__subclasses__() else [kind]


@pytest.mark.parametrize("front", ["channel = 17", "channel = 2"], ids=["winners", "spread"])
def test_the_first_maximum_wins_a_tie(front):
    layers = [
        f"type = conv; window = 2; {front}",
        "type = pool; window = 2",
        "type = full; node = 2",
    ]
    text = chain_ini("data = 7, 5; channel = 2", *layers)
    fast, plain = model_of(text, 3, GuardedBackend(2)), model_of(text, 3)
    x, y = random_batch(plain.net, 3)
    gradients = []
    for model in (fast, plain):
        # With weights of 0 every window ties, though its patches differ.
        weight = model.parameters.stored()["layer_1.weight"]
        model.parameters.load({"layer_1.weight": weight * 0})
        gradients.append(training_pass(model, x, y)[1]["layer_1.weight"])
    assert_close(*gradients, 1e-5)


@pytest.mark.parametrize("active", ["relu", "clipped_relu", "leaky_relu", "elu", "tanh", "gelu"])
def test_nan_does_not_vanish(active):
    text = chain_ini("data = 2, 2", f"type = direct; active = {active}", "type = pool; window = 2")
    one_nan_each = np.where(np.eye(4), np.nan, 1).reshape(4, 1, 2, 2)
    assert np.isnan(output_of(model_of(text, 4, GuardedBackend(1)), one_nan_each)).all()


def test_the_same_bits_whichever_thread_runs_a_task():
    model = model_of(AWKWARD["Winograd, odd tiles"].settings().text, 29, GuardedBackend(16))
    x, y = random_batch(model.net, 29)
    results = [training_pass(model, x, y)[1] for _ in range(30)]
    assert len({b"".join(each.tobytes() for each in result.values()) for result in results}) == 1


def test_ops_are_fused_and_a_step_is_one_native_call():
    layers = ["type = conv; channel = 8; window = 3; active = relu", "type = pool; window = 2"]
    last = [
        "type = conv; channel = 8; active = bn, relu",
        "type = full; node = 3; active = softmax",
    ]
    model = model_of(chain_ini("data = 8, 8", *layers, *last), 4, GuardedBackend(2))

    def fused(program):
        return [[node.op.name for node in step.kernel.nodes] for step in program.plan.steps]

    training = model.program([model.net.loss], 4, training=True)
    front = ["conv", "relu", "pool"]
    assert fused(training) == [front, ["conv", "bn", "relu"], ["full_connect"], ["cross_entropy"]]
    assert all(isinstance(action, Stage) for each in training.passes for action in each.actions)
    predicting = model.program([model.net.output], 4)
    assert fused(predicting) == [front, ["conv", "bn", "relu"], ["full_connect"], ["softmax"]]


def test_threads_that_predict_with_one_model_do_not_mix_their_samples():
    model = model_of(AWKWARD["wide conv"].settings().text, 4, GuardedBackend(2))
    images = np.random.default_rng(0).random((200, 4, *model.net.input.shape.hwc))
    datasets = [Dataset.of("images", x) for x in images]
    expected = list(map(model.predict, datasets))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(model.predict, datasets)), expected)


def test_layers_and_plans_take_turns_in_memory_while_a_net_trains(monkeypatch):
    """Large Winograd layers share one space for their weights, and evaluation borrows it."""
    monkeypatch.setattr(memory, "_share", SHARE)
    monkeypatch.setattr(winograd, "_MOST_KEPT", 0)
    conv = "type = conv; channel = 32; window = 3; padding = 1; active = tanh"
    text = between(conv, conv, conv, size="12, 12", channels=32).settings().text
    fast, plain = model_of(text, 8, GuardedBackend(2)), model_of(text, 8)
    x, y = random_batch(fast.net, 8)
    for _ in range(2):
        expected = training_pass(plain, x, y)[1]
        for name, gradient in training_pass(fast, x, y)[1].items():
            assert_close(gradient, expected[name], 1e-4, name)
        assert_close(output_of(fast, x), output_of(plain, x), 1e-4)
    training, evaluating = fast._plans.values()
    assert evaluating._region(memory.ARENA) is training._region(memory.ARENA)
    convs = [s.kernel.fused_ops[0] for plan in (training, evaluating) for s in plan.steps[1:4]]
    assert all(conv._just_in_time for conv in convs)
