"""Formulas: their values and slopes, and what the reader refuses."""

import contextlib
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    assert_close,
    chain_ini,
    model_of,
    output_of,
    random_batch,
    settings_of,
    training_pass,
    will_json,
    write,
)

from will.errors import InputError
from will.matrix import Matrix
from will.tracing.parse import FUNCTIONS, MOST_CHARACTERS, MOST_DEPTH, read_formula
from will.tracing.trace import OPERATIONS, trace

SELU = "1.0507009873554805 * where(x > 0, x, 1.6732632423543772 * (exp(x) - 1))"
X = np.array([-2.3, -0.7, 0.2, 0.9, 3.1])


def value_and_slope(text, x):
    formula = read_formula(text, ["x"], given_output=True)
    with np.errstate(all="ignore"):
        a = formula.value(x)
        return a, formula.slope(x, a) * np.ones_like(x)


MEANINGS = {
    "x * sigmoid(1.702 * x)": lambda x: x / (1 + math.exp(-1.702 * x)),
    "-x ** 2 + x ^ 3 / 2 - x ** -2 + +x ** 0": lambda x: -(x**2) + x**3 / 2 - x**-2 + 1,
    "2 ** x + abs(x) ** 1.5 + pow(abs(x), x)": lambda x: 2**x + abs(x) ** 1.5 + abs(x) ** x,
    "sqrt(1 + square(x)) + (3 + x) ** 0.5": lambda x: math.hypot(1, x) + math.sqrt(3 + x),
    "log(3 + x) + log1p(x * x)": lambda x: math.log(3 + x) + math.log1p(x * x),
    "log2(3 + x) * log10(4 + x)": lambda x: math.log2(3 + x) * math.log10(4 + x),
    "sin(pi * x) * cos(x) + tan(x)": lambda x: math.sin(math.pi * x) * math.cos(x) + math.tan(x),
    "sinh(x) + 2 * cosh(x) + tanh(x)": lambda x: math.sinh(x) + 2 * math.cosh(x) + math.tanh(x),
    "erf(x) + expm1(x) / e": lambda x: math.erf(x) + math.expm1(x) / math.e,
    "softplus(x) + relu(x)": lambda x: math.log1p(math.exp(x)) + max(x, 0),
    "max(x, 0.1 * x) + min(1, x) + clip(x, -1, 0.5)": (
        lambda x: max(x, 0.1 * x) + min(1, x) + min(max(x, -1), 0.5)
    ),
    "x * floor(x) + ceil(x) + sign(x)": lambda x: x * math.floor(x) + math.ceil(x) + np.sign(x),
    "x * ((x > 0) - (x < -1) + (x >= 0))": lambda x: x * (2 * int(x > 0) - int(x < -1)),
    "x if -1 < x <= 1 else 2 * x": lambda x: x if -1 < x <= 1 else 2 * x,
    "x * (x > 1 or not x > -1 and x != 0)": lambda x: x * (x > 1 or x <= -1),
    "where((x > 0) & (x < 1) | (x == 5), 1, 2) * x": lambda x: (1 if 0 < x < 1 else 2) * x,
    "where(floor(x), x, 0) + where(1 > 2, x, 3)": lambda x: (x if math.floor(x) else 0) + 3,
    " \uff38 \u00d7 TANH\uff08x\uff09\u00a0\u2212 1 \u2013 2": lambda x: x * math.tanh(x) - 3,
}


@pytest.mark.parametrize("text", MEANINGS)
def test_value_and_slope(text):
    plain = np.vectorize(MEANINGS[text])
    value, slope = value_and_slope(text, X)
    assert_close(value, plain(X), 1e-12)
    assert_close(slope, (plain(X + 1e-6) - plain(X - 1e-6)) / 2e-6, 1e-7)


@pytest.mark.parametrize("text", MEANINGS)
def test_float32_stays_float32(text):
    formula = read_formula(text, ["x"])
    x = Matrix.from_array(X, np.float32)
    assert formula.value(x).dtype == formula.slope(x).dtype == np.float32


def test_every_function_has_a_meaning_above():
    assert [name for name in FUNCTIONS if not any(f"{name}(" in t for t in [*MEANINGS, SELU])] == []


@pytest.mark.parametrize(
    ("text", "x", "slopes"),
    [
        ("where(x > 0, log(x), 0)", [-1, 0, 2], [0, 0, 0.5]),
        ("sqrt(max(x, 0))", [-1, 0, 4], [0, 0, 0.25]),
        ("sqrt(max(0, x))", [-1, 0, 4], [0, 0, 0.25]),
        ("where(x > 0, sqrt(x), x) + where(x > 1, sqrt(x), 0)", [-1, 0, 4], [1, 1, 0.5]),
        ("where(x > 0, where(x < 9, 1 / x, x), 0)", [0, 2, 10], [0, -0.25, 1]),
        ("where(x > 0, x, exp(x) - 1)", [1e4, 0], [1, 1]),
        ("sigmoid(x)", [-1e4, 0, 1e4], [0, 0.25, 0]),
        ("softplus(x)", [-1e4, 0, 1e4], [0, 0.5, 1]),
        ("abs(x) ** 1.5 + x ** 2", [0], [0]),
        ("clip(x, 0, 1)", [0, 0.5, 1], [0, 1, 0]),
    ],
)
def test_slopes_at_kinks_and_beside_infinite_branches(text, x, slopes):
    assert value_and_slope(text, np.array(x, float))[1].tolist() == slopes


def test_the_input_is_not_kept_where_the_output_gives_the_slope():
    net = settings_of(
        chain_ini("node = 2", "type = direct; active = formula; formula = tanh(x)")
    ).net
    assert (net.output.op.reads_input, net.output.op.reads_output) == (False, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x * sigmod(x)", "at column 5, there is no function sigmod; did you mean sigmoid?"),
        ("x^2 + z", "at column 7, z is unknown; use x, pi and e"),
        ("2 x", "at column 3, an operator or a value is missing"),
        ("x +", "at column 4, an operator or a value is missing"),
        ("exp(x", "at column 4, '(' was never closed"),
        ("max(x, 0,5)", "max is given 3 values; write max(x, y)"),
        ("0,5 * x", "write numbers like 0.5"),
        ("np.exp(x)", "write exp(...), with no dot before it"),
        ("tanh", "write tanh(x)"),
        ("x\u00b2", "at column 2, '\u00b2' cannot stand in a formula"),
        ("x > 0 & x < 1", "write `and` or `or`"),
        ("x + 1 / 0", "at column 5, 1 / 0 must be a number within"),
        ("x * 9 ** 9 ** 9", "9 ** 9 ** 9 must be a number within"),
        ("x + " + "9" * 400, "must be a number within"),
        ("x + (-8) ** 0.3", "must be a number within"),
        ("x / 0", "its slope is not finite"),
        ("1e30 * (1e30 * x)", "its slope is not finite"),
        ("1 + 2", "it must depend on x"),
        ("x // 2", "x // 2 is not allowed"),
        ("x.real", "x.real is not allowed"),
        ("x + 1j", "1j is not allowed"),
        ("max(*x, x)", "*x is not allowed"),
        ("exp(x=1)", "is not allowed"),
        ("open(x)", "there is no function open"),
        ("__import__('os')", '"\'" cannot stand in a formula'),
        ("x + " * MOST_CHARACTERS + "x", "shorten it to 1,000"),
        ("-" * MOST_DEPTH + "x", "nested 100 deep at most"),
        ("-" * 990 + "x", "nested 100 deep at most"),
        ("(" * 400 + "x" + ")" * 400, "too many nested parentheses"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_name_their_file_line_and_column(text, message):
    ini = chain_ini("node = 2", f"type = direct; active = formula; formula = {text}")
    line = ini.splitlines().index(f"formula = {text}") + 1
    with pytest.raises(InputError) as caught:
        settings_of(ini)
    assert str(caught.value).startswith(f"net.ini:{line}: [layer_out] ")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [("", "needs a line such as formula = "), ("formula = x > 0", "slope is 0 everywhere")],
)
def test_a_formula_that_is_missing_or_passes_no_gradient(keys, message):
    with pytest.raises(InputError, match=message):
        settings_of(chain_ini("node = 2", f"type = direct; active = formula; {keys}"))


SIGNS = "x x x ( ( ) ) , + - * / ** < == & if else and not 0 1 2.5 1e38 pi"
WORDS = [*FUNCTIONS, *SIGNS.split()]


@given(st.one_of(st.text(max_size=20), st.lists(st.sampled_from(WORDS), max_size=9).map(" ".join)))
def test_any_text_gives_a_formula_that_backends_can_compile_or_a_refusal(text):
    with contextlib.suppress(InputError):
        for function in read_formula(text, ["x"]):
            used = {each.operation for each in trace(function, 1).instructions}
            assert used <= OPERATIONS | {"input", "constant"}


def assert_same_training(first, second):
    models = [model_of(first), model_of(second)]
    x, y = random_batch(models[0].net, 3)
    (loss, gradients), (other_loss, others) = (training_pass(model, x, y) for model in models)
    assert_close(loss, other_loss, 1e-12)
    assert_close(*(output_of(model, x) for model in models), 1e-12)
    for name, gradient in gradients.items():
        assert_close(gradient, others[name], 1e-12, name)


def two_layers(hidden="", last="", common=""):
    layers = ("node = 4", f"type = full; node = 5; {hidden}", f"type = full; node = 3; {last}")
    return chain_ini(*layers, common=common)


def test_selu_as_a_formula_equals_the_built_in():
    assert_same_training(
        two_layers(f"active = formula; formula = {SELU}"), two_layers("active = selu")
    )


@pytest.mark.parametrize(
    ("last", "common"),
    [("", "cost = formula; formula = abs(a - y)"), ("cost = formula; formula = abs(a - y)", "")],
)
def test_l1_as_a_formula_equals_the_built_in(last, common):
    assert_same_training(two_layers(last=last, common=common), two_layers(common="cost = l1"))


def test_the_last_layer_and_the_cost_each_have_a_formula_of_their_own():
    both = two_layers(
        last="active = formula; formula = tanh(x)", common="cost = formula; formula = (a - y)^2 / 2"
    )
    assert_same_training(both, two_layers(last="active = tanh", common="cost = mse"))


@pytest.mark.parametrize(
    ("last", "common", "message"),
    [
        ("active = formula; formula = tanh(x)", "cost = formula", "cost = formula needs a line"),
        ("active = formula; formula = tanh(x); cost = formula", "", r"put the cost's in \[will\]"),
        ("active = formula", "cost = formula; formula = a", "active = formula needs a line"),
        ("", "cost = formula; formula = y", "it must depend on a"),
    ],
)
def test_one_formula_never_stands_in_for_the_other(last, common, message):
    with pytest.raises(InputError, match=message):
        settings_of(two_layers(last=last, common=common))


def test_a_cost_with_a_constant_slope():
    model = model_of(two_layers(common="cost = formula; formula = 2 * a - y"))
    _, gradients = training_pass(model, *random_batch(model.net, 3))
    assert_close(gradients["layer_out.bias"], [2, 2, 2], 1e-12)


def test_a_checkpoint_with_formulas_works_alone():
    random = np.random.default_rng(0)
    np.savez("data.npz", x=random.normal(size=(20, 4)), y=random.normal(size=(20, 3)))
    common = "train_data_file = data.npz; test_data_file = data.npz; train_epoches = 2; "
    common += "cost = formula; formula = log(cosh(a - y))"
    ini = write("net.ini", two_layers(f"active = formula; formula = {SELU}", common=common))
    trained = will_json("-c", ini, "--train")
    Path(ini).unlink()
    tested = will_json("-m", trained["checkpoint"], "-s", "test_data_file=data.npz", "--test")
    assert tested["test_loss"] == trained["test_loss"] > 0
