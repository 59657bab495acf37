"""This package's entry point: from a config's files, or a program's values, to datasets."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from will.base.log import Notices
from will.data.augmentation.suitability import require_augmentable
from will.data.cells import is_number, value_key
from will.data.context import Context
from will.data.dataset import Data, Dataset
from will.data.division import divided, hold_out_rows, without_seen
from will.data.encoding import dataset_of
from will.data.features.series import Series
from will.data.fitting import with_features, with_statistics, with_targets
from will.data.given import NOTHING, Given, Handed
from will.data.inference.assignment import BY_THE_USER, wants_sound
from will.data.inference.files import NoFileError
from will.data.inference.samples import Samples, all_dropped, blank_input, samples_of
from will.data.inference.sizes import Sizes, sizes_of, structure_of
from will.data.prepared import prepared_table
from will.data.read.formats import read_in_turn
from will.data.read.parts import read_part
from will.data.read.request import Hints, Request
from will.data.schema import Schema
from will.data.table import Table
from will.errors import InputError

CHUNK_VALUES = 1 << 23
_MOST_SAMPLES = 1 << 14
_MOST_MESSAGES = 20


@dataclass
class Survey:
    """Values for `auto`, and the samples that showed them, so that those are not read twice."""

    sizes: Sizes
    read: list[tuple[Schema | None, Given | None, Any]] = field(default_factory=list)

    def take(self, schema: Schema | None, given: Given | None) -> Any:
        """The samples that were read. They are given once, so as not to stay in memory."""
        read, self.read = self.read, []
        return next((samples for *of, samples in read if of == [schema, given]), None)


class Sources:
    """Loads data for one net.

    Each method takes the `schema` of the weights in use, or None to have one fitted. The result
    carries the one that was applied.
    """

    def __init__(self, context: Context, survey: Survey | None = None) -> None:
        self.context, self._survey = context, survey

    def load(
        self,
        schema: Schema | None = None,
        training: bool = True,
        testing: bool = True,
        handed: Handed = NOTHING,
    ) -> Data:
        """Loads the config's data. `training` and `testing` choose the parts."""
        if not training:
            return self._test_data(schema or self._fit_for_plain_weights())
        context = replace(self.context, is_validated=handed.validation is not None)
        require_augmentable(context)
        samples = self._survey.take(schema, handed.train) if self._survey else None
        stored = self._known(schema)
        if not samples and (table := _training_table(context, stored, handed.train)):
            samples = _samples(table, stored, context, "train")
        if samples is None:
            return self._test_data(schema)
        data = self._fitted(samples, stored, context)
        if handed.validation:
            data = _with_validation(
                data, self.given(handed.validation, data.schema, "validation"), context
            )
        tests = self._test_data(data.schema, training=True) if testing else data
        return replace(data, test=tests.test, extra_test=tests.extra_test)

    def given(self, given: Given, schema: Schema | None, part: str) -> Dataset:
        stored = self._known(schema)
        table = given.table(request_for(self.context, part, stored), stored, self.context.ports)
        dataset = self._dataset(table, schema, part)
        return without_seen(dataset, self.context) if part == "test" else dataset

    def to_predict(self, path: Path, schema: Schema | None) -> Iterator[Dataset]:
        """An image, a folder or a data file, in pieces of a bounded size if the format allows."""
        schema, outer = schema or self._fit_for_plain_weights(), self.context
        ports = [*outer.ports.inputs.values(), *outer.ports.outputs.values()]
        size = CHUNK_VALUES // max(each.shape.size for each in ports)  # type: ignore[attr-defined]
        size = min(max(size, 2 * outer.threads), _MOST_SAMPLES)
        messages, found, used, refusals = 0, 0, 0, []

        def say(line: str) -> None:  # each chunk may bring the same notices about other rows
            nonlocal messages
            messages += 1
            if messages <= _MOST_MESSAGES or not found:
                kind, _, text = line.partition(": ")
                (outer.notices.warn if kind == "warning" else outer.notices.notice)(text)

        context = replace(outer, notices=Notices(say, outer.notices.quiet))
        stored = self._known(schema)
        for table in read_in_turn(path, request_for(context, "predict", stored), size):
            try:
                samples = samples_of(table, stored, context, "predict")
            except NoFileError as error:
                if not context.options.skip_bad_images:
                    raise
                refusals.append(error)
                continue
            found, used = found + len(table), used + len(samples.table)
            if len(samples.table):
                yield Sources(context)._encoded(samples, schema)
        if not used:
            raise refusals[-1] if refusals else all_dropped(str(path))
        for refusal in refusals:
            context.notices.warn(f"skipped a run of files in {refusal}")
        if messages > _MOST_MESSAGES:
            left_out = f"; {found - used:,} samples were left out" * (found > used)
            outer.notices.warn(
                f"{path}: of {messages:,} messages, only the first are shown{left_out}"
            )

    def _known(self, schema: Schema | None) -> Schema:
        schema = (schema or Schema()).with_plugins(self.context.features)
        schema.require_fit(self.context.ports)
        return schema

    def _dataset(self, table: Table, schema: Schema | None, part: str) -> Dataset:
        return self._encoded(_samples(table, self._known(schema), self.context, part), schema)

    def _encoded(self, samples: Samples, schema: Schema | None) -> Dataset:
        """The samples as a dataset. Without a schema, their own labels name the classes."""
        schema = (
            self._known(schema) if schema else with_targets(self._blank(), samples, self.context)
        )
        _warn_if_normalize_is_ignored(schema, self.context)
        return dataset_of(samples, schema, self.context)

    def _blank(self) -> Schema:
        ports = self.context.ports.inputs
        return Schema({name: blank_input(port, self.context) for name, port in ports.items()})

    def _fitted(self, samples: Samples, stored: Schema, context: Context) -> Data:
        """Fits and splits. Validation is the named file, else a split, else the data's own."""
        options, preparer, validation = context.options, context.preparer, None
        if options.folds > 1 and preparer.prepares:
            where = options.where("folds")
            raise InputError(f"{where}folds needs fixed samples, but the preparer makes its own")
        hold_out_rows(context, samples)
        schema = with_features(stored, samples, context)
        whole = dataset_of(samples, schema, _of_fixed_length(context))
        require_augmentable(context, whole)
        samples.forget_cells()
        with self._unless_unasked("validation"):
            request = request_for(context, "validation", schema)
            if table := not context.is_validated and options.holds_out and read_part(request):
                validation = dataset_of(
                    _samples(table, schema, context, "validation"), schema, context
                )
        context = replace(context, is_validated=context.is_validated or validation is not None)
        fraction = context.held_out_fraction(samples.roles.times is not None)
        if samples.table.is_generated:  # training starts at epoch 1, so it never sees epoch 0's
            if fraction:
                unseen = _samples(
                    prepared_table(preparer, None, context.seed, 0), schema, context, "train"
                )
                other = dataset_of(unseen, schema, context)
                validation = divided(context, unseen, other, fraction, new=True).validation
            data = Data(schema, replace(whole, generated=True), validation)
        else:
            data = divided(context, samples, whole, fraction, new=stored == Schema())
            data = _with_validation(data, validation, context) if validation else data
        data = with_statistics(data, stored, context)
        _warn_if_normalize_is_ignored(data.schema, context)
        return data

    def _test_data(self, schema: Schema | None, training: bool = False) -> Data:
        tests: dict[str, Any] = {}
        for part in ("test", "extra_test"):
            with self._unless_unasked(part) if training else nullcontext():
                if table := read_part(request_for(self.context, part, self._known(schema))):
                    tests[part] = without_seen(self._dataset(table, schema, part), self.context)
                    schema = tests[part].schema
        return Data(schema or self._blank(), **tests)

    def _fit_for_plain_weights(self) -> Schema | None:
        """A schema fitted on the training data, if any, for plain weights that store none."""
        context, file = self.context, self.context.options.train_data_file
        if context.preparer.normalize != "standard" and not (file and file.exists()):
            return None
        if table := read_part(request_for(context, "train", Schema())):
            return self._fitted(
                _samples(table, Schema(), context, "train"), Schema(), context
            ).schema
        raise InputError(
            "normalize = standard needs the training data's mean and standard deviation, which "
            "these weights do not store; set train_data_file"
        )

    @contextmanager
    def _unless_unasked(self, part: str) -> Iterator[None]:
        """Turns an error into a warning, for data that merely came with the training data."""
        options = self.context.options
        try:
            yield
        except InputError as error:
            if options.files(part)[0] or not options.train_data_file:
                raise
            self.context.notices.warn(f"training goes on without the {part} data: {error}")


def survey(
    context_for: Callable[[Sizes], Context],
    waiting: Mapping[str, str],
    schema: Schema | None,
    handed: Handed,
) -> Survey | None:
    """Reads the training data for the values that are `auto`. None if there is no such data.

    `context_for` gives that of the net with some of them, and the rest still open.
    """

    def opened(sizes: Sizes) -> Context:
        return replace(context_for(sizes), is_validated=handed.validation is not None)

    context = opened({})
    stored = (schema or Schema()).with_plugins(context.features)
    if not (table := _training_table(context, stored, handed.train)):
        return None
    context = opened(structure := structure_of(table, stored, context, waiting))
    stored.require_fit(context.ports)
    samples = _samples(table, stored, context, "train")
    hold_out_rows(context, samples)
    return Survey(structure | sizes_of(samples, context), [(schema, handed.train, samples)])


def request_for(context: Context, part: str, schema: Schema) -> Request:
    ports, target, of_table = context.ports, schema.output, schema.is_of_table
    features = schema.features if of_table else []
    tests: dict[str, Callable[[str], bool | None]] = {
        each.column: each.resembles for each in features
    }
    for each in schema.outputs.values():
        if each.classes and len(each.columns) == 1:
            keys = set(map(value_key, each.classes))
            tests[each.columns[0]] = lambda cell, keys=keys: value_key(cell) in keys  # type: ignore[misc]
        elif not each.tags:
            tests |= dict.fromkeys(each.columns, is_number)
    inputs = [each.column for each in features]
    if series := schema.series:
        inputs = [name for name in series.columns if name != series.column]
    hints = Hints(
        schema.dialect if of_table else None,
        list(dict.fromkeys(inputs)),
        schema.target_columns,
        [name for name, why in schema.left_out.items() if why not in BY_THE_USER],
        target.classes,
        tests,
        ports.named_columns,
        0 if ports.input.is_open else ports.input.shape.size,
        0 if ports.output.is_open else ports.output.shape.size,
        wants_sound(ports.input, schema, context),
        bool(ports.output.pixel_classes),
        bool(schema.text_column) or ports.input.takes_texts,
    )
    return Request(context.options, context.notices, part, hints)


def _samples(table: Table, schema: Schema, context: Context, part: str) -> Samples:
    if not len((samples := samples_of(table, schema, context, part)).table):
        raise all_dropped(table.name)
    return samples


def _training_table(context: Context, schema: Schema, given: Given | None) -> Table | None:
    """The training table, or the first epoch's samples if a preparer makes them."""
    if context.ports.input.feature == Series.name:
        raise InputError("the net makes forecasts; say how many steps, as with -s horizon=28")
    request = request_for(context, "train", schema)
    table = given.table(request, schema, context.ports) if given else read_part(request)
    if table is None and context.preparer.prepares:
        return prepared_table(context.preparer, None, context.seed, epoch=1)
    return table


def _of_fixed_length(context: Context) -> Context:
    inputs = {name: replace(port, resizable=None) for name, port in context.ports.inputs.items()}
    return replace(context, ports=replace(context.ports, inputs=inputs))


def _with_validation(data: Data, validation: Dataset, context: Context) -> Data:
    """The data with the user's own validation set, in place of out-of-fold scores."""
    if data.folds is not None:
        context.notices.notice(
            f"{validation.name} validates the folds' mean, so no score is out of fold"
        )
    return replace(data, validation=without_seen(replace(validation, schema=data.schema), context))


def _warn_if_normalize_is_ignored(schema: Schema, context: Context) -> None:
    for name, port in context.ports.inputs.items():
        wanted, own = context.preparer.of_input(name).normalize, schema.inputs.get(name)
        if wanted and not port.is_exact and (wanted == "standard") != bool(own and own.scaling):
            context.notices.warn(
                f"normalize = {wanted} is ignored: it is fitted when training begins, "
                "and these weights were not trained that way by will"
            )
