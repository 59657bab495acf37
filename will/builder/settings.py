"""Reads a whole stack, and reports all of its mistakes before any data is loaded."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from will.backends.options import DeviceOptions
from will.base.log import Notices
from will.builder.assembly import assemble
from will.builder.builtins import FAMILIES, RESERVED_SECTIONS, StackOptions, Vocabularies
from will.builder.expansion import Expansion
from will.builder.families import with_models
from will.builder.open_values import SECTION as SEARCH
from will.builder.open_values import SearchOptions, without_searches
from will.builder.plugins import load_plugin
from will.builder.ports import TARGET
from will.builder.strays import check_other_sections, refuse_keys_of_other_ops
from will.builder.topology import link
from will.config.difference import full_name
from will.config.ini import COMMON, Entry, Origin
from will.config.option import UnknownWordError
from will.config.reader import Reader
from will.config.render import merge, render
from will.config.stack import PLUGINS, Stack
from will.config.vocabulary import account_for_unused
from will.data.options import OF_ONE_INPUT, DataOptions
from will.data.per_input import PerInput
from will.data.preparer import OF_ONE_INPUT as PREPARED_FOR_ONE_INPUT
from will.data.preparer import SECTION as PREPARER
from will.data.preparer import DataPreparer
from will.errors import InputError
from will.net import FIRST, LAST, Net
from will.ops.registry import Registry
from will.training.options import OF_EXPORT, RunOptions
from will.training.stages import stages_of

T = TypeVar("T", bound=PerInput)

_PLUGINS = StackOptions.declared[PLUGINS]


@dataclass(frozen=True)
class Settings:
    run: RunOptions
    data: DataOptions
    preparer: DataPreparer
    device: DeviceOptions
    net: Net
    text: str
    """The merged config, as one INI."""
    layer_variables: frozenset[str]
    """The folded names of the variables that the layers depend on."""
    untrainable: str = ""
    """Why a checkpoint's config serves only to run the net: its preparer is not at hand."""
    idle: frozenset[str] = frozenset()
    """The keys that have no effect with the chosen type, solver or other keys."""


def read_settings(
    stack: Stack, registry: Registry, notices: Notices, strict: bool, unsized: Collection[str] = ()
) -> Settings:
    """Checks everything but what depends on the `unsized` inputs, whose sizes are placeholders."""
    stack = without_searches(stack, Vocabularies(registry))
    load_plugins(stack, registry)
    vocabulary = Vocabularies(registry)
    expansion = Expansion(stack.entries, registry, vocabulary)
    if expansion.models:
        stack = with_models(stack, expansion.models, notices)
        expansion = Expansion(stack.entries, registry, vocabulary)
    reader = Reader(stack, expansion.expanded)
    reader.choosers = {family.chooser.name for family in FAMILIES}
    reader.warnings += expansion.warnings
    for line in expansion.unread:
        reader.skip(line)
    reader.value(_PLUGINS, COMMON)
    run = reader.read(RunOptions, COMMON)
    data = reader.read(DataOptions, COMMON)
    device = reader.read(DeviceOptions, COMMON)
    reader.read(SearchOptions, SEARCH)
    if untrainable := _lacking_preparer(reader, registry):
        preparer = registry.members(DataPreparer)[DataPreparer.chooser.default]()
    else:
        preparer = registry.read(DataPreparer, reader, PREPARER)
    # A checkpoint's config holds a [search] only if that is one of its layers.
    is_layer = SEARCH in reader.sections and reader.sections[SEARCH].stored
    reserved = [*RESERVED_SECTIONS, *([] if is_layer else [SEARCH])]

    def owns_target(name: str) -> bool:
        return expansion.keys.takes(TARGET.name, reader.entries(name))

    links = link(reader, reserved, expansion.heads, expansion.dormant, owns_target)
    links = replace(links, groups=expansion.groups)
    quantiles = data.quantiles if data.quantiles or data.horizon else None
    net = assemble(links, reader, registry, unsized, quantiles)
    inputs = (
        {k: net.layers[k].tied_to or k for k in net.inputs} if net else {k: k for k in links.firsts}
    )
    data = _for_each_input(data, OF_ONE_INPUT, inputs, reader)
    preparer = _for_each_input(preparer, PREPARED_FOR_ONE_INPUT, inputs, reader)
    check_other_sections(reader, vocabulary, links, reserved)
    read = [each for each in (*reserved, *links.inputs) if not (untrainable and each == PREPARER)]
    unknown = account_for_unused(reader, vocabulary, read)
    if net is not None:
        refuse_keys_of_other_ops(reader, registry, net, stack.entries)
    reader.report(notices, strict)
    if net is None:
        raise InputError(f"[{FIRST}] node cannot be auto, as it decides the size of {LAST}; set it")
    validates = data.validation_split or data.validation_data_file
    if validates and "result" not in run.origins and stages_of(net, run.train_epoches)[1:]:
        run.result = "best"  # so that thawing layers cannot spoil what an earlier stage reached
    # A later will may know a key that this one ignored; the checkpoint must not change its meaning.
    sections = {*RESERVED_SECTIONS, *links.readers}
    heeded = expansion.as_written(all_entries(stack), sections, unknown)
    merged = merge(heeded, vocabulary)
    merged[COMMON] = [entry for entry in merged[COMMON] if entry.key not in OF_EXPORT]
    text, variables = render(merged), expansion.variables_of(net.layers)
    idle = frozenset(full_name(entry.section, entry.key) for entry in reader.idle)
    return Settings(run, data, preparer, device, net, text, variables, untrainable, idle)


def _for_each_input(
    options: T, keys: Collection[str], inputs: Mapping[str, str], reader: Reader
) -> T:
    """The options, with each input's own values. `inputs` has each one's section."""
    found: dict[str, T] = {}
    for name, section in inputs.items():
        for key, declaration in ((key, options.declared[key]) for key in keys):
            if entry := reader.take(declaration, section):
                if name not in found:
                    found[name] = copy.copy(options)
                    found[name].origins = dict(options.origins)
                setattr(found[name], key, reader.parse(declaration, entry))
                found[name].origins[key] = entry.origin
        if own := found.get(name):
            reader.check(own, section)
    return options.with_inputs(found)


def load_plugins(stack: Stack, registry: Registry) -> None:
    """Run the files in `plugins` and `--plugin`. Without them, other messages would mislead."""
    reader = Reader(stack)
    origin = reader.origin(_PLUGINS, COMMON)
    for path in reader.value(_PLUGINS, COMMON):
        try:
            load_plugin(path, registry)
        except InputError as error:
            raise InputError(f"{origin}: [{COMMON}] {PLUGINS}: {error}") from error
    for path in stack.plugins:
        load_plugin(path, registry)


def all_entries(stack: Stack) -> list[Entry]:
    """The stack's entries, with `--plugin` added to the `plugins` key."""
    if not stack.plugins:
        return list(stack.entries)
    paths: list[Path] = [*Reader(stack).value(_PLUGINS, COMMON), *stack.plugins]
    names = ", ".join(dict.fromkeys(Path(path).as_posix() for path in paths))
    return [*stack.entries, Entry(COMMON, PLUGINS, names, Origin("--plugin"))]


def _lacking_preparer(reader: Reader, registry: Registry) -> str:
    chooser = registry.chooser(DataPreparer)
    entry = reader.find(chooser, PREPARER)
    try:
        if entry and entry.origin.stored:
            chooser.parse(entry.value, entry.origin)
    except UnknownWordError:
        assert entry is not None
        return str(reader.lacking(entry))
    return ""
