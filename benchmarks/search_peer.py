"""Optuna driving PyTorch, for search.py: `search_peer.py TRIALS EPOCHS SEED JOBS THREADS`.

It has will's sampler, pruner and seeds, so its first ten trials get will's values. The study and
the data stay in memory, and it saves nothing.
"""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import optuna
import torch
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from torch import nn

SPACE = {
    "rate": FloatDistribution(1e-3, 0.3, log=True),
    "momentum": FloatDistribution(0.5, 0.95),
    "batch": CategoricalDistribution([32, 64, 128]),
    "width": CategoricalDistribution([8, 16]),
    "hidden": IntDistribution(32, 128),
}
LAYOUT = torch.channels_last


def load(name):
    with np.load(f"{name}.npz") as arrays:
        return torch.from_numpy(arrays["x"]).float().div_(255), torch.from_numpy(arrays["y"]).long()


def model_of(width, hidden):
    model = nn.Sequential(
        *(nn.Conv2d(1, width, 5), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Conv2d(width, 2 * width, 5), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Flatten(), nn.Linear(32 * width, hidden), nn.ReLU(inplace=True)),
        nn.Linear(hidden, 10),
    )
    for weight, bias in zip(*[model.parameters()] * 2, strict=True):  # as will starts them
        nn.init.xavier_uniform_(weight)
        nn.init.zeros_(bias)
    return model.to(memory_format=LAYOUT)


def train(trial, epochs, data, facts):
    (x, y), (held_x, held_y) = data
    values = trial.params
    model = model_of(values["width"], values["hidden"])
    optimiser = torch.optim.SGD(model.parameters(), values["rate"], values["momentum"], fused=True)
    for epoch in range(1, epochs + 1):
        began = time.perf_counter()
        for indices in torch.randperm(len(x)).split(values["batch"]):
            optimiser.zero_grad()
            inputs = x.index_select(0, indices).contiguous(memory_format=LAYOUT)
            loss = nn.functional.cross_entropy(model(inputs), y[indices])
            loss.backward()
            optimiser.step()
        facts["train_seconds"] += time.perf_counter() - began
        if not loss.isfinite():
            return TrialState.PRUNED
        with torch.inference_mode():
            outputs = [model(part.contiguous(memory_format=LAYOUT)) for part in held_x.split(250)]
            score = (torch.cat(outputs).argmax(1) == held_y).float().mean().item()
        facts |= {"epochs": epoch, "score": score}
        trial.report(score, epoch)
        if trial.should_prune() and epoch < epochs:
            return TrialState.PRUNED
    return TrialState.COMPLETE


def main(trials, epochs, seed, jobs, threads):
    torch.manual_seed(seed)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner())
    data, asking = (load("train"), load("validation")), threading.Lock()

    def run(number):
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        with asking:
            own_seed = int(np.random.SeedSequence([seed, number, 0]).generate_state(1)[0])
            study.sampler = optuna.samplers.TPESampler(seed=own_seed)
            trial = study.ask(SPACE)
        began, facts = time.perf_counter(), {"epochs": 0, "train_seconds": 0.0}
        state = train(trial, epochs, data, facts)
        study.tell(trial, facts["score"] if state == TrialState.COMPLETE else None, state)
        facts |= {"state": state.name.lower(), "seconds": time.perf_counter() - began}
        return facts | {"values": trial.params}

    with ThreadPoolExecutor(jobs) as pool:
        each = pool.map if jobs > 1 else map
        print(json.dumps({"trials": list(each(run, range(1, trials + 1)))}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
