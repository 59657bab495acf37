"""The training loop."""

import math
import time
from collections.abc import Mapping

from will.data.dataset import Dataset
from will.data.feed import Feed
from will.errors import WillError
from will.evaluation import evaluate
from will.parallel.learner import Learner
from will.schedules import Moment
from will.training.events import EpochDone, EpochStarted, Listener, StepsDone
from will.training.options import RunOptions


class Trainer:
    def __init__(
        self,
        learner: Learner,
        feed: Feed,
        judged: Mapping[str, Dataset],
        options: RunOptions,
        emit: Listener,
    ) -> None:
        self._learner, self._feed, self._judged = learner, feed, judged
        self._options, self._emit = options, emit
        self._step = 0

    def run(self) -> None:
        with self._learner.model.backend.running():
            try:
                self._learner.begin(self._feed)
                for epoch in range(1, self._options.train_epoches + 1):
                    self._emit(self._epoch(epoch))
            finally:
                self._learner.close()

    def _epoch(self, epoch: int) -> EpochDone:
        options, model = self._options, self._learner.model
        began = time.perf_counter()
        order = self._feed.begin_epoch(epoch)
        self._emit(EpochStarted(epoch, options.train_epoches, len(order)))
        starts = range(0, len(order), options.batch)
        rate = self._learner.optimiser.rate(Moment(self._step, len(starts), options.train_epoches))
        loss = 0.0
        for start in starts:
            moment = Moment(self._step, len(starts), options.train_epoches)
            self._learner.step(order[start : start + options.batch], moment)
            self._step += 1
            done = min(start + options.batch, len(order))
            if done == len(order) or self._step % model.backend.steps_between_looks == 0:
                loss += self._learner.take_loss()
                if not math.isfinite(loss):
                    raise WillError(f"the loss is {loss} at step {self._step}; lower the rate")
                self._emit(StepsDone(epoch, self._step, done, loss / done))
        seconds = time.perf_counter() - began
        due = epoch == options.train_epoches or (
            options.test_epoch and not epoch % options.test_epoch
        )
        scores = {name: evaluate(model, data) for name, data in self._judged.items() if due}
        return EpochDone(
            epoch, options.train_epoches, rate, len(order), loss / len(order), seconds, scores
        )
