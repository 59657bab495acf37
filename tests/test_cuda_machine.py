"""What only the stand-in can show: transfers, faults, several cards, and their absence."""

import subprocess
import sys

import numpy as np
import on_a_card
import pytest
import stand_in
from cuda_support import CLASSES, FRONT, card, card_backend, train, write_images, write_net
from stand_in import FakeCard
from support import ROOT, assert_close, settings_of, will, will_json, write
from test_cuda_training import steps

from will.backends.choice import choose_backend, idlest_cards, usable_backends
from will.backends.cuda import staging
from will.backends.cuda.backend import CudaBackend
from will.backends.cuda.toolbox import source
from will.notices import Notices

__all__ = ["card", "steps"]

EVERY_RULE = (
    f"{FRONT}; active = relu",
    "type = pool; window = 2; active = tanh, bn, dropout",
    CLASSES,
)


def run(*settings, action="--train"):
    return will("-c", "net.ini", *(word for each in settings for word in ("-s", each)), action)


def test_the_stand_in_refuses_what_would_hide_a_transfer(card):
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
    assert not card.counts
    assert float(here.sum()) == 0
    assert card.counts == {"downloads": 1, "waits": 1}


@pytest.mark.parametrize("fault", ["changed", "freed"])
def test_the_stand_in_notices_pinned_memory_reused_too_soon(card, fault):
    import cupy

    target, pinned = cupy.zeros(2), np.frombuffer(cupy.cuda.alloc_pinned_memory(16))
    target.set(pinned)
    if fault == "changed":
        pinned[0] = 1
    else:
        del pinned
    with pytest.raises(AssertionError, match=fault):
        target.get()


def test_a_step_sends_a_few_numbers_and_updates_in_one_launch(card, steps):
    train(write_net(*EVERY_RULE))
    for step in steps():
        assert step["uploads"] == 3  # the samples' numbers, the clock and the learning rates
        assert step["upload_bytes"] < 100
    assert card.launched["update"] == 5 + 1  # and its trial


def test_data_that_does_not_fit_streams(card, steps, monkeypatch):
    ini = write_net(FRONT, CLASSES)
    write_images(samples=200)
    monkeypatch.setattr(staging, "MOST_IN_FLIGHT", 10_000)
    card.cards[1].memory = 50_000
    result = run("mp_device=1")
    assert result.exit_code == 0
    assert "sent batch by batch" in result.stderr
    assert [step["upload_bytes"] > 5 * 84 * 4 for step in steps()] == [True] * 4
    assert not any(step["waits"] or step["pageable_uploads"] for step in steps())
    assert card.counts["throttles"] > 0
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
        ("cross_entropy", "gradient * share[i / WARP]", "NOT_A_NUMBER"),
        ("update", "KERNEL update(", "KERNEL update(no such type"),
    ],
)
def test_a_wrong_kernel_is_reported_and_not_trained_on(card, rule, right, wrong):
    ini = write_net(*EVERY_RULE)
    card.edit_source = lambda code: code.replace(right, wrong)
    result = run()
    assert result.exit_code == 0
    warnings = [line for line in result.stderr.splitlines() if line.startswith("warning")]
    assert len(warnings) == 1
    assert f"THE CUDA {rule.upper()} KERNEL IS WRONG on GPU 1" in warnings[0]
    trained = will_json("-c", ini, "-s", "use_cuda=0", "--test")["test_loss"]
    assert_close(trained, train(ini, "use_cuda=0", "kernels=reference")["test_loss"], 1e-5)


def test_replicas_agree_when_one_card_fails_bn(card):
    ini = write_net(*EVERY_RULE)
    fault = ("(population - 1)", "population")
    card.edit_source = lambda code: code.replace(*fault) if card.current.number == 0 else code
    result = run("mp=2")
    assert result.exit_code == 0
    assert "BATCH_NORM KERNEL IS WRONG on GPU 0" in result.stderr
    assert "WRONG on GPU 1" not in result.stderr
    trained = will_json("-c", ini, "-s", "use_cuda=0", "--test")["test_loss"]
    assert_close(trained, train(ini, "use_cuda=0", "kernels=reference")["test_loss"], 1e-5)


def test_the_command_for_a_real_card_takes_every_shared_test():
    for shared in (on_a_card.test_cuda_kernels, on_a_card.test_cuda_training):
        assert {name for name in vars(shared) if name[:5] == "test_"} <= set(vars(on_a_card))


def test_the_summary_says_why_the_reference_runs(card):
    write_net(*EVERY_RULE)
    card.edit_source = lambda code: code.replace("first + i", "i")
    assert "the CUDA dropout kernel failed its trial" in run(action="--summary").stdout


def test_a_users_op_keeps_its_own_maths(card):
    write(
        "mine.py",
        "from will.activations.base import Elementwise\n"
        "from will.layers.pool import Pool\n"
        "from will.registry import register\n"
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


def test_tf32_is_off_until_asked_for(card):
    import cupy

    ini = write_net(FRONT, CLASSES)
    train(ini)
    assert card.compute_types == {cupy.cuda.cublas.CUBLAS_COMPUTE_32F}
    card.compute_types.clear()
    assert "warning" not in run("tf32=1").stderr
    assert card.compute_types == {cupy.cuda.cublas.CUBLAS_COMPUTE_32F_FAST_TF32}


def test_every_kernel_source_is_run(card):
    train(write_net(*EVERY_RULE[:2], "type = pool; pool_type = average", FRONT, CLASSES))
    names = [path.stem for path in (ROOT / "will/backends/cuda/kernels").glob("*.cu")]
    lines = source(*names).splitlines()
    kernels = {line[7:].split("(")[0] for line in lines if line.startswith("KERNEL ")}
    assert set(card.launched) == kernels | {"update"}


def numbers_chosen(common="", sharers=1, agreed=True):
    settings = settings_of(
        f"[will]\n{common}\n[layer_in]\nnode = 2\nnext = layer_out\n[layer_out]\ntype = direct\n"
    )
    ranking, notices = idlest_cards(settings.device) if agreed else (), Notices(quiet=True)
    numbers = []
    for place in range(sharers):
        backend = choose_backend(settings.device, settings.net, 1, notices, place, sharers, ranking)
        numbers.append(backend.identity.number)
        with backend.running():
            kept = backend.zeros(1)
        assert kept._card.number == numbers[-1]
        assert kept._card.ordinal == backend.card
        kept._card.used += 3 << 30  # as a replica would
    return numbers


@pytest.mark.parametrize(
    ("best", "other"),
    [
        ({"multiprocessors": 100}, {}),
        ({}, {"used": 2 << 30}),
        ({}, {"temperature": 70}),
        ({"multiprocessors": 140, "temperature": 70}, {}),
    ],
)
def test_the_idlest_card_is_chosen(best, other):
    with stand_in.installed([FakeCard(2, **other), FakeCard(0, **other), FakeCard(1, **best)]):
        assert numbers_chosen() == [1]


def test_among_equals_the_card_nearest_to_the_best_comes_next():
    cards = [FakeCard(0, bus=1), FakeCard(1, bus=130), FakeCard(2, bus=134, temperature=30)]
    with stand_in.installed(cards):
        assert numbers_chosen(sharers=3) == [2, 1, 0]


@pytest.mark.parametrize(("agreed", "numbers"), [(True, [1, 2, 0, 1]), (False, [0, 1, 2, 0])])
def test_replicas_get_a_card_each_although_each_loads_its_own(agreed, numbers):
    with stand_in.installed([FakeCard(0, temperature=50), FakeCard(1), FakeCard(2)]):
        assert numbers_chosen(sharers=4, agreed=agreed) == numbers


@pytest.mark.parametrize("nvml", [True, False])
def test_numbers_are_those_of_nvidia_smi(nvml):
    with stand_in.installed([FakeCard(2), FakeCard(0), FakeCard(1)], nvml):
        assert numbers_chosen("mp = 2\nmp_device = 2, 1", sharers=2) == [2, 1]
    with stand_in.installed([FakeCard(5), FakeCard(3)], nvml, {"CUDA_VISIBLE_DEVICES": "5,3"}):
        assert numbers_chosen("mp_device = 3") == [3]
        write_net(CLASSES)
        result = run("mp_device=0")
    assert result.exit_code == 2
    assert "GPU 3 (Stand-in), GPU 5 (Stand-in) (CUDA_VISIBLE_DEVICES is 5,3)" in result.stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["mp_device=2"], "mp_device names GPU 2"),
        (["mp=3"], "mp = 3 needs as many GPUs"),
        (["mp=2", "mp_device=1"], "a different GPU for each replica"),
        (["mp=2", "mp_device=1,1"], "a different GPU for each replica"),
    ],
)
def test_a_wrong_choice_of_cards_is_refused(card, settings, words):
    write_net(CLASSES)
    result = run(*settings)
    assert result.exit_code == 2
    assert words in result.stderr
    assert "GPU 0 (Stand-in), GPU 1 (Stand-in)" in result.stderr


@pytest.mark.parametrize("settings", [["mp_device=1"], ["mp=2", "mp_device=2,1"]])
def test_no_context_is_opened_on_a_card_that_is_not_used(settings):
    write_net(CLASSES)
    with stand_in.installed(3) as machine:
        assert run("kernels=reference", *settings).exit_code == 0
    assert [each.opened for each in machine.cards] == [False, True, len(settings) == 2]


def test_a_card_that_another_job_holds_is_named_as_such():
    write_net(CLASSES)
    with stand_in.installed([FakeCard(0, taken=True)]):
        result = run("use_cuda=require")
    assert (result.exit_code, "another job holds it" in result.stderr) == (2, True)


def test_running_out_of_memory_says_what_to_do(card, monkeypatch):
    write_net(FRONT, CLASSES)
    card.cards[1].memory = 12_000
    monkeypatch.setattr(CudaBackend, "free_memory", lambda self: 1 << 30)  # another job takes it
    result = run("mp_device=1", "kernels=reference")
    assert result.exit_code == 2
    assert "GPU 1 (Stand-in) is out of memory" in result.stderr
    assert "lower batch" in result.stderr


def test_a_net_too_large_for_the_card_is_refused_untried(card):
    write_net("type = full_connect; node = 900000000", CLASSES)
    result = run()
    assert result.exit_code == 2
    assert "layer_1" in result.stderr


@pytest.mark.parametrize("kind", ["CUDARuntimeError", "NcclError", "NVRTCError"])
def test_a_fault_of_the_card_is_no_traceback(card, monkeypatch, kind):
    def fail(*arguments):
        raise type(kind, (RuntimeError,), {})("cudaErrorECCUncorrectable: uncorrectable ECC")

    write_net(CLASSES)
    monkeypatch.setattr(CudaBackend, "upload", fail)
    result = run("kernels=reference")
    assert result.exit_code == 1
    assert "GPU 1 (Stand-in) failed (cudaErrorECCUncorrectable" in result.stderr


def test_a_missing_library_is_a_warning_and_the_cpu(card, monkeypatch):
    def fail(self, other):
        raise ImportError("libcublas.so.12: cannot open shared object file")

    write_net(CLASSES)
    monkeypatch.setattr(stand_in.arrays.ndarray, "__matmul__", fail)
    result = run()
    assert result.exit_code == 0
    assert "warning: running on the CPU: CuPy cannot compute on GPU 1" in result.stderr
    assert "libcublas.so.12" in result.stderr
    assert run("use_cuda=require").exit_code == 2


def no_cupy(patch):
    patch.setitem(sys.modules, "cupy", None)


def no_driver(patch):
    patch.delitem(sys.modules, "cupy")
    patch.syspath_prepend(".")
    write("cupy.py", "raise SystemExit('CuPy was imported without a driver')")
    patch.setattr("will.backends.cuda.cards._DRIVER", "no-such-driver")


def hidden(patch):
    patch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.mark.parametrize(
    ("lack", "words"),
    [
        (no_cupy, "CuPy is not installed; install will with its cuda12 or cuda13 extra"),
        (no_driver, "there is no NVIDIA driver"),
        (hidden, "CUDA_VISIBLE_DEVICES hides every GPU"),
        (lambda patch: None, "CUDA finds no GPU"),
    ],
)
def test_without_a_card(lack, words):
    write_net(CLASSES)
    with stand_in.installed(cards=0), pytest.MonkeyPatch.context() as patch:
        lack(patch)
        assert "CPU" not in run().stderr
        asked, required = run("use_cuda=1"), run("use_cuda=require")
        assert usable_backends(Notices(quiet=True)) == []
    assert (asked.exit_code, required.exit_code) == (0, 2)
    assert words in asked.stderr
    assert words in required.stderr


def test_choosing_the_cpu_loads_no_cuda_backend():
    code = (
        "import sys, will.backends.choice\n"
        "assert not {'cupy', 'pynvml', 'will.backends.cuda.backend'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_every_card_is_offered_for_testing(card):
    assert [backend.card for backend in usable_backends(Notices())] == [0, 1]
    assert card_backend().free_memory() == 8 << 30
