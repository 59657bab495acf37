"""What only the stand-in can show of a run: its transfers, its launches and wrong kernels."""

import numpy as np
import pytest
from support import ROOT, assert_close, will, will_json, write
from support.cuda import CLASSES, FRONT, gpu, steps, train, write_images, write_net, write_segmenter

from will.backends.cuda import staging
from will.backends.cuda.toolbox import source

pytestmark = pytest.mark.slow

__all__ = ["gpu", "steps"]

EVERY_RULE = (
    f"{FRONT}; active = relu",
    "type = pool; window = 2; active = tanh, bn, dropout",
    CLASSES,
)


def run(*settings, action="--train"):
    return will("-c", "net.ini", *(word for each in settings for word in ("-s", each)), action)


def test_the_stand_in_refuses_what_would_hide_a_transfer(gpu):
    import cupy

    here, host = cupy.zeros(3), np.zeros(3)
    with cupy.cuda.Device(1):
        there = cupy.zeros(3)
    for mistake in (
        lambda: np.asarray(here),
        lambda: here + host,
        lambda: np.concatenate([here, host]),
        lambda: here.__setitem__(..., host),
        lambda: host.__setitem__(..., here),
        lambda: here[np.arange(2)],
    ):
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(ValueError, match="current device"):
        here + there
    assert not gpu.counts
    assert float(here.sum()) == 0
    assert gpu.counts == {"downloads": 1, "waits": 1}


@pytest.mark.parametrize("fault", ["changed", "freed"])
def test_the_stand_in_notices_pinned_memory_reused_too_soon(gpu, fault):
    import cupy

    target, pinned = cupy.zeros(2), np.frombuffer(cupy.cuda.alloc_pinned_memory(16))
    target.set(pinned)
    if fault == "changed":
        pinned[0] = 1
    else:
        del pinned
    with pytest.raises(AssertionError, match=fault):
        target.get()


def test_a_step_sends_a_few_numbers_and_updates_in_one_launch(gpu, steps):
    train(write_net(*EVERY_RULE))
    for step in steps():
        assert step["uploads"] == 3  # the samples' numbers, the RNG key and the learning rates
        assert step["upload_bytes"] < 100
    assert gpu.launched["update"] == 5 + 1  # and its verification


def test_data_that_does_not_fit_streams(gpu, steps, monkeypatch):
    ini = write_net(FRONT, CLASSES)
    write_images(samples=200)
    monkeypatch.setattr(staging, "MOST_IN_FLIGHT", 10_000)
    gpu.gpus[1].memory = 50_000
    result = run("mp_device=1")
    assert result.exit_code == 0
    assert "sent batch by batch" in result.stderr
    assert [step["upload_bytes"] > 5 * 84 * 4 for step in steps()] == [True] * 4
    assert not any(step["waits"] or step["pageable_uploads"] for step in steps())
    assert gpu.counts["throttles"] > 0
    streamed = will_json("-c", ini, "-s", "use_cuda=0", "--test")["test_loss"]
    assert_close(streamed, train(ini, "use_cuda=0")["test_loss"], 1e-5)


@pytest.mark.parametrize(
    ("rule", "right", "wrong"),
    [
        ("convolution", "pixel < 0 ? 0 : x[", "pixel < 0 ? 0 : -x["),
        ("pooling", "value > best ||", "value >= best ||"),
        ("batch_norm", "(population - 1)", "population"),
        ("activation", "put(dx + i, gradient, add)", "put(dx + i, gradient, WIDTH > 1 && add)"),
        ("dropout", "first + i", "i"),
        ("cross_entropy", "gradient * sample_weight[i / WARP]", "NOT_A_NUMBER"),
        ("update", "KERNEL update(", "KERNEL update(no such type"),
    ],
)
def test_a_wrong_kernel_is_reported_and_not_trained_on(gpu, rule, right, wrong):
    ini = write_net(*EVERY_RULE)
    gpu.edit_source = lambda code: code.replace(right, wrong)
    result = run()
    assert result.exit_code == 0
    warnings = [line for line in result.stderr.splitlines() if line.startswith("warning")]
    assert len(warnings) == 1
    assert f"THE CUDA {rule.upper()} KERNEL IS WRONG on GPU 1" in warnings[0]
    trained = will_json("-c", ini, "-s", "use_cuda=0", "--test")["test_loss"]
    assert_close(trained, train(ini, "use_cuda=0", "kernels=reference")["test_loss"], 1e-5)


def test_replicas_agree_when_one_gpu_fails_bn(gpu):
    ini = write_net(*EVERY_RULE)
    fault = ("(population - 1)", "population")
    gpu.edit_source = lambda code: code.replace(*fault) if gpu.current.number == 0 else code
    result = run("mp=2")
    assert result.exit_code == 0
    assert "BATCH_NORM KERNEL IS WRONG on GPU 0" in result.stderr
    assert "WRONG on GPU 1" not in result.stderr
    trained = will_json("-c", ini, "-s", "use_cuda=0", "--test")["test_loss"]
    assert_close(trained, train(ini, "use_cuda=0", "kernels=reference")["test_loss"], 1e-5)


def test_the_summary_says_why_the_reference_runs(gpu):
    write_net(*EVERY_RULE)
    gpu.edit_source = lambda code: code.replace("first + i", "i")
    assert "the CUDA dropout kernel failed verification" in run(action="--summary").stdout


def test_a_users_op_keeps_its_own_maths(gpu):
    write(
        "mine.py",
        "from will.activations.base import Elementwise\n"
        "from will.layers.pool import Pool\n"
        "from will.ops.registry import register\n"
        "import numpy as np\n"
        "@register('angle')\n"
        "class Angle(Elementwise):\n"
        "    def value(self, x): return np.arctan(x)\n"
        "    def slope(self, x, a): return 1 / (1 + x * x)\n"
        "@register('my_pool')\n"
        "class MyPool(Pool): pass\n",
    )
    ini = write_net(f"{FRONT}; active = angle", "type = my_pool; window = 2", CLASSES)
    layers = will_json("--plugin", "mine.py", "-c", ini, "--summary")["layers"]
    assert layers[1]["kernels"][1] == "angle: reference (it uses arctan)"
    assert layers[2]["kernels"] == ["my_pool: reference (no CUDA kernel)"]


def test_tf32_is_off_until_asked_for(gpu):
    import cupy

    ini = write_net(FRONT, CLASSES)
    train(ini)
    assert gpu.compute_types == {cupy.cuda.cublas.CUBLAS_COMPUTE_32F}
    gpu.compute_types.clear()
    assert "warning" not in run("tf32=1").stderr
    assert gpu.compute_types == {cupy.cuda.cublas.CUBLAS_COMPUTE_32F_FAST_TF32}


def test_every_kernel_source_is_run(gpu):
    train(write_net(*EVERY_RULE[:2], "type = pool; pool_type = average", FRONT, CLASSES))
    train(write_net(FRONT, "type = attention; heads = 2; active = layer_norm", CLASSES))
    rows = (f"{at * 7 % 11}.5,{'abc'[at % 3]},{at % 2}\n" for at in range(23))
    write("table.csv", "size,kind,label\n" + "".join(rows))
    train("table.ini", "train_data_file=table.csv", "folds=2", "train_epoches=1", "vars.width=8")
    augmented = "[data_preparer]\ntrans = 1\nflip = 1\nd_noise = 0.1\ncutout = 2\n"
    train(write_net(CLASSES, more=augmented))
    train(write_segmenter("dice_weight = 1"))
    names = [path.stem for path in (ROOT / "will/backends/cuda/kernels").glob("*.cu")]
    lines = source(*names).splitlines()
    kernels = {line[7:].split("(")[0] for line in lines if line.startswith("KERNEL ")}
    assert set(gpu.launched) == kernels | {"update"}
