"""`brain.predict` against ONNX Runtime and OpenVINO on the exported net, in turns.

python benchmarks/predict.py [mnist_cv vgg resnet18 ...] [--avx2] [--threads N] [--rounds N]

Each net runs on a batch, and on one image. ONNX Runtime cannot be held to AVX2, so --avx2 leaves it
out. OpenVINO takes part if it is installed.
"""

import argparse
import importlib.util
import statistics
import tempfile
import time
from pathlib import Path

import nets
import numpy as np
import onnxruntime
from turns import add_options, brain_of, hold_settings, race, timed

from will.export.onnx import to_onnx

TURN_SECONDS = 0.3


def median_of_a_turn(call):
    def seconds():
        times, deadline = [], time.perf_counter() + TURN_SECONDS
        while time.perf_counter() < deadline:
            times.append(timed(call)())
        return statistics.median(times)

    return seconds


def with_openvino(exported, x, threads):
    import openvino

    core = openvino.Core()
    model = core.read_model(exported)
    model.reshape(list(x.shape))
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True)[0]


def rivals(exported, x, arguments):
    calls = {}
    if arguments.avx2 or importlib.util.find_spec("openvino"):
        calls["OpenVINO"] = with_openvino(exported, x, arguments.threads)
    if not arguments.avx2:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = arguments.threads
        session = onnxruntime.InferenceSession(exported, options)
        calls["ONNX Runtime"] = lambda: session.run(None, {"input": x})[0]
    return calls


def predict(name, folder, arguments):
    brain = brain_of(nets.text_of(name), folder, threads=arguments.threads)
    brain.init()
    settings, exported = brain._config.settings, to_onnx(brain._predictor().model)
    for batch in (settings.run.batch, 1):
        x = np.random.default_rng(0).random((batch, *settings.net.input.shape.chw), np.float32)
        calls = {"will": lambda x=x: brain.predict(x)}
        calls |= rivals(exported.SerializeToString(), x, arguments)
        for call in calls.values():
            np.testing.assert_allclose(calls["will"](), call(), atol=1e-3)
        sides = {side: median_of_a_turn(call) for side, call in calls.items()}
        race(f"{name}, batch {batch}", sides, 1, arguments.rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("nets", nargs="*", default=["mnist_cv", "vgg", "resnet18"])
    add_options(parser)
    arguments = parser.parse_args()
    hold_settings(arguments)
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.nets:
            predict(name, Path(folder), arguments)


if __name__ == "__main__":
    main()
