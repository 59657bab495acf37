"""A config, the weights that go with it, and the run that made them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from will.base.files import same_path
from will.checkpoints.format import is_safetensors, read_checkpoint
from will.checkpoints.weights import Weights
from will.config.stack import Stack
from will.experiment import lookup
from will.experiment.config import Config
from will.experiment.predictor import Predictor, loads_chosen_layers


@dataclass(frozen=True, eq=False)
class Experiment:
    """All that a Brain or a command holds. Each step gives a new one, or fails and changes none."""

    config: Config
    weights: Weights | None = None
    run: Path | None = None
    """The folder of the run that made `weights`, if this experiment trained them."""
    load_file: Path | None = None
    """The last `load_file` that was obeyed. Only another one replaces the weights."""
    loaded: Predictor | None = None
    """`weights` on the device. It goes when they or the config do."""

    def with_stack(self, stack: Stack) -> Experiment:
        config = self.config.with_stack(stack).like(self.weights.config if self.weights else "")
        return replace(self, config=config, loaded=None)

    def with_model(self, path: Path) -> Experiment:
        """As `-m`. A raw file is read later, as only the net can tell what its numbers are."""
        weights = Weights.of(read_checkpoint(path), path) if is_safetensors(path) else None
        return Experiment(self.config.on_model(path, weights.config if weights else ""), weights)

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
        """After `named_weights`, which one process may read for all."""
        load_file = self.config.load_file or self.load_file
        if named is None:
            return replace(self, load_file=load_file)
        return Experiment(self.config.like(named.config), named, load_file=load_file)

    def ready(self) -> Experiment:
        """With a `predictor` of the weights that it holds or that the config names."""
        if self.loaded:
            return self
        held = self.holding(self.named_weights())
        config, weights = held.config, held.weights
        tunes = weights and config.settings.run.fine_tune and not weights.fit(config.settings.net)
        if weights and (tunes or loads_chosen_layers(config, weights)):
            return replace(held, loaded=Predictor.before_fine_tuning(config, weights))
        return replace(held, loaded=Predictor.of(config, weights))

    @cached_property
    def restored(self) -> Experiment:
        """With a `predictor` of the trained weights that testing, predicting and exporting use."""
        if self.weights and self.own_run and not self.config.changes_since(self.weights.config):
            result = self.ready()
        else:
            config, weights, is_own = lookup.trained_weights(
                self.config, self.weights, self.own_run
            )
            run, load_file = self.run if is_own else None, config.load_file or self.load_file
            result = Experiment(config, weights, run, load_file, Predictor.of(config, weights))
        self.config.notices.notice(f"using the weights in {result.weights_file}")
        return result

    @property
    def predictor(self) -> Predictor:
        assert self.loaded is not None
        return self.loaded

    @property
    def weights_file(self) -> Path:
        assert self.weights is not None
        return self.weights.path
