"""A config, the weights that go with it, and the run that made them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from will.base.files import same_path
from will.checkpoints.format import is_safetensors, read_checkpoint
from will.checkpoints.weights import Weights
from will.config.difference import Difference, in_words
from will.config.stack import Stack
from will.data.preparer import SECTION as PREPARER
from will.errors import Diverged
from will.experiment import lookup
from will.experiment.config import Config
from will.experiment.predictor import Predictor, loads_chosen_layers
from will.experiment.trained import TARGET, has_target, names_data
from will.training.runs import Run, Standing


@dataclass(frozen=True, eq=False)
class Experiment:
    """All that a Brain or a command holds. Each step gives a new one, or fails and changes none."""

    config: Config
    """The user's config. Trained weights run with their own, which is the predictor's."""
    weights: Weights | None = None
    run: Path | None = None
    """The folder of the run that made `weights`, if this experiment trained them."""
    load_file: Path | None = None
    """The last `load_file` that was obeyed. Only another one replaces the weights."""
    loaded: Predictor | None = None
    """The model on its device. It is dropped when `weights` or the config change."""
    failed: bool = False
    """Whether `run` ended in an error."""

    def with_stack(self, stack: Stack) -> Experiment:
        config = self.config.with_stack(stack).like(self.weights.config if self.weights else "")
        return replace(self, config=config, loaded=None)

    def with_model(self, path: Path) -> Experiment:
        """Loads a model, as `-m` does. A raw file is read later, since that needs the net."""
        weights = Weights.of(read_checkpoint(path), path) if is_safetensors(path) else None
        return Experiment(self.config.on_model(path, weights.config if weights else ""), weights)

    def after(self, error: BaseException, before: Experiment) -> Experiment:
        """The experiment that is left after training has raised. Diverged weights are dropped."""
        if self is before:
            return self
        if isinstance(error, Diverged):
            return replace(before, loaded=None)
        return replace(self, failed=True)

    @property
    def own_run(self) -> Path | None:
        """`run`, unless another `load_file` is about to replace its weights."""
        return self.run if self.config.load_file in (None, self.load_file) else None

    def named_weights(self) -> Weights | None:
        """Reads the weights that the config names, unless they were read before."""
        config, options = self.config, self.config.outline.run
        path = config.load_file
        if path is None or path == self.load_file:
            unread = config.stack.model if self.weights is None else None
            return config.read_weights(unread) if unread else None
        if options.train_epoches and same_path(path, options.save_file) and not path.exists():
            start = "the weights that it has" if self.weights else "new weights"
            config.notices.notice(f"{path} does not exist yet, so this run starts from {start}")
            return None
        return config.read_weights(path)

    def holding(self, named: Weights | None) -> Experiment:
        """This experiment with the result of `named_weights`, which one rank reads for all."""
        load_file = self.config.load_file or self.load_file
        if named is None:
            can_train = self.loaded and self.loaded.config is self.config
            return replace(self, load_file=load_file, loaded=self.loaded if can_train else None)
        return Experiment(self.config.like(named.config), named, load_file=load_file)

    def ready(self) -> Experiment:
        """This experiment with a `predictor`, of its own weights or those that the config names."""
        if self.loaded:
            return self
        held = self.holding(self.named_weights())
        config, weights = held.config, held.weights
        if weights and (_awaits_tuning(config, weights) or loads_chosen_layers(config, weights)):
            return replace(held, loaded=Predictor.before_fine_tuning(config, weights))
        predictor = Predictor.of(config, weights)
        if weights and not config.outline.run.fine_tune:
            _warn_of(filter(config.is_of_layers, _changes(config, weights)), config, weights)
        return replace(held, loaded=predictor)

    @cached_property
    def restored(self) -> Experiment:
        """This experiment with a `predictor` of the trained weights, to test, predict or export."""
        config, own = self.config, self.own_run
        run = Run.glance(own) if own else None
        if self.failed or (run and run.standing == Standing.DIVERGED):
            own = None
        if self.weights and own and not config.changes_since(self.weights.config):
            result = self.ready()
        else:
            result = self._with_trained_weights(own)
        config.notices.notice(f"using the weights in {result.weights_file}")
        return result

    def _with_trained_weights(self, own: Path | None) -> Experiment:
        held = self.weights if own == self.own_run else None
        weights, chosen = lookup.trained_weights(self.config, held, own)
        config = self.config.like(weights.config)
        changes = _changes(config, weights)
        if not chosen and _awaits_tuning(config, weights):
            weights.for_all_of(config.settings.net, config.notices)  # they are not its result yet
        own_data = bool(chosen and chosen.keeps_its_data(config, weights))
        predictor = Predictor.of(config, weights, own_data)
        of_the_model = (c for c in changes if config.is_of_layers(c) or c.section == PREPARER)
        _warn_of(changes if chosen else of_the_model, config, weights)
        run = self.run if chosen and chosen.is_own else None
        return Experiment(config, weights, run, config.load_file or self.load_file, predictor)

    @property
    def predictor(self) -> Predictor:
        assert self.loaded is not None
        return self.loaded

    @property
    def weights_file(self) -> Path:
        assert self.weights is not None
        return self.weights.path


def _awaits_tuning(config: Config, weights: Weights) -> bool:
    """Whether the config is about to fit the weights to another net or target."""
    if not config.outline.run.fine_tune:
        return False
    return not (weights.fit(config.settings.net) and has_target(config, weights))


def _changes(config: Config, weights: Weights) -> list[Difference]:
    """How the weights' training differed. A recipe that names no data leaves that to the run."""
    changes = lookup.training_changes(config, weights.config) if weights.config else []
    of_the_run = set() if names_data(config) else lookup.TRAINING_DATA - config.given
    return [each for each in changes if each.name not in {*of_the_run, TARGET}]


def _warn_of(changes: Iterable[Difference], config: Config, weights: Weights) -> None:
    if words := in_words(changes):
        config.notices.warn(
            f"{weights.path} was trained differently, and is used as it was trained: {words}"
        )
