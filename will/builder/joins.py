"""Layers with several inputs: their order, and likely mistakes."""

import re
from collections.abc import Collection

from will.config.findings import listed
from will.config.ini import excerpt
from will.config.option import option
from will.config.outline import IN, layer_names
from will.config.reader import Reader
from will.layers.base import Layer
from will.layers.combine import Combine
from will.net import Links, NetLayer
from will.ops.registry import chosen_by

INPUTS = chosen_by(
    "inputs",
    option((), "The order of a layer's inputs; by default, by name.", kind=str, many=True),
)


def in_order(reader: Reader, name: str, sources: list[str], dormant: Collection[str]) -> list[str]:
    """The sources in the order of `inputs`, or else by name with a block's own input first."""
    local = _local_names(reader, name, sources)
    sources = list(local)
    entry = reader.take(INPUTS, name)
    if entry is None or not reader.parse(INPUTS, entry):
        return sources
    stated = layer_names(entry.value, {*local, *local.values()})
    place = {word: at for at, word in enumerate(stated) if word not in dormant}
    places = {source: place.get(source, place.get(local[source], -1)) for source in sources}
    if set(places.values()) != set(place.values()):
        message = (
            f"inputs = {excerpt(entry.value)}: it must list the layers whose next names this one, "
            f"which are {listed(dict.fromkeys(local.values())) or 'none'}"
        )
        reader.refuse(name, message, entry.origin)
    return sorted(sources, key=places.__getitem__)


def check_join(layer: NetLayer, reader: Reader, links: Links) -> None:
    combine = layer.connection
    joins_inputs = any(layer.name in links.readers.get(name, ()) for name in links.dormant)
    if not isinstance(combine, Combine) or joins_inputs or any(e.tied_to for e in layer.inputs):
        return
    names = list(_local_names(reader, layer.name, [each.name for each in layer.inputs]).values())
    if len(names) == 1 and not combine.factors:
        message = (
            f"combine has only one input, {excerpt(names[0])}; "
            "for a skip connection, name this layer in the next of an earlier one too"
        )
        reader.warn(layer.name, message, reader.origin(Layer.chooser, layer.name))
    numbered = [name for name in names if name != IN]
    order_matters = combine.combine_type == "concat" or len(set(combine.factors)) > 1
    is_surprising = numbered != sorted(numbered, key=_by_number)
    if order_matters and is_surprising and not reader.find(INPUTS, layer.name):
        message = f"takes its inputs by name: {listed(names)}; for another order, set inputs"
        reader.note(layer.name, message)


def _local_names(reader: Reader, name: str, sources: list[str]) -> dict[str, str]:
    """What the layer's own section calls each source, in their default order."""
    generated = reader.generated
    block = generated[name].block if name in generated else ()

    def local_name(source: str) -> str:
        path = generated[source].path if source in generated else (source,)
        return path[len(block)] if path[: len(block)] == block else IN

    names = {source: local_name(source) for source in sorted(sources)}

    def rank(source: str) -> tuple[bool, str, str]:
        """A sort key that keeps the copies of one layer in order."""
        local = names[source]
        return not block or local != IN, local, _by_number(source) if local != IN else ""

    return {source: names[source] for source in sorted(names, key=rank)}


def _by_number(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
