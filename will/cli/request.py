"""What an action is given, and what it gives back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from will.cli.spool import Spool
from will.experiment.experiment import Experiment


@dataclass(frozen=True)
class Request:
    """The flags that actions heed."""

    train: bool = False
    search: bool = False
    test: bool = False
    resume: bool = False
    predict: tuple[Path, ...] = ()
    embed: tuple[Path, ...] = ()
    output: Path | None = None
    graph: Path | None = None
    expand: tuple[str, ...] = ()
    export: tuple[Path, ...] = ()
    init: Path | None = None
    options: str | None = None
    runs: str | None = None
    as_json: bool = False

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The data that the model is to run on."""
        return self.predict or self.embed


@dataclass(frozen=True)
class Answer:
    """An action's result: `text` for people, or `facts` under `--json`."""

    text: str
    facts: dict[str, Any] = field(default_factory=dict)
    status: int = 0
    experiment: Experiment | None = None
    """The experiment for the later actions, if this one has trained."""
    long_text: Spool | None = None
    """A result for stdout that may not fit in memory. A Spool among the `facts` holds JSON."""
