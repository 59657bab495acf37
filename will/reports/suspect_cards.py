"""The report's sections on photos and texts that deserve a look."""

from pathlib import PurePath

from will.data.wording import counted
from will.reports.curves import DATA_SETS
from will.reports.markup import card, escape
from will.reports.score_cards import shortened, table
from will.reports.suspects import Duplicate, Mislabelled, Sample, Suspects, label_of
from will.reports.thumbnails import thumbnail

_MOST_SHOWN, _MOST_TEXTS = 16, 50
_MOST_LISTED = 1000


def in_words(suspects: Suspects) -> str:
    parts = []
    if suspects.mislabelled:
        parts.append(f"{counted(len(suspects.mislabelled), _noun(suspects))} may be mislabelled")
    if suspects.duplicates:
        parts.append(
            f"the training data has copies of {counted(len(suspects.duplicates), 'scored photo')}"
        )
    return ", and ".join(parts)


def suspect_cards(suspects: Suspects) -> str:
    cards = ""
    if wrong := suspects.mislabelled:
        note = f"{counted(len(wrong), _noun(suspects))}, judged by the labels of all the others"
        lines = [f"{_name(each.sample)}: looks like {_likely(each)}" for each in wrong]
        if _noun(suspects) == "text":
            body = table(
                [("sample", "labelled", "looks like", "text"), *map(_row, wrong[:_MOST_TEXTS])],
                4,
                "list cells",
            )
        else:
            figures = "".join(map(_mislabelled, wrong[:_MOST_SHOWN]))
            body = f'<div class="gallery photos">{figures}</div>{_listing(lines)}'
        cards += card("Probably mislabelled", note, body)
    if copies := suspects.duplicates:
        note = f"{counted(len(copies), 'photo')} also in the training data, flattering the score"
        figures = "".join(map(_duplicate, copies[:_MOST_SHOWN]))
        lines = [f"{_name(c.sample)}: copy of {_name(c.original)}" for c in copies]
        body = f'<div class="gallery pairs">{figures}</div>{_listing(lines)}'
        cards += card("Duplicates", note, body)
    return cards


def _noun(suspects: Suspects) -> str:
    return "text" if suspects.mislabelled[0].sample.dataset.schema.text_column else "photo"


def _row(suspect: Mislabelled) -> tuple[str, ...]:
    _, dataset, at = suspect.sample
    classes, text = dataset.schema.output.classes, ""
    if dataset.cells and dataset.rows is not None:
        column = dataset.cells.columns[dataset.cells.find(dataset.schema.text_column, "")]
        text = shortened(column.cell(dataset.rows[at]), dataset)
    likely = f"{classes[suspect.likely]} ({suspect.probability:.0%})"
    return dataset.sample_name(at), classes[label_of(suspect.sample)], likely, text


def _mislabelled(suspect: Mislabelled) -> str:
    sample = suspect.sample
    likely = f"looks like {_likely(suspect)} ({suspect.probability:.0%})"
    caption = f"<b>labelled {_class(sample, label_of(sample))}</b><span>{likely}</span>"
    return f"<figure>{_image(sample)}<figcaption>{caption}{_file(sample)}</figcaption></figure>"


def _duplicate(duplicate: Duplicate) -> str:
    samples = duplicate.sample, duplicate.original
    conflict = "<span>with another label</span>" * (len(set(map(label_of, samples))) > 1)
    sides = "".join(
        f"<div>{_image(each)}{DATA_SETS[each.part]}{_file(each)}</div>" for each in samples
    )
    return f"<figure>{sides}<figcaption><b>copy</b>{conflict}</figcaption></figure>"


def _listing(lines: list[str]) -> str:
    items = "".join(f"<li>{line}</li>" for line in lines[:_MOST_LISTED])
    which = "The paths" if len(lines) <= _MOST_LISTED else f"The first {_MOST_LISTED:,} paths"
    return f'<details class="paths"><summary>{which}</summary><ol>{items}</ol></details>'


def _likely(suspect: Mislabelled) -> str:
    return _class(suspect.sample, suspect.likely)


def _class(sample: Sample, label: int) -> str:
    classes = sample.dataset.schema.output.classes
    return escape(classes[label] if classes else str(label))


def _name(sample: Sample) -> str:
    return escape(sample.dataset.sample_name(sample.at))


def _file(sample: Sample) -> str:
    return f"<small>{escape(PurePath(sample.dataset.sample_name(sample.at)).name)}</small>"


def _image(sample: Sample) -> str:
    name = _name(sample)
    return f'<img alt="{name}" title="{name}" src="{thumbnail(sample.dataset.x[sample.at])}">'
