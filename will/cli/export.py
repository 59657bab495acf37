from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from will.base.files import write_atomically
from will.brain import Brain
from will.checkpoints.format import write_checkpoint
from will.checkpoints.legacy import write_raw_weights
from will.cli.outputs import by_suffix, require_apart, require_output
from will.cli.request import Answer, Request
from will.errors import InputError


def require_files(brain: Brain, request: Request) -> None:
    path = request.export
    assert path is not None
    if by_suffix(path, "--export", _WRITERS) is _onnx and not find_spec("onnx"):
        raise InputError(f"{path}: ONNX needs will-nn[onnx]; run: pip install onnx")
    require_output(path, brain, request)


def run(brain: Brain, request: Request) -> Answer:
    path = request.export
    assert path is not None
    checkpoint = brain.restore()
    require_apart(path, [checkpoint])
    by_suffix(path, "--export", _WRITERS)(brain, path)
    return Answer(f"saved {path}", {"export": str(path), "checkpoint": str(checkpoint)})


def _onnx(brain: Brain, path: Path) -> None:
    from will.export.onnx import to_onnx

    # Plain weights bring no classes or normalisation, so the config's data has to tell them.
    preprocessing = brain.preprocessing or brain.sources.load(None, training=False).preprocessing
    write_atomically(path, to_onnx(brain.model, preprocessing).SerializeToString())
    if brain.model.backend.dtype.itemsize > 4:
        brain.notices.notice(f"{path} computes in float, while this net has real = double")


def _safetensors(brain: Brain, path: Path) -> None:
    write_checkpoint(path, brain.snapshot())


def _raw(brain: Brain, path: Path) -> None:
    write_raw_weights(path, brain.settings.net, brain.snapshot().tensors)
    if (preprocessing := brain.preprocessing) and (
        preprocessing.input_scaling or preprocessing.target_scaling
    ):
        brain.notices.warn(f"{path} holds only weights, and they expect normalised data")


_WRITERS: dict[str, Callable[[Brain, Path], None]] = {
    ".onnx": _onnx,
    ".safetensors": _safetensors,
    ".bin": _raw,
}
