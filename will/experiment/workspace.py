"""One stack of configs, and what is built from it on demand: net, backend, weights and data."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from will.backends.base import Backend
from will.backends.options import OF_THIS_MACHINE
from will.base.arrays import Array, to_host
from will.base.files import same_path
from will.base.log import Notices, to_stderr
from will.builder.builtins import Vocabularies, built_in_registry
from will.builder.settings import Settings, read_settings
from will.checkpoints.format import Checkpoint, is_safetensors, read_checkpoint
from will.checkpoints.matching import Weights, head
from will.config import ini
from will.config.stack import Stack
from will.data.dataset import Data, Dataset, Preprocessing
from will.data.sources import Sources
from will.errors import InputError
from will.matrix import Matrix
from will.parallel.devices import replica_backend
from will.parallel.mpi import join_world
from will.runtime.memory_estimate import require_memory
from will.runtime.model import Model
from will.training.options import OF_ONE_RUN
from will.training.resume import changed_settings
from will.training.runs import Runs

_FINE_TUNE = "to keep the layers that fit and train the others anew, train with fine_tune = 1"


class Workspace:
    """What the command line's actions and the Python interface share. None of it is public."""

    def __init__(self, *, strict: bool = False, quiet: bool = False) -> None:
        self.world = join_world()
        self.stack = Stack()
        self.registry = built_in_registry()
        leads = self.world.leads
        self.notices = Notices(to_stderr if leads else lambda _: None, quiet or not leads)
        self.model_file: Path | None = None
        self.preprocessing: Preprocessing | None = None
        self.data: Data | None = None
        """What was last loaded for training."""
        self.held: Weights | None = None
        """The weights that `model` has or is to get, unless it is untrained."""
        self.trained = False
        """Whether `model` was trained since the config last changed."""
        self._strict, self._prepared = strict, False
        self._named_start: Path | None = None

    def name_model(self, path: Path) -> None:
        """Take the weights from a file, and put its config at the bottom of the stack."""
        config = read_checkpoint(path).config if is_safetensors(path) else ""
        self.forget()
        self.model_file, self._named_start = path, None
        banned = {
            key
            for key, options in Vocabularies(self.registry)(ini.COMMON).items()
            if any(each.name in OF_ONE_RUN + OF_THIS_MACHINE for each in options)
        }
        self.stack = self.stack.on_model(config, path, banned)

    def forget(self) -> None:
        """After a change of config, build everything anew. Trained weights carry over."""
        if self.trained and self.held:
            self.held = Weights(self.held.path, self.snapshot())
        self.trained, self._prepared, self.data = False, False, None
        for name in ("settings", "backend", "model", "sources"):
            vars(self).pop(name, None)

    @cached_property
    def settings(self) -> Settings:
        if self.model_file and not self.stack.entries:
            raise InputError(f"{self.model_file}: it holds no config; name the net's INI with -c")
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
        require_memory(self.settings.net, self.backend, run.batch, training=False)
        return Model(self.settings.net, self.backend, run.batch, run.seed)

    @cached_property
    def sources(self) -> Sources:
        settings = self.settings
        net = settings.net
        return Sources(
            settings.data,
            settings.preparer,
            (net.input.shape, net.output.shape),
            settings.run.seed,
            self.notices,
            net=net,
            threads=self.backend.threads,
        )

    @property
    def runs(self) -> Runs:
        files = self.stack.files or ([self.model_file] if self.model_file else [])
        return Runs(files, self.settings.run.output_dir, self.stack.entries)

    @property
    def input_files(self) -> list[Path]:
        """The INI and data files, which no output may replace."""
        named = vars(self.settings.data).values()
        return [*self.stack.files, *(each for each in named if isinstance(each, Path))]

    def restore(self) -> Path:
        """Load the trained weights that testing, predicting and exporting use, and say which."""
        if not (self.trained and self.held):
            path = self.model_file or self.runs.trained_weights(self.settings.run, self.notices)
            self.hold(self._read(path))
            self._named_start, self._prepared = self._start_file(), True
        assert self.held is not None
        self.notices.notice(f"using the weights in {self.held.path}")
        return self.held.path

    def snapshot(self) -> Checkpoint:
        """The present weights, with what is needed to use them elsewhere."""
        return Checkpoint(self.model.parameters.stored(), self.settings.text, self.preprocessing)

    def prepare(self) -> None:
        """Give the model its starting weights, unless it has those or later ones."""
        if not (self._prepared or self.trained):
            self.model  # noqa: B018 - a net that cannot be built is refused now
            if start := self.starting_weights():
                self.start_from(start, None)
            self._prepared = True

    def ready_model(self) -> Model:
        """The model, for Python calls that compute with whichever weights it has."""
        self.prepare()
        if self.held is None:
            self.notices.notice("the net is untrained; train it, or call load_model() or restore()")
        return self.model

    def inputs(self, x: ArrayLike) -> Dataset:
        self.prepare()
        samples, size = as_array(x), self.settings.net.input.shape.size
        if samples.ndim and samples.size == size and len(samples) > 1:
            raise InputError(
                f"x has the shape {samples.shape}, which is one sample; samples come first, "
                "so pass [x]"
            )
        return self.sources.from_arrays(samples, None, self.preprocessing or Preprocessing())

    def outputs(self, dataset: Dataset) -> Array:
        """(N, C, H, W), in the targets' own units."""
        outputs = self.ready_model().predict(dataset)
        return dataset.preprocessing.in_target_units(outputs).astype(outputs.dtype, copy=False)

    def test_data(self) -> Data:
        return require_test_data(self.sources.load(self.preprocessing, training=False))

    def starting_weights(self) -> Weights | None:
        """Those that the config names, unless they were loaded before and have moved on since."""
        run, path = self.settings.run, self._start_file()
        if path is None or path == self._named_start:
            return self.held
        first_run = not self.model_file and same_path(path, run.save_file) and not path.exists()
        if first_run and run.train_epoches:
            self.notices.notice(f"{path} does not exist yet, so this run starts from new weights")
        else:
            self.held = self._read(path)
        self._named_start = path
        return self.held

    def preprocessing_for(self, start: Weights | None) -> Preprocessing | None:
        """How to read the data that training from `start` is to use."""
        if start is None:
            return self.preprocessing if self.trained else None
        if self.settings.run.fine_tune:
            return start.preprocessing_to_fine_tune(self.settings.net)
        start.for_all_of(self.settings.net, self.notices, _FINE_TUNE)
        return start.checkpoint.preprocessing

    def hold(self, weights: Weights, remedy: str = _FINE_TUNE) -> None:
        """Give the model all of these weights."""
        net, config = self.settings.net, weights.checkpoint.config
        self.model.parameters.load(weights.for_all_of(net, self.notices, remedy))
        self.held, self.preprocessing, self.data = weights, weights.checkpoint.preprocessing, None
        if config and (changes := changed_settings(config, self.settings.text, net.layers)):
            self.notices.warn(f"the layers have changed since {weights.path} was saved: {changes}")

    def start_from(self, weights: Weights, preprocessing: Preprocessing | None) -> list[str]:
        """Like `hold`, but it heeds `fine_tune`. Returns the names of the ops that it froze."""
        net, run = self.settings.net, self.settings.run
        if not run.fine_tune:
            self.hold(weights)
            return []
        loaded = weights.to_fine_tune(net, preprocessing, self.notices)
        frozen = [node.name for node in loaded if run.freeze_loaded and node not in head(net)]
        self.freeze(frozen)
        self.model.parameters.initialise(run.seed)
        self.model.parameters.load(weights.tensors_of(loaded))
        self.held, self.preprocessing = weights, preprocessing or self.preprocessing_for(weights)
        return frozen

    def freeze(self, names: list[str]) -> None:
        """It drops the model, whose memory is laid out by what learns."""
        if names:
            self.notices.notice(f"frozen: {', '.join(names)}")
            chosen = set(names)
            for node in self.settings.net.nodes:
                node.frozen |= node.name in chosen
            vars(self).pop("model", None)

    def _read(self, path: Path) -> Weights:
        run = self.settings.run
        if path == run.load_file and not os.path.exists(path):  # noqa: PTH110 - it never raises
            raise InputError(
                f"{run.where('load_file')}load_file = {path}: there is no such file of weights; "
                "fix the name, or set load_net = 0"
            )
        return Weights.read(path, self.settings.net)

    def _start_file(self) -> Path | None:
        run = self.settings.run
        return self.model_file or (run.load_file if run.load_net else None)


def require_test_data(data: Data) -> Data:
    if data.test is None:
        raise InputError("there is no test data; set test_data_file, or use_mnist = 1")
    return data


def as_array(values: ArrayLike) -> Array:
    """Samples first. A Matrix has one to a column."""
    if isinstance(values, Matrix):
        return to_host(values.tensor)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"the samples do not form an array: {error}") from error
