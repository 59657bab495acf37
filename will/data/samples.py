"""What every reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from will.base.arrays import Array
from will.data.shaping import as_array
from will.data.transform import Transform
from will.data.written_rows import WrittenRows
from will.errors import InputError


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
    is_nhwc: bool = False
    """`x` is known to be (N, H, W, C), so its layout is not guessed from its shape."""
    shows_all_classes: bool = False
    """Even if its labels are numbers, they are names, and no other class exists."""
    generated: bool = False
    """A DataPreparer made these samples without any training data."""
    class_names: list[str] | None = None
    """What the numbers in `y` stand for."""
    target_names: list[str] | None = None
    match_case: bool = False
    """Labels that differ only in case are different classes."""
    transforms: tuple[Transform, ...] = ()
    """Those that the reader applied. The training data's become part of the preprocessing."""
    written: WrittenRows | None = None
    groups: Array | None = None
    """By `split_by_group`."""
    held_out: Array | None = None
    """Which samples are for validation, if the reader had to know, to fit on the others alone."""

    def targets(self) -> Array:
        """`y` as an array with a row for each sample."""
        y = as_array(self.label_file or self.name, self.y)
        if len(y) != len(x := as_array(self.name, self.x)):
            raise InputError(f"{self.name}: there are {len(x):,} samples but {len(y):,} targets")
        return y

    def place(self, index: int) -> str:
        """Where a sample's label is, for a message."""
        file = self.label_file or self.name
        if self.lines is not None:
            return f"{file}:{self.lines[index]}"
        return f"{file}: sample {index + 1}" if self.names is None else str(self.names[index])
