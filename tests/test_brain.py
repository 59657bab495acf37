"""The Python interface."""

import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, will_json, write
from support.runs import LAST, brain_for, job, same_bits, samples, tensors, untimed

import will
from will import InputError

X, Y = samples(50)


def test_python_and_the_command_line_give_the_same_run():
    facts = will_json("-c", job(), "--train")
    handler = signal.getsignal(signal.SIGINT)
    from_files, from_arrays = brain_for(), brain_for(train_data_file=None)
    from_files.init()
    assert untimed(from_files.run()) == untimed(from_arrays.train(X, Y)) == untimed(facts["epochs"])
    for figures in (from_files.test(), from_arrays.test(*samples(20, 1))):
        assert all(figures[key] == facts[key] for key in ("test_loss", "classes", "confusion"))
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_net_without_any_file_learns_and_comes_back_from_its_checkpoint():
    brain = will.Brain(quiet=True)
    brain.setOptions("layer_in", "type=null; node=2;")
    brain.setOptions("layer_in", "next = layer_out")
    brain.set_options("layer_out", type="full_connect", node=1, need_bias=True, active=["none"])
    brain.setOptions("batch = 10; TrainEpoches = 25")
    brain.set_options(learn_rate_base=0.05, output_dir=Path("my #1; runs"), threads=1)
    brain.set_options("data_preparer", normalize="standard")
    x = np.random.default_rng(0).normal(50, 9, (40, 2))
    brain.train(x.tolist(), x @ [3, -2] + 100)
    assert_close(brain.predict([[50, 60]]), [[130]], 0.01)
    brain.save("new/model")
    other = will.Brain(quiet=True)
    other.load_model("new/model")
    assert (other.predict(x) == brain.predict(x)).all()
    assert Path("my #1; runs/001").is_dir()


def test_options_may_change_between_runs_and_the_weights_carry_over():
    will_json("-c", job("save_file = base"), "--train")
    brain = brain_for(load_net=1, load_file="base", save_file=None)
    brain.init()
    first = brain.predict(X)
    brain.run()
    second = brain.predict(X)
    assert (first != second).any()
    brain.set_options(batch=50, train_epoches=1)
    assert_close(brain.predict(X), second, 1e-5)
    assert brain.run()[0]["train_loss"] == pytest.approx(-np.log(second[range(50), Y]).mean(), 1e-5)
    brain.load_model("base")
    assert_close(brain.predict(X), first, 1e-5)
    brain.set_options("layer_2", node=9)
    with pytest.raises(InputError, match="fine_tune"):
        brain.init()


def test_untrained_weights_are_used_with_a_notice_until_restored(capsys):
    facts = will_json("-c", job(), "--train")
    brain = will.Brain()
    brain.load("net.ini")
    assert brain.predict(X).shape == (50, 3)
    assert "untrained" in capsys.readouterr().err
    assert brain.restore() == LAST
    assert brain.test()["test_loss"] == facts["test_loss"]


def test_callbacks_hear_every_event_and_may_use_the_brain():
    job("train_epoches = 2")
    brain, heard = brain_for(), []

    def listen(event):
        heard.append(type(event))
        if isinstance(event, will.EpochDone):
            assert brain.test()["test_loss"] == event.scores["test"].loss
            assert len(event.earlier) == event.epoch - 1
        elif isinstance(event, will.StepsDone):
            brain.net["layer_1"].X(X[:16])

    brain.run(callbacks=[listen])
    epoch = [will.EpochStarted, *[will.StepsDone] * 4, will.EpochDone]
    assert heard == [*epoch, *epoch, will.TrainingDone]
    thread = threading.Thread(target=brain_for().run)
    thread.start()
    thread.join()
    assert same_bits(LAST, "runs/net/002/last.safetensors")


def test_ctrl_c_saves_and_raises():
    job()
    brain = brain_for()

    def press(event):
        if isinstance(event, will.StepsDone) and event.step == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt, match="resume"):
        brain.train(X, Y, callbacks=[press])
    assert untimed(brain.train(X, Y, resume=True)) == untimed(brain_for().train(X, Y))


def test_validation_arrays():
    job()
    brain = brain_for()
    row = brain.train(X, Y, validation=samples(9, 3))[-1]
    assert row["best_by"] == "validation"
    assert row["validation_loss"] == brain.test(*samples(9, 3))["test_loss"]


def test_a_registered_op_belongs_to_one_brain():
    job(hidden="node = 6; active = thrice")
    brain = brain_for()

    @brain.register
    @will.register("thrice")
    class Thrice(will.Activation):
        def forward(self, t):
            return 3 * t.x

        def backward(self, t):
            return 3 * t.dy

    layer = brain.net["layer_2"]
    assert_close(layer.A(X), 3 * layer.X(X), 1e-6)
    with pytest.raises(InputError, match="thrice"):
        brain_for().init()


def test_a_layers_values_and_weights_have_the_manuals_order():
    job()
    brain = brain_for()
    brain.set_options("layer_in", image_height=5)
    brain.save("w")
    x = np.random.default_rng(0).normal(size=(20, 1, 5, 4))
    conv, dense = brain.net["LAYER_1"], brain.net[2]
    before, after, kernel = conv.X(x), conv.A(x), conv.weights["weight"]
    assert (before.dims, kernel.dims, conv.weights["bias"].shape) == (
        (2, 3, 2, 20),
        (3, 3, 1, 2),
        (2, 1),
    )
    i, j, k, n = 1, 2, 1, 17
    expected = (x[n, 0, j : j + 3, i : i + 3] * tensors("w")["layer_1.weight"][k, 0]).sum()
    assert before[i + j * 2 + k * 2 * 3, n] == pytest.approx(expected, abs=1e-5)
    assert kernel[2 + 1 * 3, k] == tensors("w")["layer_1.weight"][k, 0, 1, 2]
    assert_close(after, np.maximum(before, 0), 0)
    assert_close(dense.weights["weight"] @ after + dense.weights["bias"], dense.X(x), 1e-5)
    kernel[:] = 0
    assert_close(conv.A(x), after, 0)


def test_the_originals_calls_on_a_net():
    job()
    brain = brain_for("net.ini", write("b.ini", "[layer_lost]\ntype = direct"))
    brain.setOptions("layer_1", "next = layer_z, layer_lost, layer_sum")
    brain.setOptions("layer_z", "type = direct; active = bn; next = layer_sum")
    brain.setOptions("layer_sum", "type = combine; active = gelu; next = layer_2")
    net = brain.getNet()
    layers = [net.getLayer(at) for at in range(net.getLayersCount())]
    assert [each.getConnection() for each in layers] == [0, 2, 4, 6, 1, 1]
    assert [each.getActiveFunction() for each in layers] == [-1, 1, 15, -1, 2, 5]
    conv = layers[1]
    conv.name, conv.next_layers, conv.next = "harmless", [], []
    assert (conv.getOutWidth(), conv.getOutHeight(), conv.getOutChannel()) == (2, 2, 2)
    readers = [conv.getNextLayer(at).getName() for at in range(conv.getNextLayersCount())]
    assert (conv.getName(), readers) == ("layer_1", ["layer_z", "layer_sum"])
    assert (net[1].name, net[1].next) == ("layer_1", readers)


def test_the_originals_calls_on_data():
    job()
    pixels = (X * 255).astype(np.uint8)
    np.savez("train.npz", x=pixels, y=Y)
    brain = brain_for()
    brain.init()
    assert brain.train_data_cpu_.X().getCol() == 50
    brain.run()
    data = brain.train_data_cpu_
    assert data.X().getDataValue(1 + 2 * 4, 7) == pytest.approx(pixels[7, 0, 2, 1] / 255)
    assert (np.asarray(data.Y()) == np.eye(3)[Y].T).all()
    assert_close(data.A().T, brain.predict(data.X()), 1e-6)


def test_a_net_shows_itself():
    job()
    brain = brain_for()
    brain.set_options("layer_2", next="layer_<b>")
    brain.set_options("layer_<b>", type="direct", next="layer_out")
    assert repr(brain.net).splitlines()[2].split() == ["layer_1", "conv", "relu", "2x2x2", "20"]
    page = brain.net._repr_html_()
    assert "<svg" in page
    assert "<td>layer_&lt;b&gt;</td>" in page


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda brain: brain.set_options("", "batch = 1"), "section"),
        (lambda brain: brain.set_options("batch 1"), "section"),
        (lambda brain: brain.train(X), "y is missing"),
        (lambda brain: brain.test(X), "y is missing"),
        (lambda brain: brain.predict(X[:, :, :2]), "layer_in"),
        (lambda brain: brain.predict([[1], [1, 2]]), "array"),
        (lambda brain: brain.save("."), "folder"),
    ],
)
def test_mistakes_raise_input_errors(mistake, words):
    job()
    with pytest.raises(InputError, match=words):
        mistake(brain_for())
