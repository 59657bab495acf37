"""What the user of an exported graph needs, to encode its inputs and to read its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from will.data.features.scaling import Scaling
from will.data.schema import Input, Schema, Target
from will.export.inputs import GraphInput

Facts = dict[str, Any]


def metadata(inputs: Sequence[GraphInput], outputs: Mapping[str, Target]) -> Facts:
    """The graph's metadata. With several ports, it has `inputs` and `outputs` by their names."""
    facts: Facts = {"onnx_input": "raw" if inputs[0].is_raw else "tensor"}
    steps: Facts = {}
    of_inputs = {each.name: _of_input(each) for each in inputs}
    of_outputs = {name: _of_output(target) for name, target in outputs.items()}
    for key, ports in (("inputs", of_inputs), ("outputs", of_outputs)):
        (own, own_steps), *others = ports.values()
        if others:
            facts[key] = {
                name: found | {"preprocessing": done} for name, (found, done) in ports.items()
            }
        else:
            facts, steps = facts | own, steps | own_steps
    return facts | {"preprocessing": steps}


def _of_input(each: GraphInput) -> tuple[Facts, Facts]:
    own, steps = each.own, {"input_scaling": _scaling(each.own.scaling)}
    facts = {"input_names": own.row.input_names()} if own.row else _of_sample(own)
    if own.row:
        steps["columns"] = Schema({each.port.name: own}).to_json()["columns"]
    elif each.image:
        image, shape = each.image
        steps["image_fit"] = shape._asdict() | asdict(image.fit)
    return _stated(facts), _stated(steps | ({} if own.row else facts))


def _of_sample(own: Input) -> Facts:
    feature: Any = own.image or own.features[0]
    return dict(feature.metadata())


def _of_output(target: Target) -> tuple[Facts, Facts]:
    facts = {
        "classes": target.mask.names if target.mask else target.classes,
        "target_names": target.names,
        "tags": target.tags and target.tags.names,
        "thresholds": target.thresholds,
        "quantiles": target.quantiles,
    }
    return _stated(facts), _stated(facts | {"target_scaling": _scaling(target.scaling)})


def _scaling(scaling: Scaling | None) -> Any:
    return scaling and {"mean": scaling.mean, "deviation": scaling.std}


def _stated(facts: Facts) -> Facts:
    return {key: value for key, value in facts.items() if value}
