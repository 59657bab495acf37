"""Nets with several inputs and outputs take the same steps as in PyTorch."""

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from support import assert_close, require, will_json, write
from support.runs import brain_for

torch = require("torch")
nn, F = torch.nn, torch.nn.functional

SAMPLES, BATCH, EPOCHS = 10, 4, 3
COMMON = f"""
[will]
batch = {BATCH}
train_epoches = {EPOCHS}
missing_values = fill
solver = sgd
momentum = 0
weight_decay = 0
learn_rate_base = 0.1
adjust_lr = fixed
lr_bias_scale = 1
use_cuda = 0
load_net = 1
load_file = start.safetensors
[data_preparer]
shuffle = 0
normalize = none
"""
TWO_OF_EACH = """
[layer_in]
data = 5, 4, 2
columns = image
next = layer_conv
[layer_conv]
type = conv
channel = 3
window = 3
active = tanh
next = layer_flat
[layer_flat]
type = full_connect
node = 5
next = layer_join
[layer_words]
type = null
columns = words
node = 6
padding_value = 0
next = layer_vectors
[layer_vectors]
type = embedding
num_embeddings = 9
node = 4
next = layer_mean
[layer_mean]
type = pool
pool_type = average
window = global
next = layer_join
[layer_join]
type = combine
combine_type = concat
next = layer_out, layer_kind
[layer_out]
type = full_connect
node = 1
target = price
cost = huber
[layer_kind]
type = full_connect
node = 3
active = softmax
target = kind
cost_weight = 0.3
"""
SHARED = """
[layer_in]
columns = left, right
data = 5, 4, 3
next = layer_conv
[layer_conv]
type = conv
channel = 3
window = 3
need_bias = 0
active = bn, tanh
next = layer_flat
[layer_flat]
type = full_connect
node = 2
next = layer_join
[layer_join]
type = combine
combine_type = concat
next = layer_out
[layer_out]
type = full_connect
node = 1
"""
KERNELS = pytest.mark.parametrize(
    ("kernels", "real", "tolerance"), [("reference", "double", 1e-9), ("fast", "float", 1e-3)]
)


def saved(**layers):
    module = nn.ModuleDict(layers).double()
    first = tensors_of(module)
    save_file(first, "start.safetensors")
    return module, first


def tensors_of(module):
    state = {k.replace("_bn", ".bn"): v for k, v in module.state_dict().items()}
    return {name: each.numpy().copy() for name, each in state.items() if "num_batches" not in name}


def epoch_losses(module, loss_of):
    optimiser, losses = torch.optim.SGD(module.parameters(), 0.1), np.zeros(EPOCHS)
    for epoch in range(EPOCHS):
        for rows in torch.arange(SAMPLES).split(BATCH):
            optimiser.zero_grad()
            (loss := loss_of(rows)).backward()
            optimiser.step()
            losses[epoch] += loss.item() * len(rows) / SAMPLES
    return losses


def assert_same_changes(checkpoint, module, first, tolerance):
    trained, expected = load_file(checkpoint), tensors_of(module)
    assert {name for name in trained if not name.startswith("solver.")} == expected.keys()
    for name, values in expected.items():
        assert_close(trained[name] - first[name], values - first[name], tolerance, name)


@KERNELS
def test_two_inputs_and_two_outputs_with_gaps(kernels, real, tolerance):
    torch.manual_seed(0)
    m, first = saved(
        layer_conv=nn.Conv2d(2, 3, 3),
        layer_flat=nn.Linear(18, 5),
        layer_vectors=nn.Embedding(9, 4),
        layer_out=nn.Linear(9, 1),
        layer_kind=nn.Linear(9, 3),
    )
    image, words = torch.randn(SAMPLES, 2, 4, 5).double(), torch.randint(1, 9, (SAMPLES, 6))
    words[::2, 3:] = 0
    price, kind = 2 * torch.randn(SAMPLES).double(), torch.arange(SAMPLES) % 3
    has_price, has_kind = torch.arange(SAMPLES) != 2, torch.arange(SAMPLES) % 4 != 1

    def loss_of(rows):
        is_real = (words[rows] > 0)[..., None]
        mean = (m.layer_vectors(words[rows]) * is_real).sum(1) / is_real.sum(1)
        both = torch.cat([m.layer_flat(m.layer_conv(image[rows]).tanh().flatten(1)), mean], 1)
        of_price = F.huber_loss(m.layer_out(both)[:, 0], price[rows], reduction="none")
        of_kind = F.cross_entropy(m.layer_kind(both), kind[rows], reduction="none")
        return (of_price * has_price[rows] + 0.3 * of_kind * has_kind[rows]).mean()

    brain = brain_for(write("net.ini", COMMON + TWO_OF_EACH), kernels=kernels, real=real)
    history = brain.train(
        {"image": image.numpy(), "words": words.numpy()},
        {"price": np.where(has_price, price, np.nan), "kind": np.where(has_kind, kind, np.nan)},
    )
    assert_close([row["train_loss"] for row in history], epoch_losses(m, loss_of), tolerance)
    assert_same_changes("runs/net/001/last.safetensors", m, first, tolerance)


@KERNELS
def test_two_columns_share_their_layers(kernels, real, tolerance):
    torch.manual_seed(0)
    m, first = saved(
        layer_conv=nn.Conv2d(3, 3, 3, bias=False),
        layer_conv_bn=nn.BatchNorm2d(3),
        layer_flat=nn.Linear(18, 2),
        layer_out=nn.Linear(4, 1),
    )
    pixels, y = torch.randint(256, (2, SAMPLES, 4, 5, 3), dtype=torch.uint8), torch.randn(SAMPLES)
    for side, at in np.ndindex(2, SAMPLES):
        Image.fromarray(pixels[side, at].numpy()).save(f"{side}-{at}.png")
    lines = (f"0-{at}.png,1-{at}.png,{y[at].item()!r}\n" for at in range(SAMPLES))
    write("t.csv", "left,right,y\n" + "".join(lines))

    def loss_of(rows):
        images = pixels[:, rows].permute(0, 1, 4, 2, 3).double() / 255
        each = [m.layer_flat(m.layer_conv_bn(m.layer_conv(x)).tanh().flatten(1)) for x in images]
        return F.mse_loss(m.layer_out(torch.cat(each, 1))[:, 0], y[rows].double()) / 2

    keys = f"-skernels={kernels}", f"-sreal={real}", "-strain_data_file=t.csv"
    facts = will_json("-c", write("net.ini", COMMON + SHARED), *keys, "--train")
    losses = [row["train_loss"] for row in facts["epochs"]]
    assert_close(losses, epoch_losses(m, loss_of), tolerance)
    assert_same_changes(facts["checkpoint"], m, first, tolerance)
