"""What every reader returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from will.base.arrays import Array
from will.data.roles import Roles
from will.data.shaping import as_array
from will.data.transform import Transform
from will.data.written_rows import WrittenRows
from will.errors import InputError


@dataclass(frozen=True)
class Reading:
    """What became of the samples in a file or folder."""

    files: tuple[str, ...]
    found: int
    left_out: dict[str, int]
    unused_labels: int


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
    found: int | None = None
    """How many samples the source has, if `kept` and `x` do not cover them all."""
    left_out: dict[str, int] = field(default_factory=dict)
    """How many of those are not among these, by the reason."""
    unused_labels: int = 0
    """Those in the label file that name no sample."""
    ids: dict[str, Callable[[], Sequence[str]]] = field(default_factory=dict)
    """By its name, each column that might identify the file's samples to a label file."""
    is_nhwc: bool = False
    """`x` is known to be (N, H, W, C), so its layout is not guessed from its shape."""
    shows_all_classes: bool = False
    """Even if its labels are numbers, they are names, and no other class exists."""
    has_amounts: bool = False
    """The file declares that its targets are numbers, and not classes."""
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
    roles: Roles = field(default_factory=Roles)
    from_files: bool = False
    """Each sample is an image or a recording."""
    refit: Callable[["Samples", Array], None] | None = None
    """Of a table whose columns were just fitted: fits them again, on the samples of a mask."""
    held_out: Array | None = None
    """The samples that were left out of that."""

    def targets(self) -> Array:
        """`y` as an array with a row for each sample."""
        y = as_array(self.label_file or self.name, self.y)
        if len(y) != len(x := as_array(self.name, self.x)):
            raise InputError(f"{self.name}: there are {len(x):,} samples but {len(y):,} targets")
        return y

    def reading(self, used: int) -> Reading:
        """Every reader's result passes this, so that no sample vanishes in silence."""
        found = self.found or (used if self.kept is None else len(self.kept))
        left_out = {reason: int(count) for reason, count in self.left_out.items() if count}
        if found != used + sum(left_out.values()):
            raise AssertionError(
                f"{self.name}: of {found:,} samples, {used:,} are used and "
                f"{sum(left_out.values()):,} are reported as left out"
            )
        files = tuple(filter(None, (self.name, self.label_file)))
        return Reading(files, found, left_out, self.unused_labels)

    def place(self, index: int) -> str:
        """Where a sample's label is, for a message."""
        file = self.label_file or self.name
        if self.lines is not None:
            return f"{file}:{self.lines[index]}"
        return f"{file}: sample {index + 1}" if self.names is None else str(self.names[index])
