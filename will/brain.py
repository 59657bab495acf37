"""The Python interface. docs/python.md says which names are public."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from will.checkpoints.format import write_checkpoint
from will.config import ini
from will.config.stack import OF_TRAIN, is_shipped
from will.data.given import NOTHING, Given, Handed, is_path, label_file
from will.data.read.grids.frames import is_frame
from will.data.schema import Schema
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.experiment.fitting import Fitting
from will.experiment.predictor import Predictor
from will.experiment.protection import require_savable
from will.experiment.sizing import sized_for_training
from will.experiment.snapshot import Snapshot
from will.experiment.tasks import task_of
from will.experiment.views import DataView, NetView
from will.net import Net
from will.reports.history import History
from will.runtime.evaluation import evaluate
from will.training.events import Listener
from will.training.sharing import shareable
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
        return self._fit(self._experiment, NOTHING, callbacks, resume)

    def train(
        self,
        x: Any,
        y: Any = None,
        *,
        validation: Any = None,
        callbacks: Iterable[Listener] = (),
        resume: bool = False,
    ) -> list[dict[str, Any]]:
        """Like `run`, on a file, a folder, a table, images, or arrays with samples first.

        `y` is not needed if `x` holds the targets, or for an autoencoder.
        """
        handed = Handed(None if is_path(x) else Given(x, y), _validation(validation))
        experiment = self._naming_data(x, y, handed.validation)
        data = experiment.config.outline.data
        if handed.validation and (data.validation_data_file or data.held_out_fraction):
            raise InputError("the config has validation data already; give only one of the two")
        return self._fit(experiment, handed, callbacks, resume)

    def stop(self) -> None:
        """From a callback or another thread: end training after this step, and save."""
        if stop := self._training:
            stop.wanted = True

    def restore(self) -> Path:
        """Load the trained weights that `--test` would use, and return their path."""
        self._experiment = self._experiment.restored
        return self._experiment.weights_file

    def test(self, x: Any = None, y: Any = None) -> dict[str, Any]:
        """The figures of `--test --json`, for these samples or else for the config's test data."""
        predictor = self._predictor()
        if x is None:
            if y is not None:
                raise InputError("x is missing; give x and y, or neither for the config's data")
            dataset = predictor.test_data().test
            assert dataset is not None
        else:
            dataset = predictor.config.sources.given(Given(x, y), predictor.schema, "test")
        return evaluate(predictor.model, dataset).to_json()

    def predict(self, x: Any) -> Any:
        """layer_out's A: (N, outputs), or (N, C, H, W) for images; regression in its own units.

        With several outputs, a dict of those by target. A forecast is a dict of its columns.
        Masks are (N, H, W), or (N, H, W, 3) in colour, or a list if their sizes differ.
        """
        return task_of(self._predictor()).predict(x)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the present weights as a checkpoint."""
        predictor = self._predictor()
        if self._config.world.leads:
            require_savable(Path(path), self._experiment, "save()")
            write_checkpoint(Path(path), shareable(predictor.checkpoint()))

    @property
    def classes(self) -> list[str] | None:
        """The name of each class, in the order of the values; of the first output that has any."""
        self.init()
        schema = self._experiment.predictor.schema or Schema()
        names = (each.mask.names if each.mask else each.classes for each in schema.outputs.values())
        return next((list(each) for each in names if each), None)

    @property
    def net(self) -> NetView:
        return NetView(self._net, self._predictor)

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

    def _net(self) -> Net:
        """The config's net, or that of the trained weights if there are any."""
        has_weights = self._experiment.weights or self._config.load_file
        return (self._predictor().config if has_weights else self._config).settings.net

    def _predictor(self) -> Predictor:
        self.init()
        predictor = self._experiment.predictor
        if self._experiment.weights is None and not predictor.is_all_pretrained:
            self._config.notices.notice(
                "the net is untrained; train it, or call load_model() or restore()"
            )
        return predictor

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
        handed: Handed,
        callbacks: Iterable[Listener],
        resume: bool,
    ) -> list[dict[str, Any]]:
        self._require_idle()
        experiment = sized_for_training(experiment, resume, handed)
        fitting = Fitting(experiment, list(callbacks), self._hold, handed=handed)
        self._training, before = fitting.stop, self._experiment
        try:
            outcome = fitting.run(resuming=resume)
        except BaseException as error:
            self._experiment = self._experiment.after(error, before)
            raise
        finally:
            self._training = None
        if not self._config.notices.quiet:
            for line in outcome.lines():
                self._config.notices.write(line)
        return History(outcome.done.history, outcome.done.metric)

    def _naming_data(self, x: Any, y: Any, validation: Given | None) -> Experiment:
        """A path stands in the config as `-s` would put it there, until the next `train`."""
        self._require_idle()
        stack = self._config.stack
        stack = stack.with_values({e: None for e in stack.entries if e.origin == OF_TRAIN})
        values = (
            {"train_data_file": x, "train_data_label_file": label_file(y)} if is_path(x) else {}
        )
        split = self._config.outline.data.origins.get("validation_split")
        if validation and split and is_shipped(split):  # a recipe's default gives way
            values["validation_split"] = 0
        if not values and stack.entries == self._config.stack.entries:
            return self._experiment
        assignments = (f"{key}={_spelt(value)}" for key, value in values.items())
        stack = stack.with_options(ini.COMMON, "", *assignments, origin=OF_TRAIN)
        return self._experiment.with_stack(stack)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_experiment": Snapshot.of(self._experiment), "_training": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _experiment=state["_experiment"].experiment())

    def __copy__(self) -> Self:
        other = type(self).__new__(type(self))
        vars(other).update(vars(self), _training=None)
        other._experiment = Snapshot.of(self._experiment).experiment(self._config)
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()


def _validation(given: Any) -> Given | None:
    if given is None:
        return None
    if is_path(given) or is_frame(given):
        return Given(given)
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise InputError(
            "validation is a pair (x, y), a path or a table; for a fraction, set validation_split"
        )
    return Given(*given)


def _spelt(value: object) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(_spelt, value))
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return "" if value is None else str(value)
