"""The column-major matrix that every activation, gradient and parameter lives in."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from will.base.arrays import Array, device_of, to_device, to_host

MATRIX_DATA_OUTSIDE, MATRIX_DATA_INSIDE = 0, 1
CUDA_CPU, CUDA_GPU = 0, 1


class Matrix(NDArrayOperatorsMixin):
    """A column-major matrix on the CPU or a GPU, with one sample to a column.

    `Matrix(rows, columns)` and `Matrix(width, height, channels, samples)` start as zeros. `@` is
    the matrix product; the other operators and numpy's ufuncs work element by element.
    """

    tensor: Array
    """The same memory as a C-ordered array, columns first: (N, C, H, W) for (W, H, C, N)."""
    owns_data: bool

    def __init__(self, *dims: int, dtype: DTypeLike = np.float32, device: str = "cpu") -> None:
        if len(dims) < 2:
            raise TypeError(
                "Matrix takes (rows, columns) or (width, height, channels, samples); "
                "for values, use Matrix.from_array"
            )
        self.tensor = to_device(np.zeros(dims[::-1], dtype), device)
        self.owns_data = True

    @classmethod
    def from_array(cls, values: ArrayLike, dtype: DTypeLike | None = None) -> Matrix:
        """A copy of a (rows, columns) array. A flat array becomes one column."""
        array = np.asarray(values, dtype)
        if array.ndim not in (1, 2):
            raise ValueError(f"from_array takes (rows, columns), not {array.shape}; see sharing()")
        if dtype is None and array.dtype.kind != "f":
            array = array.astype(np.float32)
        return cls.owning(np.atleast_2d(array.T).copy())

    @classmethod
    def sharing(cls, tensor: Array) -> Matrix:
        """A matrix over the memory of a C-ordered array whose first axis counts the columns."""
        if tensor.ndim < 2 or not tensor.flags.c_contiguous:
            raise ValueError("only a C-ordered array with two or more axes can be shared")
        matrix = cls.__new__(cls)
        matrix.tensor, matrix.owns_data = tensor, False
        return matrix

    @classmethod
    def owning(cls, tensor: Array) -> Matrix:
        """Like `sharing`, for an array that nobody else holds."""
        matrix = cls.sharing(tensor if tensor.flags.c_contiguous else tensor.copy())
        matrix.owns_data = True
        return matrix

    @property
    def dims(self) -> tuple[int, ...]:
        """The tensor's extents, fastest first."""
        return self.tensor.shape[::-1]

    @property
    def rows(self) -> int:
        return math.prod(self.tensor.shape[1:])

    @property
    def columns(self) -> int:
        return self.tensor.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.dtype

    @property
    def device(self) -> str:
        return device_of(self.tensor)

    @property
    def array(self) -> Array:
        """The same memory as a (rows, columns) array on this matrix's device."""
        return self.tensor.reshape(self.columns, self.rows).T

    @property
    def T(self) -> Matrix:
        return Matrix.owning(self.array.copy())

    def reshape(self, *dims: int) -> Matrix:
        """The same memory with other extents, fastest first. One of them may be -1."""
        return Matrix.sharing(self.tensor.reshape(dims[::-1]))

    def share(self) -> Matrix:
        return Matrix.sharing(self.tensor)

    def clone(self, data: int = MATRIX_DATA_INSIDE, place: int | None = None) -> Matrix:
        """A copy. The arguments are the original's: MATRIX_DATA_OUTSIDE shares instead."""
        moved = self if place is None else self.to("cpu" if place == CUDA_CPU else "cuda")
        if moved is not self:
            return moved
        return self.share() if data == MATRIX_DATA_OUTSIDE else Matrix.owning(self.tensor.copy())

    def to(self, device: str) -> Matrix:
        """This matrix if it is on `device` already, else a copy there."""
        return self if device == self.device else Matrix.owning(to_device(self.tensor, device))

    def hadamard(self, other: Matrix) -> Matrix:
        if other.shape != self.shape:
            raise ValueError(f"the shapes {self.shape} and {other.shape} differ")
        return self * other

    def sum(self, axis: int | None = None) -> Any:
        """The total; with axis 0 a row of each column's sum; with axis 1 a column of each row's."""
        return self._reduce("sum", axis)

    def mean(self, axis: int | None = None) -> Any:
        return self._reduce("mean", axis)

    def max(self, axis: int | None = None) -> Any:
        return self._reduce("max", axis)

    def min(self, axis: int | None = None) -> Any:
        return self._reduce("min", axis)

    def _reduce(self, method: str, axis: int | None) -> Any:
        if axis is None:
            return float(getattr(self.tensor, method)())
        return Matrix.owning(getattr(self.array, method)(axis=axis, keepdims=True).T)

    def __getitem__(self, index: Any) -> Any:
        return self.array[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[index] = _plain(value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self.device != "cpu":
            raise TypeError("this Matrix is on a GPU; move it first, with to('cpu')")
        return np.array(self.array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.tensor.__dlpack_device__()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        targets = options.get("out")
        if targets:
            options["out"] = tuple(map(_plain, targets))
        result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        if targets:
            return targets[0] if len(targets) == 1 else targets
        return _as_matrix(result, () if ufunc is np.matmul else inputs)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, options: Any
    ) -> Any:
        result = function(*map(_plain, arguments), **{k: _plain(v) for k, v in options.items()})
        return _as_matrix(result, arguments)

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __repr__(self) -> str:
        dims = " x ".join(map(str, self.dims))
        return f"Matrix({dims}, {self.dtype}, {self.device})\n{to_host(self.array)}"

    def getRow(self) -> int:
        return self.rows

    def getCol(self) -> int:
        return self.columns

    def getDataValue(self, row: int, column: int) -> float:
        return float(self[row, column])


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return value.array if isinstance(value, Matrix) else value


def _as_matrix(result: Any, operands: Any) -> Any:
    """Wrap a 2-D result, with the extents of the first operand that has its shape."""
    if getattr(result, "ndim", 0) != 2:
        return result
    matrix = Matrix.owning(result.T)
    for operand in operands:
        if isinstance(operand, Matrix) and operand.shape == matrix.shape:
            matrix.tensor = matrix.tensor.reshape(operand.tensor.shape)
            break
    return matrix
