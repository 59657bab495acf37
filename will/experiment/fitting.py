"""One training run, from its data and first weights to its result."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from will.base.files import write_atomically
from will.checkpoints.format import Checkpoint, read_checkpoint
from will.checkpoints.matching import Weights
from will.data.dataset import Data, Preprocessing
from will.data.feed import Feed
from will.errors import InputError, Interrupted, WillError, lack_of_memory
from will.experiment.workspace import Workspace
from will.parallel.devices import samples_held
from will.parallel.replica_group import make_learner
from will.reports.progress import Progress
from will.reports.run_files import run_listeners
from will.reports.scores import brief, detailed
from will.runtime.memory_estimate import require_memory
from will.runtime.optimiser import Optimiser
from will.training import resume
from will.training.checkpointer import Checkpointer, require_outputs
from will.training.evaluator import Evaluator
from will.training.events import Event, Listener, TrainingDone
from will.training.leader import on_leader
from will.training.loop import Trainer
from will.training.runs import BEST, CONFIG, LAST, Run, claimed
from will.training.signals import Stop
from will.training.state import RunState

Loader = Callable[[Preprocessing | None], Data]
"""Gives the data, read as the preprocessing says; without one, it fits one."""


class Fitting:
    """Every process makes one and runs it; the leader alone reads and writes the run's files."""

    def __init__(self, space: Workspace, listeners: Iterable[Listener] = ()) -> None:
        self.stop = Stop()
        self._remark = ""
        self._space, self._listeners = space, list(listeners)
        self._options, self._world, self._notices = space.settings.run, space.world, space.notices
        self._cleanup = ExitStack()

    def run(self, load: Loader | None = None, resuming: bool = False) -> TrainingDone:
        settings = self._space.settings
        self._world.require_same("config", settings.text)
        if not self._options.train_epoches:
            if resuming:
                raise InputError(
                    f"{self._options.where('train_epoches')}train_epoches = 0 leaves nothing to "
                    "resume; set more epochs, or evaluate the run with --test"
                )
            return self._only_evaluate(load)
        if settings.untrainable:
            raise InputError(settings.untrainable)
        self._require_memory()
        with self._cleanup:
            on_leader(self._world, lambda: require_outputs(self._options, self._space.input_files))
            run = on_leader(self._world, self._claim_earlier_run) if resuming else None
            load = load or self._space.sources.load
            data, state = self._continue(run, load) if run else self._begin(load)
            evaluator = Evaluator(self._space.model, data, self._options, self._world)
            evaluator.require_data_to_stop_by(self._notices)
            state.best_by = evaluator.best_by
            if run:
                state = self._reconcile(run, state)
            folder = run.folder if run else on_leader(self._world, self._claim_new_folder)
            try:
                return self._train(folder, data, evaluator, state, run.last if run else None)
            except MemoryError as error:
                raise WillError(lack_of_memory(error)) from error

    def outcome(self, done: TrainingDone) -> list[str]:
        """The result in words."""
        describe = detailed if self._options.test_max else brief
        lines = [describe(name.replace("_", " "), score) for name, score in done.scores.items()]
        if self._remark:
            lines.append(self._remark)
        if done.run_dir:
            last = done.history[-1] if done.history else {}
            if last.get("best_epoch") and not done.stopped_early:
                best = f"epoch {last['best_epoch']}, in {done.run_dir / BEST}"
                lines.append(f"best by {last['best_by']} loss: {best}")
            lines.append(f"saved {done.checkpoint}")
        return lines

    def _require_memory(self) -> None:
        settings, backend, batch = self._space.settings, self._space.backend, self._options.batch
        held = samples_held(batch, settings.device, backend, self._world)
        try:
            require_memory(settings.net, backend, held, training=True)
        except InputError as error:
            part = f" (as this device's part of batch = {batch})" if held < batch else ""
            raise InputError(f"{error}{part}") from error

    def _only_evaluate(self, load: Loader | None) -> TrainingDone:
        space = self._space

        def needed(preprocessing: Preprocessing | None) -> Data:
            return space.sources.load(
                preprocessing, preprocessing is None or self._options.test_train
            )

        data, _ = self._load(load or needed)
        if space.held is None:
            self._notices.notice(
                "train_epoches = 0 and no weights are loaded: the net is untrained"
            )
        scores = Evaluator(space.model, data, self._options, self._world).at_the_end({})
        if not scores:
            raise InputError(
                "train_epoches = 0 only evaluates, and there is nothing to evaluate; "
                "set test_data_file, or test_train = 1"
            )
        return TrainingDone([], scores, None, space.held.path if space.held else None)

    def _load(self, load: Loader) -> tuple[Data, list[str]]:
        """Get the first weights and the data. Also returns the names of what was frozen."""
        space = self._space
        start = None if space.trained else on_leader(self._world, space.starting_weights)
        if self._options.fine_tune and not (start or space.trained or self._options.load_net):
            raise InputError(
                f"{self._options.where('fine_tune')}fine_tune = 1 has no weights to start from; "
                "name them with -m, or with load_net = 1 and load_file"
            )
        data = load(space.preprocessing_for(start))
        frozen = space.start_from(start, data.preprocessing) if start else []
        space.data, space.preprocessing = data, data.preprocessing
        return data, frozen

    def _begin(self, load: Loader) -> tuple[Data, RunState]:
        data, frozen = self._load(load)
        start = self._space.held
        started_from = start.path.as_posix() if start else ""
        return data, replace(self._new_state(data), started_from=started_from, frozen=frozen)

    def _continue(self, run: Run, load: Loader) -> tuple[Data, RunState]:
        space = self._space
        thawed = "freeze_loaded" in self._options.origins and not self._options.freeze_loaded
        space.freeze(frozen := [] if thawed else run.state.frozen)
        # Changes of the config are listed later, all together.
        weights = Weights(run.folder / LAST, replace(run.last, config=""))
        space.hold(weights, "resume it with the net that it had, or leave out --resume")
        space.data = data = load(space.preprocessing)
        space.preprocessing = data.preprocessing
        return data, replace(self._new_state(data), frozen=frozen)

    def _reconcile(self, run: Run, fresh: RunState) -> RunState:
        config = self._space.settings.text
        state = on_leader(
            self._world,
            lambda: resume.continue_state(run, fresh, config, self._options, self._notices),
        )
        if state.finished:
            self._remark = resume.already_finished(run.folder, state)
        return state

    def _new_state(self, data: Data) -> RunState:
        options = self._options
        if data.train is None:
            raise InputError("there is no training data; set train_data_file, or use_mnist = 1")
        if not any(node.learns for node in self._space.settings.net.nodes):
            raise InputError(
                "there is nothing to train: no layer has weights, or need_train = 0 freezes them "
                "all; set train_epoches = 0 to evaluate only"
            )
        sets = {"train": data.train, "validation": data.validation, "test": data.test}
        return RunState(
            stack=self._space.runs.stack,
            saved_to=options.save_file.as_posix() if options.save_file else "",
            data={name: each.fingerprint() for name, each in sets.items() if each},
            epochs=options.train_epoches,
            steps_per_epoch=math.ceil(len(data.train) / options.batch),
        )

    def _claim_earlier_run(self) -> Run | None:
        folder = resume.folder_to_resume(self._space.runs, self._space.model_file, self._notices)
        if folder is None:
            return None
        self._cleanup.enter_context(claimed(folder))
        return Run.read(folder)

    def _claim_new_folder(self) -> Path:
        folder = self._space.runs.new_folder()
        self._cleanup.enter_context(claimed(folder))
        return folder

    def _train(
        self,
        folder: Path,
        data: Data,
        evaluator: Evaluator,
        state: RunState,
        last: Checkpoint | None,
    ) -> TrainingDone:
        space, options, world = self._space, self._options, self._world
        settings, model = space.settings, space.model
        config = settings.text.encode(errors="replace")
        on_leader(world, lambda: write_atomically(folder / CONFIG, config))
        emit = self._emitter(folder, data)
        with space.backend.running():
            optimiser = Optimiser(model, options.clip_norm)
            if last:
                resume.load_solver(optimiser, last.tensors, self._notices)
                last.tensors.clear()  # or the run would hold them to its end
            learner = make_learner(
                model, optimiser, options.seed, settings.device, world, self._notices
            )
        assert data.train is not None
        feed = Feed(data.train, settings.preparer, options.seed)
        checkpointer = Checkpointer(
            folder, Checkpoint({}, settings.text, data.preprocessing), options, world
        )
        trainer = Trainer(
            learner, feed, evaluator, checkpointer, state, options, self.stop, world, emit
        )
        space.trained, space.held = True, Weights(folder / LAST, Checkpoint({}))
        with self.stop.on_signals(self._notices):
            scores = trainer.run()
        if world.anyone(self.stop.by_signal):
            raise Interrupted(
                f"interrupted after {state.position}, and saved in {folder / LAST}; "
                "to continue, repeat the command with --resume (in Python, resume=True)",
                {"epochs": state.history, "run_dir": folder, "checkpoint": folder / LAST},
            )
        if state.stopped_early:
            scores = {}
            self._return_to_best(folder, state)
        elif not state.finished:
            self._remark = f"stopped on request, after {state.position}"
        path = checkpointer.keep_result(model.parameters.stored(), state)
        space.held = Weights(path, Checkpoint({}))
        scores = evaluator.at_the_end(scores)
        emit(done := TrainingDone(state.history, scores, folder, path, state.stopped_early))
        return done

    def _return_to_best(self, folder: Path, state: RunState) -> None:
        best = Weights(
            folder / BEST, on_leader(self._world, lambda: read_checkpoint(folder / BEST))
        )
        net = self._space.settings.net
        self._space.model.parameters.load(best.for_all_of(net, self._notices, "train it again"))
        self._remark = self._remark or (
            f"stopped early, after {state.position}; the result is epoch {state.best_epoch}, "
            f"which had the lowest {state.best_by} loss"
        )

    def _emitter(self, folder: Path, data: Data) -> Listener:
        space = self._space
        everyone: list[Listener] = []
        if not self._notices.quiet:
            progress = Progress(self._options.out_interval)
            everyone.append(self._cleanup.enter_context(closing(progress)))
        if self._world.leads:
            writers = run_listeners(folder, space.settings, space.model, data, self._notices)
            everyone += [self._cleanup.enter_context(closing(each)) for each in writers]
        everyone += self._listeners

        def emit(event: Event) -> None:
            for listener in everyone:
                listener(event)

        return emit
