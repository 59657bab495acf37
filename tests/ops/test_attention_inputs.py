"""Attention that takes a mask, or another layer's tokens."""

import numpy as np
import pytest
from support import assert_close, model_of, random_batch, require, settings_of, training_pass
from support.exports import assert_matches

from will.checks.cases import CASES
from will.errors import InputError

NET = """
[layer_in]
data = 7, 1, 6
next = layer_tokens, layer_mask
[layer_tokens]
type = conv
channel = 6
next = layer_queries, layer_out
[layer_queries]
type = slice
stop = {queries}
next = layer_out
[layer_mask]
type = extract
next = layer_out
[layer_out]
type = cross_attention
heads = 2
key_mask = 1
inputs = layer_queries, layer_tokens, layer_mask
"""
SELF = (
    NET.replace("cross_", "")
    .replace("layer_queries, ", "")
    .replace("[layer_queries]\ntype = slice\nstop = {queries}\nnext = layer_out\n", "")
)


@pytest.mark.parametrize(("text", "queries"), [(NET, 1), (NET, 2), (NET, 5), (SELF, 7)])
def test_masked_attention_and_its_gradients_match_pytorch(text, queries):
    torch, model = require("torch"), model_of(text.format(queries=queries))
    F, (x, y) = torch.nn.functional, random_batch(model.net, 3)
    x[:, 0, 0, 3] = 1  # PyTorch needs one key at least
    w = {k: torch.tensor(v, requires_grad=True) for k, v in model.parameters.stored().items()}
    tokens = F.conv2d(torch.tensor(x), w["layer_tokens.weight"], w["layer_tokens.bias"])
    tokens = tokens[:, :, 0].permute(2, 0, 1)
    into, out = ([w[f"layer_out.{n}_proj_{k}"] for k in ("weight", "bias")] for n in ("in", "out"))
    settings = (6, 2, *into, None, None, False, 0, *out)
    a, _ = F.multi_head_attention_forward(
        tokens[:queries], tokens, tokens, *settings, key_padding_mask=torch.tensor(x[:, 0, 0] <= 0)
    )
    expected = ((a.permute(1, 2, 0) - torch.tensor(y[:, :, 0])) ** 2).sum() / 6
    expected.backward()
    loss, gradients = training_pass(model, x, y)
    assert_close(loss, expected.item(), 1e-11)
    assert gradients.keys() == w.keys()
    for name, gradient in gradients.items():
        assert_close(gradient, w[name].grad, 1e-11, name)


@pytest.mark.parametrize("case", ["encoder and decoder", "frozen encoder"])
def test_the_export_matches(case):
    assert_matches(model_of(CASES[case].settings().text))


@pytest.mark.parametrize(("buckets", "distance"), [(32, 128), (8, 20), (64, 256)])
def test_distances_fall_into_t5s_buckets(buckets, distance):
    keys = f"relative_buckets = {buckets}\nrelative_distance = {distance}"
    op, ahead = settings_of(SELF + keys).net.output.op, np.arange(-600, 600)
    bucket = require("transformers.models.t5.modeling_t5").T5Attention._relative_position_bucket
    expected = bucket(require("torch").tensor(ahead), True, buckets, distance)
    assert op.buckets(ahead).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("layer_tokens, layer_mask\n", "layer_mask, layer_tokens\n", "last input is the mask"),
        ("key_mask = 1", "", "has several inputs"),
        ("type = attention", "type = cross_attention", "takes 3 inputs, and has 2"),
        ("7, 1, 6", "7, 1, 6\npadding_value = nan", "a mask or padded sequences, not both"),
        ("heads = 2", "relative_buckets = 3", "at least 4"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        settings_of(SELF.replace(old, new))
