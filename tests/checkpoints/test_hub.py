"""`hf://`, against a stand-in for the Hub on the loopback address, or offline."""

import hashlib
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save
from support import chain_ini, settings_of, will, will_process, write
from support.backbones import features_ini
from support.runs import tensors

FILE = "/owner/tiny/resolve/main/model.safetensors"
WEIGHTS = {"linear.weight": np.arange(6, dtype=np.float32).reshape(2, 3)}
COMMIT = "a" * 40
MODELS = {
    "/owner/tiny": {"model.safetensors": save(WEIGHTS)},
    "/owner/shards": {
        "model.safetensors.index.json": b'{"weight_map": {"linear.weight": "1.safetensors"}}',
        "1.safetensors": save(WEIGHTS),
    },
    "/owner/bert": {"config.json": json.dumps({"model_type": "bert", "hidden_size": 24}).encode()},
}
EXPORT = ("-c", "net.ini", "--export", "out.safetensors")


def net(address):
    keys = f"type = full_connect; node = 2; need_bias = 0; tensors = linear; pretrained = {address}"
    return write("net.ini", chain_ini("node = 3", keys, common="kernels = reference"))


@pytest.fixture
def hub():
    """Gives the environment that points at it, and the requests that it has had."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            name, _, rest = unquote(self.path).partition("/resolve/")
            file = re.sub(f"^(main|refs/pr/1|{COMMIT})/", "", rest)
            content = MODELS.get(name, {}).get(file, b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            if content:  # like some mirrors, it says nothing more of a file that it lacks
                self.send_header("X-Repo-Commit", COMMIT)
                self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
            elif name not in MODELS:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        env |= {"HF_HOME": "hub", "HF_HUB_CACHE": "hub/cache", "HF_TOKEN": ""}
        env |= {"HF_HUB_ETAG_TIMEOUT": "10"}
        yield env | dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1"), requests
        server.shutdown()


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


def run(env, *arguments):
    process = will_process(*arguments, env=env, stderr=subprocess.PIPE, text=True)
    errors = process.communicate()[1]
    return process.returncode, errors


def test_weights_are_downloaded_once_and_then_no_request_is_made(hub):
    env, requests = hub
    net("hf://owner/tiny")
    status, errors = run(env, *EXPORT)
    assert status == 0, errors
    assert "downloading model.safetensors of owner/tiny" in errors
    assert np.array_equal(tensors("out.safetensors")["layer_out.weight"], WEIGHTS["linear.weight"])
    assert FILE in requests
    requests.clear()
    assert run(env, *EXPORT)[0] == 0
    assert not requests


def test_shards_of_a_pull_request_are_fetched_and_their_commit_is_told(hub):
    env, requests = hub
    net("hf://owner/shards@refs/pr/1")
    for offline in "01":
        status, errors = run(env | {"HF_HUB_OFFLINE": offline}, *EXPORT)
        assert status == 0, errors
        assert f"come from hf://owner/shards@{COMMIT}" in errors
    assert "/owner/shards/resolve/refs/pr/1/model.safetensors" in map(unquote, requests)


def test_a_model_as_a_type_is_pinned_and_then_needs_no_network(hub, offline, monkeypatch):
    text = chain_ini("node = 3", "type = hf://owner/bert@refs/pr/1; depth = 1; vocabulary = 9")
    status, errors = run(hub[0], "-c", write("bert.ini", text), "--summary")
    assert status == 0, errors
    monkeypatch.setattr(constants, "HF_HUB_CACHE", hub[0]["HF_HUB_CACHE"])
    settings = settings_of(text)
    assert f"model = hf://owner/bert@{COMMIT}\n" in settings.text
    assert settings.net.output.shape.size == 24


def test_offline_a_type_names_the_file_and_a_recipe_that_needs_none(offline):
    result = will("-c", write("net.ini", chain_ini("node = 3", "type = hf://a/b")), "--summary")
    assert result.exit_code == 2
    assert "/a/b/resolve/main/config.json" in result.stderr and "cifar10.ini" in result.stderr


@pytest.mark.parametrize("block", ["dinov2_small", "resnet18", "resnet50"])
def test_the_shipped_blocks_are_described_offline(offline, block):
    result = will("-c", features_ini(block), "--strict", "--summary")
    assert result.exit_code == 0, result.stderr


def test_a_dormant_section_fetches_nothing(offline):
    text = "[layer_text]\nfeature = text\nnext = layer_bert\n[layer_bert]\ntype = hf://a/b\n"
    text += "depth = 2\nneed_train = 0\nnext = layer_1\n[layer_bert.out]\nactive = relu\n"
    layers = chain_ini("node = 3", "type = combine", "type = full_connect; node = 2")
    result = will("-c", write("net.ini", f"{layers}\n{text}"), "--strict", "--summary")
    assert result.exit_code == 0, result.stderr


def test_a_model_that_the_hub_lacks_is_named(hub):
    net("hf://owner/tinny")
    status, errors = run(hub[0], *EXPORT)
    assert status == 2
    assert "pretrained = hf://owner/tinny: the Hub has no such model" in errors


def test_offline_it_says_what_to_fetch_and_how_to_name_it(offline):
    net("hf://owner/tiny@v2/small/w.safetensors")
    result = will(*EXPORT)
    assert result.exit_code == 2
    assert "HF_HUB_OFFLINE is set" in result.stderr
    assert "/owner/tiny/resolve/v2/small/w.safetensors" in result.stderr
    assert "-s layer_out.pretrained=FILE" in result.stderr
    Path("w.safetensors").write_bytes(save(WEIGHTS))
    assert will(*EXPORT, "-s", "layer_out.pretrained=w.safetensors").exit_code == 0


def test_describing_a_net_needs_no_weights(offline):
    result = will("-c", net("hf://owner/tiny"), "--summary", "--print-config")
    assert result.exit_code == 0
    assert "pretrained = hf://owner/tiny" in result.stdout


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("owner/tiny", "or write hf://owner/tiny"),
        ("hf://tiny", "write hf://OWNER/NAME"),
        ("hf://owner/tiny/../x.safetensors", "write hf://OWNER/NAME"),
        ("hf://owner/tiny/pytorch_model.bin", "only .safetensors files"),
        ("https://example.invalid/owner/tiny", "takes no web address"),
    ],
)
def test_a_wrong_address_is_refused(offline, address, words):
    net(address)
    result = will(*EXPORT)
    assert result.exit_code == 2
    assert words in result.stderr
