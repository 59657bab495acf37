"""The facade: loads the INI stack, and brings net, weights and data together."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from will.backends.base import Backend
from will.backends.options import OF_THIS_MACHINE
from will.catalogue import Vocabularies, built_in_registry
from will.checkpoint import Checkpoint, load_weights, read_checkpoint, write_checkpoint
from will.config.ini import COMMON
from will.config.stack import Stack
from will.data.dataset import Data, Encoding
from will.data.feed import Feed
from will.data.sources import Sources
from will.errors import InputError
from will.evaluation import evaluate
from will.files import require_writable, write_atomically
from will.model import Model
from will.notices import Notices
from will.optimiser import Optimiser
from will.parallel.devices import replica_backend
from will.parallel.learner import make_learner
from will.parallel.world import join_world
from will.reports.progress import Progress
from will.reports.run_files import run_listeners
from will.settings import Settings, read_settings
from will.training import runs
from will.training.events import EpochDone, Event, Listener, TrainingDone
from will.training.loop import Trainer
from will.training.options import OF_ONE_RUN


class Brain:
    """Load INI files, then train or test. Brains share nothing with each other."""

    def __init__(self, *, strict: bool = False, quiet: bool = False) -> None:
        self.world = join_world()
        self.stack = Stack()
        self.registry = built_in_registry()
        self.notices = Notices(quiet=quiet or not self.world.leads)
        self.encoding: Encoding | None = None
        self._strict = strict
        self._model_file: Path | None = None

    def load(self, file: str | Path) -> None:
        """Add an INI file, above those loaded so far."""
        self.stack.load(file)

    def load_model(self, file: str | Path) -> None:
        """Take the weights from a checkpoint, and put its config at the bottom of the stack."""
        self._model_file = Path(file)
        common = Vocabularies(self.registry)(COMMON)
        banned = {
            key for key, (first, *_) in common.items() if first.name in OF_ONE_RUN + OF_THIS_MACHINE
        }
        self.stack.rest_on(read_checkpoint(self._model_file).config, str(file), banned)

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.stack, self.registry, self.notices, self._strict)

    @cached_property
    def backend(self) -> Backend:
        settings = self.settings
        device, batch = settings.device, settings.run.batch
        backend = replica_backend(device, settings.net, batch, self.notices, self.world)
        if device.kernels != "reference":
            backend.rules[:0] = self.registry.rules
        return backend

    @cached_property
    def model(self) -> Model:
        run = self.settings.run
        return Model(self.settings.net, self.backend, run.batch, run.seed)

    @cached_property
    def sources(self) -> Sources:
        settings = self.settings
        shapes = (settings.net.input.shape, settings.net.output.shape)
        return Sources(settings.data, settings.preparer, shapes, settings.run.seed, self.notices)

    @property
    def output_dir(self) -> Path:
        files = self.stack.files or ([self._model_file] if self._model_file else [])
        return self.settings.run.output_dir or runs.default_output_dir(files)

    def restore(self) -> Path:
        """Load the trained weights that testing, predicting and exporting use; say which."""
        run = self.settings.run
        path = self._model_file or (run.load_file if run.load_net else None)
        path = path or runs.latest_checkpoint(self.output_dir) or run.save_file
        if path is None:
            raise InputError("there are no trained weights; train first, or name them with -m")
        self._load_weights(path)
        self.notices.notice(f"using the weights in {path}")
        return path

    def snapshot(self) -> Checkpoint:
        """The present weights, with what is needed to use them elsewhere."""
        return Checkpoint(self.model.parameters.stored(), self.settings.text, self.encoding)

    def fit(self, listeners: Iterable[Listener] = ()) -> tuple[Data, TrainingDone]:
        run = self.settings.run
        start = self._model_file or (run.load_file if run.load_net else None)
        if start and start == run.save_file and not start.exists():
            self.notices.notice(f"{start} does not exist yet, so this run starts from new weights")
        elif start:
            self._load_weights(start)
        data = self.sources.load(self.encoding)
        self.encoding = data.encoding
        if data.train is None:
            raise InputError("there is no training data; set train_data_file, or use_mnist = 1")
        judged = {"train": data.train} if run.test_train else {}
        judged |= {"test": data.test} if data.test and run.test_test else {}
        if not run.train_epoches:
            scores = {name: evaluate(self.model, each) for name, each in judged.items()}
            return data, TrainingDone([], scores, None, None)
        if run.save_file:
            require_writable(run.save_file)
        folder = runs.new_run(self.output_dir)
        write_atomically(folder / "config.ini", self.settings.text.encode())
        epochs: list[EpochDone] = []
        everyone: list[Listener] = [] if self.notices.quiet else [Progress(run.out_interval)]
        everyone += run_listeners(folder, self.settings, self.model, data, self.notices)
        everyone += listeners

        def emit(event: Event) -> None:
            if isinstance(event, EpochDone):
                epochs.append(event)
                write_checkpoint(folder / runs.LAST, self.snapshot())
            for listener in everyone:
                listener(event)

        with self.backend.running():
            optimiser = Optimiser(self.model, run.clip_norm)
            learner = make_learner(
                self.model, optimiser, run.seed, self.settings.device, self.world, self.notices
            )
        Trainer(
            learner, Feed(data.train, self.settings.preparer, run.seed), judged, run, emit
        ).run()
        if run.save_file:
            write_checkpoint(run.save_file, self.snapshot())
        history: list[dict[str, Any]] = [epoch.to_json() for epoch in epochs]
        done = TrainingDone(history, epochs[-1].scores, folder, run.save_file or folder / runs.LAST)
        emit(done)
        return data, done

    def _load_weights(self, path: Path) -> None:
        checkpoint = read_checkpoint(path)
        load_weights(self.model.parameters, checkpoint, path)
        self.encoding = checkpoint.encoding
