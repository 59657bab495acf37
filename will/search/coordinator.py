"""Hands out trials and keeps the study. There is one, in the leading process's main thread."""

import itertools
import math
import time
from collections.abc import Callable, Mapping

from will.builder.open_values import USUAL_TRIALS
from will.search.folder import SearchFolder
from will.search.preparation import Setup
from will.search.sampler import Sampler
from will.search.study import Study, Trial
from will.training.signals import Stop


class Coordinator:
    """Workers reach its methods through `parallel.workers`, so arguments and results pickle."""

    def __init__(
        self,
        setup: Setup,
        folder: SearchFolder,
        study: Study,
        stop: Stop,
        on_trial: Callable[[Trial], None],
    ) -> None:
        self._space, self._folder, self._study = setup.space, folder, study
        self._stop, self._on_trial = stop, on_trial
        self._sampler = Sampler(setup.space, study, setup.example.settings.run.seed)
        self._numbers = {trial.number for trial in study.trials}
        self._most_trials = most_trials(setup)
        self._deadline = time.monotonic() + 60 * (setup.options.minutes or math.inf)
        self._has_begun = False

    def next_trial(self) -> Trial | None:
        """A trial that was lost gets its number again, and with that its seed."""
        late = self._has_begun and time.monotonic() > self._deadline
        if self._stop.wanted or late or len(self._numbers) >= self._most_trials:
            return None
        number = next(each for each in itertools.count(1) if each not in self._numbers)
        if (values := self._sampler.choose(number)) is None:
            return None
        self._numbers.add(number)
        self._has_begun = True
        return Trial(number, dict(values))

    def report(self, number: int, epoch: int, score: float) -> tuple[bool, bool]:
        """Whether to prune the trial, and whether the search was interrupted."""
        return self._sampler.should_prune(number, epoch, score), self._stop.wanted

    def would_lead(self, trial: Trial) -> bool:
        return self._study.would_lead(trial)

    def finish(self, trial: Trial, files: Mapping[str, bytes]) -> None:
        """`files` are its run's, if it trained elsewhere and may be the best."""
        if files:
            self._folder.receive(trial, files)
        self._study.trials.append(trial)
        self._folder.save(self._study, self._space)
        self._folder.discard(trial.number)
        self._sampler.record(trial)
        self._on_trial(trial)

    def interrupt(self) -> None:
        self._stop.wanted = self._stop.by_signal = True


def most_trials(setup: Setup) -> float:
    options = setup.options
    return options.trials or (math.inf if options.minutes else USUAL_TRIALS)
