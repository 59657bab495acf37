"""How a run ended, and which weights it leaves, in words."""

from pathlib import Path

from will.reports.metrics import METRIC_NAMES
from will.training.metric import HIGHER_IS_BETTER
from will.training.resume import already_finished
from will.training.runs import BEST
from will.training.state import RunState


def ending(state: RunState, folder: Path, was_finished: bool, waits_for_loss: bool) -> list[str]:
    parts = []
    if was_finished:
        parts.append(already_finished(folder, state))
    elif state.stopped_early or not state.finished:
        how = "early" if state.stopped_early else "on request"
        parts.append(f"stopped {how}, after {state.position}")
    score = f"{state.best_by} {METRIC_NAMES[state.metric]}"
    score += " from the lowest loss on" if waits_for_loss else ""
    if state.leaves_best:
        extreme = "highest" if state.metric in HIGHER_IS_BETTER else "lowest"
        parts.append(f"the result is epoch {state.best_epoch}, which had the {extreme} {score}")
        return parts if was_finished else ["; ".join(parts)]
    if state.best_epoch:
        parts.append(f"best by {score}: epoch {state.best_epoch}, in {folder / BEST}")
    elif state.result == "best":
        parts.append(f"the result is the last weights, since no epoch was judged by {score}")
    return parts
