"""An experiment without its device, its data and its open files: what a copy needs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from will.base.log import Notices
from will.builder.builtins import built_in_registry
from will.builder.neighbours import PREFIX
from will.checkpoints.weights import Weights
from will.config.stack import Stack
from will.data.sources import Survey
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.parallel.world import World


@dataclass(frozen=True)
class Snapshot:
    stack: Stack
    strict: bool
    quiet: bool
    survey: Survey | None
    weights: Weights | None
    run: Path | None
    load_file: Path | None
    registered: tuple[type, ...]
    """The user's classes, but for those of plugin files, which no other process can import."""
    failed: bool = False

    @classmethod
    def of(cls, experiment: Experiment) -> Snapshot:
        config, weights, loaded = experiment.config, experiment.weights, experiment.loaded
        if weights and not weights.tensors and loaded:  # in training, only the model has them
            weights = replace(weights, tensors=loaded.model.parameters.stored())
        survey = config.survey if loaded and loaded.config is config else config.given_survey
        classes = config.registry.users_classes()
        return cls(
            config.stack,
            config.strict,
            config.notices.quiet,
            survey and Survey(survey.sizes),
            weights,
            experiment.run,
            experiment.load_file,
            tuple(each for each in classes if not each.__module__.startswith(PREFIX)),
            experiment.failed,
        )

    def experiment(self, original: Config | None = None) -> Experiment:
        """The experiment again. Its model is built on first use, on this process's device.

        A copy within one process takes the plugins of the `original`, and does not run them again.
        """
        registry = original.registry.copy() if original else built_in_registry()
        for each in () if original else self.registered:
            registry.add(each)
        notices = Notices(original.notices.write, self.quiet) if original else None
        config = Config(
            self.stack,
            registry,
            notices or Notices(quiet=self.quiet),
            original.world if original else World(),
            self.strict,
            self.survey,
        )
        return Experiment(config, self.weights, self.run, self.load_file, failed=self.failed)
