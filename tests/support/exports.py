"""Exports a model, and runs it in ONNX Runtime."""

from support import assert_close, output_of, random_batch, require

IMAGE, FLAT = "image_width = 7; image_height = 6; channel = 4", "node = 6"


def exported(model, schema=None):
    onnx = require("onnx")
    from will.export.onnx import to_onnx

    proto = to_onnx(model, schema)
    onnx.checker.check_model(proto, full_check=True)
    return proto


def session_of(source):
    runtime = require("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(source, options, ["CPUExecutionProvider"])


def run_onnx(proto, x):
    x = x.reshape(len(x), -1) if x.shape[2:] == (1, 1) else x
    x = x.astype("f") if x.dtype.kind == "f" else x
    return session_of(proto.SerializeToString()).run(["output"], {"input": x})[0]


def assert_matches(model):
    proto, shape = exported(model), model.net.output.shape
    for samples in (1, 3):
        x, _ = random_batch(model.net, samples)
        expected = output_of(model, x)
        expected = expected.reshape(samples, -1) if shape.is_flat else expected
        assert_close(run_onnx(proto, x), expected, 1e-4)
