"""Which data is evaluated when, and which of it decides the best epoch."""

from collections.abc import Iterable

from will.base.log import Notices
from will.data.dataset import Data, Dataset
from will.errors import InputError
from will.parallel.world import World
from will.runtime.evaluation import Score, evaluate
from will.runtime.model import Model
from will.training.leader import on_leader
from will.training.options import RunOptions


class Evaluator:
    def __init__(self, model: Model, data: Data, options: RunOptions, world: World) -> None:
        self._model, self._options, self._world = model, options, world
        wanted = {
            "train": data.train if options.test_train else None,
            "validation": data.validation,
            "test": data.test if options.test_test else None,
            "extra_test": data.extra_test,
        }
        self.sets: dict[str, Dataset] = {name: each for name, each in wanted.items() if each}
        self.best_by = next((name for name in ("validation", "test") if name in self.sets), "train")

    def require_data_to_stop_by(self, notices: Notices) -> None:
        if not self._options.early_stop or self.best_by == "validation":
            return
        start = f"{self._options.where('early_stop')}early_stop has no validation data"
        remedy = "set validation_split or validation_data_file"
        if self.best_by == "train":
            raise InputError(f"{start}; {remedy}")
        notices.warn(f"{start}, so it watches the test loss, which flatters the result; {remedy}")

    def after_epoch(self, epoch: int) -> dict[str, Score]:
        options = self._options
        periodic = options.test_epoch and epoch % options.test_epoch == 0
        if periodic or epoch == options.train_epoches:
            return self._evaluate(name for name in self.sets if name != "extra_test")
        return self._evaluate([self.best_by] if options.early_stop else [])

    def at_the_end(self, known: dict[str, Score]) -> dict[str, Score]:
        """Every set's score, given those already known for the present weights."""
        scores = known | self._evaluate(name for name in self.sets if name not in known)
        return {name: scores[name] for name in self.sets}

    def _evaluate(self, names: Iterable[str]) -> dict[str, Score]:
        return on_leader(
            self._world, lambda: {name: evaluate(self._model, self.sets[name]) for name in names}
        )
