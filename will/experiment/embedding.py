"""The part of a net up to layer_backbone, as a model of its own."""

from dataclasses import dataclass, replace
from pathlib import Path

from will.checkpoints.pretrained import FirstTensors, is_all_pretrained
from will.costs.base import SquaredError
from will.data.dataset import Dataset
from will.data.inference.samples import blank_input
from will.data.ports import Ports
from will.data.schema import Schema, Target
from will.data.sources import Sources
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.experiment.predictor import Predictor
from will.experiment.tasks import Task
from will.layers.direct import Direct
from will.net import LAST, Links, Net, NetLayer
from will.reports.masks import MaskFolder
from will.reports.predictions import Predictions, Rows
from will.runtime.ensemble import members_of
from will.runtime.model import Model

BACKBONE = "layer_backbone"


@dataclass(frozen=True)
class Embedding(Task):
    weights_file: Path | None
    """The trained weights' file; None if the backbone is used as it was pretrained."""

    def rows(self, dataset: Dataset, among_others: bool, folder: MaskFolder | None) -> Rows:
        model, options = self.predictor.model, self.predictor.config.settings.data
        return Predictions(model, Schema(), dataset, among_others, options, predicts=False)


def embedder(experiment: Experiment) -> Embedding:
    """Uses the trained weights. Without any, a pretrained backbone needs no training."""
    config, tensors, schema, file = experiment.config, {}, Schema(), None
    if not experiment.weights:
        config = config.with_open_columns()
    if experiment.weights or not is_all_pretrained(_up_to_backbone(config)):
        trained, file = experiment.restored.predictor, experiment.restored.weights_file
        config, schema = trained.config, trained.schema or schema
        tensors = members_of(trained.model)[0].parameters.stored()
    net, context = _up_to_backbone(config), config.sources.context
    ports = Ports.of(net)
    if not schema.inputs:  # the data that is given has the columns
        port = ports.input
        named = () if port.name in config.auto.waiting else port.columns
        feature = port.feature or context.ports.inputs[port.name].feature
        ports = replace(ports, inputs={port.name: replace(port, columns=named, feature=feature)})
    inputs = {k: schema.inputs.get(k) or blank_input(v, context) for k, v in ports.inputs.items()}
    schema = replace(schema, inputs=inputs, outputs={LAST: Target()})
    first = FirstTensors(net, config.notices, tensors)
    model = Model(net, config.backend, config.settings.run.batch, 0, first, config.notices)
    sources = Sources(replace(context, ports=ports))
    return Embedding(Predictor(config, model, schema, own_sources=sources), file)


def _up_to_backbone(config: Config) -> Net:
    net = config.settings.net
    last = net.links.groups[BACKBONE].last if BACKBONE in net.links.groups else BACKBONE
    if last not in net.layers:
        raise InputError(
            f"--embed gives the output of {BACKBONE}, and the net has no such layer; use "
            "-c text.ini, photos.ini or audio.ini"
        )
    needed = {last}
    for layer in reversed(net.layers.values()):
        needed |= {each.name for each in layer.inputs if layer.name in needed}
    output = NetLayer(LAST, Direct(), [], [net.layers[last]], cost=SquaredError())
    output.link({})
    own = (each for each in net.layers.values() if each.name in needed)
    layers = [*(replace(each, readers=[]) for each in own), output]
    names = [each.name for each in layers]
    links = Links(names, {}, {}, firsts=[name for name in net.inputs if name in needed])
    return Net(layers, links).with_frozen({node.name for node in net.nodes})
