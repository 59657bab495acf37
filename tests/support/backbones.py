"""The shipped pretrained nets in PyTorch, and the names and shapes in their publishers' files."""

import itertools

import numpy as np

from support import chain_ini, write

BLOCKS = {
    "resnet18": "resnet18.ini",
    "resnet50": "resnet50.ini",
    "dinov2_small": "dinov2-small.ini",
}
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def features_ini(block, size="224, 224", keys=""):
    layers = (f"data = {size}, 3", f"type = {block}; {keys}")
    common = f"extends = {BLOCKS[block]}; batch = 2; use_cuda = 0"
    return write("net.ini", chain_ini(*layers, common=common))


def resnet_shapes(bottleneck):
    """timm's names, which are also torchvision's."""
    shapes, inputs = {}, 64

    def add(conv, bn, outputs, inputs, window):
        shapes[f"{conv}.weight"] = (outputs, inputs, window, window)
        for key in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{bn}.{key}"] = (outputs,)
        shapes[f"{bn}.num_batches_tracked"] = ()

    add("conv1", "bn1", 64, 3, 7)
    for stage, units in enumerate([3, 4, 6, 3] if bottleneck else [2] * 4):
        width = 64 << stage
        convs = [(width, 1), (width, 3), (4 * width, 1)] if bottleneck else [(width, 3)] * 2
        for name in (f"layer{stage + 1}.{unit}" for unit in range(units)):
            if inputs != convs[-1][0]:
                add(f"{name}.downsample.0", f"{name}.downsample.1", convs[-1][0], inputs, 1)
            for at, (outputs, window) in enumerate(convs, 1):
                add(f"{name}.conv{at}", f"{name}.bn{at}", outputs, inputs, window)
                inputs = outputs
    return shapes | {"fc.weight": (1000, inputs), "fc.bias": (1000,)}


def dinov2_shapes():
    attention = [f"attention.attention.{name}" for name in ("query", "key", "value")]
    layer = dict.fromkeys([*attention, "attention.output.dense"], (384, 384))
    layer |= {"mlp.fc1": (1536, 384), "mlp.fc2": (384, 1536), "norm1": (384,), "norm2": (384,)}
    weights = {f"encoder.layer.{at}.{k}": v for at in range(12) for k, v in layer.items()}
    weights |= {"embeddings.patch_embeddings.projection": (384, 3, 14, 14), "layernorm": (384,)}
    return {
        **{f"{name}.weight": shape for name, shape in weights.items()},
        **{f"{name}.bias": shape[:1] for name, shape in weights.items()},
        **{
            f"encoder.layer.{at}.layer_scale{which}.lambda1": (384,)
            for at, which in itertools.product(range(12), "12")
        },
        "embeddings.cls_token": (1, 1, 384),
        "embeddings.mask_token": (1, 384),
        "embeddings.position_embeddings": (1, 1370, 384),
    }


def published_shapes(block):
    return dinov2_shapes() if block == "dinov2_small" else resnet_shapes(block == "resnet50")


def random_weights(block):
    """Small enough that no value grows from layer to layer."""
    random, weights = np.random.default_rng(0), {}
    for name, shape in published_shapes(block).items():
        values = random.random(shape, np.float32)
        if len(shape) > 1:
            values = (values - 0.5) * np.float32(3 / np.sqrt(np.prod(shape[1:])))
        elif name.endswith(("weight", "running_var")):
            values += 0.5
        else:
            values = (values - np.float32(0.5)) / 2
        weights[name] = np.asarray(values)
    return weights


def torch_features(block, weights, pixels):
    """In float64, for (N, 3, H, W) pixels from 0 to 1."""
    import torch

    tensors = {name: torch.tensor(values).double() for name, values in weights.items()}
    x = torch.tensor((pixels - np.reshape(MEAN, (3, 1, 1))) / np.reshape(STD, (3, 1, 1)))
    with torch.no_grad():
        return (_dinov2 if block == "dinov2_small" else _resnet)(tensors, x).numpy()


def _resnet(tensors, x):
    from torch.nn import functional

    def layer(x, conv, bn, stride=1):
        weight = tensors[f"{conv}.weight"]
        x = functional.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        keys = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(tensors[f"{bn}.{key}"] for key in keys))

    x = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for unit in sorted({name[:8] for name in tensors if name.startswith("layer")}):
        stride = 2 if unit.endswith(".0") and unit != "layer1.0" else 1
        y, count = x, 3 if f"{unit}.conv3.weight" in tensors else 2
        for at in range(1, count + 1):  # the first 3 x 3 conv has the stride
            y = layer(y, f"{unit}.conv{at}", f"{unit}.bn{at}", stride if at == count - 1 else 1)
            y = y.relu() if at < count else y
        if f"{unit}.downsample.0.weight" in tensors:
            x = layer(x, f"{unit}.downsample.0", f"{unit}.downsample.1", stride)
        x = (x + y).relu()
    return x.mean((2, 3))


def _dinov2(tensors, x):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    model = Dinov2Model.from_pretrained(None, config=config, state_dict=tensors).double().eval()
    tokens = model(x).last_hidden_state
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
