from pathlib import Path

from will.config.option import InputPath, Options, option


class RunOptions(Options):
    """Training, evaluating and saving."""

    batch: int = option(100, "Samples in a step. The last, short batch is used too.", minimum=1)
    train_epoches: int = option(
        20,
        "Passes over the training data; 0 only evaluates.",
        minimum=0,
        spellings=["train_epochs"],
    )
    seed: int = option(0, "The same seed, device and thread count give the same bits.", minimum=0)
    clip_norm: float = option(
        0.0, "Scale the whole gradient down to this length; 0: off.", minimum=0
    )
    out_interval: int = option(
        0, "Log the loss every n steps; 0: never.", minimum=0, spellings=["out_iter"]
    )
    test_epoch: int = option(1, "Evaluate every n epochs, and after the last.", minimum=0)
    test_test: bool = option(True, "Evaluate the test data, if there is any.")
    test_train: bool = option(False, "Evaluate the training data as well.")
    test_max: bool = option(False, "After training, report the accuracy of each class.")
    tensorboard: bool = option(False, "Write TensorBoard events into the run folder.")
    load_net: bool = option(False, "Start from the weights in load_file.")
    load_file: Path | None = option(None, "A checkpoint or safetensors file.", kind=InputPath)
    save_file: Path | None = option(None, "Gets the weights when training ends.", kind=Path)
    output_dir: Path | None = option(
        None, "Holds a numbered folder for each run; by default runs/<the INIs' names>.", kind=Path
    )


OF_ONE_RUN = ("load_net", "load_file", "save_file", "output_dir", "tensorboard")
"""Never taken from a checkpoint."""
