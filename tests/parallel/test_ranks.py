"""Real MPI ranks, started with mpiexec."""

import compileall
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file
from support import ROOT, assert_close, ports, require, will, will_json, will_process, write
from support.parallel import SAMPLES, assert_same_training, outcome, trained, training, write_job
from support.runs import same_bits

from will.checkpoints.format import read_checkpoint
from will.parallel.launcher import launched_processes
from will.search.study import Study

LIMIT = 60
"""Seconds after which a job counts as hanging."""
WILL = ["-m", "will"]
WILL_WITH_PID = [
    "-c",
    "import os, pathlib, runpy; from will.parallel.mpi import join_world; "
    "pathlib.Path(f'{join_world().rank}.pid').write_text(str(os.getpid())); "
    "from will.parallel import watchdog; watchdog._PATIENCE = 0.3; "
    "runpy.run_module('will', run_name='__main__')",
]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def job():
    write_job()


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A copy of will with its bytecode. Where Python may write none, each rank would compile it."""
    folder = tmp_path_factory.mktemp("compiled")
    shutil.copytree(ROOT / "will", folder / "will", ignore=shutil.ignore_patterns("*.gz", "*.pyc"))
    compileall.compile_dir(folder, quiet=1)
    return str(folder)


@pytest.fixture
def mpiexec(request):
    """Starts groups of ranks, each given as `on(...)`."""
    require("mpi4py")
    program = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    if not (shutil.which(program) or os.environ.get("CI")):
        pytest.skip("there is no mpiexec")
    env = os.environ | {"PYTHONPATH": request.getfixturevalue("compiled")}
    env["TMPDIR"] = str(request.getfixturevalue("tmp_path_factory").mktemp("ranks"))
    env["MPIEXEC_TIMEOUT"] = str(2 * LIMIT)
    env["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin while a rank starts
    env["MPIR_CVAR_ENABLE_HEAVY_YIELD"] = "1"  # there may be more ranks than cores
    started = []

    def start(*groups):
        words = [word for group in groups for word in (":", *group)][1:]
        started.append(subprocess.Popen([program, *words], env=env, **PIPES))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def on(ranks, *arguments, folder="."):
    return ["-n", str(ranks), "-wdir", str(Path(folder).resolve()), sys.executable, *arguments]


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=LIMIT)
    assert process.returncode == status, stderr
    assert "Traceback" not in stderr
    return stdout, stderr


def other_machine(*files):
    """A folder that holds only these files."""
    Path("other").mkdir()
    for name in files:
        shutil.copy(name, "other")
    return "other"


def wait_for_checkpoint(process):
    deadline = time.monotonic() + LIMIT
    while not (found := list(Path("runs").glob("*/*/last.safetensors"))):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found[0]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize("more", ["layer_backbone.need_train=0", "layer_photo.trans=1", "folds=2"])
def test_ranks_agree_on_several_inputs_and_outputs(mpiexec, more):
    ports.pets(columns="photo,side,age,weight,price,kind", gaps={(1, "photo"), (2, "kind")})
    arguments = ports.job("layer_photo.columns=photo, side", "layer_photo.flip=1", more)
    stdout, _ = finish(mpiexec(on(2, *WILL, *arguments, "--json")))
    actual, expected = outcome(stdout), outcome(will(*arguments, "--json").stdout)
    for name in expected:
        assert_close(actual[name], expected[name], 1e-9, name)


@pytest.mark.parametrize(("ranks", "mp"), [(2, 1), (3, 1), (2, 2)])
@pytest.mark.slow
def test_ranks_give_the_weights_of_one_and_only_the_leader_speaks(mpiexec, ranks, mp):
    arguments = [*WILL, *training(f"mp={mp}", "test_train=1"), "--json"]
    other = other_machine("net.ini", "data.npz")
    stdout, stderr = finish(mpiexec(on(1, *arguments), on(ranks - 1, *arguments, folder=other)))
    assert sorted(os.listdir(other)) == ["data.npz", "net.ini"]  # noqa: PTH208
    assert len(set(stderr.splitlines())) == len(stderr.splitlines()) > 0
    assert_same_training(outcome(stdout), trained("test_train=1"))


@pytest.mark.slow
def test_ranks_share_the_work_of_frozen_layers(mpiexec):
    arguments = [*WILL, *training("layer_1.need_train=0"), "--json"]
    stdout, stderr = finish(mpiexec(on(2, *arguments)))
    assert f"of {SAMPLES // 2} samples whose features are not cached" in stderr
    assert_same_training(outcome(stdout), trained("layer_1.need_train=0"))


@pytest.mark.slow
def test_ranks_on_gpus_give_the_weights_of_one_cpu(mpiexec):
    settings = training("use_cuda=require", "kernels=reference")
    stdout, _ = finish(mpiexec(on(2, str(ROOT / "tests" / "stand_in"), "2", *settings, "--json")))
    assert_same_training(outcome(stdout), trained())


@pytest.mark.slow
def test_a_mistake_that_all_ranks_meet_is_told_once(mpiexec):
    _, stderr = finish(mpiexec(on(3, *WILL, *training("solver=sdg"))), 2)
    assert [line[:6] for line in stderr.splitlines()] == ["error:"]


def test_ranks_with_different_configs_are_refused(mpiexec):
    groups = [on(1, *WILL, *training(f"momentum={value}")) for value in (0.9, 0.5)]
    _, stderr = finish(mpiexec(*groups), 2)
    assert "rank 0 has 'momentum = 0.9' where rank 1 has 'momentum = 0.5'" in stderr


@pytest.mark.slow
def test_ranks_with_different_data_are_refused(mpiexec):
    other, data = other_machine("net.ini"), dict(np.load("data.npz"))
    data["x"][13, 1, 2, 3] += 1
    np.savez(Path(other, "data.npz"), **data)
    _, stderr = finish(
        mpiexec(on(1, *WILL, *training()), on(1, *WILL, *training(), folder=other)), 2
    )
    assert stderr.count("the ranks differ in their training data") == 1


@pytest.mark.slow
def test_ranks_that_prepare_different_amounts_of_data_stop(mpiexec):
    plugin = """import os, will
@will.register("uneven")
class Uneven(will.DataPreparer):
    def prepare(self, x, y, epoch, random):
        cut = epoch == 2 and os.getcwd().endswith("other")
        return x[cut:], y[cut:]
"""
    other = other_machine("net.ini", "data.npz", write("uneven.py", plugin))
    arguments = [*WILL, *training("plugins=uneven.py", "data_preparer.mode=uneven")]
    _, stderr = finish(mpiexec(on(1, *arguments), on(1, *arguments, folder=other)), 2)
    assert "rank 0 has '22 samples' where rank 1 has '21 samples'" in stderr


@pytest.mark.slow
def test_a_rank_that_fails_alone_says_why_and_ends_the_others(mpiexec):
    other = other_machine("net.ini")
    _, stderr = finish(
        mpiexec(on(1, *WILL, *training()), on(1, *WILL, *training(), folder=other)), 2
    )
    assert any("rank 1: " in line and "data.npz" in line for line in stderr.splitlines())


@pytest.mark.slow
def test_a_script_starts_from_the_leaders_weights_and_one_ranks_failure_ends_it(mpiexec):
    script = """import will
brain = will.Brain()
brain.load("net.ini")
brain.init()
brain._predictor().model.parameters.values += brain._config.world.rank
brain.run()
brain.save("first.safetensors")
assert brain._config.world.leads, "planted"
brain.run()
"""
    process = mpiexec(on(2, write("script.py", script)))
    _, stderr = process.communicate(timeout=LIMIT)
    assert (process.returncode, "AssertionError: planted" in stderr) == (1, True)
    first, expected = load_file("first.safetensors"), trained()
    assert_same_training(first, {name: expected[name] for name in first})


@posix
@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.slow
def test_a_killed_rank_ends_the_others_and_leaves_a_whole_checkpoint(mpiexec, victim):
    process = mpiexec(on(2, *WILL_WITH_PID, *training("train_epoches=1000000"), "--quiet"))
    checkpoint = wait_for_checkpoint(process)
    pids = [int(Path(f"{rank}.pid").read_text()) for rank in range(2)]
    os.kill(pids[victim], signal.SIGKILL)
    process.communicate(timeout=LIMIT)
    assert process.returncode != 0
    assert not any(map(is_running, pids))
    assert np.isfinite(read_checkpoint(checkpoint).tensors["layer_out.weight"]).all()


@posix
@pytest.mark.slow
def test_a_rank_that_is_told_to_end_does_not_wait_for_a_dead_one(mpiexec):
    process = mpiexec(on(2, *WILL_WITH_PID, *training("train_epoches=1000000"), "--quiet"))
    wait_for_checkpoint(process)
    for rank, sent in ((1, signal.SIGSTOP), (0, signal.SIGTERM)):
        os.kill(int(Path(f"{rank}.pid").read_text()), sent)
    _, stderr = process.communicate(timeout=LIMIT)
    assert process.returncode != 0
    assert "the other ranks do not answer" in stderr


@posix
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_saves_and_ranks_resume_from_the_leaders_checkpoint(mpiexec, sent):
    process = mpiexec(on(2, *WILL, *training("train_epoches=1000000"), "--quiet"))
    checkpoint = wait_for_checkpoint(process)
    process.send_signal(sent)
    _, stderr = finish(process, 130)
    assert stderr.count("--resume") == 1
    epochs = f"train_epoches={len(read_checkpoint(checkpoint).progress['history']) + 2}"
    arguments = [*WILL, *training(epochs), "--resume", "--json", "--quiet"]
    other = other_machine("net.ini", "data.npz")
    stdout, _ = finish(mpiexec(on(1, *arguments), on(1, *arguments, folder=other)))
    assert_same_training(outcome(stdout), trained(epochs), 1e-6)


@pytest.fixture
def without_mpi4py(compiled):
    """Variables under which importing it fails, and leaves a mark."""
    write("mpi4py.py", "open('imported', 'w').close()\nraise ImportError('No module named mpi4py')")
    return {"PYTHONPATH": os.pathsep.join([str(Path.cwd()), compiled])}


def test_several_processes_without_mpi4py_are_refused(without_mpi4py):
    _, stderr = finish(
        will_process(*training(), env=without_mpi4py | {"PMI_SIZE": "3"}, **PIPES), 2
    )
    assert "one of 3 processes" in stderr and "mpi extra" in stderr
    assert not Path("runs").exists()


@pytest.mark.usefixtures("mpiexec")
def test_the_launcher_of_another_mpi_is_refused(compiled):
    env = {"SLURM_STEP_NUM_TASKS": "2", "PYTHONPATH": compiled}
    _, stderr = finish(will_process(*training(), env=env, **PIPES), 2)
    assert "the launcher does not fit that MPI" in stderr
    assert not Path("runs").exists()


def test_one_process_in_an_allocation_trains_and_leaves_mpi4py_alone(without_mpi4py):
    env = without_mpi4py | {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
    finish(will_process(*training(), env=env, **PIPES))
    assert Path("runs").exists() and not Path("imported").exists()


@pytest.mark.parametrize(
    ("variables", "terminal", "count"),
    [
        ({"OMPI_COMM_WORLD_SIZE": "4"}, False, 4),
        ({"SLURM_STEP_NUM_TASKS": "4"}, False, 4),
        ({"SLURM_STEP_NUM_TASKS": "1", "SLURM_NTASKS": "4"}, False, 1),
        ({"SLURM_STEP_NUM_TASKS": "2", "PMI_SIZE": "8", "MPI_LOCALNRANKS": "4"}, False, 8),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1"}, True, 1),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1"}, False, 4),
        ({"PMI_SIZE": ""}, False, 1),
    ],
)
def test_launchers_are_recognised(monkeypatch, variables, terminal, count):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "isatty", lambda descriptor: terminal)
    assert launched_processes()[0] == count


@pytest.mark.slow
def test_ranks_take_trials_from_one_study_and_a_kill_loses_only_the_running_ones(mpiexec):
    require("optuna")
    # Rank 0's trials never end, so the best trial's files must come from rank 1.
    stuck = "import time, will.search.searching as s; s.run_trial = lambda *_: time.sleep(999); "
    settings = ["validation_split=0.3", "learn_rate_base=search(0.01 .. 0.1)", "search.trials=4"]
    arguments = ["--search" if word == "--train" else word for word in training(*settings)]
    other, folder = other_machine("net.ini", "data.npz"), Path("runs/net/search-001")

    def start(*leader, flags=()):
        ranks = on(1, *leader, *arguments, *flags), on(1, *WILL, *arguments, *flags, folder=other)
        return mpiexec(*ranks)

    process = start("-c", f"{stuck}from will.cli.main import main; main()")
    assert any(line.startswith("trial") and "/4" in line for line in process.stderr)
    while len(kept := Study.read(folder / "study.json").trials) < 3:
        assert process.poll() is None
        time.sleep(0.01)
    for rank in psutil.Process(process.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            rank.kill()
    process.communicate(timeout=LIMIT)
    assert {trial.rank for trial in kept} == {1}

    facts = json.loads(finish(start(*WILL, flags=["--resume", "--json"]))[0])
    assert [trial["number"] for trial in facts["trials"]] == [1, 2, 3, 4]
    assert all(facts["trials"][trial.number - 1]["seconds"] == trial.seconds for trial in kept)
    assert sorted(os.listdir(other)) == ["data.npz", "net.ini"]  # noqa: PTH208
    again = will_json("-c", "net.ini", "-c", facts["best_ini"], "-s", settings[0], "--train")
    assert same_bits(again["checkpoint"], facts["checkpoint"])
