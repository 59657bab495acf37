"""The keys that may be `auto`, and how a stack gets values for them."""

from collections.abc import Collection
from dataclasses import replace

from will.activations.base import Activation
from will.base.shape import Shape
from will.builder.ports import TARGET, head_names, is_input
from will.config import ini
from will.config.ini import Entry, fold, without_comment
from will.config.option import split_list
from will.config.outline import COLUMNS, FEATURE, TYPE, VARS, by_key, by_section
from will.config.stack import Stack
from will.data.features.audio import Audio
from will.data.inference.sizes import Sizes
from will.data.ports import OutputPort, Ports
from will.layers.column_embedding import ColumnEmbedding
from will.net import FIRST, LAST, Net
from will.training.metric import AUTO

Place = tuple[str, str]
"""A section and a key."""

NODE, ACTIVE, LAYOUT = "node", "active", "layout"
_OF_SOUND = {(VARS, "frames"), (VARS, "seconds")}
_OF_VARS = {"rows": "1000", "columns": "1", "frames": "128", "windows": "1000", "classes": "0"}
_OF_VARS |= {"seconds": "5", "steps": "1", "history": "16"}
_OF_VARS |= {fold("image_width"): "256", fold("image_height"): "256"}
_OF_INPUTS, _OF_OUTPUTS = {NODE: "1"}, {NODE: "2", ACTIVE: "sigmoid"}


class Auto:
    """A stack's deciding entries that say `auto`.

    Until the data decides, each has a placeholder, so that the rest of the config can be checked.
    """

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self.entries: dict[Place, Entry] = {}
        self._placeholders = Sizes()
        self.inputs: list[str] = []
        """The inputs whose size is `auto`."""
        self.waiting: dict[str, str] = {}
        """The `feature` of each input whose columns are open."""
        for name, entries in by_section(stack.entries).items():
            keys, placeholders = _by_name(entries), _placeholders(name, entries)
            for key in (key for key in placeholders if _word(keys.get(key)) == AUTO):
                self.entries[name, key] = keys[key]
                self._placeholders[name, key] = placeholders[key]
                if key == NODE and is_input(name, entries):
                    self.inputs.append(name)
                elif key == COLUMNS and name != VARS:
                    self.waiting[name] = _word(keys[FEATURE])

    def __bool__(self) -> bool:
        return bool(self.entries)

    def values(self, sizes: Sizes) -> Sizes:
        """The value of each `auto` key. If layer_out stands for several layers, it gets lists."""
        heads = [name for name in head_names(len(sizes)) if (name, ACTIVE) in sizes]
        for key in _OF_OUTPUTS if heads[1:] and not self._has(heads[1]) else ():
            sizes = sizes | {(LAST, key): ", ".join(sizes[name, key] for name in heads)}
        return {at: sizes.get(at, usual) for at, usual in self._placeholders.items()}

    def filled(self, sizes: Sizes) -> Stack:
        return self._stack.with_values(
            {self.entries[at]: v for at, v in self.values(sizes).items()}
        )

    def describe(self, sizes: Sizes) -> str:
        shown = {at: v for at, v in self.values(sizes).items() if at[0] != VARS and at[1] != LAYOUT}
        return ", ".join(f"{'.'.join(at)} = {value}" for at, value in shown.items() if value)

    def stored_in(self, config: str) -> Sizes | None:
        """The values in a checkpoint's config, or None if it gives one in some other way."""
        sections = {k: _by_name(v) for k, v in by_section(ini.parse(config, "")[0]).items()}
        layouts = [keys[LAYOUT].value for keys in sections.values() if LAYOUT in keys]
        sizes = Sizes()
        for (section, key), usual in self._placeholders.items():
            entry = sections.get(section, {}).get(key)
            lacking = {ACTIVE: "none", LAYOUT: next(iter(layouts), usual)}.get(key, "")
            value = sizes[section, key] = (entry and entry.value) or lacking
            is_count = key == NODE or section == VARS
            if "${" in value or (
                is_count and not _are_counts(value.replace(".", "", key == "seconds"))
            ):
                return None
        return sizes if config else None

    def ports(self, net: Net, metric: str, are_open: bool) -> Ports:
        """The net's ports. `are_open` says that it was built with placeholders."""
        ports, metric = Ports.of(net), metric if len(net.outputs) == 1 else AUTO
        inputs = {
            k: replace(v, is_open=are_open and k in self.inputs) for k, v in ports.inputs.items()
        }
        if not _OF_SOUND.isdisjoint(self.entries) and FIRST in inputs:
            inputs[FIRST] = replace(inputs[FIRST], feature=Audio.name)
        outputs = {}
        for name, port in ports.outputs.items():
            section = LAST if name in head_names(len(net.outputs)) and not self._has(name) else name
            keys = {key for key in _OF_OUTPUTS if (section, key) in self.entries}
            port = replace(port, follows_data=ACTIVE in keys)
            if are_open and port.pixel_classes:
                port = replace(port, is_open=(VARS, "classes") in self.entries)
            elif are_open:
                port = _opened(port, keys, metric, net.outputs[name].cost.name)
            outputs[name] = port
        return Ports(inputs, outputs)

    def _has(self, section: str) -> bool:
        return any(entry.section == section for entry in self._stack.entries)


def _opened(port: OutputPort, keys: Collection[str], metric: str, cost: str) -> OutputPort:
    classifies: bool | None = port.probabilities
    if ACTIVE in keys and metric not in ("loss", AUTO):
        classifies = metric not in ("rmse", "mae")
    elif ACTIVE in keys:  # the placeholder's own cost is cross_entropy
        classifies = None if cost == "cross_entropy" else False
    return replace(
        port,
        shape=Shape.flat(1) if NODE in keys else port.shape,
        is_open=NODE in keys,
        open_activation=ACTIVE in keys,
        classifies=classifies,
    )


def _placeholders(section: str, entries: list[Entry]) -> dict[str, str]:
    """A placeholder for each key that may be `auto` in the section."""
    keys = by_key(entries)
    if section == VARS:
        return _OF_VARS
    if is_input(section, entries):
        return _OF_INPUTS | ({COLUMNS: ""} if FEATURE in keys and section != FIRST else {})
    if section == LAST or TARGET.name in keys:
        return _OF_OUTPUTS
    return {LAYOUT: "0, 0, 0, 0, 0"} if _word(keys.get(TYPE)) == fold(ColumnEmbedding.name) else {}


def _by_name(entries: list[Entry]) -> dict[str, Entry]:
    """The last entry for each key. `active` has several spellings."""
    return {ACTIVE if fold(e.key) in Activation.chooser.keys else fold(e.key): e for e in entries}


def _word(entry: Entry | None) -> str:
    return fold(without_comment(entry.value)) if entry else ""


def _are_counts(text: str) -> bool:
    return all(each.isdecimal() and len(each) < 20 for each in split_list(text) or [""])
