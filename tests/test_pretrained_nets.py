"""The shipped pretrained nets. The tests marked `download` use the real weights."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from support import ROOT, assert_close, require, will
from support.backbones import (
    BLOCKS,
    features_ini,
    published_shapes,
    random_weights,
    torch_features,
)
from support.runs import brain_for

MODELS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "dinov2_small": "facebook/dinov2-small",
}
FEATURES = {"resnet18": 512, "resnet50": 2048, "dinov2_small": 768}


def images(width, height):
    """One with smooth shapes and one of noise, as (N, 3, H, W) from 0 to 1."""
    noise = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    smooth = Image.fromarray(noise[:7, :7]).resize((width, height), Image.Resampling.BICUBIC)
    return np.stack([smooth, noise]).transpose(0, 3, 1, 2).astype(np.float32) / 255


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_takes_every_tensor_of_a_file_like_its_publishers(block):
    weights = random_weights(block)
    save_file(weights, "random.safetensors")
    config = features_ini(block, "42, 28", "pretrained = random.safetensors")
    features = brain_for(config, kernels="reference").predict(pixels := images(42, 28))
    Path("random.safetensors").unlink()  # pytest would keep it
    assert features.shape == (2, FEATURES[block])
    assert np.isfinite(features).all() and not np.allclose(*features)
    if block == "resnet18":  # the others take seconds, and are compared with their real weights
        require("torch")
        assert_close(features, torch_features(block, weights, pixels), 1e-5)


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_names_its_commit_and_licence(block):
    text = (ROOT / "configs" / BLOCKS[block]).read_text(encoding="utf-8")
    assert (
        re.search(f"model = hf://{MODELS[block]}@[0-9a-f]{{40}}\n", text) and "Apache 2.0" in text
    )


@pytest.mark.download
@pytest.mark.parametrize(
    ("block", "width", "height"),
    [*((block, 224, 224) for block in BLOCKS), ("dinov2_small", 98, 154)],
)
def test_features_and_onnx_match_the_real_weights_in_pytorch(block, width, height):
    from huggingface_hub import hf_hub_download

    runtime, pixels = require("onnxruntime"), images(width, height)
    require("transformers")
    config = features_ini(block, f"{width}, {height}")
    features = brain_for(config, kernels="fast").predict(pixels)
    weights = load_file(hf_hub_download(MODELS[block], "model.safetensors"))
    assert {name: values.shape for name, values in weights.items()} == published_shapes(block)
    expected = torch_features(block, weights, pixels)
    result = will("-c", config, "--strict", "--export", "net.onnx")
    assert result.exit_code == 0, result.stderr
    session = runtime.InferenceSession("net.onnx")
    (exported,) = session.run(None, {session.get_inputs()[0].name: pixels})
    Path("net.onnx").unlink()
    for name, actual in {"will": features, "ONNX": exported}.items():
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4, err_msg=name)
