"""cuBLAS's products, on raw addresses and column-major, with its checks of the arguments."""

import numpy as np

from stand_in.machine import memory_at

RUNTIME_TYPES = {"CUDA_R_32F": 0, "CUDA_R_64F": 1}
_CONSTANTS = {
    "CUBLAS_OP_N": 0,
    "CUBLAS_OP_T": 1,
    "CUBLAS_GEMM_DEFAULT": -1,
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_64F": 70,
    "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
}
_TYPES = {(0, 68): np.float32, (0, 77): np.float32, (1, 70): np.float64}


def cublas_members(machine):
    # fmt: off
    def gemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B,
                             Btype, ldb, strideB, beta, C, Ctype, ldc, strideC, batchCount,
                             computeType, algo):
        # fmt: on
        assert handle == 1000 + machine.current.ordinal, "the handle is another GPU's"
        assert Atype == Btype == Ctype
        dtype = np.dtype(_TYPES[Atype, computeType])
        alpha, beta = (_matrix(each, 1, 1, 1, dtype).item() for each in (alpha, beta))
        for at in range(batchCount):
            a = _operand(A + at * strideA * dtype.itemsize, m, k, lda, transa, dtype)
            b = _operand(B + at * strideB * dtype.itemsize, k, n, ldb, transb, dtype)
            c = _matrix(C + at * strideC * dtype.itemsize, m, n, ldc, dtype)
            assert not (np.may_share_memory(a, c) or np.may_share_memory(b, c))
            if computeType == _CONSTANTS["CUBLAS_COMPUTE_32F_FAST_TF32"]:
                a, b = _tf32(a), _tf32(b)
            c[...] = alpha * (a @ b) + (beta * c if beta else 0)
        machine.compute_types.add(computeType)
        machine.count("products")
        machine.issue(machine.current)

    # fmt: off
    def gemmEx(handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C,
               Ctype, ldc, computeType, algo):
        gemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype,
                             ldb, 0, beta, C, Ctype, ldc, 0, 1, computeType, algo)
    # fmt: on

    return _CONSTANTS | {"gemmEx": gemmEx, "gemmStridedBatchedEx": gemmStridedBatchedEx}


def _operand(address, rows, columns, lead, transposed, dtype):
    if transposed:
        return _matrix(address, columns, rows, lead, dtype).T
    return _matrix(address, rows, columns, lead, dtype)


def _matrix(address, rows, columns, lead, dtype):
    assert lead >= rows > 0, "CUBLAS_STATUS_INVALID_VALUE"
    memory = memory_at(address, ((columns - 1) * lead + rows) * dtype.itemsize)
    strides = (dtype.itemsize, lead * dtype.itemsize)
    return np.ndarray((rows, columns), dtype, memory, strides=strides)


def _tf32(values):
    return ((values.copy().view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
