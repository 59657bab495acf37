"""Reads a whole stack, and reports all of its mistakes before any data is loaded."""

from dataclasses import dataclass

from will.assembly import assemble
from will.backends.options import DeviceOptions
from will.catalogue import RESERVED_SECTIONS, Vocabularies
from will.config.ini import COMMON
from will.config.option import suggestion
from will.config.reader import Reader
from will.config.render import render
from will.config.stack import Stack
from will.data import preparer
from will.data.options import DataOptions
from will.links import link
from will.net import Net
from will.notices import Notices
from will.plugins import load_plugin
from will.registry import Registry
from will.training.options import RunOptions


@dataclass(frozen=True)
class Settings:
    run: RunOptions
    data: DataOptions
    preparer: preparer.DataPreparer
    device: DeviceOptions
    net: Net
    text: str
    """The merged config, as one INI."""


def read_settings(stack: Stack, registry: Registry, notices: Notices, strict: bool) -> Settings:
    reader = Reader(stack)
    for path in stack.plugins:
        load_plugin(path, registry)
    run = reader.read(RunOptions, COMMON)
    data = reader.read(DataOptions, COMMON)
    device = reader.read(DeviceOptions, COMMON)
    data_preparer = registry.read(preparer.DataPreparer, reader, preparer.SECTION)
    links = link(reader, RESERVED_SECTIONS)
    net = assemble(links, reader, registry)
    for section in reader.sections:
        if section not in RESERVED_SECTIONS and section not in links.readers:
            hint = suggestion(section, [*RESERVED_SECTIONS, "layer_in", "layer_out"])
            reader.warn(section, f"is ignored: it is no known section, and no next names it{hint}")
    vocabularies = Vocabularies(registry)
    reader.account_for_the_rest(vocabularies, [*RESERVED_SECTIONS, *links.order])
    reader.report(notices, strict)
    assert net is not None
    return Settings(run, data, data_preparer, device, net, render(stack, vocabularies))
