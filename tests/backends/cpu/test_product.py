"""The product's unrolled loops, which the small nets of other tests do not reach."""

import itertools
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from support import assert_close
from support.cpu import GuardedBackend

from will.backends.cpu.jit.compiler import compile_call
from will.backends.cpu.jit.target import Target
from will.backends.cpu.microkernels import blocking, product
from will.backends.cpu.packing import Packed
from will.backends.cpu.tasks import Stage


@pytest.mark.parametrize("layout", ["plain", "transposed", "every other column"])
@pytest.mark.parametrize(
    ("rows", "depth", "width"),
    [
        (29, 531, 81),
        (7, 37, 20),  # with AVX, several rows share the last vector
        (1, 37, 131),
        *(
            pytest.param(*s, marks=pytest.mark.slow)
            for s in [(5, 8, 3), (300, 33, 70), (6, 9, 11), (5, 9, 50)]
        ),
    ],
)
def test_it_agrees_with_numpy(monkeypatch, layout, rows, depth, width):
    def matrix(*shape):
        values = backend.zeros(np.prod(shape)).reshape(shape)
        values[...] = random.normal(size=shape)
        return values

    monkeypatch.setattr(product, "_WORTH_UNROLLING", 0)
    backend, random = GuardedBackend(1), np.random.default_rng(0)
    a = {
        "plain": matrix(rows, depth),
        "transposed": matrix(depth, rows).T,
        "every other column": matrix(rows, 2 * depth)[:, ::2],
    }[layout]
    b, base, (bias, scale) = matrix(width, depth).T, matrix(rows, width), matrix(2, width)
    finished, added = matrix(rows, width), matrix(rows, width)
    expected = [(np.float64(a) @ b + bias) * scale + base, np.float64(a) @ b + added]

    (task,) = backend.context.tasks(1)
    packed = Packed(task.target, depth, width, backend.zeros, cold=True)
    packed.fill(task, b)
    packed.multiply(task, a, finished, finish=product.Finish(bias, scale, base))
    task.multiply(a, np.ascontiguousarray(b), added, add=True)
    Stage(backend.context, [task])()
    assert_close(np.array([finished, added]), np.array(expected), 1e-5)
    assert (np.concatenate(backend.zones) == 0xFF).all()


AVX2 = "+avx,+avx2,+fma"
PROCESSORS = [
    *(Target("x86_64-unknown-linux-gnu", cpu, AVX2) for cpu in ("znver3", "alderlake")),
    Target("x86_64-unknown-linux-gnu", "znver5", f"{AVX2},+avx512f,+avx512vl"),
    Target("arm64-apple-darwin", "apple-m1", "+neon"),
]


@pytest.mark.parametrize("target", PROCESSORS, ids=lambda target: target.cpu)
def test_panels_cover_the_columns_exactly(target):
    for columns, vectors in itertools.product(range(1, 200), range(6)):
        runs = blocking.panel_runs(target, columns, vectors)
        assert sum(count * width for count, width in runs) == columns


@pytest.mark.slow
@pytest.mark.parametrize("target", PROCESSORS, ids=lambda target: target.cpu)
def test_the_sums_stay_in_registers(monkeypatch, target):
    """A spill halves the speed, and it is LLVM that decides."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    monkeypatch.setattr(llvm.TargetMachine, "emit_object", llvm.TargetMachine.emit_assembly)
    for vectors in range(2, 4 if target.registers == 16 else 6):
        for a in (np.zeros((360, 64), "f"), np.zeros((64, 360), "f").T):
            b = np.zeros((4, 64, vectors * target.lanes), "f")
            c = np.zeros((360, b[:, 0].size), "f")
            call = product.product(target, a, [b], c, slice(None), product.Finish(), True, True)
            blocks = re.split(
                r"\n\.?LBB\w+:|\n\t(?:j\w+|b\.\w+)\t", compile_call("f", call, target)
            )
            loop = max(blocks, key=lambda block: len(re.findall("fmadd|fmla", block)))
            assert len(re.findall("fmadd|fmla", loop)) >= 12
            assert not re.search(r"[yz]mm.*%rsp|%rsp.*[yz]mm|\bq\d+, \[sp", loop), (vectors, loop)
