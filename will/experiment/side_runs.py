"""Training that follows a run and has no folder: the refit, and the test on new ids."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from will.base.log import Notices
from will.checkpoints.pretrained import FirstTensors
from will.data.calibration import Past
from will.data.given import Handed
from will.experiment import epochs
from will.experiment.config import Config
from will.experiment.open_run import OpenRun, prepared
from will.experiment.predictor import build_model
from will.experiment.start import Start
from will.runtime.model import Model
from will.runtime.score import Score
from will.training.checkpointer import InMemory
from will.training.signals import Stop
from will.training.stages import TrainingStage

_MOST_ROWS_IN_FOLDS = 5000  # of more, a fifth gives a score that is sure enough


@dataclass(frozen=True)
class SideRuns:
    """Every process calls the methods. They give None if they were stopped."""

    config: Config
    run: OpenRun
    handed: Handed
    stop: Stop

    def refit(self) -> tuple[Config, Start] | None:
        """A model that has learnt the held-out samples too, with its config.

        It starts anew, since twice the epochs may overfit, and the scores would not show it. A
        table in time order gets a new schema too, as its latest rows change that. Weights that the
        run started from cannot be made anew, so those go through the schedule again, and so does a
        forecast, whose steps see few of its windows twice.
        """
        main, state = self.run, self.run.state
        config = self._varied(holds_out=False)
        is_anew = self._began_blank and not config.outline.data.horizon
        if is_anew and main.start.data.is_time_series:
            config, start = self._new_start(config)
            run = self._opened(config, start)
        else:
            data = config.sources.load(main.start.data.schema, handed=self.handed)
            main.start.model.forget_plans()
            config, start = self.config, replace(main.start, data=data)
            length = state.epochs if data.validation else state.result_epoch
            run = self._opened(config, start, [TrainingStage(0, length, main.stages[0].waiting)])
            if is_anew:
                self._restart(run.head.model)
        if not start.data.validation:
            run.state.epochs = state.result_epoch
        if self._trained(config, run) is None:
            return None
        schema, scored = run.evaluator.schema, main.evaluator.schema
        schema = schema.with_thresholds(schema.output.thresholds or scored.output.thresholds)
        calibrations = {k: v.calibration for k, v in scored.outputs.items()}
        rank, fed = schema.rank_of(main.start.data.time_column), run.head.data.validation
        if rank and fed and rank[0] not in fed.of_features:
            for name in (k for k, v in schema.outputs.items() if v.quantiles):
                past = Past(schema.outputs[name].calibration, *rank)  # fitted out of fold
                calibrations[name] = replace(calibrations[name], past=past)
        schema = schema.with_calibrations(calibrations)
        return config, replace(start, data=start.data.with_schema(schema))

    def score_of_new_ids(self) -> Score | None:
        """That of the same config, validated on ids that it has not learnt."""
        data = self.run.start.data
        if not (data.train and data.repeated_id and self._began_blank):
            return None
        self.config.notices.notice(f"training again, to score new values of {data.repeated_id}")
        fewer = (
            {"folds": 1, "validation_split": 0.2} if len(data.train) > _MOST_ROWS_IN_FOLDS else {}
        )
        config, start = self._new_start(self._varied(groups_by_id=True, **fewer))
        scores = self._trained(config, run := self._opened(config, start))
        return None if scores is None else run.evaluator.at_the_end(scores)["validation"]

    @property
    def _began_blank(self) -> bool:
        return not (self.run.state.started_from or self.config.stack.model)

    def _restart(self, head: Model) -> None:
        net, slots = self.config.settings.net, head.parameters.slots
        others = dict.fromkeys(self.run.start.model.parameters.slots.keys() - slots, np.empty(0))
        with head.backend.running():
            first = FirstTensors(net, Notices(quiet=True), others)
            head.parameters.initialise(self.config.settings.run.seed, first)

    def _varied(self, **values: Any) -> Config:
        own, silent = self.config, Notices(lambda _: None, quiet=True)
        survey = own.survey and replace(own.survey, read=[])
        return Config(own.stack, own.registry, silent, own.world, False, survey, values)

    def _new_start(self, config: Config) -> tuple[Config, Start]:
        if config.auto:
            config = replace(config, given_survey=config.survey_data(None, self.handed))
        model = build_model(config, {}, folds=max(config.settings.data.folds, 1))
        return config, Start(config.sources.load(handed=self.handed), model)

    def _opened(
        self, config: Config, start: Start, stages: list[TrainingStage] | None = None
    ) -> OpenRun:
        options = copy.copy(config.settings.run)
        options.test_epoch, options.test_train = 0, False
        if not start.data.validation:
            options.early_stop, options.result, options.metric = 0, "last", "loss"
        data = replace(start.data, test=None, extra_test=None)
        return prepared(config, replace(start, data=data), options, stages)

    def _trained(self, config: Config, run: OpenRun) -> dict[str, Score] | None:
        keeper = InMemory()
        scores = epochs.train(config, run, keeper, self.stop, lambda _: None)
        return epochs.take_result(run, keeper, scores) if run.state.finished else None
