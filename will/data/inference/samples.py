"""A table's usable rows, with each input's columns encoded. They are not yet shaped for the net."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from will.base.arrays import Array
from will.base.resources import return_free_memory
from will.data import fingerprints
from will.data.context import Context
from will.data.features.array import Values
from will.data.features.audio import Audio
from will.data.features.base import Feature, SampleFeature, Source
from will.data.features.classes import Labels
from will.data.features.image import Image
from will.data.features.tokens import Tokens
from will.data.inference.assignment import Assignment, assign, wants_sound
from will.data.inference.columns import fit_row, wanted_types
from will.data.inference.files import files_in, medium_in, readable_rows
from will.data.inference.gaps import any_of, rows_to_keep
from will.data.inference.labels import labels_of, one_row_each, read_targets
from will.data.inference.roles import read_roles
from will.data.inference.suspicion import warn_of_other_scales
from will.data.media.images.fit import ImageFit
from will.data.media.kinds import IMAGES, RECORDINGS, Medium
from will.data.ports import InputPort
from will.data.schema import Input, Schema
from will.data.splitting.copies import chance_of_equality, judged_rows
from will.data.splitting.roles import Roles
from will.data.storage import select
from will.data.table import ArrayColumn, Column, Table
from will.data.windows import Windows
from will.data.wording import counted, listed, quoted
from will.errors import InputError


@dataclass
class Samples:
    table: Table
    """The table of just these rows."""
    assignment: Assignment
    part: str
    features: dict[str, Input] = field(default_factory=dict)
    """The features that encoded each input: as stored, or else as fitted on this table."""
    inputs: dict[str, Array] = field(default_factory=dict)
    windows: dict[str, Windows] = field(default_factory=dict)
    tilings: Array | None = None
    labels: dict[str, Labels] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each column that is left out."""
    roles: Roles = field(default_factory=Roles)
    new_rows: list[str] = field(default_factory=list)
    """The inputs whose columns have just been fitted."""
    held_out: Array | None = None
    """The validation samples, on which those columns were not fitted."""

    def columns(self, port: str) -> list[Column]:
        """An input's columns, except those that are left out."""
        own = (self.table.every[at] for at in self.assignment.inputs[port])
        return [each for each in own if each.name not in self.left_out]

    @property
    def files(self) -> list[str]:
        """The inputs whose samples are files of their own."""
        return [
            k
            for k, v in self.features.items()
            if any(isinstance(f, Image | Audio) for f in v.features)
        ]

    @property
    def y(self) -> Array | None:
        """The first output's targets."""
        return next((each.y for each in self.labels.values()), None)

    def fit_rows(self, rows: Array, y: Array | None, context: Context) -> None:
        self.left_out = dict(self.assignment.left_out)
        for name in self.new_rows:
            row, left_out = fit_row(
                self.table, self.columns(name), rows, y, context.ports.inputs[name], context
            )
            self.features[name], self.left_out = Input(row.features), self.left_out | left_out

    def encode_rows(self, context: Context, for_now: bool = False) -> dict[str, list[Array]]:
        """Returns for each input the rows that lack each column's value.

        A row's fingerprint is that of the cells that the net gets, however they are spelt and in
        whatever order. Columns that are fitted only `for_now` need give no more than those.
        """
        total, judged = np.zeros(len(self.table), np.uint64), judged_rows(len(self.table))
        shown, missing = [], {}

        def add_fingerprints(feature: Feature, column: Column) -> None:
            if self.part != "predict":
                own, values = feature.fingerprints(column)
                total[:] += fingerprints.mixed(own, fingerprints.of_texts([feature.column]))
                shown.append(values[judged])

        for name, each in self.features.items():
            if each.row or not each.features:
                self.inputs.pop(name, None)
            if each.row and for_now and each.row.is_embedded and name in self.new_rows:
                for pair in zip(each.row.features, self.columns(name), strict=True):
                    add_fingerprints(*pair)
            elif each.row:
                self.inputs[name], missing[name] = each.row.encode(
                    self.columns(name), context.notices, add_fingerprints
                )
        if shown:
            chance = chance_of_equality(shown)
            self.roles = replace(self.roles, fingerprints=fingerprints.mixed(total), chance=chance)
        return missing

    def forget_cells(self) -> None:
        """Frees the cells once they are encoded. They take as much memory as their file."""
        self.table = replace(self.table, columns=[], labels=(), dialect=None, lines=None)
        self.labels = {name: replace(each, place=str) for name, each in self.labels.items()}
        return_free_memory()

    def keep(self, is_kept: Array, reason: str) -> None:
        if not is_kept.all():
            rows = np.flatnonzero(is_kept)
            self.table, self.roles = self.table.subset(rows, reason), self.roles.subset(rows)
            self.inputs = {name: select(x, rows) for name, x in self.inputs.items()}
            self.windows = {name: each.subset(rows) for name, each in self.windows.items()}
            self.tilings = None if self.tilings is None else self.tilings[rows]
            self.labels = {
                name: each.subset(rows, self.table.place) for name, each in self.labels.items()
            }


def samples_of(table: Table, schema: Schema, context: Context, part: str) -> Samples:
    """Reads a table by the schema, and infers what that lacks. A chunk may give no samples."""
    assignment = assign(table, schema, context, part)
    table = _merged(table, assignment, schema, context)
    samples = Samples(table, assignment, part, left_out=dict(assignment.left_out))
    ports = context.ports
    features = {k: _sample_feature(samples, v, schema, context) for k, v in ports.inputs.items()}
    whole = {name: feature for name, feature in features.items() if feature}
    of_rows = [name for name in features if name not in whole]
    needed = _read_labels(samples, bool(of_rows), schema, context)
    labelled = np.flatnonzero(~any_of(needed, len(table)))
    if not len(labelled):
        rows_to_keep(table, [], needed, context)
        empty = listed(quoted(column.name) for column, _ in needed)
        raise InputError(f"{table.name}: there are no samples, since no row has a value of {empty}")
    if part == "train":
        targets = {at for places in assignment.targets.values() for at in places}
        others = [each for at, each in enumerate(table.every) if at not in targets]
        samples.roles = read_roles(table, others, context)
    fillable = _encode_rows(samples, of_rows, labelled, schema, context)
    is_kept = rows_to_keep(
        table, fillable, needed + _absent_files(samples, whole, context), context
    )
    if table.labels or not of_rows:
        samples.keep(~any_of(needed, len(table)), "without a label")
        is_kept = is_kept[labelled]
    samples.keep(is_kept, "with missing values")
    for name, feature in whole.items():
        if len(samples.table):
            _encode_samples(samples, feature, ports.inputs[name], not schema.outputs, context)
    for name, labels in samples.labels.items() if len(samples.table) else ():
        stored = schema.outputs.get(name)
        samples.labels[name] = labels_of(labels.filled(), ports.outputs[name], stored, context)
    if of_rows:
        _say_dialect(table, schema, context)
    return samples


def all_dropped(name: str) -> InputError:
    return InputError(f"{name}: there are no samples, since every row lacks a value")


def blank_input(port: InputPort, context: Context) -> Input:
    """An input as the config has it, before any data is seen."""
    preparer = context.preparer.of_input(port.name)
    crop = preparer.image_crop if preparer.image_fit == "crop" else 1.0
    return Input(
        (Values("", Image("", ImageFit(preparer.image_fit, preparer.image_filter, crop))),)
    )


def _merged(table: Table, assignment: Assignment, schema: Schema, context: Context) -> Table:
    """The table with one row for each sample, where several rows may give it labels."""
    inputs = [table.every[at] for places in assignment.inputs.values() for at in places]
    targets = [(name, at) for name, places in assignment.targets.items() for at in places]
    keys = table.keys
    if (
        keys is None
        and len(inputs) == len(targets) == 1
        and table.dialect
        and medium_in(inputs[0], table)
    ):
        keys = inputs[0].texts(with_gaps=True)[1]
    if keys is None or not targets:
        return table
    name, at = targets[0]
    return one_row_each(
        table, keys, at, context.ports.outputs[name], schema.outputs.get(name), context
    )


def _read_labels(
    samples: Samples, has_rows: bool, schema: Schema, context: Context
) -> list[tuple[Column, Array]]:
    """Returns the gaps that leave a row with no target at all."""
    gaps: list[tuple[Column, Array]] = []
    table, unlabelled = samples.table, np.ones(len(samples.table), bool)
    for name, places in samples.assignment.targets.items():
        columns, port = [table.every[at] for at in places], context.ports.outputs[name]
        y, missing, unit = read_targets(columns, table, port, schema.outputs.get(name), context)
        own = list(zip(columns, missing, strict=True))
        gaps, unlabelled = gaps + own, unlabelled & (lacking := any_of(own, len(table)))
        in_table = has_rows and len(table.reading.files) == 1
        names = tuple(each.name for each in columns)
        has_names = table.has_names or not table.all_are_targets
        is_named = has_names and y.size == len(y) * len(names)
        samples.labels[name] = Labels(
            y,
            table.label_file,
            table.place,
            names if is_named and (in_table or not names[0].startswith("column ")) else (),
            lacking,
            class_names=table.class_names,
            match_case=context.options.match_case,
            are_all=in_table or (columns[0].declared == "category" and not table.dialect),
            are_amounts=unit is not None or all(each.declared == "number" for each in columns),
            unit=unit or "",
        )
    keeps_some = context.options.missing_values != "drop"
    return [(column, missing & unlabelled if keeps_some else missing) for column, missing in gaps]


def _encode_rows(
    samples: Samples, inputs: list[str], learnt: Array, schema: Schema, context: Context
) -> list[tuple[Column, Array]]:
    """Returns the gaps that had to be filled. For a `column_embedding` they are information."""
    for name in inputs:
        if (stored := schema.inputs.get(name)) and stored.row:
            samples.features[name] = stored
            warn_of_other_scales(samples.table.name, stored, samples.columns(name), context.notices)
        else:
            samples.new_rows.append(name)
    samples.fit_rows(learnt, samples.y, context)
    gaps: list[tuple[Column, Array]] = []
    holds_out = context.held_out_fraction(samples.roles.times is not None)
    for_now = bool(
        holds_out and samples.part == "train" and context.options.missing_values != "drop"
    )
    for name, missing in samples.encode_rows(context, for_now).items():
        row = samples.features[name].row
        if row and (not row.is_embedded or context.options.missing_values == "drop"):
            gaps += zip(samples.columns(name), missing, strict=True)
    return gaps


def _absent_files(
    samples: Samples, features: dict[str, SampleFeature], context: Context
) -> list[tuple[Column, Array]]:
    """The rows that name no file, and cannot do without one."""
    gaps = []
    for name in (name for name, each in features.items() if isinstance(each, Image | Audio)):
        (column,) = samples.columns(name)
        if isinstance(column, ArrayColumn) or not (absent := column.texts()[1] < 0).any():
            continue
        if len(context.ports.inputs) == 1 or context.options.missing_values == "drop":
            gaps.append((column, absent))
        else:
            rows = counted(absent.sum(), "row")
            context.notices.notice(f"{column.where} names no file in {rows}; a blank one stands in")
    return gaps


def _sample_feature(
    samples: Samples, port: InputPort, schema: Schema, context: Context
) -> SampleFeature | None:
    """The feature for an input's column of whole samples. None if its columns make a row."""
    table, columns, stored = samples.table, samples.columns(port.name), schema.inputs.get(port.name)
    stored = stored or blank_input(port, context)
    if len(columns) != 1 or (stored.row and not isinstance(columns[0], ArrayColumn)):
        return None
    column = columns[0]
    if column.declared == "array":
        assert isinstance(column, ArrayColumn)
        return Values(column.name, stored.image or Image(""), column.titles)
    if port.takes_texts:
        known = stored.features[0]
        if not isinstance(known, Tokens):
            return Tokens(column.name)
        # A copy would open its tokenizer again.
        return known if known.column == column.name else replace(known, column=column.name)
    if not (medium := _medium_for(column, table, port, schema, context)):
        return None
    if medium is RECORDINGS and not stored.row:
        return Audio(column.name, stored.spectrogram)
    if stored.row:
        raise InputError(
            f"{table.name}: it holds {medium.noun}s, but the weights were trained on a table; "
            f"give the columns {listed(stored.row.names)}"
        )
    return replace(stored.image or Image(""), column=column.name)


def _medium_for(
    column: Column, table: Table, port: InputPort, schema: Schema, context: Context
) -> Medium | None:
    stored = schema.inputs.get(port.name)
    if wants_sound(port, schema, context):
        return RECORDINGS
    if stored and schema.is_of_table and isinstance(stored.features[0], Image):
        return IMAGES
    wanted = port.feature or (
        table.dialect
        and context.options.column_types
        and wanted_types(table, context).get(column.name)
    )
    if wanted:
        return {"image": IMAGES, "audio": RECORDINGS}.get(wanted)
    takes_row = (port.is_open or port.embedding) and not isinstance(column, ArrayColumn)
    return None if takes_row else medium_in(column, table)


def _encode_samples(
    samples: Samples, feature: SampleFeature, port: InputPort, is_new: bool, context: Context
) -> None:
    table, (column,), files, places = samples.table, samples.columns(port.name), None, None
    if isinstance(feature, Image | Audio):
        are_kept = samples.part != "predict" and table.held is None
        medium = IMAGES if isinstance(feature, Image) else RECORDINGS
        files, places = files_in(column, table, medium, context, are_kept)
    source = Source(table, column, port, context, files)
    feature = feature.fitted(source, is_training=is_new and samples.part == "train")
    x, counts, weights, tilings, wholes = feature.encode(source)
    if isinstance(feature, Tokens):
        places = column.texts()[1]  # -1 takes the last, which is the empty text
    if counts is not None:
        windows = Windows.of({port.name: x}, weights, counts).subset(places)
        samples.windows[port.name], x = windows, windows.first_of(port.name)
        if tilings is not None:
            samples.tilings, x = tilings[places], select(wholes, places)
    elif places is not None and not np.array_equal(places, np.arange(len(x))):
        x = select(x, places)
    samples.features[port.name], samples.inputs[port.name] = Input((feature,)), x
    if files:
        samples.keep(readable_rows(files, places, table, context), "unreadable")


def _say_dialect(table: Table, schema: Schema, context: Context) -> None:
    """Prints how the table was read, unless that was just as in training."""
    dialect, trained = table.dialect and table.dialect(), schema.dialect
    if dialect and (dialect.delimiter or dialect.sheet):
        guesses = set(dialect.account().split(", "))
        if not (trained and guesses <= set(trained.account().split(", "))):
            context.notices.notice(f"{table.name}: read with {dialect.account()}")
