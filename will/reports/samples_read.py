"""Shows what was read, with a few samples as the net gets them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from will.base.arrays import Array
from will.data.account import Account
from will.data.dataset import Dataset
from will.data.feed import Feed
from will.data.schema import Input
from will.data.wording import listed
from will.matrix import Matrix
from will.reports.markup import card, escape, printable
from will.reports.thumbnails import grey_of, image_of, thumbnail

_MOST_VALUES = 6
_SHADES = " .:-=+*#%@"
_DRAWN_WIDTH = 22


@dataclass(frozen=True)
class Example:
    name: str
    truth: str
    inputs: Array
    """The values that the net gets, without augmentation."""
    image: Array | None
    input_names: Sequence[str] = ()

    def values(self) -> str:
        flat = self.inputs.reshape(-1)
        if self.image is not None:
            return f"values from {flat.min():.3g} to {flat.max():.3g}"
        some = [f"{value:.3g}" for value in flat[:_MOST_VALUES].tolist()]
        if self.input_names:
            some = [f"{name}: {value}" for name, value in zip(self.input_names, some, strict=False)]
        return ", ".join(some + ["..."] * (len(flat) > _MOST_VALUES))


def examples(dataset: Dataset, count: int) -> list[Example]:
    """The first sample of each class, and then the next samples."""
    firsts: Array = (
        [] if dataset.labels is None else np.unique(dataset.labels, return_index=True)[1]
    )
    chosen = np.array(list(dict.fromkeys([*firsts, *range(min(count, len(dataset)))]))[:count])
    name, shown = next(iter(dataset.inputs)), pictured(dataset)
    batch = np.empty((len(chosen), *dataset.inputs[shown or name].shape[1:]), np.float64)
    Feed(dataset).inputs[shown or name].fill(chosen, Matrix.sharing(batch), 0)
    row = dataset.schema.input.row
    names = row.input_names()[:_MOST_VALUES] if row and not shown else ()
    images = (image_of(dataset.inputs[shown], at) if shown else None for at in chosen.tolist())
    return [
        Example(dataset.sample_name(at), _truths(dataset, at), inputs, image, names)
        for at, inputs, image in zip(chosen.tolist(), batch, images, strict=True)
    ]


def pictured(dataset: Dataset) -> str | None:
    """The first input whose samples can be shown as images."""
    names = (k for k in dataset.inputs if not (k in dataset.ports and dataset.ports[k].takes_ids))
    return next((name for name in names if image_of(dataset.inputs[name], 0) is not None), None)


def samples_text(dataset: Dataset) -> str:
    shown = examples(dataset, 3)
    lines = [f"  sample {each.name} ({each.truth}): {each.values()}" for each in shown]
    drawings = [_drawing(each.image) for each in shown if each.image is not None]
    lines += ["  " + " ".join(row) for row in zip(*drawings, strict=True)]
    return printable("\n".join(["as the net sees them:", *lines]))


def data_card(account: Account, remarks: Sequence[str], dataset: Dataset | None) -> str:
    text = "\n".join([*account.lines(), *[""] * bool(remarks), *remarks])
    body = f'<pre class="scrolls">{escape(text)}</pre>'
    shown = examples(dataset, 10) if dataset else []
    if figures := "".join(_figure(each, each.image) for each in shown if each.image is not None):
        body += gallery(figures, dataset)
    elif shown:
        lines = (f"sample {each.name} ({each.truth}): {each.values()}" for each in shown[:5])
        body += '<pre class="scrolls">' + escape("\n".join(lines)) + "</pre>"
    return card("Data", "what was read, and a few samples as the net sees them", body)


def gallery(figures: str, dataset: Dataset | None) -> str:
    of_sound = dataset is not None and is_of_sound(dataset)
    return f'<div class="gallery{" sounds" * of_sound}">{figures}</div>'


def is_of_sound(dataset: Dataset) -> bool:
    return bool(dataset.schema.inputs.get(pictured(dataset) or "", Input()).spectrogram)


def _truths(dataset: Dataset, at: int) -> str:
    return "; ".join(_truth(dataset.of_output(name), at) for name in dataset.truths)


def _truth(dataset: Dataset, at: int) -> str:
    target, missing = dataset.schema.output, dataset.truth.missing
    if missing is not None and missing[at]:
        return "missing"
    if dataset.labels is not None and target.classes:
        return str(target.classes[dataset.labels[at]])
    if target.mask and dataset.truth.masks is not None:
        present = np.unique(dataset.truth.masks[at]())
        return listed(target.mask.names[number] for number in present[present >= 0])
    if dataset.targets is None or dataset.autoencodes:
        return "its own target"
    values = dataset.true_values(np.array([at])).reshape(-1).tolist()
    names = target.names
    if len(names) == len(values) > 1 and set(values) <= {0, 1}:
        return ", ".join(n for n, value in zip(names, values, strict=True) if value) or "no tag"
    return ", ".join([f"{value:g}" for value in values[:3]] + ["..."] * (len(values) > 3))


def _figure(example: Example, image: Array) -> str:
    title = escape(f"{example.name}: {example.values()}")
    tag = f'<img alt="{title}" title="{title}" src="{thumbnail(image)}">'
    return f"<figure>{tag}<figcaption><b>{escape(example.truth)}</b></figcaption></figure>"


def _drawing(image: Array) -> list[str]:
    """The image in characters, which are twice as tall as they are wide."""
    from PIL import Image

    grey = grey_of(image)
    grey /= 255 if image.dtype == np.uint8 else 1
    low, high = min(0, grey.min()), max(1, grey.max())
    height = np.clip(round(_DRAWN_WIDTH * len(grey) / grey.shape[1] / 2), 1, _DRAWN_WIDTH)
    small = Image.fromarray(grey).resize((_DRAWN_WIDTH, int(height)), Image.Resampling.BOX)
    shades = np.rint((np.asarray(small) - low) / (high - low) * (len(_SHADES) - 1)).astype(int)
    return ["|" + "".join(_SHADES[shade] for shade in row) + "|" for row in shades]
