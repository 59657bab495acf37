"""A strict stand-in for CuPy and NVML, so that the CUDA path runs without a GPU.

    with stand_in.installed(GPUs=2) as machine:
        will("-c", "net.ini", "--train")
    machine.counts["downloads"]

For a real process, such as an MPI rank: `python tests/stand_in GPUS ARGUMENTS...` is `will`.

It refuses more than CuPy does: any mixing with numpy arrays, and any work on a GPU that is not
the thread's current one. Kernels run from their very source, built for the host.
"""

import os
import sys
from contextlib import contextmanager
from unittest import mock

from stand_in.machine import FakeGpu, Machine
from stand_in.modules import cupy_modules, nvml_module

__all__ = ["FakeGpu", "Machine", "installed"]


@contextmanager
def installed(gpus=1, nvml=True, environment=None):
    """`gpus` is a count, or FakeGpus in CUDA's order."""
    if isinstance(gpus, int):
        gpus = [FakeGpu(number) for number in range(gpus)]
    machine = Machine(gpus)
    modules = cupy_modules(machine) | {"pynvml": nvml_module(machine) if nvml else None}
    before = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        with mock.patch.dict(os.environ):
            for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
                os.environ.pop(name, None)
            os.environ.update(environment or {})
            yield machine
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(before)
