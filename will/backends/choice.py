"""Picks the device that a net runs on."""

from collections.abc import Sequence

import numpy as np

from will.backends.base import Backend
from will.backends.cuda.gpus import (
    BrokenCudaError,
    Gpu,
    NoGpuError,
    find_gpus,
    ranked,
    visibility,
)
from will.backends.host import host_backend
from will.backends.options import DeviceOptions
from will.base.log import Notices
from will.errors import InputError
from will.net import Net


def choose_backend(
    options: DeviceOptions,
    net: Net,
    batch: int,
    notices: Notices,
    place: int = 0,
    sharers: int = 1,
    ranking: Sequence[str] = (),
) -> Backend:
    """The backend for replica number `place` of the `sharers` on this machine.

    A GPU's load changes as soon as a replica takes it, so sharers must all be given the same
    result of `idlest_gpus`. Without one they go by the GPUs' lasting facts alone.
    """
    if options.use_cuda:
        try:
            gpu = _gpu_for(options, notices, place, sharers, ranking)
            return _cuda_backend(gpu, options, notices)
        except NoGpuError as error:
            where = options.where("use_cuda") or options.where("mp_device")
            if options.use_cuda == "require":
                raise InputError(
                    f"{where}use_cuda = require, but {error}; or set use_cuda = 0"
                ) from error
            if isinstance(error, BrokenCudaError):
                notices.warn(f"{where}running on the CPU: {error}; or set use_cuda = 0")
            elif where:
                notices.notice(f"{where}running on the CPU, although use_cuda is on: {error}")
    return host_backend(options, net, batch, notices, sharers)


def idlest_gpus(options: DeviceOptions) -> tuple[str, ...]:
    """The PCI addresses of this machine's GPUs, best first; none if no GPU is to be used."""
    try:
        return tuple(gpu.address for gpu in ranked(find_gpus())) if options.use_cuda else ()
    except NoGpuError:
        return ()


def usable_backends(notices: Notices) -> list[Backend]:
    """A float32 backend for each GPU that works. Its rules run unchecked, to be tested."""
    try:
        gpus = find_gpus()
    except NoGpuError as error:
        notices.notice(f"no GPU is tested: {error}")
        return []
    backends = []
    for gpu in gpus:
        try:
            backends.append(_cuda_backend(gpu, DeviceOptions(), notices, checks=False))
        except NoGpuError as error:
            notices.warn(f"{gpu} is not tested: {error}")
    return backends


def _cuda_backend(
    gpu: Gpu, options: DeviceOptions, notices: Notices, checks: bool = True
) -> Backend:
    from will.backends.cuda.backend import CudaBackend

    dtype = np.float64 if options.real == "double" else np.float32
    return CudaBackend(gpu, dtype, notices, options.kernels != "reference", options.tf32, checks)


def _gpu_for(
    options: DeviceOptions, notices: Notices, place: int, sharers: int, ranking: Sequence[str]
) -> Gpu:
    gpus = find_gpus()
    present = ", ".join(map(str, gpus)) + visibility()
    if options.mp_device:
        where, by_number = options.where("mp_device"), {gpu.number: gpu for gpu in gpus}
        for number in options.mp_device:
            if number not in by_number:
                raise InputError(
                    f"{where}mp_device names GPU {number}, which this process cannot see; "
                    f"choose among {present}"
                )
        if len(set(options.mp_device)) < max(len(options.mp_device), options.mp):
            raise InputError(
                f"{where}mp_device must name a different GPU for each replica (mp = {options.mp}); "
                f"choose among {present}"
            )
        gpus = [by_number[number] for number in options.mp_device]
    elif options.mp > len(gpus):
        raise InputError(
            f"{options.where('mp')}mp = {options.mp} needs as many GPUs, and there is only "
            f"{present}; lower mp, or set use_cuda = 0"
        )
    elif sorted(ranking) == sorted(gpu.address for gpu in gpus):
        gpus.sort(key=lambda gpu: ranking.index(gpu.address))
    else:  # also where a scheduler shows each process other GPUs
        gpus = ranked(gpus, by_load=sharers == 1)
    if sharers > len(gpus):
        notices.notice(
            f"this machine runs {sharers} replicas and this process has {len(gpus)} GPU(s) to "
            "choose from, so replicas share a GPU unless a scheduler gave each its own"
        )
    return gpus[place % len(gpus)]
