"""`brain.predict` against ONNX Runtime on the exported net, in turns.

python benchmarks/predict.py [--threads N] [--rounds N]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import nets
import numpy as np
import onnxruntime

import will
from will.base.resources import usable_cores
from will.export.onnx import to_onnx

TURN_SECONDS = 0.3


def seconds(call):
    time.sleep(TURN_SECONDS)  # until the other side's threads have stopped spinning
    times, deadline = [], time.perf_counter() + TURN_SECONDS
    while (began := time.perf_counter()) < deadline:
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def race(config, batch, arguments):
    brain = will.Brain(quiet=True)
    brain.load(config)
    brain.set_options(batch=100, threads=arguments.threads, use_cuda=0)
    brain.init()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    session = onnxruntime.InferenceSession(
        to_onnx(brain._predictor().model).SerializeToString(), options
    )
    shape = (batch, *brain._config.settings.net.input.shape.chw)
    x = np.random.default_rng(0).random(shape, np.float32)
    calls = (lambda: brain.predict(x), lambda: session.run(None, {"input": x})[0])
    np.testing.assert_allclose(calls[0](), calls[1](), atol=1e-4)
    rounds = [[seconds(call) for call in calls] for _ in range(arguments.rounds)]
    ours, theirs = np.median(rounds, axis=0) * 1e3
    ratios = [their / our for our, their in rounds]
    print(
        f"{config.stem:7} batch {batch:3}  will {ours:6.3f} ms  ONNX Runtime {theirs:6.3f} ms  "
        f"{statistics.median(ratios):.2f} x ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in ("mnist_cv", "vgg"):
            config = Path(folder, f"{name}.ini")
            config.write_text(nets.text_of(name), encoding="utf-8")
            for batch in (100, 1):
                race(config, batch, arguments)


if __name__ == "__main__":
    main()
