"""The names of numbered checkpoints."""

import re
import time
from pathlib import Path

_FIELD = re.compile(r"%%|%\d{0,2}[di]|%\d{0,2}(?:\.\d{1,2})?l?[efg]|\{(?:epoch|date|time)\}")


def numbered_path(pattern: Path, epoch: int, accuracy: float | None) -> Path:
    """Fill in a `save_format`. The original passed its pattern, epoch and accuracy to printf."""
    named = {"%%": "%", "{epoch}": str(epoch)}
    named |= {"{date}": time.strftime("%Y-%m-%d"), "{time}": time.strftime("%H-%M-%S")}

    def fill(found: re.Match[str]) -> str:
        field = found[0]
        return named.get(field) or field % (epoch if field[-1] in "di" else accuracy or 0.0)

    return Path(_FIELD.sub(fill, str(pattern)))
