"""Gets a run ready to train: checks its outputs, loads its start, and claims its folder."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from will.base.arrays import Array
from will.checkpoints.format import Checkpoint, read_checkpoint
from will.checkpoints.weights import some
from will.config.difference import in_words
from will.config.findings import listed
from will.data.account import account_of
from will.data.folds import epoch_samples
from will.data.seen import Seen
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.experiment.head import Head, head_to_train
from will.experiment.lookup import Candidate, run_to_resume
from will.experiment.predictor import require_training_data
from will.experiment.protection import require_outputs
from will.experiment.start import Loader, Start, new_start, resumed_start
from will.net import Net
from will.parallel.devices import samples_held
from will.runtime.memory_estimate import require_memory
from will.training import resume
from will.training.claims import claimed
from will.training.evaluator import Evaluator
from will.training.leader import on_leader
from will.training.options import RunOptions
from will.training.runs import LAST, Run
from will.training.stages import TrainingStage, stage_after, stages_of
from will.training.state import RunState


@dataclass
class OpenRun:
    start: Start
    options: RunOptions
    stages: list[TrainingStage]
    head: Head
    """The head of the present stage. `evaluator` is that stage's too."""
    evaluator: Evaluator
    state: RunState
    folder: Path = Path()
    """The run's folder. A side run has none."""
    last: dict[str, Array] = field(default_factory=dict)
    """The tensors of the checkpoint that is resumed, for the solver's state."""

    def enter_next_stage(self, config: Config) -> None:
        """The earlier stage's model is let go, since the next needs the memory."""
        before, stage = (stage_after(self.stages, self.state.epoch - back) for back in (1, 0))
        thawed = (
            node.layer
            for node in self.start.model.net.nodes
            if node.name in before.waiting - stage.waiting
        )
        names = listed(dict.fromkeys(layer.partition(".")[0] for layer in thawed))
        config.notices.notice(f"from epoch {stage.start + 1} on, training includes {names}")
        self.head = head_to_train(config, self.start.model, self.start.data, stage)
        best = self.evaluator.best
        self.evaluator = Evaluator(self.head.model, self.head.data, self.options, config.world)
        self.evaluator.best = best

    def take_solver_state(self) -> dict[str, Array]:
        """Hands over the resumed solver state, once. A stage that is only beginning has none."""
        last, self.last = self.last, {}
        begins = self.state.epoch == stage_after(self.stages, self.state.epoch).start
        if begins and not self.state.samples:
            last.clear()
        return last


@contextmanager
def open_run(experiment: Experiment, load: Loader, resuming: bool) -> Iterator[OpenRun]:
    """Every process calls it; the leader alone reads and claims the run's files."""
    config, world = experiment.config, experiment.config.world
    if config.settings.untrainable:
        raise InputError(config.settings.untrainable)
    if not config.may_cache_features:  # else it is not known yet how much of the net will run
        _require_memory(config, config.settings.net)
    on_leader(world, lambda: require_outputs(experiment))
    with ExitStack() as claims:

        def claim_new() -> Path:
            claims.enter_context(claimed(folder := config.runs.new_folder()))
            return folder

        def claim_earlier() -> tuple[Candidate, Checkpoint] | None:
            if chosen := run_to_resume(config, experiment.own_run):
                claims.enter_context(claimed(chosen.run.folder))
                return chosen, read_checkpoint(chosen.run.folder / LAST)
            return None

        if resuming and (earlier := on_leader(world, claim_earlier)):
            yield _reopened(experiment, *earlier, load)
            return
        yield _new_run(experiment, load, claim_new)


def _new_run(experiment: Experiment, load: Loader, claim: Callable[[], Path]) -> OpenRun:
    config, start = experiment.config, new_start(experiment, load)
    _introduce(config, start)
    run = prepared(config, start, config.settings.run)
    run.folder = on_leader(config.world, claim)
    run.state.files = config.runs.files_seen_from(run.folder)
    if source := start.source:
        run.state.started_from = (source.base or source.path).as_posix()
    return run


def _reopened(experiment: Experiment, chosen: Candidate, last: Checkpoint, load: Loader) -> OpenRun:
    config, notices = experiment.config, experiment.config.notices
    earlier = Run.of(chosen.run.folder, last.config, last.progress)
    start, options = resumed_start(experiment, earlier, last, load), config.settings.run
    if earlier.state.data.get("train") != require_training_data(start.data).fingerprint():
        if chosen.needs_same_data(config):
            raise InputError(
                f"{earlier.folder} was trained on other data, and may be another config's run; to "
                f"continue it all the same, name its {LAST} with -m (in Python, with load_model)"
            )
        # Formats 1 and 2 have no record of their samples, and their split cannot be drawn again.
        if last.schema and not last.schema.seen:
            start = replace(start, data=load(replace(last.schema, seen=Seen())))
    _introduce(config, start)
    run = prepared(config, start, options, epoch=earlier.state.epoch)
    fresh = replace(run.state, files=config.runs.files_seen_from(earlier.folder))
    if changes := in_words(config.changes_since(earlier.config)):
        notices.warn(f"the config has changed since {earlier.folder} was saved: {changes}")
    state = on_leader(
        config.world,
        lambda: resume.continue_state(earlier, fresh, options, run.stages[-1], notices),
    )
    if (crossfit := run.evaluator.crossfit) and state.best_epoch:
        run.evaluator.best = crossfit.loaded(last.tensors)
    return replace(run, state=state, folder=earlier.folder, last=last.tensors)


def _introduce(config: Config, start: Start) -> None:
    data = start.data
    require_training_data(data)
    if not config.notices.quiet:
        config.notices.notice("\n  ".join(["the data, as read:", *account_of(data).lines()]))
    if not any(node.learns for node in start.model.net.nodes):
        raise InputError(
            "there is nothing to train: no layer has weights, or need_train = 0 freezes them "
            "all; set train_epoches = 0 to evaluate only"
        )
    evaluator = Evaluator(start.model, data, config.settings.run, config.world)
    evaluator.require_data_to_choose_by(config.notices)
    if start.frozen:
        config.notices.notice(f"frozen: {some(list(start.frozen), ', ')}")


def prepared(
    config: Config,
    start: Start,
    options: RunOptions,
    stages: list[TrainingStage] | None = None,
    epoch: int = 0,
) -> OpenRun:
    """A new run's state, with the head of the stage that follows `epoch`."""
    data, stages = start.data, stages or stages_of(start.model.net, options.train_epoches)
    stage = stage_after(stages, epoch)
    if stage.waiting and config.may_cache_features:
        _require_memory(config, start.model.net)
    head = head_to_train(config, start.model, data, stage)
    if config.may_cache_features:
        _require_memory(config, head.model.net)
    evaluator = Evaluator(head.model, head.data, options, config.world)
    sets = {"train": data.train, "validation": data.validation, "test": data.test}
    fed, folds = data.to_learn()
    samples = len(fed) if folds is None else epoch_samples(folds, config.settings.data.folds)
    state = RunState(
        stack=config.runs.stack,
        overrides=config.beside_the_files,
        saved_to=options.save_file.as_posix() if options.save_file else "",
        frozen=list(start.frozen),
        data={name: each.fingerprint() for name, each in sets.items() if each},
        epochs=stages[-1].stop,
        steps_per_epoch=math.ceil(samples / options.batch),
        best_by=evaluator.best_by,
        metric=evaluator.metric,
        result=options.result,
        refits=_refits(config, head, is_first=stage is stages[0]),
    )
    return OpenRun(start, options, stages, head, evaluator, state)


def _refits(config: Config, head: Head, is_first: bool) -> bool:
    """Whether a refit follows. A validation file is never learnt, and a whole net is too slow."""
    data, wanted = head.data, config.settings.run.refit
    if data.is_time_series or not (wanted and data.is_split):
        return data.is_time_series and wanted is not False
    if require_training_data(data).of_features if is_first else config.may_cache_features:
        return True
    config.notices.notice("there is no refit, since that is only for a head on cached features")
    return False


def _require_memory(config: Config, net: Net) -> None:
    settings, batch = config.settings, config.settings.run.batch
    held = samples_held(batch, settings.device, config.backend, config.world)
    try:
        require_memory(net, config.backend, held, training=True)
    except InputError as error:
        part = f" (as this device's part of batch = {batch})" if held < batch else ""
        raise InputError(f"{error}{part}") from error
