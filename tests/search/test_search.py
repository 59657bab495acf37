"""`--search` in one process."""

import gc
import json
import os
import shlex
import signal
import sys
import threading
from pathlib import Path

import pytest
import stand_in
from support import will, will_json, write
from support.runs import same_bits, save_samples
from support.search import FOLDER, RATES, outcomes, refusal, search_job, searched, searching

from will.base.resources import Threads
from will.builder.builtins import Vocabularies, built_in_registry
from will.config.stack import Stack
from will.data import sources
from will.search import searching as searching_module
from will.search.folder import SearchFolder
from will.search.sampler import Sampler
from will.search.space import Space
from will.search.study import Study, Trial

pytestmark = pytest.mark.slow

BEST_INI = FOLDER / "best.ini"
FILES = ["best", "best.ini", "search.html", "study.json"]


def listing(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def before_trial(monkeypatch, number, action):
    real = searching_module.run_trial

    def run_trial(trial, *rest):
        if trial.number == number:
            action(*rest)
        real(trial, *rest)

    monkeypatch.setattr(searching_module, "run_trial", run_trial)


def test_best_ini_gives_the_best_trial_and_finds_its_weights():
    search_job(f"{RATES}; metric = accuracy; result = best", hidden="node = search(3 .. 9)")
    facts = searched(trials=4)
    assert [trial["number"] for trial in facts["trials"]] == [1, 2, 3, 4]
    scores = {trial["number"]: trial["score"] for trial in facts["trials"]}
    assert scores[facts["best_trial"]] == max(scores.values()) > facts["best_score"]
    assert (Path(facts["best_ini"]), listing(FOLDER)) == (BEST_INI, FILES)
    assert {"log.csv", "report.html", "config.ini"} < {*listing(FOLDER / "best")}
    rate, node = facts["best_values"].values()
    assert BEST_INI.read_text().partition("\n")[2] == (
        f"[will]\nlearn_rate_base = {rate}\n\n[layer_2]\nnode = {node}\n"
    )
    stack = ("-c", "net.ini", "-c", BEST_INI, "--strict")
    tested = will(*stack, "--test", "--json")
    assert json.loads(tested.stdout)["checkpoint"] == facts["checkpoint"]
    assert "warning" not in tested.stderr
    again = will_json(*stack, "--train")
    assert again["validation_accuracy"] == max(scores.values())
    assert same_bits(again["checkpoint"], facts["checkpoint"])
    assert will_json(*stack, "--test")["checkpoint"] == again["checkpoint"]


def test_the_table_is_ranked_and_the_printed_commands_work():
    search_job("")
    result = will(*searching(RATES, "batch=8"))
    head, *rows = result.stdout.split("\n\n")[0].splitlines()
    assert head.split() == ["trial", "loss", "learn_rate_base", "epochs", "time", "state"]
    losses = [float(row.split()[1]) for row in rows]
    assert losses == sorted(losses) and len(set(losses)) == 3
    use, train = (shlex.split(x)[1:] for x in result.stdout.splitlines() if x.startswith("  will "))
    assert same_bits(
        will_json(*use, "--test")["checkpoint"], will_json(*train, "--train")["checkpoint"]
    )


def test_later_actions_use_the_best_trial_and_save_file_gets_it():
    search_job(f"{RATES}; save_file = out/model.safetensors; save_epoch = 1")
    facts = searched(flags=["--test", "--export", "copy.safetensors"])
    assert facts["test_samples"] == 20
    for file in ("out/model.safetensors", "copy.safetensors"):
        assert same_bits(file, FOLDER / "best/last.safetensors")
    assert not list(FOLDER.glob("best/epoch-*"))


def test_a_search_is_not_an_ordinary_run():
    search_job("output_dir = all")
    run = will_json("-c", "net.ini", "--train")
    searched(RATES)
    assert will_json("-c", "net.ini", "--test")["checkpoint"] == run["checkpoint"]
    assert will_json("-c", "net.ini", "--train")["run_dir"] == str(Path("all/002"))
    resumed = will("-c", "net.ini", "-c", "all/search-001/best.ini", "--train", "--resume")
    assert "nothing to resume" in resumed.stderr


def test_the_data_is_read_once_and_test_data_never(monkeypatch):
    search_job(f"{RATES}; batch = search(4 .. 9)")
    write("test.npz", "not data at all")
    reads, fits, read, fit = [], [], sources.read_part, sources.with_statistics
    monkeypatch.setattr(sources, "read_part", lambda r: reads.append(r.part) or read(r))
    monkeypatch.setattr(sources, "with_statistics", lambda *given: fits.append(1) or fit(*given))
    searched("layer_out.node=auto", "data_preparer.trans=1", "data_preparer.shift=search(0, 1)")
    assert (reads, fits) == (["train", "validation"], [1])


def test_variables_and_block_parameters_are_searched():
    search_job("", hidden="node = ${width}")
    text = Path("net.ini").read_text()
    write("net.ini", text.replace("type = conv\nchannel = 2\nwindow = 3", "type = b"))
    block = "[block.b]\nwidth = 2\n[block.b.out]\ntype = conv\nchannel = ${width}\n"
    write("more.ini", f"{block}[layer_1]\nwidth = search(1, 3)\n")
    facts = searched("vars.width=search(4 .. 5)", trials=9, flags=["-c", "more.ini"])
    assert sorted(tuple(trial["values"].values()) for trial in facts["trials"]) == [
        (channels, nodes) for channels in (1, 3) for nodes in (4, 5)
    ]
    assert len({trial["score"] for trial in facts["trials"]}) == 4
    tested = will("-c", "net.ini,more.ini", "-c", facts["best_ini"], "--test", "--strict")
    assert tested.stderr == f"notice: using the weights in {facts['checkpoint']}\n"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["validation_split=0"], "never on test data, and there is none"),
        (["validation_split=search(0.2, 0.4)"], "changes the validation data"),
        (["seed=search(1, 2)"], "changes the validation data"),
        (["metric=search(loss, accuracy)"], "changes the metric"),
        (["cost=search(mse, cross_entropy)"], "changes what the loss measures"),
        (["metric=rmse"], "is for regression"),
        (["solver=search(sgd, adamm)"], "did you mean adam?"),
        (["batch=search(0 .. 8)"], "batch = 0: it must be"),
        (["momentun=search(0.5, 0.9)"], "unknown key momentun"),
        (["layer_9.node=search(1, 2)"], "is an unknown section"),
        (["solver=ada_delta"], "it has no effect with the chosen"),
        (["search.parallel=0"], "at least 1"),
        (["train_epoches=0"], "nothing to train"),
    ],
)
def test_a_search_that_would_mislead_is_refused_before_it_begins(settings, words):
    search_job()
    assert words in refusal(*settings)
    assert not Path("runs").exists()


def test_the_same_keys_may_be_searched_where_scores_stay_comparable():
    search_job("seed = search(1, 2); cost = search(mse, cross_entropy); metric = accuracy")
    save_samples("held.npz", 12, seed=5)
    assert len(searched("validation_data_file=held.npz")["trials"]) == 3


def test_folds_are_judged_out_of_fold():
    search_job(f"{RATES}; folds = 2; validation_split = 0")
    facts = searched(trials=1)
    assert (
        will_json("-c", "net.ini", "-c", BEST_INI, "--train")["validation_loss"]
        == facts["best_score"]
    )


def test_a_missing_optuna_or_test_set_is_told_first(monkeypatch):
    search_job()
    assert "there is no test data" in refusal("test_data_file=", flags=["--test"])
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "pip install optuna" in refusal()
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("setting", "state", "words"),
    [
        ("learn_rate_base=search(1e38, 0.1)", "diverged", "NaN or infinite"),
        ("layer_2.node=search(2000000000, 4)", "out_of_memory", "of memory"),
        ("layer_1.window=search(9, 3)", "refused", "window"),
    ],
)
def test_a_failed_trial_is_recorded_and_the_search_goes_on(setting, state, words):
    search_job("", hidden="node = 6")
    facts = searched(setting)
    trials = {trial["state"]: trial for trial in facts["trials"]}
    assert trials.keys() == {state, "complete"}
    assert trials[state]["score"] is None and words in trials[state]["error"]
    assert facts["best_trial"] == trials["complete"]["number"]
    assert words in Path(facts["page"]).read_text(encoding="utf-8")


def test_a_search_in_which_every_trial_fails_has_failed():
    search_job("learn_rate_base = search(1e37, 1e38)", hidden="node = 6")
    result = will(*searching(), "--json")
    facts = json.loads(result.stdout)
    assert result.exit_code == 1 and "no trial finished" in facts["error"]
    assert len(facts["trials"]) == 2 and facts["best_ini"] is None


def test_a_seed_repeats_a_search_across_ctrl_c_and_it_prunes(monkeypatch):
    search_job(f"{RATES}; train_epoches = 3; batch = 35")
    whole = searched(trials=13)
    pruned = [trial for trial in whole["trials"] if trial["state"] == "pruned"]
    assert pruned and all(trial["epochs"] < 3 and trial["number"] > 5 for trial in pruned)

    def press_ctrl_c(*given):
        stop = given[-1]
        os.kill(os.getpid(), signal.SIGINT)
        while not stop.wanted:
            pass

    with monkeypatch.context() as patch:
        before_trial(patch, 12, press_ctrl_c)
        result = will(*searching(trials=13), "--json")
    assert result.exit_code == 130 and "--resume" in result.stderr
    assert outcomes(json.loads(result.stdout)) == outcomes(whole)[:11]
    assert listing("runs/net/search-002") == FILES
    resumed = searched(trials=13, flags=["--resume"])
    assert Path(resumed["search_dir"]).name == "search-002"
    assert outcomes(resumed) == outcomes(whole)
    assert outcomes(searched("seed=1", trials=1))[0][1] != outcomes(whole)[0][1]


def test_a_kill_between_the_study_and_the_best_run_loses_nothing():
    search_job()
    facts = searched()
    (FOLDER / "best").rename(SearchFolder(FOLDER).of_trial(facts["best_trial"]))
    write(BEST_INI, "of an earlier trial")
    SearchFolder(FOLDER).of_trial(4).mkdir()
    assert outcomes(searched(flags=["--resume"])) == outcomes(facts)
    assert listing(FOLDER) == FILES and f"Trial {facts['best_trial']}" in BEST_INI.read_text()


def test_resume_refuses_what_could_not_be_compared():
    search_job()
    assert "nothing to resume" in refusal(flags=["--resume"])
    searched(trials=1)
    assert "batch was 16 and is 8" in refusal("batch=8", flags=["--resume"])
    assert "result was not set and is best" in refusal("result=best", flags=["--resume"])
    assert "and is search(1, 2)" in refusal("learn_rate_base=search(1,2)", flags=["--resume"])
    assert len(searched("threads=2", trials=2, flags=["--resume"])["trials"]) == 2
    save_samples("train.npz", 50, seed=9)
    assert "data has changed" in refusal(flags=["--resume"])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format": 1', '"format": 2', "upgrade will"),
        ('"complete"', '"done"', "damaged"),
        ('"number": 1', '"number": null', "damaged"),
        ('"values": {"learn_rate_base": "', '"values": {"learn_rate_base": "x', "damaged"),
        ("]}", "", "damaged"),
    ],
)
def test_a_damaged_study_is_refused_and_kept(old, new, words):
    search_job()
    searched(trials=1)
    text = (FOLDER / "study.json").read_text().replace(old, new)
    write(FOLDER / "study.json", text)
    assert words in refusal(flags=["--resume"])
    assert (FOLDER / "study.json").read_text() == text


def test_minutes_let_no_further_trial_start():
    search_job()
    assert len(searched("search.minutes=1e-9", trials=50)["trials"]) == 1


def test_tpe_learns_from_scores_and_from_failures():
    search_job()
    space = Space(
        Stack().with_override("vars.x=search(0.0 .. 1)"), Vocabularies(built_in_registry())
    )
    sampler, drawn = Sampler(space, Study([], {}, "", {}, "accuracy"), seed=0), []
    for number in range(1, 41):
        values = sampler.choose(number)
        drawn.append(x := float(values["vars.x"]))
        state, score = ("diverged", None) if x > 0.6 else ("complete", -abs(x - 0.3))
        sampler.record(Trial(number, values, state, score))
    assert sum(abs(x - 0.3) < 0.15 for x in drawn[20:]) >= 12  # at random, 6
    assert sum(x > 0.6 for x in drawn[20:]) <= 3  # at random, 8


def test_parallel_trials_overlap_share_the_cores_and_score_as_they_would_alone(monkeypatch):
    search_job(f"{RATES}; threads =; kernels = fast")
    monkeypatch.setattr("will.parallel.devices.default_threads", lambda *_: Threads(2))
    alone = searched("threads=1", trials=4)
    meeting = threading.Barrier(2, timeout=30)
    for number in (1, 2):
        before_trial(monkeypatch, number, lambda *_: meeting.wait())
    together = searched("search.parallel=2", trials=4)
    assert outcomes(together) == outcomes(alone)
    assert all("CPU, 1 thread" in trial["device"] for trial in together["trials"])


def test_parallel_trials_get_a_gpu_each(monkeypatch):
    search_job(f"{RATES}; use_cuda = require; kernels = reference")
    on_cpu = searched("use_cuda=0", trials=2)
    meeting = threading.Barrier(2, timeout=30)
    for number in (1, 2):
        before_trial(monkeypatch, number, lambda *_: meeting.wait())
    with stand_in.installed(3) as machine:
        trials = searched("search.parallel=2", "mp_device=1,2", trials=2)["trials"]
    assert sorted(trial["device"][:5] for trial in trials) == ["GPU 1", "GPU 2"]
    assert not machine.gpus[0].opened
    assert [t["score"] for t in trials] == pytest.approx(
        [t["score"] for t in on_cpu["trials"]], 1e-4
    )


def test_a_trial_that_overfills_its_gpu_is_recorded():
    search_job("use_cuda = require; kernels = reference", hidden="node = search(200000, 4)")
    with stand_in.installed([stand_in.FakeGpu(0, memory=8 << 20)]):
        assert {t["state"] for t in searched()["trials"]} == {"complete", "out_of_memory"}


def test_a_trial_gives_its_gpus_memory_back_before_the_next(monkeypatch):
    search_job(
        "use_cuda = require; kernels = reference; learn_rate_base = search(1e38, 0.1, 0.2)",
        hidden="node = 6",
    )
    used = []
    with stand_in.installed() as machine:
        for number in (1, 2, 3):
            before_trial(monkeypatch, number, lambda *_: used.append(machine.gpus[0].used))
        gc.disable()
        try:
            searched()
        finally:
            gc.enable()
    assert used == used[:1] * 3


def test_another_failure_ends_the_search_and_keeps_its_trials(monkeypatch):
    search_job()

    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    before_trial(monkeypatch, 3, fill_the_disk)
    result = will(*searching("search.parallel=2", trials=9))
    assert result.exit_code == 1 and "No space left" in result.stderr
    assert Study.read(FOLDER / "study.json").trials and listing(FOLDER) == FILES


def test_the_page_draws_each_trial_and_escapes_its_values():
    search_job(f"{RATES}; solver = search(sgd, adam)")
    write("more.ini", "[vars]\nname = search(<b>, a&b)\n[will]\nlabel_column = ${name}\n")
    page = Path(searched(flags=["-c", "more.ini"])["page"]).read_text(encoding="utf-8")
    assert page.count("<svg") == 2 + 3 and page.count("<title>trial 2,") == 2 + 3
    assert "&lt;b&gt;" in page and "<b><b>" not in page and "refresh" not in page
