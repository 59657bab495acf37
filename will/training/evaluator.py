"""Which data is evaluated when, and which of it decides the best epoch."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from will.base.log import Notices
from will.data.dataset import Data, Dataset
from will.data.splitting.sides import parts_of
from will.errors import InputError
from will.parallel.world import World
from will.runtime.decisions import class_names, is_multi_label
from will.runtime.evaluation import best_thresholds, evaluate
from will.runtime.model import Model
from will.runtime.score import Score
from will.training.crossfit import MOST_OUTPUTS, Crossfit, PartScore, Verdict
from will.training.leader import on_leader
from will.training.metric import AUTO, metric_for, require_contrast, require_metric
from will.training.options import RunOptions


class Evaluator:
    """Only the leading process evaluates, and so only its verdicts are kept."""

    def __init__(self, model: Model, data: Data, options: RunOptions, world: World) -> None:
        if (validation := data.validation) and validation.parts is None:
            parts = parts_of(np.arange(len(validation)), 0)
            data = replace(data, validation=replace(validation, parts=parts))
        self._model, self._data, self._options, self._world = model, data, options, world
        wanted = {
            "train": data.train if options.test_train else None,
            "validation": data.validation,
            "test": data.test if options.test_test else None,
            "extra_test": data.extra_test,
        }
        self.sets: dict[str, Dataset] = {name: each for name, each in wanted.items() if each}
        self.best_by = "validation" if data.validation else "train"
        self.metric = metric_for(options.metric, data.validation) if data.validation else "loss"
        self.waits_for_loss = options.metric == AUTO and self.metric != "loss"
        """Whether epochs before the lowest loss are out: they may rank well, but are too unsure."""
        self.schema = data.schema
        """The schema, with the thresholds and calibrations that were last chosen."""
        if options.train_epoches and not self._tunes_thresholds:
            self.schema = self.schema.with_thresholds(None)
        self.crossfit: Crossfit | None = None
        values = sum(node.shape.size for node in model.net.results)
        values = MOST_OUTPUTS + 1 if data.schema.output.mask else values  # they have any size
        if data.validation and len(data.validation) * values <= MOST_OUTPUTS:
            self.crossfit = Crossfit(model.net, data.validation, self.metric, self.waits_for_loss)
        self.best: Verdict | None = None
        self._latest: Verdict | None = None

    def require_data_to_choose_by(self, notices: Notices) -> None:
        options, net, validation = self._options, self._model.net, self._data.validation
        if options.test_train and self.schema.series:
            where = options.where("test_train")
            raise InputError(f"{where}a forecast is scored by a backtest; remove test_train")
        metric, where = options.metric, options.where("metric")
        for dataset in filter(None, (self._data.train, validation)):
            require_metric(metric, where, net, dataset)
        if validation:
            require_contrast(metric, where, net, "validation", validation)
        elif metric not in ("loss", AUTO):
            notices.warn(
                f"{where}metric = {metric} has no validation data, so the best epoch goes by the "
                f"training loss{' and no threshold is chosen' * self._has_thresholds}; "
                "set validation_split or validation_data_file"
            )

    def after_epoch(self, epoch: int) -> dict[str, Score]:
        options = self._options
        is_last = epoch == options.train_epoches
        if is_last or (options.test_epoch and epoch % options.test_epoch == 0):
            names = [name for name in self.sets if name != "extra_test"]
        else:
            names = ["validation"] if options.chooses_epoch or self._tunes_thresholds else []
        if self._tunes_thresholds:
            self.schema = self.schema.with_thresholds(None)
            validation = replace(self.sets["validation"], schema=self.schema)
            chosen = on_leader(self._world, lambda: best_thresholds(self._model, validation))
            self.schema = self.schema.with_thresholds(chosen)
        self._latest = None
        scores = self._evaluate(names, second_pass=is_last or self.metric == "auc")
        if self.crossfit and self._latest:
            self.best = self.crossfit.better(self.best, self._latest)
        return scores

    def of_best_epoch(self) -> dict[str, Score]:
        """The cross-fitted validation score of the best epoch. Empty if it is not known."""

        def scores() -> dict[str, Score]:
            if not (self.crossfit and self.best):
                return {}
            return {"validation": self.crossfit.score(self.best, self.schema)}

        return on_leader(self._world, scores)

    def at_the_end(self, known: dict[str, Score]) -> dict[str, Score]:
        """Every set's score, given those already known for the present weights."""
        scores = known | self._evaluate(name for name in self.sets if name not in known)
        return {name: scores[name] for name in self.sets}

    def by_part(self, of_best: bool) -> tuple[list[Score], list[PartScore]]:
        """Each fold's score if validation is out of fold, and each part's for a search."""

        def scores() -> tuple[list[Score], list[PartScore]]:
            whole, verdict = self._data.validation, (of_best and self.best) or self._latest
            folds = () if whole is None or whole.folds is None else np.unique(whole.folds)
            if not (self.crossfit and verdict):
                return [self._of_fold(fold) for fold in folds], []
            parts = self.crossfit.by_part(verdict, self.schema)
            return parts if len(folds) else [], [
                PartScore(merit, loss, part.metrics[self.metric], part.samples)
                for (merit, loss, _), part in zip(verdict.standings.tolist(), parts, strict=True)
            ]

        return on_leader(self._world, scores)

    @property
    def _tunes_thresholds(self) -> bool:
        return self._has_thresholds and self.best_by == "validation"

    @property
    def _has_thresholds(self) -> bool:
        """Whether the task is a yes or no for F1, and not a choice among several classes."""
        train = self._data.train
        if self._options.metric != "f1" or train is None:
            return False
        if train.labels is None:
            return is_multi_label(self._model.net, train)
        return len(class_names(self._model.net, train.schema.output)) == 2

    def _of_fold(self, fold: int) -> Score:
        whole = replace(self.sets["validation"], schema=self.schema)
        return evaluate(self._model, whole.subset(np.flatnonzero(whole.folds == fold)))

    def _evaluate(self, names: Iterable[str], second_pass: bool = True) -> dict[str, Score]:
        def score(name: str) -> Score:
            dataset = replace(self.sets[name], schema=self.schema)
            if name != "validation" or not self.crossfit:
                return evaluate(self._model, dataset, second_pass)
            self._latest = self.crossfit.judge(self._model, dataset)
            return self.crossfit.score(self._latest, self.schema)

        scores, names = {}, [name for name in names if name in self.sets]
        for name in sorted(names, key=lambda name: name != "validation"):
            scores[name] = found = on_leader(self._world, partial(score, name))
            outputs = found.outputs or dict.fromkeys(self._model.net.outputs, found)
            chosen = {output: each.chosen for output, each in outputs.items() if each.chosen}
            self.schema = self.schema.with_calibrations(chosen) if chosen else self.schema
        return {name: scores[name] for name in names}
