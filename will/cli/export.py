from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from will.base.files import write_atomically
from will.checkpoints.format import write_checkpoint
from will.checkpoints.legacy import write_raw_weights
from will.cli.outputs import by_suffix, require_apart, require_output
from will.cli.request import Answer, Request
from will.errors import InputError
from will.experiment.experiment import Experiment
from will.experiment.predictor import Predictor
from will.runtime.ensemble import Ensemble


def require_files(experiment: Experiment, request: Request) -> None:
    path = request.export
    assert path is not None
    if by_suffix(path, "--export", _WRITERS) is _onnx and not find_spec("onnx"):
        raise InputError(f"{path}: ONNX needs will-nn[onnx]; run: pip install onnx")
    require_output(path, experiment, request)


def run(experiment: Experiment, request: Request) -> Answer:
    path, trained = request.export, experiment.restored
    assert path is not None
    require_apart(path, [trained.weights_file])
    by_suffix(path, "--export", _WRITERS)(trained.predictor, path)
    return Answer(f"saved {path}", {"export": str(path), "checkpoint": str(trained.weights_file)})


def _onnx(predictor: Predictor, path: Path) -> None:
    from will.export.onnx import to_onnx

    config, preprocessing = predictor.config, predictor.preprocessing
    # Plain weights bring no classes or normalisation, so the config's data has to tell them.
    preprocessing = preprocessing or config.sources.load(None, training=False).preprocessing
    write_atomically(path, to_onnx(predictor.model, preprocessing).SerializeToString())
    if config.backend.dtype.itemsize > 4:
        config.notices.notice(f"{path} computes in float, while this net has real = double")


def _safetensors(predictor: Predictor, path: Path) -> None:
    write_checkpoint(path, predictor.checkpoint())


def _raw(predictor: Predictor, path: Path) -> None:
    if isinstance(predictor.model, Ensemble):
        raise InputError(
            f"{path}: a raw file holds one net, not folds; export .safetensors or .onnx"
        )
    write_raw_weights(path, predictor.model.net, predictor.checkpoint().tensors)
    if (preprocessing := predictor.preprocessing) and (
        preprocessing.input_scaling or preprocessing.target_scaling
    ):
        predictor.config.notices.warn(f"{path} holds only weights, and they expect normalised data")


_WRITERS: dict[str, Callable[[Predictor, Path], None]] = {
    ".onnx": _onnx,
    ".safetensors": _safetensors,
    ".bin": _raw,
}
