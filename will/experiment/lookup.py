"""Finds a config's runs, and chooses the one to use or to resume. docs/runs.md has the rule."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from will.backends.options import DeviceOptions
from will.base.files import decode, read_bytes, same_path
from will.checkpoints.pretrained import FirstTensors, is_all_pretrained
from will.checkpoints.weights import Weights
from will.config.difference import Difference
from will.config.ini import COMMON, fold
from will.data.options import DataOptions
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.trained import DATA_FILES, TARGET, has_target, names_data, stored_config
from will.training.runs import CONFIG, LAST, REFIT, Run, Runs, Standing

_TEST_DATA = frozenset({"test_data_file", "test_data_label_file", "extra_test_data_file"})
TRAINING_DATA = frozenset(DataOptions.declared) - _TEST_DATA
_LENGTH = frozenset({"train_epoches", "early_stop"})
_NOT_OF_TRAINING = _TEST_DATA | {
    *DeviceOptions.declared,
    *("test_epoch", "test_test", "test_train", "test_max", "out_interval", "tensorboard"),
    *("save_epoch", "save_format", "save_minutes", "output_dir", "plugins", "result"),
}


@dataclass(frozen=True)
class Candidate:
    """A run of the config's files, or one that may be."""

    run: Run
    changes: list[Difference]
    """How its training differed from the config's."""
    is_own: bool
    is_certain: bool
    """False if all that is known is that its files had the same names."""

    def rank(self, given: frozenset[str], resuming: bool) -> tuple[int, ...]:
        """A sort key: the lowest wins, and of equals the latest."""
        disagreeing = {change.name for change in self.changes if change.name in given}
        if resuming and self.run.complete:  # a finished run is resumed to make it longer
            disagreeing |= given & _LENGTH
        others = [c for c in self.changes if c.name not in given and c.name not in _LENGTH]
        other_job = any(map(_changes_the_job, others)) and (resuming or not self.is_certain)
        unexplained = 0 if self.is_certain else len(others)
        return "save_file" in disagreeing, not self.is_own, other_job, len(disagreeing), unexplained

    @property
    def standing(self) -> Standing:
        return Standing.GOOD if self.run.falls_back else self.run.standing

    def keeps_its_data(self, config: Config, weights: Weights) -> bool:
        """Whether `-s` gave it other data, for a net of other sizes than the files describe."""
        state, changed = self.run.state, {change.name for change in self.changes} & DATA_FILES
        overridden = changed & set(state.overrides) if state.files else changed
        if not overridden or config.given & DATA_FILES or not names_data(config):
            return False
        return not weights.fit(config.settings.net)

    def needs_same_data(self, config: Config) -> bool:
        """Whether other training data would mark this as another stack's run."""
        changed = {change.name for change in self.changes} & TRAINING_DATA - config.given
        return not self.is_certain and bool(changed or not config.runs.files)


def trained_weights(
    config: Config, held: Weights | None, own: Path | None
) -> tuple[Weights, Candidate | None]:
    """The weights to test, predict or export with, and the run whose result they are."""
    model, start = config.stack.model, config.load_file
    runs = _to_use(config, config.runs, own) if own or start or not model else []
    if model and not start and not (runs and runs[0].is_own):
        is_held = held and held.path == model and not own
        return held if held and is_held else config.read_weights(model), None
    if start and not (runs and runs[0].run.fine_tuned(start)):
        part = [] if runs else _of_a_leading_part(config, own)
        if part and (run := part[0].run).fine_tuned(start):
            config.notices.warn(
                f"load_net = 1 chooses {start}, and not what {run.folder} made of it; "
                f"for that, add -m {run.result}"
            )
        return config.read_weights(start), None
    if saved := _save_file_instead(config, runs):
        return config.read_weights(saved), None
    runs = runs or _of_a_leading_part(config, own)
    if not runs and is_all_pretrained(config.outline.net):
        tensors = FirstTensors(config.settings.net, config.notices, {})
        return Weights(tensors.files[0], dict(tensors)), None
    if not runs:
        raise _no_weights(config)
    chosen = _last_good(config, runs)
    weights = config.read_weights(_result_of(chosen.run, config))
    if chosen.is_own and held:
        weights = replace(weights, frozen=held.frozen, base=held.base, fine_tuned=held.fine_tuned)
    return weights, chosen


def _to_use(config: Config, runs: Runs, own: Path | None) -> list[Candidate]:
    """The runs that suit the config equally well, latest first. The target counts most."""
    ranked: dict[tuple[int, ...], list[Candidate]] = {}
    for each in _candidates(config, runs, own, resuming=False):
        others = [change for change in each.changes if change.name != TARGET]
        asks_another = config.outline.data.label_column and others != each.changes
        wrong = asks_another and not has_target(config, config.read_weights(each.run.folder / LAST))
        rank = replace(each, changes=others).rank(config.given, resuming=False)
        ranked.setdefault((bool(wrong), *rank), []).append(each)
    return [_expecting_refit(config, each) for each in ranked[min(ranked)]] if ranked else []


def _last_good(config: Config, runs: list[Candidate]) -> Candidate:
    """The latest good run, or else the latest that is only unfinished."""
    chosen, warn = min(runs, key=lambda each: each.standing), config.notices.warn
    run = chosen.run
    if chosen.standing == Standing.DIVERGED:
        raise InputError(
            f"the run in {run.folder} has diverged, and there is no good one before it; train "
            "again with a lower learn_rate_base, or name the weights that you want with -m"
        )
    if (folders := config.runs.folders()) and _died_early(folders[0], config):
        warn(f"passing over the run in {folders[0]}, which has no checkpoint")
    for later in runs[: runs.index(chosen)]:
        warn(f"passing over the run in {later.run.folder}, which {later.run.failure}")
    if run.falls_back:
        warn(f"the resumed run in {run.folder} {run.failure}; taking its result from before")
    elif chosen.standing != Standing.GOOD:
        warn(f"the run in {run.folder} {run.failure}; to finish it, use --train --resume")
    return chosen


def _expecting_refit(config: Config, candidate: Candidate) -> Candidate:
    """Fills in `refits` from the run's config, if the run's format did not record it."""
    run = candidate.run
    if run.tells_of_refit or "refit" not in run.config or (run.folder / REFIT).is_file():
        return candidate
    stored = stored_config(config, run.folder / LAST, run.config)
    data = stored.outline.data
    was_split = data.held_out_fraction and not data.validation_data_file and data.folds <= 1
    refits = bool(stored.outline.run.refit and was_split and stored.may_cache_features)
    return replace(candidate, run=replace(run, state=replace(run.state, refits=refits)))


def _result_of(run: Run, config: Config) -> Path:
    """`result` can still be chosen after training, since a run keeps both files."""
    options, name = config.outline.run, "result"
    chosen = name in config.given or (name in options.origins and name not in run.state.overrides)
    if chosen and options.result != run.state.result and not run.falls_back:
        return replace(run, state=replace(run.state, result=options.result)).before_refit
    return run.result


def run_to_resume(config: Config, own: Path | None) -> Candidate | None:
    """The run to resume. None if the latest has no checkpoint, and so starts again."""
    runs, model, notices = config.runs, config.stack.model, config.notices
    candidates = (_expecting_refit(config, c) for c in _candidates(config, runs, own, True))
    chosen = min(candidates, key=lambda each: each.rank(config.given, resuming=True), default=None)
    if model and model.name == LAST and not (chosen and chosen.run.started_from(model)):
        return Candidate(Run.read(model.parent), [], is_own=False, is_certain=True)
    folders = runs.folders()
    if folders and _died_early(folders[0], config) and not (chosen and chosen.is_own):
        if chosen is None or chosen.run.complete:
            notices.notice(f"the run in {folders[0]} has no checkpoint; starting it again")
            return None
        notices.notice(f"the run in {folders[0]} has no checkpoint; taking one before it")
    if chosen is None:
        raise InputError(
            f"there is nothing to resume: {runs.output_dir} holds no run of {runs.described}; "
            "name the INI files that the run had, or leave out --resume to start a new one"
        )
    return chosen


def _candidates(
    config: Config, runs: Runs, own: Path | None, resuming: bool
) -> Iterator[Candidate]:
    """The config's runs, latest first. A search's best trial is never resumed."""
    trials = () if resuming else runs.of_search()
    for run in itertools.chain(runs.possibly_own(config.notices), trials):
        changes, is_own = training_changes(config, run.config), same_path(run.folder, own)
        # Without files, the layers that were set are the stack.
        if runs.files or is_own or all(change.section == COMMON for change in changes):
            yield Candidate(run, changes, is_own, is_own or runs.made(run))


def training_changes(config: Config, stored: str) -> list[Difference]:
    return [each for each in config.changes_since(stored) if each.name not in _NOT_OF_TRAINING]


def _changes_the_job(change: Difference) -> bool:
    return change.section != COMMON or change.key in TRAINING_DATA or change.key == "save_file"


def _died_early(folder: Path, config: Config) -> bool:
    """Whether the run has no checkpoint, and nothing shows it to be another job's."""
    if (folder / LAST).is_file() or not (file := folder / CONFIG).is_file():
        return not (folder / LAST).is_file()
    changes = training_changes(config, decode(read_bytes(file), str(file)))
    return not any(map(_changes_the_job, changes))


def _save_file_instead(config: Config, runs: list[Candidate]) -> Path | None:
    """`save_file`, if no run came as far as saving it, or if `-s` names it and no run saved it."""
    path = config.outline.run.save_file
    saved_elsewhere = runs and any(change.name == "save_file" for change in runs[0].changes)
    none_saved = not any(each.run.complete or each.run.falls_back for each in runs)
    wanted = none_saved or (saved_elsewhere and "save_file" in config.given)
    return path if wanted and path and path.is_file() else None


def _of_a_leading_part(config: Config, own: Path | None) -> list[Candidate]:
    files = config.stack.files
    for count in reversed(range(1, len(files))):
        folders = [config.outline.run.output_dir, _output_dir_below(files[count], config)]
        for folder in dict.fromkeys(folders):
            if runs := _to_use(config, Runs(files[:count], folder), own):
                return runs
    return []


def _output_dir_below(file: Path, config: Config) -> Path | None:
    """The `output_dir` that the files below this one name."""
    named = ""
    for entry in itertools.takewhile(lambda e: e.origin.source != str(file), config.stack.entries):
        if entry.section == COMMON and fold(entry.key) == fold("output_dir"):
            named = entry.value
    return Path(named.replace("\\", "/")) if named else None


def _no_weights(config: Config) -> InputError:
    runs, save_file = config.runs, config.outline.run.save_file
    missing = f", and there is no {save_file}" if save_file else ""
    return InputError(
        f"there are no trained weights: {runs.output_dir} holds no checkpoint of "
        f"{runs.described}{missing}; run --train first, or name the weights with -m"
    )
