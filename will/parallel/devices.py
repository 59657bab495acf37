"""Divides this machine's cores and GPUs among replicas."""

import copy

from will.backends.base import Backend
from will.backends.choice import choose_backend, idlest_gpus
from will.backends.options import DeviceOptions
from will.base.log import Notices
from will.base.resources import usable_cores
from will.net import Net
from will.parallel.launcher import Seat
from will.parallel.world import World


def samples_held(batch: int, options: DeviceOptions, backend: Backend, world: World) -> int:
    """How many samples of a training batch this process keeps in one device's memory."""
    gpus = options.mp if backend.device == "cuda" else 1
    return -(-batch // (world.size * gpus))


def replica_backend(
    options: DeviceOptions, net: Net, batch: int, notices: Notices, world: World, replica: int = 0
) -> Backend:
    """The backend of one of this process's replicas. Replica 0 leads."""
    if world.seat.ranking is None and options.use_cuda and options.mp > 1:
        world.seat = world.seat._replace(ranking=idlest_gpus(options))
    seat, options = world.seat, copy.copy(options)
    options.threads = options.threads or max(1, usable_cores() // (seat.core_sharers * options.mp))
    place, sharers = seat.place * options.mp + replica, seat.gpu_sharers * options.mp
    notices = world.of_own_devices(notices)
    return choose_backend(options, net, batch, notices, place, sharers, seat.ranking or ())


def side_by_side(world: World, count: int, options: DeviceOptions) -> list[World]:
    """A world for each of `count` separate runs in this process, with its share of the devices."""
    seat, worlds = world.seat, [World() for _ in range(count)]
    ranking = seat.ranking if seat.ranking is not None else idlest_gpus(options)
    for place, alone in enumerate(worlds, seat.place * count):
        alone.seat = Seat(seat.core_sharers * count, seat.gpu_sharers * count, place, ranking)
    return worlds
