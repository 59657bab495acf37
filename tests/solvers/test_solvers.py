"""Solvers and schedules over ten steps, against PyTorch's optimisers or the manual's formulas."""

import numpy as np
import pytest
from support import (
    assert_close,
    chain_ini,
    model_of,
    random_batch,
    require,
    settings_of,
    training_pass,
)

from will.backends.base import Backend
from will.builder.builtins import built_in_registry
from will.errors import InputError
from will.runtime.optimiser import Optimiser
from will.solvers.base import Solver
from will.solvers.schedules import Schedule, SchedulePosition
from will.tracing.trace import trace

torch = require("torch")
optim, schedulers = torch.optim, torch.optim.lr_scheduler

STEPS_PER_EPOCH, EPOCHS = 2, 5
HIDDEN = "type = full; node = 4; active = tanh, bn"


def net(common, hidden=""):
    return chain_ini("node = 5", f"{HIDDEN}; {hidden}", "type = full; node = 3", common=common)


def assert_ten_steps(text, stepper, dtype="f8", tolerance=1e-11):
    """`stepper(tensors)` gives what updates them from their gradients, which are will's own."""
    model = model_of(text, 6, Backend(dtype))
    optimiser = Optimiser(model, settings_of(text).run.clip_norm)
    first = model.parameters.stored()
    tensors = {slot.name: torch.tensor(first[slot.name]) for slot in model.parameters.learning()}
    step = stepper(tensors)
    for at in range(STEPS_PER_EPOCH * EPOCHS):
        _, gradients = training_pass(model, *random_batch(model.net, 6, seed=at))
        for name, gradient in gradients.items():
            tensors[name].grad = torch.tensor(gradient)
        optimiser.step(SchedulePosition(at, STEPS_PER_EPOCH, EPOCHS))
        step()
    last = model.parameters.stored()
    for name, tensor in tensors.items():
        assert last[name].dtype == dtype
        assert_close(last[name] - first[name], tensor.numpy() - first[name], tolerance, name)


def role(name):
    return "bn" if ".bn." in name else name.rpartition(".")[2]


def pytorch(kind, bias_scale=1, weight_decay=0, **options):
    """PyTorch's optimiser, told that only weights decay."""

    def stepper(tensors):
        groups = [
            {"params": [tensor], "weight_decay": weight_decay * (role(name) == "weight")}
            for name, tensor in tensors.items()
        ]
        optimiser = kind(groups, **options)
        for name, group in zip(tensors, optimiser.param_groups, strict=True):
            group["lr"] *= bias_scale if role(name) == "bias" else 1
        return optimiser.step

    return stepper


SGD = pytorch(optim.SGD, 2, lr=0.01, momentum=0.9)
L2 = "weight_decay = 0.1; weight_decay_mode = l2"
SOLVERS = {
    "": SGD,
    f"momentum = 0.5; learn_rate_base = 0.1; lr_bias_scale = 3; {L2}": pytorch(
        optim.SGD, 3, 0.1, lr=0.1, momentum=0.5
    ),
    f"solver = nag; {L2}": pytorch(optim.SGD, 2, 0.1, lr=0.01, momentum=0.9, nesterov=True),
    "solver = AdaDelta; learn_rate_base = 5; weight_decay = 0.1; adjust_lr = cosine": pytorch(
        optim.Adadelta, rho=0.95
    ),
    f"solver = ada_delta; ada_rou = 0.8; ada_epsilon = 1e-3; {L2}": pytorch(
        optim.Adadelta, 1, 0.1, rho=0.8, eps=1e-3
    ),
    "solver = adam; momentum = 0.5": pytorch(optim.Adam),
    f"solver = adam; {L2}": pytorch(optim.Adam, 1, 0.1),
    "solver = adam; weight_decay = 0.3; ada_beta1 = 0.7; ada_beta2 = 0.8; ada_epsilon = 0.01": (
        pytorch(optim.AdamW, 1, 0.3, betas=(0.7, 0.8), eps=0.01)
    ),
    "solver = rms_prop": pytorch(optim.RMSprop),
    "solver = rms_prop; ada_rou = 0.5; ada_epsilon = 0.01": pytorch(
        optim.RMSprop, alpha=0.5, eps=0.01
    ),
    "solver = ada_grad": pytorch(optim.Adagrad),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-11), ("f4", 1e-3)])
@pytest.mark.parametrize("keys", SOLVERS)
def test_solver(keys, dtype, tolerance):
    assert_ten_steps(net(keys), SOLVERS[keys], dtype, tolerance)


def test_no_solver_escapes_and_each_can_be_compiled():
    used = [settings_of(net(keys)).net.layers["layer_out"].solver for keys in SOLVERS]
    assert set(map(type, used)) == set(built_in_registry().members(Solver).values())
    for solver in used:
        arity = 1 + len(solver.state) + len(solver.constants(1))
        assert len(trace(solver.direction, arity).outputs) == 1 + len(solver.state)


@pytest.mark.parametrize("normalized", [0, 1])
def test_the_originals_sgd(normalized):
    def stepper(tensors):
        velocities = {name: torch.zeros_like(tensor) for name, tensor in tensors.items()}

        def step():
            for name, w in tensors.items():
                v = velocities[name].mul_(0.9).add_(w.grad)
                v /= v.norm() if normalized else 1
                if role(name) == "weight":
                    w.mul_(1 - 0.01 * 0.3).sub_(0.01 * 0.5 * v)
                    w.sub_(0.01 * 0.2 * w.sign())
                else:
                    w.sub_(0.01 * (2 if role(name) == "bias" else 1) * v)

        return step

    keys = "weight_decay = 0.3; weight_decay_l1 = 0.2; lr_weight_scale = 0.5"
    assert_ten_steps(net(f"{keys}; normalized_ddeight = {normalized}"), stepper)


@pytest.mark.parametrize("limit", [0.05, 1000])
def test_clip_norm_acts_on_the_whole_gradient_before_decay(limit):
    def stepper(tensors):
        step = pytorch(optim.SGD, 2, 0.1, lr=0.01, momentum=0.9)(tensors)
        return lambda: (torch.nn.utils.clip_grad_norm_(tensors.values(), limit), step())

    assert_ten_steps(net(f"clip_norm = {limit}; {L2}"), stepper)


def test_a_layer_overrides_the_common_solver():
    def stepper(tensors):
        hidden = {name: tensors[name] for name in tensors if name.startswith("layer_1")}
        rest = {name: tensors[name] for name in tensors.keys() - hidden.keys()}
        steps = [
            pytorch(optim.AdamW, 1, 0.2, lr=0.03)(hidden),
            pytorch(optim.SGD, 2, lr=0.03, momentum=0.9)(rest),
        ]
        return lambda: [step() for step in steps]

    assert_ten_steps(net("learn_rate_base = 0.03", "solver = adam; weight_decay = 0.2"), stepper)


def test_frozen_layers_keep_every_bit():
    frozen = f"{HIDDEN}; need_train = 0"
    model = model_of(chain_ini("node = 5", HIDDEN, frozen, HIDDEN, common="weight_decay = 0.1"))
    before = model.parameters.stored()
    training_pass(model, *random_batch(model.net, 3))
    Optimiser(model).step(SchedulePosition(0, 1, 1))
    for name, values in model.parameters.stored().items():
        assert (values != before[name]).any() == name.startswith("layer_out"), name


def warmed_cosine(optimiser):
    parts = [
        schedulers.LinearLR(optimiser, 1 / 4, total_iters=3),
        schedulers.CosineAnnealingLR(optimiser, 6),
    ]
    return schedulers.SequentialLR(optimiser, parts, [4])


def by_epoch(*factors):
    return lambda optimiser: schedulers.LambdaLR(optimiser, lambda at: (*factors, 0)[at // 2])


SCHEDULES = {
    "fixed": by_epoch(1, 1, 1, 1, 1),
    "fixed; warmup_epoches = 1.5": lambda o: schedulers.LinearLR(o, 1 / 3, total_iters=2),
    "inv; gamma = 0.2; power = 0.6": lambda o: schedulers.LambdaLR(
        o, lambda at: (1 + 0.2 * at) ** -0.6
    ),
    "exp; gamma = 0.5": lambda o: schedulers.StepLR(o, STEPS_PER_EPOCH, 0.5),
    "step; lr_step = 2; lr_step_rate = 1, 0.1": by_epoch(1, 0.1, 0.1, 0.1, 0.1),
    "step; lr_step = 2; lr_step_rate = 1, 0.5, 0.2": by_epoch(1, 0.5, 0.5, 0.2, 0.2),
    "steps": by_epoch(1, 1, 0.1, 0.1, 0.01),
    "steps; lr_steps = 2; lr_step_decay = 0.5": by_epoch(1, 1, 1, 0.5, 0.5),
    "linear_inter; lr_inter_set = 2 1, 4 0.2": by_epoch(1, 1, 0.6, 0.2, 0.2),
    "scale_inter; lr_inter_set = 2 1, 4 0.01": by_epoch(1, 1, 0.1, 0.01, 0.01),
    "cosine": lambda o: schedulers.CosineAnnealingLR(o, 10),
    "cosine; warmup_epoches = 2": warmed_cosine,
    "one_cycle": lambda o: schedulers.OneCycleLR(o, 0.01, 10, cycle_momentum=False),
}


@pytest.mark.parametrize("keys", SCHEDULES)
def test_schedule(keys):
    def stepper(tensors):
        optimiser = optim.SGD(tensors.values(), 0.01, momentum=0.9)
        scheduler = SCHEDULES[keys](optimiser)
        return lambda: (optimiser.step(), scheduler.step())

    assert_ten_steps(net(f"lr_bias_scale = 1; adjust_lr = {keys}"), stepper)


def test_no_schedule_escapes_and_each_copes_with_very_short_runs():
    used = [settings_of(net(f"adjust_lr = {k}")).net.layers["layer_1"].schedule for k in SCHEDULES]
    assert set(map(type, used)) == set(built_in_registry().members(Schedule).values())
    for schedule in used:
        for steps in range(1, 5):
            factors = np.array(
                [schedule.warmed(SchedulePosition(at, steps, 1)) for at in range(steps)]
            )
            assert ((factors > 0) & (factors <= 1)).all(), schedule.name


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("linear_inter", "needs pairs"),
        ("linear_inter; lr_inter_set = 1 1, 5", "needs pairs"),
        ("linear_inter; lr_inter_set = 5 1, 1 0.1", "rising epoch"),
        ("scale_inter; lr_inter_set = 1 1, 5 0", "factor of 0"),
        ("step", "changes nothing"),
        ("exp; gamma = 1e-4", "ends learning"),
    ],
)
def test_a_schedule_that_cannot_be_meant(keys, message):
    with pytest.raises(InputError, match=message):
        settings_of(net(f"adjust_lr = {keys}"), strict=True)
