"""Several replicas in one process, on the CPU."""

import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_close, model_of, settings_of, will
from support.parallel import BATCH, assert_same_training, trained, training, write_job

from will.activations.batch_norm import BatchNorm
from will.backends.options import DeviceOptions
from will.base.log import Notices
from will.base.resources import Threads
from will.data.dataset import Dataset
from will.data.feed import Feed
from will.errors import WillError
from will.parallel import devices
from will.parallel.launcher import Grant, Seat
from will.parallel.replica_group import make_learner, part_of
from will.parallel.world import World
from will.runtime.optimiser import Optimiser
from will.solvers.schedules import SchedulePosition


@pytest.fixture(autouse=True)
def job():
    write_job()


def net_text():
    return Path("net.ini").read_text(encoding="utf-8")


def learner_of(model, mp):
    options = DeviceOptions(mp=mp, real="double", use_cuda=False, kernels="reference", threads=1)
    learner = make_learner(model, Optimiser(model), 0, options, World(), Notices())
    random = np.random.default_rng(2)
    x, labels = random.normal(size=(BATCH, 5, 6, 2)), random.integers(0, 3, BATCH)
    learner.begin(Feed(Dataset.of("samples", x, labels)))
    return learner


def take_step(learner, step=0):
    learner.step(np.arange(BATCH), SchedulePosition(step, 10, 1))


def in_a_helper():
    return threading.current_thread() is not threading.main_thread()


@pytest.mark.parametrize("mp", [2, 3, BATCH + 1])
def test_replicas_give_the_weights_of_one(mp):
    assert_same_training(trained(f"mp={mp}"), trained())


def test_replicas_on_compiled_kernels_give_the_weights_of_one():
    in_float = trained("mp=3", "threads=2", "real=float", "kernels=fast")
    assert_same_training(in_float, trained(), 1e-4)


def test_replicas_augment_and_weigh_each_sample_as_one_does():
    settings = [f"data_preparer.{each}" for each in ("trans=1", "flip=1", "shift=1", "d_noise=0.1")]
    settings.append("class_weights=1,2,5")
    assert_same_training(trained("mp=3", *settings), trained(*settings))


def test_the_same_replicas_give_the_same_bits():
    assert_same_training(trained("mp=3"), trained("mp=3"), 0)


def test_more_replicas_than_samples_is_a_warning():
    assert "batch = 7 leaves 2 of 9 replicas idle" in will(*training("mp=9")).stderr


@pytest.mark.parametrize("total", [1, 2, 7, 100])
@pytest.mark.parametrize("replicas", [1, 3, 8])
def test_parts_cover_the_batch_evenly(total, replicas):
    parts = [range(total)[part_of(total, place, replicas)] for place in range(replicas)]
    assert [sample for part in parts for sample in part] == list(range(total))
    assert len(parts[0]) - len(parts[-1]) == (total % replicas > 0)


def test_replicas_follow_weights_that_are_changed_between_steps():
    results = []
    for mp in (1, 3):
        learner = learner_of(model_of(net_text(), BATCH), mp)
        parameters = learner.model.parameters
        take_step(learner)
        parameters.load({name: value / 2 for name, value in parameters.stored().items()})
        take_step(learner, 1)
        learner.close()
        results.append(parameters.values)
    assert_close(*results, 1e-9)


def test_each_replica_gets_the_users_rules_and_a_plan_for_its_part():
    model, batches = model_of(net_text(), BATCH), []
    model.backend.rules.insert(0, lambda site: batches.append((site.chain[0].name, site.batch)))
    learner = learner_of(model, 3)
    take_step(learner)
    learner.close()
    assert [batch for name, batch in batches if name == "layer_1"] == [3, 3, 3]


@pytest.mark.parametrize("helper_fails", [False, True])
@pytest.mark.parametrize("method", ["forward", "gradients"])
def test_a_failing_replica_ends_the_others(monkeypatch, helper_fails, method):
    working = getattr(BatchNorm, method)

    def failing(*arguments):
        if in_a_helper() == helper_fails:
            raise WillError("planted")
        return working(*arguments)

    monkeypatch.setattr(BatchNorm, method, failing)
    result = will(*training("mp=3"))
    assert (result.exit_code, "planted" in result.stderr) == (1, True)
    assert not [thread for thread in threading.enumerate() if thread.name == "will replica"]


@pytest.mark.parametrize("helper_asks", [False, True])
def test_replicas_that_ask_for_different_sums_stop(monkeypatch, helper_asks):
    working = BatchNorm.forward

    def one_sum_more(op, t):
        if t.training and in_a_helper() == helper_asks:
            t.batch.sum_over_replicas(np.zeros(11))
        return working(op, t)

    monkeypatch.setattr(BatchNorm, "forward", one_sum_more)
    result = will(*training("mp=2"))
    assert (result.exit_code, "different sums" in result.stderr) == (1, True)


@pytest.mark.parametrize(("device", "samples"), [("cpu", 34), ("cuda", 17)])
def test_a_device_holds_only_its_replicas_samples(device, samples):
    backend, world = SimpleNamespace(device=device), SimpleNamespace(size=3)
    assert devices.samples_held(100, DeviceOptions(mp=2), backend, world) == samples


def test_another_rank_warns_of_its_own_devices(monkeypatch, capsys):
    def choose_backend(options, net, batch, notices, *place):
        notices.notice("compiling")
        notices.warn("a GPU is wrong")

    monkeypatch.setattr(devices, "choose_backend", choose_backend)
    world = World()
    world.rank = 2
    devices.replica_backend(DeviceOptions(), None, BATCH, Notices(lambda line: None), world)
    assert capsys.readouterr().err == "rank 2: warning: a GPU is wrong\n"


def grant(cores, gpus=""):
    return Grant(frozenset(cores), tuple(gpus))


@pytest.mark.parametrize(
    ("grants", "seat"),
    [
        ([grant(range(8))] * 4, Seat(4, 4, 3, ())),
        ([grant([2 * at, 2 * at + 1]) for at in range(4)], Seat(1, 4, 3, ())),
        (
            [*[grant([0, 1], "ab")] * 2, grant([2, 3], "dc"), grant([2, 3], "cd")],
            Seat(2, 2, 1, ("d", "c")),
        ),
        ([grant(range(8), gpu) for gpu in "abcd"], Seat(4, 1, 0, ("d",))),
    ],
    ids=["unbound", "own cores", "by socket", "own GPUs"],
)
def test_what_a_launcher_shared_out_is_not_divided_again(grants, seat):
    assert Seat.among(grants, 3) == seat._replace(rank_cpus=tuple(each.cores for each in grants))


@pytest.mark.parametrize(("threads", "each"), [(None, 3), (5, 5)])
def test_replicas_divide_the_cores_and_gpus_of_their_seat(monkeypatch, threads, each):
    monkeypatch.setattr(devices, "default_threads", lambda sharers, _: Threads(12 // sharers))
    monkeypatch.setattr(devices, "choose_backend", lambda *a: (a[0].threads, *a[4:6]))
    world, options = World(), DeviceOptions(mp=2, threads=threads)
    world.seat = Seat(core_sharers=2, gpu_sharers=4, place=3)
    net = settings_of(net_text()).net
    assert devices.replica_backend(options, net, BATCH, Notices(), world, 1) == (each, 7, 8)
    assert options.threads == threads
