"""Picks between compiled kernels and the reference on the CPU."""

import numpy as np

from will.backends.base import Backend
from will.backends.cores import usable_cores
from will.backends.options import DeviceOptions
from will.net import Net
from will.notices import Notices


def host_backend(
    options: DeviceOptions, net: Net, batch: int, notices: Notices, sharers: int = 1
) -> Backend:
    """`sharers` replicas or ranks divide this machine's cores between them."""
    threads = options.threads or max(1, usable_cores() // sharers)
    return Backend(np.float64 if options.real == "double" else np.float32, threads)
