"""Draws validation samples and folds by the seed. Resuming formats 1 and 2 depends on the draws."""

import heapq

import numpy as np

from will.base.arrays import Array

_SPLIT_STREAM, _FOLD_STREAM = 0x5B117, 0xF01D


def held_out_in_strata(strata: Array, fraction: float, seed: int) -> Array:
    """Which samples a stratified split holds out. Each stratum keeps at least one."""
    sizes = np.bincount(strata)
    exact = sizes * fraction
    quotas, room = exact.astype(int), np.maximum(sizes - 1, 0)
    neediest = np.argsort(quotas - exact, kind="stable")
    quotas[neediest[(quotas < room)[neediest]][: round(exact.sum()) - quotas.sum()]] += 1
    order = np.random.default_rng([seed, _SPLIT_STREAM]).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    ranks = np.arange(len(strata)) - np.repeat(sizes.cumsum() - sizes, sizes)
    held = np.zeros(len(strata), bool)
    held[order] = ranks < np.repeat(quotas, sizes)
    return held


def held_out_groups(sizes: Array, fraction: float, seed: int) -> Array:
    """Which of the groups with these sizes are held out: at least one, but never all."""
    held, room = np.zeros(len(sizes), bool), fraction * sizes.sum()
    for group in np.random.default_rng([seed, _SPLIT_STREAM]).permutation(len(sizes)).tolist():
        if sizes[group] < 2 * room:
            held[group], room = True, room - sizes[group]
    held[sizes.argmin()] |= not held.any()
    held[sizes.argmax()] &= not held.all()
    return held


def latest(times: Array, fraction: float) -> Array:
    """Which rows are the latest `fraction`. Rows of one time stay together."""
    distinct, sizes = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(sizes) < 2:
        return np.zeros(len(times), bool)
    from_here_on = sizes[::-1].cumsum()[::-1]
    return times >= distinct[1 + np.abs(from_here_on[1:] - fraction * len(times)).argmin()]


def folds_in_turn(targets: Array, are_classes: bool, folds: int, seed: int) -> Array:
    """Assigns stratified folds: each gets a like share of each class, or of the range."""
    random = np.random.default_rng([seed, _FOLD_STREAM])
    order = random.permutation(len(targets))
    order = order[np.argsort(targets[order], kind="stable")]
    turns = np.tile(np.arange(folds), (-(-len(targets) // folds), 1))
    if not are_classes:  # or one fold would get the lowest target of every round
        turns = random.permuted(turns, axis=1)
    assigned = np.empty(len(targets), np.int16)
    assigned[order] = turns.reshape(-1)[: len(targets)]
    return assigned


def folds_of_groups(sizes: Array, folds: int, seed: int) -> Array:
    """Assigns groups to folds: the largest first, each to the fold that is smallest so far."""
    order = np.random.default_rng([seed, _FOLD_STREAM]).permutation(len(sizes))
    filled, assigned = [(0, fold) for fold in range(folds)], np.empty(len(sizes), np.int16)
    for group in order[np.argsort(-sizes[order], kind="stable")].tolist():
        size, assigned[group] = filled[0]
        heapq.heapreplace(filled, (size + int(sizes[group]), filled[0][1]))
    return assigned
