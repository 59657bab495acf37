"""Picks a run up again, and says what is no longer as it was."""

import math
from collections.abc import Mapping
from pathlib import Path

from will.base.arrays import Array
from will.base.files import same_path
from will.base.log import Notices
from will.checkpoints.format import SOLVER_PREFIX
from will.checkpoints.matching import listed
from will.config import ini
from will.errors import InputError
from will.runtime.optimiser import Optimiser
from will.training.options import RunOptions
from will.training.runs import BEST, LAST, Run, Runs
from will.training.state import RunState


def folder_to_resume(runs: Runs, model_file: Path | None, notices: Notices) -> Path | None:
    """None if the latest run ended before its first checkpoint, and so starts again."""
    run, folders = runs.latest(), runs.folders()
    named_run = model_file is not None and model_file.name == LAST
    if model_file and named_run and not (run and same_path(run.state.started_from, model_file)):
        return model_file.parent
    if folders and not (folders[0] / LAST).is_file():
        if run is None or run.state.finished:
            notices.notice(f"the run in {folders[0]} has no checkpoint; starting it again")
            return None
        notices.notice(f"the run in {folders[0]} has no checkpoint; taking the one before")
    if run is None:
        raise InputError(
            f"there is nothing to resume: {runs.output_dir} holds no run of {runs.stack}; "
            "name the INI files that the run had, or leave out --resume to start a new one"
        )
    return run.folder


def changed_settings(
    before: str, now: str, only_sections: Mapping[str, object] | None = None
) -> str:
    """The differences between two merged configs, in words."""
    old, new = _values(before), _values(now)
    changes = []
    for place, (name, _) in (old | new).items():
        was, is_now = (each[place][1] if place in each else "" for each in (old, new))
        if was != is_now and (only_sections is None or place[0] in only_sections):
            changes.append(f"{name} was {was[:60] or 'not set'} and is {is_now[:60] or 'not set'}")
    return listed(changes, "; ")


def _values(text: str) -> dict[tuple[str, str], tuple[str, str]]:
    return {
        (e.section, ini.fold(e.key)): (
            e.key if e.section == ini.COMMON else f"{e.section}.{e.key}",
            e.value,
        )
        for e in ini.parse(text, "")[0]
    }


def continue_state(
    run: Run, fresh: RunState, config: str, options: RunOptions, notices: Notices
) -> RunState:
    """The run's state, brought in line with `fresh`, which a new run would start from."""
    state = run.state
    if changes := changed_settings(run.last.config, config):
        notices.warn(f"the config has changed since {run.folder} was saved: {changes}")
    changed = [
        name for name in state.data | fresh.data if state.data.get(name) != fresh.data.get(name)
    ]
    if changed:
        notices.warn(f"the data has changed since {run.folder} was saved: {listed(changed)}")
    comparable = state.best_by == fresh.best_by and state.best_by not in changed
    if state.best_epoch and not (comparable and (run.folder / BEST).is_file()):
        why = f"{BEST} is gone" if comparable else "the earlier losses are of other data"
        notices.warn(f"the best epoch is chosen anew from here on, since {why}")
        state.best_epoch = 0
    if state.steps_per_epoch != fresh.steps_per_epoch:  # schedules tell the epoch from the step
        state.step = state.epoch * fresh.steps_per_epoch + math.ceil(state.samples / options.batch)
    state.data, state.best_by, state.saved_to = fresh.data, fresh.best_by, fresh.saved_to
    state.epochs, state.steps_per_epoch = fresh.epochs, fresh.steps_per_epoch
    state.frozen = fresh.frozen
    state.stopped_early = state.out_of_patience(options.early_stop)
    if not state.finished:
        notices.notice(f"resuming {run.folder} after {state.position}")
    return state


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
        notices.warn(f"the solver's state starts from zero for {listed(new)}")
    optimiser.load(blank | kept)
