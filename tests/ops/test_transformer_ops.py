"""The shapes of the transformer's ops, and what they say of keys that do not fit."""

import pytest
from support import chain_ini, settings_of

from will.errors import InputError


@pytest.mark.parametrize(
    ("shape", "keys", "places", "output"),
    [
        ("4, 3, 2", "grid = 5", 25, "4x3x2"),
        ("4, 3, 2", "grid = 5, 2; class_token = 1", 11, "13x1x2"),
        ("4, 1, 2", "grid = 9", 9, "4x1x2"),
    ],
)
def test_a_grid_is_a_square_or_a_length(shape, keys, places, output):
    net = settings_of(chain_ini(f"data = {shape}", f"type = position_embedding; {keys}")).net
    assert net.output.parameters["weight"].shape == (1, places, 2)
    assert str(net.output.shape) == output


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (["type = attention; heads = 4"], "heads = 4 must divide the input's 6 channels"),
        (["type = slice; start = 3; stop = 3"], "select some of the input's 5 steps"),
        (["type = slice; stop = 6"], "between -5 and 5"),
        (["type = position_embedding; grid = 1, 2, 3"], "a width and a height"),
        (["type = direct; active = normalize; normalize_std = 1, 2"], "has 2 numbers"),
        (["type = conv; active = layer_norm"], "would erase a single one"),
        (
            [
                "type = direct; next = layer_2, layer_out",
                "type = conv",
                "type = combine; combine_type = multiply",
            ],
            "multiply needs inputs of one shape",
        ),
    ],
)
def test_keys_that_do_not_fit_are_refused(layers, message):
    text = chain_ini("data = 5, 2, 6", *layers).replace("layer_out\nnext = layer_2", "layer_out")
    with pytest.raises(InputError, match=message):
        settings_of(text)
