"""What will raises on purpose. Anything else is a bug in will."""

from typing import Any


class WillError(Exception):
    """A run failed. The message says where, why and what to do."""

    exit_status = 1
    facts: dict[str, Any] = {}
    """What is known in spite of the failure, for `--json`."""


class InputError(WillError):
    """will refused to begin: the config, a file or the memory at hand is not right."""

    exit_status = 2


class OptionError(InputError):
    """Options that do not fit each other or their input. The caller adds the file and line."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class OutOfMemory(InputError):
    """The net or its batch does not fit in the device's memory."""


class Diverged(WillError):
    """The loss or a weight turned NaN or infinite."""


class Interrupted(KeyboardInterrupt):
    """A signal ended training, and the run was saved. `facts` are for `--json`."""

    def __init__(self, message: str, facts: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.facts = facts or {}


def lack_of_memory(error: MemoryError) -> str:
    detail = f" ({error})" if str(error) else ""
    return f"there is not enough memory{detail}; use a smaller batch, a smaller net or less data"
