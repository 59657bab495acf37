"""How much of a net's work lies in stages with too few tasks for many threads.

python benchmarks/tasks.py [mnist_cv vgg ...] [--threads 16]

It records each stage for that many threads, and times each task on one. "At best" is the speed-up
if threads cost nothing but waiting for a stage's longest share.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import nets
import numpy as np
from turns import brain_of, timed

from will.backends.cpu.tasks import Stage

LEAST_LOSS = 0.03  # of the time on all threads


def stages_of(program, backend):
    """Each one's name, and the seconds of its tasks."""
    for each in [*program.preparations * program.plan.graph.training, *program.passes]:
        for action in each.actions:
            calls = [action]
            if isinstance(action, Stage):
                calls = [backend.context.thread_pool.link([[task]]) for task in action.tasks]
            name = f"{each.step.kernel.nodes[0].name} {each.direction}"
            yield name, [min(timed(call)() for _ in range(3)) for call in calls]


def on_threads(seconds, threads):
    ends = np.zeros(threads)
    for each in seconds:
        ends[ends.argmin()] += each
    return ends.max()


def report(title, program, backend):
    stages = [each for each in stages_of(program, backend) if each[1]]
    shared = sum(on_threads(seconds, backend.threads) for _, seconds in stages)
    print(f"{title}: at best {sum(sum(seconds) for _, seconds in stages) / shared:.1f} x")
    lost = defaultdict(float)
    for name, seconds in stages:
        waiting = on_threads(seconds, backend.threads) - sum(seconds) / backend.threads
        lost[name, len(seconds)] += waiting / shared
    for (name, tasks), share in lost.items():
        if share > LEAST_LOSS:
            print(f"    {name}, in {tasks} tasks: threads wait for {share:.0%} of the time")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("nets", nargs="*", default=["mnist_cv", "mlp", "vgg"])
    parser.add_argument("--threads", type=int, default=16)
    arguments = parser.parse_args()
    for name in arguments.nets:
        with tempfile.TemporaryDirectory() as folder:
            brain = brain_of(nets.text_of(name), Path(folder), threads=arguments.threads)
            model = brain._predictor().model
        net, batch = model.net, model.batch_size
        uses = [
            ("training", net.losses, batch),
            *(("predicting", net.results, n) for n in (batch, 1)),
        ]
        for use, results, samples in uses:
            program = model.program(results, samples, training=use == "training")
            report(f"{name}, {use} {samples}", program, model.backend)


if __name__ == "__main__":
    main()
