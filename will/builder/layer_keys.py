"""What expansion must know of the registered layers and their keys."""

from collections.abc import Iterable, Sequence

from will.activations.base import Activation
from will.builder.assembly import layer_options
from will.builder.joins import INPUTS
from will.builder.ports import COST_WEIGHT, TARGET
from will.config.ini import Entry, excerpt, fold, without_comment
from will.config.option import split_list, suggestion
from will.config.outline import NEXT, REPEAT, TYPE, by_key
from will.config.stack import shipped_configs
from will.layers.base import Layer
from will.ops.registry import Registry

ACTIVE = "active"
OF_AN_OUTPUT = TARGET.keys | COST_WEIGHT.keys


class LayerKeys:
    def __init__(self, registry: Registry) -> None:
        self._types = {fold(name): name for name in registry.chooser(Layer).choices}
        options, of_types = list(layer_options(registry)), set(map(id, registry.options(Layer)))
        of_one_layer = {TYPE, NEXT, REPEAT, *OF_AN_OUTPUT, *INPUTS.keys, *Activation.chooser.keys}
        self.shareable = {key for each in options for key in each.keys} - of_one_layer
        """The keys that a block's header may set for the block's own layers."""
        of_the_rest = (each for each in options if id(each) not in of_types)
        self.handed_down = {key for each in of_the_rest for key in each.keys} - of_one_layer
        """The keys that any block takes and passes to nested blocks: all but the types' own."""
        self._own_options = {
            (key, family.chooser.name, fold(name))
            for family in (Layer, Activation)
            for member in registry.members(family).values()
            for each in member.declared.values()
            for key in each.keys & {REPEAT, *TARGET.keys}
            for name in (member.name, *member.other_names)
        }

    def is_type(self, name: str) -> bool:
        return fold(name) in self._types

    def takes(self, option: str, entries: Iterable[Entry]) -> bool:
        """Whether a layer uses a plugin that has its own option of that name."""
        found = by_key(entries) if self._own_options else {}
        return any(
            (option, key, fold(name)) in self._own_options
            for key in found.keys() & {TYPE, ACTIVE}
            for name in split_list(without_comment(found[key].value))
        )

    def about_type(self, name: str, blocks: Sequence[str]) -> str:
        """What to say of an unknown type, if a block was probably meant."""
        if not name:
            return ""
        for file in shipped_configs().glob("*.ini"):
            if fold(file.stem.replace("-", "")) == fold(name):
                return f"no block has that name; add extends = {file.name} to [will]"
        hint = suggestion(name, [*self._types.values(), *blocks])
        if not blocks or (hint and hint != suggestion(name, blocks)):
            return ""
        names = ", ".join(map(excerpt, blocks[:10]))
        return f"no type or block has that name{hint or f'; the blocks are {names}'}"
