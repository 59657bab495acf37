"""Picks a run up again, and says what is no longer as it was."""

import math
from collections.abc import Mapping
from pathlib import Path

from will.base.arrays import Array
from will.base.log import Notices
from will.checkpoints.format import SOLVER_PREFIX
from will.checkpoints.weights import MOST_LISTED
from will.config.findings import listed
from will.runtime.optimiser import Optimiser
from will.training.options import RunOptions
from will.training.runs import BEST, Run
from will.training.stages import TrainingStage
from will.training.state import RunState


def continue_state(
    run: Run, fresh: RunState, options: RunOptions, last: TrainingStage, notices: Notices
) -> RunState:
    """The run's state, brought in line with `fresh`, which a new run would start from."""
    state = run.state
    changed = [
        name for name in state.data | fresh.data if state.data.get(name) != fresh.data.get(name)
    ]
    if changed:
        notices.warn(f"the data has changed since {run.folder} was saved: {listed(changed)}")
    if state.best_epoch and (why := _why_best_is_lost(run, fresh, changed)):
        notices.warn(f"the best epoch is chosen anew from here on, since {why}")
        state.best_epoch, state.best_figures = 0, {}
    if state.steps_per_epoch != fresh.steps_per_epoch:  # schedules tell the epoch from the step
        state.step = state.epoch * fresh.steps_per_epoch + math.ceil(state.samples / options.batch)
    state.data, state.best_by, state.saved_to = fresh.data, fresh.best_by, fresh.saved_to
    state.epochs, state.steps_per_epoch = fresh.epochs, fresh.steps_per_epoch
    state.frozen, state.metric, state.result = fresh.frozen, fresh.metric, fresh.result
    state.refits = fresh.refits
    if fresh.stack.lower() == state.stack.lower():  # and not the checkpoint, named with -m
        state.files, state.overrides = fresh.files, fresh.overrides
    state.stopped_early = state.out_of_patience(options.early_stop, last.start)
    if not state.finished:
        notices.notice(f"resuming {run.folder} after {state.position}")
    return state


def _why_best_is_lost(run: Run, fresh: RunState, changed_data: list[str]) -> str:
    state = run.state
    if state.best_by != fresh.best_by or state.best_by in changed_data:
        return "the earlier losses are of other data"
    if state.metric != fresh.metric:
        return f"epoch {state.best_epoch} was the best by {state.metric}, not by {fresh.metric}"
    return "" if (run.folder / BEST).is_file() else f"{BEST} is gone"


def already_finished(folder: Path, state: RunState) -> str:
    if state.stopped_early:
        how, more = f"it stopped early, at {state.position}", "a larger early_stop"
    else:
        how, more = f"it has done {state.epoch} epochs", f"-s train_epoches={2 * state.epoch}"
    return f"the run in {folder} is already finished: {how}; to train further, resume with {more}"


def load_solver(optimiser: Optimiser, tensors: Mapping[str, Array], notices: Notices) -> None:
    blank = optimiser.stored()
    kept = {k: tensors[k] for k in blank if k in tensors and tensors[k].shape == blank[k].shape}
    if new := [key.removeprefix(SOLVER_PREFIX) for key in blank if key not in kept]:
        notices.warn(f"the solver's state starts from zero for {listed(new, MOST_LISTED)}")
    optimiser.load(blank | kept)
