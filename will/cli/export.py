from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from will.base.files import write_atomically
from will.checkpoints.format import write_checkpoint
from will.checkpoints.legacy import write_raw_weights
from will.cli.outputs import by_suffix, require_apart, require_output
from will.cli.request import Answer, Request
from will.data.wording import listed
from will.errors import InputError, WillError
from will.experiment.experiment import Experiment
from will.experiment.predictor import Predictor
from will.runtime.ensemble import Ensemble
from will.training.sharing import shareable


@dataclass(frozen=True)
class _Export:
    """A file that has passed its checks, and is yet to be written."""

    write: Callable[[], None]
    remarks: tuple[str, ...] = ()
    facts: dict[str, Any] = field(default_factory=dict)


def require_files(experiment: Experiment, request: Request) -> None:
    for path in request.export:
        if by_suffix(path, "--export", _FORMATS) is _onnx and not find_spec("onnx"):
            raise InputError(f"{path}: ONNX needs will-nn[onnx]; run: pip install onnx")
        require_output(path, experiment, request)


def run(experiment: Experiment, request: Request) -> Answer:
    """If one of the files fails a check, none is written."""
    trained, exports = experiment.restored, {}
    for path in request.export:
        require_apart(path, [trained.weights_file])
        exports[str(path)] = by_suffix(path, "--export", _FORMATS)(trained.predictor, path)
    names, lines = list(exports), []
    facts = {"export": names if names[1:] else names[0], "checkpoint": str(trained.weights_file)}
    for name, export in exports.items():
        export.write()
        lines += [f"saved {name}", *export.remarks]
        facts |= export.facts
    return Answer("\n".join(lines), facts)


def _onnx(predictor: Predictor, path: Path) -> _Export:
    from will.export.inputs import graph_inputs
    from will.export.onnx import to_onnx

    config, schema = predictor.config, predictor.schema
    # Plain weights bring no classes or normalisation, so the config's data has to tell them.
    schema = schema or config.sources.load(None, training=False).schema
    schema = replace(schema, seen=None).shareable()
    raw = config.settings.run.onnx_input == "raw"
    missing_words = config.settings.data.missing_words
    file = to_onnx(predictor.model, schema, raw, missing_words).SerializeToString()
    export = _tried_out(replace(predictor, schema=schema), path, file, raw)
    if config.backend.dtype.itemsize > 4:
        config.notices.notice(f"{path} computes in float, while this net has real = double")
    inputs = graph_inputs(predictor.model.net, schema, raw)
    if raw and any(each.own.image and each.own.image.range for each in inputs):
        config.notices.notice(f"{path} takes bytes, so round deeper images to 8 bits for it")
    if not raw and (coarse := [name for each in inputs for name in each.beyond_float32]):
        remark = f"its input is float64, since float32 is too coarse for {listed(coarse)}"
        return replace(export, remarks=(remark, *export.remarks))
    return export


def _tried_out(predictor: Predictor, path: Path, file: bytes, raw: bool) -> _Export:
    from will.export.round_trip import try_out

    write = partial(write_atomically, path, file)
    if not find_spec("onnxruntime"):
        notices = predictor.config.notices
        notices.notice(f"{path} was not tried out; for that, run: pip install onnxruntime")
        return _Export(write, facts={"largest_difference": None})
    assert predictor.schema is not None
    remedy = f"export {'without onnx_input = raw, or ' * raw}.safetensors instead"
    try:
        trial = try_out(file, predictor.model, predictor.schema, raw)
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise WillError(
            f"{path} was not written, since ONNX Runtime cannot run it ({error}); "
            f"upgrade onnxruntime, or {remedy}"
        ) from error
    if not trial.agrees:
        raise WillError(
            f"{path} was not written, since its outputs differ from will's by up to "
            f"{trial.difference:.2g}, which is more than rounding explains; {remedy}"
        )
    remark = (
        f"ran it in ONNX Runtime on {trial.samples} made-up samples: "
        f"the largest difference from will is {trial.difference:.2g}"
    )
    return _Export(write, (remark,), {"largest_difference": trial.difference})


def _safetensors(predictor: Predictor, path: Path) -> _Export:
    return _Export(partial(write_checkpoint, path, shareable(predictor.checkpoint())))


def _raw(predictor: Predictor, path: Path) -> _Export:
    if isinstance(predictor.model, Ensemble):
        raise InputError(
            f"{path}: a raw file holds one net, not folds; export .safetensors or .onnx"
        )
    if (schema := predictor.schema) and any(
        each.scaling for ports in (schema.inputs, schema.outputs) for each in ports.values()
    ):
        predictor.config.notices.warn(f"{path} holds only weights, and they expect normalised data")
    tensors = predictor.checkpoint().tensors
    return _Export(partial(write_raw_weights, path, predictor.model.net, tensors))


_FORMATS: dict[str, Callable[[Predictor, Path], _Export]] = {
    ".onnx": _onnx,
    ".safetensors": _safetensors,
    ".bin": _raw,
}
