"""Writes a run's checkpoints."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from will.base.arrays import Array
from will.base.files import require_writable
from will.checkpoints.format import Checkpoint, write_checkpoint
from will.data.schema import Schema
from will.errors import WillError
from will.parallel.world import World
from will.plan.parameters import Parameters
from will.training.backbone import SharedBackbone
from will.training.leader import on_leader
from will.training.numbering import numbered_path
from will.training.options import RunOptions
from will.training.runs import BEST, LAST, REFIT
from will.training.sharing import shareable
from will.training.state import RunState
from will.training.writer import Writer


class InMemory:
    """Stands in for a `Checkpointer`, in training that is never resumed."""

    left_out: frozenset[str] = frozenset()

    def keep(
        self,
        weights: dict[str, Array],
        solver: dict[str, Array],
        schema: Schema,
        state: RunState,
    ) -> None:
        if not state.samples and state.best_epoch == state.epoch:
            self._best = Checkpoint(weights, schema=schema)

    def best(self) -> Checkpoint:
        return self._best

    def flushing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def what_is_left(self) -> str:
        return "this was after the run's own epochs, which are saved"


class Checkpointer:
    """`blank` holds what all of the run's checkpoints share, such as the config."""

    def __init__(
        self,
        folder: Path,
        blank: Checkpoint,
        parameters: Parameters,
        options: RunOptions,
        world: World,
    ) -> None:
        self.folder, self._blank, self._options, self._world = folder, blank, options, world
        self.backbone = SharedBackbone(folder, parameters)
        self.left_out = self.backbone.names
        """The tensors that `keep` is not to be given."""
        self._writer = Writer(parameters, self.backbone, options.save_minutes)

    def keep(
        self,
        weights: dict[str, Array],
        solver: dict[str, Array],
        schema: Schema,
        state: RunState,
    ) -> None:
        """Saves. last.safetensors goes last, so that after a kill the rest is written again."""
        model = replace(self._blank, tensors=weights, schema=schema)

        def write() -> None:
            if not state.samples:
                self._keep_epoch(model, state)
            last = replace(model, tensors=weights | solver, progress=state.to_json())
            self._writer.write_soon(self.folder / LAST, last, _result_of(state))
            self._writer.flush_if_due()

        self._guarded(write)

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Writes what was last kept, however the block ends."""
        try:
            yield
        except BaseException:
            with suppress(WillError):  # the first error says more
                self._writer.flush()
            raise
        self._guarded(self._writer.flush)

    def best(self) -> Checkpoint:
        """The best epoch's checkpoint, which may lack the tensors that are `left_out`."""
        return on_leader(self._world, lambda: self.backbone.read_without(self.folder / BEST))

    def keep_result(
        self, result: Checkpoint, state: RunState, refitted: bool, is_kept: bool
    ) -> Path:
        """`result` has all of the net's tensors. Only a run that `is_kept` needs a whole file."""
        path = self.folder / (REFIT if refitted else BEST if state.leaves_best else LAST)
        result = replace(result, progress={"epoch": state.result_epoch})
        if save_file := self._options.save_file:
            self._guarded(lambda: write_checkpoint(save_file, shareable(result)))
        if is_kept:
            self._guarded(lambda: self.backbone.leave_in(path, result if refitted else None))
        return self._options.save_file or path

    def what_is_left(self) -> str:
        with suppress(WillError):
            self._writer.flush()
        last = self.folder / LAST
        return f"{last} is whole" if last.is_file() else "nothing was saved yet"

    def _keep_epoch(self, model: Checkpoint, state: RunState) -> None:
        epoch, period = state.epoch, self._options.numbering_period
        if state.best_epoch == epoch:
            label = {"best_by": state.best_by, "best_loss": state.best_loss}
            if state.metric != "loss":
                label |= {"metric": state.metric, "best_score": state.best_score}
            best = replace(model, progress={"epoch": epoch, **label})
            self._writer.write_soon(self.folder / BEST, best, REFIT if state.refits else LAST)
        if period and epoch % period == 0:
            model = replace(model, progress={"epoch": epoch})
            if pattern := self._options.save_format:
                row = state.history[-1]
                accuracy = row["test_accuracy"] or row.get("validation_accuracy")
                require_writable(path := numbered_path(pattern, epoch, accuracy))
                # A file outside the run's folder is one that the user may hand on.
                model = model if path.parent == self.folder else shareable(model)
                self._writer.write_whole(path, model)
            else:
                path = self.folder / f"epoch-{epoch}.safetensors"
                self._writer.write(path, model, _result_of(state))

    def _guarded(self, write: Callable[[], None]) -> None:
        try:
            on_leader(self._world, write)
        except WillError as error:
            raise WillError(
                f"{error}\n{self.what_is_left()}; fix the cause, then continue with --resume"
            ) from error


def _result_of(state: RunState) -> str:
    """The name of the run's result, as far as it is known yet."""
    return REFIT if state.refits else BEST if state.leaves_best else LAST


Keeper = Checkpointer | InMemory
