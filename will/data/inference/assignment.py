"""Assigns a table's columns to the ports. Every other column is named as left out."""

from collections.abc import Sequence
from dataclasses import dataclass

from will.data.cells import is_number, key_of
from will.data.context import Context
from will.data.features.audio import Audio
from will.data.features.text import word_count
from will.data.inference.files import medium_in
from will.data.media.kinds import IMAGES, RECORDINGS
from will.data.ports import InputPort
from will.data.read.mask_folders import NAMES_A_MASK
from will.data.schema import Schema
from will.data.table import INDEX_NAMES, LABEL_NAMES, Table, place_among, rejoined, title_of
from will.data.wording import listed, quoted
from will.errors import InputError
from will.net import FIRST

_INDEX = "it only names the rows"
BY_THE_USER = ("ignore_columns", "id_column", "split_by_group", _INDEX)
"""The reasons to leave a column out that do not depend on its values."""


@dataclass(frozen=True)
class Assignment:
    """Each port's columns, as places in `Table.every`."""

    inputs: dict[str, list[int]]
    targets: dict[str, list[int]]
    left_out: dict[str, str]


def assign(table: Table, schema: Schema, context: Context, part: str) -> Assignment:
    return _Assigner(table, schema, context.for_table(table), part).assignment()


def same_columns(names: Sequence[str], named: Sequence[str], known: Sequence[str]) -> bool:
    return {place_among(names, name) for name in rejoined(names, named)} == {
        place_among(names, n) for n in known
    }


def wants_sound(port: InputPort, schema: Schema, context: Context) -> bool:
    """Whether the config or the weights show that it takes recordings."""
    options, stored = context.options.of_input(port.name), schema.inputs.get(port.name)
    by_keys = (options.sample_rate or options.clip_seconds) and not context.ports.named_columns
    return bool(port.feature == Audio.name or (stored and stored.spectrogram) or by_keys)


class _Assigner:
    def __init__(self, table: Table, schema: Schema, context: Context, part: str) -> None:
        self._table, self._schema, self._context, self._part = table, schema, context, part
        self._options, self._ports, self._columns = context.options, context.ports, table.every
        self._names = [each.name for each in self._columns]
        self._free = dict.fromkeys(range(len(self._columns)))
        self._left_out: dict[str, str] = {}

    def assignment(self) -> Assignment:
        ports = self._ports.inputs
        inputs = {name: found for name, port in ports.items() if (found := self._named(port))}
        if FIRST in ports and FIRST not in inputs:  # a text may serve as tokens and as words
            texts = (at for k, v in inputs.items() if ports[k].takes_texts for at in v)
            self._free = dict.fromkeys(sorted([*self._free, *texts]))
        rest = next((port for name, port in ports.items() if name not in inputs), None)
        if rest and (sample := self._sample(rest)) is not None:
            inputs[rest.name], rest = self._take([sample]), None
        beside_samples = not (rest or self._schema.is_of_table or len(ports) > 1)
        needs_labels = self._part != "predict" and not self._options.aem
        targets = self._targets(beside_samples) if needs_labels else {}
        if rest:
            inputs[rest.name] = self._take(self._usable(has_targets=bool(targets)))
        elif self._part == "train":
            why = (
                "no input takes it"
                if len(ports) > 1
                else "this net takes one column; see table.ini"
            )
            self._left_out |= {self._names[at]: why for at in self._usable(bool(targets))}
        return Assignment({name: inputs[name] for name in ports}, targets, self._left_out)

    def _take(self, places: list[int]) -> list[int]:
        for at in places:
            self._free.pop(at, None)
        return places

    def _named(self, port: InputPort) -> list[int]:
        """An input's columns: by the names of training, or else by its `columns` key."""
        table = self._table
        stored = self._schema.inputs.get(port.name)
        alone = len(self._ports.inputs) == 1
        if not table.has_names:
            if not alone:
                raise InputError(
                    f"{table.name}: the net has several inputs ({listed(self._ports.inputs)}), so "
                    "its data must have named columns, as a table, a dict or an .npz file has"
                )
            return []
        places = {key_of(name): at for at, name in enumerate(self._names[: len(table.columns)])}
        if (own := places.get(key_of(port.name))) is not None and self._columns[own].declared:
            return self._take([own])
        if stored and self._schema.is_of_table:
            wanted = [each.column for each in stored.features]
            if lacking := [name for name in wanted if key_of(name) not in places]:
                has = (
                    f"its columns are {listed(self._names)}"
                    if table.has_header
                    else "it has no header"
                )
                if table.has_header and len(lacking) == len(self._schema.features):
                    has += ". If that is a sample, set header = no"
                used = "used" if alone else f"used for {port.name}"
                raise InputError(
                    f"{table.name}: it lacks {listed(map(quoted, lacking))}, which training "
                    f"{used}; {has}"
                )
            return self._take([places[key_of(name)] for name in wanted])
        wanted = list(port.columns)
        if alone and stored and self._schema.outputs:  # a later list may name its one column freely
            wanted = [each.column for each in stored.features if key_of(each.column) in places]
        return self._take(table.find_all(wanted, f"[{port.name}] columns"))

    def _sample(self, port: InputPort) -> int | None:
        """The one column of whole samples that the input takes, if it does not take a row."""
        table, of_sound = self._table, wants_sound(port, self._schema, self._context)
        named = [name for name, _ in self._options.never_inputs] + [*self._options.label_column]
        named += self._ports.named_columns
        aside = {place_among(self._names, name) for name in named} if table.dialect else set()
        own = [at for at in self._free if at < len(table.columns) and at not in aside]
        if arrays := [at for at in own if self._columns[at].holds_samples()]:
            return arrays[0]
        if port.takes_texts:
            return self._text(port, own)
        if (port.is_open or port.embedding) and not of_sound:
            return None
        # To a flat net, a table of features stays one, though it may name their recordings.
        media = [IMAGES] if port.shape.is_flat and not of_sound else [IMAGES, RECORDINGS]
        if self._options.id_column and not port.shape.is_flat:  # paths may name the samples too
            own += self._free.keys() & {place_among(self._names, self._options.id_column)}
        found = [at for at in own if medium_in(self._columns[at], table) in media]
        if self._ports.output.pixel_classes and found[1:]:
            return min(found, key=lambda at: bool(NAMES_A_MASK.search(self._names[at])))
        if of_sound and not found:
            raise InputError(
                f"{table.name}: the net takes recordings, and this is neither one nor a list of "
                "their paths; to label a folder by it, name it as train_data_label_file or "
                "test_data_label_file"
            )
        return min(found, key=lambda at: self._columns[at].declared != "file", default=None)

    def _text(self, port: InputPort, places: list[int]) -> int | None:
        """The input's column of texts. None for a table of numbers, which are ids already."""
        if all(self._columns[at].holds_numbers() for at in places) and places[1:]:
            return None
        starts = {at: self._columns[at].first_cells() for at in places}
        texts = [at for at, cells in starts.items() if sum(map(word_count, cells)) > 2 * len(cells)]
        if len(chosen := texts or places[: 1 + (len(places) > 2)]) != 1:
            raise InputError(
                f"{self._table.name}: {port.name} takes one column of texts, and its columns are "
                f"{listed(self._names)}; name one with -s {port.name}.columns=NAME"
            )
        return chosen[0]

    def _targets(self, beside_samples: bool) -> dict[str, list[int]]:
        ports, table = self._ports.outputs, self._table
        has_names = table.has_names or not table.all_are_targets or len(ports) > 1
        targets = {}
        for name, port in ports.items():
            if port.columns and has_names:
                places = [table.find(each, f"[{name}] target") for each in port.columns]
                if taken := [self._names[at] for at in places if at not in self._free]:
                    raise InputError(
                        f"{table.name}: [{name}] target names {quoted(taken[0])}, which another "
                        "input or output has"
                    )
                targets[name] = self._take(places)
        if not (rest := [name for name in ports if name not in targets]):
            return targets
        stored = [self._schema.outputs[name] for name in rest if name in self._schema.outputs]
        found = self._take(
            self._labels([c for each in stored for c in each.columns], beside_samples)
        )
        if len(rest) > 1 and found and len(found) != len(rest):
            raise InputError(f"{table.name}: each of the outputs {listed(rest)} needs one target")
        shares = [[at] for at in found] if len(rest) > 1 else [found] * bool(found)
        targets |= dict(zip(rest, shares, strict=False))
        if targets and (lacking := [name for name in ports if name not in targets]):
            raise InputError(f"{table.name}: it has no column for {lacking[0]}; set target there")
        return {name: targets[name] for name in ports if name in targets}

    def _labels(self, known: list[str], beside_samples: bool) -> list[int]:
        """The targets of training, else `label_column`, else the likeliest."""
        table, options, named = self._table, self._options, self._options.label_column
        candidates = [at for at in self._free if at >= len(table.columns)]
        if candidates and table.all_are_targets:
            return candidates
        if not (candidates or table.has_names):
            return []
        is_loose = beside_samples or bool(candidates)
        first = len(table.columns) if candidates and not table.dialect else 0
        places = (place_among(self._names[first:], name) for name in options.ignore_columns)
        ignored = {first + at for at in places if at is not None and not named}
        candidates = [at for at in candidates or self._free if at not in ignored]
        keys = {key_of(self._names[at]): at for at in candidates}
        if known and all(key_of(name) in keys for name in known):
            dialect = self._schema.dialect
            tables = [self._names, *([dialect.columns] if dialect else [])]
            if (
                named
                and not table.labels
                and not any(same_columns(n, named, known) for n in tables)
            ):
                raise InputError(
                    f"{options.where('label_column')}label_column = {listed(named)}, but the "
                    f"weights were trained to predict {listed(known)}; to learn another column "
                    "from them, start a new run with fine_tune = 1"
                )
            return [keys[key_of(name)] for name in known]
        if self._ports.output.pixel_classes and not named:
            files = [at for at in candidates if medium_in(self._columns[at], table)]
            candidates = files or candidates
            keys = {k: v for k, v in keys.items() if v in files} or keys
        has_header = any(not self._names[at].startswith("column ") for at in candidates)
        if is_loose and not (named and has_header) and (values := self._values_among(candidates)):
            return values
        if named and candidates:
            chosen = [table.find(name, "label_column", among_labels=True) for name in named]
            if len(set(chosen)) < len(chosen) or set(chosen) - set(candidates):
                raise InputError(f"{table.name}: label_column names an input, or one column twice")
            return chosen
        if known and not is_loose:
            if table.has_header and not known[0].startswith("column "):
                raise InputError(
                    f"{table.name}: it lacks the target column {listed(map(quoted, known))}"
                )
            if self._schema.dialect:
                return []  # its other columns are those that training left out
        return self._likeliest(keys)

    def _values_among(self, places: list[int]) -> list[int]:
        """The targets beside a whole sample: the only column, or numbers for each output."""
        never = {key_of(name) for name, _ in self._options.never_inputs}
        never.add(key_of(self._options.splitting_time or "\0"))
        usable = [at for at in places if key_of(self._names[at]) not in never]
        usable = [at for at in usable if not self._is_index(at)] or usable or places
        names, port = {key_of(name) for name in self._names}, self._ports.output
        fits = port.is_open or len(usable) == port.shape.size
        are_values = fits and all(is_number(self._columns[at].cell(0)) for at in usable)
        is_plain = len(usable) == 1 or (
            are_values and (names.isdisjoint(LABEL_NAMES) or "x" in names)
        )
        return usable if is_plain else []

    def _likeliest(self, keys: dict[str, int]) -> list[int]:
        never = {key_of(name) for name, _ in self._options.never_inputs}
        usable = [at for key, at in keys.items() if key not in never]
        likely = [keys[name] for name in LABEL_NAMES if keys.get(name) in usable]
        if likely == [keys.get("y")] and "x" in keys:  # a coordinate
            likely = []
        chosen = likely[:1] or usable[-1:]
        if self._part == "train" and len(usable) > 1:
            file = self._table.label_file if self._table.labels else self._table.name
            title = title_of(self._columns[chosen[0]])
            self._context.notices.notice(
                f"{file}: the target is {title}; label_column names another"
            )
        return chosen

    def _usable(self, has_targets: bool) -> list[int]:
        """The columns that are still free, except those that a key sets aside."""
        table, options, named = self._table, self._options, self._options.never_inputs
        if not table.has_names:
            return []
        if options.aem and not has_targets:
            named = named + [(name, "label_column") for name in options.label_column]
        aside = {table.find(name, key): (name, key) for name, key in named}
        for at, (name, key) in aside.items():
            if at in self._free:  # its own name may be a cell, if a sample was taken for the header
                is_spelt = key_of(name) == key_of(self._names[at])
                self._left_out[self._names[at] if is_spelt else f"column {at + 1}"] = key
        places = [at for at in self._free if at not in aside and at < len(table.columns)]
        if places[:1] == [0] and self._is_index(0):
            first = self._columns[0]
            samples = len(first) if table.keys is None else len(set(table.keys.tolist()))
            if len(first.texts(with_gaps=True)[0]) == samples:
                notice = f"{table.name}: ignoring {title_of(first)}, which only names rows"
                self._context.notices.notice(notice)
                self._left_out[first.name] = _INDEX
                return places[1:]
        return places

    def _is_index(self, at: int) -> bool:
        """Whether a column is a row index, as pandas and R write one."""
        table, name = self._table, key_of(self._names[at])
        is_first = table.has_header if at == 0 else at == len(table.columns) and name != "column 1"
        return is_first and name in INDEX_NAMES
