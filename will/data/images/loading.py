"""Decodes many image files, in parallel and only once."""

import os
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.context import ReadRequest
from will.data.keyed_cache import KeyedCache, digest
from will.data.lazy import SUMMARY, Decoded, LazySamples, summarise
from will.data.row_cache import cached_rows, stamp
from will.data.samples import Samples
from will.data.storage import allocate, select
from will.data.transform import find
from will.data.transforms.pixels import Background, ImageRange
from will.data.wording import counted
from will.errors import InputError

_MAGIC = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|RIFF....WEBP"
    rb"|....ftyp(?:avi|hei|mif)|\0\0\0\x0cjP  |P[1-6]\s+(?:#|\d+\s+\d)",
    re.S,
)
_DECODER_VERSION = 2
_FILES_IN_A_TASK = 32
_MOST_NAMED = 10

Faults = dict[int, str]
"""Why each bad file cannot be read, by its place in the list."""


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
    from will.data.images.survey import settled_pixels

    if request.only_names:
        return Samples(str(source), np.empty((len(paths), 0)), y, paths, lines=lines, is_nhwc=True)
    if request.ends.auto_inputs:
        raise InputError(
            f"{source}: images are resized to fit layer_in, so its node cannot be auto; "
            "set image_width, image_height and channel there"
        )
    shape = image_shape(request.inputs)
    stamps = [] if request.part == "predict" else [stamp(path) for path in _absolute(paths)]
    image_range, background = settled_pixels(source, paths, stamps, shape, request)
    request = replace(request, preprocessing=request.preprocessing.adding(image_range, background))
    if request.lazy and shape == request.inputs and not request.options.aem and not image_range:
        x, faults = _lazily(paths, shape, request)
    else:
        x, faults = _at_once(source, paths, stamps, shape, request)
    kept, every = np.ones(len(paths), bool), paths
    if faults:
        places = {at: f"{source}:{lines[at]}: " if lines else "" for at in sorted(faults)}
        report = [f"{place}{paths[at]}: {faults[at]}" for at, place in places.items()]
        _refuse_or_count(source, report, len(paths), request)
        kept[list(faults)] = False
        x, paths = select(x, np.flatnonzero(kept)), list(compress(paths, kept))
        y, lines = None if y is None else y[kept], lines and list(compress(lines, kept))
    samples = Samples(str(source), x, y, paths, lines=lines, kept=kept, is_nhwc=True)
    samples.transforms = tuple(filter(None, (image_range, background)))
    samples.left_out, samples.ids = {"unreadable": len(faults)}, {"path": every.copy}
    return samples


def _recipe(shape: Shape, request: ReadRequest) -> str:
    """All that decides an image's decoded pixels, but for its file."""
    transforms = request.preprocessing.transforms
    pixels = find(ImageRange, transforms), find(Background, transforms)
    return f"{_DECODER_VERSION} {shape} {request.preprocessing.image_fit} {pixels}"


def _at_once(
    source: Path, paths: list[str], stamps: list[int], shape: Shape, request: ReadRequest
) -> tuple[Array, Faults]:
    faults: Faults = {}
    dtype = np.dtype(np.float32 if find(ImageRange, request.preprocessing.transforms) else np.uint8)
    width = shape.size * dtype.itemsize

    def make(rows: Array, indices: Array) -> list[int]:
        def store(numbers: list[int], images: Array) -> None:
            rows[numbers] = images.reshape(-1, shape.size).view(np.uint8)

        faults.update(_decode(paths, indices.tolist(), shape, request, store))
        return list(faults)

    if request.part == "predict":
        rows = allocate((len(paths), width), np.uint8)
        make(rows, np.arange(len(paths)))
    else:
        key = f"{source.resolve()} {_recipe(shape, request)}"
        rows = cached_rows(key, np.array(stamps, np.uint64), width, make, request.notices)
    return rows.view(dtype).reshape(-1, *shape.hwc), faults


def _lazily(paths: list[str], shape: Shape, request: ReadRequest) -> tuple[LazySamples, Faults]:
    """Only new files are decoded now, to check them and to learn their content's digest."""
    from PIL import __version__ as pillow

    paths = _absolute(paths)
    decoded = Decoded(len(paths), shape.hwc, partial(_decode_again, paths, shape, request))
    recipe = f"{pillow} {SUMMARY} {_recipe(shape, request)}"
    cache = KeyedCache("digests", recipe, request.notices)
    keys = [digest(str(stamp(path))) for path in paths]
    summaries = np.zeros(len(paths), SUMMARY)

    def store(numbers: list[int], images: Array) -> None:
        decoded.keep(numbers, images)
        summaries[numbers] = np.array([summarise(image) for image in images], SUMMARY)
        cache.add([keys[at] for at in numbers], summaries[numbers])

    faults = _decode(paths, cache.read(keys, summaries).tolist(), shape, request, store)
    return LazySamples(decoded, np.arange(len(paths)), summaries), faults


def _decode_again(
    paths: list[str], shape: Shape, request: ReadRequest, numbers: Sequence[int]
) -> Array:
    images: dict[int, Array] = {}

    def store(numbers: list[int], decoded: Array) -> None:
        images.update(zip(numbers, decoded, strict=True))

    for at, fault in _decode(paths, numbers, shape, request, store, progress=False).items():
        raise InputError(f"{paths[at]}: it changed while will was running, and now {fault}")
    return np.stack([images[at] for at in numbers])


def _decode(
    paths: list[str],
    numbers: Sequence[int],
    shape: Shape,
    request: ReadRequest,
    store: Callable[[list[int], Array], None],
    progress: bool = True,
) -> Faults:
    """Hands the good images to `store`, a few at a time, and from one thread at a time."""
    if not numbers:
        return {}
    from concurrent.futures import ThreadPoolExecutor

    from tqdm import tqdm

    from will.data.images.decoding import BadImage, decode_image

    fit, faults, storing = request.preprocessing.image_fit, {}, threading.Lock()
    transforms = request.preprocessing.transforms
    pixels = find(ImageRange, transforms), find(Background, transforms)
    step = min(_FILES_IN_A_TASK, -(-len(numbers) // request.threads))

    def decode(start: int) -> int:
        task, images = numbers[start : start + step], {}
        for at in task:
            try:
                images[at] = decode_image(paths[at], shape, fit, *pixels)
            except BadImage as fault:
                faults[at] = str(fault)
        if images:
            with storing:
                store(list(images), np.stack(list(images.values())))
        return len(task)

    hidden = request.notices.quiet or not progress or None  # None: unless stderr is a terminal
    bar = tqdm(desc="decoding", total=len(numbers), unit=" images", leave=False, disable=hidden)
    with warnings.catch_warnings(action="ignore"), bar, ThreadPoolExecutor(request.threads) as pool:
        for done in pool.map(decode, range(0, len(numbers), step)):
            bar.update(done)
    return faults


def _absolute(paths: list[str]) -> list[str]:
    here = str(Path.cwd())
    return [os.path.join(here, path) for path in paths]  # noqa: PTH118 - a Path costs more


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
