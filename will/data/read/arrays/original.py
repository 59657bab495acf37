"""The original will's data files."""

import itertools
import math
import re
import struct

import numpy as np

from will.base.arrays import Array
from will.data.read.grids.grid import BLANKS
from will.data.read.grids.text import grid_for
from will.data.read.request import Request
from will.data.read.streams import Stream
from will.data.table import Table
from will.data.wording import counted
from will.errors import InputError

_HEADER = struct.Struct("<4i")
_LARGEST_SAMPLE = 1 << 28
_NUMBER = re.compile(
    r"(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan\b|inf(?:inity)?\b)", re.I | re.A
)
_SIZE_LINE = re.compile(r"\s*[1-9]\d*[\s,;]+[1-9]\d*([\s,;]+\d+)?[\s,;]*")
_LINES_JUDGED = 400
_DECIMAL_COMMAS = re.compile(r"\d,\d+[ \t;]+[-+]?\d|\d[ \t;]+[-+]?\d+,\d")


def is_original_binary(head: bytes) -> bool:
    """Whether the header has plausible sizes. Text, even UTF-16, would give enormous ones."""
    if len(head) < _HEADER.size:
        return False
    sides = _HEADER.unpack_from(head)[:3]
    return min(sides) > 0 and math.prod(sides) < _LARGEST_SAMPLE


def read_original_binary(stream: Stream) -> Array:
    """Width, height, channels and count, then bytes or float32 as (N, C, H, W)."""
    shape = _HEADER.unpack(stream.file.read(_HEADER.size))[::-1]
    floats = stream.size - _HEADER.size == 4 * math.prod(shape)
    return stream.array(shape, np.dtype("<f4" if floats else "u1"))


def is_original_text(name: str, start: str, request: Request) -> bool:
    """Guesses the format, which has no signature: a table may start with the net's sizes too."""
    sizes, options = _declared_sizes(start), request.options
    of_tables = options.label_column or options.delimiter or options.header != "auto"
    if len(sizes) < 2 or request.hints.inputs or of_tables:
        return False
    lines = list(itertools.islice(filter(str.strip, start.split("\n")), _LINES_JUDGED))
    counts = list(itertools.islice(filter(None, map(_count, lines)), 2))
    if not counts:
        return False
    has_size_line = _SIZE_LINE.fullmatch(lines[0]) and counts[1:] != counts[:1]
    fits = min(sizes) > 0 and sizes == (request.hints.input_size, request.hints.output_size)
    if not fits and not (has_size_line and counts[-1] > 3):
        return False
    try:
        grid = grid_for(name, "\n".join(lines), request)
    except InputError:
        return counts[0] <= 3 and not _has_header(lines)
    if grid.remarks and has_size_line:
        return True
    if grid.header or grid.delimiter != BLANKS:
        return grid.cells.shape[1] == 1 and not grid.header
    if counts[0] == grid.cells.shape[1] == sizes[0] + 1 < sum(sizes):  # inputs and a label
        return False
    numbers_only = all(map(_NUMBER.fullmatch, " ".join(lines).split()))
    return numbers_only and (counts[0] <= 3 or len(grid.cells) == 1)


def _has_header(lines: list[str]) -> bool:
    """Whether a line of names starts it, with as many delimiters as the next line has."""
    return not _count(lines[0]) and any(
        0 < lines[0].count(each) == lines[1].count(each) for each in ",;|\t"
    )


def _declared_sizes(text: str) -> tuple[float, ...]:
    return tuple(float(found[0]) for found in itertools.islice(_NUMBER.finditer(text[:4096]), 2))


def read_original_text(name: str, text: str, request: Request) -> Table:
    """Three numbers (inputs, outputs, one unused), then each sample's inputs and outputs."""
    text = text.replace("\u2212", "-")
    inputs, outputs = request.hints.input_size, request.hints.output_size
    sizes = _declared_sizes(text)
    if all(size >= 1 and size.is_integer() for size in sizes):
        inputs, outputs = inputs or int(sizes[0]), outputs or int(sizes[1])
    if sizes != (inputs, outputs):
        raise InputError(
            f"{name}: its header says {sizes[0]:g} inputs and {sizes[1]:g} outputs, "
            f"but layer_in has {inputs} and layer_out {outputs}"
        )
    if found := _DECIMAL_COMMAS.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(f"{name}:{line}: its numbers have decimal commas; write 0.5, not 0,5")
    rows = [np.array(_NUMBER.findall(line), float) for line in text.split("\n")]
    counts, numbers, width = [len(row) for row in rows], np.concatenate(rows), inputs + outputs
    older = next(filter(None, counts)) == 2 and len(numbers) % width == 2 % width
    numbers = numbers[2 if older else 3 :]
    _require_even_lines(name, counts, width)
    if len(numbers) < width:
        raise InputError(f"{name}: there are no samples after its header")
    if left := len(numbers) % width:
        request.notices.warn(
            f"{name}: it ends with {counted(left, 'number')} that make no complete sample"
        )
    request.notices.notice(
        f"{name}: read in the original will's text format, whose first numbers are sizes; "
        "for a table, set header = no"
    )
    table = numbers[: len(numbers) - left].reshape(-1, width)
    return Table.of_arrays(name, table[:, :inputs], table[:, inputs:])


def _count(line: str) -> int:
    return len(_NUMBER.findall(line))


def _require_even_lines(name: str, counts: list[int], width: int) -> None:
    """Refuses uneven lines. The format ignores line breaks, but they reveal a lost number."""
    filled = [(line, count) for line, count in enumerate(counts, 1) if count]
    if counts.count(width) * 2 > len(filled):
        before = 0
        for line, count in filled:
            if before >= 2 and count != width and (before > 2 or count > 1):
                raise InputError(
                    f"{name}:{line}: this line has {counted(count, 'number')}, "
                    f"but the other samples have {width}"
                )
            before += count
