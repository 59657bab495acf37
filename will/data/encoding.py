"""Makes a dataset of samples, with a preprocessing that is already fitted."""

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import to_nchw, to_nhwc
from will.data.checks import require_same_kind, require_same_layout
from will.data.context import Context
from will.data.dataset import Dataset
from will.data.ends import Ends
from will.data.ids import as_ids
from will.data.preprocessing import Preprocessing
from will.data.samples import Samples
from will.data.sequences import fit_inputs, id_counts_for
from will.data.shaping import as_array, fit_shape
from will.data.storage import pieces
from will.data.transform import Statistic, find
from will.data.transforms.targets import Classes
from will.data.wording import counted
from will.errors import InputError


def labelled_dataset(context: Context, samples: Samples, preprocessing: Preprocessing) -> Dataset:
    """As `checked_dataset`, for data that must have labels or targets."""
    dataset = checked_dataset(context, samples, preprocessing, context.options.aem)
    if not dataset.has_truth:
        raise InputError(
            f"{samples.name}: its samples have no labels. Put files in a folder for each "
            "class, name a label file such as train_data_label_file, or set aem = 1"
        )
    return dataset


def checked_dataset(
    context: Context, samples: Samples, preprocessing: Preprocessing, autoencodes: bool = False
) -> Dataset:
    """As `dataset_of`, but it refuses, or warns of, data that is unlike the training data."""
    require_same_kind(samples, preprocessing)
    require_same_layout(samples, preprocessing, context.ends)
    dataset = dataset_of(samples, context.ends, preprocessing, autoencodes, context.notices)
    preprocessing.require_fit(context.ends.inputs, context.ends.outputs)
    for transform in preprocessing.transforms:
        if isinstance(transform, Statistic):
            transform.check(dataset.name, dataset.x, context.notices)
    return dataset


def dataset_of(
    samples: Samples,
    ends: Ends,
    preprocessing: Preprocessing,
    autoencodes: bool = False,
    notices: Notices | None = None,
) -> Dataset:
    """Shapes the inputs and targets for the net, and numbers the labels."""
    name = samples.name
    x = fit_inputs(name, as_array(name, samples.x), ends, samples.is_nhwc, notices)
    if ends.id_counts is not None:
        x = as_ids(name, x, id_counts_for(ends, x), preprocessing)
    if autoencodes:
        labels, targets = None, _inputs_as_targets(x, ends)
    else:
        labels, targets = _labels_and_targets(samples, ends, preprocessing)
    return Dataset(
        name,
        x,
        labels,
        targets,
        preprocessing,
        samples.names,
        autoencodes=autoencodes,
        generated=samples.generated,
        id_counts=ends.id_counts,
        padding=ends.padding,
        reading=samples.reading(len(x)),
        fingerprints=samples.roles.fingerprints,
        from_files=samples.from_files,
        written=samples.written,
    )


def _labels_and_targets(
    samples: Samples, ends: Ends, preprocessing: Preprocessing
) -> tuple[Array | None, Array | None]:
    if samples.y is None:
        return None, None
    y, classes = samples.targets(), find(Classes, preprocessing.transforms)
    if classes and y.size == len(y):
        return classes.apply(samples, y), None
    targets = _values(samples, y, ends)
    return y.reshape(len(y), -1).argmax(axis=1) if classes else None, targets


def _inputs_as_targets(x: Array, ends: Ends) -> Array:
    if ends.padding is not None:
        raise InputError("with aem = 1 the target is the input, which cannot have a padding_value")
    if ends.outputs == ends.inputs:
        return x
    if ends.outputs.size != ends.inputs.size:
        raise InputError(
            f"with aem = 1 the target is the input, but layer_in has {ends.inputs.size} values "
            f"({ends.inputs}) and layer_out has {ends.outputs.size}"
        )
    return to_nhwc(to_nchw(x), ends.outputs)


def _values(samples: Samples, y: Array, ends: Ends) -> Array:
    file, outputs = samples.label_file or samples.name, ends.outputs
    if y.ndim <= 2 and (found := y[0].size if y.ndim == 2 else 1) != outputs.size:
        raise InputError(
            f"{file}: there {'is' if found == 1 else 'are'} {counted(found, 'target')} for each "
            f"sample, but layer_out has {counted(outputs.size, 'node')}; set node = {found} there"
        )
    targets = fit_shape(file, y, outputs, "layer_out")
    if y.dtype == np.uint8:
        images = y.ndim > 2 or not outputs.is_flat or outputs.size == ends.inputs.size > 1
        if images and y.max() > 1:
            return targets
        # These are not pixels, so they get a type that the feed does not divide by 255.
        targets = targets.view(np.int8) if y.max() < 128 else targets.astype(np.int16)
    for piece in pieces(targets) if ends.probabilities else ():
        beyond = ((targets[piece] < 0) | (targets[piece] > 1)).any(axis=(1, 2, 3))
        if beyond.any():
            raise InputError(
                f"{samples.place(piece.start + int(beyond.argmax()))}: the target is not within "
                "0 to 1, as a softmax or sigmoid needs. For regression set active = none in "
                "layer_out; for classes give it a node for each"
            )
    return targets
