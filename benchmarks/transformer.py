"""DINOv2-small and MiniLM predicting, in will and its rivals in turns.

python benchmarks/transformer.py [--nets dinov2 minilm] [--batches 1 8] [--tokens 16] [--avx2]

Weights are random, so nothing is downloaded. It needs transformers and openvino. Each speed-up is
over the fastest rival in float32, except the one over ONNX Runtime's own int8. --avx2 holds every
side to AVX2, and leaves out ONNX Runtime.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
from turns import add_options, brain_of, hold_settings, in_turns, speed_up, timed

DINOV2 = """
[will]
extends = dinov2-small.ini
[layer_in]
data = 224, 224, 3
next = layer_out
[layer_out]
type = dinov2_small
pretrained =
need_train = 0
precision = {precision}
"""
MINILM = """
[layer_in]
node = {tokens}
padding_value = 0
next = layer_words
[layer_words]
type = embedding
num_embeddings = 30522
node = 384
next = layer_places
[layer_places]
type = position_embedding
grid = 512
active = layer_norm
next = layer_encoder
[layer_encoder]
type = post_norm
repeat = 6
precision = {precision}
next = layer_out
[layer_out]
type = pool
pool_type = average
window = global
need_train = 0

[block.post_norm.in]
next = attention, sum
[block.post_norm.attention]
type = attention
heads = 12
next = sum
[block.post_norm.sum]
type = combine
active = layer_norm
next = fc1, out
[block.post_norm.fc1]
type = conv
channel = 1536
active = gelu
next = fc2
[block.post_norm.fc2]
type = conv
channel = 384
next = out
[block.post_norm.out]
type = combine
active = layer_norm
"""
RIVAL_INT8 = "ONNX Runtime int8"


def dinov2(batch, arguments):
    from transformers import Dinov2Config, Dinov2Model

    class Features(Dinov2Model):
        def forward(self, images):
            return super().forward(images).pooler_output

    # Built for 224 x 224, so that no rival spends time on interpolating the positions.
    model = Features(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=224))
    return DINOV2, model, np.random.default_rng(0).random((batch, 3, 224, 224), np.float32)


def minilm(batch, arguments):
    """A batch of 1 has as many tokens as one of DINOv2's. No rival has to mask any padding."""
    from transformers import BertConfig, BertModel

    class Features(BertModel):
        def forward(self, ids):
            return super().forward(ids).last_hidden_state.mean(1)

    config = BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    shape = (max(1, batch * 256 // arguments.tokens), arguments.tokens)
    ids = np.random.default_rng(0).integers(1, config.vocab_size, shape)
    return MINILM, Features(config, add_pooling_layer=False), ids


def rivals_of(model, x, folder, arguments):
    import onnxruntime
    import openvino
    import torch
    from onnxruntime.quantization import quantize_dynamic

    model, tensor = model.eval().requires_grad_(False), torch.from_numpy(x)
    rivals = {"PyTorch": lambda: model(tensor)}
    if arguments.compile:
        compiled = torch.compile(model, options={"freezing": True})
        rivals["torch.compile"] = torch.no_grad()(lambda: compiled(tensor))
    files = {"ONNX Runtime": folder / "float32.onnx", RIVAL_INT8: folder / "int8.onnx"}
    torch.onnx.export(model, tensor, files["ONNX Runtime"], input_names=["x"], dynamo=False)
    if not arguments.avx2:  # ONNX Runtime has no switch for it
        quantize_dynamic(*files.values(), op_types_to_quantize=["MatMul"], per_channel=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = arguments.threads
        for name, file in files.items():
            session = onnxruntime.InferenceSession(file, options)
            rivals[name] = lambda session=session: session.run(None, {"x": x})
    settings = {"INFERENCE_NUM_THREADS": arguments.threads, "INFERENCE_PRECISION_HINT": "f32"}
    converted = openvino.convert_model(model, example_input=tensor, input=list(x.shape))
    request = openvino.compile_model(converted, "CPU", settings).create_infer_request()
    return rivals | {"OpenVINO": lambda: request.infer([x])}


def predict(name, batch, folder, arguments):
    text, model, x = NETS[name](batch, arguments)
    calls = {}
    for precision in ("int8", "float32"):
        ini = text.format(precision=precision, tokens=arguments.tokens)
        brain = brain_of(ini, folder, batch=len(x), threads=arguments.threads)
        brain.init()
        calls[f"will {precision}"] = lambda brain=brain: brain.predict(x)
    rivals = rivals_of(model, x, folder, arguments)
    times = in_turns({k: timed(call) for k, call in (calls | rivals).items()}, arguments.rounds)
    best = min((times[k] for k in rivals if k != RIVAL_INT8), key=statistics.median)
    print(f"{name}, a batch of {x.shape}")
    print("  ms:", ", ".join(f"{k} {statistics.median(v) * 1e3:.4g}" for k, v in times.items()))
    for ours in calls:
        print(f"  {ours}: {speed_up(times[ours], best)}")
    if RIVAL_INT8 in times:
        print(f"  will int8 over {RIVAL_INT8}: {speed_up(times['will int8'], times[RIVAL_INT8])}")


NETS = {"dinov2": dinov2, "minilm": minilm}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nets", nargs="+", choices=NETS, default=list(NETS))
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--tokens", type=int, default=16, help="in each of MiniLM's texts")
    add_options(parser)
    arguments = parser.parse_args()
    hold_settings(arguments)
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.nets:
            for batch in arguments.batches:
                predict(name, batch, Path(folder), arguments)


if __name__ == "__main__":
    main()
