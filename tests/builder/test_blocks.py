"""Variables, blocks and `repeat`: what they expand to, what is stored, and what is refused."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support import model_of, output_of, random_batch, settings_of, will, will_json, write

from will import Brain
from will.base.log import Notices
from will.builder.builtins import built_in_registry
from will.builder.settings import read_settings
from will.config.stack import Stack
from will.errors import InputError

REGISTRY = built_in_registry()
RESIDUAL = """\
[vars]
width = 2

[block.residual]
channel = 3
act = relu

[block.residual.in]
next = a, out

[block.residual.a]
type = conv
channel = ${channel}
window = 3
padding = same
active = ${act}
next = out

[block.residual.out]
type = combine

[layer_in]
data = 4, 4, ${2 * width}
next = layer_stage

[layer_stage]
type = residual
channel = ${2 * width}
repeat = 3
next = layer_out

[layer_out]
type = full_connect
node = 2
active = softmax
"""


def ini(*sections):
    return "\n".join(line.strip() for line in ";".join(sections).split(";")) + "\n"


def around(keys, *more):
    """A net whose one hidden section, layer_x, has these keys."""
    ends = "[layer_in];node=4;next=layer_x", "[layer_out];type=fc;node=2"
    return ini(*ends, f"[layer_x];{keys};next=layer_out", *more)


def read(text, *overrides):
    """The settings, or None, and all that was said."""
    stack, said = Stack().with_file(write("net.ini", text)), []
    for override in overrides:
        stack = stack.with_override(override)
    try:
        return read_settings(stack, REGISTRY, Notices(said.append), False), said
    except InputError as error:
        return None, said + str(error).splitlines()


def layers(text, *overrides):
    settings, said = read(text, *overrides)
    assert not said
    return settings.net.layers


def sizes(text, *overrides):
    found = layers(text, *overrides).items()
    return {name: layer.shape.size for name, layer in found if name.startswith("layer_x")}


def inputs(layer):
    return [source.name for source in layer.inputs]


DENSE = "[block.dense];n=3;[block.dense.out];type=fc;node=${n}"


def test_a_block_gives_the_net_that_is_written_out_by_hand():
    sections = ["[layer_in];data=4,4,4;next=layer_stage.0.a,layer_stage.0.out"]
    for at in range(3):
        after = f"layer_stage.{at + 1}.a,layer_stage.{at + 1}.out" if at < 2 else "layer_out"
        sections += [
            f"[layer_stage.{at}.a];type=conv;channel=4;window=3;padding=same;active=relu",
            f"next=layer_stage.{at}.out;[layer_stage.{at}.out];type=combine;next={after}",
        ]
    by_hand = model_of(ini(*sections, "[layer_out];type=fc;node=2;active=softmax"))
    model = model_of(RESIDUAL)
    x, _ = random_batch(model.net, 3)
    np.testing.assert_array_equal(output_of(model, x), output_of(by_hand, x))
    assert model.parameters.stored().keys() == by_hand.parameters.stored().keys()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("${Two_Words}", 5),
        ("${ twowords }", 5),
        ("1${a}", 13),
        ("${2 * 8}", 16),
        ("${b // 4 + b % 4 + 2 ^ a}", 11),
        ("${b / a}", 2),
        ("${0.1 * 30}", 3),
        ("${max(a, b)}", 6),
        ("${1 / 0 if a > 3 else 7}", 7),
        ("${list[a - 2] + list[-1]}", 50),
        ("${(a == 3 and flag) + 1}", 2),
        ("${lambda}", 9),
    ],
)
def test_arithmetic(value, expected):
    variables = "[vars];a=3;b=${2*a};two_words=5;list=10, 20, 30;flag=yes;lambda=9"
    settings, _ = read(around(f"type=fc;node={value}", variables))
    assert settings.net.layers["layer_x"].shape.size == expected


def test_text_may_be_chosen():
    text = around("type=fc;node=2;repeat=2;active=${a if index else all[1]}", "[vars];a=tanh")
    found = layers(text, "vars.all=elu, relu").values()
    assert [op.name for layer in found for op in layer.activations] == ["relu", "tanh"]


def test_parameters_come_before_variables_and_may_default_to_them():
    block = "[block.b];n=${n};m=${n + 1};[block.b.out];type=fc;node=${10 * n + m}"
    text = around("type=b", block, "[vars];n=2")
    assert sizes(text) == {"layer_x.out": 23}
    assert sizes(text, "layer_x.n=${n + 2}") == {"layer_x.out": 45}
    assert sizes(text, "layer_x.n=4", "layer_x.n=") == {"layer_x.out": 23}


def test_nested_blocks_count_their_own_copies():
    outer = "[block.o];at=${index};[block.o.out];type=dense;repeat=${index + 1};n=1${at}${index}"
    assert sizes(around("type=o;repeat=2", outer, DENSE)) == {
        "layer_x.0.out.0.out": 100,
        "layer_x.1.out.0.out": 110,
        "layer_x.1.out.1.out": 111,
    }


def test_no_copies_pass_the_input_on():
    model = model_of(RESIDUAL.replace("repeat = 3", "repeat = 0"))
    plain = model_of(
        ini("[layer_in];data=4,4,4;next=layer_out;[layer_out];type=fc;node=2;active=softmax")
    )
    x, _ = random_batch(model.net, 2)
    np.testing.assert_array_equal(output_of(model, x), output_of(plain, x))


def test_a_generated_layer_or_a_copy_can_be_overridden():
    text = "[layer_x.0.out]\nnode = 7\n" + around("type=dense;repeat=3", DENSE)
    assert list(sizes(text, "layer_x.2.n=9").values()) == [7, 3, 9]
    nested = around("type=o", "[block.o.out];type=dense;[block.o.out.out];node=5", DENSE)
    assert sizes(nested) == {"layer_x.out.out": 5}
    assert sizes(nested, "layer_x.out.out.node=6") == {"layer_x.out.out": 6}


def test_a_block_hides_a_built_in_type():
    assert sizes(around("type=pool", "[block.pool.out];type=fc;node=5")) == {"layer_x.out": 5}


def test_the_last_layer_may_be_a_block():
    text = ini(
        "[layer_in];node=4;next=layer_out;[layer_out];type=dense;repeat=2;active=softmax", DENSE
    )
    net = settings_of(text).net
    assert list(net.layers) == ["layer_in", "layer_out.0.out", "layer_out"]
    assert net.cost.name == "cross_entropy"


def test_training_keys_reach_every_layer_and_the_layers_own_win():
    outer = "[block.o];need_train=0;[block.o.in];next=a;[block.o.a];type=dense;next=b"
    rest = "[block.o.b];type=direct;next=out;[block.o.out];type=fc;node=2;learn_rate_base=0.5"
    text = around("type=o;solver=adam;learn_rate_base=0.25", outer, rest, DENSE)
    found = layers(text)
    first, last = found["layer_x.a.out"], found["layer_x.out"]
    assert (first.solver.name, first.solver.learn_rate_base) == ("adam", 0.25)
    assert (last.solver.name, last.solver.learn_rate_base) == ("adam", 0.5)
    assert found["layer_out"].solver.name == "sgd"
    assert first.nodes[0].frozen
    assert not layers(text, "layer_x.need_train=1")["layer_x.a.out"].nodes[0].frozen


def test_a_header_sets_keys_for_the_blocks_own_layers_only():
    outer = "[block.o];node=5;need_bias=0;[block.o.in];next=a;[block.o.a];type=fc;next=out"
    found = layers(around("type=o;node=6", outer, "[block.o.out];type=dense", DENSE))
    assert found["layer_x.a"].parameter_count == 4 * 6
    assert found["layer_x.out.out"].parameter_count == 6 * 3 + 3


def test_active_follows_the_blocks_own():
    found = layers(around("type=dense;active=dropout;dropout_rate=0.25", DENSE, "active=relu"))
    relu, dropout = found["layer_x.out"].activations
    assert (relu.name, dropout.dropout_rate) == ("relu", 0.25)


def test_reference_may_name_a_block():
    text = around("type=dense;repeat=2", DENSE, "[layer_out];node=;reference=layer_x")
    assert read(text)[0].net.output.shape.size == 3


def test_python_finds_a_blocks_last_layer():
    brain = Brain()
    brain.load(write("net.ini", RESIDUAL))
    assert brain.net["layer_stage"].name == "layer_stage.2.out"
    assert brain.net["layer_stage.0"].name == "layer_stage.0.out"
    assert "3 x residual" in repr(brain.net)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("window = 3", "window = three", 14, "[block.residual.a] window = three: it must be"),
        ("window = 3", "window = 3\nwindwo = 3", 15, "unknown key windwo"),
        ("${channel}", "${chanel + channel}", 13, "did you mean channel?"),
        ("${channel}", "${channel * act}", 13, "act is `relu`, which is no number"),
        ("${channel}", "${channel / 0}", 13, "divides by 0"),
        ("${channel}", "${channel[1]}", 13, "has no item 1"),
        ("${channel}", "${channel +}", 13, "missing or out of place"),
        ("${channel}", "${channel.real}", 13, "is not allowed"),
        ("${channel}", "${channel + 1}", 19, "add needs inputs of one shape"),
        ("next = out", "next = otu", 17, "residual has no layer otu; did you mean out?"),
        ("next = a, out", "next = a", 20, "combine has only one input, a"),
        ("next = a, out", "next = a, out\ntype = fc", 10, "takes only next"),
        ("type = combine", "type = combine\nnext = a", 21, "it has no next"),
        ("type = combine", "type = residual", 20, "cannot contain itself: residual -> residual"),
        ("act = relu", "act = ${act}", 6, "act is not in the block's parameters or [vars]"),
    ],
)
def test_a_mistake_in_a_block_is_told_once_with_its_line_and_its_user(old, new, line, words):
    _, said = read(RESIDUAL.replace(old, new))
    (message,) = said
    assert f"net.ini:{line}: " in message
    assert words in message
    assert "(in layer_stage.0" in message
    assert "from [layer_stage] at net.ini:2" in message


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("layer_stage.repeat=1.5", "a whole number"),
        ("layer_stage.repeat=${-width}", "at least 0, and is -2"),
        ("layer_stage.type=residaul", "did you mean residual?"),
        ("layer_stage.type=resnet18", "add extends = resnet18.ini"),
        ("layer_stage.chanel=4", "has no parameter chanel; did you mean channel?"),
        ("layer_stage.3.a.window=1", "there is no layer layer_stage.3.a"),
        ("layer_stage.1.next=layer_out", "no next of its own"),
        ("layer_out.node=${index}", "index counts the copies"),
        ("layer_out.node=${wdith}", "did you mean width?"),
        ("layer_out.node=2*width", "go inside ${...}"),
        ("layer_out.node=${vars.width}", "write just width"),
        ("layer_out.node=${width / 4}", "node = ${width / 4}, which gives 0.5: it must be a whole"),
        ("width=4", "the variable is vars.width"),
        ("layer_in.next=layer_stage, layer_stag", "did you mean layer_stage?"),
        ("layer_in.repeat=2", "holds the data"),
        ("vars.widht=4", "nothing uses ${widht}; did you mean width?"),
        ("vars.width=${width}", "depends on itself"),
        ("block.residual.type=conv", "cannot be a parameter"),
        ("block.residual.chanel=1", "nothing in the block uses ${chanel}"),
        ("block.residaul.channel=1", "there is no block residaul; did you mean residual?"),
        ("train_data_file=${wdith}/a", "stays as it is written"),
    ],
)
def test_a_wrong_override_is_told(override, words):
    (message,) = read(RESIDUAL, override)[1]
    assert "-s: " in message or "net.ini:22" in message
    assert words in message


def test_a_pruned_block_is_named_once():
    (notice,) = read(RESIDUAL, "layer_in.next=layer_out")[1]
    assert notice.endswith("layer_out: layer_stage")


def test_a_block_needs_its_two_ends():
    assert "needs a last layer" in read(around("type=b", "[block.b.a];type=fc"))[1][0]
    text = around("type=b", "[block.b.a];type=fc;next=out;[block.b.out];type=fc")
    assert "needs [block.b.in]" in read(text)[1][0]


def test_an_unused_block_is_neither_checked_nor_stored():
    unused = "[vars]\ndepth = 9\n[block.b.out]\ntype = b\nrepeat = ${depth ** 9}\nnonsense = ${x}\n"
    assert settings_of(unused + RESIDUAL).text == settings_of(RESIDUAL).text


def test_the_stored_config_keeps_variables_and_blocks_as_written():
    block = "[block.b];width=3;[block.b.out];type=fc;node=${width}"
    settings, _ = read(around("type=b;width=${width}", block, "[vars];width=2"), "vars.WIDTH=5")
    assert "[vars]\nwidth = 5\n" in settings.text
    assert "type = b\nwidth = ${width}\n" in settings.text
    assert settings_of(settings.text).text == settings.text


def test_a_path_may_hold_a_dollar_and_a_next_makes_a_layer_of_any_section():
    text = ini(
        "train_data_file=${HOME}/${1+1}.csv;[layer_in];node=4;next=vars",
        "[vars];type=fc;width=3;next=block.a;[block.a];type=fc;node=5;next=layer_out",
        "[layer_out];type=fc;node=2;[layer_pruned];node=${x}",
    )
    settings = settings_of(text)
    assert settings.data.train_data_file == Path("${HOME}/${1+1}.csv")
    assert [layer.shape.size for layer in settings.net.layers.values()] == [4, 9, 5, 2]


def test_a_plugins_own_repeat_stays_its_own():
    code = """import will
@will.register("twice")
class Twice(will.Elementwise):
    repeat = will.option(1, "A factor.")
    def value(self, x):
        return self.repeat * x
"""
    text = f"plugins = {write('op.py', code)}\n" + around("type=fc;node=2;active=twice;repeat=3")
    assert settings_of(text).net.layers["layer_x"].activations[0].repeat == 3


def test_a_path_in_a_variable_is_found_beside_its_file():
    Path("job").mkdir()
    write("job/rows.csv", "")
    write("net.ini", "train_data_file = ${name}.csv\n" + RESIDUAL)
    stack = Stack().with_file(write("job/job.ini", "extends = net.ini\n[vars]\nname = rows\n"))
    settings = read_settings(stack, REGISTRY, Notices(quiet=True), True)
    assert settings.data.train_data_file == Path("job/rows.csv")
    assert "train_data_file = job/rows.csv" in settings.text
    assert "= job/rows.csv" in will("-c", "job/job.ini", "--print-config").stdout


def test_a_checkpoints_variables_never_say_where_to_write():
    stack = Stack().on_model(RESIDUAL + "[vars]\nname = theirs\n", Path("model"))
    stack = stack.with_override("save_file=${name}.bin")
    assert (
        read_settings(stack, REGISTRY, Notices(quiet=True), False).run.save_file.name
        == "${name}.bin"
    )


TEN_DEEP = [f"[block.b{at}.out];type=b{at + 1};repeat=1000" for at in range(10)]
DOUBLING = [f"v{at}=${{v{at + 1}}}${{v{at + 1}}}" for at in range(60)]
CHAIN = [f"v{at}=${{v{at + 1} + 1}}" for at in range(500)]
DEEP = [f"[block.b{at}.out];type=b{at + 1}" for at in range(500)]
TOO_LARGE = {
    "too many layers": around("type=b0;repeat=1000", *TEN_DEEP, "[block.b10.out];type=direct"),
    "use a lower repeat": around("type=direct;repeat=1e15"),
    "limit of 16 MB": around("type=fc;node=${v0}", "[vars];v60=11", *DOUBLING),
    "64 names": around("type=fc;node=${v0}", "[vars];v500=1", *CHAIN),
    "20 deep": around("type=b0", *DEEP),
    "fewer or shorter": around("type=direct;repeat=5000", *["seed=1"] * 5000),
}


@pytest.mark.parametrize("words", TOO_LARGE)
def test_a_stored_config_cannot_expand_past_the_limits(words):
    stack = Stack().on_model(TOO_LARGE[words], Path("model"))
    tracemalloc.start()
    with pytest.raises(InputError, match=words):
        read_settings(stack, REGISTRY, Notices(quiet=True), False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


def test_a_run_keeps_its_variables_and_its_checkpoint_needs_no_file():
    np.savez("data.npz", x=np.ones((4, 4), np.float32), y=np.arange(4) % 2)
    write("blocks.ini", ini(DENSE, "active=${act}"))
    common = "extends=blocks.ini;train_data_file=data.npz;test_data_file=data.npz;train_epoches=1"
    text = ini(common, "kernels=reference") + around(
        "type=dense;n=${width}", "[vars];width=2;act=relu"
    )
    trained = will_json("-c", write("net.ini", text), "-s", "vars.width=8", "--train")
    assert trained["parameters"] == 58
    result = will("-c", "net.ini", "--test")
    assert result.exit_code == 0
    (warning,) = (line for line in result.stderr.splitlines() if "warning" in line)
    assert "vars.width was 8" in warning
    will_json("-c", "net.ini", "--train")
    chosen = will_json("-c", "net.ini", "-s", "vars.width=8.0", "--test")
    assert chosen["checkpoint"] == trained["checkpoint"]
    Path("net.ini").unlink()
    Path("blocks.ini").unlink()
    model = ("-m", trained["checkpoint"], "-s", "kernels=reference", "--test")
    assert will_json(*model, "--strict")["parameters"] == 58
    assert "used as it was trained" in will(*model, "-s", "vars.act=tanh").stderr


BRANCHES = ini(
    "[layer_in];node=4;next=layer_2,layer_10;[layer_2];type=fc;node=2;next=layer_out",
    "[layer_10];type=fc;node=2;next=layer_out;[layer_out];type=combine;combine_type=concat",
)


def test_inputs_go_by_name_unless_their_order_is_stated():
    settings, (notice,) = read(BRANCHES)
    assert inputs(settings.net.layers["layer_out"]) == ["layer_10", "layer_2"]
    assert "layer_10, layer_2; for another order, set inputs" in notice
    settings_of(BRANCHES, strict=True)
    stated = layers(BRANCHES, "layer_out.inputs=Layer_2, layer_10")
    assert inputs(stated["layer_out"]) == ["layer_2", "layer_10"]


@pytest.mark.parametrize("names", ["layer_2", "layer_2, layer_10, layer_in", "layer_2, x"])
def test_inputs_must_list_what_is_linked(names):
    settings, said = read(BRANCHES, f"layer_out.inputs={names}")
    assert settings is None
    assert "which are layer_10, layer_2" in said[-1]


@pytest.mark.parametrize(("stated", "own_input"), [("", 0), ("a, in", 1)])
def test_every_copy_takes_its_inputs_in_the_same_order(stated, own_input):
    text = RESIDUAL.replace("layer_stage", "layer_a").replace("repeat = 3", "repeat = 12")
    found = layers(text, f"block.residual.out.inputs={stated}")
    before = ["layer_in", *(f"layer_a.{at}.out" for at in range(11))]
    assert [inputs(found[f"layer_a.{at}.out"])[own_input] for at in range(12)] == before


@pytest.mark.parametrize(
    ("override", "parameters"),
    [("vars.depth=20", 272_474), ("vars.depth=56", 855_770), ("vars.width=32", 1_084_586)],
)
def test_the_shipped_resnet(override, parameters):
    stack = Stack().with_file("resnet20.ini").with_override(override)
    net = read_settings(stack, REGISTRY, Notices(quiet=True), True).net
    assert net.parameter_count == parameters
    assert net.layers["layer_mean"].inputs[0].shape[:2] == (8, 8)
    assert len(stack.files[0].read_text().splitlines()) <= 70
