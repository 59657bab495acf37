"""Finds and reads the data that a config names."""

from dataclasses import replace
from pathlib import Path

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape
from will.costs.base import default_cost
from will.data import fitting
from will.data.arrays.idx import find_mnist
from will.data.dataset import Data, Dataset, Preprocessing
from will.data.formats import read_companion, read_samples
from will.data.ids import require_unaltered
from will.data.options import DataOptions
from will.data.prepared import prepared_samples
from will.data.preparer import MOVES, DataPreparer
from will.data.samples import Reading, Samples, listed
from will.data.targets import Ends, dataset_of, with_fitted_targets
from will.errors import InputError
from will.net import Net, last_activation

_ARRAYS = "the arrays"
_OTHER_SCALE = 50


class Sources:
    """The one door to this package. `shapes` are those of layer_in and layer_out.

    A `preprocessing` comes from a checkpoint; without one it is fitted on the training data.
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

    def load(self, preprocessing: Preprocessing | None = None, training: bool = True) -> Data:
        """What the config names. Without `training`, the training data is left on disk."""
        if not training:
            data = Data(preprocessing or self._preprocessing_without_checkpoint())
            return self._add_tests(
                data, fitted=data.preprocessing != self._blank() or bool(preprocessing)
            )
        self._require_augmentable()
        samples = self._read("train", preprocessing)
        if samples is None and self._preparer.prepares:
            data = self._fit(
                prepared_samples(self._preparer, None, self._seed, 1), preprocessing, True
            )
        else:
            data = (
                self._fit(samples, preprocessing)
                if samples
                else Data(preprocessing or self._blank())
            )
        return self._add_tests(data, fitted=bool(preprocessing or data.train))

    def training_data(
        self, x: Array, y: Array | None, preprocessing: Preprocessing | None = None
    ) -> Data:
        """As `load`, with arrays in place of the config's training data."""
        self._require_augmentable()
        return self._add_tests(self._fit(Samples(_ARRAYS, x, y), preprocessing), fitted=True)

    def from_arrays(
        self,
        x: Array,
        y: Array | None,
        preprocessing: Preprocessing | None = None,
        name: str = _ARRAYS,
    ) -> Dataset:
        samples = Samples(name, x, y)
        preprocessing = preprocessing or self._with_targets(self._blank(), samples)
        self._warn_of_other_normalize(preprocessing)
        return self._dataset(samples, preprocessing)

    def for_prediction(self, path: Path, preprocessing: Preprocessing | None) -> Dataset:
        """An image, a folder or a data file. Any labels in it are left out."""
        preprocessing = preprocessing or self._preprocessing_without_checkpoint()
        samples = read_samples(path, None, self._reading("predict", preprocessing))
        samples.y = None
        self._require_same_kind(samples, preprocessing)
        self._warn_of_other_normalize(preprocessing)
        return self._on_trained_scale(dataset_of(samples, self._ends, preprocessing))

    def _blank(self) -> Preprocessing:
        return Preprocessing(image_fit=self._preparer.image_fit)

    def _preprocessing_without_checkpoint(self) -> Preprocessing:
        """Plain weights tell nothing of their data, so the config's training data has to."""
        file = self._options.train_data_file
        if self._preparer.normalize == "standard" or (file and file.exists()):
            if samples := self._read("train", None):
                return self._fit(samples, None).preprocessing
            raise InputError(
                "normalize = standard is fitted on training data, and these weights bring no "
                "such figures; set train_data_file"
            )
        return self._blank()

    def _reading(self, part: str, preprocessing: Preprocessing | None) -> Reading:
        ends, preprocessing = self._ends, preprocessing or self._blank()
        preprocessing.require_fit(ends.inputs, ends.outputs)
        return Reading(
            self._options,
            ends.inputs,
            ends.outputs,
            self._notices,
            self._threads,
            preprocessing,
            part,
        )

    def _read(self, part: str, preprocessing: Preprocessing | None) -> Samples | None:
        options, reading = self._options, self._reading(part, preprocessing)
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

    def _fit(self, samples: Samples, stored: Preprocessing | None, made: bool = False) -> Data:
        """The training and validation data, and whatever `stored` leaves to be fitted."""
        preprocessing = stored or replace(self._blank(), columns=samples.columns)
        new_targets = preprocessing == preprocessing.for_new_targets()
        if new_targets:
            preprocessing = self._with_targets(preprocessing, samples)
        train, validation = self._labelled(samples, preprocessing), None
        fraction = self._options.validation_split
        if (named := self._read("validation", preprocessing)) and (
            self._options.validation_data_file or not fraction
        ):
            validation = self._labelled(named, preprocessing)
        elif fraction and made:  # it makes new data each epoch, so none need be held back
            held = self._labelled(
                prepared_samples(self._preparer, None, self._seed, 0), preprocessing
            )
            validation = fitting.split(held, fraction, self._seed)[1]
        elif fraction:
            train, validation = fitting.split(train, fraction, self._seed)
        train.preprocessing = self._with_scalings(train, inputs=not stored, targets=new_targets)
        train.class_weights, train.made = fitting.class_weights(self._options, train), made
        if validation:
            validation.preprocessing = train.preprocessing
        self._warn_of_raw_pixels(train)
        return Data(train.preprocessing, train, validation)

    def _with_targets(self, preprocessing: Preprocessing, samples: Samples) -> Preprocessing:
        if self._options.aem:
            return preprocessing
        return with_fitted_targets(preprocessing, samples, self._ends, self._notices)

    def _with_scalings(self, train: Dataset, inputs: bool, targets: bool) -> Preprocessing:
        """`inputs` and `targets` tell which are still to be fitted."""
        preprocessing, ends = replace(train.preprocessing), self._ends
        wanted = self._preparer.normalize or ("standard" if preprocessing.columns else "none")
        inputs = inputs and ends.id_counts is None
        if inputs and wanted == "standard":
            preprocessing.input_scaling = fitting.standard_scaling(train.x)
        if inputs and not preprocessing.columns:
            preprocessing.input_peak = fitting.peak(train.x)
        self._warn_of_other_normalize(preprocessing)
        scaling = preprocessing.input_scaling
        wanted_scaled = scaling or (ends.id_counts is not None and wanted == "standard")
        if targets and ends.unbounded and wanted_scaled:
            if train.autoencodes and scaling:
                preprocessing.target_scaling = fitting.same_scaling(
                    scaling, ends.inputs, ends.outputs
                )
            elif preprocessing.columns and not (preprocessing.classes or train.autoencodes):
                preprocessing.target_scaling = fitting.standard_scaling(train.targets)
        return preprocessing

    def _warn_of_other_normalize(self, preprocessing: Preprocessing) -> None:
        wanted = self._preparer.normalize
        if wanted and (wanted == "standard") != bool(preprocessing.input_scaling):
            self._notices.warn(
                f"normalize = {wanted} is ignored: it is fitted when training begins, "
                "and these weights were not trained that way by will"
            )

    def _add_tests(self, data: Data, fitted: bool) -> Data:
        for part in ("test", "extra_test"):
            if samples := self._read(part, data.preprocessing):
                self._warn_of_other_normalize(data.preprocessing)
                if not fitted:
                    data.preprocessing, fitted = (
                        self._with_targets(data.preprocessing, samples),
                        True,
                    )
                setattr(data, part, self._labelled(samples, data.preprocessing))
        return data

    def _dataset(self, samples: Samples, preprocessing: Preprocessing) -> Dataset:
        dataset = dataset_of(samples, self._ends, preprocessing, self._options.aem)
        preprocessing.require_fit(self._ends.inputs, self._ends.outputs)
        return self._on_trained_scale(dataset)

    def _on_trained_scale(self, dataset: Dataset) -> Dataset:
        """Only bytes are divided by 255, so the same picture as int or float is another input."""
        trained = dataset.preprocessing.input_peak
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

    def _labelled(self, samples: Samples, preprocessing: Preprocessing) -> Dataset:
        self._require_same_kind(samples, preprocessing)
        dataset = self._dataset(samples, preprocessing)
        if not dataset.has_truth:
            raise InputError(
                f"{samples.name}: its samples have no labels. Put images in a folder for each "
                "class, name a label file such as train_data_label_file, or set aem = 1"
            )
        return dataset

    def _require_same_kind(self, samples: Samples, preprocessing: Preprocessing) -> None:
        """Categories that were fitted on a second table would not mean what they did."""
        if not preprocessing.columns and any(column.categories for column in samples.columns or ()):
            raise InputError(
                f"{samples.name}: it has text columns, but the weights were not trained on a table"
            )
        if preprocessing.columns and samples.is_inside:
            raise InputError(
                f"{samples.name}: it holds images, but the weights were trained on a table; "
                f"give the columns {listed(each.name for each in preprocessing.columns)}"
            )

    def _require_augmentable(self) -> None:
        if self._ends.id_counts is not None:
            require_unaltered(self._preparer)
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
        unscaled = x.dtype != "uint8" and not train.preprocessing.input_scaling
        if (
            unscaled
            and train.id_counts is None
            and not self._ends.inputs.is_flat
            and x[:100].max() == 255
        ):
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
        id_counts=net.id_counts,
    )
