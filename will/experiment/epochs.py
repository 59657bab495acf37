"""Takes an open run through its stages, and leaves its result in the model."""

from will.experiment.config import Config
from will.experiment.learner import learner_and_feed
from will.experiment.open_run import OpenRun
from will.runtime.score import Score
from will.training import resume
from will.training.checkpointer import Keeper
from will.training.events import EpochDone, Event, Listener
from will.training.loop import Trainer
from will.training.signals import Stop


def train(
    config: Config, run: OpenRun, keeper: Keeper, stop: Stop, emit: Listener
) -> dict[str, Score]:
    """Returns the scores that are known for the last weights."""
    scores = _train_stage(config, run, keeper, stop, emit)
    while not (run.state.finished or config.world.anyone(stop.wanted)):
        run.enter_next_stage(config)
        scores = _train_stage(config, run, keeper, stop, emit)
    return scores


def take_result(run: OpenRun, keeper: Keeper, of_last: dict[str, Score]) -> dict[str, Score]:
    """Goes back to the best epoch if that is the result. Returns the result's known scores."""
    if not run.state.leaves_best:
        return of_last
    model, evaluator, best = run.start.model, run.evaluator, keeper.best()
    model.parameters.load({k: v for k, v in best.tensors.items() if k in model.parameters.slots})
    run.head.take_weights_from(model)
    evaluator.schema = best.schema or evaluator.schema
    return evaluator.of_best_epoch()


def _train_stage(
    config: Config, run: OpenRun, keeper: Keeper, stop: Stop, emit: Listener
) -> dict[str, Score]:
    head, whole = run.head, run.start.model
    with config.backend.running():
        learner, feed = learner_and_feed(config, head)
        if last := run.take_solver_state():
            resume.load_solver(learner.optimiser, last, config.notices)
            last.clear()  # or the run would hold them to its end

    def tell(event: Event) -> None:
        if isinstance(event, EpochDone):  # callbacks use the whole net
            head.give_weights_to(whole)
        emit(event)

    parts = (learner, feed, run.evaluator, keeper, run.state, run.options, stop, config.world)
    try:
        return Trainer(*parts, tell, run.stages).run()
    finally:
        head.give_weights_to(whole)
