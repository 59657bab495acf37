"""Whole runs on a GPU, through the command line."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import assert_close, chain_ini, will, will_json, write
from support.cuda import (
    ALSO_ON_A_REAL_GPU,
    CLASSES,
    FRONT,
    gpu,
    steps,
    train,
    write_net,
    write_segmenter,
)
from support.op_cases import LastDigit

from will import Brain
from will.activations.base import Activation
from will.builder.builtins import built_in_registry
from will.costs.base import Cost
from will.layers.base import IdLayer, Layer
from will.solvers.base import Solver

__all__ = ["gpu", "steps"]
pytestmark = [ALSO_ON_A_REAL_GPU, pytest.mark.usefixtures("gpu")]

NEEDED = {
    "type = full_connect": "node = 4",
    "type = pool": "window = 2",
    "type = resize": "factor = 1.5",
    "type = lstm": "node = 3; bidirectional = 1; rnn_num_layers = 2",
    "type = gru": "node = 3",
    "type = rnn": "node = 3",
    "type = extract": "channels = 3, 0, 3",
    "type = direct": "width = 10; height = 4; channel = 3",
    "active = formula": "formula = where(x > 0, x, expm1(x)) * sigmoid(1.702 * x)",
    "cost = formula": "formula = abs(a - y) ** 1.5",
}
VARIANTS = [
    *(f"active = recurrent; rnn_type = {kind}" for kind in ("relu", "lstm", "gru")),
    "active = recurrent; rnn_direction = bi; rnn_input = skip",
    "type = pool; reverse = 1; window = 2",
    "solver = sgd; normalized_dweight = 1; clip_norm = 0.1",
    "solver = adam; weight_decay = 0.1; weight_decay_l1 = 0.01; adjust_lr = cosine; clip_norm = 1",
    "cost = cross_entropy; active = sigmoid",
]


def everything_registered():
    registry = built_in_registry()
    for family in (Layer, Activation, Solver, Cost):
        for name, member in registry.members(family).items():
            choice = f"{family.chooser.name} = {name}"
            # Every net begins with a null; a layer that takes ids has a test below.
            if choice != "type = null" and not issubclass(member, IdLayer):
                keys = NEEDED.get(choice) or getattr(member, "example", "")
                yield f"{choice}; {keys}" if keys else choice


def net_with(keys):
    if keys.startswith("solver"):
        return write_net(FRONT, CLASSES, common=keys)
    if keys in ("cost = pixel_cross_entropy", "cost = dice"):
        return write_segmenter(keys)
    if keys.startswith("cost"):
        cost, _, active = keys.partition("; active = ")
        return write_net(FRONT, f"type = full_connect; node = 3; active = {active}", common=cost)
    if "column_embedding" in keys:  # it takes a table's row, straight from the data
        rows = (f"{at * 7 % 11}.5,{'abc'[at % 3]},{at % 3}\n" for at in range(23))
        write("table.csv", "size,kind,label\n" + "".join(rows))
        data = "train_data_file = table.csv; test_data_file = table.csv"
        layers = ("node = auto", "type = column_embedding; layout = auto; node = 2", CLASSES)
        common = f"{data}; batch = 5; train_epoches = 1; threads = 1"
        return write("net.ini", chain_ini(*layers, common=common))
    if "cross_attention" in keys:
        net = Path(write_net(FRONT, "type = slice; stop = 1", keys, CLASSES))
        return write(net, net.read_text().replace("next = layer_2", "next = layer_2, layer_3"))
    if keys.startswith(("type = lstm", "type = gru", "type = rnn")):
        return write_net(FRONT, "type = direct; data = 6, 1, 20", keys, CLASSES)
    return write_net(FRONT, keys if keys.startswith("type") else f"type = direct; {keys}", CLASSES)


def assert_trains_as_on_the_cpu(ini, steps, *settings):
    on_gpu = train(ini, "use_cuda=require", *settings)
    for step in steps():
        assert step.keys() <= {"uploads", "upload_bytes", "launches", "products"}
    on_cpu = train(ini, "use_cuda=0", *settings, "kernels=reference")
    assert (on_gpu["device"], on_cpu["device"]) == ("cuda", "cpu")
    assert_close(on_gpu["epochs"][-1]["train_loss"], on_cpu["epochs"][-1]["train_loss"], 1e-4)
    assert_close(on_gpu["test_loss"], on_cpu["test_loss"], 1e-4)
    found, wanted = (load_file(run["checkpoint"]) for run in (on_gpu, on_cpu))
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], 1e-3, 1e-5, err_msg=name)


@pytest.fixture(autouse=True)
def no_kernel_fails_verification(monkeypatch):
    warnings = []
    monkeypatch.setattr("will.base.log.Notices.warn", lambda self, text: warnings.append(text))
    yield
    assert not [text for text in warnings if "GPU" in text or "unknown" in text]


@pytest.mark.slow
@pytest.mark.parametrize("keys", [*everything_registered(), *VARIANTS])
def test_whatever_is_registered_trains_without_waiting(steps, keys):
    assert_trains_as_on_the_cpu(net_with(keys), steps)


def test_the_reference_of_each_tuned_op_runs_on_the_gpu(steps):
    """It is what runs after a failed verification."""
    names = [
        name
        for name, member in built_in_registry().members(Activation).items()
        if hasattr(member, "slope") and name not in ("clipped_relu", "formula")
    ]
    ini = write_net(
        f"{FRONT}; groups = 2; padding = 1; active = tanh, bn, dropout, {', '.join(names)}",
        "type = pool; window = 2",
        "type = pool; pool_type = average; window = 2; padding = 1",
        CLASSES,
        common="solver = adam; ada_epsilon = 0.01; label_smoothing = 0.1",
    )
    assert_trains_as_on_the_cpu(ini, steps, "kernels=reference", "real=double")


@pytest.mark.parametrize(
    "preparer", ["normalize = standard", "trans = 1\nflip = 1\nshift = 1\nd_noise = 0.1"]
)
def test_prepared_and_weighted_data(steps, preparer):
    more = f"[data_preparer]\n{preparer}\n"
    ini = write_net(FRONT, CLASSES, common="class_weights = 1, 2, 0.5", more=more)
    assert_trains_as_on_the_cpu(ini, steps)


@pytest.mark.parametrize(
    ("last", "aem"),
    [("width = 7; height = 6; channel = 2", 1), ("node = 84", 1), ("data = 2, 1, 2", 0)],
)
def test_targets_are_in_the_order_of_the_output(steps, last, aem):
    ini = write_net(f"type = full_connect; {last}", common=f"aem = {aem}")
    assert_trains_as_on_the_cpu(ini, steps, "kernels=reference")


@pytest.mark.parametrize("last", ["node = 1", "node = 1; active = sigmoid"])
def test_a_table_whose_values_need_double(steps, last):
    rows = [f"{1e9 + at % 7},{at % 3},{at % 2}" for at in range(22)]
    write("table.csv", "\n".join(["time,kind,label", *rows]))
    common = "train_data_file = table.csv; test_data_file = table.csv; batch = 5; train_epoches = 1"
    ini = write("net.ini", chain_ini("node = 2", f"type = full_connect; {last}", common=common))
    assert_trains_as_on_the_cpu(ini, steps, "kernels=reference")


@pytest.mark.parametrize("resident", [True, False])
def test_ids_reach_an_embedding(steps, resident, monkeypatch):
    if not resident:
        monkeypatch.setattr("will.backends.cuda.feeder.CudaFeeder._fits", lambda _: False)
    np.savez("ids.npz", x=np.arange(88, dtype=np.uint8).reshape(22, 4) % 7, y=np.arange(22) % 3)
    common = "train_data_file = ids.npz; test_data_file = ids.npz; batch = 5; train_epoches = 1"
    layers = "type = extract; channels = 3, 0, 1", "type = embedding; num_embeddings = 7; node = 2"
    ini = write("net.ini", chain_ini("node = 4", *layers, CLASSES, common=common))
    assert_trains_as_on_the_cpu(ini, steps)


def test_large_ids_are_not_rounded(gpu):
    ids = 2**60 + np.arange(6).reshape(3, 2)
    brain = Brain(quiet=True)
    brain.load(write("net.ini", chain_ini("node = 2", "type = digit", common="use_cuda = require")))
    brain.register(LastDigit)
    np.testing.assert_array_equal(brain.predict(ids), ids % 10)


def test_the_same_seed_gives_the_same_bits(gpu):
    ini = write_net(FRONT, "type = direct; active = bn, dropout", CLASSES)
    first, second = (load_file(train(ini, "use_cuda=require")["checkpoint"]) for _ in range(2))
    assert all(first[name].tobytes() == second[name].tobytes() for name in first)


@pytest.mark.parametrize(("here", "there"), [("require", "0"), ("0", "require")])
def test_checkpoints_move_between_cpu_and_gpu(gpu, here, there):
    trained = train(write_net(FRONT, CLASSES), f"use_cuda={here}")
    elsewhere = ("-s", f"use_cuda={there}")
    tested = will_json("-m", trained["checkpoint"], *elsewhere, "--test")
    assert_close(tested["test_loss"], trained["test_loss"], 1e-5)
    predicted = will("-m", trained["checkpoint"], *elsewhere, "--predict", "images.npz")
    assert len(predicted.stdout.splitlines()) == 23
    more = ("-c", "net.ini", "-s", "train_epoches=2")
    resumed = will_json(*more, *elsewhere, "--train", "--resume")
    assert_close(resumed["test_loss"], will_json(*more, "--train")["test_loss"], 1e-4)
