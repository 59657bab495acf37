"""Sequences of different lengths, as users give them to a Brain and to the command line."""

import numpy as np
import pytest
from support import assert_close, chain_ini, require, will, will_json, write

from will import Brain
from will.errors import InputError

COMMON = "batch = 5; train_epoches = 2; learn_rate_base = 0.1; kernels = reference; use_cuda = 0"
BODY = (
    "type = conv; channel = 4; window = 3, 1; padding = same; active = bn",
    "type = gru; node = 4; bidirectional = 1",
    "type = pool; pool_type = average; window = global",
    "type = fc; node = 2; active = softmax",
)
EMBEDDING = "type = embedding; num_embeddings = 9; node = 3"
RANDOM = np.random.default_rng(0)
SERIES = [RANDOM.normal(5, 2, (3, length)) for length in (4, 9, 2, 7, 10, 1, 8, 6, 5, 9, 4)]
LONG = [RANDOM.normal(5, 2, (3, length)) for length in (40, 6)]
LABELS = np.arange(len(SERIES)) % 2


def ini(padding="nan", width=10, body=BODY, common=""):
    first = f"data = {width}, 1, 3; padding_value = {padding}"
    text = chain_ini(first, *body, common=f"{COMMON}; {common}")
    return write("net.ini", f"{text}[data_preparer]\nnormalize = standard")


def trained(x=SERIES, config=None, **options):
    brain = Brain(quiet=True)
    brain.load(config or ini(**options))
    brain.train(x, LABELS)
    return brain


def padded(series, width, value=np.nan):
    return np.stack(
        [np.pad(s, ((0, 0), (0, width - s.shape[1])), constant_values=value) for s in series]
    )


@pytest.fixture
def expected():
    return trained().predict(SERIES)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (padded(SERIES, 10), {}),
        (padded(SERIES, 17), {}),
        (padded(SERIES, 12)[:, :, None], {"width": 25}),
        (padded(SERIES, 11).swapaxes(1, 2), {}),
        ([each.T for each in SERIES], {}),
        ([each.tolist() for each in SERIES], {}),
        (padded(SERIES, 14, 0), {"padding": 0}),
        (padded(SERIES, 10, -999), {"padding": -999, "width": 12}),
    ],
)
def test_every_form_and_amount_of_padding_trains_the_same_net(expected, x, options):
    assert_close(trained(x, **options).predict(x), expected, 1e-4)


def test_only_real_steps_are_standardised():
    scaling = trained()._experiment.predictor.schema.input.scaling
    assert_close(scaling.mean, np.hstack(SERIES).mean(axis=1), 1e-12)
    assert_close(scaling.std, np.hstack(SERIES).std(axis=1), 1e-12)


def test_replicas_share_the_statistics_of_the_real_steps(expected):
    assert_close(trained(common="mp = 3").predict(SERIES), expected, 1e-4)


@pytest.mark.parametrize(
    "common",
    ["", *(pytest.param(n, marks=pytest.mark.slow) for n in ("folds = 2", "kernels = fast"))],
)
def test_longer_sequences_are_predicted_as_by_a_wider_net(common):
    brain = trained(common=common)
    found, short = brain.predict(LONG), brain.predict(LONG[1:])
    assert_close(found[1:], short, 1e-5)
    assert_close(found, trained(width=40, common=common).predict(LONG), 1e-3)


def test_a_net_without_padding_takes_another_length_too():
    brain = trained(RANDOM.normal(5, 2, (len(LABELS), 3, 10)), padding="")
    found = brain.predict(LONG[:1])
    with pytest.raises(InputError, match="differ in length; in layer_in, set padding_value to nan"):
        brain.predict(LONG)
    brain.set_options("layer_in", padding_value="nan")
    assert_close(brain.predict(LONG)[:1], found, 1e-5)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("type = fc; node = 4", "the weights of layer_1 depend on the length"),
        ("type = position_embedding", "train it with a larger grid"),
        ("type = position_embedding; grid = 39", "at most the grid's 39 steps"),
    ],
)
def test_a_net_that_cannot_be_lengthened_says_why(layer, message):
    with pytest.raises(InputError, match=f"sample 1 has 40 steps.*{message}"):
        trained(body=(layer, *BODY[2:])).predict(LONG)


def with_value(x, place, value):
    x[place] = value
    return x


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (
            with_value(padded(SERIES, 10), (1, 2, 3), np.nan),
            "sample 2 holds a NaN.* before its end",
        ),
        (with_value(padded(SERIES, 10), (0, 1, 7), 1), "sample 1 holds a NaN"),
        (with_value(padded(SERIES, 10), 3, np.nan), "sample 4 is empty"),
        (padded(SERIES, 10)[..., ::-1], "sample 1 begins with padding"),
        ([*SERIES[:-1], np.ones((3, 0))], "sample 11 is empty"),
        ([*SERIES[:-1], np.ones((2, 5))], r"sample 11 has the shape \(2, 5\).*\(3, steps\)"),
        (padded(SERIES, 10)[:, :2], r"each sample has the shape \(2, 10\)"),
        ([*SERIES[:-1], LONG[0]], "sample 11 has 40 steps.*set image_width = 40"),
    ],
)
def test_bad_sequences_are_named(x, message):
    with pytest.raises(InputError, match=message):
        trained(x)


def test_ids_come_as_lists_or_with_a_padding_id():
    texts = [RANDOM.integers(1, 9, each.shape[1]).tolist() for each in SERIES]
    ids = padded([np.array([text]) for text in texts], 13, 0)[:, 0]
    config = write(
        "ids.ini", chain_ini("node = 10; padding_value = 0", EMBEDDING, *BODY, common=COMMON)
    )
    brain = trained(texts, config)
    assert_close(trained(ids.astype(np.uint8), config).predict(ids), brain.predict(texts), 1e-6)
    assert_close(brain.predict([texts[4] * 3, texts[0]])[1], brain.predict(texts)[0], 1e-6)
    with pytest.raises(InputError, match="sample 1 begins with padding"):
        brain.predict(ids[:, ::-1])
    with pytest.raises(InputError, match=r"sample 1 holds 9.*, but the net's ids run from 0 to 8"):
        brain.predict([[1] * 20 + [9], [1]])


@pytest.mark.slow
@pytest.mark.parametrize("padding", [np.nan, 0])
def test_the_command_line_trains_predicts_checks_and_exports(padding):
    runtime = require("onnxruntime")
    x = with_value(padded(SERIES, 10, padding), (1, slice(None), 2), 0)  # a real step of zeros
    np.savez("train.npz", x=x, y=LABELS)
    np.savez("test.npz", x=padded(LONG, 45, padding), y=LABELS[:2])
    config = ini(padding, common="train_data_file = train.npz; test_data_file = test.npz")
    assert "lengths 1 to 10" in will("-c", config, "--train").stderr
    assert len(will_json("-c", config, "--predict", "test.npz")["predictions"]) == 2
    for action in (["--check"], ["--summary"], ["--export", "net.onnx"]):
        assert will("-c", config, *action).exit_code == 0
    brain = Brain(quiet=True)
    brain.load(config)
    brain.restore()
    session = runtime.InferenceSession("net.onnx", None, ["CPUExecutionProvider"])
    (found,) = session.run(None, {"input": x[:, :, None].astype("f")})
    assert_close(found, brain.predict(x), 1e-5)


def test_augmentation_that_would_move_the_padding_is_refused():
    brain = Brain(quiet=True)
    brain.load(ini())
    brain.set_options("data_preparer", trans=1, shift=2)
    with pytest.raises(InputError, match="shift is set, but it would mix padding"):
        brain.train(SERIES, LABELS)


def ts_file(old="", new="", header="@classLabel true 0 1"):
    rows = (":".join(",".join(map(str, feature)) for feature in each) for each in SERIES)
    lines = [f"{row}:{label}" for row, label in zip(rows, LABELS, strict=True)]
    text = "\n".join(["# A remark", "@problemName test", header, "@data", *lines, ""])
    return write("series.ts", text.replace(old, new, 1))


def test_a_ts_file_trains_the_same_net_as_its_arrays(expected):
    brain = Brain(quiet=True)
    brain.load(ini())
    brain.train(ts_file())
    assert_close(brain.predict("series.ts"), expected, 1e-6)
    assert brain.classes == ["0", "1"]


def test_a_ts_file_may_hold_numbers_to_predict():
    brain = Brain(quiet=True)
    brain.load(ini(body=(*BODY[:-1], "type = fc; node = 1")))
    brain.train(ts_file(header="@targetLabel true"))
    errors = brain.predict(SERIES)[:, 0] - LABELS
    assert_close(brain.test("series.ts")["test_rmse"], np.sqrt(np.mean(errors**2)), 1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@data", "@timeStamps true\n@data", "series.ts:4: will reads no time stamps"),
        ("@data", "", "series.ts:5: a line with @data must come before"),
        (":1\n", "\n", "series.ts:6: the line must end in a colon and its label"),
        (":1\n", ",2:1\n", "series.ts:6: its features differ in length"),
        (":1\n", "x:1\n", "series.ts:6: could not convert"),
        (":0\n", ":1,2,3,4:0\n", "series.ts:6: this series has 3 features, and the first has 4"),
        (str(SERIES[1][0, 2]), "?", "series.ts: sample 2 holds a NaN"),
    ],
)
def test_a_bad_ts_file_is_refused_at_its_line(old, new, message):
    result = will("-c", ini(common=f"train_data_file = {ts_file(old, new)}"), "--train")
    assert result.exit_code and message in result.output


def test_padded_data_needs_a_padding_value():
    with pytest.raises(InputError, match="set padding_value to nan"):
        trained(padded(SERIES, 10), padding="")


def test_bytes_are_divided_by_255_in_a_list_as_in_an_array():
    brain, x = trained(), RANDOM.integers(256, size=(1, 3, 5), dtype=np.uint8)
    assert_close(brain.predict([x[0], x[0, :, :4]])[:1], brain.predict(x), 1e-6)
    assert_close(brain.predict(x / 255), brain.predict(x), 1e-6)


def test_auto_takes_the_longest_list_of_ids():
    text = chain_ini("node = auto; padding_value = 0", EMBEDDING, *BODY, common=COMMON)
    brain = trained([[1] * each.shape[1] for each in SERIES], write("ids.ini", text))
    assert brain.net["layer_1"].shape == (10, 1, 3)
