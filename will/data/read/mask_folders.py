"""Folders of images and their masks, paired by name."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from will.data.media.kinds import IMAGES
from will.data.read.folders import files_under, only, subfolders, table_of_files
from will.data.read.request import Request
from will.data.read.split_folders import parts_of
from will.data.table import ArrayColumn, Table
from will.data.wording import counted, listed
from will.errors import InputError

_IMAGE = "images?|imgs?"
_MASK = "masks?|labels?|annotations?|seg|segmentations?|gt|ground_?truth"
NAMES_A_MASK = re.compile(rf"(?i)(?<![a-z])(?:{_MASK})(?![a-z])")
_MARKED_AS_MASK = re.compile(rf"(?i)^(?:{_MASK})[-_. ]|[-_. ](?:{_MASK})$")
_AFFIX = re.compile(rf"^(?:{_IMAGE}|{_MASK})[-_. ]?|[-_. ]?(?:{_IMAGE}|{_MASK})$|[-_.][a-z]+$")


class Pair(NamedTuple):
    images: Path
    masks: Path


def pairs_in(folder: Path) -> dict[str, Pair]:
    """The folders of each split. Splits may lie above images/ and masks/, or within both."""
    if pair := _pair_in(folder):
        within = {k: v.relative_to(pair.images) for k, v in parts_of(pair.images).items()}
        pairs = {k: Pair(pair.images / v, pair.masks / v) for k, v in within.items()}
        return {k: v for k, v in pairs.items() if v.masks.is_dir()} or {"train": pair}
    pairs = {part: pair for part, each in parts_of(folder).items() if (pair := _pair_in(each))}
    return pairs if "train" in pairs else {}


def read_masks(folder: Path, part: str, request: Request) -> Table:
    """Reads images and masks. Masks without a folder of their own have a suffix."""
    pairs = pairs_in(folder) or {"train": Pair(folder, folder)}
    if request.part == "predict" and len(pairs) > 1:
        found = (path for each in pairs.values() for path in _files(each)[0])
        return table_of_files(str(folder), list(found), IMAGES, request)
    if len(pairs) > 1 and part not in pairs:
        raise InputError(f"{folder}: it has masks for training, but none for {part} data")
    pair = pairs.get(part, pairs["train"])
    name, (images, masks) = str(pair.images if len(pairs) > 1 else folder), _files(pair)
    if not images:
        raise InputError(f"{pair.images}: there are no samples: no images")
    table = table_of_files(name, images, IMAGES, request)
    if not request.needs_labels:
        return table
    if not masks:
        raise InputError(
            f"{folder}: it has no masks; give it the folders images/ and masks/, with a file of "
            "the same name in each, or name a table with two columns of paths"
        )
    own = _matched(images, masks, pair)
    table = replace(table, labels=[ArrayColumn("mask", np.array(own, object), name, IMAGES.type)])
    if lacking := [image for image, mask in zip(images, own, strict=True) if not mask]:
        fault = f"{name}: {pair.masks} has no mask for {counted(len(lacking), 'image')}"
        if not request.options.skip_bad_images or not any(own):
            raise InputError(f"{fault}; add those, or set skip_bad_images = 1: {listed(lacking)}")
        request.notices.warn(f"{fault}, which are skipped: {listed(lacking)}")
    if unused := sorted(set(masks) - set(own)):
        request.notices.warn(f"{name}: no image has the name of these masks: {listed(unused)}")
    return table.subset(np.flatnonzero(list(map(bool, own))), "without a mask")


def _pair_in(folder: Path) -> Pair | None:
    inside = subfolders(folder)
    images, masks = (
        [
            each
            for word in words.split("|")
            for each in inside
            if re.fullmatch(word, each.name, re.I)
        ]
        for words in (_IMAGE, _MASK)
    )
    return Pair(images[0], masks[0]) if images and masks else None


def _files(pair: Pair) -> tuple[list[str], list[str]]:
    images, masks = (only(IMAGES, files_under(str(each))) for each in pair)
    if pair.images != pair.masks:
        return images, masks
    marked = {path for path in masks if _MARKED_AS_MASK.search(Path(path).stem)}
    return ([path for path in images if path not in marked] or images), sorted(marked)


def _matched(images: list[str], masks: list[str], pair: Pair) -> list[str]:
    """Each image's mask, or nothing. A name that is just the same goes before one with a suffix."""

    def keys(path: str, folder: Path) -> tuple[Path, Path]:
        within = Path(unicodedata.normalize("NFC", str(Path(path).relative_to(folder))).casefold())
        return within.parent / within.stem, within.parent / _AFFIX.sub("", within.stem, count=1)

    exact: dict[Path, list[str]] = {}
    bare: dict[Path, list[str]] = {}
    names = [keys(image, pair.images) for image in images]
    taken = {whole for whole, _ in names}
    for mask in masks:
        whole, stripped = keys(mask, pair.masks)
        own = exact.setdefault(whole, []) if whole in taken else bare.setdefault(stripped, [])
        own.append(mask)
    found = [exact.get(whole) or bare.get(whole) or bare.get(rest, [""]) for whole, rest in names]
    owners: dict[str, str] = {}
    for image, (mask, *others) in zip(images, found, strict=True):
        if others:
            raise InputError(f"{image}: {listed([mask, *others])} could each be its mask; keep one")
        if mask and owners.setdefault(mask, image) != image:
            raise InputError(
                f"{mask}: it could be the mask of {owners[mask]} or {image}; rename one"
            )
    return [mask for mask, *_ in found]
