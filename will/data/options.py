from pathlib import Path
from typing import Any

from will.config.option import InputPath, Options, option


def _file(meaning: str, *spellings: str) -> Any:
    return option(None, meaning, kind=InputPath, spellings=spellings)


class DataOptions(Options):
    """Data."""

    use_mnist: bool = option(False, "Train and test on MNIST.", spellings=["mnist"])
    mnist_path: Path | None = _file(
        "A folder of four IDX files; by default ./mnist if it holds them, else will's own copy."
    )
    train_data_file: Path | None = _file("Training data; the format is told from the content.")
    test_data_file: Path | None = _file("Test data.")
    extra_test_data_file: Path | None = _file("More test data, evaluated once at the end.")
    aem: bool = option(False, "Autoencoder: the target is the input.")
