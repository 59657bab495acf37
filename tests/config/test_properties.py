"""Seeded properties of the INI stack, and inputs that fuzzing found."""

from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import chain_ini, write

from will.base.log import Notices
from will.builder.builtins import built_in_registry
from will.builder.settings import read_settings
from will.config import ini
from will.config.stack import Stack
from will.errors import InputError

REGISTRY = built_in_registry()
NET = chain_ini("image_width = 12", "type = conv", "type = fc; node = 2")
DEFAULTS = {"epochs": 20, "interval": 0, "width": 1, "channels": 1}
SPELLINGS = {
    "epochs": ("will", ["train_epoches", "train_epochs", "TrainEpoches"]),
    "interval": ("Train", ["out_interval", "out_iter", "OUT_INTERVAL"]),
    "width": ("layer_1", ["window_width", "window_w", "weight_width", "Window"]),
    "channels": ("LAYER_1", ["channel", "_Channel_"]),
}
FORMS = ["{} = {}", "  {}:{} ; why", "{}\uff1d'{}'", "{}={}#why\r"]


def read(stack, strict=False):
    return read_settings(stack, REGISTRY, Notices(lambda line: None), strict)


def values(found):
    conv = found.net.layers["layer_1"].connection
    numbers = (found.run.train_epoches, found.run.out_interval, conv.window_width, conv.channel)
    return dict(zip(DEFAULTS, numbers, strict=True))


@st.composite
def assignments(draw):
    meaning = draw(st.sampled_from(list(SPELLINGS)))
    section, keys = SPELLINGS[meaning]
    value = draw(st.integers(1, 9) | st.just(""))
    return meaning, section, draw(st.sampled_from(keys)), value, draw(st.sampled_from(FORMS))


@settings(max_examples=60)
@given(
    st.lists(st.lists(assignments(), max_size=4), max_size=3), st.lists(assignments(), max_size=2)
)
def test_the_last_value_wins_and_the_merged_config_gives_the_same(files, overrides):
    stack, expected = Stack(), dict(DEFAULTS)
    for _, section, key, value, _ in overrides:
        stack = stack.with_override(f"{section}.{key}={value}")
    stack = stack.with_file(write("net.ini", NET))
    for at, lines in enumerate(files):
        text = "\n".join(f"[{s}]\n{form.format(key, value)}" for _, s, key, value, form in lines)
        stack = stack.with_file(write(f"{at}.ini", text))
    for meaning, _, _, value, _ in (each for lines in (*files, overrides) for each in lines):
        expected[meaning] = value or DEFAULTS[meaning]
    first = read(stack)
    assert values(first) == expected

    merged = Stack()
    merged = merged.with_file(write("merged.ini", first.text))
    second = read(merged, strict=True)
    assert (values(second), second.text) == (expected, first.text)
    assert second.net.layers["layer_1"].shape == first.net.layers["layer_1"].shape


@given(st.text(" ab#;,=:[]\\'\"\uff1b\xa0", max_size=12), st.sampled_from(["", ' # it\'s "so"']))
def test_any_value_can_be_written_back(value, comment):
    entries, mistakes = ini.parse(f"key = {ini.quote(value)}{comment}\nother = 1", "a.ini")
    assert ([entry.value for entry in entries], mistakes) == ([value, "1"], [])


WORDS = [
    *("\n", "\n  ", "=", ",", "#", '"', "[", "]", "\\", "~", "0", "-1", "1e15", "nan", "\x00"),
    *("[layer_1]", "[will]", "\nnext=", "\nwindow=", "\ntype=", "\nactive=", "\nload_ini="),
    *("\nload_file=", "layer_in", "pool", "bn", "global", "\ud800"),
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(WORDS), max_size=10).map("".join))
@example("[will]\nload_file=\ud800")
@example("[will]\nload_ini=" + "x" * 5000)
def test_any_text_gives_a_result_or_wills_own_error(tail):
    for stored in (True, False):
        stack = Stack()
        try:
            if stored:
                stack = stack.on_model(NET + tail, Path("model"))
            else:
                stack = stack.with_file(
                    write("net.ini", (NET + tail).encode(errors="replace").decode())
                )
            assert read(stack).text.encode().startswith(b"[will]")
        except InputError as error:
            assert any(name in str(error) for name in ("model", "net.ini"))
