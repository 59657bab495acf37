"""The report's sections on photos that deserve a look."""

from pathlib import PurePath

from will.data.wording import counted
from will.reports.markup import card, escape
from will.reports.suspects import Duplicate, Mislabelled, Photo, Suspects, label_of
from will.reports.thumbnails import thumbnail

_MOST_SHOWN = 16
_MOST_LISTED = 1000
_PARTS = {"train": "training", "validation": "validation", "test": "test"}


def in_words(suspects: Suspects) -> str:
    parts = []
    if suspects.mislabelled:
        parts.append(f"{counted(len(suspects.mislabelled), 'photo')} may be mislabelled")
    if suspects.duplicates:
        parts.append(
            f"the training data has copies of {counted(len(suspects.duplicates), 'scored photo')}"
        )
    return ", and ".join(parts)


def suspect_cards(suspects: Suspects) -> str:
    cards = ""
    if wrong := suspects.mislabelled:
        note = f"{counted(len(wrong), 'photo')}, judged by the labels of all the others"
        figures = "".join(map(_mislabelled, wrong[:_MOST_SHOWN]))
        lines = [f"{_name(each.photo)}: looks like {_likely(each)}" for each in wrong]
        body = f'<div class="gallery photos">{figures}</div>{_listing(lines)}'
        cards += card("Probably mislabelled", note, body)
    if copies := suspects.duplicates:
        note = f"{counted(len(copies), 'photo')} also in the training data, flattering the score"
        figures = "".join(map(_duplicate, copies[:_MOST_SHOWN]))
        lines = [f"{_name(c.photo)}: copy of {_name(c.original)}" for c in copies]
        body = f'<div class="gallery pairs">{figures}</div>{_listing(lines)}'
        cards += card("Duplicates", note, body)
    return cards


def _mislabelled(suspect: Mislabelled) -> str:
    photo = suspect.photo
    likely = f"looks like {_likely(suspect)} ({suspect.probability:.0%})"
    caption = f"<b>labelled {_class(photo, label_of(photo))}</b><span>{likely}</span>"
    return f"<figure>{_image(photo)}<figcaption>{caption}{_file(photo)}</figcaption></figure>"


def _duplicate(duplicate: Duplicate) -> str:
    photos = duplicate.photo, duplicate.original
    conflict = "<span>with another label</span>" * (len(set(map(label_of, photos))) > 1)
    sides = "".join(f"<div>{_image(each)}{_PARTS[each.part]}{_file(each)}</div>" for each in photos)
    return f"<figure>{sides}<figcaption><b>copy</b>{conflict}</figcaption></figure>"


def _listing(lines: list[str]) -> str:
    items = "".join(f"<li>{line}</li>" for line in lines[:_MOST_LISTED])
    which = "The paths" if len(lines) <= _MOST_LISTED else f"The first {_MOST_LISTED:,} paths"
    return f'<details class="paths"><summary>{which}</summary><ol>{items}</ol></details>'


def _likely(suspect: Mislabelled) -> str:
    return _class(suspect.photo, suspect.likely)


def _class(photo: Photo, label: int) -> str:
    classes = photo.dataset.schema.output.classes
    return escape(classes[label] if classes else str(label))


def _name(photo: Photo) -> str:
    return escape(photo.dataset.sample_name(photo.at))


def _file(photo: Photo) -> str:
    return f"<small>{escape(PurePath(photo.dataset.sample_name(photo.at)).name)}</small>"


def _image(photo: Photo) -> str:
    name = _name(photo)
    return f'<img alt="{name}" title="{name}" src="{thumbnail(photo.dataset.x[photo.at])}">'
