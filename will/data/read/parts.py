"""Finds the files that a config names for training, validation or testing."""

from pathlib import Path

from will.data.options import DataOptions
from will.data.read.arrays.idx import find_mnist
from will.data.read.formats import read, read_companion
from will.data.read.request import Request
from will.data.table import Table
from will.errors import InputError


def read_part(request: Request) -> Table | None:
    """Reads a part from its own file, else from within the training data, else from MNIST."""
    options, part = request.options, request.part
    names_files = options.train_data_file or options.test_data_file
    if names_files and options.use_mnist:
        request.notices.notice("a data file is named, so use_mnist is ignored")
    file, labels = options.files(part)
    if part == "extra_test" and file and not file.exists():
        request.notices.notice(f"the extra test file {file} does not exist; skipping that test")
        return None
    if file:
        _require_exists(options, f"{part}_data_file", file)
        _require_exists(options, f"{part}_data_label_file", labels)
        return read(file, labels, request)
    if options.train_data_file and part != "extra_test":
        return _companion(options.train_data_file, request)
    if options.use_mnist and not names_files and part in ("train", "test"):
        return read(*_mnist_files(options, part), request)
    return None


def _companion(training: Path, request: Request) -> Table | None:
    """The part that came with the training data. Nobody asked for it, so it may be passed over."""
    part, notices = request.part, request.notices
    if not (table := read_companion(training, request)):
        return None
    if not (table.labels or table.dialect) and request.needs_labels:
        notices.notice(f"{table.name}: its {part} data has no labels, so it is not used")
        return None
    if part == "validation" and request.options.held_out_fraction:
        notices.notice(f"{table.name}: validation_split takes the place of its validation data")
        return None
    notices.notice(f"using the {part} data in {table.name}")
    return table


def _require_exists(options: DataOptions, key: str, path: Path | None) -> None:
    if path and not path.exists():
        raise InputError(
            f"{options.where(key)}{key} = {path}: it does not exist, seen from "
            f"{Path.cwd()}; name it with -s {key}=PATH"
        )


def _mnist_files(options: DataOptions, part: str) -> tuple[Path, Path]:
    local, chosen = Path("mnist"), options.mnist_path
    other = "test" if part == "train" else "train"
    for folder in [chosen] if chosen else [local, Path(__file__).parents[1] / local]:
        if find_mnist(folder, other) and (files := find_mnist(folder, part)):
            return files
    raise InputError(
        f"{options.where('mnist_path')}{folder} lacks the four IDX files: "
        "train-images-idx3-ubyte, train-labels-idx1-ubyte, and the same for t10k"
    )
