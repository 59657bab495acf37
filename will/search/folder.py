"""A search's folder: its study, its best.ini, and the run of its best trial."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from will.base.files import PATIENCE, patiently, read_bytes, write_atomically
from will.config.difference import Difference, in_words
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.lookup import training_changes
from will.search.space import Space
from will.search.study import Study, Trial, damaged
from will.training.runs import BEST_INI, BEST_RUN, SEARCH_PREFIX, STUDY, Run

PAGE = "search.html"
_TRIAL_PREFIX = "trial-"
_OF_SCORING = ("result",)


@dataclass(frozen=True)
class SearchFolder:
    path: Path

    @property
    def best_ini(self) -> Path:
        return self.path / BEST_INI

    @property
    def best_run(self) -> Path:
        return self.path / BEST_RUN

    @property
    def checkpoint(self) -> Path:
        return Run.read(self.best_run).result

    @property
    def page(self) -> Path:
        return self.path / PAGE

    def of_trial(self, number: int) -> Path:
        """Where a trial trains."""
        return self.path / f"{_TRIAL_PREFIX}{number:03}"

    def files_of(self, trial: Trial) -> dict[str, bytes]:
        return {file.name: read_bytes(file) for file in self.of_trial(trial.number).iterdir()}

    def receive(self, trial: Trial, files: Mapping[str, bytes]) -> None:
        """Writes the files of a trial that ran on another machine."""
        (folder := self.of_trial(trial.number)).mkdir(exist_ok=True)
        for name, content in files.items():
            write_atomically(folder / name, content)

    def save(self, study: Study, space: Space) -> None:
        """The study goes first. After a kill, the next call finishes the rest."""
        study.write(self.path / STUDY)
        if (best := study.best) and (trained := self.of_trial(best.number)).is_dir():
            self._write_best_ini(study, best, space)
            if self.best_run.exists():
                patiently(lambda: shutil.rmtree(self.best_run))
            patiently(lambda: trained.rename(self.best_run))
        elif best and not self.best_ini.exists():
            self._write_best_ini(study, best, space)

    def discard(self, number: int) -> None:
        shutil.rmtree(self.of_trial(number), ignore_errors=True)

    def tidy(self, study: Study, space: Space) -> None:
        """Saves, and removes what unfinished trials have left."""
        self.save(study, space)
        for folder in self.path.glob(f"{_TRIAL_PREFIX}[0-9]*"):
            shutil.rmtree(folder, ignore_errors=True)

    def _write_best_ini(self, study: Study, best: Trial, space: Space) -> None:
        head = (
            f"# Trial {best.number} of {self.path.name}: validation {study.metric} {best.score:.6g}"
        )
        text = f"{head}\n{space.ini_with(best.values)}"
        write_atomically(self.best_ini, text.encode(), patience=PATIENCE)


def new_search(config: Config, fresh: Study) -> tuple[SearchFolder, Study]:
    path = config.runs.new_folder(SEARCH_PREFIX)
    return SearchFolder(path), replace(fresh, files=config.runs.files_seen_from(path))


def search_to_resume(config: Config, fresh: Study, space: Space) -> tuple[SearchFolder, Study]:
    """The latest search of these files whose trials can be compared with new ones."""
    refusals = []
    for path, study in _searches(config):
        if not (changes := _changes(config, study, fresh)):
            if not all(space.holds(trial.values) for trial in study.trials):
                raise damaged(path / STUDY, "a trial's values are not among those searched")
            return SearchFolder(path), study
        refusals.append(
            f"{path} cannot be resumed, since new trials could not be compared with its own: "
            f"{changes}; undo that, or leave out --resume to start a new search"
        )
    runs = config.runs
    raise InputError(
        refusals[0]
        if refusals
        else f"there is nothing to resume: {runs.output_dir} holds no search of {runs.described}; "
        "name the INI files that the search had, or leave out --resume to start a new one"
    )


def _searches(config: Config) -> Iterator[tuple[Path, Study]]:
    for path in config.runs.folders(SEARCH_PREFIX):
        if (path / STUDY).is_file():
            study = Study.read(path / STUDY)
            if study.files == config.runs.files_seen_from(path):
                yield path, study


def _changes(config: Config, study: Study, fresh: Study) -> str:
    pairs = {key: (study.space.get(key, ""), fresh.space.get(key, "")) for key in study.space}
    pairs |= {key: ("", now) for key, now in fresh.space.items() if key not in pairs}
    changes = [Difference("will", key, *pair) for key, pair in pairs.items() if pair[0] != pair[1]]
    scoring = [each for each in config.changes_since(study.config) if each.name in _OF_SCORING]
    if words := in_words(changes or training_changes(config, study.config) + scoring):
        return words
    changed = [name for name in fresh.data if study.data.get(name) != fresh.data[name]]
    return f"the {' and '.join(changed)} data has changed" if changed else ""
