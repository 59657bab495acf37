"""What a run starts from: its data, and a model with its first weights."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from will.base.arrays import Array
from will.checkpoints.format import Checkpoint
from will.checkpoints.weights import Weights, head
from will.config.difference import in_words
from will.data.dataset import Data
from will.data.schema import Schema
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.experiment.lookup import TRAINING_DATA
from will.experiment.predictor import build_model, loads_chosen_layers
from will.runtime.ensemble import members_of
from will.runtime.model import Model
from will.training.leader import on_leader
from will.training.runs import LAST, Run

Loader = Callable[[Schema | None], Data]
"""Gives the data, read as the schema says; without one, it fits one."""

_THAW = "; to fine-tune pretrained layers, set their need_train = 1 instead"
_TASK = TRAINING_DATA | {"fine_tune", "freeze_loaded"}


@dataclass(frozen=True)
class Start:
    data: Data
    model: Model
    source: Weights | None = None
    """Where the model's weights come from, unless all are new."""
    frozen: tuple[str, ...] = ()
    fine_tuned: bool = False


def new_start(experiment: Experiment, load: Loader) -> Start:
    """Starts from the weights that the config names, else from those held, else from new ones."""
    config, options = experiment.config, experiment.config.settings.run
    experiment = experiment.holding(on_leader(config.world, experiment.named_weights))
    weights = experiment.weights
    if weights is None:
        if options.fine_tune and not options.load_net:
            raise InputError(
                f"{options.where('fine_tune')}fine_tune = 1 has no weights to start from; "
                "name them with -m, or with load_net = 1 and load_file"
                + (
                    _THAW
                    if any(each.pretrained for each in config.settings.net.layers.values())
                    else ""
                )
            )
        model = _reusable(experiment, ()) or _model(config, {})
        return Start(load(None), model)
    if not options.fine_tune and not loads_chosen_layers(config, weights):
        return _as_they_are(experiment, weights, load)
    if _are_tuned_for(experiment, weights):
        with suppress(InputError):  # arrays with other classes are another task
            return _as_they_are(experiment, weights, load)
    return _fine_tuned(experiment, weights, load)


def resumed_start(experiment: Experiment, run: Run, last: Checkpoint, load: Loader) -> Start:
    config, options = experiment.config, experiment.config.settings.run
    thawed = "freeze_loaded" in options.origins and not options.freeze_loaded
    frozen = () if thawed else tuple(run.state.frozen)
    weights = Weights.of(last, run.folder / LAST)
    remedy = "resume it with the net that it had, or leave out --resume"
    tensors = weights.for_all_of(config.settings.net, config.notices, remedy)
    model = _model(config, tensors, frozen)
    fine_tuned = options.fine_tune or not options.load_all_layers
    return Start(load(weights.schema), model, weights, frozen, fine_tuned)


def _as_they_are(experiment: Experiment, weights: Weights, load: Loader) -> Start:
    config = experiment.config
    frozen = weights.frozen if config.settings.run.freeze_loaded else ()
    model = _reusable(experiment, frozen) or _model(config, _all_tensors(config, weights), frozen)
    return Start(load(weights.schema), model, weights, frozen, weights.fine_tuned)


def _all_tensors(config: Config, weights: Weights) -> dict[str, Array]:
    """Every tensor of the config's net. A layer that has changed in other ways gets a warning."""
    net = config.settings.net
    tensors = weights.for_all_of(net, config.notices)
    changes = config.changes_since(weights.config) if weights.config else []
    if words := in_words(change for change in changes if config.is_of_layers(change)):
        config.notices.warn(f"the layers have changed since {weights.path} was saved: {words}")
    return tensors


def _are_tuned_for(experiment: Experiment, weights: Weights) -> bool:
    config = experiment.config
    if not (weights.fine_tuned and weights.fit(config.settings.net)):
        return False
    return not any(change.name in _TASK for change in config.changes_since(weights.config))


def _fine_tuned(experiment: Experiment, weights: Weights, load: Loader) -> Start:
    config = experiment.config
    net, options = config.settings.net, config.settings.run
    data = load(weights.schema_to_fine_tune(net))
    kept = weights.to_fine_tune(net, data.schema, config.notices, not options.fine_tune)
    frozen = tuple(node.name for node in kept if options.freeze_loaded and node not in head(net))
    model = _model(config, weights.tensors_of(kept), frozen)
    return Start(data, model, weights, frozen, fine_tuned=True)


def _model(config: Config, tensors: Mapping[str, Array], frozen: Collection[str] = ()) -> Model:
    return build_model(config, tensors, frozen, max(config.settings.data.folds, 1))


def _reusable(experiment: Experiment, frozen: Collection[str]) -> Model | None:
    """The loaded model, if it can be trained as it is. That saves compiling its kernels again."""
    settings, model = experiment.config.settings, experiment.loaded and experiment.loaded.model
    if not model or len(members_of(model)) != max(settings.data.folds, 1):
        return None
    wanted = [node.frozen or node.name in frozen for node in settings.net.nodes]
    return model if [node.frozen for node in model.net.nodes] == wanted else None
