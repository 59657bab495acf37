"""A checkpoint is used as it was trained. The user's config says only how, and on what data."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from will.backends.options import DeviceOptions
from will.base.log import Notices
from will.builder.builtins import Vocabularies
from will.builder.expansion import Expansion
from will.builder.open_values import is_search
from will.checkpoints.weights import Weights
from will.config.difference import full_name
from will.config.findings import listed
from will.config.ini import Entry, fold
from will.config.render import deciding
from will.config.stack import Stack, is_override, is_shipped
from will.data.inference.assignment import assign, same_columns
from will.data.options import DataOptions
from will.data.read.parts import read_part
from will.data.schema import Schema
from will.data.sources import request_for
from will.errors import InputError
from will.experiment.config import Config
from will.net import FIRST
from will.training.options import OF_EXPORT

TARGET = "label_column"
DATA_FILES = frozenset(
    {"use_mnist", "mnist_path", *(key for key in DataOptions.declared if key.endswith("_file"))}
)
_OF_READING = {
    *("delimiter", "header", "quotes", "encoding", "sheet", "decimal_mark", "date_order"),
    *("missing_values", "missing_words", "tag_separator", "skip_bad_images", "class_level"),
    *("id_column", "ignore_columns", TARGET),
}
_OF_RUNNING = {"batch", "output_columns", "plugins", *DeviceOptions.declared, *OF_EXPORT}
_INPUT_SIZE = {full_name(FIRST, key) for key in ("node", "image_width", "image_height")}
_PADDING = full_name(FIRST, "padding_value")


def as_trained(config: Config, weights: Weights, own_data: bool = False) -> Config:
    """The weights' own config, below those keys of the user's that cannot change the model.

    It keeps its data files if the user's config names none, or with `own_data`.
    """
    config = config.like(weights.config)
    changes = config.changes_since(weights.config)
    if not weights.config or not (changes or (config.auto and not config.given_survey)):
        return config
    if not has_target(config, weights):
        raise _other_target(config, weights)
    asked_for = any(each.name in config.given and config.is_of_layers(each) for each in changes)
    if asked_for and not weights.fit(config.settings.net):
        weights.for_all_of(config.settings.net, config.notices)  # it names what does not fit
    vocabulary = Vocabularies(config.registry)

    def names(entry: Entry) -> set[str]:
        options = vocabulary(entry.section).get(fold(entry.key), [])
        return {full_name(entry.section, each.name) for each in options}

    def applies(entry: Entry) -> bool:
        keys = set(_OF_RUNNING)
        if entry.value and not own_data:
            keys |= DATA_FILES
        if not is_shipped(entry.origin):  # a recipe may have changed since
            keys |= _OF_READING
        if is_override(entry):
            keys |= _INPUT_SIZE
        if is_override(entry) or fold(entry.value) == "nan":  # no sample could hold NaN before
            keys.add(_PADDING)
        return not keys.isdisjoint(names(entry))

    stored = stored_config(config, weights.path, weights.config)
    stack = stored.stack
    if names_data(config) and not own_data:
        stack = stack.with_values({e: None for e in stack.entries if names(e) & DATA_FILES})
    return stored.with_stack(stack.with_entries(filter(applies, _written_out(config))))


def names_data(config: Config) -> bool:
    data = config.outline.data
    return bool(data.use_mnist or data.train_data_file or data.test_data_file)


def has_target(config: Config, weights: Weights) -> bool:
    """Whether the weights predict the config's `label_column`, if it names one."""
    named, schema = config.outline.data.label_column, weights.schema
    change = next((c for c in config.changes_since(weights.config) if c.name == TARGET), None)
    if not (named and schema and change):
        return True
    if known := schema.target_columns:
        dialect = schema.dialect
        same = same_columns(dialect.columns if dialect else known, named, known)
        if same or dialect:
            return same
    # Older formats do not tell which column of a list they learnt, but the list may.
    silent = replace(config, notices=Notices(lambda _: None))
    stored = stored_config(silent, weights.path, weights.config)
    if not (learnt := _targets(stored, stored.outline.data.label_column)):
        return not (known or change.before)
    return _targets(stored, named) == learnt


def stored_config(config: Config, path: Path, text: str) -> Config:
    """A checkpoint's config alone, with the plugins that `config` has loaded."""
    blank = replace(config, stack=Stack(plugins=config.stack.plugins), strict=False)
    return blank.on_model(path, text)


def _written_out(config: Config) -> Iterable[Entry]:
    """The deciding entries, with their own variables filled in, as the checkpoint has others."""
    stack = config.auto.filled(config.given_survey.sizes if config.given_survey else {})
    entries = [entry for entry in stack.entries if not is_search(entry.value)]
    vocabulary = Vocabularies(config.registry)
    return deciding(Expansion(entries, config.registry, vocabulary).expanded.entries, vocabulary)


def _targets(config: Config, columns: tuple[str, ...]) -> dict[str, list[int]]:
    """Where the training data has these columns. Nothing if that cannot be told."""
    stack = config.stack.with_override(f"{TARGET}={', '.join(columns)}")
    try:
        context = config.with_stack(stack).sources.context
        table = read_part(request_for(context, "train", Schema()))
        return assign(table, Schema(), context, "train").targets if table else {}
    except InputError:
        return {}


def _other_target(config: Config, weights: Weights) -> InputError:
    data, schema = config.outline.data, weights.schema
    known = schema and schema.target_columns
    stored = stored_config(config, weights.path, weights.config).outline.data
    learnt = known or stored.label_column or ["another column"]
    return InputError(
        f"{data.where(TARGET)}{TARGET} = {listed(data.label_column)}, but {weights.path} was "
        f"trained to predict {listed(learnt)}; run --train for this target first, "
        f"or leave {TARGET} out"
    )
