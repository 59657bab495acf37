"""Optuna's part: which values to try next, and which trials to prune."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from will.errors import InputError
from will.search.space import Parameter, Space, Values
from will.search.study import COMPLETE, PRUNED, Study, Trial

_DRAWS = 8
"""The draws from TPE, and then at random, before untried values are looked for in order."""


def import_optuna() -> Any:
    try:
        import optuna
    except ImportError as error:
        raise InputError("--search needs will-nn[search]; run: pip install optuna") from error
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna


class Sampler:
    """Chooses values from the seed, the trial's number and the trials so far, and nothing else.

    So it stores nothing, and a resumed search goes on as an unbroken one would.
    """

    def __init__(self, space: Space, study: Study, seed: int) -> None:
        self._optuna = optuna = import_optuna()
        self._space, self._seed = space, seed
        self._distributions = {each.name: self._distribution(each) for each in space.parameters}
        direction = "maximize" if study.maximises else "minimize"
        self._study = optuna.create_study(direction=direction, pruner=optuna.pruners.MedianPruner())
        self._running: dict[int, Any] = {}
        self._tried: set[tuple[str, ...]] = set()
        for trial in study.trials:
            self.record(trial)

    def choose(self, number: int) -> Values | None:
        """Values that no other trial has. None if every combination has been tried."""
        if len(self._tried) >= self._space.size:
            return None
        samplers = self._optuna.samplers
        for draw in itertools.count():
            if draw == 2 * _DRAWS and self._space.size < np.inf:
                self._study.enqueue_trial(self._params(self._untried()))
            kind = samplers.TPESampler if draw < _DRAWS else samplers.RandomSampler
            self._study.sampler = kind(seed=trial_seed(self._seed, number, draw))
            asked = self._study.ask(self._distributions)
            values = {each.name: _spelt(each, asked.params) for each in self._space.parameters}
            if self._key(values) not in self._tried or draw > 2 * _DRAWS:
                break
            self._withdraw(asked)
        self._running[number] = asked
        self._tried.add(self._key(values))
        return values

    def should_prune(self, number: int, epoch: int, score: float) -> bool:
        self._running[number].report(score, epoch)
        return bool(self._running[number].should_prune())

    def record(self, trial: Trial) -> None:
        """A failure counts as pruned before its first epoch, which TPE takes for the worst."""
        if asked := self._running.pop(trial.number, None):
            self._withdraw(asked)
        states, complete = self._optuna.trial.TrialState, trial.state == COMPLETE
        self._study.add_trial(
            self._optuna.trial.create_trial(
                state=states.COMPLETE if complete else states.PRUNED,
                value=trial.score,
                params=self._params(trial.values),
                distributions=self._distributions,
                intermediate_values=dict(trial.curve) if complete or trial.state == PRUNED else {},
            )
        )
        self._tried.add(self._key(trial.values))

    def _withdraw(self, asked: Any) -> None:
        """Samplers and pruners ignore failed trials."""
        self._study.tell(asked, state=self._optuna.trial.TrialState.FAIL)

    def _untried(self) -> Values:
        combinations: Iterable[Values] = self._space.combinations()
        return next(values for values in combinations if self._key(values) not in self._tried)

    def _key(self, values: Values) -> tuple[str, ...]:
        return tuple(values[name] for name in self._distributions)

    def _params(self, values: Values) -> dict[str, Any]:
        def param(parameter: Parameter) -> Any:
            text, span = values[parameter.name], parameter.range
            return text if span is None else int(text) if span.whole else float(text)

        return {each.name: param(each) for each in self._space.parameters}

    def _distribution(self, parameter: Parameter) -> Any:
        kinds, span = self._optuna.distributions, parameter.range
        if span is None:
            return kinds.CategoricalDistribution(parameter.choices)
        if span.whole:
            return kinds.IntDistribution(int(span.low), int(span.high), span.log)
        return kinds.FloatDistribution(span.low, span.high, span.log)


def trial_seed(seed: int, number: int, draw: int = 0) -> int:
    return int(np.random.SeedSequence([seed, number, draw]).generate_state(1)[0])


def _spelt(parameter: Parameter, params: dict[str, Any]) -> str:
    value = params[parameter.name]
    return parameter.range.spell(value) if parameter.range else value
