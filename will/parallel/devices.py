"""Divides this machine's cores and GPUs among replicas."""

import copy

from will.backends.base import Backend
from will.backends.choice import choose_backend, idlest_gpus
from will.backends.options import DeviceOptions
from will.base.log import Notices
from will.base.processor import allowed_cpus, cores_of
from will.base.resources import Threads, default_threads
from will.data.wording import counted
from will.net import Net
from will.parallel.launcher import Seat, cpus_before_binding
from will.parallel.world import World


def samples_held(batch: int, options: DeviceOptions, backend: Backend, world: World) -> int:
    """How many samples of a training batch this process keeps in one device's memory."""
    gpus = options.mp if backend.device == "cuda" else 1
    return -(-batch // (world.size * gpus))


def run_threads(options: DeviceOptions, world: World) -> int:
    """The threads for a run's host work in this process, such as decoding images."""
    return options.threads or max(1, _process_threads(world.seat).number // world.seat.runs)


def explain_threads(options: DeviceOptions, backend: Backend, seat: Seat, notices: Notices) -> None:
    """Say why this process does not simply use every CPU of the machine."""
    own, offered = allowed_cpus(), cpus_before_binding()
    number, why = _process_threads(seat)
    if own < offered:
        mine, total = cores_of(own).physical, cores_of(offered).physical
        used = cores_of(own.union(*seat.rank_cpus)).physical
        bound = f"Open MPI has bound this rank to {mine} of the machine's {total} cores"
        remedy = "start the job with mpiexec --bind-to none"
        if (options.threads or 0) > len(own):
            notices.warn(f"{bound}, too few for threads = {options.threads}; {remedy}")
        elif used < total and not options.threads:
            notices.warn(f"{bound}, so the job leaves {total - used} of them idle; {remedy}")
        else:
            why = why or f"as {bound} (--bind-to none would let the ranks share them)"
    if why and not options.threads and backend.device == "cpu":
        notices.notice(f"using {counted(number, 'thread')}, {why}; set threads to change that")


def _process_threads(seat: Seat) -> Threads:
    return default_threads(seat.core_sharers, len(seat.rank_cpus) or 1)


def replica_backend(
    options: DeviceOptions, net: Net, batch: int, notices: Notices, world: World, replica: int = 0
) -> Backend:
    """The backend of one of this process's replicas. Replica 0 leads."""
    if world.seat.ranking is None and options.use_cuda and options.mp > 1:
        world.seat = world.seat._replace(ranking=idlest_gpus(options))
    seat, options = world.seat, copy.copy(options)
    options.threads = options.threads or max(1, run_threads(options, world) // options.mp)
    place, sharers = seat.place * options.mp + replica, seat.gpu_sharers * options.mp
    notices = world.of_own_devices(notices)
    return choose_backend(options, net, batch, notices, place, sharers, seat.ranking or ())


def side_by_side(world: World, count: int, options: DeviceOptions) -> list[World]:
    """A world for each of `count` separate runs in this process, with its share of the devices."""
    seat, worlds = world.seat, [World() for _ in range(count)]
    ranking = seat.ranking if seat.ranking is not None else idlest_gpus(options)
    for place, alone in enumerate(worlds, seat.place * count):
        alone.seat = seat._replace(
            gpu_sharers=seat.gpu_sharers * count, place=place, ranking=ranking, runs=count
        )
    return worlds
