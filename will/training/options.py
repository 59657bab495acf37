from collections.abc import Iterable, Iterator
from pathlib import Path

from will.config.option import InputPath, Options, option
from will.errors import OptionError
from will.training.metric import AUTO, METRICS
from will.training.numbering import numbered_path

_USUAL_SAVE_EPOCH = 10


class RunOptions(Options):
    """Training, evaluating and saving."""

    batch: int = option(100, "Samples per step. A smaller last batch is not dropped.", minimum=1)
    train_epoches: int = option(
        20,
        "Passes over the training data; 0 only evaluates.",
        minimum=0,
        spellings=["train_epochs"],
    )
    seed: int = option(
        0, "Runs with the same seed, device and thread count are identical.", minimum=0
    )
    clip_norm: float = option(
        0.0, "Clip the L2 norm of all gradients together to this value; 0: off.", minimum=0
    )
    weight_average: float = option(
        0.0,
        "Evaluate and save a moving average of the weights, which keeps this share of itself "
        "at each step, such as 0.99; 0: off.",
        minimum=0,
        below=1,
    )
    out_interval: int = option(
        0, "Log the loss every n steps; 0: never.", minimum=0, spellings=["out_iter"]
    )
    test_epoch: int = option(1, "Evaluate every n epochs, and after the last.", minimum=0)
    test_test: bool = option(True, "Evaluate the test data, if there is any.")
    test_train: bool = option(False, "Evaluate the training data as well.")
    test_max: bool = option(False, "After training, report the accuracy of each class.")
    metric: str = option(
        "loss",
        "The validation score that the best epoch, early stopping and search go by. "
        "f1 also chooses a decision threshold. auto: for classes, the AUC from the epoch of the "
        "lowest loss on; else the loss.",
        choices=(*METRICS, AUTO),
    )
    result: str = option(
        "last",
        "The weights that a run hands on to save_file, --test, --predict and --export. "
        "After an early stop they are always the best. With freeze_fraction and validation data, "
        "the default is best.",
        choices=("last", "best"),
    )
    refit: bool | None = option(
        None,
        "Once it is scored, let the model learn the held-out samples too. By default only a time "
        "series is refitted; 1 adds a head on cached features, which is trained anew.",
        kind=bool,
    )
    early_stop: int = option(
        0, "Stop after this many epochs without a better validation metric; 0: never.", minimum=0
    )
    tensorboard: bool = option(False, "Write TensorBoard events into the run folder.")
    load_net: bool = option(False, "Start from the weights in load_file.")
    load_file: Path | None = option(
        None,
        "Weights for load_net: a checkpoint, a safetensors file or the original will's raw file.",
        kind=InputPath,
    )
    load_all_layers: bool = option(
        True, "0 loads only the layers that say load = 1, and initialises the others."
    )
    fine_tune: bool = option(
        False, "Load only the layers whose names and shapes match, and initialise the others."
    )
    freeze_loaded: bool = option(
        False, "With fine_tune, freeze the loaded layers, except the last one that has weights."
    )
    save_file: Path | None = option(None, "Also save the run's result here.", kind=Path)
    save_epoch: int | None = option(
        None,
        "Keep a numbered checkpoint every n epochs; by default never, or 10 with a save_format.",
        kind=int,
        minimum=0,
    )
    save_format: Path | None = option(
        None,
        "The names of numbered checkpoints, with {epoch}, {date} and {time}, or %d for the "
        "epoch and %f for the "
        "accuracy; by default epoch-{epoch}.safetensors in the run folder.",
        kind=Path,
    )
    save_minutes: float = option(
        3.0, "During an epoch, save last.safetensors every n minutes.", above=0
    )
    output_dir: Path | None = option(
        None, "Holds a numbered folder for each run; by default runs/<the INIs' names>.", kind=Path
    )
    onnx_input: str = option(
        "tensor",
        "What an exported ONNX file takes: the net's input tensor, or a raw image of any size or "
        "a table's columns. It is not stored with a run.",
        choices=("tensor", "raw"),
    )

    @property
    def chooses_epoch(self) -> bool:
        return bool(self.train_epoches) and bool(self.early_stop or self.result == "best")

    @property
    def numbering_period(self) -> int:
        if self.save_epoch is None:
            return _USUAL_SAVE_EPOCH if self.save_format else 0
        return self.save_epoch

    def validate(self) -> None:
        if self.load_net and self.load_file is None:
            raise OptionError(
                "load_net = 1 needs a load_file; name one, or set it to 0", "load_net"
            )
        if self.freeze_loaded and not self.fine_tune:
            raise OptionError("freeze_loaded = 1 needs fine_tune = 1", "freeze_loaded")

    def warnings(self) -> Iterator[tuple[str, str]]:
        pattern = self.save_format
        if pattern and numbered_path(pattern, 1, None) == pattern:
            yield "save_format", "save_format has no {epoch} or %d, so each save replaces the last"

    def idle_options(self) -> Iterable[str]:
        return () if self.load_net else ("load_file",)


OF_ONE_RUN = (
    *("load_net", "load_file", "load_all_layers", "fine_tune", "freeze_loaded"),
    *("save_file", "save_epoch", "save_format", "save_minutes", "output_dir", "tensorboard"),
)
"""The keys that are never taken from a checkpoint."""
OF_EXPORT = ("onnx_input",)
"""The keys that are never stored with a run, since they have no part in its weights."""
