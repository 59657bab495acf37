"""The Python interface. docs/python.md says which names are public."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from will.base.files import require_writable
from will.checkpoints.format import write_checkpoint
from will.checkpoints.pretrained import is_all_pretrained
from will.config import ini
from will.data.dataset import Data, Preprocessing
from will.data.samples import Samples
from will.data.sources import ARRAYS
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.experiment.fitting import Fitting
from will.experiment.predictor import Predictor, as_array
from will.experiment.sizing import sized_for_training
from will.experiment.start import Loader
from will.experiment.views import DataView, NetView
from will.reports.history import History
from will.runtime.evaluation import evaluate
from will.training.events import Listener
from will.training.signals import Stop

T = TypeVar("T", bound=type)


class Brain:
    """Load INI files, then train, test and predict. Brains share nothing with each other.

    `strict` makes config warnings errors; `quiet` drops progress and notices.
    """

    def __init__(self, *, strict: bool = False, quiet: bool = False) -> None:
        self._experiment = Experiment(Config.blank(strict, quiet))
        self._training: Stop | None = None

    def load(self, file: str | PathLike[str]) -> None:
        """Add an INI file, above everything loaded or set so far."""
        self._change(self._experiment.with_stack(self._config.stack.with_file(Path(file))))

    def load_model(self, file: str | PathLike[str]) -> None:
        """Like `-m`: take a checkpoint's weights, and its config as the bottom of the stack."""
        self._change(self._experiment.with_model(Path(file)))

    def set_options(self, section: str = ini.COMMON, text: str = "", /, **values: object) -> None:
        """Set `key = value; key = value`, or keywords, in a section: by default in [will]."""
        if not (isinstance(section, str) and isinstance(text, str)):
            raise InputError("set_options takes text or keywords; pass a dict as **options")
        if not text and "=" in section:
            section, text = ini.COMMON, section
        if not section.strip() or not (text or values):
            raise InputError('set_options takes a section and options: ("layer_a", "node = 10")')
        assignments = (f"{key}={_spelt(value)}" for key, value in values.items())
        stack = self._config.stack.with_options(section, text, *assignments)
        self._change(self._experiment.with_stack(stack))

    def register(self, thing: T) -> T:
        """Add a layer, activation, solver or the like to this Brain. It works as a decorator."""
        self._change(self._experiment.with_stack(self._config.stack))
        self._config.registry.add(thing)
        return thing

    def init(self) -> None:
        """Check the config, build the net and load the weights that the config names."""
        self._experiment = self._experiment.ready()

    def run(
        self, *, callbacks: Iterable[Listener] = (), resume: bool = False
    ) -> list[dict[str, Any]]:
        """Train on the data that the config names. Returns a row for each epoch."""
        return self._fit(sized_for_training(self._experiment, resume), None, callbacks, resume)

    def train(
        self,
        x: ArrayLike,
        y: ArrayLike | None = None,
        *,
        validation: tuple[ArrayLike, ArrayLike | None] | None = None,
        callbacks: Iterable[Listener] = (),
        resume: bool = False,
    ) -> list[dict[str, Any]]:
        """Like `run`, on arrays with samples first. An autoencoder needs no `y`."""
        if validation is not None and not (
            isinstance(validation, tuple | list) and len(validation) == 2
        ):
            raise InputError("validation is a pair (x, y); for a fraction, set validation_split")

        samples = Samples(ARRAYS, as_array(x), self._targets(y))
        experiment = sized_for_training(self._experiment, resume, samples)

        def load(preprocessing: Preprocessing | None) -> Data:
            sources = experiment.config.sources
            data = sources.training_data(samples.x, samples.y, preprocessing)
            if validation is None:
                return data
            if data.validation is not None:
                raise InputError("the config has validation data already; give only one of the two")
            arrays = as_array(validation[0]), self._targets(validation[1])
            return replace(data, validation=sources.from_arrays(*arrays, data.preprocessing))

        return self._fit(experiment, load, callbacks, resume)

    def stop(self) -> None:
        """From a callback or another thread: end training after this step, and save."""
        if stop := self._training:
            stop.wanted = True

    def restore(self) -> Path:
        """Load the trained weights that `--test` would use, and return their path."""
        self._experiment = self._experiment.restored
        return self._experiment.weights_file

    def test(self, x: ArrayLike | None = None, y: ArrayLike | None = None) -> dict[str, Any]:
        """The figures of `--test --json`, for these arrays or else for the config's test data."""
        predictor = self._predictor()
        if x is None:
            if y is not None:
                raise InputError("x is missing; give x and y, or neither for the config's data")
            dataset = predictor.test_data().test
            assert dataset is not None
        else:
            arrays = as_array(x), self._targets(y)
            dataset = self._config.sources.from_arrays(*arrays, predictor.preprocessing)
        return evaluate(predictor.model, dataset).to_json()

    def predict(self, x: ArrayLike) -> NDArray[np.floating[Any]]:
        """layer_out's A: (N, outputs), or (N, C, H, W) for images; regression in its own units."""
        predictor = self._predictor()
        outputs = predictor.outputs(predictor.inputs(x))
        return outputs[:, :, 0, 0] if predictor.model.net.output.shape.is_flat else outputs

    def save(self, path: str | PathLike[str]) -> None:
        """Write the present weights as a checkpoint."""
        predictor = self._predictor()
        if self._config.world.leads:
            require_writable(Path(path))
            write_checkpoint(Path(path), predictor.checkpoint())

    @property
    def classes(self) -> list[str] | None:
        """The name of each class, in the order of the outputs."""
        self.init()
        preprocessing = self._experiment.predictor.preprocessing
        return list(preprocessing.classes) if preprocessing and preprocessing.classes else None

    @property
    def net(self) -> NetView:
        return NetView(lambda: self._config.settings.net, self._predictor)

    @property
    def train_data_cpu_(self) -> DataView:
        self.init()
        return DataView(self._experiment.predictor, self._predictor)

    def getNet(self) -> NetView:
        return self.net

    setOptions = set_options

    @property
    def _config(self) -> Config:
        return self._experiment.config

    def _predictor(self) -> Predictor:
        self.init()
        if self._experiment.weights is None and not is_all_pretrained(self._config.settings.net):
            self._config.notices.notice(
                "the net is untrained; train it, or call load_model() or restore()"
            )
        return self._experiment.predictor

    def _hold(self, experiment: Experiment) -> None:
        self._experiment = experiment

    def _change(self, experiment: Experiment) -> None:
        self._require_idle()
        self._experiment = experiment

    def _require_idle(self) -> None:
        if self._training:
            raise InputError("this Brain is training; stop() it before you change or train it")

    def _fit(
        self,
        experiment: Experiment,
        load: Loader | None,
        callbacks: Iterable[Listener],
        resume: bool,
    ) -> list[dict[str, Any]]:
        self._require_idle()
        fitting = Fitting(experiment, list(callbacks), self._hold)
        self._training = fitting.stop
        try:
            outcome = fitting.run(load, resume)
        finally:
            self._training = None
        if not self._config.notices.quiet:
            for line in outcome.lines():
                self._config.notices.write(line)
        return History(outcome.done.history, outcome.done.metric)

    def _targets(self, y: ArrayLike | None) -> Any:
        if y is None and not self._config.outline.data.aem:
            raise InputError("y is missing; only an autoencoder (aem = 1) needs no targets")
        return None if y is None else as_array(y)


def _spelt(value: object) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(_spelt, value))
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return "" if value is None else str(value)
