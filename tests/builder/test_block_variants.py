"""A block as a variant of another, its defaults for an input, and `next_of_each`."""

import pytest
from support import write

from will.config.stack import Stack
from will.errors import InputError
from will.experiment.config import Config

NET = """
[block.base]
size = 3
[block.base.in]
node = ${size}
next = out
[block.base.out]
type = full_connect
node = ${2 * size}
[block.wide]
type = base
size = 5
[layer_in]
next = layer_out
[layer_out]
type = wide
"""


def config_of(*overrides, text=NET):
    stack = Stack().with_file(write("net.ini", text))
    for each in overrides:
        stack = stack.with_override(each)
    return Config.blank(strict=True).with_stack(stack)


def sizes(*overrides):
    return [each.shape.size for each in config_of(*overrides).outline.net.layers.values()]


def test_a_variant_has_its_bases_layers_and_its_own_defaults():
    assert sizes() == [5, 10]
    assert sizes("layer_out.type=base") == [3, 6]
    assert sizes("block.wide.out.node=7") == [5, 7]


def test_variants_pass_a_parameter_on_through_one_line():
    layers = config_of(text="[will]\nextends = unet.ini").outline.net.layers
    narrowed = [each.shape.channels for name, each in layers.items() if name.endswith("narrow")]
    assert narrowed == [128, 64, 32, 16]


def test_blocks_cannot_be_variants_of_each_other():
    with pytest.raises(InputError, match=r"needs a last layer|names the block that this varies"):
        sizes("block.base.type=wide")


@pytest.mark.parametrize("own", ["node=4", "data=4", "data=2,2"])
def test_an_inputs_own_size_wins(own):
    assert sizes(f"layer_in.{own}") == [4, 10]


def test_a_default_is_below_the_same_key_for_all_inputs():
    def fit(*more):
        settings = config_of("block.base.in.image_fit=crop", *more).outline
        return settings.preparer.of_input("layer_in").image_fit

    assert fit() == "crop"
    assert fit("data_preparer.image_fit=pad") == "pad"


def test_blocks_that_want_different_inputs_are_refused():
    more = "[layer_in]\nnext = layer_a, layer_b\n[layer_out]\ntype = combine\n"
    more += "[layer_a]\ntype = base\nnext = layer_out\n[layer_b]\ntype = wide\nnext = layer_out\n"
    with pytest.raises(InputError, match="want node = 3 and 5"):
        _ = config_of(text=NET + more).outline


def test_only_a_change_of_the_layers_is_a_change_of_a_block():
    stored = config_of().outline.text
    assert not config_of("block.base.size=4").changes_since(stored)
    assert [each.name for each in config_of("block.wide.size=4").changes_since(stored)] == [
        "block.wide.size"
    ]
