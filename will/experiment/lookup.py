"""Finds a config's runs, and chooses the one to use or to resume. docs/runs.md has the rule."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from will.backends.options import DeviceOptions
from will.base.files import decode, read_bytes, same_path
from will.checkpoints.pretrained import FirstTensors, is_all_pretrained
from will.checkpoints.weights import Weights
from will.config.difference import Difference, in_words, sections_of
from will.config.ini import COMMON, Entry, Origin, fold
from will.data.options import DataOptions
from will.errors import InputError
from will.experiment.config import Config
from will.training.runs import CONFIG, LAST, Run, Runs

_TEST_DATA = frozenset({"test_data_file", "test_data_label_file", "extra_test_data_file"})
_DATA = frozenset(DataOptions.declared)
TRAINING_DATA = _DATA - _TEST_DATA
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
        """The lowest wins, and of equals the latest."""
        disagreeing = {change.name for change in self.changes if change.name in given}
        if resuming and self.run.state.finished:  # a finished run is resumed to make it longer
            disagreeing |= given & _LENGTH
        others = [c for c in self.changes if c.name not in given and c.name not in _LENGTH]
        other_job = any(map(_changes_the_job, others)) and (resuming or not self.is_certain)
        unexplained = 0 if self.is_certain else len(others)
        return "save_file" in disagreeing, not self.is_own, other_job, len(disagreeing), unexplained

    def needs_same_data(self, config: Config) -> bool:
        """Whether other training data would mark this as another stack's run."""
        changed = {change.name for change in self.changes} & TRAINING_DATA - config.given
        return not self.is_certain and bool(changed or not config.runs.files)


def trained_weights(
    config: Config, held: Weights | None, own: Path | None
) -> tuple[Config, Weights, bool]:
    """The config to use them with, the weights, and whether they are those of the `own` run."""
    config, weights, is_own = _trained_weights(config, held, own)
    return config.like(weights.config), weights, is_own


def _trained_weights(
    config: Config, held: Weights | None, own: Path | None
) -> tuple[Config, Weights, bool]:
    plain = config.stack.with_run_overrides([])
    if plain.entries != config.stack.entries:
        config = config.with_stack(plain)
    model, start = config.stack.model, config.load_file
    chosen = _best(config, config.runs, own) if own or start or not model else None
    if model and not start and not (chosen and chosen.is_own):
        is_held = held and held.path == model and not own
        return config, held if held and is_held else config.read_weights(model), False
    if start and not (chosen and chosen.run.fine_tuned(start)):
        if not chosen and (part := _of_a_leading_part(config, own)) and part.run.fine_tuned(start):
            config.notices.warn(
                f"load_net = 1 chooses {start}, and not what {part.run.folder} made of it; "
                f"for that, add -m {part.run.result}"
            )
        return config, config.read_weights(start), False
    if saved := _save_file_instead(config, chosen):
        weights = config.read_weights(saved)
        _warn_of_changes(config, saved, weights.config)
        return config, weights, False
    chosen = chosen or _of_a_leading_part(config, own)
    if chosen is None and is_all_pretrained(config.outline.net):
        tensors = FirstTensors(config.settings.net, config.notices, {})
        return config, Weights(tensors.files[0], dict(tensors)), False
    if chosen is None:
        raise _no_weights(config)
    run = chosen.run
    if not run.state.finished:
        config.notices.notice(
            f"the run in {run.folder} is unfinished: it is at {run.state.position}"
        )
    weights = config.read_weights(_result_of(run, config))
    if chosen.is_own and held:
        weights = replace(weights, frozen=held.frozen, base=held.base, fine_tuned=held.fine_tuned)
    return _with_overrides_of(chosen, weights, config), weights, chosen.is_own


def _result_of(run: Run, config: Config) -> Path:
    """`result` can still be chosen after training, since a run keeps both files."""
    options, name = config.outline.run, "result"
    chosen = name in config.given or (name in options.origins and name not in run.state.overrides)
    if chosen and options.result != run.state.result:
        return replace(run, state=replace(run.state, result=options.result)).before_refit
    return run.result


def run_to_resume(config: Config, own: Path | None) -> Candidate | None:
    """None if the latest run ended before its first checkpoint, and so starts again."""
    runs, model, notices = config.runs, config.stack.model, config.notices
    chosen = _best(config, runs, own, resuming=True)
    if model and model.name == LAST and not (chosen and chosen.run.started_from(model)):
        return Candidate(Run.read(model.parent), [], is_own=False, is_certain=True)
    folders = runs.folders()
    if folders and _died_early(folders[0], config) and not (chosen and chosen.is_own):
        if chosen is None or chosen.run.state.finished:
            notices.notice(f"the run in {folders[0]} has no checkpoint; starting it again")
            return None
        notices.notice(f"the run in {folders[0]} has no checkpoint; taking one before it")
    if chosen is None:
        raise InputError(
            f"there is nothing to resume: {runs.output_dir} holds no run of {runs.described}; "
            "name the INI files that the run had, or leave out --resume to start a new one"
        )
    return chosen


def _best(config: Config, runs: Runs, own: Path | None, resuming: bool = False) -> Candidate | None:
    candidates = _candidates(config, runs, own, resuming)
    return min(candidates, key=lambda each: each.rank(config.given, resuming), default=None)


def _candidates(
    config: Config, runs: Runs, own: Path | None, resuming: bool
) -> Iterator[Candidate]:
    """Latest first. A search's best trial is not trained further, since the search replaces it."""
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
    """Whether it has no checkpoint, and nothing shows it to be another job's."""
    if (folder / LAST).is_file() or not (file := folder / CONFIG).is_file():
        return not (folder / LAST).is_file()
    changes = training_changes(config, decode(read_bytes(file), str(file)))
    return not any(map(_changes_the_job, changes))


def _save_file_instead(config: Config, chosen: Candidate | None) -> Path | None:
    """`save_file`, if there is no run, or if `-s` names it and no run saved it."""
    path = config.outline.run.save_file
    saved_elsewhere = chosen and any(change.name == "save_file" for change in chosen.changes)
    wanted = chosen is None or (saved_elsewhere and "save_file" in config.given)
    return path if wanted and path and path.is_file() else None


def _of_a_leading_part(config: Config, own: Path | None) -> Candidate | None:
    files = config.stack.files
    for count in reversed(range(1, len(files))):
        folders = [config.outline.run.output_dir, _output_dir_below(files[count], config)]
        for folder in dict.fromkeys(folders):
            if chosen := _best(config, Runs(files[:count], folder), own):
                return chosen
    return None


def _output_dir_below(file: Path, config: Config) -> Path | None:
    """The `output_dir` that the files below this one name."""
    named = ""
    for entry in itertools.takewhile(lambda e: e.origin.source != str(file), config.stack.entries):
        if entry.section == COMMON and fold(entry.key) == fold("output_dir"):
            named = entry.value
    return Path(named.replace("\\", "/")) if named else None


def _with_overrides_of(chosen: Candidate, weights: Weights, config: Config) -> Config:
    """A run's weights need the net that its overrides made. Says how else it differed."""
    run, data, fit = chosen.run, config.outline.data, _fit(weights, config)
    changes = [c for c in config.changes_since(run.config) if c.name not in config.given]
    if run.state.files:
        overridden = [change for change in changes if change.name in run.state.overrides]
    else:  # the first release did not record them
        overridden = [] if fit else changes
    sections = sections_of(run.config) - {COMMON}
    layers = [change for change in overridden if change.section in sections]
    keeps_data = fit and (data.use_mnist or data.train_data_file or data.test_data_file)
    taken = layers + [change for change in overridden if change.name in _DATA and not keeps_data]
    if layers:
        values = ", ".join(f"{change.name} = {change.before}" for change in layers)
        config.notices.warn(f"{run.folder} was trained with {values}, so that holds here too")
    if taken:
        origin = Origin(str(run.folder / CONFIG), stored=True)
        entries = [Entry(change.section, change.key, change.before, origin) for change in taken]
        config = config.with_stack(config.stack.with_run_overrides(entries))
    _warn_of_changes(config, run.folder, run.config)
    return config


def _fit(weights: Weights, config: Config) -> bool:
    return weights.fit(config.like(weights.config).settings.net)


def _warn_of_changes(config: Config, source: Path, stored: str) -> None:
    """Changes of layers are left to the warning that all weights get."""
    changes = training_changes(config, stored) if stored else []
    if words := in_words(change for change in changes if not config.is_of_layers(change)):
        config.notices.warn(
            f"{source} was trained differently: {words}; to use other weights, name them with -m"
        )


def _no_weights(config: Config) -> InputError:
    runs, save_file = config.runs, config.outline.run.save_file
    missing = f", and there is no {save_file}" if save_file else ""
    return InputError(
        f"there are no trained weights: {runs.output_dir} holds no checkpoint of "
        f"{runs.described}{missing}; run --train first, or name the weights with -m"
    )
