"""The account of what was read, for the console, `--summary` and the report."""

import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.data.audio.recordings import Recordings
from will.data.dataset import Data, Dataset, shape_of
from will.data.mapped import require_unchanged
from will.data.sequences import length_range
from will.data.transform import find
from will.data.transforms.pixels import Background, ImageRange
from will.data.transforms.targets import Classes
from will.data.windows import has_long_recordings
from will.data.wording import counted, listed

_PARTS = ("train", "validation", "test", "extra_test")
_MOST_NAMED = 20
_TITLE_WIDTH, _WIDTH = 12, 96
_MOST_TARGETS = 1000


@dataclass(frozen=True)
class Part:
    source: str
    used: int
    left_out: dict[str, int]
    """By the reason. Those of a file that was split are counted with its training samples."""
    classes: dict[str, int]
    """Or the samples that have each tag."""
    is_split_off: bool


@dataclass(frozen=True)
class Account:
    parts: dict[str, Part]
    rows: list[tuple[str, str]]
    """Titles and texts."""
    files: list[str]

    def lines(self) -> list[str]:
        lines = []
        for title, text in self.rows:
            for at, paragraph in enumerate(text.split("\n")):
                lead, indent = ("" if at else title).ljust(_TITLE_WIDTH), " " * _TITLE_WIDTH
                if title == "columns":  # they come wrapped
                    lines.append(lead + paragraph)
                    continue
                wrapper = textwrap.TextWrapper(
                    _WIDTH, lead, indent, break_long_words=False, break_on_hyphens=False
                )
                lines += wrapper.wrap(paragraph.replace(" (", "\0("))
        return [line.replace("\0", " ") for line in lines]

    def to_json(self) -> dict[str, Any]:
        return {name: asdict(part) for name, part in self.parts.items()}


def account_of(data: Data) -> Account:
    datasets: dict[str, Dataset] = {name: each for name in _PARTS if (each := getattr(data, name))}
    parts = {name: _part(each, data.train) for name, each in datasets.items()}
    rows = [(name.replace("_", " "), _samples(datasets[name], parts[name])) for name in parts]
    for name, dataset in list(datasets.items())[:1]:
        if data.copies:
            rows.append(("copies", f"{data.copies:,}, each kept on the side of its original"))
        rows += [*_inputs(dataset), *_targets(dataset, parts[name])]
    files = (file for each in datasets.values() if each.reading for file in each.reading.files)
    # Remarks on split folders name the folder above them.
    above = [str(Path(data.train.name).parent)] if data.train else []
    return Account(parts, rows, list(dict.fromkeys([*files, *above])))


def _part(dataset: Dataset, train: Dataset | None) -> Part:
    reading = dataset.reading
    is_split_off = bool(train and reading and dataset is not train and reading is train.reading)
    left_out = reading.left_out if reading and not is_split_off else {}
    return Part(dataset.name, len(dataset), left_out, _class_counts(dataset), is_split_off)


def _class_counts(dataset: Dataset) -> dict[str, int]:
    preprocessing = dataset.preprocessing
    if dataset.labels is not None and (names := preprocessing.classes):
        counts = np.bincount(dataset.labels, minlength=len(names))
        return dict(zip(names, counts.tolist(), strict=True))
    values, names = _flat_targets(dataset), preprocessing.target_names
    if values is None or not names or len(names) != values.shape[1]:
        return {}
    is_multi_hot = len(names) > 1 and ((values == 0) | (values == 1)).all()
    return dict(zip(names, map(int, values.sum(axis=0)), strict=True)) if is_multi_hot else {}


def _flat_targets(dataset: Dataset) -> Array | None:
    targets = dataset.targets
    if targets is None or dataset.autoencodes or targets.shape[1:3] != (1, 1):
        return None
    require_unchanged(targets)
    return targets[:, 0, 0] if targets.shape[3] <= _MOST_TARGETS else None


def _samples(dataset: Dataset, part: Part) -> str:
    text = counted(part.used, "sample")
    if dataset.folds is not None:
        return f"the training samples, in {int(dataset.folds.max()) + 1} folds"
    if has_long_recordings(dataset):
        text += f" in {len(dataset.x.windows):,} windows"
    if part.is_split_off:
        return f"{text}, held out of the training data"
    is_shipped = Path(part.source).parent == Path(__file__).parent / "mnist"
    text += f" from {'MNIST' if is_shipped else part.source}"
    if part.left_out and dataset.reading:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in part.left_out.items())
        text += f"\nleft out of {dataset.reading.found:,}: {reasons}"
    if dataset.reading and (unused := dataset.reading.unused_labels):
        text += f"\nleft out of {dataset.reading.files[-1]}: {unused:,} without a sample"
    return text


def _inputs(dataset: Dataset) -> list[tuple[str, str]]:
    preprocessing = dataset.preprocessing
    if columns := preprocessing.columns:
        key = "column_types" if columns.typed else "text_columns"
        return [("columns", "\n".join([f"by type ({key} corrects them)", *columns.account()]))]
    if preprocessing.spectrogram and isinstance(dataset.x, Recordings):
        return [("inputs", preprocessing.spectrogram.account())]
    transforms, shape = preprocessing.transforms, shape_of(dataset.x)
    words = [counted(shape.size, "value") if shape.is_flat else str(shape)]
    if dataset.padding is not None:
        words.append("lengths {:,} to {:,}".format(*length_range(dataset.x, dataset.padding)))
    if dataset.id_counts is not None:
        words.append("integer ids")
    elif image_range := find(ImageRange, transforms):
        words.append(image_range.account())
    else:
        is_bytes = dataset.x.dtype == np.uint8
        words.append("bytes divided by 255" if is_bytes else f"{dataset.x.dtype.name} as it is")
    if background := find(Background, transforms):
        words.append(background.account())
    return [("inputs", "; ".join(words + ["standardised"] * bool(preprocessing.input_scaling)))]


def _targets(dataset: Dataset, part: Part) -> list[tuple[str, str]]:
    if counts := part.classes:
        title = "classes" if find(Classes, dataset.preprocessing.transforms) else "tags"
        items = [f"{name} ({count:,})" for name, count in counts.items()]
        if len(items) <= _MOST_NAMED:
            return [(title, ", ".join(items))]
        sizes = f"{min(counts.values()):,} to {max(counts.values()):,} samples each"
        return [(title, f"{len(items):,}, with {sizes}: {listed(items)}")]
    if dataset.targets is None or dataset.autoencodes:
        return [("targets", "the inputs")] * dataset.autoencodes
    values, names = _flat_targets(dataset), dataset.preprocessing.target_names
    if values is None or not (names or values.shape[1] == 1):
        return [("targets", f"{shape_of(dataset.targets)} values for each sample")]
    ends = zip(names or ["a number"], values.min(axis=0), values.max(axis=0), strict=False)
    return [("targets", listed(f"{name} ({low:g} to {high:g})" for name, low, high in ends))]
