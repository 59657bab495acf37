"""The training loop. Every process runs it, and takes each turn together with the others."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import numpy as np

from will.base.arrays import Array
from will.data.feed import Feed
from will.errors import Diverged
from will.parallel.world import World
from will.runtime.ensemble import members_of
from will.runtime.score import Score
from will.runtime.train_step import Learner
from will.solvers.schedules import SchedulePosition
from will.training import crossfit, divergence
from will.training.checkpointer import Keeper
from will.training.divergence import Snapshot
from will.training.evaluator import Evaluator
from will.training.events import EpochDone, EpochStarted, Listener, StepsDone
from will.training.leader import on_leader
from will.training.options import RunOptions
from will.training.signals import Stop
from will.training.stages import TrainingStage, stage_after
from will.training.state import RunState


@dataclass
class Trainer:
    """Advances `state` to the end of its stage, or until told to stop. Either way it is saved."""

    learner: Learner
    feed: Feed
    evaluator: Evaluator
    checkpointer: Keeper
    state: RunState
    options: RunOptions
    stop: Stop
    world: World
    emit: Listener
    stages: list[TrainingStage]

    def run(self) -> dict[str, Score]:
        """Returns the scores that are known for the weights that it leaves."""
        scores: dict[str, Score] = {}
        self._stage = stage_after(self.stages, self.state.epoch)
        with self.learner.model.backend.running(), self.checkpointer.flushing():
            try:
                self.learner.begin(self.feed)
                self._last_good, self._saved_at = self._snapshot(), time.monotonic()
                while not self.state.finished and self.state.epoch < self._stage.stop:
                    if not self._train_epoch():
                        return {}
                    scores = self._close_epoch()
                    if self.world.anyone(self.stop.wanted):
                        break
            finally:
                self.learner.close()
        return scores

    def _train_epoch(self) -> bool:
        """Take the epoch's remaining steps. False if it was stopped before its end."""
        state, epoch = self.state, self.state.epoch + 1
        between_looks = self.learner.steps_between_looks
        began = time.perf_counter() - state.seconds
        self._order = order = self.feed.begin_epoch(epoch, self.options.batch)
        self._first_step = state.step - math.ceil(state.samples / self.options.batch)
        self._good_samples = state.samples
        self.emit(EpochStarted(epoch, state.epochs, len(order), state.samples))
        for indices, position in self._steps(state.samples, len(order), state.step):
            self.learner.step(indices, position)
            state.step += 1
            state.samples += len(indices)
            if state.step % between_looks and state.samples < len(order):
                continue
            state.loss_sum += self.learner.take_loss()
            state.seconds = time.perf_counter() - began
            if not math.isfinite(state.loss_sum):
                self._diverged()
            self.emit(StepsDone(epoch, state.step, state.samples, state.loss_sum / state.samples))
            if state.samples < len(order) and self.world.anyone(self._wants_saving()):
                self._require_finite_weights()
                self._save()
                if self.world.anyone(self.stop.wanted):
                    return False
                began = time.perf_counter() - state.seconds
        return True

    def _steps(self, start: int, stop: int, step: int) -> Iterator[tuple[Array, SchedulePosition]]:
        batch = self.options.batch
        for at, first in enumerate(range(start, stop, batch)):
            yield self._order[first : first + batch], self._position(step + at)

    def _position(self, step: int) -> SchedulePosition:
        """The step's position within the present stage."""
        stage, steps = self._stage, math.ceil(len(self._order) / self.options.batch)
        return SchedulePosition(max(step - stage.start * steps, 0), steps, stage.stop - stage.start)

    def _close_epoch(self) -> dict[str, Score]:
        state, evaluator = self.state, self.evaluator
        self._require_finite_weights()
        epoch = state.epoch + 1
        scores = evaluator.after_epoch(epoch)
        self._require_finite(scores)
        train_loss = state.loss_sum / state.samples
        if evaluator.best_by == "train":
            state.offer_best(epoch, train_loss, train_loss)
        elif score := scores.get(evaluator.best_by):
            if evaluator.waits_for_loss and score.loss < state.lowest_loss:
                state.best_epoch = 0
            state.offer_best(epoch, score.metrics[state.metric], score.loss)
            for name, expected in evaluator.of_best_epoch().items():
                state.best_figures = expected.figures(name)
        done = EpochDone(
            epoch=epoch,
            epochs=state.epochs,
            learn_rate=self.learner.optimiser.rate(self._position(self._first_step)),
            train_samples=state.samples,
            train_loss=train_loss,
            train_seconds=state.seconds,
            scores=scores,
            earlier=tuple(state.history),
            best_epoch=state.best_epoch or None,
            best_by=evaluator.best_by,
            metric=state.metric,
        )
        state.history.append(done.to_json())
        state.epoch, state.samples, state.loss_sum, state.seconds = epoch, 0, 0.0, 0.0
        state.stopped_early = state.out_of_patience(self.options.early_stop, self.stages[-1].start)
        self._save()
        self.emit(done)
        return scores

    def _wants_saving(self) -> bool:
        overdue = time.monotonic() - self._saved_at >= 60 * self.options.save_minutes
        return self.stop.wanted or overdue

    def _snapshot(self) -> Snapshot:
        self.learner.optimiser.use_average()
        parameters, left_out = self.learner.model.parameters, self.checkpointer.left_out
        weights = parameters.stored(parameters.slots.keys() - left_out if left_out else None)
        return Snapshot(weights, self.learner.optimiser.stored(), self.state.step)

    def _require_finite_weights(self) -> None:
        """A step's loss is taken before its update, so it does not vouch for the weights."""
        self.learner.optimiser.use_average()
        blocks = (member.parameters.values for member in members_of(self.learner.model))
        if self.world.anyone(not all(np.isfinite(block).all() for block in blocks)):
            self._diverged()

    def _save(self) -> None:
        del self._last_good  # first, or a large net would lie in memory once more
        snapshot = self._snapshot()
        solver = snapshot.solver | crossfit.stored(self.evaluator.best)
        self.checkpointer.keep(snapshot.weights, solver, self.evaluator.schema, self.state)
        self._last_good, self._good_samples = snapshot, self.state.samples
        self._saved_at = time.monotonic()

    def _require_finite(self, scores: dict[str, Score]) -> None:
        for name in (name for name, score in scores.items() if not math.isfinite(score.loss)):
            place = on_leader(
                self.world,
                partial(divergence.trace_evaluation, self.learner.model, self.evaluator.sets[name]),
            )
            self._give_up(f"the {name} loss is NaN or infinite after step {self.state.step}", place)

    def _diverged(self) -> NoReturn:
        steps = self._steps(self._good_samples, self.state.samples, self._last_good.step)
        trace = partial(
            divergence.trace_training, self.learner.model, self.feed, self.options, self._last_good
        )
        before = self.state.step - self._position(self.state.step).step
        found = on_leader(self.world, lambda: trace(steps))
        step, place = (before + found[0], found[1]) if found else (self.state.step, "")
        self._give_up(f"training turned NaN or infinite at step {step}", place)

    def _give_up(self, what: str, place: str) -> NoReturn:
        self.learner.model.parameters.load(self._last_good.weights)
        where = f", first in {place}" if place else "; repeating the steps did not show where"
        raise Diverged(
            f"{what}, in epoch {self.state.epoch + 1}{where}\n{divergence.REMEDIES}\n"
            f"no checkpoint was overwritten: {self.checkpointer.what_is_left()}"
        )
