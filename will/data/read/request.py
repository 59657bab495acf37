"""What a reader is told."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from will.base.log import Notices
from will.data.dialect import Dialect
from will.data.options import DataOptions


@dataclass(frozen=True)
class Hints:
    """What a file is known to hold, for the few things that its format leaves open."""

    dialect: Dialect | None = None
    """The training table's dialect. The next five fields describe that table too."""
    inputs: Sequence[str] = ()
    targets: Sequence[str] = ()
    left_out: Sequence[str] = ()
    classes: Sequence[str] = ()
    tests: Mapping[str, Callable[[str], bool | None]] = field(default_factory=dict)
    """For each column, a test of whether a cell is like those of training."""
    named: Sequence[str] = ()
    """The columns that the config names for ports."""
    input_size: int = 0
    """The number of values in a sample, or 0 if the data decides. `output_size` is alike."""
    output_size: int = 0
    has_sound: bool = False
    has_masks: bool = False
    is_one_text: bool = False
    """Whether a text is all that a sample needs."""


@dataclass(frozen=True)
class Request:
    options: DataOptions
    notices: Notices
    part: str
    """train, validation, test, extra_test or predict."""
    hints: Hints = field(default_factory=Hints)

    @property
    def needs_labels(self) -> bool:
        return self.part != "predict" and not self.options.aem
