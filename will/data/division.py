"""Divides the training data into what is learnt and what is scored, and keeps those apart."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.base.files import same_path
from will.base.log import Notices
from will.data import fingerprints
from will.data.cells import distinct
from will.data.context import Context
from will.data.dataset import Data, Dataset
from will.data.inference.samples import Samples
from will.data.seen import HELD_OUT, LEARNT, NEW, Seen
from will.data.splitting.copies import chance_among, fingerprints_of, joined
from will.data.splitting.lookalikes import originals
from will.data.splitting.roles import Roles
from will.data.splitting.sides import Pool
from will.data.wording import counted, listed, quoted

_MOST_STRAYS, _STRAY_SHARE = 2, 0.1
"""A class is a stray if it has so few samples, and at most this share of the usual class's."""


def hold_out_rows(context: Context, samples: Samples) -> None:
    """Fits a new table's columns again, without the rows that are for validation."""
    fraction = context.held_out_fraction(samples.roles.times is not None)
    if not (fraction and samples.new_rows) or samples.held_out is not None:
        return
    strata = _strata(samples)
    roles = _with_all_inputs(samples, samples.inputs)
    pool = Pool(samples.table.name, roles, strata, strata, strata, _originals(samples, strata))
    samples.held_out = pool.held_out(context, fraction)
    samples.fit_rows(np.flatnonzero(~samples.held_out), samples.y, context)
    samples.encode_rows(context)


def divided(context: Context, samples: Samples, whole: Dataset, fraction: float, new: bool) -> Data:
    """Splits `whole`, and records its samples in the schema. `new` weights have seen none."""
    options, seen = context.options, whole.schema.seen
    pool = _pool(context, samples, whole, splits=bool(fraction) or options.folds > 1)
    if seen is None and not new:
        pool, seen = _presumed(context, pool)
        fraction = fraction if pool.roles.times is not None else context.held_out_fraction(False)
    held = pool.held_out(context, fraction) if samples.held_out is None else samples.held_out
    sides = drawn = pool.sides(context, held)
    if seen is not None:
        sides = pool.overruled(drawn, seen, options.folds)
    sides = np.where(_are_strays(whole, pool, context.notices), LEARNT, sides)
    record = pool.recorded(sides, seen or Seen())
    whole = replace(whole, schema=replace(whole.schema, seen=record))
    held, in_folds = sides == HELD_OUT, sides >= 0
    train, validation = whole, None
    if held.any():
        train = whole.subset(np.flatnonzero(~held))
        validation = replace(
            whole.subset(np.flatnonzero(held)), parts=pool.parts(held, context.seed)
        )
    elif in_folds.any() and pool.roles.times is None:
        validation = whole if in_folds.all() else whole.subset(np.flatnonzero(in_folds))
        validation = replace(validation, folds=sides[in_folds], parts=sides[in_folds])
    if validation is None and (drawn != LEARNT).any():
        context.notices.warn(
            f"{whole.name}: the weights have learnt the samples that would be for validation, so "
            "there are no validation scores; for those, train new weights or set "
            "validation_data_file"
        )
    elif held.any():
        _say_held_out(context, pool, int(held.sum()))
    return Data(
        whole.schema,
        train,
        validation,
        folds=sides[~held] if options.folds > 1 else None,
        copies=int((pool.first_copies != np.arange(len(pool))).sum()),
        is_split=bool(held.any()),
        is_time_series=bool(held.any()) and pool.roles.times is not None,
        repeated_id=pool.roles.repeated_id,
    )


def without_seen(dataset: Dataset, context: Context) -> Dataset:
    """Leaves out the copies of training samples, unless it is plainly the training data itself."""
    if (seen := dataset.schema.seen) is None:
        return dataset
    rows = [
        k for k, v in dataset.schema.inputs.items() if v.row and dataset.fingerprints is not None
    ]
    whole = [x for name, x in dataset.inputs.items() if name not in rows]
    is_new = seen.sides(_together(dataset.fingerprints if rows else None, whole)) == NEW
    if not seen.has_copies(count := int((~is_new).sum()), len(dataset)):
        return dataset
    notices, is_named_so = context.notices, same_path(dataset.name, context.options.train_data_file)
    if not is_new.any():
        (notices.notice if is_named_so else notices.warn)(
            f"{dataset.name}: training saw all of it, so its scores say nothing of new data"
        )
        return dataset
    notices.warn(
        f"{dataset.name}: its scores leave out {counted(count, 'sample')} that training saw too"
    )
    reading = dataset.reading and replace(
        dataset.reading, left_out=dataset.reading.left_out | {"seen in training": count}
    )
    return replace(dataset.subset(np.flatnonzero(is_new)), reading=reading)


def _pool(context: Context, samples: Samples, whole: Dataset, splits: bool) -> Pool:
    labels, values, none = whole.labels, whole.targets, np.zeros(len(whole), int)
    if labels is not None or values is None or whole.autoencodes:
        targets = none if labels is None else labels
    else:
        targets = fingerprints_of(values)
    classes = none if labels is None else labels
    strata = _strata(samples) if context.ports.input.embedding else classes
    is_single = values is not None and values.size == len(values)
    amounts = np.asarray(values).reshape(-1) if is_single else none
    ranks = amounts.astype(float) if labels is None else labels
    roles = _with_all_inputs(samples, whole.inputs)
    alike = _originals(samples, classes) if splits else None
    return Pool(whole.name, roles, fingerprints.mixed(targets), strata, ranks, alike)


def _with_all_inputs(samples: Samples, inputs: Mapping[str, Array]) -> Roles:
    roles = samples.roles
    whole = {name: x for name, x in inputs.items() if not samples.features[name].row}
    chances = [0.0 if name in samples.files else chance_among(x) for name, x in whole.items()]
    chance = math.prod(chances, start=1.0 if roles.fingerprints is None else roles.chance)
    return replace(roles, fingerprints=_together(roles.fingerprints, whole.values()), chance=chance)


def _together(of_cells: Array | None, whole: Iterable[Array]) -> Array:
    """The fingerprints of samples that have these cells, and these inputs that are no rows."""
    first, *others = [*([] if of_cells is None else [of_cells]), *map(fingerprints_of, whole)]
    return fingerprints.mixed(first, *others) if others else first


def _originals(samples: Samples, labels: Array) -> Array | None:
    found = [
        originals(samples.inputs[name], labels, not samples.features[name].image)
        for name in samples.files
    ]
    return joined(*found) if found else None


def _strata(samples: Samples) -> Array:
    """The strata for a split of a table whose classes are not known yet."""
    labels = next(iter(samples.labels.values()), None)
    if labels and not labels.mask and (labels.tags or labels.are_single):
        values, codes = distinct(
            fingerprints.of_rows(labels.y) if labels.tags else labels.y.reshape(-1)
        )
        if len(values) <= max(min(20, len(codes) // 2), len(codes) // 10):
            return codes
    return np.zeros(len(samples.table), int)


def _presumed(context: Context, pool: Pool) -> tuple[Pool, Seen]:
    """The record of weights of formats 1 and 2, which store none: their split, drawn again."""
    options = context.options
    if not options.splitting_time:
        pool = replace(pool, roles=replace(pool.roles, times=None))
    then = replace(pool, heeds_copies=False)
    fraction = 0 if options.validation_data_file else options.held_out_fraction
    return pool, pool.recorded(then.sides(context, then.held_out(context, fraction)), Seen())


def stray_classes(sizes: Array) -> Array:
    """Which classes are probably mistyped, given the number of samples in each."""
    usual = np.median(sizes.repeat(sizes))
    is_stray = (sizes > 0) & (sizes <= min(_MOST_STRAYS, _STRAY_SHARE * usual))
    return is_stray & (np.count_nonzero(sizes[~is_stray]) > 1)


def _are_strays(whole: Dataset, pool: Pool, notices: Notices) -> Array:
    """The samples of classes too small to be both learnt and scored. They are only learnt."""
    labels, classes = whole.labels, whole.schema.output.classes
    if labels is None or not classes:
        return np.zeros(len(whole), bool)
    sizes = np.bincount(labels[pool.first_copies == np.arange(len(pool))], minlength=len(classes))
    if not (is_stray := stray_classes(sizes)).any():
        return np.zeros(len(whole), bool)
    firsts = (int(np.argmax(labels == at)) for at in np.flatnonzero(is_stray))
    names = (f"{quoted(classes[labels[at]])} (sample {whole.sample_name(at)})" for at in firsts)
    notices.warn(
        f"{whole.name}: hardly any sample has the label {listed(names)}, so no validation score "
        "counts it; correct it if it is a mistake"
    )
    return is_stray[labels]


def _say_held_out(context: Context, pool: Pool, count: int) -> None:
    options, roles, start = context.options, pool.roles, f"{pool.name}: validating on {count:,}"
    if roles.times is not None:
        guess = (
            "" if options.splitting_time else "; if it is no time series, set split_by_time = none"
        )
        context.notices.notice(f"{start} latest rows, by {roles.column}{guess}")
    elif roles.groups is not None:
        context.notices.notice(f"{start} rows of whole groups, by {roles.column}")
    elif not options.held_out_fraction:
        aim = "choose the best epoch by" if context.chooses else "calibrate the quantiles"
        context.notices.notice(f"{start} of its samples, to {aim}; validation_split sets the share")
