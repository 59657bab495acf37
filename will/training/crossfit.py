"""Scores each part of the validation data at the epoch and threshold that the other parts choose.

The best epoch's own score flatters it, since it was chosen for that score.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from will.base.arrays import Array
from will.checkpoints.format import SOLVER_PREFIX
from will.data.dataset import Dataset
from will.data.schema import Schema
from will.net import Net
from will.runtime.evaluation import Answers, answers_to, score_of, total_losses
from will.runtime.model import Model
from will.runtime.score import Score
from will.training.metric import merit

MOST_OUTPUTS = 1 << 22
"""With more values to score than this, an epoch's luck is not worth their memory."""
_PREFIX = f"{SOLVER_PREFIX}validation."


class PartScore(NamedTuple):
    """A trial's score on one part. A search chooses the part's trial by the other parts."""

    merit: float
    loss: float
    """The other parts' loss. `merit` is theirs too, and `score` is this part's own."""
    score: float
    samples: int


@dataclass(frozen=True)
class Verdict:
    """A net's answers to the validation samples, and for each part what the others make of them."""

    outputs: Array
    losses: Array
    standings: Array
    """(parts, 3): the others' merit and loss, and their lowest loss so far."""
    thresholds: Array
    """(parts, classes or labels), with no columns unless they are tuned."""

    @property
    def answers(self) -> Answers:
        return Answers(self.outputs, self.losses)


class Crossfit:
    def __init__(self, net: Net, dataset: Dataset, metric: str, waits_for_loss: bool) -> None:
        self._net, self._metric, self._waits_for_loss = net, metric, waits_for_loss
        assert dataset.parts is not None
        self._parts = np.unique(dataset.parts, return_inverse=True)[1]
        self._truth = replace(
            dataset, inputs={"": np.empty((len(dataset), 0))}, windows=None, cells=None
        )
        self._own = [np.flatnonzero(self._parts == at) for at in range(self._parts.max() + 1)]

    def judge(self, model: Model, dataset: Dataset) -> Verdict:
        answers = answers_to(model, dataset)
        losses = total_losses(self._net, dataset, answers.losses)
        tunes, standings, thresholds = dataset.schema.output.thresholds, [], []
        for part in range(len(self._own)):
            rows = np.flatnonzero((self._parts != part) | (len(self._own) == 1))
            value = loss = float(losses[rows].mean(dtype=float))
            cuts = np.zeros(0)
            if self._metric != "loss":
                others = self._rows(rows, dataset.schema)
                score = score_of(self._net, others, answers.of(rows))
                if tunes:
                    cuts = score.ranking.thresholds if score.ranking else np.full(len(tunes), 0.5)
                    each = np.tile(cuts, (len(rows), 1))
                    score = score_of(self._net, others, answers.of(rows), each)
                value = score.metrics[self._metric]
            standings.append((np.nan_to_num(merit(self._metric, value)), loss, loss))
            thresholds.append(cuts)
        return Verdict(*answers, np.array(standings), np.array(thresholds))

    def better(self, old: Verdict | None, new: Verdict) -> Verdict:
        """Takes each part from the verdict that the other parts prefer, as `offer_best` would."""
        if old is None:
            return new
        (merits, losses, _), (best, best_losses, lowest) = new.standings.T, old.standings.T
        wins = (merits < best) | ((merits == best) & (losses < best_losses))
        wins |= self._waits_for_loss & (losses < lowest)
        standings: Array = np.where(wins[:, None], new.standings, old.standings)
        standings[:, 2] = np.minimum(losses, lowest)
        rows = wins[self._parts, None]
        return Verdict(
            np.where(rows, new.outputs, old.outputs),
            np.where(rows, new.losses, old.losses),
            standings,
            np.where(wins[:, None], new.thresholds, old.thresholds),
        )

    def score(self, verdict: Verdict, schema: Schema, part: int = -1) -> Score:
        """The score of one part, or by default of all together."""
        rows = slice(None) if part < 0 else self._own[part]
        truth = self._truth if part < 0 else self._rows(rows, schema)
        cuts = verdict.thresholds[self._parts[rows]] if verdict.thresholds.size else None
        truth = replace(truth, schema=schema)
        return score_of(self._net, truth, verdict.answers.of(rows), cuts)

    def by_part(self, verdict: Verdict, schema: Schema) -> list[Score]:
        return [self.score(verdict, schema, part) for part in range(len(self._own))]

    def loaded(self, tensors: Mapping[str, Array]) -> Verdict | None:
        """The verdict in a checkpoint's tensors, if it has one for this validation data."""
        tensors = {f"{_PREFIX}thresholds": np.zeros((len(self._own), 0)), **tensors}
        found = [tensors.get(_PREFIX + name) for name in Verdict.__dataclass_fields__]
        wanted = [len(self._parts)] * 2 + [len(self._own)] * 2
        fits = [None if each is None else len(each) for each in found] == wanted
        return Verdict(*found) if fits else None

    def _rows(self, rows: Array, schema: Schema) -> Dataset:
        """The targets of these rows, without parts, so that they choose no calibration."""
        return replace(self._truth, names=None, parts=None, schema=schema).subset(rows)


def stored(verdict: Verdict | None) -> dict[str, Array]:
    arrays = vars(verdict) if verdict else {}
    return {_PREFIX + name: values for name, values in arrays.items() if values.size}
