"""Decodes many image files, in parallel and only once."""

import os
import re
import warnings
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.data.context import ReadRequest
from will.data.row_cache import cached_rows, stamp
from will.data.samples import Samples
from will.data.storage import allocate, select
from will.data.wording import counted
from will.errors import InputError

SUFFIX = r"\.(?:jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf]|jxl|jp2)"
NAMED_AS_IMAGE = re.compile(f"{SUFFIX}$", re.I)
_MAGIC = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|RIFF....WEBP"
    rb"|....ftyp(?:avi|hei|mif)|P[1-6]\s+(?:#|\d+\s+\d)",
    re.S,
)
_DECODER_VERSION = 1
_FILES_IN_A_TASK = 32
_MOST_NAMED = 10


def is_image(head: bytes) -> bool:
    return _MAGIC.match(head) is not None


def read_images(
    source: Path,
    paths: list[str],
    request: ReadRequest,
    y: Array | None = None,
    lines: Sequence[int] | None = None,
) -> Samples:
    """`source` is the folder or list that named the files, on `lines`."""
    from will.data.images.decoding import image_shape

    if request.ends.auto_inputs:
        raise InputError(
            f"{source}: images are resized to fit layer_in, so its node cannot be auto; "
            "set image_width, image_height and channel there"
        )
    shape, fit = image_shape(request.inputs), request.preprocessing.image_fit
    faults: dict[int, str] = {}

    def make(rows: Array, indices: Array) -> list[int]:
        faults.update(_decode(paths, indices, rows, request))
        return list(faults)

    if request.part == "predict":
        rows = allocate((len(paths), shape.size), np.uint8)
        make(rows, np.arange(len(paths)))
    else:
        here = str(Path.cwd())
        stamps = np.array([stamp(os.path.join(here, path)) for path in paths], np.uint64)  # noqa: PTH118
        key = f"{_DECODER_VERSION} {source.resolve()} {shape} {fit.method}"
        rows = cached_rows(key, stamps, shape.size, make, request.notices)
    kept = np.ones(len(paths), bool)
    if faults:
        places = {at: f"{source}:{lines[at]}: " if lines else "" for at in sorted(faults)}
        report = [f"{place}{paths[at]}: {faults[at]}" for at, place in places.items()]
        _refuse_or_count(source, report, len(paths), request)
        kept[list(faults)] = False
        rows, paths = select(rows, np.flatnonzero(kept)), list(compress(paths, kept))
        y, lines = None if y is None else y[kept], lines and list(compress(lines, kept))
    x = rows.reshape(-1, *shape.hwc)
    return Samples(str(source), x, y, paths, lines=lines, kept=kept, is_nhwc=True)


def _decode(paths: list[str], indices: Array, rows: Array, request: ReadRequest) -> dict[int, str]:
    from concurrent.futures import ThreadPoolExecutor

    from tqdm import tqdm

    from will.data.images.decoding import BadImage, decode_image, image_shape

    shape, fit, faults = image_shape(request.inputs), request.preprocessing.image_fit, {}

    def decode(start: int) -> int:
        task = indices[start : start + _FILES_IN_A_TASK].tolist()
        for at in task:
            try:
                rows[at] = decode_image(paths[at], shape, fit).ravel()
            except BadImage as fault:
                faults[at] = str(fault)
        return len(task)

    hidden = request.notices.quiet or None  # None: hidden unless stderr is a terminal
    bar = tqdm(desc="decoding", total=len(indices), unit=" images", leave=False, disable=hidden)
    with warnings.catch_warnings(action="ignore"), bar, ThreadPoolExecutor(request.threads) as pool:
        for done in pool.map(decode, range(0, len(indices), _FILES_IN_A_TASK)):
            bar.update(done)
    return faults


def _refuse_or_count(source: Path, report: list[str], total: int, request: ReadRequest) -> None:
    named = "\n".join(report[:_MOST_NAMED] + ["..."] * (len(report) > _MOST_NAMED))
    how_many = f"{len(report):,} of {counted(total, 'image')}"
    if len(report) == total:
        raise InputError(f"{source}: no image can be read:\n{named}")
    if not request.options.skip_bad_images:
        raise InputError(
            f"{source}: {how_many} cannot be read; fix or remove them, "
            f"or set skip_bad_images = 1:\n{named}"
        )
    request.notices.warn(f"{source}: skipped {how_many} that cannot be read:\n{named}")
