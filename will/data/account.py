"""The account of what was read, for the console, `--summary` and the report."""

import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Data, Dataset
from will.data.features.sequence import lengths_of
from will.data.features.shaping import shape_of
from will.data.mapped import require_unchanged
from will.data.ports import InputPort
from will.data.schema import Input, Schema
from will.data.series.panel import Panel
from will.data.storage import pieces, take
from will.data.wording import counted, listed

_MOST_DESCRIBED = 100
_MOST_NAMED = 20
_TITLE_WIDTH, _WIDTH = 12, 96
_MOST_TARGETS = 1000


@dataclass(frozen=True)
class Part:
    source: str
    used: int
    left_out: dict[str, int]
    """Counts by reason. A file that was split has them under its training samples."""
    classes: dict[str, int]
    """The number of samples in each class, or with each tag."""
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
    datasets = data.sets
    parts = {name: _part(each, data.train) for name, each in datasets.items()}
    rows = [(name.replace("_", " "), _samples(datasets[name], parts[name])) for name in parts]
    for dataset in list(datasets.values())[:1]:
        if dataset.cuts:
            rows += _of_series(dataset.cuts.panel, data.schema)
            continue
        if data.copies:
            rows.append(("copies", f"{data.copies:,}, each kept on the side of its original"))
        rows += _inputs(dataset)
        for name in dataset.truths:
            own, _ = dataset.of_output(name).with_truth()
            needs_title = len(dataset.truths) > 1 and own.labels is not None
            lead = f"{own.schema.output.title or name}: " if needs_title else ""
            gaps = len(dataset) - len(own)
            lacking = f"; missing in {counted(gaps, 'row')}" if gaps else ""
            rows += [(title, lead + text + lacking) for title, text in _targets(own)]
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
    if dataset.cuts:
        return {}
    dataset, _ = dataset.with_truth()
    if dataset.labels is not None and (names := dataset.schema.output.classes):
        counts = np.bincount(dataset.labels, minlength=len(names))
        return dict(zip(names, counts.tolist(), strict=True))
    values, names = _flat_targets(dataset), dataset.schema.output.names
    if values is None or not names or len(names) != values.shape[1]:
        return {}
    is_multi_hot = len(names) > 1 and ((values == 0) | (values == 1)).all()
    return dict(zip(names, map(int, values.sum(axis=0)), strict=True)) if is_multi_hot else {}


def _flat_targets(dataset: Dataset) -> Array | None:
    targets = dataset.targets
    if targets is None or dataset.autoencodes or targets.shape[1:3] != (1, 1):
        return None
    require_unchanged(targets)
    return targets[:][:, 0, 0] if targets.shape[3] <= _MOST_TARGETS else None


def _samples(dataset: Dataset, part: Part) -> str:
    text = counted(part.used, "window" if dataset.cuts else "sample")
    if dataset.cuts and part.is_split_off:
        return f"{text} among the series' last horizons, which are held out for a backtest"
    if dataset.folds is not None:
        return f"the training samples, in {int(dataset.folds.max()) + 1} folds"
    if dataset.windows:
        noun = "windows" if dataset.tilings is None else "tiles"
        text += f" in {dataset.windows.counts.sum():,} {noun}"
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


def columns_of(schema: Schema) -> list[str]:
    """Lines that give each column's type, and why any was left out."""
    groups: dict[str, list[str]] = {kind: [] for kind in ("number", "category", "date", "text")}
    for each in schema.features:
        groups.setdefault(each.name, []).append(each.describe())
    groups["left out"] = [f"{name} ({why})" for name, why in schema.left_out.items()]
    lines = []
    for kind, found in groups.items():
        more = len(found) - _MOST_DESCRIBED
        items = [*found[:_MOST_DESCRIBED], *[f"and {more:,} more"] * (more > 0)]
        text = ", ".join(item.replace(" ", "\0") for item in items)  # an item stays whole
        head = f"{kind}: ".ljust(10)
        lines += textwrap.wrap(
            text, _WIDTH, initial_indent=head, subsequent_indent=" " * 10, break_on_hyphens=False
        )
    return [line.replace("\0", " ") for line in lines]


def _of_series(panel: Panel, schema: Schema) -> list[tuple[str, str]]:
    series = panel.series
    static = listed(each.column for each in series.covariates if each.is_static)
    left_out = ", ".join(f"{name} ({why})" for name, why in schema.left_out.items())
    rows = {
        "series": panel.account() + f"; by {listed(series.keys)}" * bool(series.keys),
        "time": f"{series.time}; a step is {series.step.describe()}, and a season {series.season}",
        "target": f"{series.column}, {counted(series.horizon, 'step')} ahead",
        "others": "; ".join(
            filter(None, [static and f"of the series: {static}", panel.use_of_columns()])
        ),
        "left out": left_out,
    }
    return [(title, text) for title, text in rows.items() if text]


def _inputs(dataset: Dataset) -> list[tuple[str, str]]:
    schema, rows = dataset.schema, []
    if schema.is_of_table or schema.left_out:
        is_plain = schema.input.row and not schema.input.row.is_embedded
        title = f"by type ({'text_columns' if is_plain else 'column_types'} corrects them)"
        rows.append(("columns", "\n".join([title, *columns_of(schema)])))
    whole: dict[str, list[str]] = {}
    for name, own in ((k, schema.inputs.get(k, Input())) for k in dataset.inputs):
        if not own.row:
            whole.setdefault(_samples_of(dataset, name, own), []).extend(
                f.column for f in own.features
            )
    if len(dataset.inputs) == 1:
        return rows + [("inputs", text) for text in whole]
    return rows + [("inputs", f"{listed(columns)}: {text}") for text, columns in whole.items()]


def _samples_of(dataset: Dataset, name: str, own: Input) -> str:
    if own.spectrogram and name in dataset.of_files:
        return own.spectrogram.account()
    x, image = dataset.inputs[name], own.image
    port = dataset.ports.get(name) or InputPort(name, shape_of(x))
    shape = shape_of(x)
    words = [counted(shape.size, "value") if shape.is_flat else str(shape)]
    if port.padding is not None:
        lengths = lengths_of(x, port.padding)
        words.append(f"lengths {lengths.min():,} to {lengths.max():,}")
    if port.takes_texts:
        words[0] = f"windows of up to {shape.size:,} tokens"
    elif port.takes_ids:
        words.append("integer ids")
    elif image and image.range:
        words.append(image.range.account())
    else:
        words.append("bytes divided by 255" if x.dtype == np.uint8 else f"{x.dtype.name} as it is")
    if image and image.background:
        words.append(image.background.account())
    return "; ".join(words + ["standardised"] * bool(own.scaling))


def _targets(dataset: Dataset) -> list[tuple[str, str]]:
    if mask := dataset.schema.output.mask:
        ids, pixels = dataset.in_windows().targets, np.zeros(len(mask.names) + 1)
        assert ids is not None
        for piece in pieces(ids):
            pixels += np.bincount(take(ids, piece).ravel() + 1, minlength=len(pixels))
        ignored, *shares = (f"{100 * each / pixels.sum():.3g}%" for each in pixels)
        text = ", ".join(map("{} ({})".format, mask.names, shares))
        return [("masks", text + f"; {ignored} of the pixels are ignored" * bool(pixels[0]))]
    if counts := _class_counts(dataset):
        title = "classes" if dataset.schema.output.classes else "tags"
        items = [f"{name} ({count:,})" for name, count in counts.items()]
        if len(items) <= _MOST_NAMED:
            return [(title, ", ".join(items))]
        sizes = f"{min(counts.values()):,} to {max(counts.values()):,} samples each"
        return [(title, f"{len(items):,}, with {sizes}: {listed(items)}")]
    if dataset.targets is None or dataset.autoencodes:
        return [("targets", "the inputs")] * dataset.autoencodes
    values, names = _flat_targets(dataset), dataset.schema.output.names
    if values is None or not (names or values.shape[1] == 1):
        return [("targets", f"{shape_of(dataset.targets)} values for each sample")]
    ends = zip(names or ["a number"], values.min(axis=0), values.max(axis=0), strict=False)
    return [("targets", listed(f"{name} ({low:g} to {high:g})" for name, low, high in ends))]
