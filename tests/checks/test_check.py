"""`--check` passes what is right, and names the layer of each planted mistake."""

import json

import pytest
from support import ROOT, chain_ini, will, write
from support.models import tiny_bert, tiny_bolt, tiny_image_model, tiny_whisper
from support.sounds import write_tones

from will.checks.cases import CASES
from will.checks.gradients import check_net

GAIN = """
import numpy as np, will

@will.register("gain")
class Gain(will.Layer):
    reads_output = False

    def parameters(self):
        return {"gain": will.Parameter((self.input.size,), "scale", 1.0)}

    def forward(self, t):
        return t.gain * np.tanh(t.x)

    def backward(self, t):
        return t.gain * (1 - np.tanh(t.x) ** 2) * t.dy

    def parameter_gradients(self, t):
        return {"gain": (np.tanh(t.x) * t.dy).sum(axis=1)}

@will.rule()
class FastGain(Gain):
    def forward(self, t):
        return np.tanh(t.x) * t.gain

    def backward(self, t):
        return t.dy * t.gain / np.cosh(t.x) ** 2

@will.register("relu6")
class Relu6(will.Elementwise):
    def value(self, x):
        return np.clip(x, 0, 6)

    def slope(self, x, a):
        return (a > 0) & (a < 6)

@will.register("quartic")
class Quartic(will.Cost):
    def forward(self, t):
        return ((t.x - t.inputs[1]) ** 4).sum(axis=0)

    def backward(self, t):
        return 4 * (t.x - t.inputs[1]) ** 3 * t.dy
"""
LAYERS = (
    "width = 6; height = 5; channel = 2",
    "type = conv; channel = 4; window = 2; active = relu6",
    "type = gain",
    "type = full; node = 3",
)


def check(*changes):
    source = GAIN
    for right, wrong in changes:
        assert source.count(right) == 1
        source = source.replace(right, wrong)
    ini = write("net.ini", chain_ini(*LAYERS, common="cost = quartic; use_cuda = 0"))
    result = will("-c", ini, "--plugin", write("my_ops.py", source), "--check", "--json")
    facts = json.loads(result.stdout)
    assert result.exit_code == (0 if facts["passed"] else 1)
    return facts


def test_right_ops_pass():
    assert check() == {"passed": True, "wrong_layers": [], "mistakes": []}


DECLARATION = "    reads_output = False"
FORWARD = "return t.gain * np.tanh(t.x)"
BACKWARD = "return t.gain * (1 - np.tanh(t.x) ** 2) * t.dy"
FAST = "class FastGain(Gain):"


@pytest.mark.parametrize(
    ("right", "wrong", "layer", "message"),
    [
        (BACKWARD, BACKWARD.replace("t.gain * ", ""), "layer_2", "gradient of the input is wrong"),
        (BACKWARD, BACKWARD + " * 1.001", "layer_2", "gradient of the input is wrong"),
        (BACKWARD, BACKWARD.removesuffix(" * t.dy"), "layer_2", "gradient of the input is wrong"),
        (BACKWARD, BACKWARD + " * np.nan", "layer_2", "gradient of the input is NaN"),
        (".sum(axis=1)", ".mean(axis=1)", "layer_2", "the gradient of gain is wrong"),
        ('return {"gain": (np', 'return {"gian": (np', "layer_2", "for the gradient of gain"),
        (FORWARD, FORWARD + " * np.inf", "layer_2", "it gives NaN or inf"),
        (FORWARD, "return t.gian", "layer_2", "my_ops.py:12: AttributeError"),
        (FORWARD, f"y = {FORWARD[7:]}; t.x[0] = 0; return y", "layer_2", "it changes its input"),
        (DECLARATION, "    reads_input = False", "layer_2", "declares reads_input = False, but"),
        (BACKWARD, "return (t.gain - t.y**2 / t.gain) * t.dy", "layer_2", "reads_output = False"),
        ("np.tanh(t.x) * t.gain", "np.tanh(t.x)", "layer_2", "rule FastGain: the output differs"),
        ("np.cosh(t.x) ** 2", "np.cosh(t.x)", "layer_2", "FastGain: the gradient of the input"),
        (FAST, f"{FAST}\n    reads_input = False", "layer_2", "FastGain: it declares reads_input"),
        (" & (a < 6)", "", "layer_1", "relu6: the gradient of the input is wrong"),
        ("return 4 *", "return 3 *", "layer_out", "cost quartic: the gradient of the input"),
    ],
)
def test_a_planted_mistake_is_laid_at_its_layer(right, wrong, layer, message):
    facts = check((right, wrong))
    assert facts["wrong_layers"] == [layer]
    assert message in "\n".join(facts["mistakes"])


def check_one(source, active="mine"):
    ini = write("net.ini", chain_ini("node = 4", f"type = full; node = 5; active = {active}"))
    header = 'import will, numpy as np\n@will.register("mine")\nclass Mine(will.Activation):\n'
    return will("-c", ini, "--plugin", write("my_ops.py", header + source), "--check")


def test_a_false_in_place_is_caught():
    source = """
    reads_input = reads_output = False
    def forward(self, t):
        t.y[:] = 2 * t.x
        return t.y + t.x
    def backward(self, t):
        return 3 * t.dy
    """
    assert check_one(source).exit_code == 0
    result = check_one(source + "in_place = True")
    assert result.exit_code == 1
    assert "[layer_out] mine: it declares in_place = True, but" in result.stdout


def test_what_cannot_be_checked_is_said():
    source = """
    def forward(self, t):
        return t.x + np.random.default_rng().normal()
    def backward(self, t):
        return t.dy
    """
    result = check_one(source, "mine, findmax")
    assert result.exit_code == 0
    assert "not checked: it gives another output each time" in result.stdout
    assert "not checked: it declares true_gradient = False" in result.stdout
    assert "2 of 4 ops were checked" in result.stdout


@pytest.mark.parametrize("name", CASES)
def test_every_built_in_op_passes(name):
    verdicts = check_net(CASES[name].settings().net, [], lambda device: None)
    assert [mistake for each in verdicts for mistake in each.mistakes] == []
    exact = [each for each in verdicts if each.node.op.true_gradient and not each.node.quantised]
    assert all(each.error <= 1e-5 for each in exact)


NETS = [path for path in sorted(ROOT.glob("configs/*.ini")) if "[layer_in]" in path.read_text()]


@pytest.mark.parametrize("path", NETS, ids=lambda path: path.name)
def test_every_shipped_net_passes(path):
    rows = "".join(f"{at * 7 % 11}.5,{'ab'[at % 2]},{at % 3}\n" for at in range(30))
    table = "train_data_file=" + write("table.csv", f"size,kind,label\n{rows}")
    small = [
        "layer_out.node=2",
        "layer_out.active=softmax",
        "layer_backbone.type=direct",
        "layer_in.image_width=8",
    ]
    overrides = {"table.ini": [table], "photos.ini": small}.get(path.name, [])
    if path.name == "audio-small.ini":
        overrides = [f"train_data_file={write_tones('tones', each=1)}", "vars.width=2"]
    if path.name == "audio.ini":
        tiny_whisper("tiny")
        overrides = [
            f"train_data_file={write_tones('tones', each=1)}",
            "layer_backbone.type=./tiny",
        ]
    if path.name == "text.ini":
        tiny_bert("tiny")
        texts = write(
            "texts.csv",
            "text,label\n" + "".join(f"so good {n},a\nnot good {n},b\n" for n in range(5)),
        )
        overrides = [f"train_data_file={texts}", "layer_backbone.type=./tiny"]
    if path.name == "masks.ini":
        tiny_image_model("tiny")
        overrides = ["layer_backbone.type=./tiny", "vars.patch=4", "vars.windows=9"]
        overrides += ["vars.classes=3", "vars.image_width=12", "vars.image_height=10"]
    if path.name == "unet.ini":
        overrides = ["vars.windows=9", "vars.classes=3", "vars.size=32", "vars.width=2"]
    if path.name == "forecast.ini":
        tiny_bolt("tiny")
        days = write("days.csv", "day,sold\n" + "".join(f"{at},{at % 7}\n" for at in range(60)))
        overrides = [f"train_data_file={days}", "horizon=3", "layer_backbone.type=./tiny"]
        overrides.append("vars.width=8")
    result = will("-c", path, *(f"-s{each}" for each in overrides), "--check")
    assert result.exit_code == 0, result.output


def test_a_net_that_cannot_fit_is_refused_with_its_largest_layer():
    ini = write("net.ini", chain_ini("node = 1000000", "type = full; node = 1000000"))
    result = will("-c", ini, "--check")
    assert result.exit_code == 2
    assert "layer_out" in result.stderr
