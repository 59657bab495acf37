"""Compiled code on disk, through real processes: each starts with nothing loaded."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, will, will_json, will_process, write

from will.backends.cpu.jit import compiler


def net(name="net.ini", size=8, common="kernels = fast"):
    random = np.random.default_rng(0)
    np.savez(f"{size}.npz", x=random.random((24, size, size)), y=random.integers(3, size=24))
    common += f"; train_data_file = {size}.npz; train_epoches = 1; batch = 12"
    layers = ["type = conv; channel = 4; window = 3; active = relu", "type = full; node = 3"]
    return write(name, chain_ini(f"width = {size}", *layers, common=common))


def start(config, cache="cache", saved="weights"):
    arguments = ("-c", config, "--train", "--export", f"{saved}.bin")
    env = {"WILL_CACHE_DIR": str(Path(cache).resolve())}
    return will_process(*arguments, env=env, stderr=subprocess.PIPE, stdout=subprocess.PIPE)


def messages(process):
    text = process.communicate()[1].decode()
    assert process.returncode == 0, text
    return text


def kernels():
    return {file.name for file in Path("cache/kernels").iterdir()}


@pytest.mark.slow
def test_compiled_once_then_reused_repaired_and_shared_by_other_nets():
    together = [start(net(), saved=name) for name in ("first", "second")]
    assert "compiling" in "".join(map(messages, together))
    assert "compiling" not in messages(start("net.ini"))
    first_net = kernels()

    for file in list(Path("cache/kernels").iterdir())[::2]:
        file.write_bytes(file.read_bytes()[:-9])
    assert "damaged" in messages(start("net.ini", saved="fixed"))
    results = {Path(f"{name}.bin").read_bytes() for name in ("first", "second", "weights", "fixed")}
    assert len(results) == 1

    messages(start(net("other.ini", size=10)))
    assert len(kernels() - first_net) < len(first_net) / 2


def test_a_cache_that_cannot_be_written():
    write("blocked", "a file where the folder should be")
    assert "WILL_CACHE_DIR" in messages(start(net(), cache="blocked"))


def test_a_tiny_net_does_not_compile():
    assert "compiling" not in messages(start(net(common="")))
    assert not Path("cache").exists()


@pytest.mark.parametrize("cause", ["real = double", "cannot be compiled"])
def test_each_fallback_is_announced(cause, monkeypatch):
    def forbidden():
        raise OSError("no executable memory")

    monkeypatch.setattr(compiler.llvm, "check_jit_execution", forbidden)
    config = net(common=f"kernels = fast; {cause if '=' in cause else ''}")
    assert cause in will("-c", config, "--train").stderr
    assert cause in will_json("-c", config, "--summary")["layers"][1]["kernels"][0]


def test_profile():
    facts = will_json("-c", net(), "--profile")
    assert [step["ops"] for step in facts["steps"]] == [["conv", "relu"], ["full_connect"], ["mse"]]
    assert facts["steps"][0]["layers"] == ["layer_1"]
    table = will("-c", "net.ini", "--profile").stdout
    assert "conv + relu" in table and "GFLOP/s" in table
