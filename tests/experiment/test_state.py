"""What a Brain holds after each call."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support import assert_close, chain_ini, will_json, write
from support.runs import brain_for, job, samples, tensors

from will import Brain, EpochDone, InputError
from will.checkpoints.format import read_checkpoint

X, Y = samples(30)


def prices(name, scale):
    rows = "".join(f"{size},{scale * (size + 5)}\n" for size in range(40))
    return write(name, f"size,price\n{rows}")


def test_a_fine_tuned_brain_keeps_its_units_when_options_change():
    layers = ("node = 1", "type = full_connect; node = 4", "type = full_connect; node = 1")
    write("net.ini", chain_ini(*layers, common="batch = 8; learn_rate_base = 0.02"))
    will_json(
        "-c", "net.ini", "-strain_data_file=" + prices("a.csv", 1), "-ssave_file=w", "--train"
    )
    brain = Brain(quiet=True)
    brain.load_model("w")
    brain.set_options(fine_tune=1, train_data_file=prices("b.csv", 20_000))
    brain.run()
    assert_close(before := brain.predict([[30]]), [[700_000]], 0.01)
    brain.set_options(batch=10)
    assert_close(brain.predict([[30]]), before, 1e-5)
    brain.save("tuned")
    other = brain_for(fine_tune=1)
    other.load_model("tuned")
    assert_close(other.predict([[30]]), before, 1e-5)


def test_fine_tuning_happens_once_and_every_run_records_what_is_frozen():
    will_json("-c", job("save_file = base"), "--train")
    brain = brain_for(job("fine_tune = 1; freeze_loaded = 1", "new.ini"))
    brain.set_options("layer_2", next="layer_new")
    brain.set_options("layer_new", type="full_connect", node=6, next="layer_out")
    brain.load_model("base")
    for options in ({"seed": 0}, None, {"batch": 10}):
        if options:
            brain.set_options(**options)
        brain.run()
    runs = [read_checkpoint(path) for path in sorted(Path("runs/new").glob("*/last.safetensors"))]
    assert [run.progress["frozen"] for run in runs] == 3 * [["layer_1", "layer_2"]]
    assert (runs[2].tensors["layer_2.weight"] == tensors("base")["layer_2.weight"]).all()
    assert (runs[2].tensors["layer_new.weight"] != runs[1].tensors["layer_new.weight"]).all()


def test_load_model_wins_over_a_files_load_file_but_not_over_a_later_call():
    for seed, name in enumerate("xyz"):
        will_json("-c", job(f"seed = {seed}; save_file = {name}"), "--train")

    def holds(name):
        bias = np.asarray(brain.net["layer_out"].weights["bias"]).ravel()
        return (bias == tensors(name)["layer_out.bias"]).all()

    brain = Brain(quiet=True)
    brain.load_model("x")
    brain.load(job("load_net = 1; load_file = z"))
    assert holds("x")
    brain.set_options(load_file="y")
    assert holds("y")
    brain.set_options(load_net=0)
    assert holds("y")
    brain.load_model("x")
    assert holds("x")


def test_a_refused_call_changes_nothing():
    job()
    brain = brain_for()
    brain.train(X, Y)
    before = brain.predict(X)
    for mistake in (
        lambda: brain.train(X, Y + 5),
        lambda: brain.load_model("absent"),
        lambda: brain.set_options("layer_2", "node = 9; oops"),
    ):
        with pytest.raises(InputError):
            mistake()
        assert (brain.predict(X) == before).all()


def test_a_callback_cannot_change_the_brain_that_calls_it():
    job()
    brain = brain_for()

    def meddle(event):
        if isinstance(event, EpochDone):
            brain.set_options(batch=1)

    with pytest.raises(InputError, match="is training"):
        brain.run(callbacks=[meddle])
    brain.set_options(batch=1)
    brain.save("w")
    assert (tensors("w")["layer_2.bias"] == tensors(brain.restore())["layer_2.bias"]).all()


TASKS = (("ant", "bee"), ("cat", "dog"))
POINTS = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
SIDES = np.arange(8) % 2
BRAINS, FILES = st.sampled_from([0, 1]), st.sampled_from(["x", "y"])


class Held(NamedTuple):
    """Weights, as a user can tell them apart."""

    tensors: dict
    classes: tuple

    def outputs(self):
        hidden = POINTS @ self.tensors["layer_1.weight"].T + self.tensors["layer_1.bias"]
        return hidden @ self.tensors["layer_out.weight"].T + self.tensors["layer_out.bias"]


class Expected:
    """What one Brain must hold, by the docs alone."""

    def __init__(self):
        self.held = self.run = self.load_file = None
        self.fine_tune = self.freeze = False
        self.epochs = 1


class Brains(RuleBasedStateMachine):
    """Two Brains of one net, without an INI, share a folder and two weight files."""

    def __init__(self):
        super().__init__()
        os.chdir(tempfile.mkdtemp(dir=self.home))
        self.brains, self.expected = [self.new_brain(), self.new_brain()], [Expected(), Expected()]
        self.files = {}
        for name, classes in zip("xy", TASKS, strict=True):
            maker = self.new_brain(output_dir="elsewhere", save_file=name, seed=ord(name))
            maker.train(POINTS, np.array(classes)[SIDES])
            self.files[name] = Held(tensors(name), classes)

    @staticmethod
    def new_brain(**options):
        brain = Brain(quiet=True)
        brain.set_options("layer_in", node=3, next="layer_1")
        brain.set_options("layer_1", type="full_connect", node=2, next="layer_out")
        brain.set_options("layer_out", type="full_connect", node=2, active="softmax")
        brain.set_options(train_epoches=1, learn_rate_base=0.1, threads=1, **options)
        return brain

    @rule(at=BRAINS, batch=st.sampled_from([4, 8]))
    def change_an_option(self, at, batch):
        self.brains[at].set_options(batch=batch)

    @rule(at=BRAINS, on=st.booleans(), freeze=st.booleans())
    def switch_fine_tuning(self, at, on, freeze):
        self.brains[at].set_options(fine_tune=on, freeze_loaded=on and freeze)
        self.expected[at].fine_tune, self.expected[at].freeze = on, on and freeze

    @rule(at=BRAINS, name=FILES)
    def load_model(self, at, name):
        self.brains[at].load_model(name)
        expected = self.expected[at]
        expected.held, expected.run, expected.load_file = self.files[name], None, None

    @rule(at=BRAINS, name=FILES)
    def set_load_file(self, at, name):
        self.brains[at].set_options(load_net=1, load_file=name)
        if (expected := self.expected[at]).load_file != name:
            expected.held, expected.run, expected.load_file = self.files[name], None, name

    @rule(at=BRAINS, name=FILES)
    def save(self, at, name):
        if held := self.expected[at].held:
            self.brains[at].save(name)
            self.files[name] = held

    @rule(at=BRAINS, classes=st.sampled_from(TASKS))
    def train(self, at, classes):
        brain, expected = self.brains[at], self.expected[at]
        held, labels = expected.held, np.array(classes)[SIDES]
        if (not held) if expected.fine_tune else (held and held.classes != classes):
            with pytest.raises(InputError):
                brain.train(POINTS, labels)
            return
        events = []
        brain.train(POINTS, labels, callbacks=[events.append])
        last = read_checkpoint(events[-1].checkpoint)
        assert last.progress["frozen"] == ["layer_1"] * expected.freeze
        if held:
            change = np.abs(last.tensors["layer_1.weight"] - held.tensors["layer_1.weight"]).max()
            assert (change == 0) == expected.freeze
        expected.held, expected.run = Held(last.tensors, classes), events[-1].run_dir

    @precondition(lambda self: any(each.run for each in self.expected))
    @rule(at=BRAINS)
    def restore(self, at):
        if run := self.expected[at].run:
            assert self.brains[at].restore().parent == run

    @precondition(lambda self: any(each.run for each in self.expected))
    @rule(at=BRAINS)
    def resume(self, at):
        brain, expected = self.brains[at], self.expected[at]
        if expected.run:
            expected.epochs += 1
            brain.set_options(train_epoches=expected.epochs)
            events, classes = [], expected.held.classes
            brain.train(POINTS, np.array(classes)[SIDES], callbacks=[events.append], resume=True)
            assert events[-1].run_dir == expected.run
            expected.held = Held(tensors(events[-1].checkpoint), classes)

    @invariant()
    def each_holds_the_expected_weights_and_classes(self):
        for brain, expected in zip(self.brains, self.expected, strict=True):
            if held := expected.held:
                assert brain.classes == list(held.classes)
                assert_close(brain.net["layer_out"].X(POINTS).T, held.outputs(), 1e-5)
            else:
                assert brain.classes is None


def test_any_sequence_of_calls_leaves_the_right_weights_and_classes(tmp_path):
    Brains.home = tmp_path
    run_state_machine_as_test(Brains, settings=settings(max_examples=12, stateful_step_count=20))
