"""Picks between compiled kernels and the reference on the CPU."""

import numpy as np

from will.backends.base import Backend
from will.backends.options import DeviceOptions
from will.base.log import Notices
from will.base.resources import usable_cores
from will.net import Net

_TINY_STEP = 4_000_000  # FLOPs of a forward pass over one batch


def host_backend(
    options: DeviceOptions, net: Net, batch: int, notices: Notices, sharers: int = 1
) -> Backend:
    """A backend on the CPU, whose cores `sharers` replicas or ranks divide between them."""
    threads = options.threads or max(1, usable_cores() // sharers)
    dtype = np.float64 if options.real == "double" else np.float32
    if options.kernels == "reference":
        return Backend(dtype, threads)
    if options.kernels == "auto" and net.flops * batch < _TINY_STEP:
        return Backend(dtype, threads, why="the net is too small to gain by compiling")
    if dtype is np.float64:
        notices.notice("real = double runs on the reference, since compiled kernels are float32")
        return Backend(dtype, threads, why="real = double")
    try:
        from will.backends.cpu.backend import CompiledBackend

        return CompiledBackend(threads, notices)
    except (ImportError, OSError) as error:
        notices.warn(f"kernels cannot be compiled here ({error}); running on the slower reference")
        return Backend(dtype, threads, why="kernels cannot be compiled here")
