"""What will raises on purpose. Anything else is a bug in will."""


class WillError(Exception):
    """A run failed. The message says where, why and what to do."""

    exit_status = 1


class InputError(WillError):
    """will refused to begin: the config, a file or the memory at hand is not right."""

    exit_status = 2


class OptionError(InputError):
    """Options that do not fit each other or their input. The caller adds the file and line."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key
