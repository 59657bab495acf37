"""Finds and reads the data that a config names."""

import zipfile
from pathlib import Path

import numpy as np

from will.data.arrays import dataset_from_arrays
from will.data.dataset import Data, Dataset, Encoding
from will.data.idx import MNIST_PARTS, find_mnist, read_idx
from will.data.options import DataOptions
from will.data.preparer import DataPreparer
from will.devices import Array
from will.errors import InputError
from will.layout import Shape
from will.net import Net
from will.notices import Notices


class Sources:
    """The one door to this package. `shapes` are those of layer_in and layer_out.

    An `encoding` comes from a checkpoint; without one it is fitted on the training data.
    """

    def __init__(
        self,
        options: DataOptions,
        preparer: DataPreparer,
        shapes: tuple[Shape, Shape],
        seed: int,
        notices: Notices,
        net: Net | None = None,
        threads: int = 1,
    ) -> None:
        self._options, self._shapes, self._notices = options, shapes, notices

    def load(self, encoding: Encoding | None = None, training: bool = True) -> Data:
        """What the config names. Without `training`, the training data is left on disk."""
        train = self._part("train", encoding) if training else None
        encoding = train.encoding if train else encoding
        test = self._part("test", encoding)
        extra = self._options.extra_test_data_file
        if extra and not extra.exists():
            self._notices.notice(f"the extra test file {extra} does not exist; skipping that test")
        return Data(encoding or (test.encoding if test else Encoding()), train, None, test)

    def from_arrays(
        self, x: Array, y: Array | None, encoding: Encoding | None = None, name: str = "the arrays"
    ) -> Dataset:
        y = x if self._options.aem else y
        return dataset_from_arrays(name, x, y, self._shapes, encoding)

    def for_prediction(self, path: Path, encoding: Encoding | None) -> Dataset:
        """An image, a folder or a data file, with or without labels."""
        return self.from_arrays(*_read_npz(path), encoding, str(path))

    def _part(self, part: str, encoding: Encoding | None) -> Dataset | None:
        options = self._options
        if options.train_data_file or options.test_data_file:
            if options.use_mnist:
                self._notices.notice("a data file is named, so use_mnist is ignored")
            path = options.train_data_file if part == "train" else options.test_data_file
            return self.from_arrays(*_read_npz(path), encoding, str(path)) if path else None
        if not options.use_mnist:
            return None
        folder = options.mnist_path or _default_mnist()
        if not (files := find_mnist(folder, part)):
            raise InputError(f"{options.where('mnist_path')}{folder} lacks the four IDX files")
        return self.from_arrays(read_idx(files[0]), read_idx(files[1]), encoding, str(files[0]))


def _default_mnist() -> Path:
    local = Path("mnist")
    return (
        local if all(find_mnist(local, p) for p in MNIST_PARTS) else Path(__file__).parent / local
    )


def _read_npz(path: Path) -> tuple[Array, Array]:
    try:
        with np.load(path) as arrays:
            return arrays["x"], arrays.get("y")
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read as an .npz with x and y: {error}") from error
