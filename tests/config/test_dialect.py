"""Files written for the original will."""

import pytest
from support import chain_ini, settings_of, will, write

from will.builder.builtins import Vocabularies, built_in_registry
from will.config import dialect
from will.errors import InputError

OLD = """\
[will]
UseMNIST=1
trainDatafile =
TestDataFile =
ExtraTestDataFile = more.txt
LoadNet = 1
LoadFile = Old.txt
SaveFile = New.txt
Batch = 25
TrainEpoches = 7
OutInterval = 11
Testepoch = 3
test_test = 0
Testmax = 1
USE_CUDA = 0
WorkType = 4
LearnRateBase = 0.125
Momentum = 0.25
weight_decay = 2e-3
adjustlr = inv
gamma = 3e-2
power = 0.5
[layer_in]
type=null
Node = 60
image_width = 10
image_height = 6
next=layer_edges
[layer_edges]
type = conv
channel=4
weight_width=3
needbias=0
initweight=msra
normalized_ddeight = 1
active=none
next=layer_half
[layer_half]
type=pool
window_width=2
next = layer_out
[layer_out]
type = full_connect
Node = 5
active = softmax
"""


def test_each_spelling_of_the_manual_sets_its_option():
    settings = settings_of(OLD)
    run, data, edges = settings.run, settings.data, settings.net.layers["layer_edges"]
    assert (run.batch, run.train_epoches, run.out_interval, run.test_epoch) == (25, 7, 11, 3)
    assert (run.test_test, run.test_max, settings.device.use_cuda) == (False, True, False)
    assert (run.load_net, run.load_file.name, run.save_file.name) == (True, "Old.txt", "New.txt")
    assert (data.use_mnist, data.train_data_file, data.test_data_file) == (True, None, None)
    assert data.extra_test_data_file.name == "more.txt"
    solver, schedule = edges.solver, edges.schedule
    assert (solver.learn_rate_base, solver.momentum, solver.weight_decay) == (0.125, 0.25, 2e-3)
    assert (schedule.name, schedule.gamma, schedule.power) == ("inv", 3e-2, 0.5)
    assert (solver.normalized_dweight, edges.initialiser.name) == (True, "msra")
    shapes = [layer.shape for layer in settings.net.layers.values()]
    assert shapes == [(10, 6, 1), (8, 4, 4), (4, 2, 4), (1, 1, 5)]
    assert edges.parameter_count == 36


def test_ada_delta_says_that_it_has_no_rate():
    result = will("-c", write("old.ini", OLD), "-s", "solver=adadelta", "--strict", "--summary")
    assert result.exit_code == 0
    assert "LearnRateBase, Momentum, weight_decay, adjustlr, gamma, power" in result.stderr


NET = chain_ini("node = 3", "type = fc; node = 2")


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("weight_special = 2", "init_weight"),
        ("use_simple_weight = 1", "groups"),
        ("channel3 = 0, 1", "groups"),
        ("coef = 0.2", "keys of its own"),
        ("[will]\nLearnSpeed = 0.1", "learn_rate_base"),
        ("[will]\ncuda_max_train_space = 1e6", "one pass"),
        ("[data_preparer]\nrandom_diff = 1", "shift"),
        ("[data_preparer_test]\ntrans = 1", "never augmented"),
    ],
)
def test_what_mattered_to_the_original_is_never_silently_idle(line, remedy):
    with pytest.raises(InputError, match=f"original will, and is ignored here; .*{remedy}"):
        settings_of(NET + line)


@pytest.mark.parametrize("line", ["use_simple_weight = 0", "weight_special = 0.0", "coef ="])
def test_such_a_key_is_harmless_at_its_neutral_value(line):
    assert settings_of(NET + line).net.parameter_count == 8


def test_the_tables_hold_no_key_that_will_reads():
    vocabulary = Vocabularies(built_in_registry())
    keys = {key for section in ("will", "layer", "data_preparer") for key in vocabulary(section)}
    # leaky_relu reads coef, but the original gave it to other activations too.
    assert [key for key in keys if dialect.is_harmless(key, "")] == ["coef"]
