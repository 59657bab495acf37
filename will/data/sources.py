"""The entry point of this package: from a config's files, or from arrays, to datasets."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape
from will.data import checks, fitting
from will.data.audio.choosing import frames_for
from will.data.audio.loading import usual_seconds
from will.data.chunks import chunks_of
from will.data.context import Context, ReadRequest
from will.data.dataset import Data, Dataset
from will.data.encoding import checked_dataset, labelled_dataset
from will.data.ends import Ends
from will.data.finding import read_part, unless_unasked
from will.data.formats import read_samples
from will.data.given import ARRAYS, NOTHING, Given, Handed
from will.data.options import DataOptions
from will.data.prepared import prepared_samples
from will.data.preparer import DataPreparer
from will.data.preprocessing import Preprocessing
from will.data.samples import Samples
from will.data.sizes import Survey, sizes_of
from will.data.splitting.division import hold_out_rows, without_seen
from will.errors import InputError
from will.net import Net


class Sources:
    """Loads data for one net. `shapes` are those of layer_in and layer_out.

    Each method takes the `preprocessing` of the weights in use, or None to have one fitted. The
    result carries the one that was applied.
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
        survey: Survey | None = None,
        lazy: bool = False,
        for_sound: bool = False,
        chooses: bool = False,
    ) -> None:
        ends = replace(Ends(*shapes) if net is None else Ends.of(net), for_sound=for_sound)
        self._context = Context(options, preparer, ends, seed, notices, threads, lazy, chooses)
        self._unfitted, self._survey = fitting.from_config(self._context), survey

    @property
    def context(self) -> Context:
        return self._context

    def load(
        self,
        preprocessing: Preprocessing | None = None,
        training: bool = True,
        testing: bool = True,
        handed: Handed = NOTHING,
    ) -> Data:
        """What the config names: without `training` only the test data, without `testing` none."""
        if not training:
            return self._test_data(preprocessing or self._fit_for_plain_weights())
        context = replace(self._context, is_validated=handed.validation is not None)
        checks.require_augmentable(context)
        samples = self._survey.take(preprocessing) if self._survey else None
        request = context.request("train", preprocessing or self._unfitted)
        samples = (
            handed.train.read(request) if handed.train else samples or _training(context, request)
        )
        if samples is None:
            return self._test_data(preprocessing)
        data = fitting.fit(context, samples, preprocessing)
        if handed.validation:
            validation = self._labelled(handed.validation, data.preprocessing, "validation")
            data = fitting.with_validation(context, data, validation)
        if testing:
            tests = self._test_data(data.preprocessing, training=True)
            data = replace(data, test=tests.test, extra_test=tests.extra_test)
        columns = handed.train and handed.train.columns
        return data.with_preprocessing(data.preprocessing.adding(columns)) if columns else data

    def training_data(
        self, x: Array, y: Array | None, preprocessing: Preprocessing | None = None
    ) -> Data:
        """As `load`, with arrays in place of the config's training data."""
        return self.load(preprocessing, handed=Handed(Given(x, y)))

    def given_test_data(self, given: Given, preprocessing: Preprocessing | None) -> Dataset:
        return without_seen(self._labelled(given, preprocessing, "test"), self._context)

    def _labelled(self, given: Given, preprocessing: Preprocessing | None, part: str) -> Dataset:
        dataset = self.dataset(self.given_samples(given, preprocessing, part), preprocessing)
        if not dataset.has_truth:
            raise InputError(f"{dataset.name}: its samples have no labels; name a label file as y")
        return dataset

    def given_samples(
        self, given: Given, preprocessing: Preprocessing | None, part: str
    ) -> Samples:
        return given.read(self._context.request(part, preprocessing or self._unfitted))

    def from_arrays(
        self,
        x: Array,
        y: Array | None,
        preprocessing: Preprocessing | None = None,
        name: str = ARRAYS,
    ) -> Dataset:
        return self.dataset(Samples(name, x, y), preprocessing)

    def dataset(self, samples: Samples, preprocessing: Preprocessing | None) -> Dataset:
        preprocessing = preprocessing or self._fit_labels(samples)
        checks.warn_if_normalize_is_ignored(self._context, preprocessing)
        return checked_dataset(self._context, samples, preprocessing, self._context.options.aem)

    def for_prediction(self, path: Path, preprocessing: Preprocessing | None) -> Dataset:
        """An image, a folder or a data file. Any labels in it are left out."""
        preprocessing = preprocessing or self._fit_for_plain_weights() or self._unfitted
        samples = read_samples(path, None, self._context.request("predict", preprocessing))
        checks.warn_if_normalize_is_ignored(self._context, preprocessing)
        return checked_dataset(self._context, replace(samples, y=None), preprocessing)

    def chunks_for_prediction(
        self, path: Path, preprocessing: Preprocessing | None
    ) -> Iterator[Dataset]:
        """As `for_prediction`, in pieces of a bounded size where the format allows."""
        preprocessing = preprocessing or self._fit_for_plain_weights() or self._unfitted
        checks.warn_if_normalize_is_ignored(self._context, preprocessing)
        for samples in chunks_of(path, self._context.request("predict", preprocessing)):
            yield checked_dataset(self._context, replace(samples, y=None), preprocessing)

    def _read(self, part: str, preprocessing: Preprocessing | None) -> Samples | None:
        return read_part(self._context.request(part, preprocessing or self._unfitted))

    def _test_data(self, preprocessing: Preprocessing | None, training: bool = False) -> Data:
        tests: dict[str, Any] = {}
        for part in ("test", "extra_test"):
            with unless_unasked(self._context, part) if training else nullcontext():
                if samples := self._read(part, preprocessing):
                    preprocessing = preprocessing or self._fit_labels(samples)
                    checks.warn_if_normalize_is_ignored(self._context, preprocessing)
                    dataset = labelled_dataset(self._context, samples, preprocessing)
                    tests[part] = without_seen(dataset, self._context)
        return Data(preprocessing or self._unfitted, **tests)

    def _fit_labels(self, samples: Samples) -> Preprocessing:
        """With no checkpoint and no training data, the test data has to name the classes."""
        return fitting.with_labels(self._context, self._unfitted, samples)

    def _fit_for_plain_weights(self) -> Preprocessing | None:
        """Plain weights store no preprocessing, so it is fitted on the training data, if any."""
        file = self._context.options.train_data_file
        if self._context.preparer.normalize != "standard" and not (file and file.exists()):
            return None
        if samples := self._read("train", None):
            return fitting.fit(self._context, samples, None).preprocessing
        raise InputError(
            "normalize = standard needs the training data's mean and standard deviation, which "
            "these weights do not store; set train_data_file"
        )


def survey(context: Context, preprocessing: Preprocessing | None, handed: Handed) -> Survey | None:
    """Reads the training data for the sizes that are `auto`. None if there is no such data."""
    context, given = replace(context, is_validated=handed.validation is not None), handed.train
    request = context.request("train", preprocessing or fitting.from_config(context))
    if not (samples := given.survey(request) if given else _training(context, request)):
        return None
    hold_out_rows(context, samples)
    sizes = sizes_of(samples, context.ends, context.options.aem, context.notices)
    return Survey(sizes, [] if given else [(preprocessing, samples)])


def survey_frames(
    context: Context, preprocessing: Preprocessing | None, given: Given | None
) -> int | None:
    """The frames that suit the training recordings. Nothing is decoded."""
    if preprocessing and preprocessing.spectrogram:
        return frames_for(preprocessing.spectrogram.seconds)
    if seconds := context.options.clip_seconds:
        return frames_for(seconds)
    request = replace(context.request("train", Preprocessing()), only_names=True)
    files = given.read(request) if given else read_part(request)
    seconds = usual_seconds(files, request) if files and files.is_nhwc else None
    return frames_for(seconds) if seconds else None


def _training(context: Context, request: ReadRequest) -> Samples | None:
    """The config's training data, or else the first epoch's samples if a preparer makes them."""
    samples, preparer = read_part(request), context.preparer
    if samples is None and preparer.prepares:
        return prepared_samples(preparer, None, context.seed, epoch=1)
    return samples
