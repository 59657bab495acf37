"""int8 products, on this processor and, as far as it can imitate them, on others."""

import re
from functools import reduce

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from support import assert_close, chain_ini, model_of, output_of, random_batch
from support.cpu import GuardedBackend, assert_passes

from will.backends.cpu import quantised
from will.backends.cpu.backend import CompiledBackend
from will.backends.cpu.jit import compiler
from will.backends.cpu.jit.microkernel import recorded
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.values import IRBuilder
from will.backends.cpu.microkernels.product import Finish
from will.backends.cpu.tasks import Stage
from will.base.log import Notices
from will.base.shape import Shape
from will.checks.cases import CASES
from will.lengths.resizing import resized
from will.ops import int8
from will.plan.program import Plan, Program

X86, AVX2 = "x86_64-unknown-linux-gnu", "+avx,+avx2,+fma"
AVX512 = f"{AVX2},+avx512f,+avx512vl,+avx512bw"
PROCESSORS = {
    Target(X86, "znver3", AVX2): "vpmaddubsw",
    Target(X86, "alderlake", f"{AVX2},+avxvnni"): r"\{vex\}\s+vpdpbusd",
    Target(X86, "skylake-avx512", AVX512): r"vpmaddubsw.*zmm",
    Target(X86, "znver5", f"{AVX512},+avx512vnni"): r"vpdpbusd.*zmm",
    Target("arm64-apple-darwin", "apple-m1", "+neon"): "sdot",
}
on_x86 = pytest.mark.skipif(not Target.host().has("avx2"), reason="needs AVX2")


def record(backend, x, weight):
    y = backend.zeros(len(x) * weight.shape[1]).reshape(len(x), -1)
    (task,) = backend.context.tasks(1)
    matrix = quantised.Quantised(task.target, *weight.shape, backend.zeros)
    matrix.fill(weight)
    matrix.multiply(task, x, y, Finish())
    return task, y


def multiplied(x, weight, target=None):
    backend = GuardedBackend(1, target)
    task, y = record(backend, np.float32(x), np.float32(weight))
    Stage(backend.context, [task])()
    assert (np.concatenate(backend.zones) == 0xFF).all()
    return y


def assert_exact(rows, depth, width, target=None):
    """Random values, and those that give the largest sums of either sign."""
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(rows, depth)), random.normal(size=(depth, width))
    x[0], x[0, -1], x[1], x[2] = 3, -3, 0, 0.5
    weight[:, :3] = 0.1, -0.1, 0
    x, weight = (np.float64(np.float32(each)) for each in (x, weight))
    assert_close(multiplied(x, weight, target), int8.linear(x, weight, True), 1e-5)


@pytest.mark.arm
@pytest.mark.parametrize("shape", [(29, 531, 81), (4, 3, 5), (7, 2100, 33)])
def test_the_product_rounds_as_the_reference_does(shape):
    assert_exact(*shape)


@pytest.mark.arm
def test_a_processor_without_instructions_for_bytes():
    host = Target.host()
    assert_exact(9, 133, 35, Target(host.triple, "x86-64" if host.is_x86 else "generic", ""))


@on_x86
@pytest.mark.parametrize("target", list(PROCESSORS)[1:4], ids=lambda target: target.cpu)
def test_other_x86_code_with_its_instructions_written_out(monkeypatch, target):
    """Their tiles, panels and operands run here. Each instruction is as Intel defines it."""

    def dots(builder, kind, left, right, narrow, extend):
        bits = kind.count * kind.element.width
        terms = builder.vector(ir.IntType(narrow), bits // narrow)
        wide, each = builder.vector(ir.IntType(32), terms.count), terms.count // kind.count
        left, right = builder.bitcast(left, terms), builder.bitcast(right, terms)
        products = builder.mul(extend(left, wide), builder.sext(right, wide))
        picks = builder.vector(ir.IntType(32), kind.count)
        places = (picks(list(range(at, terms.count, each))) for at in range(each))
        return reduce(builder.add, [builder.shuffle_vector(products, products, p) for p in places])

    def intrinsic(builder, name, kind, *operands):
        if "vpdpbusd" in name:
            return builder.add(operands[0], dots(builder, kind, *operands[1:], 8, builder.zext))
        if "pmaddubs" in name:
            return builder.trunc(dots(builder, kind, *operands, 8, builder.zext), kind)
        if "pmaddw" in name:
            return dots(builder, kind, *operands, 16, builder.sext)
        return real(builder, name, kind, *operands)

    real, machine = IRBuilder.intrinsic, compiler._machine
    monkeypatch.setattr(IRBuilder, "intrinsic", intrinsic)
    monkeypatch.setattr(compiler, "_machine", lambda _: machine(Target.host()))
    assert_exact(9, 133, 70, Target(X86, "imitated", target.features))


@pytest.mark.parametrize("target", PROCESSORS, ids=lambda target: target.cpu)
def test_each_processor_gets_its_instruction_and_keeps_the_sums_in_registers(monkeypatch, target):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    monkeypatch.setattr(llvm.TargetMachine, "emit_object", llvm.TargetMachine.emit_assembly)
    backend = CompiledBackend(1, Notices(quiet=True), target)
    task, _ = record(backend, np.zeros((96, 384), "f"), np.zeros((384, 384), "f"))
    assembly = compiler.compile_call("f", task.calls[-1], target)
    blocks = re.split(r"\n\.?LBB\w+:|\n\t(?:j\w+|b\.\w+)\t", assembly)
    loop = max(blocks, key=lambda block: len(re.findall(PROCESSORS[target], block)))
    assert len(re.findall(PROCESSORS[target], loop)) >= 24
    assert not re.search(r"[yz]mm.*%r[sb]p\)|%rsp.*[yz]mm|\bq\d+, \[sp", loop), loop


def test_no_sum_of_four_products_can_leave_16_bits():
    random = np.random.default_rng(0)
    weight = np.hstack([random.normal(size=(64, 500)), random.uniform(0.99, 1, (64, 500))])
    whole, _ = int8.quantise_weight(weight * random.choice([-1, 1], 1000))
    for side in (np.maximum, np.minimum):
        sums = side(whole, 0).reshape(8, 2, 2, 2, -1).sum(axis=(1, 3))
        assert 126 * int8.TOP <= np.abs(sums).max() * int8.TOP < 2**15
    assert np.abs(whole).max() <= 127


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_spoils_its_own_token(value):
    x = np.ones((3, 45))
    x[1, 17] = value
    assert np.isnan(multiplied(x, np.ones((45, 9)))).mean(axis=1).tolist() == [0, 1, 0]


@pytest.mark.arm
@pytest.mark.parametrize(("threads", "batch"), [(2, 27), (16, 1)])
def test_a_padded_post_norm_layer(threads, batch, all_threads):
    kernels = assert_passes(CASES["int8"], GuardedBackend(threads), batch)
    assert "attention + combine + layer_norm + conv + gelu + conv: packed int8 product" in kernels


def encoder(precision="int8", length=16, need_train=0, width=48):
    return chain_ini(
        f"data = {length}, 1, {width}",
        f"type = attention; heads = 2; precision = {precision}",
        f"type = conv; channel = {width}; precision = {precision}",
        f"type = pool; pool_type = average; window = global; need_train = {need_train}",
    )


def compiled(text, threads=2):
    return model_of(text, 8, CompiledBackend(threads, Notices(quiet=True)))


def test_only_frozen_layers_round():
    x = random_batch(model_of(encoder()).net, 8)[0]
    exact = output_of(compiled(encoder("float32")), x)
    assert np.array_equal(output_of(compiled(encoder(need_train=1)), x), exact)
    assert (
        1e-4 < np.abs(output_of(compiled(encoder()), x) - exact).max() / np.abs(exact).max() < 0.05
    )


def test_weights_are_quantised_once_for_all_lengths_and_again_after_loading(monkeypatch):
    def run(length):
        net = resized(model.net, {"layer_in": Shape(length, 1, 48)})
        plan = Plan(net, [net.output], False, 8, model.backend)
        program = Program(plan, 8, model.parameters, model.batch)
        program.run()
        stages = [a for each in program.passes[:1] for a in each.actions]
        return {call.microkernel for s in stages for task in s.tasks for call in recorded(task)}

    def counted(weight):
        shapes.append(weight.shape)
        return int8.quantise_weight(weight)

    monkeypatch.setattr(quantised, "quantise_weight", counted)
    model, shapes = compiled(encoder()), []
    first = run(8)
    model.parameters.version += 1  # as a step of training does
    products = [
        {k for k in each if type(k).__name__ != "Fold"} for each in (first, run(21), run(70))
    ]
    assert products[0] == products[1] == products[2]
    assert len(shapes) == 3
    x = random_batch(model.net, 8)[0]
    output_of(model, x)
    plain = model_of(encoder(), 8)
    for each in (model, plain):
        each.parameters.initialise(seed=5)
    assert_close(output_of(model, x), output_of(plain, x), 1e-2)


@pytest.mark.parametrize(("length", "samples"), [(257, 1), (257, 16), (8, 256), (50, 21)])
def test_sixteen_threads_have_enough_tasks(length, samples):
    text = encoder(length=length, width=384).replace("heads = 2", "heads = 6")
    model = model_of(text, samples, CompiledBackend(16, Notices(quiet=True)))
    model.backend.link = lambda actions: None
    attention = model.program([model.net.output], samples).passes[0]
    assert min(len(stage.tasks) for stage in attention.actions) >= 12
