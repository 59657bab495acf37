"""Picks the device that a net runs on."""

from collections.abc import Sequence

import numpy as np

from will.backends.base import Backend
from will.backends.cuda.cards import (
    BrokenCudaError,
    Card,
    NoCardError,
    find_cards,
    ranked,
    visibility,
)
from will.backends.host import host_backend
from will.backends.options import DeviceOptions
from will.errors import InputError
from will.net import Net
from will.notices import Notices


def choose_backend(
    options: DeviceOptions,
    net: Net,
    batch: int,
    notices: Notices,
    place: int = 0,
    sharers: int = 1,
    ranking: Sequence[str] = (),
) -> Backend:
    """For the replica at `place` among the `sharers` on this machine, of all its processes.

    A card's load changes as soon as a replica takes it, so sharers must all be given the same
    result of `idlest_cards`. Without one they go by the cards' lasting facts alone.
    """
    if options.use_cuda:
        try:
            card = _card_for(options, notices, place, sharers, ranking)
            return _cuda_backend(card, options, notices)
        except NoCardError as error:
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


def idlest_cards(options: DeviceOptions) -> tuple[str, ...]:
    """The PCI addresses of this machine's cards, best first; none if no card is to be used."""
    try:
        return tuple(card.address for card in ranked(find_cards())) if options.use_cuda else ()
    except NoCardError:
        return ()


def usable_backends(notices: Notices) -> list[Backend]:
    """A float32 backend for each card that works. Its rules run unchecked, to be tested."""
    try:
        cards = find_cards()
    except NoCardError as error:
        notices.notice(f"no GPU is tested: {error}")
        return []
    backends = []
    for card in cards:
        try:
            backends.append(_cuda_backend(card, DeviceOptions(), notices, checks=False))
        except NoCardError as error:
            notices.warn(f"{card} is not tested: {error}")
    return backends


def _cuda_backend(
    card: Card, options: DeviceOptions, notices: Notices, checks: bool = True
) -> Backend:
    from will.backends.cuda.backend import CudaBackend

    dtype = np.float64 if options.real == "double" else np.float32
    return CudaBackend(card, dtype, notices, options.kernels != "reference", options.tf32, checks)


def _card_for(
    options: DeviceOptions, notices: Notices, place: int, sharers: int, ranking: Sequence[str]
) -> Card:
    cards = find_cards()
    present = ", ".join(map(str, cards)) + visibility()
    if options.mp_device:
        where, by_number = options.where("mp_device"), {card.number: card for card in cards}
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
        cards = [by_number[number] for number in options.mp_device]
    elif options.mp > len(cards):
        raise InputError(
            f"{options.where('mp')}mp = {options.mp} needs as many GPUs, and there is only "
            f"{present}; lower mp, or set use_cuda = 0"
        )
    elif sorted(ranking) == sorted(card.address for card in cards):
        cards.sort(key=lambda card: ranking.index(card.address))
    else:  # also where a scheduler shows each process other cards
        cards = ranked(cards, by_load=sharers == 1)
    if sharers > len(cards):
        notices.notice(
            f"this machine runs {sharers} replicas and this process has {len(cards)} GPU(s) to "
            "choose from, so replicas share a card unless a scheduler gave each its own"
        )
    return cards[place % len(cards)]
