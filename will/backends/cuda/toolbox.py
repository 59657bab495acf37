"""What a GPU's kernels share: compiled source, scratch memory, sums and cuBLAS."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from will.base.arrays import Array
from will.matrix import Matrix
from will.ops import int8
from will.plan.kernel import Action

WARP = 32
_BLOCK = 256
_MOST_BLOCKS = 1 << 16  # beyond it, each thread takes several elements
_SUMMING_THREADS = 1 << 16

Launcher = Callable[..., Action]
"""`launch(kernel's name, threads, *arguments)` gives the action that queues that call."""


def source(*names: str) -> str:
    folder = Path(__file__).with_name("kernels")
    return "".join((folder / f"{name}.cu").read_text(encoding="utf-8") for name in names)


def summing_threads(count: int, width: int) -> int:
    """How many parts `count` values in `width` channels are summed in. It ignores the GPU, so
    that every GPU rounds alike."""
    return width * max(1, min(count, _SUMMING_THREADS) // width)


class Toolbox:
    """One GPU's shared resources. Use it while that GPU is current."""

    def __init__(self, dtype: np.dtype[Any], tf32: bool) -> None:
        self.dtype, self.tf32 = dtype, tf32 and dtype == np.float32
        self._kernels: dict[str, Callable[[str], Any]] = {}
        self._scratch: dict[str, Array] = {}
        self._wanted: dict[str, int] = {}

    def compile(self, code: str) -> Launcher:
        """Compiles with NVRTC. CuPy caches the result on disk."""
        import cupy

        if code not in self._kernels:
            real = "double" if self.dtype == np.float64 else "float"
            whole = f"typedef {real} real;\n{source('prelude')}{code}"
            module = cupy.RawModule(code=whole, options=("--std=c++17",))
            self._kernels[code] = functools.cache(module.get_function)
        find = self._kernels[code]

        def launch(name: str, threads: int, *arguments: Any) -> Action:
            blocks = min(-(-threads // _BLOCK), _MOST_BLOCKS)
            return functools.partial(find(name), (blocks,), (_BLOCK,), tuple(map(_raw, arguments)))

        return launch

    def reserve(self, name: str, count: int) -> None:
        """Announce a `scratch` of reals while planning, so that one array serves all layers."""
        self._wanted[name] = max(self._wanted.get(name, 0), count)

    def scratch(self, name: str, count: int, dtype: DTypeLike | None = None) -> Array:
        """Memory that is a kernel's own until the end of its pass."""
        import cupy

        if name not in self._scratch or self._scratch[name].size < count:
            size = max(count, self._wanted.get(name, 0))
            self._scratch[name] = cupy.empty(size, dtype or self.dtype)
        return self._scratch[name][:count]

    @contextmanager
    def small_scratch(self) -> Iterator[None]:
        """Sets the reserved scratch aside, for verification during planning."""
        kept = self._scratch, self._wanted
        self._scratch, self._wanted = {}, {}
        try:
            yield
        finally:
            self._scratch, self._wanted = kept

    def sum_parts(
        self, parts: Array, width: int, sums: Array | None, rounded: Matrix | None
    ) -> Action:
        launch = self.compile(source("warp", "sums"))
        return launch("sum_parts", width * WARP, parts, parts.size, width, sums, rounded)

    def linear(self, x: Array, weight: Array, out: Array, quantised: bool) -> list[Action]:
        """out = x @ weight. int8 is imitated in floats, to give the features that a CPU gives."""
        if not quantised:
            return [self.product(x, weight, out, 1)]
        tokens = self.scratch("rounded tokens", x.size).reshape(x.shape)
        matrix = self.scratch("rounded weight", weight.size).reshape(weight.shape)

        def round_both() -> None:
            tokens[...], matrix[...] = int8.rounded_tokens(x), int8.rounded_weight(weight)

        return [round_both, self.product(tokens, matrix, out, 1)]

    def reserve_for_int8(self, inputs: int) -> int:
        """Returns the bytes that rounding so many inputs takes, with its temporary arrays."""
        self.reserve("rounded tokens", inputs)
        return 4 * inputs * self.dtype.itemsize

    def product(
        self, a: Array, b: Array, out: Array, groups: int, turned: str = "", add: bool = False
    ) -> Action:
        """out = a @ b for C-ordered 2-D arrays, with the one named in `turned` transposed.

        Each array's columns fall into `groups` equal blocks, which are multiplied block by block.
        """
        import cupy

        if self.dtype == np.float64:
            kind, compute = cupy.cuda.runtime.CUDA_R_64F, cupy.cuda.cublas.CUBLAS_COMPUTE_64F
        else:
            kind, compute = cupy.cuda.runtime.CUDA_R_32F, cupy.cuda.cublas.CUBLAS_COMPUTE_32F
        if self.tf32:
            compute = cupy.cuda.cublas.CUBLAS_COMPUTE_32F_FAST_TF32

        def operand(array: Array) -> tuple[int, ...]:
            where = (array.data.ptr, kind, array.shape[1])
            return where if groups == 1 else (*where, array.shape[1] // groups)

        # cuBLAS is column-major, so it is asked for the transpose: out' = b' a'.
        turns = [
            cupy.cuda.cublas.CUBLAS_OP_T if turned == name else cupy.cuda.cublas.CUBLAS_OP_N
            for name in "ba"
        ]
        depth = len(a) if turned == "a" else a.shape[1] // groups
        sizes = (out.shape[1] // groups, len(out), depth)
        gemm = cupy.cuda.cublas.gemmEx if groups == 1 else cupy.cuda.cublas.gemmStridedBatchedEx
        rest = (*([] if groups == 1 else [groups]), compute, cupy.cuda.cublas.CUBLAS_GEMM_DEFAULT)
        alpha, beta = np.array(1, self.dtype), np.array(add, self.dtype)

        def run() -> None:
            handle = cupy.cuda.device.get_cublas_handle()  # each thread has its own
            factors = (alpha.ctypes.data, *operand(b), *operand(a))
            gemm(handle, *turns, *sizes, *factors, beta.ctypes.data, *operand(out), *rest)

        return run


def _raw(argument: Any) -> Any:
    """An argument as the kernels take it: a flag is an `int`, and a count an `int64`."""
    if argument is None:  # CuPy 13 would pass a wild pointer for it, not a null one
        return np.uintp(0)
    if isinstance(argument, Matrix):
        return argument.tensor
    if isinstance(argument, bool):
        return np.int32(argument)
    return np.int64(argument) if isinstance(argument, int) else argument
