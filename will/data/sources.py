"""Finds and reads the data that a config names."""

from dataclasses import replace
from pathlib import Path

from will.costs import default_cost
from will.data import fitting
from will.data.dataset import Data, Dataset, Encoding
from will.data.formats import read_companion, read_samples
from will.data.idx import find_mnist
from will.data.options import DataOptions
from will.data.prepared import prepared_samples
from will.data.preparer import MOVES, DataPreparer
from will.data.samples import Reading, Samples, listed
from will.data.targets import Ends, dataset_of, with_fitted_targets
from will.devices import Array
from will.errors import InputError
from will.layout import Shape
from will.net import Net, last_activation
from will.notices import Notices

_ARRAYS = "the arrays"
_OTHER_SCALE = 50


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
        self._options, self._preparer, self._notices = options, preparer, notices
        self._seed, self._threads = seed, threads
        self._ends = Ends(*shapes) if net is None else _ends_of(net)

    def load(self, encoding: Encoding | None = None, training: bool = True) -> Data:
        """What the config names. Without `training`, the training data is left on disk."""
        if not training:
            data = Data(encoding or self._encoding_without_checkpoint())
            return self._add_tests(data, fitted=data.encoding != self._blank() or bool(encoding))
        self._require_augmentable()
        samples = self._read("train", encoding)
        if samples is None and self._preparer.prepares:
            data = self._fit(prepared_samples(self._preparer, None, self._seed, 1), encoding, True)
        else:
            data = self._fit(samples, encoding) if samples else Data(encoding or self._blank())
        return self._add_tests(data, fitted=bool(encoding or data.train))

    def training_data(self, x: Array, y: Array | None, encoding: Encoding | None = None) -> Data:
        """As `load`, with arrays in place of the config's training data."""
        self._require_augmentable()
        return self._add_tests(self._fit(Samples(_ARRAYS, x, y), encoding), fitted=True)

    def from_arrays(
        self, x: Array, y: Array | None, encoding: Encoding | None = None, name: str = _ARRAYS
    ) -> Dataset:
        samples = Samples(name, x, y)
        encoding = encoding or self._with_targets(self._blank(), samples)
        self._warn_of_other_normalize(encoding)
        return self._dataset(samples, encoding)

    def for_prediction(self, path: Path, encoding: Encoding | None) -> Dataset:
        """An image, a folder or a data file. Any labels in it are left out."""
        encoding = encoding or self._encoding_without_checkpoint()
        samples = read_samples(path, None, self._reading("predict", encoding))
        samples.y = None
        self._require_same_kind(samples, encoding)
        self._warn_of_other_normalize(encoding)
        return self._on_trained_scale(dataset_of(samples, self._ends, encoding))

    def _blank(self) -> Encoding:
        return Encoding(image_fit=self._preparer.image_fit)

    def _encoding_without_checkpoint(self) -> Encoding:
        """Plain weights tell nothing of their data, so the config's training data has to."""
        file = self._options.train_data_file
        if self._preparer.normalize == "standard" or (file and file.exists()):
            if samples := self._read("train", None):
                return self._fit(samples, None).encoding
            raise InputError(
                "normalize = standard is fitted on training data, and these weights bring no "
                "such figures; set train_data_file"
            )
        return self._blank()

    def _reading(self, part: str, encoding: Encoding | None) -> Reading:
        ends, encoding = self._ends, encoding or self._blank()
        encoding.require_fit(ends.inputs, ends.outputs)
        return Reading(
            self._options, ends.inputs, ends.outputs, self._notices, self._threads, encoding, part
        )

    def _read(self, part: str, encoding: Encoding | None) -> Samples | None:
        options, reading = self._options, self._reading(part, encoding)
        file, labels = options.files(part)
        named = options.train_data_file or options.test_data_file
        if named and options.use_mnist:
            self._notices.notice("a data file is named, so use_mnist is ignored")
        for key, path in ((f"{part}_data_file", file), (f"{part}_data_label_file", labels)):
            if file and path and not path.exists():
                if part != "extra_test":
                    raise InputError(
                        f"{options.where(key)}{key} = {path}: it does not exist, seen from "
                        f"{Path.cwd()}; name it with -s {key}=PATH"
                    )
                self._notices.notice(
                    f"the extra test file {file} does not exist; skipping that test"
                )
                return None
        if file:
            return read_samples(file, labels, reading)
        if options.train_data_file and part != "extra_test":
            if samples := read_companion(options.train_data_file, reading):
                self._notices.notice(f"using the {part} data in {samples.name}")
            return samples
        if options.use_mnist and not named and part in ("train", "test"):
            return read_samples(*self._mnist(part), reading)
        return None

    def _mnist(self, part: str) -> tuple[Path, Path]:
        local, chosen = Path("mnist"), self._options.mnist_path
        for folder in [chosen] if chosen else [local, Path(__file__).parent / local]:
            other = "test" if part == "train" else "train"
            if find_mnist(folder, other) and (files := find_mnist(folder, part)):
                return files
        raise InputError(
            f"{self._options.where('mnist_path')}{folder} lacks the four IDX files: "
            "train-images-idx3-ubyte, train-labels-idx1-ubyte, and the same for t10k"
        )

    def _fit(self, samples: Samples, stored: Encoding | None, made: bool = False) -> Data:
        """The training and validation data, and whatever `stored` leaves to be fitted."""
        encoding = stored or replace(self._blank(), columns=samples.columns)
        new_targets = encoding == encoding.for_new_targets()
        if new_targets:
            encoding = self._with_targets(encoding, samples)
        train, validation = self._labelled(samples, encoding), None
        fraction = self._options.validation_split
        if (named := self._read("validation", encoding)) and (
            self._options.validation_data_file or not fraction
        ):
            validation = self._labelled(named, encoding)
        elif fraction and made:  # it makes new data each epoch, so none need be held back
            held = self._labelled(prepared_samples(self._preparer, None, self._seed, 0), encoding)
            validation = fitting.split(held, fraction, self._seed)[1]
        elif fraction:
            train, validation = fitting.split(train, fraction, self._seed)
        train.encoding = self._with_scalings(train, inputs=not stored, targets=new_targets)
        train.class_weights, train.made = fitting.class_weights(self._options, train), made
        if validation:
            validation.encoding = train.encoding
        self._warn_of_raw_pixels(train)
        return Data(train.encoding, train, validation)

    def _with_targets(self, encoding: Encoding, samples: Samples) -> Encoding:
        if self._options.aem:
            return encoding
        return with_fitted_targets(encoding, samples, self._ends, self._notices)

    def _with_scalings(self, train: Dataset, inputs: bool, targets: bool) -> Encoding:
        """`inputs` and `targets` tell which are still to be fitted."""
        encoding, ends = replace(train.encoding), self._ends
        wanted = self._preparer.normalize or ("standard" if encoding.columns else "none")
        if inputs and wanted == "standard":
            encoding.input_scaling = fitting.standard_scaling(train.x)
        if inputs and not encoding.columns:
            encoding.input_peak = fitting.peak(train.x)
        self._warn_of_other_normalize(encoding)
        if targets and ends.unbounded and (scaling := encoding.input_scaling):
            if train.autoencodes:
                encoding.target_scaling = fitting.same_scaling(scaling, ends.inputs, ends.outputs)
            elif encoding.columns and not encoding.classes:
                encoding.target_scaling = fitting.standard_scaling(train.targets)
        return encoding

    def _warn_of_other_normalize(self, encoding: Encoding) -> None:
        wanted = self._preparer.normalize
        if wanted and (wanted == "standard") != bool(encoding.input_scaling):
            self._notices.warn(
                f"normalize = {wanted} is ignored: it is fitted when training begins, "
                "and these weights were not trained that way by will"
            )

    def _add_tests(self, data: Data, fitted: bool) -> Data:
        for part in ("test", "extra_test"):
            if samples := self._read(part, data.encoding):
                self._warn_of_other_normalize(data.encoding)
                if not fitted:
                    data.encoding, fitted = self._with_targets(data.encoding, samples), True
                setattr(data, part, self._labelled(samples, data.encoding))
        return data

    def _dataset(self, samples: Samples, encoding: Encoding) -> Dataset:
        dataset = dataset_of(samples, self._ends, encoding, self._options.aem)
        encoding.require_fit(self._ends.inputs, self._ends.outputs)
        return self._on_trained_scale(dataset)

    def _on_trained_scale(self, dataset: Dataset) -> Dataset:
        """Only bytes are divided by 255, so the same picture as int or float is another input."""
        trained = dataset.encoding.input_peak
        if trained and dataset.x.dtype == "uint8" and trained > _OTHER_SCALE:
            self._notices.warn(
                f"{dataset.name}: its bytes are divided by 255, but the net was trained on values "
                f"up to {trained:.3g}; give them as floats, on that scale"
            )
        elif trained and fitting.peak(dataset.x) > _OTHER_SCALE * max(trained, 1):
            self._notices.warn(
                f"{dataset.name}: its values are far larger than those in training, which reached "
                f"{trained:.3g}. Only bytes are divided by 255: save pixels as uint8"
            )
        return dataset

    def _labelled(self, samples: Samples, encoding: Encoding) -> Dataset:
        self._require_same_kind(samples, encoding)
        dataset = self._dataset(samples, encoding)
        if not dataset.has_truth:
            raise InputError(
                f"{samples.name}: its samples have no labels. Put images in a folder for each "
                "class, name a label file such as train_data_label_file, or set aem = 1"
            )
        return dataset

    def _require_same_kind(self, samples: Samples, encoding: Encoding) -> None:
        """Categories that were fitted on a second table would not mean what they did."""
        if not encoding.columns and any(column.categories for column in samples.columns or ()):
            raise InputError(
                f"{samples.name}: it has text columns, but the weights were not trained on a table"
            )
        if encoding.columns and samples.is_inside:
            raise InputError(
                f"{samples.name}: it holds images, but the weights were trained on a table; "
                f"give a table with the columns {listed(each.name for each in encoding.columns)}"
            )

    def _require_augmentable(self) -> None:
        inputs, outputs, used = (
            self._ends.inputs,
            self._ends.outputs,
            self._preparer.augmentations(),
        )
        for name in used:
            if name in (*MOVES, "cutout") and inputs.is_flat:
                why = "it needs images; give layer_in an image_width and image_height"
            elif name in MOVES and not outputs.is_flat and outputs[:2] != inputs[:2]:
                why = f"the targets ({outputs}) cannot move with inputs of another size ({inputs})"
            else:
                continue
            raise InputError(f"{self._preparer.where(name)}{name} is set, but {why}")

    def _warn_of_raw_pixels(self, train: Dataset) -> None:
        x = train.x
        unscaled = x.dtype != "uint8" and not train.encoding.input_scaling
        if unscaled and not self._ends.inputs.is_flat and x[:100].max() == 255:
            self._notices.warn(
                f"{train.name}: its values reach 255 but are {x.dtype}, and only bytes are divided "
                "by 255; save them as uint8, or set normalize = standard"
            )


def _ends_of(net: Net) -> Ends:
    last = last_activation(list(net.layers.values())[-1])
    probabilities = "cross_entropy" in (net.cost.name, default_cost(last))
    return Ends(
        net.input.shape,
        net.output.shape,
        probabilities,
        exclusive=probabilities and (last is None or last.name != "sigmoid"),
        unbounded=last is None and not probabilities,
    )
