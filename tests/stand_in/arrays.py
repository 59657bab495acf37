"""Arrays that behave as CuPy's do, over numpy's."""

import ctypes

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

METHODS = (
    *("all", "any", "argmax", "argmin", "argsort", "astype", "clip", "copy", "cumsum", "dot"),
    *("fill", "flatten", "max", "mean", "min", "prod", "ravel", "repeat", "reshape", "squeeze"),
    *("std", "sum", "swapaxes", "take", "transpose", "var", "view"),
)
# CuPy must learn the size of these functions' results, or their answer, from the GPU.
_WAITING = {"argwhere", "bincount", "flatnonzero", "histogram", "nonzero", "unique", "compress"}
_UPLOADING = {"array", "asarray"}


class ndarray(NDArrayOperatorsMixin):
    def __init__(self, values, machine, gpu=None):
        self._values, self._machine, self._gpu = values, machine, gpu or machine.current

    shape = property(lambda self: self._values.shape)
    strides = property(lambda self: self._values.strides)
    dtype = property(lambda self: self._values.dtype)
    size = property(lambda self: self._values.size)
    ndim = property(lambda self: self._values.ndim)
    nbytes = property(lambda self: self._values.nbytes)
    itemsize = property(lambda self: self._values.itemsize)
    flags = property(lambda self: self._values.flags)
    T = property(lambda self: self.transpose())
    data = property(lambda self: MemoryPointer(self))
    device = property(lambda self: self._machine.Device(self._gpu.ordinal))

    def get(self, stream=None, order="C", out=None):
        self._machine.count("downloads")
        self._machine.wait(self._gpu)
        if out is None:
            return self._values.copy(order)
        _require_alike(self, out)
        out[...] = self._values
        return out

    def set(self, arr, stream=None):
        _require_alike(self, arr)
        self._machine.upload(self._gpu, arr, self._values)
        self._values[...] = arr

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __bool__(self):
        return bool(self.get())

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[at] for at in range(len(self)))

    def __repr__(self):
        return f"<{self.dtype} {self.shape} on GPU {self._gpu.ordinal}>"

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, ndarray | np.ndarray | list) for part in parts):
            return _compute(self._machine, np.ndarray.__getitem__, (self, self._index(parts)))
        view = self._values[parts if any(p is ... for p in parts) else (*parts, ...)]
        return ndarray(view, self._machine, self._gpu)

    def __setitem__(self, index, value):
        if not isinstance(value, ndarray | np.ndarray) and not np.isscalar(value):
            raise TypeError(f"Unsupported type {type(value)}")
        parts = index if isinstance(index, tuple) else (index,)
        _compute(self._machine, np.ndarray.__setitem__, (self, self._index(parts), value))

    def _index(self, parts):
        if any(isinstance(part, list) for part in parts):
            raise TypeError("a list as an index is a hidden upload")
        if any(isinstance(part, ndarray) and part.dtype == bool for part in parts):
            self._machine.wait(self._gpu)
        return parts

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        operands = (*inputs, *options.get("out", ()))
        if method != "at" and not all(
            isinstance(each, ndarray | np.ndarray) or np.isscalar(each) for each in operands
        ):
            return NotImplemented
        if method == "__call__" and options.keys() - {"out", "dtype", "casting"}:
            raise TypeError(f"CuPy's ufuncs do not take all of {list(options)}")
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        self._machine.calls.add((name, None, ()))
        if method == "__call__":
            options["order"] = "C"  # whatever the order of the inputs
        result = _compute(self._machine, getattr(ufunc, method), inputs, options)
        return options["out"][0] if "out" in options else result

    def __array_function__(self, function, types, arguments, options):
        if not all(issubclass(each, ndarray | np.ndarray) for each in types):
            return NotImplemented
        name = ".".join([*function.__module__.split(".")[1:], function.__name__])
        self._machine.calls.add((name, len(arguments), tuple(options)))
        if name in _UPLOADING:
            return asarray(self._machine, *arguments, **options)
        if name in _WAITING or (name == "where" and len(arguments) == 1):
            self._machine.wait(self._gpu)
        if name == "where" and not isinstance(arguments[0], ndarray):
            raise TypeError("the condition of CuPy's where must be on the GPU")
        return _compute(self._machine, function, arguments, options)


def _method(name):
    def method(self, *arguments, **options):
        self._machine.calls.add((f"ndarray.{name}", 1 + len(arguments), tuple(options)))
        if name in ("reshape", "ravel", "squeeze", "swapaxes", "transpose", "view"):
            view = getattr(self._values, name)(*arguments, **options)
            if not view.size or np.may_share_memory(view, self._values):  # no work for the GPU
                return ndarray(view, self._machine, self._gpu)
        return _compute(self._machine, getattr(np.ndarray, name), (self, *arguments), options)

    return method


for _name in METHODS:
    setattr(ndarray, _name, _method(_name))


class MemoryPointer:
    def __init__(self, array):
        self._array = array
        self.ptr, self.device_id = array._values.ctypes.data, array._gpu.ordinal

    def copy_from_device(self, src, size):
        assert size <= min(self._array.nbytes, src._array.nbytes), "a copy runs off an array's end"
        assert self._array.flags.c_contiguous
        assert src._array.flags.c_contiguous
        self._array._machine.count("peer_copies", self.device_id != src.device_id)
        ctypes.memmove(self.ptr, src.ptr, size)

    def copy_from_device_async(self, src, size, stream=None):
        self.copy_from_device(src, size)


def asarray(machine, a, dtype=None):
    """Onto the current GPU, from the host or another GPU."""
    if isinstance(a, ndarray):
        if a._gpu is machine.current:
            return a.astype(dtype or a.dtype, copy=False)
        machine.count("peer_copies")
        return ndarray(machine.allocate(np.array(a._values, dtype)), machine)
    values = machine.allocate(np.array(a, dtype))
    machine.upload(machine.current, values, values)
    return ndarray(values, machine)


def on_current_gpu(machine, value):
    """The numpy arrays behind arguments, which must all be on the current GPU."""
    if isinstance(value, list | tuple):
        return type(value)(on_current_gpu(machine, each) for each in value)
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if not isinstance(value, ndarray):
        return value
    if value._gpu is not machine.current:
        raise ValueError(
            f"The device where the array resides ({value._gpu.ordinal}) is different from "
            f"the current device ({machine.current.ordinal})."
        )
    return value._values


def _compute(machine, function, arguments, options=None):
    options = {key: on_current_gpu(machine, value) for key, value in (options or {}).items()}
    with np.errstate(all="ignore"):
        result = function(*on_current_gpu(machine, arguments), **options)
    machine.issue(machine.current)
    return _wrap(machine, result)


def _wrap(machine, result):
    if isinstance(result, list | tuple):
        return type(result)(_wrap(machine, each) for each in result)
    if isinstance(result, np.ndarray | np.generic):  # even a total stays on the GPU
        return ndarray(np.asarray(result), machine)
    return result


def _require_alike(array, host):
    if not isinstance(host, np.ndarray):
        raise TypeError("Only numpy.ndarray can be copied to or from cupy.ndarray")
    if (array.dtype, array.shape) != (host.dtype, host.shape):
        raise TypeError(f"{host.dtype} {host.shape} does not match {array}")
    if not (array.flags.c_contiguous and host.flags.c_contiguous):
        raise RuntimeError("Cannot copy a non-contiguous array")
