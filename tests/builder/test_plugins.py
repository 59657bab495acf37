"""Ops of a user's own, from a file: loading, misdeclarations, rules and the public names."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_close, chain_ini, will, will_json, write

import will as package
from will.activations.base import Activation
from will.base.shape import Shape
from will.builder.builtins import built_in_registry
from will.builder.plugins import load_plugin
from will.errors import InputError

CUBE = """
@will.register("cube")
class Cube(will.Elementwise):
    gain = will.option(1.0, "Multiplies the cube.", above=0)

    def value(self, x):
        return self.gain * x * x * x
"""
FAST_CUBE = """
@will.rule(when=lambda op: op.input.size >= 4)
class FastCube(Cube):
    def forward(self, t):
        open("ran", "w").close()
        return self.gain * t.x.tensor**3

    def backward(self, t):
        return 3 * self.gain * t.x.tensor**2 * t.dy.tensor
"""


def plugin(source, name="my_ops.py"):
    """The source starts on line 3."""
    return Path(write(name, f"import will, numpy as np\n{textwrap.dedent(source)}"))


def net(hidden="active = cube", common="", nodes=5):
    random = np.random.default_rng(0)
    np.savez("data.npz", x=random.normal(size=(12, 3)), y=random.normal(size=(12, 2)))
    common += "; train_data_file = data.npz; batch = 4; train_epoches = 2; use_cuda = 0"
    common += "; learn_rate_base = 1e-3"
    layers = ("node = 3", f"type = full; node = {nodes}; {hidden}", "type = full; node = 2")
    return write("net.ini", chain_ini(*layers, common=common))


def final_loss(ini, *flags):
    return will_json("-c", ini, "--strict", "--train", *flags)["epochs"][-1]["train_loss"]


def test_the_public_names():
    assert set(package.__all__) == {
        *("Brain", "Matrix", "WillError", "InputError", "__version__"),
        *("Feature", "IdLayer", "onnx_converter"),
        *("CUDA_CPU", "CUDA_GPU", "MATRIX_DATA_INSIDE", "MATRIX_DATA_OUTSIDE"),
        *("EpochStarted", "StepsDone", "EpochDone", "TrainingDone"),
        *("register", "rule", "option", "OptionError", "Parameter", "Saved", "Shape", "Tensors"),
        *("Layer", "Activation", "Elementwise", "Cost", "ElementwiseCost", "Solver"),
        "DataPreparer",
    }
    assert all(hasattr(package, name) for name in package.__all__)


def test_importing_will_loads_no_heavy_library():
    heavy = "{'llvmlite', 'numba', 'cupy', 'PIL', 'matplotlib', 'onnx', 'mpi4py', 'torch'}"
    code = f"import sys, will; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b"[]"


def test_an_activation_without_a_slope_trains_like_its_formula():
    expected = final_loss(net("active = formula; formula = 0.5 * x^3"))
    actual = final_loss(net("active = cube; gain = 0.5"), "--plugin", plugin(CUBE))
    assert_close(actual, expected, 1e-5)


def test_a_solver_and_a_cost_read_their_options_from_the_will_section():
    source = """
    @will.register("heavy_ball")
    class HeavyBall(will.Solver):
        state = ("velocity",)
        inertia = will.option(0.0, "Kept.")

        def direction(self, gradient, velocity):
            velocity = self.inertia * velocity + gradient
            return velocity, velocity

    @will.register("norm")
    class Norm(will.ElementwiseCost):
        order = will.option(2, "The power.")

        def term(self, a, y):
            return abs(a - y) ** self.order
    """
    expected = final_loss(net("", "cost = l1; momentum = 0.5; lr_bias_scale = 1"))
    ini = net("", "cost = norm; order = 1; solver = heavy_ball; inertia = 0.5")
    assert_close(final_loss(ini, "--plugin", plugin(source)), expected, 1e-5)


def test_options_are_checked_and_listed():
    result = will("-c", net("active = cube; gain = -1"), "--plugin", plugin(CUBE), "--summary")
    assert result.exit_code == 2
    assert "gain = -1: it must be a number, above 0" in result.stderr
    assert "Multiplies the cube." in will("--plugin", "my_ops.py", "--options", "gain").stdout


def test_a_checkpoint_names_its_plugin_and_never_runs_it():
    path = plugin(f'{CUBE}\nopen("ran", "w").close()')
    checkpoint = will_json("-c", net(), "--plugin", path, "--train")["checkpoint"]
    Path("ran").unlink()
    arguments = ("-m", checkpoint, "-s", "test_data_file=data.npz", "--test")
    refused = will(*arguments)
    assert refused.exit_code == 2
    assert "my_ops.py" in refused.stderr
    assert not Path("ran").exists()
    assert will_json(*arguments, "--plugin", path)["test_loss"] > 0


def test_a_file_runs_once_for_a_registry_and_is_unknown_to_others():
    path = plugin(f'{CUBE}{FAST_CUBE}\nprint("x", end="", file=open("runs", "a", buffering=1))')
    registry = built_in_registry()
    for spelling in (path, path.resolve()):
        load_plugin(spelling, registry)
    assert Path("runs").read_text() == "x"
    assert len(registry.rules) == 1
    assert "cube" in registry.members(Activation)
    assert "cube" not in built_in_registry().members(Activation)


def test_a_plugin_may_import_its_neighbours_and_shadows_nothing():
    Path("ops").mkdir()
    plugin(CUBE, "ops/cube_op.py")
    fast = plugin(f"from cube_op import Cube\n{FAST_CUBE}", "ops/random.py")
    flags = ("--plugin", fast, "--plugin", "ops/cube_op.py", "--summary")
    assert "FastCube" in will("-c", net(), *flags).stdout
    assert hasattr(sys.modules["random"], "gauss")
    assert "cube_op" not in sys.modules


SCALED = """
import helper

@will.register("scaled")
class Scaled(will.Activation):
    def forward(self, t):
        from helper import late
        return helper.FACTOR * late() * t.x

    def backward(self, t):
        return helper.FACTOR * t.dy
"""
HELPER = """
FACTOR = {}

def late():
    import parts.inner
    return parts.inner.FACTOR
"""


def scaling_brain(folder, factor):
    Path(folder, "parts").mkdir(parents=True, exist_ok=True)
    write(f"{folder}/helper.py", HELPER.format(factor))
    write(f"{folder}/parts/inner.py", "from helper import FACTOR")
    brain = package.Brain(quiet=True)
    brain.set_options(plugins=plugin(SCALED, f"{folder}/ops.py"))
    brain.set_options("layer_in", node=1, next="layer_out")
    brain.set_options("layer_out", type="direct", active="scaled")
    brain.init()
    return brain


@pytest.mark.parametrize("first_is_on_the_path", [False, True])
def test_each_plugin_gets_its_own_neighbours(first_is_on_the_path, monkeypatch):
    if first_is_on_the_path:
        Path("a").mkdir()
        monkeypatch.syspath_prepend("a")
    brains = [scaling_brain("a", 2), scaling_brain("b", 3)]
    try:
        assert [brain.predict([[1.0]]).item() for brain in brains] == [4, 9]
        assert ("helper" in sys.modules) == first_is_on_the_path
    finally:
        for name in ("helper", "parts", "parts.inner"):
            sys.modules.pop(name, None)


def test_a_neighbour_never_hides_an_installed_package():
    Path("ops").mkdir()
    write("ops/numpy.py", "raise SystemExit")
    source = plugin(f"import numpy\nnumpy.zeros(1)\n{CUBE}", "ops/cube.py")
    assert will("-c", net(), "--plugin", source, "--summary").exit_code == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plugin_saved_by_notepad(encoding):
    Path("my_ops.py").write_bytes(f"import will\n{CUBE}".replace("\n", "\r\n").encode(encoding))
    assert will("-c", net(), "--plugin", "my_ops.py", "--summary").exit_code == 0


def declared(name, base, *body):
    return "\n".join(["", f'@will.register("{name}")', f"class Mine(will.{base}):", *body])


VALUE = " def value(self, x): return x"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\ndef f(:", "my_ops.py:3: "),
        ("\nimport nothing_of_the_kind", "my_ops.py:3: ModuleNotFoundError: No module named"),
        ("\ndef f():\n 1 / 0\nf()", "my_ops.py:4: ZeroDivisionError"),
        ("\nraise SystemExit(3)", "my_ops.py:3: SystemExit"),
        ("\n@will.register\nclass Mine(will.Layer): pass", "my_ops.py:3: register takes a name"),
        ('\n@will.register("mine")\ndef mine(x): pass', "my_ops.py:3: mine must be a class"),
        (declared("a, b", "Elementwise", VALUE), "my_ops.py:3: register takes a name"),
        (declared("Re_LU", "Elementwise", VALUE), "my_ops.py:3: Mine: active = Re_LU is taken"),
        (declared("swish", "Elementwise", VALUE), "active = swish is taken by will"),
        (declared("mine", "Elementwise", " pass"), "Mine: it needs a method value(self, x)"),
        (declared("mine", "Solver", " pass"), "it needs a method direction(self, gradient"),
        (declared("mine", "Layer", " def forward(self, t): pass"), "a method backward(self, t)"),
        (declared("mine", "Elementwise", VALUE, " def forward(s, t): 0"), "from Activation"),
        (declared("mine", "Elementwise", VALUE, " def __init__(s, k): 0"), "with will.option"),
        (declared("mine", "Elementwise", VALUE, " slope = will.option(1, '')"), "called slope"),
        (declared("mine", "Elementwise", VALUE, " k = will.option(None, '')"), "py:6: TypeError"),
        (CUBE + '@will.rule(device="tpu")\nclass F(Cube): pass', "my_ops.py:9: a rule's device"),
        ("\n@will.rule()\nclass F(will.Layer): pass", "my_ops.py:3: a rule is a class that"),
    ],
)
def test_a_faulty_plugin_is_refused_with_its_file_and_line(source, message):
    result = will("-c", net(""), "--plugin", plugin(source), "--summary")
    assert result.exit_code == 2
    assert message in result.stderr


def test_two_files_cannot_take_one_name():
    registry = built_in_registry()
    load_plugin(plugin(CUBE, "first.py"), registry)
    with pytest.raises(InputError, match=r"second\.py:3: Cube: .* taken by first\.py:3"):
        load_plugin(plugin(CUBE, "second.py"), registry)


def test_a_value_that_cannot_be_traced_needs_a_slope():
    source = declared("mine", "Elementwise", " def value(self, x): return np.arctan(x)")
    result = will("-c", net("active = mine"), "--plugin", plugin(source), "--summary")
    assert result.exit_code == 2
    assert "since it uses arctan; add a method slope(self, x, a)" in result.stderr


def test_a_new_value_does_not_inherit_the_old_slope():
    class Double(built_in_registry().members(Activation)["relu"]):
        def value(self, x):
            return 2 * x

    op = Double()
    op.link(Shape.flat(1))
    assert op.slope(np.array([-1.0]), np.array([-2.0])) == 2


def test_a_class_from_a_rerun_cell_replaces_the_old_one():
    registry = built_in_registry()
    for _ in range(2):
        cell = {"will": package, "__name__": "__main__"}
        exec(CUBE + FAST_CUBE, cell)
        registry.add(cell["Cube"])
        registry.add(cell["FastCube"])
    assert registry.members(Activation)["cube"] is cell["Cube"]
    assert [each.fast for each in registry.rules] == [cell["FastCube"]]
    with pytest.raises(InputError, match="Unnamed has no name"):
        registry.add(type("Unnamed", (cell["Cube"],), {}))


def test_a_rule_runs_in_place_of_its_op():
    path = plugin(CUBE + FAST_CUBE)
    expected = final_loss(net(common="kernels = reference"), "--plugin", path)
    assert not Path("ran").exists()
    assert_close(final_loss(net(), "--plugin", path), expected, 1e-5)
    assert Path("ran").exists()


@pytest.mark.parametrize(
    ("source", "active", "nodes", "kernel"),
    [
        (FAST_CUBE, "cube", 4, "cube: FastCube (your rule, my_ops.py:10)"),
        (FAST_CUBE, "cube", 3, "cube: reference (the condition of FastCube does not hold)"),
        (FAST_CUBE.replace("when", "device='cuda', when"), "cube", 4, "(FastCube is for cuda)"),
        (FAST_CUBE + '@will.register("kin")\nclass Kin(Cube): pass', "kin", 4, "kin: reference"),
    ],
)
def test_the_summary_says_whether_a_rule_applies(source, active, nodes, kernel):
    ini = net(f"active = {active}", nodes=nodes)
    assert kernel in will("-c", ini, "--plugin", plugin(CUBE + source), "--summary").stdout


def test_a_data_preparer_takes_its_options_from_its_section():
    source = """
    @will.register("halves")
    class Halves(will.DataPreparer):
        keep = will.option(1, "Samples kept.")

        def prepare(self, x, y, epoch, random):
            return x[: self.keep], y[: self.keep]
    """
    brain, events = package.Brain(quiet=True, strict=True), []
    brain.load(net("", f"plugins = {plugin(source)}"))
    brain.set_options("data_preparer", "mode = halves; keep = 6")
    brain.run(callbacks=[events.append])
    assert [e.train_samples for e in events if isinstance(e, package.EpochDone)] == [6, 6]


def test_an_error_while_training_names_the_plugins_line():
    body = (" def forward(self, t): return t.missing", " def backward(self, t): return t.dy")
    path = plugin(declared("mine", "Activation", *body))
    result = will("-c", net("active = mine"), "--plugin", path, "--train")
    assert result.exit_code == 1
    assert "error: my_ops.py:5: AttributeError" in result.stderr
