"""What a model that is handed on holds, and that it still answers as its run does."""

import json
import pickle
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from support import assert_close, chain_ini, require, will, will_json, write
from support.data import schema_of
from support.exports import session_of

from will import Brain
from will.checkpoints.format import Checkpoint, read_checkpoint, write_checkpoint
from will.data.dialect import Dialect
from will.data.features.number import Number
from will.data.features.text import Text, hash_of
from will.data.schema import Input, Schema
from will.data.stored import from_json, to_json
from will.training.sharing import comparable, shareable, without_paths

ROWS = 101
WORDS = ["late", "parcel", "broken", "refund", "happy", "slow"]
TYPED = ("-c", "table.ini", "-s", "folds=2", "-s", "vars.width=8", "-s", "column_types=note:text")


def people():
    """Writes a table, and gives the numbers that just one of its rows has."""
    random = np.random.default_rng(0)
    salaries = random.uniform(2e4, 9e4, ROWS).round(2)
    salaries[9] = 987654.32
    codes = 7 * random.permutation(1000)[:ROWS] + 100_003
    days = np.datetime64("1960-01-01") + 3 * random.permutation(5000)[:ROWS].astype("m8[D]")
    lines = ["note,salary,savings,born,town,label"]
    for at in range(ROWS):
        note = " ".join([*random.choice(WORDS, 7), *["zebulon quackenbush"] * (at % 9 == 0)])
        town = "Hamletville" if at == 7 else ["Leeds", "York"][at % 2]
        lines.append(f"{note},{salaries[at]},{codes[at]},{days[at]},{town},{'ab'[at % 3 == 0]}")
    Path("secret-merger").mkdir()
    write("secret-merger/t.csv", "\n".join(lines))
    return {*salaries.tolist(), *codes.tolist(), *(86400 * days.astype(int)).tolist()}


def job(typed):
    keys = [f"train_data_file={Path('secret-merger/t.csv').resolve()}", "train_epoches=2"]
    if not typed:
        write("n.ini", chain_ini("node = auto", "type = fc; node = auto; active = auto"))
        keys += ["ignore_columns=note,born", "missing_values=fill"]
    return *(TYPED if typed else ("-c", "n.ini")), *(f"-s{key}" for key in keys)


def predictions(*arguments):
    facts = will_json(*arguments, "--predict", "secret-merger/t.csv")
    return [row["outputs"] for row in facts["predictions"]]


def numbers_in(text):
    return set(map(float, re.findall(r"-?\d+\.\d+(?:e[-+]\d+)?", text)))


def assert_holds_no_secret(name):
    content = Path(name).read_bytes()
    for secret in (b"secret-merger", b"t.csv", b"zebulon", b"parcel", b"Hamletville", b"987654.32"):
        assert secret not in content, name


@pytest.mark.parametrize("typed", [True, False])
def test_an_export_gives_no_row_away_and_answers_as_its_run(typed):
    onnx = require("onnx")
    private = people()
    expected = predictions(
        *job(typed), "--train", "--export", "m.safetensors", "--export", "m.onnx"
    )
    stored = json.dumps(read_checkpoint(Path("m.safetensors")).schema.to_json())
    stated = " ".join(each.value for each in onnx.load("m.onnx").metadata_props)
    for name, text in (("m.safetensors", stored), ("m.onnx", stated)):
        assert_holds_no_secret(name)
        assert "Leeds" in text
        assert numbers_in(text)
        assert not private & numbers_in(text)
    assert predictions("-m", "m.safetensors") == expected
    will_json("-m", "m.safetensors", "--export", "again.safetensors", "--export", "again.onnx")
    assert Path("again.safetensors").read_bytes() == Path("m.safetensors").read_bytes()
    assert Path("again.onnx").read_bytes() == Path("m.onnx").read_bytes()


def test_a_raw_graph_lacks_a_single_rows_category_and_agrees_on_that_row():
    require("onnx")
    people()
    expected = predictions(*job(False), "-sonnx_input=raw", "--train", "--export", "m.onnx")
    assert_holds_no_secret("m.onnx")
    cells = np.loadtxt("secret-merger/t.csv", object, delimiter=",", skiprows=1)
    feeds = {"salary": cells[:, 1].astype(float), "savings": cells[:, 2].astype(float)}
    assert_close(session_of("m.onnx").run(None, feeds | {"town": cells[:, 4]})[0], expected, 1e-5)


@pytest.mark.parametrize("typed", [True, False])
def test_the_exact_values_of_a_released_checkpoint_are_rounded(typed):
    private = people()
    path = Path(will_json(*job(typed), "--train")["checkpoint"])
    checkpoint = read_checkpoint(path)
    stored = checkpoint.schema.to_json()
    salary = next(column for column in stored["columns"] if column["name"] == "salary")
    salaries = np.sort([value for value in private if value % 1])
    salary["exact"] = True
    median = float(salaries[len(salaries) // 2])
    salary |= (
        {"edges": [*salaries[:-1:2].tolist(), 987654.32], "fill": median}
        if typed
        else {"fill": median}
    )
    write_checkpoint(path, replace(checkpoint, schema=schema_of(stored)))
    assert private & numbers_in(json.dumps(read_checkpoint(path).schema.to_json()))
    expected = predictions("-m", path, "--export", "m.safetensors")
    assert_holds_no_secret("m.safetensors")
    exported = read_checkpoint(Path("m.safetensors")).schema.to_json()
    assert private & numbers_in(json.dumps(exported)) <= {82319.2}  # it is round as it is
    assert_close(predictions("-m", "m.safetensors"), expected, 2e-3)


@pytest.mark.parametrize(
    "values",
    [
        [5.5] + [np.nan] * 30,
        [0] * 30 + [1, 2],
        list(range(30)),
        [1 + 2 * at * np.finfo(float).eps for at in range(30)] + [7, 9],
    ],
)
def test_edges_rise_and_keep_only_the_values_that_rows_share(values):
    column = Number.ranked("n", np.array(values, float))
    assert from_json(Number, to_json(column)) == column
    single = {value for value in values if values.count(value) == 1 and not 1 <= value < 1.001}
    assert not single & {column.fill, *column.edges}
    assert (0 in column.edges) == (values.count(0) > 1)


def test_hashed_terms_give_the_same_ids_in_a_copy():
    plain = Text("note", ("late", "late parcel", "box"), (1.0, 2.0, 3.0), 4, False)
    cells = SimpleNamespace(texts=lambda: (["a late parcel", "box late"], np.arange(2)))
    hashed, expected = plain.shareable(0), list(plain.read(cells, None)[0])
    np.testing.assert_array_equal(list(hashed.read(cells, None)[0]), expected)
    copy = pickle.loads(pickle.dumps(hashed))
    np.testing.assert_array_equal(list(copy.read(cells, None)[0]), expected)


def test_a_terms_hash_never_changes():
    assert hash_of("late parcel") == "52c3133fa9eff960"


@pytest.mark.parametrize(
    ("peak", "kept"), [(1, 1), (987.65, 1000), (1.04, 2), (0.996, 0.9), (0, 0)]
)
def test_the_peak_the_sheet_the_progress_and_the_solver_are_not_handed_on(peak, kept):
    dialect = Dialect(("a",), True, ("",), ("",), sheet="Layoffs")
    schema = Schema({"layer_in": Input(peak=peak)}, dialect=dialect)
    tensors = {"a.weight": np.ones(1), "solver.velocity.a.weight": np.ones(1)}
    shared = shareable(Checkpoint(tensors, "", schema, {"epoch": 3, "files": ["x.ini"]}))
    assert shared.schema == Schema(
        {"layer_in": Input(peak=kept)}, dialect=replace(dialect, sheet=None)
    )
    assert (list(shared.tensors), shared.progress) == (["a.weight"], {"epoch": 3})


BLOCKS = """
[will]
train_data_file = ${home}/t${node}.csv
save_file = alice.safetensors
output = alice.txt
sheet = alice
plugins = alice/ops.py
[vars]
root = alice
home = ${root}/data
node = 2
kind = relu
[block.unit]
weights = alice/default.safetensors
active = tanh
[block.unit.out]
type = full_connect
node = ${node}
active = ${active}, ${kind}
tensors = dense
pretrained = ${weights}
[layer_in]
node = 2
next = layer_a
[layer_a]
type = unit
weights = ${home}/w.safetensors
next = layer_out
[layer_out]
type = full_connect
node = 2
tensors = dense
pretrained = alice/data/w.safetensors
"""


def test_paths_go_from_keys_variables_and_parameters_and_the_net_works_alone():
    Path("alice/data").mkdir(parents=True)
    weights = {"dense.weight": np.array([[1, 2], [3, -4]], "f"), "dense.bias": np.ones(2, "f")}
    safetensors.numpy.save_file(weights, "alice/data/w.safetensors")
    write("alice/ops.py", "")
    write("alice.ini", BLOCKS)
    np.save("x.npy", np.eye(2, dtype="f"))
    facts = will_json("-c", "alice.ini", "--predict", "x.npy", "--export", "m.safetensors")
    assert b"alice" not in Path("m.safetensors").read_bytes()
    assert "plugins = ops.py" in read_checkpoint(Path("m.safetensors")).config
    Path("alice").rename("gone")
    result = will("-m", "m.safetensors", "--predict", "x.npy", "--json", "--quiet")
    assert (json.loads(result.stdout)["predictions"], result.stderr) == (facts["predictions"], "")


@pytest.mark.parametrize(
    ("config", "kept"),
    [
        ("use_mnist = 1\ntest_data_file = a", "use_mnist = 1"),
        ("use_mnist = 1\nmnist_path = fashion\nbatch = 4", "batch = 4"),
        ("sheet = 2\ndelimiter = /", "sheet = 2\ndelimiter = /"),
        ("[layer_a]\npretrained = hf://a/b", "[layer_a]\npretrained = hf://a/b"),
        ("[layer_a]\nown = C:\\Users\\al\\words.txt", "[layer_a]\nown = words.txt"),
        ("[layer_a]\nown = \\w+/x", "[layer_a]\nown = \\w+/x"),
    ],
)
def test_what_a_config_keeps(config, kept):
    shared = without_paths(config)
    assert re.sub(r"(?m)^#.*\n", "", shared).removeprefix("[will]\n") == f"{kept}\n"
    assert (comparable(config, shared), comparable(config, config)) == (shared, config)


def test_the_files_that_training_and_a_brain_save_are_fit_to_hand_on():
    people()
    saving = *job(True), "-ssave_file=s.safetensors", "-ssave_format=e{epoch}.safetensors"
    expected = predictions(*saving, "-ssave_epoch=2", "--train")
    brain = Brain(quiet=True)
    brain.load_model("runs/table/001/last.safetensors")
    brain.save("b.safetensors")
    for name in ("s.safetensors", "b.safetensors", "e2.safetensors"):
        assert_holds_no_secret(name)
    assert predictions("-m", "s.safetensors") == expected
    shutil.rmtree("runs")  # so that save_file serves, and its config is compared with the INI
    result = will(*saving, "-ssave_epoch=2", "--predict", "secret-merger/t.csv")
    assert (result.exit_code, "warning" in result.stderr) == (0, False), result.stderr


def test_the_file_that_a_search_saves_is_fit_to_hand_on():
    require("optuna")
    people()
    keys = (
        "-ssave_file=s.safetensors",
        "-slearn_rate_base=search(0.01, 0.1)",
        "-ssearch.trials=2",
        "-sfolds=2",
    )
    will_json(*job(False), *keys, "--search")
    assert_holds_no_secret("s.safetensors")
