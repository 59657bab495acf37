"""Runs a search, from its folder's first file to its result."""

from __future__ import annotations

import gc
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from will.checkpoints.format import read_checkpoint, write_checkpoint
from will.config.stack import Stack
from will.errors import Interrupted, WillError
from will.experiment.experiment import Experiment
from will.parallel.devices import explain_threads
from will.parallel.workers import Ask, run_workers
from will.parallel.world import World
from will.search.coordinator import Coordinator
from will.search.folder import SearchFolder, new_search, search_to_resume
from will.search.preparation import Setup
from will.search.progress import Progress
from will.search.sampler import import_optuna
from will.search.study import Study, Trial
from will.search.trial import TrialConfig, run_trial
from will.training.claims import claimed
from will.training.leader import on_leader
from will.training.runs import Run, Runs
from will.training.sharing import shareable
from will.training.signals import Stop


@dataclass(frozen=True)
class Found:
    """What a search has found, whether or not it ran to its end."""

    setup: Setup
    folder: SearchFolder
    study: Study
    checkpoint: Path | None
    interrupted: bool

    @property
    def best_stack(self) -> Stack:
        assert self.study.best is not None
        return _stack_of(self.setup, self.folder, self.study.best)


def search(experiment: Experiment, resuming: bool) -> Found:
    """Every process calls it; the leader alone keeps the folder."""
    import_optuna()
    setup, stop = Setup(experiment), Stop()
    world, notices = experiment.config.world, experiment.config.notices
    explain_threads(setup.example.settings.device, setup.example.backend, world.seat, notices)
    with ExitStack() as cleanup:

        def open_folder() -> tuple[SearchFolder, Study, list[str]]:
            if resuming:
                folder, study = search_to_resume(setup.example, setup.fresh_study, setup.space)
            else:
                folder, study = new_search(setup.example, setup.fresh_study)
            cleanup.enter_context(claimed(folder.path))
            folder.tidy(study, setup.space)
            cleanup.callback(folder.tidy, study, setup.space)
            files = (*setup.example.stack.files, folder.best_ini)
            return folder, study, Runs(files, None).files_seen_from(folder.best_run)

        folder, study, recorded = on_leader(world, open_folder)
        coordinator = None
        if world.leads:
            progress = cleanup.enter_context(Progress(setup, folder, study, stop, world.size))
            coordinator = Coordinator(setup, folder, study, stop, progress.after)
        own_folder = cleanup.enter_context(_folder_to_train_in(folder, world))
        worker = _Worker(setup, folder, own_folder, tuple(recorded), world, stop)
        gc.freeze()  # so that collecting after each trial looks only at what is new
        cleanup.callback(gc.unfreeze)
        with stop.on_signals(notices), setup.example.backend.running():
            run_workers(
                world, coordinator, [partial(worker.run, each) for each in setup.worlds], stop
            )
    study, interrupted = world.from_leader((study, stop.by_signal))
    checkpoint = on_leader(
        world, lambda: _result(setup, folder, interrupted) if study.best else None
    )
    return Found(setup, folder, study, checkpoint, interrupted)


@dataclass(frozen=True)
class _Worker:
    setup: Setup
    folder: SearchFolder
    own_folder: SearchFolder
    recorded: tuple[str, ...]
    world: World
    stop: Stop

    def run(self, alone: World, ask: Ask) -> None:
        with suppress(Interrupted):
            while not self.stop.wanted and (trial := ask("next_trial")):
                trial.rank = self.world.rank
                experiment, should_prune = self._experiment(trial, alone), self._pruner(trial, ask)
                would_lead = partial(ask, "would_lead", trial)
                run_trial(trial, experiment, self.setup.load, should_prune, would_lead, self.stop)
                sends = not self.world.leads and would_lead()
                ask("finish", trial, self.own_folder.files_of(trial) if sends else {})
                self.own_folder.discard(trial.number)
                del experiment
                gc.collect()  # a model has cycles, and the next trial needs its memory
        if self.stop.wanted:
            ask("interrupt")

    def _experiment(self, trial: Trial, alone: World) -> Experiment:
        example = self.setup.example
        config = TrialConfig(
            _stack_of(self.setup, self.folder, trial),
            example.registry,
            self.setup.trial_notices,
            alone,
            example.strict,
            surveys=example.surveys,
            datasets=example.datasets,
            folder=self.own_folder.of_trial(trial.number),
            recorded=self.recorded,
        )
        return replace(self.setup.start, config=config)

    def _pruner(self, trial: Trial, ask: Ask) -> Callable[[int, float], bool]:
        def should_prune(epoch: int, score: float) -> bool:
            prunes, interrupted = ask("report", trial.number, epoch, score)
            if interrupted:
                raise Interrupted("the search was interrupted")
            return prunes

        return should_prune


def _stack_of(setup: Setup, folder: SearchFolder, trial: Trial) -> Stack:
    """The stack with a trial's values, as if best.ini held them and stood on top of the files."""
    stack = setup.space.stack_with(trial.values)
    return replace(stack, files=(*stack.files, folder.best_ini))


@contextmanager
def _folder_to_train_in(folder: SearchFolder, world: World) -> Iterator[SearchFolder]:
    if world.leads:
        yield folder
        return
    try:
        scratch = tempfile.TemporaryDirectory(prefix="will-", ignore_cleanup_errors=True)
    except OSError as error:
        raise WillError(f"there is no temporary folder for trials: {error}; set TMPDIR") from error
    with scratch as name:
        yield SearchFolder(Path(name, folder.path.name))


def _result(setup: Setup, folder: SearchFolder, interrupted: bool) -> Path:
    """The best trial's checkpoint, or the copy of it that `save_file` asks for."""
    path, save_file = folder.checkpoint, setup.example.settings.run.save_file
    if interrupted or not save_file:
        return path
    epoch = Run.read(folder.best_run).state.result_epoch
    write_checkpoint(
        save_file, shareable(replace(read_checkpoint(path), progress={"epoch": epoch}))
    )
    return save_file
