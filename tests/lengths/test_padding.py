"""Padding changes no sample's output or gradient: a padded batch against each sample alone."""

import numpy as np
import pytest
from support import (
    assert_close,
    chain_ini,
    model_of,
    output_of,
    require,
    settings_of,
    training_pass,
)
from support.cuda import gpu, gpu_backend
from support.exports import assert_matches
from support.op_cases import RECURRENT_OPS

from will.backends.base import Backend
from will.backends.cpu.backend import CompiledBackend
from will.base.log import Notices
from will.errors import InputError

__all__ = ["gpu"]

LENGTHS, FEATURES = [9, 5, 13, 6, 8], 3
LAST, MEAN = "type = slice; start = -1", "type = pool; pool_type = average; window = global"
MAXIMUM, OUT = "type = pool; window = global", "type = fc; node = 2"
# Its bias fills the padded steps with large values, so that any leak shows.
FRONT = "type = conv; channel = 4; active = scale; scale = 3"
CONV = "type = conv; channel = 4; window = "
BODIES = {
    "last step": [LAST],
    "mean": [MEAN],
    "maximum": [MAXIMUM],
    "mean with padding": ["type = pool; pool_type = average_padding; window = global"],
    "lstm, both ways": ["type = lstm; node = 3; bidirectional = 1; rnn_num_layers = 2", MEAN],
    "gru, both ways": ["type = gru; node = 3; bidirectional = 1", MAXIMUM],
    "rnn": ["type = rnn; node = 3; active = layer_norm", LAST],
    "attention": ["type = attention; heads = 2", "type = attention", MEAN],
    "convs": [f"{CONV}4, 1; padding = same", f"{CONV}2, 1; dilation = 2; padding = same", LAST],
    "strided convs": [f"{CONV}3, 1; stride = 2", f"{CONV}1; stride = 2; padding = 2, 0", MEAN],
    "causal": [f"{CONV}3; stride = 2; padding = causal", f"{CONV}2; padding = causal", MAXIMUM],
    "max pools": [
        "type = pool; window = 3, 1; stride = 2; padding = 1, 0; ceil_mode = 1",
        "type = pool; window = 2, 1; padding = same",
        MEAN,
    ],
    **{
        f"{kind} pools": [
            f"type = pool; pool_type = {kind}; window = 4, 1; stride = 3; padding = 1, 0; "
            "ceil_mode = 1",
            f"type = pool; pool_type = {kind}; window = 3, 1; stride = 1; padding = same",
            f"type = pool; pool_type = {kind}; window = 2; padding = causal",
            MEAN,
        ]
        for kind in ("average", "average_padding")
    },
    "slices": ["type = slice; start = 1; stop = -1", "type = slice; start = -3; stop = -1", MEAN],
    "residual": [
        "type = direct; next = layer_3, layer_4",
        f"{CONV}3, 1; padding = same",
        "type = combine",
        MEAN,
    ],
}
# A sample alone would get other weights, or other statistics.
OF_A_BATCH = {
    "bn": [f"{CONV}3, 1; padding = same; active = bn, tanh", f"{CONV}2, 1; active = bn", MEAN],
    "class token": [
        "type = position_embedding; class_token = 1; grid = 40",
        "type = attention; heads = 2",
        "type = slice; stop = 1",
    ],
    "samples shorter than a window": [f"{CONV}7, 1", "type = pool; window = 4, 1", MEAN],
}
EVERY = BODIES | OF_A_BATCH
QUICK = ("lstm, both ways", "attention")


def net_text(body, width, padded=True, height=1):
    first = f"data = {width}, {height}, {FEATURES}" + "; padding_value = nan" * padded
    text = chain_ini(first, FRONT, *body, OUT)
    return text.replace("next = layer_3, layer_4\nnext = layer_3", "next = layer_3, layer_4")


def batch(width, height=1):
    random = np.random.default_rng(0)
    x = np.full((len(LENGTHS), FEATURES, height, width), np.nan)
    for row, length in zip(x, LENGTHS, strict=True):
        row[..., :length] = random.normal(size=(FEATURES, height, length))
    return x, random.normal(size=(len(x), 2, 1, 1))


def results(body, width, backend=None):
    """The loss, the gradients and the output, after one update of the running statistics."""
    model, (x, y) = model_of(net_text(body, width), len(LENGTHS), backend), batch(width)
    loss, gradients = training_pass(model, x, y)
    return {"loss": loss, "output": output_of(model, x), **gradients}


def assert_same(found, expected, tolerance):
    largest = max(np.abs(each).max() for each in expected.values())
    for name, values in expected.items():  # a bias before bn has no gradient, but for rounding
        np.testing.assert_allclose(found[name], values, 0, tolerance * largest, False, name)


def assert_like_each_sample_alone(body, height=1):
    model, (x, y) = model_of(net_text(body, 16, height=height), len(LENGTHS)), batch(16, height)
    alone, outputs = [], []
    for at, length in enumerate(LENGTHS):
        plain, sample = model_of(net_text(body, length, False, height)), x[[at], ..., :length]
        alone.append(training_pass(plain, sample, y[[at]])[1])
        outputs.append(output_of(plain, sample))
    assert_close(output_of(model, x), np.concatenate(outputs), 1e-12)
    means = {name: np.mean([each[name] for each in alone], axis=0) for name in alone[0]}
    assert_same(training_pass(model, x, y)[1], means, 1e-12)


@pytest.mark.parametrize("name", BODIES)
def test_a_padded_sample_is_like_the_sample_alone(name):
    assert_like_each_sample_alone(BODIES[name])


def test_so_is_a_padded_image():
    assert_like_each_sample_alone([f"{CONV}3; padding = 1", "type = pool; window = 2", MEAN], 5)


@pytest.mark.parametrize("name", OF_A_BATCH)
def test_more_padding_changes_nothing(name):
    assert_same(results(EVERY[name], 29), results(EVERY[name], 13), 1e-12)


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in EVERY]
)
def test_the_compiled_kernels_agree_at_another_width(name):
    found = results(EVERY[name], 21, CompiledBackend(2, Notices(quiet=True)))
    assert_same(found, results(EVERY[name], 13), 1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("name", EVERY)
def test_the_gpu_agrees_at_another_width(name):
    assert_same(results(EVERY[name], 37, gpu_backend()), results(EVERY[name], 13), 1e-5)


@pytest.mark.parametrize("name", EVERY)
def test_onnx_agrees_at_another_width(name):
    runtime = require("onnxruntime")
    from will.export.onnx import to_onnx

    proto = to_onnx(model_of(net_text(EVERY[name], 19)))
    require("onnx").checker.check_model(proto, full_check=True)
    session = runtime.InferenceSession(proto.SerializeToString(), None, ["CPUExecutionProvider"])
    (found,) = session.run(None, {"input": batch(19)[0].astype("f")})
    expected = output_of(model_of(net_text(EVERY[name], 13), len(LENGTHS)), batch(13)[0])
    assert_close(found, expected[:, :, 0, 0], 1e-5)


@pytest.mark.parametrize("layer", RECURRENT_OPS)
def test_recurrent_layers_are_like_pytorchs_on_packed_sequences(layer):
    torch = require("torch")
    text = chain_ini(f"data = 15, 1, {FEATURES}; padding_value = nan", layer, OUT)
    model, (x, y) = model_of(text, len(LENGTHS)), batch(15)
    w = {k: torch.tensor(v, requires_grad=True) for k, v in model.parameters.stored().items()}
    own = {k.removeprefix("layer_1."): v for k, v in w.items() if k.startswith("layer_1.")}
    states = RECURRENT_OPS[layer](None, torch.tensor(x), own, LENGTHS)
    a = states.flatten(1) @ w["layer_out.weight"].T + w["layer_out.bias"]
    ((a - torch.tensor(y).flatten(1)) ** 2).sum().div(2 * len(x)).backward()
    assert_same(training_pass(model, x, y)[1], {k: v.grad.numpy() for k, v in w.items()}, 1e-12)


def test_bn_is_like_pytorchs_on_the_real_steps():
    torch = require("torch")
    text = chain_ini(f"data = 15, 1, {FEATURES}; padding_value = nan; active = bn, tanh", MEAN, OUT)
    model, (x, y) = model_of(text, len(LENGTHS)), batch(15)
    stored = model.parameters.stored().items()
    w = {k: torch.tensor(v, requires_grad="running" not in k) for k, v in stored}
    steps = torch.cat([torch.tensor(x[at, :, 0, :n].T) for at, n in enumerate(LENGTHS)])
    keys = ("running_mean", "running_var", "weight", "bias")
    steps = torch.nn.functional.batch_norm(steps, *(w[f"layer_in.bn.{k}"] for k in keys), True)
    means = torch.stack([each.mean(0) for each in steps.tanh().split(LENGTHS)])
    a = means @ w["layer_out.weight"].T + w["layer_out.bias"]
    ((a - torch.tensor(y).flatten(1)) ** 2).sum().div(2 * len(x)).backward()
    for name, gradient in training_pass(model, x, y)[1].items():
        assert_close(gradient, w[name].grad, 1e-12, name)
    assert_same(model.parameters.stored(), {k: v.detach().numpy() for k, v in w.items()}, 1e-12)


STEP_LABELS = (f"{CONV}3, 1; padding = same", "type = direct; active = pixel_softmax")


def labels_of_steps(width, padded=True):
    first = f"data = {width}, 1, {FEATURES}" + "; padding_value = nan" * padded
    text = chain_ini(first, FRONT, *STEP_LABELS, common="dice_weight = 1")
    return model_of(text, len(LENGTHS))


def test_padded_steps_count_for_nothing_whatever_their_label():
    model, (x, _) = labels_of_steps(16), batch(16)
    y = np.random.default_rng(0).integers(4, size=(len(x), 1, 1, 16))
    outputs, alone = output_of(model, x), []
    for at, length in enumerate(LENGTHS):
        plain, sample = labels_of_steps(length, False), x[[at], ..., :length]
        loss, gradients = training_pass(plain, sample, y[[at], ..., :length])
        alone.append({"loss": loss, **gradients})
        assert_close(outputs[[at], ..., :length], output_of(plain, sample), 1e-12)
        assert not outputs[at, ..., length:].any()
    means = {name: np.mean([each[name] for each in alone], axis=0) for name in alone[0]}
    loss, gradients = training_pass(model, x, y)
    assert_same({"loss": loss, **gradients}, means, 1e-12)


def test_onnx_gives_padded_steps_no_label():
    assert_matches(labels_of_steps(16))


def test_the_padding_id_and_its_vector_do_not_matter():
    def run(width, padding):
        first = f"node = {width}; padding_value = {padding}"
        embedding = "type = embedding; num_embeddings = 9; node = 4"
        body = (*BODIES["convs"][:2], "type = attention", *BODIES["gru, both ways"], OUT)
        model = model_of(chain_ini(first, embedding, *body), len(LENGTHS), Backend(np.float64))
        x, y = batch(width)
        ids = np.where(np.isnan(x[:, 0]), padding, np.abs(3 * x[:, 0]) % 7 // 1).astype(int)
        return training_pass(model, ids, y)[1]

    gradients = run(13, 7)
    assert_same(run(20, 8), gradients, 1e-12)
    assert not gradients["layer_1.weight"][7:].any()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (["type = direct; active = softmax"], r"\[layer_2\] softmax would mix padding"),
        (["type = direct; active = bn; bn_type = per_active"], "bn would mix padding"),
        (["type = direct; active = recurrent"], "recurrent would mix padding"),
        (["type = direct; data = 8, 1, 8"], "direct would mix padding"),
        (["type = pool; reverse = 1; window = 2, 1"], "pool would mix padding"),
        ([f"{CONV}3, 1; stride = 2; padding = same"], "set padding = 1, 0"),
        (["type = slice; start = -9; stop = 12"], "must both count from the end"),
        (["type = position_embedding; grid = 9"], "at least the 16 steps"),
    ],
)
def test_what_would_depend_on_the_padding_is_refused(body, message):
    with pytest.raises(InputError, match=message):
        settings_of(net_text(body, 16))


def test_branches_must_give_each_sample_the_same_length():
    text = net_text([f"{CONV}2, 1; stride = 2", "type = combine"], 16)
    text = text.replace("next = layer_2", "next = layer_2, layer_b")
    text += "[layer_b]\ntype = pool\nnext = layer_3\n"
    settings_of(f"{text}window = 2, 1")
    with pytest.raises(InputError, match="joins sequences of different lengths"):
        settings_of(f"{text}window = 2, 1\nceil_mode = 1")


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (["data = 9, 1, 2; padding_value = nan", "type = gru; node = 2"], "cannot be scored"),
        (["data = 9, 1, 2; padding_value = nan", f"{STEP_LABELS[1]}; cost = l1"], "would count"),
        (["node = 9; padding_value = 0", OUT], "has no steps to pad"),
        (
            ["node = 9; padding_value = nan", "type = embedding; num_embeddings = 3; node = 2"],
            "ids",
        ),
        (["node = 9; padding_value = 3", "type = embedding; num_embeddings = 3; node = 2"], "= 4"),
    ],
)
def test_the_ends_of_a_padded_net_are_checked(layers, message):
    with pytest.raises(InputError, match=message):
        settings_of(chain_ini(*layers))
