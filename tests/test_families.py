"""`type = hf://OWNER/NAME` and `type = FOLDER`, against transformers."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from support import chain_ini, require, will, write
from support.backbones import features_ini
from support.models import save_model, tiny_bolt
from support.runs import brain_for

from will.base.shape import Shape
from will.config.stack import Stack
from will.errors import InputError
from will.experiment.config import Config
from will.lengths.resizing import resized

TEXT = {"vocab_size": 30, "max_position_embeddings": 12, "hidden_size": 16}
LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
DISTIL = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24}
IMAGE = {"hidden_size": 16, "image_size": 16, "patch_size": 4} | LAYERS
SOUND = {"d_model": 12, "encoder_layers": 11, "decoder_layers": 1, "num_mel_bins": 6}
SOUND |= {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "max_source_positions": 9}
SOUND |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
MODULES = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}


def saved(kind, sizes, **how):
    """A random model in the folder `model`, with no tensor left at 0 or 1."""
    return save_model("model", kind, sizes, **how).base_model.double()


def published(name):
    return require("transformers").AutoModel.from_pretrained(name).eval().double()


def add_json(name, content):
    path = Path("model", name)
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(json.dumps(content))


def add_modules(pooling, modules=MODULES):
    kind = "sentence_transformers.models.{}"
    add_json("modules.json", [{"path": v, "type": kind.format(k)} for k, v in modules.items()])
    add_json("1_Pooling/config.json", pooling)


def net(model, shape=""):
    return write("net.ini", f"[layer_in]\n{shape}\nnext = layer_out\n[layer_out]\ntype = {model}\n")


def check(model, shape, x, expected, onnx=True):
    config = net(model, shape)
    results = {
        "will": brain_for(config, kernels="fast" if ":" in model else "reference").predict(x)
    }
    if onnx:
        result = will("-c", config, "--strict", "--export", "net.onnx")
        assert result.exit_code == 0, result.stderr
        session = require("onnxruntime").InferenceSession("net.onnx")
        (given,) = session.get_inputs()
        results["ONNX"] = session.run(None, {given.name: x})[0]
        Path("net.onnx").unlink()
    for name, actual in results.items():
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4, err_msg=name)


def texts(model, longest, pooling="mean", normalize=False):
    """Padded ids, and the vector of each text, worked out without padding."""
    torch, vectors = require("torch"), []
    ids = np.random.default_rng(0).integers(3, model.config.vocab_size, (3, longest))
    for row, length in zip(ids, (longest, 4, 1), strict=True):
        row[length:] = model.config.pad_token_id
        h = model(torch.tensor(row[None, :length])).last_hidden_state[0].detach().numpy()
        vector = {"mean": h.mean(0), "cls": h[0], "max": h.max(0)}[pooling]
        vectors.append(vector / np.linalg.norm(vector) if normalize else vector)
    return ids, np.array(vectors)


def sounds(model, frames):
    torch, encoder = require("torch"), model.encoder
    mel = np.random.default_rng(0).normal(0, 0.5, (2, model.config.num_mel_bins, frames))
    gelu, found = torch.nn.functional.gelu, []
    h = gelu(encoder.conv2(gelu(encoder.conv1(torch.tensor(mel))))).transpose(1, 2)
    h = h + encoder.embed_positions.weight[: h.shape[1]]
    for layer in encoder.layers:
        h = layer(h, None)
        h = h[0] if isinstance(h, tuple) else h
        found += [h.mean(1), h.std(1)]
    return mel[:, :, None].astype(np.float32), torch.cat(found, 1).detach().numpy()


@pytest.mark.parametrize(
    ("kind", "sizes", "longest"),
    [
        ("BertModel", TEXT | LAYERS | {"hidden_act": "relu", "layer_norm_eps": 0.1}, 12),
        ("BertForPreTraining", TEXT | LAYERS, 12),
        ("RobertaForMaskedLM", TEXT | LAYERS, 10),
        ("XLMRobertaModel", TEXT | LAYERS, 10),
        ("CamembertForTokenClassification", TEXT | LAYERS, 10),
        ("DistilBertForSequenceClassification", TEXT | DISTIL, 12),
    ],
)
def test_text_models_match_transformers(kind, sizes, longest):
    check("model", "", *texts(saved(kind, sizes), longest))


@pytest.mark.parametrize("mode", ["mean", "cls", "max"])
@pytest.mark.parametrize("as_flag", [True, False])
def test_a_sentence_model_pools_and_cuts_as_its_files_say(mode, as_flag):
    model = saved("BertModel", TEXT | LAYERS)
    flag = f"pooling_mode_{mode}_token{'s' * (mode != 'cls')}"
    add_modules({flag: True} if as_flag else {"pooling_mode": mode})
    add_json("sentence_bert_config.json", {"max_seq_length": 7})
    check("./model", "", *texts(model, 7, mode, normalize=True), onnx=as_flag)


def test_gamma_and_beta_are_a_norms_weight_and_bias():
    model, file = saved("BertForMaskedLM", TEXT | LAYERS), "model/model.safetensors"
    tensors = {k: v.copy() for k, v in load_file(file).items()}
    Path(file).unlink()
    old = lambda k: k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")  # noqa: E731
    save_file({old(name): values for name, values in tensors.items()}, file)
    check("model", "node = 6", *texts(model, 6), onnx=False)


def test_sharded_weights_are_read():
    model = saved("BertModel", TEXT | LAYERS, max_shard_size="6KB")
    assert len(list(Path("model").glob("*.safetensors"))) > 1
    check("model", "", *texts(model, 12), onnx=False)


@pytest.mark.parametrize("frames", [18, 6])
@pytest.mark.parametrize("kind", ["WhisperModel", "WhisperForConditionalGeneration"])
def test_whisper_gives_each_layers_mean_and_deviation(kind, frames):
    check("model", f"data = {frames}, 1", *sounds(saved(kind, SOUND), frames), onnx=frames == 6)


def photos(model, size, mean, std):
    pixels = np.random.default_rng(0).random((2, 3, size, size), np.float32)
    x = require("torch").tensor((pixels - np.reshape(mean, (3, 1, 1))) / np.reshape(std, (3, 1, 1)))
    is_vit = model.config.model_type == "vit"
    h = model(x, **{"interpolate_pos_encoding": True} if is_vit else {})[0].detach().numpy()
    return pixels, h[:, 0] if is_vit else np.hstack([h[:, 0], h[:, 1:].mean(1)])


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("ViTModel", 24),
        ("ViTForImageClassification", 16),
        ("Dinov2Model", 16),
        ("Dinov2ForImageClassification", 12),
    ],
)
def test_image_models_match_transformers(kind, size):
    model, mean, std = saved(kind, IMAGE | {"mlp_ratio": 3}), [0.1, 0.2, 0.3], [0.4, 0.5, 0.6]
    add_json("preprocessor_config.json", {"image_mean": mean, "image_std": std})
    check("model", f"data = {size}, {size}, 3", *photos(model, size, mean, std))


def forecasts(model, steps):
    """Series that are whole, short, full of gaps and empty, and their quantiles. All are scaled."""
    torch, rng = require("torch"), np.random.default_rng(0)
    series = 50 + 9 * np.sin(np.arange(steps) / 4) + rng.normal(0, 2, (4, steps))
    series[1, : steps * 2 // 3] = series[2, steps // 4 : steps // 2] = series[3] = np.nan
    series[2, ::5] = np.nan
    series = torch.tensor(series, dtype=torch.float32)
    scaled, (mean, deviation) = model.instance_norm(series)
    quantiles = (model(series).quantile_preds.detach() - mean[:, None]) / deviation[:, None]
    x = torch.stack([scaled.nan_to_num(), 1 - series.isnan().float()], 1)
    return x[:, :, None].numpy(), quantiles[:, :, None].numpy()


@pytest.mark.parametrize("steps", [16, 1024])
def test_chronos_bolt_matches_its_package(steps):
    x, expected = forecasts(tiny_bolt("model"), steps)
    check("model", f"data = {steps}, 1, 2", x, expected)
    for some in (slice(1, 2), slice(None)):  # threads share a single sample's heads
        fast = brain_for("net.ini", kernels="fast").predict(x[some])
        np.testing.assert_allclose(fast, expected[some], rtol=0, atol=1e-4)


@pytest.mark.parametrize("steps", [40, 1040])
def test_chronos_bolt_takes_whole_patches_within_its_context(steps):
    tiny_bolt("model")
    result = will("-c", net("model", f"data = {steps}, 1, 2"), "--summary")
    assert result.exit_code == 2 and "a multiple of 16, up to 1024" in result.stderr


@pytest.mark.download
def test_chronos_bolt_small_matches_its_package():
    name = "amazon/chronos-bolt-small"
    model = require("chronos").ChronosBoltPipeline.from_pretrained(name).model
    x, expected = forecasts(model, 2048)  # the empty series has no scale to measure errors by
    check(f"hf://{name}", "data = 2048, 1, 2", x[:3], expected[:3])


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "mpnet"}, "type mpnet, and the families that will knows are: bert, rob"),
        ({"architecture": "resnet50d"}, "resnet18, resnet26"),
        ({"model_type": "dinov2", "use_swiglu_ffn": True}, "use_swiglu_ffn in its config.json"),
        (
            {"model_type": "bert", "hidden_act": "gelu_new"},
            "hidden_act in its config.json is gelu_",
        ),
        ({"model_type": "bert", "position_embedding_type": "relative_key"}, "only absolute"),
        ({"model_type": "bert", "is_decoder": True}, "is_decoder"),
        ({"model_type": "vit", "qkv_bias": False}, "qkv_bias"),
        ({"architecture": "resnet18", "model_args": {"output_stride": 8}}, "model_args"),
    ],
)
def test_what_no_block_reproduces_is_refused_by_name(config, words):
    add_json("config.json", config)
    result = will("-c", net("model", "node = 4"), "--summary")
    assert result.exit_code == 2
    assert "net.ini:5: [layer_out] type = model: " in result.stderr and words in result.stderr


@pytest.mark.parametrize(
    ("pooling", "modules", "words"),
    [
        ({}, MODULES | {"Dense": "2_Dense"}, "models.Dense"),
        ({"pooling_mode_lasttoken": True}, MODULES, "pooling_mode_lasttoken"),
        ({"pooling_mode": ["mean", "cls"]}, MODULES, "pooling_mode in its 1_Pooling"),
    ],
)
def test_so_are_other_sentence_modules(pooling, modules, words):
    add_json("config.json", {"model_type": "bert"})
    add_modules(pooling, modules)
    result = will("-c", net("model"), "--summary")
    assert result.exit_code == 2 and words in result.stderr


def test_an_exported_model_neither_names_nor_needs_the_folder():
    ids, expected = texts(saved("BertModel", TEXT | LAYERS), 12)
    result = will("-c", net(Path("model").resolve().as_posix()), "--export", "net.safetensors")
    assert result.exit_code == 0, result.stderr
    assert Path.cwd().name.encode() not in Path("net.safetensors").read_bytes()
    shutil.rmtree("model")
    np.save("ids.npy", ids)
    result = will("-m", "net.safetensors", "--predict", "ids.npy", "-o", "out.npy")
    assert result.exit_code == 0, result.stderr
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-4)


def classifier():
    saved("BertModel", TEXT | LAYERS)
    rows = np.random.default_rng(0).integers(1, 30, (8, 12))
    write("ids.csv", "\n".join(",".join(map(str, [*row, at % 2])) for at, row in enumerate(rows)))
    common = "train_data_file = ids.csv; test_data_file = ids.csv; kernels = reference"
    head = "type = full_connect; node = 2; active = softmax"
    text = chain_ini("", "type = ${backbone}", head, common=f"{common}; train_epoches = 1")
    return write("net.ini", f"{text}\n[vars]\nbackbone = ./model\n")


def test_a_run_is_tested_and_resumed_with_its_ini_and_then_without_the_folder():
    config = classifier()
    for arguments in (["--train"], ["--test"], ["-s", "train_epoches=2", "--train", "--resume"]):
        result = will("-c", config, "--strict", *arguments)
        assert result.exit_code == 0 and "block." not in result.stderr, result.stderr
    assert "after epoch 1 of 2" in result.stderr
    shutil.rmtree("model")
    (last,) = Path().glob("**/last.safetensors")
    result = will("-m", last, "-s", "train_epoches=3", "--train", "--resume")
    assert result.exit_code == 0, result.stderr


def test_a_run_whose_data_woke_a_model_is_tested_and_resumed():
    saved("ViTModel", IMAGE)
    for at in range(8):
        Image.new("RGB", (8, 8), (30 * at, 0, 0)).save(f"{at}.png")
    rows = (f"{at / 7},{at}.png,{'ab'[at % 2]}\n" for at in range(8))
    write("rows.csv", "".join(["size,photo,label\n", *rows]))
    common = "train_data_file = rows.csv; test_data_file = rows.csv; kernels = reference"
    head = "type = full_connect; node = auto; active = auto"
    join = "type = combine; combine_type = concat"
    text = chain_ini("node = auto", join, head, common=f"{common}; train_epoches = 1")
    text += "\n[layer_photo]\nfeature = image\ncolumns = auto\ndata = 8, 8, 3\nnext = layer_vit\n"
    config = write("net.ini", f"{text}[layer_vit]\ntype = ./model\nnext = layer_1\n")
    assert "tensors come from model" in will("-c", config, "--train").stderr
    for arguments in (["--test"], ["-s", "train_epoches=2", "--train", "--resume"]):
        result = will("-c", config, *arguments)
        assert result.exit_code == 0 and "block." not in result.stderr, result.stderr
    assert "after epoch 1 of 2" in result.stderr


def test_a_folder_that_only_a_checkpoint_names_is_not_opened():
    saved("BertModel", TEXT | LAYERS)
    stored = Path(net("./model")).read_text()
    config = Config.blank().on_model(Path("theirs.safetensors"), stored)
    with pytest.raises(InputError, match="never opens a model that a checkpoint names"):
        _ = config.outline


@pytest.mark.parametrize(
    ("kind", "sizes", "shape", "shorter"),
    [
        ("RobertaModel", TEXT | LAYERS, "", [Shape.flat(5), Shape.flat(1)]),
        ("WhisperModel", SOUND, "data = 18, 1", [Shape(8, 1, 6), Shape(2, 1, 6)]),
    ],
)
def test_the_weights_fit_shorter_inputs(kind, sizes, shape, shorter):
    saved(kind, sizes)
    whole = Config.blank().with_stack(Stack().with_file(net("model", shape))).settings.net
    for each in shorter:
        cut = resized(whole, {"layer_in": each})
        assert cut.layers["layer_out.tokens"].shape.width < 6
        assert cut.layers["layer_out"].shape == whole.layers["layer_out"].shape


def test_more_frames_than_whisper_has_positions_for_are_refused():
    saved("WhisperModel", SOUND)
    result = will("-c", net("model", "data = 20, 1"), "--summary")
    assert result.exit_code == 2 and "at most the grid's 9 steps" in result.stderr


def test_padding_leaves_whispers_statistics_as_they_are():
    mel, expected = sounds(saved("WhisperModel", SOUND), 6)
    padded = np.concatenate([mel, np.full_like(mel, np.nan)], axis=3)
    check("model", "data = 12, 1\npadding_value = nan", padded, expected)


@pytest.mark.parametrize(
    ("name", "millions"),
    [("resnet26", 13.9), ("resnet34", 21.3), ("resnet101", 42.5), ("resnet152", 58.1)],
)
def test_a_resnet_has_the_size_of_its_architecture(name, millions):
    add_json("config.json", {"architecture": name})
    result = will("-c", net("model", "data = 32, 32, 3"), "--summary")
    count = re.search(r"([\d,]+) parameters", result.stdout)[1]
    assert round(int(count.replace(",", "")) / 1e6, 1) == millions


@pytest.mark.download
@pytest.mark.parametrize(
    ("block", "name"),
    [("dinov2_small", "facebook/dinov2-small"), ("resnet18", "timm/resnet18.a1_in1k")],
)
def test_an_address_gives_what_its_shipped_block_does(block, name):
    pixels = np.random.default_rng(0).random((2, 3, 56, 56), np.float32)
    expected = brain_for(features_ini(block, "56, 56"), kernels="fast").predict(pixels)
    check(f"hf://{name}", "data = 56, 56, 3", pixels, expected, onnx=False)


@pytest.mark.download
def test_minilm_gives_its_publishers_embedding():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    check(f"hf://{name}", "", *texts(published(name), 256, normalize=True))


@pytest.mark.download
def test_whisper_tiny_matches_transformers():
    check(
        "hf://openai/whisper-tiny", "data = 100, 1", *sounds(published("openai/whisper-tiny"), 100)
    )
