"""Tells a block that was only written differently from one that gives other layers."""

from will.builder.builtins import Vocabularies
from will.builder.expansion import Expansion
from will.config import ini
from will.config.difference import Difference, differences
from will.config.outline import BLOCK
from will.config.render import merge, render
from will.errors import InputError
from will.layers.pretrained import Pretrained
from will.ops.registry import Registry


def without_rewording(
    changes: list[Difference], before: str, now: str, registry: Registry
) -> list[Difference]:
    """The `changes` between two configs, without those to blocks if they change no layer."""
    others = [each for each in changes if not each.section.startswith(BLOCK)]
    if others == changes:
        return changes
    vocabulary = Vocabularies(registry)

    def written_out(config: str) -> str:
        entries = ini.parse(config, "", stored=True)[0]
        return render(merge(Expansion(entries, registry, vocabulary).expanded.entries, vocabulary))

    try:
        effects = differences(written_out(before), written_out(now), vocabulary)
    except InputError:
        return changes
    told = {each.name for each in others}
    return others if all(e.name in told or _is_of_naming(e) for e in effects) else changes


def _is_of_naming(change: Difference) -> bool:
    """Whether the same pretrained weights are only named otherwise, or with their commit."""
    if change.key == "pretrained":
        return change.now.partition("@")[0] == change.before
    return change.key in Pretrained.declared
