"""Fits the preprocessing on the training samples, and makes the training and validation sets."""

from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data import checks
from will.data.context import Context
from will.data.dataset import Data, Dataset
from will.data.encoding import labelled_dataset
from will.data.finding import read_part, unless_unasked
from will.data.options import DataOptions
from will.data.prepared import prepared_samples
from will.data.preprocessing import Preprocessing
from will.data.samples import Samples
from will.data.splitting.division import divided, hold_out_rows, stray_classes, without_seen
from will.data.transform import Statistic, TrainingSet, find
from will.data.transforms import KINDS
from will.data.transforms.image_fit import ImageFit
from will.data.transforms.pixels import Background, ImageRange
from will.data.transforms.spectrogram import Spectrogram
from will.data.transforms.tags import Tags
from will.data.transforms.targets import Classes, TargetNames
from will.data.windows import in_windows
from will.data.wording import counted, listed
from will.errors import InputError


def from_config(context: Context) -> Preprocessing:
    """The preprocessing before any data is seen."""
    preparer = context.preparer
    fit = ImageFit.fit(preparer.image_fit, preparer.image_filter, preparer.image_crop)
    return Preprocessing().adding(fit)


def with_labels(context: Context, preprocessing: Preprocessing, samples: Samples) -> Preprocessing:
    """Adds the classes and target names that these samples show."""
    if context.options.aem or samples.y is None:
        return preprocessing
    tags = find(Tags, samples.transforms)
    classes = tags or Classes.fit(samples, context.ends, context.notices)
    return preprocessing.adding(TargetNames.fit(samples), classes)


def fit(context: Context, samples: Samples, stored: Preprocessing | None) -> Data:
    """A `stored` preprocessing is kept. Only if it has nothing on the targets are those fitted."""
    context = replace(context, ends=replace(context.ends, resizable=None))
    hold_out_rows(context, samples)
    preprocessing = stored or from_config(context).adding(*samples.transforms)
    of_files = (find(kind, samples.transforms) for kind in (ImageRange, Background, Spectrogram))
    preprocessing = preprocessing.adding(*of_files)  # fine-tuning may bring other kinds of file
    if not (stored and stored.of_targets):
        preprocessing = with_labels(context, preprocessing, samples)
    whole = labelled_dataset(context, samples, preprocessing)
    checks.require_sound_to_augment(context, whole)
    data = _divided(context, samples, whole, new=stored is None)
    assert data.train is not None
    preprocessing = _with_statistics(context, data.train, _statistics_to_fit(stored))
    checks.warn_if_normalize_is_ignored(context, preprocessing)
    data = data.with_preprocessing(preprocessing)
    assert data.train is not None
    data.train.class_weights = _class_weights(context.options, in_windows(data.train))
    checks.warn_of_unscaled_pixels(context, data.train)
    return data


def _divided(context: Context, samples: Samples, whole: Dataset, new: bool) -> Data:
    """validation_data_file comes first, then validation_split, then the training data's own."""
    options, preprocessing, validation = context.options, whole.preprocessing, None
    if options.folds > 1 and context.preparer.prepares:
        where = options.where("folds")
        raise InputError(f"{where}folds needs fixed samples, but the preparer makes its own")
    with unless_unasked(context, "validation"):
        request = context.request("validation", preprocessing)
        if found := not context.is_validated and options.holds_out and read_part(request):
            validation = labelled_dataset(context, found, preprocessing)
    context = replace(context, is_validated=context.is_validated or validation is not None)
    fraction = context.held_out_fraction(samples.roles)
    if whole.generated:  # training starts at epoch 1, so it never sees epoch 0's samples
        if fraction:
            unseen = prepared_samples(context.preparer, None, context.seed, epoch=0)
            other = labelled_dataset(context, unseen, preprocessing)
            validation = divided(context, unseen, other, fraction, new=True).validation
        return Data(preprocessing, whole, validation)
    data = divided(context, samples, whole, fraction, new)
    return with_validation(context, data, validation) if validation else data


def with_validation(context: Context, data: Data, validation: Dataset) -> Data:
    """Data of the user's own takes the place of out-of-fold scores."""
    if data.folds is not None:
        context.notices.notice(
            f"{validation.name} validates the folds' mean, so no score is out of fold"
        )
    validation = replace(validation, preprocessing=data.preprocessing)
    return replace(data, validation=without_seen(validation, context))


def _statistics_to_fit(stored: Preprocessing | None) -> list[type[Statistic]]:
    kinds = [kind for kind in KINDS if issubclass(kind, Statistic)]
    if stored is None:
        return kinds
    return [] if stored.of_targets else [kind for kind in kinds if kind.of_targets]


def _with_statistics(
    context: Context, train: Dataset, kinds: list[type[Statistic]]
) -> Preprocessing:
    preprocessing = train.preprocessing
    for kind in kinds:
        training = TrainingSet(
            train.x,
            train.targets,
            train.autoencodes,
            context.ends,
            context.preparer.normalize,
            preprocessing.transforms,
        )
        preprocessing = preprocessing.adding(kind.fit(training))
    return preprocessing


def _class_weights(options: DataOptions, dataset: Dataset) -> Array | None:
    wanted, classes = options.class_weights, dataset.preprocessing.classes
    if not wanted:
        return None
    where = options.where("class_weights")
    if dataset.labels is None or classes is None:
        raise InputError(f"{where}class_weights is set, but {dataset.name} has no classes")
    if wanted == ("balanced",):
        sizes = np.bincount(dataset.labels, minlength=len(classes))
        sizes = np.where(stray_classes(sizes), np.median(sizes[dataset.labels]), sizes)
        return sizes.sum() / np.count_nonzero(sizes) / np.maximum(sizes, 1)
    if len(wanted) != len(classes):
        raise InputError(
            f"{where}class_weights has {counted(len(wanted), 'number')}, "
            f"but there are {len(classes)} classes: {listed(classes)}"
        )
    return np.array(wanted, float)
