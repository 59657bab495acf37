"""Trains an experiment, which gives a new one."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from will.base.arrays import Array
from will.base.files import patiently, write_atomically
from will.checkpoints.format import Checkpoint
from will.checkpoints.weights import Weights
from will.data.dataset import Data
from will.data.given import NOTHING, Handed
from will.data.schema import Schema
from will.errors import Diverged, InputError, Interrupted, WillError, lack_of_memory
from will.experiment import epochs
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.experiment.open_run import OpenRun, open_run
from will.experiment.predictor import Predictor, require_training_data
from will.experiment.side_runs import SideRuns
from will.experiment.start import Loader, Start, new_start
from will.reports.ending import ending
from will.reports.progress import Progress
from will.reports.run_files import run_listeners
from will.reports.scores import detailed, spread, summary
from will.runtime.score import Score
from will.training.backbone import secure_backbones
from will.training.checkpointer import Checkpointer
from will.training.divergence import REMEDIES
from will.training.evaluator import Evaluator
from will.training.events import Event, Listener, TrainingDone
from will.training.leader import on_leader
from will.training.runs import CONFIG, LAST, REFIT, Run
from will.training.signals import Stop
from will.training.state import RunState


@dataclass(frozen=True)
class Outcome:
    experiment: Experiment
    done: TrainingDone
    data: Data
    """The data of the run's own epochs, before any refit."""
    remarks: Sequence[str] = ()

    def lines(self) -> list[str]:
        done = self.done
        if self.experiment.config.settings.run.test_max:
            lines = [detailed(name.replace("_", " "), score) for name, score in done.scores.items()]
        else:
            lines = summary(done.scores, done.metric)
        lines += [spread(done.folds, done.metric)] if done.folds else []
        return [*lines, *self.remarks, *([f"saved {done.checkpoint}"] if done.run_dir else [])]


@dataclass(frozen=True)
class Fitting:
    """One training run. Every process makes one; the leader alone writes the run's files."""

    experiment: Experiment
    listeners: Sequence[Listener] = ()
    hold: Callable[[Experiment], None] = lambda _: None
    """Gets each experiment that takes the place of the first: one whose model is being trained,
    for callbacks to use, and then one with the weights that are left, however training ends."""
    stop: Stop = field(default_factory=Stop)
    is_kept: Callable[[TrainingDone], bool] | None = None
    """A search's test of the result. The log and the report are written only if it passes."""
    handed: Handed = NOTHING

    def run(self, load: Loader | None = None, resuming: bool = False) -> Outcome:
        config, options = self.experiment.config, self.experiment.config.settings.run
        config.world.require_same("config", config.settings.text)
        if not options.train_epoches:
            if resuming:
                raise InputError(
                    f"{options.where('train_epoches')}train_epoches = 0 leaves nothing to "
                    "resume; set more epochs, or evaluate the run with --test"
                )
            return self._only_evaluate(load)
        load = load or partial(config.sources.load, handed=self.handed)
        with open_run(self.experiment, load, resuming) as run:
            try:
                with self._emitter(run) as emit:
                    return self._train(run, emit)
            except MemoryError as error:
                raise WillError(lack_of_memory(error)) from error

    def _only_evaluate(self, load: Loader | None) -> Outcome:
        config, options = self.experiment.config, self.experiment.config.settings.run

        def needed(schema: Schema | None) -> Data:
            training = schema is None or options.test_train or self.handed != NOTHING
            return config.sources.load(schema, training, handed=self.handed)

        start = new_start(self.experiment, load or needed)
        if (weights := start.source) is None:
            config.notices.notice(
                "train_epoches = 0 and no weights are loaded: the net is untrained"
            )
        scores = Evaluator(start.model, start.data, options, config.world).at_the_end({})
        if not scores:
            raise InputError(
                "train_epoches = 0 only evaluates, and there is nothing to evaluate; "
                "set test_data_file, or test_train = 1"
            )
        if weights and start.fine_tuned:
            result = self._settle(config, start, self._weights(config, start, weights.path), None)
        else:
            weights = weights and replace(weights, schema=start.data.schema)
            result = self._settle(config, start, weights, self.experiment.own_run)
        return Outcome(
            result, TrainingDone([], scores, None, weights.path if weights else None), start.data
        )

    def _train(self, run: OpenRun, emit: Listener) -> Outcome:
        config, folder, state, start = self.experiment.config, run.folder, run.state, run.start
        was_finished = Run(folder, "", state).complete
        path, text = folder / LAST, config.settings.text
        on_leader(config.world, lambda: _begin_files(folder, text, state))
        blank = Checkpoint({}, text, start.data.schema)
        keeper = Checkpointer(folder, blank, start.model.parameters, run.options, config.world)
        # Until training ends, the model alone has the tensors.
        self._settle(config, start, self._weights(config, start, path, {}), folder)
        remarks: list[str] = []
        tensors = None
        try:
            with self.stop.on_signals(config.notices):
                scores = epochs.train(config, run, keeper, self.stop, emit)
                self._require_no_signal(run)
                on_leader(config.world, lambda: _require_sane_loss(folder))
                scores = epochs.take_result(run, keeper, scores)
                start = replace(start, data=start.data.with_schema(run.evaluator.schema))
                scores = run.evaluator.at_the_end(scores)
                how = state.stopped_early, state.metric, state.result_epoch
                by_part = run.evaluator.by_part(state.leaves_best)
                done = TrainingDone(state.history, scores, folder, path, *how, *by_part)
                is_kept, refit = not self.is_kept or self.is_kept(done), None
                if state.finished and is_kept:
                    refit = self._after_epochs(run, keeper, scores, remarks)
                    self._require_no_signal(run)
            config, start = refit or (config, start)
            tensors = keeper.backbone.stored(start.model.parameters)
            result = Checkpoint(tensors, config.settings.text, start.data.schema)
            path = keeper.keep_result(result, state, bool(refit), is_kept)
        except BaseException:
            start = replace(start, data=start.data.with_schema(run.evaluator.schema))
            raise
        finally:
            tensors = tensors or keeper.backbone.stored(start.model.parameters)
            weights = self._weights(config, start, path, tensors)
            experiment = self._settle(config, start, weights, folder)
        emit(done := replace(done, checkpoint=path))
        end = ending(state, folder, was_finished, run.evaluator.waits_for_loss)
        return Outcome(experiment, done, run.start.data, [*end, *remarks])

    def _after_epochs(
        self, run: OpenRun, keeper: Checkpointer, scores: dict[str, Score], remarks: list[str]
    ) -> tuple[Config, Start] | None:
        """Makes the side runs, and adds to `scores` and `remarks`. Returns the refit, if any."""
        config, data, model = self.experiment.config, run.start.data, run.start.model
        side = SideRuns(config, run, self.handed, self.stop)
        if not self.is_kept and (score := side.score_of_new_ids()):
            scores["new_ids"] = score
            remarks.append(
                f"validation is on known values of {data.repeated_id}, and new ids on others; "
                f"to train for those, set split_by_group = {data.repeated_id}"
            )
        if not run.state.refits:
            return None
        config.notices.notice("refitting, to learn the held-out samples too")
        before, refit = (
            model.parameters.stored(model.parameters.slots.keys() - keeper.left_out),
            None,
        )
        try:
            refit = side.refit()
        finally:
            if refit is None:
                model.parameters.load(before)
        if refit is None:
            return None
        start = refit[1]
        others = replace(start.data, validation=None)
        options = copy.copy(run.options)
        options.train_epoches = 0  # so that the thresholds stay
        scores |= Evaluator(start.model, others, options, config.world).at_the_end({})
        count = len(require_training_data(others))
        remarks.append(f"the validation scores are from before the refit on all {count:,} samples")
        return config.like(refit[0].settings.text), start

    def _require_no_signal(self, run: OpenRun) -> None:
        if self.experiment.config.world.anyone(self.stop.by_signal):
            path = run.folder / LAST
            raise Interrupted(
                f"interrupted after {run.state.position}, and saved in {path}; "
                "to continue, repeat the command with --resume (in Python, resume=True)",
                {"epochs": run.state.history, "run_dir": run.folder, "checkpoint": path},
            )

    def _weights(
        self, config: Config, start: Start, path: Path, tensors: dict[str, Array] | None = None
    ) -> Weights:
        """The run's weights: by default, the tensors that the model has now."""
        source = start.source
        return Weights(
            path,
            start.model.parameters.stored() if tensors is None else tensors,
            config.settings.text,
            start.data.schema,
            start.frozen,
            base=(source.base or source.path) if source else None,
            fine_tuned=start.fine_tuned,
        )

    def _settle(
        self, config: Config, start: Start, weights: Weights | None, run: Path | None
    ) -> Experiment:
        predictor = Predictor(config, start.model, start.data.schema, start.data)
        load_file = config.load_file or self.experiment.load_file
        self.hold(result := Experiment(config, weights, run, load_file, predictor))
        return result

    @contextmanager
    def _emitter(self, run: OpenRun) -> Iterator[Listener]:
        config, start = self.experiment.config, run.start
        with ExitStack() as cleanup:
            everyone: list[Listener] = []
            at_the_end: list[Listener] = []
            if not config.notices.quiet:
                options = config.settings.run
                starts = [stage.start + 1 for stage in run.stages[1:]]
                progress = Progress(options.out_interval, bool(options.early_stop), starts)
                everyone.append(cleanup.enter_context(closing(progress)))
            if config.world.leads:
                settings = replace(config.settings, net=start.model.net)
                files = run_listeners(
                    run.folder, settings, start.model, start.data, config.notices, run.head.data
                )
                writers = at_the_end if self.is_kept else everyone
                writers += [cleanup.enter_context(closing(each)) for each in files]
            everyone += self.listeners

            def emit(event: Event) -> None:
                ends = self.is_kept and isinstance(event, TrainingDone) and self.is_kept(event)
                for listener in everyone + at_the_end if ends else everyone:
                    listener(event)

            yield emit


def _require_sane_loss(folder: Path) -> None:
    if (run := Run.glance(folder)) and run.blew_up():
        raise Diverged(
            f"training has diverged: its loss is far above an untrained net's\n{REMEDIES}"
        )


def _begin_files(folder: Path, config: str, state: RunState) -> None:
    write_atomically(folder / CONFIG, config.encode(errors="replace"))
    secure_backbones(folder)
    if not (state.finished and state.refits):
        patiently(lambda: (folder / REFIT).unlink(missing_ok=True))  # it is outdated
