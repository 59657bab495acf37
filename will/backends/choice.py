"""Picks the device that a net runs on."""

from will.backends.base import Backend
from will.backends.host import host_backend
from will.backends.options import DeviceOptions
from will.errors import InputError
from will.net import Net
from will.notices import Notices


def choose_backend(
    options: DeviceOptions, net: Net, batch: int, notices: Notices, place: int = 0, sharers: int = 1
) -> Backend:
    """For the replica at `place` among the `sharers` on this machine, of all its processes."""
    where, why = options.where("use_cuda"), "this version of will has no GPU backend"
    if options.use_cuda == "require":
        raise InputError(f"{where}use_cuda = require, but {why}; set use_cuda = 0")
    if options.use_cuda and where:
        notices.notice(f"{where}use_cuda is set, but {why}; running on the CPU")
    return host_backend(options, net, batch, notices, sharers)
