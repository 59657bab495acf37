"""The entry point for time series, as `sources` is for samples that stand alone."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.outline import VARS
from will.data.context import Context
from will.data.dataset import Data, Dataset, Truth
from will.data.features.series import History, Series
from will.data.given import NOTHING, Given, Handed
from will.data.inference.sizes import Sizes
from will.data.read.formats import read
from will.data.read.parts import read_part
from will.data.read.request import Request
from will.data.schema import Input, Schema, Target
from will.data.seen import HELD_OUT, LEARNT, NEW, Seen
from will.data.series.cuts import Cuts
from will.data.series.fitting import backtest_starts, first_panel, learnt_before
from will.data.series.guessing import series_in
from will.data.series.panel import Panel
from will.data.series.records import Records
from will.data.sources import Sources, Survey, request_for
from will.data.splitting.sides import PARTS, parts_of
from will.data.table import Table, spelt_for_ini
from will.errors import InputError

_MOST_LEARNT, _MOST_SCORED, _SERIES_AT_ONCE = 1 << 18, 200, 1024
"""Numbers of windows."""
_PATCH, _LONGEST_HISTORY = 16, 512


class SeriesSources(Sources):
    def load(
        self,
        schema: Schema | None = None,
        training: bool = True,
        testing: bool = True,
        handed: Handed = NOTHING,
    ) -> Data:
        if handed.validation:
            raise InputError("a forecast is scored by a backtest; leave out validation")
        taken = self._survey.take(schema, handed.train) if self._survey and training else None
        found = taken or (training and _training_panel(self.context, schema, handed.train))
        data = self._divided(*found) if found else Data(self._trained(schema))
        if not testing:
            return data
        test, extra = (self._test_set(part, data.schema) for part in ("test", "extra_test"))
        return replace(data, test=test, extra_test=extra)

    def _test_set(self, part: str, schema: Schema) -> Dataset | None:
        context = self.context
        table = context.options.files(part)[0] and read_part(request_for(context, part, schema))
        return self._to_score(table, schema) if table else None

    def given(self, given: Given, schema: Schema | None, part: str) -> Dataset:
        schema = self._trained(schema)
        table = given.table(self._request(schema), schema, self.context.ports)
        return self._to_score(table, schema) if part == "test" else self._ends(table, schema)

    def to_predict(self, path: Path, schema: Schema | None) -> Iterator[Dataset]:
        schema = self._trained(schema)
        ends = self._ends(read(path, None, self._request(schema)), schema)
        return (piece for _, piece in ends.pieces(_SERIES_AT_ONCE))

    def _trained(self, schema: Schema | None) -> Schema:
        if not (schema and schema.series):
            raise InputError("these weights were not trained to forecast; train with horizon set")
        return self._known(schema)

    def _request(self, schema: Schema) -> Request:
        """A request as for test data: the target is needed, since it is the history."""
        return request_for(self.context, "test", schema)

    def _ends(self, table: Table, schema: Schema) -> Dataset:
        panel = self._panel(_records(table, schema, self.context), schema)
        if panel.series.never_negative and (panel.y < 0).any():
            panel = panel.with_series(replace(panel.series, never_negative=False))
        if panel.series.dynamic:
            self.context.notices.notice(f"{table.name}: {panel.use_of_columns()}")
        cuts = Cuts(panel, panel.stops, np.zeros(len(panel.y), bool))
        return Dataset.of_cuts(cuts, schema, self.context.ports.inputs)

    def _panel(self, records: Records, schema: Schema) -> Panel:
        assert schema.series
        return Panel.of(records, schema.series, self.context.notices)

    def _to_score(self, table: Table, schema: Schema) -> Dataset:
        """Windows to score. A table that continues the training data has that as its history."""
        context, records = self.context, _records(table, schema, self.context)
        file = context.options.train_data_file
        if file and file.exists() and (earlier := read_part(request_for(context, "train", schema))):
            records = records.after(_records(earlier, schema, context))
        panel = self._panel(records, schema)
        is_new = ~np.isnan(panel.y) & ~_are_seen(panel, schema.seen, (LEARNT, HELD_OUT))
        places = np.where(is_new, np.arange(len(is_new)), len(is_new))
        firsts = np.minimum.reduceat(places, panel.starts)
        starts = np.where(firsts > panel.starts, firsts, backtest_starts(panel))
        if not len((cuts := _backtest(panel, starts, is_new, None)).origins):
            raise InputError(
                f"{table.name}: training saw all of it, or its series are too short to be scored; "
                "give later rows"
            )
        return self._dataset_of(cuts, schema)

    def _divided(self, panel: Panel, schema: Schema) -> Data:
        context, is_known = self.context, ~np.isnan(panel.y)
        limits = backtest_starts(panel) if context.options.holds_out else panel.stops
        panel = learnt_before(panel, limits)
        is_learnt = panel.before(limits) | _are_seen(panel, schema.seen, (LEARNT,))
        sides = np.where(is_learnt, LEARNT, HELD_OUT)[is_known]
        seen = (schema.seen or Seen()).adding(panel.fingerprints[is_known], sides, 0.0)
        schema = replace(schema, inputs=self._inputs(panel.series), seen=seen)
        cuts = _to_learn(panel, is_known & panel.before(limits), context.seed)
        first = context.ports.input.name
        train = self._dataset_of(cuts, replace(schema, inputs={first: schema.input}))
        train.schema = self._known(schema)
        backtest = _backtest(panel, limits, is_known & ~is_learnt, context.seed)
        if not len(backtest.origins):
            if (limits < panel.stops).any():
                context.notices.warn(
                    f"{panel.name}: the weights have learnt its last rows, so there is no "
                    "backtest; for one, train new weights"
                )
            return Data(schema, train)
        units = backtest.owners if len(panel) >= PARTS else backtest.origins
        validation = replace(
            self._dataset_of(backtest, schema), parts=parts_of(units, context.seed)
        )
        return Data(schema, train, validation, is_split=True, is_time_series=True)

    def _inputs(self, series: Series) -> dict[str, Input]:
        ports = self.context.ports
        (first, *others), pretrained = ports.inputs.values(), ports.output.pretrained_forecast
        is_fit = all(port.feature == History.name and port.shape[1:] == (1, 2) for port in others)
        if not is_fit or len(others) != bool(pretrained) or len(ports.outputs) > 1:
            raise InputError(
                "a forecast has one output, and beside layer_in only an input with feature = "
                "history and data = STEPS, 1, 2, whose net feeds a blend; see forecast.ini"
            )
        if ports.output.shape != Shape.flat(series.horizon):
            raise InputError(
                f"horizon = {series.horizon}, but the net gives {ports.output.shape.size} steps; "
                f"set node = auto in {ports.output.name}"
            )
        inputs = {first.name: Input((series,))}
        for port in others:
            assert pretrained
            inputs[port.name] = Input(
                (History(series.column, port.shape.width, pretrained.channels),)
            )
        return inputs

    def _dataset_of(self, cuts: Cuts, schema: Schema) -> Dataset:
        ports = self.context.ports
        dataset = Dataset.of_cuts(cuts, schema, ports.inputs)
        if (size := dataset.x.shape[-1]) != ports.input.shape.size:
            raise InputError(
                f"{dataset.name}: a window has {size} values, but {ports.input.name} is "
                f"{ports.input.shape}; set node = auto there"
            )
        return replace(dataset, truths={ports.output.name: Truth(values=cuts.lazily(Cuts.targets))})


def survey_series(
    context_for: Callable[[Sizes], Context],
    waiting: Mapping[str, str],
    schema: Schema | None,
    handed: Handed,
) -> Survey | None:
    """Reads the training series for the values that are `auto`, as `sources.survey` does."""
    context = context_for({})
    if not (found := _training_panel(context, schema, handed.train)):
        return None
    (panel, _), ports = found, context.ports
    cuts = _to_learn(panel, ~np.isnan(panel.y), context.seed)
    longest = -(-int((panel.stops - panel.starts).max() * 1.25) // _PATCH) * _PATCH
    sizes: dict[tuple[str, str], object] = {
        (ports.input.name, "node"): cuts.subset(np.zeros(1, int)).inputs().size,
        (ports.output.name, "node"): panel.series.horizon,
        (ports.output.name, "active"): "none",
        (VARS, "steps"): panel.series.horizon,
        (VARS, "history"): min(longest, _LONGEST_HISTORY),
        (VARS, "windows"): len(cuts.origins),
        (VARS, "rows"): panel.reading.found,
    }
    sizes |= {(name, "columns"): spelt_for_ini(panel.series.column) for name in waiting}
    return Survey({at: str(value) for at, value in sizes.items()}, [(schema, handed.train, found)])


def _records(table: Table, schema: Schema, context: Context) -> Records:
    assert schema.series
    return Records.of(table, schema.series, schema.output, context)


def _training_panel(
    context: Context, schema: Schema | None, given: Given | None
) -> tuple[Panel, Schema] | None:
    """The training series, and the given schema or a new one that lacks only its inputs."""
    stored = schema or Schema()
    request = request_for(context, "train", stored)
    if not (table := given.table(request, stored, context.ports) if given else read_part(request)):
        return None
    port, context = context.ports.output, context.for_table(table)
    if series := stored.series:
        records = Records.of(table, series, stored.output, context)
        panel = Panel.of(
            records, replace(series, horizon=context.options.horizon or 1), context.notices
        )
    else:
        series, left_out = series_in(table, context)
        panel = first_panel(records := Records.of(table, series, None, context), series, context)
        stored = Schema(left_out=left_out, dialect=table.dialect and table.dialect())
    target = Target((series.column,), unit=records.unit, quantiles=context.options.quantiles)
    return panel, replace(stored, outputs=stored.outputs or {port.name: target})


def _are_seen(panel: Panel, seen: Seen | None, sides: tuple[int, ...]) -> Array:
    if seen is None:
        return np.zeros(len(panel.y), bool)
    found = seen.sides(panel.fingerprints)
    return np.isin(found, sides) | ((found == NEW) & seen.is_beyond(panel.fingerprints))


def _to_learn(panel: Panel, is_target: Array, seed: int) -> Cuts:
    """A window at each value that has some past, or a random sample if they are too many."""
    lengths = panel.stops - panel.starts
    least = np.clip(lengths // 4, 1, max(panel.series.season, 8))
    origins = np.flatnonzero(is_target & ~panel.before(panel.starts + least))
    if not len(origins):
        raise InputError(f"{panel.name}: its series are too short to learn from; give more rows")
    return Cuts(panel, _some(origins, _MOST_LEARNT, seed), is_target)


def _backtest(panel: Panel, starts: Array, is_target: Array, seed: int | None) -> Cuts:
    """A window at each horizon from `starts` on. With a `seed`, too many are sampled."""
    offsets = np.arange(len(is_target)) - starts[panel.owners]
    is_origin = (offsets >= 0) & (offsets % panel.series.horizon == 0) & panel.before(panel.stops)
    cuts = Cuts(panel, np.flatnonzero(is_origin), is_target)
    origins = cuts.origins[is_target[cuts.ahead].any(axis=1)]
    return replace(cuts, origins=origins if seed is None else _some(origins, _MOST_SCORED, seed))


def _some(origins: Array, most: int, seed: int) -> Array:
    if len(origins) <= most:
        return origins
    return np.sort(np.random.default_rng(seed).choice(origins, most, replace=False))
