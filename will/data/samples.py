"""What every reader is given, and what it hands back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape
from will.data.options import DataOptions
from will.data.preprocessing import Column, Preprocessing

_MOST_LISTED = 12
_LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Reading:
    options: DataOptions
    inputs: Shape
    outputs: Shape
    notices: Notices
    threads: int
    preprocessing: Preprocessing
    """As far as it has been fitted."""
    part: str
    """train, validation, test, extra_test or predict."""

    @property
    def needs_labels(self) -> bool:
        return self.part != "predict" and not self.options.aem


@dataclass
class Samples:
    """A file's content, samples first, not yet checked against the net."""

    name: str
    x: Array
    y: Array | None = None
    """Numbers, or an object array of text."""
    names: Sequence[str] | Array | None = None
    label_file: str | None = None
    lines: Sequence[int] | Array | None = None
    """The line of each sample's label."""
    kept: Array | None = None
    """For each of the file's samples, whether it is among these."""
    is_inside: bool = False
    """`x` is (N, H, W, C) for certain."""
    shows_all_classes: bool = False
    """Even if its labels are numbers, they are names, and no other class exists."""
    class_names: list[str] | None = None
    """What the numbers in `y` stand for."""
    columns: list[Column] | None = None
    target_names: list[str] | None = None

    def place(self, index: int) -> str:
        """Where a sample's label stands."""
        file = self.label_file or self.name
        if self.lines is not None:
            return f"{file}:{self.lines[index]}"
        return f"{file}: sample {index + 1}" if self.names is None else str(self.names[index])


def quoted(text: object) -> str:
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}...")


def listed(items: Iterable[object]) -> str:
    """The first few, for a message."""
    some = [str(item)[: 4 * _LONGEST_QUOTE] for item in islice(items, _MOST_LISTED + 1)]
    return ", ".join([*some[:_MOST_LISTED], "..."] if len(some) > _MOST_LISTED else some)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
