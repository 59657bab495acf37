"""Tells folders such as training_set and test_set from those of classes."""

import re
from pathlib import Path

from will.base.log import Notices
from will.data.cells import key_of
from will.data.media.kinds import IMAGES
from will.data.read.folders import files_under, holds_files, read_folder, subfolders
from will.data.read.request import Request
from will.data.table import Table
from will.data.wording import counted, listed
from will.errors import InputError

_WORDS = {
    "train": (
        "train|training|trn|trainval|learn|learning|entrenamiento|entra[iî]nement|apprentissage"
        "|treino|treinamento|训练|学習|訓練"
    ),
    "validation": "val|valid|validate|validation|dev|validaci[oó]n|validierung|验证|検証",
    "test": "test|testing|tst|holdout|heldout|prueba|teste|测试|テスト",
    "either": "eval|evaluate|evaluation",
    "other": r"pred|predict|predictions?|inference|unlabell?ed|splits?|folds?",
}
_SHORT = {"tr": "train", "va": "validation", "te": "test", "ts": "test"}
_NAMES = {
    part: re.compile(
        rf"(?<![a-z])(?:{words})(?:ing)?(?:set|data|dataset|images|imgs|audio|wavs?)?(?![a-z])"
    )
    for part, words in _WORDS.items()
}
_PLAIN = {"train", "training", "val", "valid", "validation", "test", "testing"}
_NO_CLASSES = {"images", "masks", "labels", "annotations"}
_MOST_BESIDE_A_WRAPPER = 4


def parts_of(folder: Path) -> dict[str, Path]:
    """The folders for train, validation and test, if it holds those instead of classes."""
    inside = subfolders(folder)
    named = {part: [each for each in inside if _part_of(each) == part] for part in _WORDS}
    if not named["train"] and not (unnamed := _unnamed_training(inside)):
        return _parts_within(inside)
    named["train"] = named["train"] or unnamed
    train = _unwrapped(named["train"][0])
    others = [each for each in inside if each != named["train"][0]]
    # Beside car and plane, train is a class.
    is_plain = all(each.name.lower() in _PLAIN for each in inside)
    all_named = len(_classes(train)) > 1 and all(map(_part_of, filter(_has_files, others)))
    siblings = map(_unwrapped, filter(_part_of, others))
    if not (is_plain or all_named or any(_same_classes(train, each) for each in siblings)):
        return {}
    if len(named["train"]) > 1:
        raise InputError(
            f"{folder}: it has several training folders ({listed(e.name for e in named['train'])})"
            "; name one in train_data_file, or set class_level = 2 to train on all its folders"
        )
    named["test" if named["validation"] else "validation"] += named["either"]
    parts = {"train": train}
    for part in ("validation", "test"):
        found = [_unwrapped(each) for each in named[part]]
        if found:
            parts[part] = max(found, key=lambda each: _likeness(each, train))
    return parts


def _unnamed_training(inside: list[Path]) -> list[Path]:
    """A training folder with another name, such as main/ beside a test/ of the same classes."""
    held_out = [each for each in inside if _part_of(each) in ("validation", "test", "either")]
    others = [each for each in inside if not _part_of(each)] if held_out else []
    return others if len(others) == 1 and _same_classes(others[0], held_out[0]) else []


def _parts_within(inside: list[Path]) -> dict[str, Path]:
    """The splits within a wrapping folder, as an archive may have beside one of notes."""
    for each in inside if len(inside) <= _MOST_BESIDE_A_WRAPPER else ():
        if "train" in map(_part_of, subfolders(each)) and not each.is_symlink():
            others = (e for e in inside if e != each and e.name.lower() not in _NO_CLASSES)
            return {} if any(map(_has_files, others)) else parts_of(each)
    return {}


def _likeness(folder: Path, train: Path) -> tuple[int, bool, bool]:
    shared = _classes(folder) & _classes(train)
    return len(shared), has_classes_of(folder, train), folder.name.lower() in _PLAIN


def has_classes_of(folder: Path, train: Path) -> bool:
    """Whether it has class folders, unlike a test/ with loose images, or test/unknown/."""
    classes = _classes(folder)
    return bool(classes & _classes(train)) or len(classes) > 1


def has_part(folder: Path, request: Request) -> bool:
    """Whether the training data's folder also holds usable data for `request.part`."""
    parts = {} if request.options.class_level else parts_of(folder)
    if not (found := parts.get(request.part)):
        return False
    if request.needs_labels and not has_classes_of(found, parts["train"]):
        files = list(files_under(str(found)).values())
        request.notices.notice(
            f"{folder}: ignoring the {counted(len(files), (files or [IMAGES])[0].noun)} in "
            f"{found.relative_to(folder)}, which has no class folders; --predict can label them"
        )
        return False
    return True


def read_split(folder: Path, part: str, request: Request) -> Table:
    """The images of `part`, or of the whole folder if it has no splits."""
    level = request.options.class_level
    if request.part == "predict":
        return read_folder(folder, request)
    if level:
        is_nested = any(subfolders(each) for each in subfolders(folder))
        return read_folder(folder, request, level if is_nested or part == "train" else 1)
    if not (parts := parts_of(folder)):
        return read_folder(folder, request, _level_for(folder, request))
    if part not in parts:
        raise InputError(f"{folder}: it has a train folder, but none for {part} data")
    used = {each.relative_to(folder).parts[0] for each in parts.values()}
    others = [each.name for each in subfolders(folder) if each.name not in used]
    if part == "train":
        ignored = f", and ignoring {listed(others)}" if others else ""
        splits = listed(f"{each.relative_to(folder)} as {name}" for name, each in parts.items())
        request.notices.notice(
            f"{folder}: taking {splits}{ignored}; class_level = 1 makes them classes"
        )
    return read_folder(parts[part], request, _level_for(parts[part], request))


def _level_for(folder: Path, request: Request) -> int:
    if not request.needs_labels:
        return 1
    if known := set(map(key_of, request.hints.classes)):
        inner = (_classes(each) for each in subfolders(folder))
        return 2 if known.isdisjoint(_classes(folder)) and any(known & e for e in inner) else 1
    count = request.hints.output_size and max(request.hints.output_size, 2)
    return class_level(folder, count, request.notices)


def class_level(folder: Path, count: int, notices: Notices) -> int:
    """How deep the classes lie in a folder without a training split. `count` is 0 if unknown."""
    outer = [each for each in subfolders(folder) if subfolders(each) or holds_files(each)]
    widest = max(outer, key=lambda each: len(_classes(each)), default=folder)
    if not outer or not all(_same_classes(widest, each) for each in outer):
        return 1
    inner = list({key_of(e.name): e for each in outer for e in subfolders(each)}.values())
    ones, twos = (listed(each.name for each in level) for level in (outer, inner))
    readings = f"class_level = 1 gives the classes {ones}, and class_level = 2 gives {twos}"
    if not (level := _settled_level(outer, inner, count)):
        named = f"train_data_file = {folder} with " if _part_of(folder) else ""
        splits = ". If they are splits, name one in train_data_file" * any(map(_part_of, outer))
        raise InputError(
            f"{folder}: its classes could be the outer or the inner folders: {readings}; set "
            f"{named}one of these{splits}"
        )
    notices.notice(f"{folder}: taking class_level = {level}; {readings}")
    return level


def _settled_level(outer: list[Path], inner: list[Path], count: int) -> int:
    """The class level, or 0 if unclear: 2019/cat and 2020/dog look like cat/day and dog/night."""
    parts = set(map(_part_of, outer))
    if len(outer) == 1 or parts == {"other"}:
        return 2
    if parts - {None, "other"}:
        return 0
    if (count == len(outer)) != (count == len(inner)):
        return 1 if count == len(outer) else 2
    are_parts = all(_part_of(each) or each.name.lower() in _NO_CLASSES for each in inner)
    return int(are_parts or all(map(holds_files, outer)))


def _part_of(folder: Path) -> str | None:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", folder.name).lower()
    if name in _SHORT and len(_classes(folder)) > 1:
        return _SHORT[name]
    return next((part for part, pattern in _NAMES.items() if pattern.search(name)), None)


def _unwrapped(folder: Path) -> Path:
    """The inner folder of a doubled one, such as an archive's seg_train/seg_train/."""
    inside = subfolders(folder)
    is_wrapper = len(inside) == 1 and _part_of(inside[0]) and subfolders(inside[0])
    return inside[0] if is_wrapper else folder


def _classes(folder: Path) -> set[str]:
    return {key_of(each.name) for each in subfolders(folder)}


def _same_classes(one: Path, other: Path) -> bool:
    ours, theirs = _classes(one), _classes(other)
    return len(ours) > 1 and 2 * len(ours & theirs) > max(len(theirs), 1)


def _has_files(folder: Path) -> bool:
    return bool(files_under(str(folder)))
