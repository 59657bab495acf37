"""What the readers of images and of recordings share: threads, and the treatment of bad files."""

import os
import warnings
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.data.context import ReadRequest
from will.data.media import IMAGES, Medium
from will.data.samples import Samples
from will.data.wording import counted
from will.errors import InputError

_FILES_IN_A_TASK = 32
_MOST_NAMED = 10

Faults = dict[int, str]
"""Why each bad file cannot be read, by its place in the list."""


def absolute(paths: list[str]) -> list[str]:
    here = str(Path.cwd())
    return [os.path.join(here, path) for path in paths]  # noqa: PTH118 - a Path costs more


def in_parallel(
    work: Callable[[Sequence[int]], None],
    numbers: Sequence[int],
    medium: Medium,
    request: ReadRequest,
    progress: bool = True,
) -> None:
    """Gives `work` a few of the numbers at a time."""
    if not numbers:
        return
    from concurrent.futures import ThreadPoolExecutor

    from tqdm import tqdm

    step = min(_FILES_IN_A_TASK, -(-len(numbers) // request.threads))
    tasks = [numbers[start : start + step] for start in range(0, len(numbers), step)]
    hidden = request.notices.quiet or not progress or None  # None: unless stderr is a terminal
    unit = f" {medium.noun}s"
    bar = tqdm(desc="decoding", total=len(numbers), unit=unit, leave=False, disable=hidden)
    with warnings.catch_warnings(action="ignore"), bar, ThreadPoolExecutor(request.threads) as pool:
        for task, _ in zip(tasks, pool.map(work, tasks), strict=True):
            bar.update(len(task))


def good_files(listed: Samples, faults: Faults, medium: Medium, request: ReadRequest) -> Samples:
    """Of the files in `listed.names`. Bad ones are refused or reported. The caller sets `x`."""
    assert listed.names is not None
    every, source, y, lines = list(listed.names), listed.name, listed.y, listed.lines
    kept = np.ones(len(every), bool)
    if faults:
        places = {at: f"{source}:{lines[at]}: " if lines else "" for at in sorted(faults)}
        report = [f"{place}{every[at]}: {faults[at]}" for at, place in places.items()]
        _refuse_or_count(source, report, len(every), medium, request)
        kept[list(faults)] = False
        y, lines = None if y is None else y[kept], lines and list(compress(lines, kept))
    paths = list(compress(every, kept))
    samples = Samples(
        source, listed.x, y, paths, lines=lines, kept=kept, is_nhwc=True, from_files=True
    )
    samples.left_out, samples.ids = {"unreadable": len(faults)}, listed.ids
    return samples


def listing(
    source: Path, paths: list[str], y: Array | None, lines: Sequence[int] | None
) -> Samples:
    """Files that are not decoded yet. `source` is the folder or list that named them."""
    x, ids = np.empty((len(paths), 0)), paths.copy
    return Samples(str(source), x, y, paths, lines=lines, ids={"path": ids}, is_nhwc=True)


def _refuse_or_count(
    source: str, report: list[str], total: int, medium: Medium, request: ReadRequest
) -> None:
    named = "\n".join(report[:_MOST_NAMED] + ["..."] * (len(report) > _MOST_NAMED))
    how_many = f"{len(report):,} of {counted(total, medium.noun)}"
    if len(report) == total:
        raise InputError(f"{source}: no {medium.noun} can be read:\n{named}")
    if not request.options.skip_bad_images:
        key = "skip_bad_images" if medium is IMAGES else "skip_bad_files"
        raise InputError(
            f"{source}: {how_many} cannot be read; fix or remove them, or set {key} = 1:\n{named}"
        )
    request.notices.warn(f"{source}: skipped {how_many} that cannot be read:\n{named}")
