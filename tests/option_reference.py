"""Writes docs/options.md from the declarations. In the project's folder:

python -m tests.option_reference
"""

import re
from pathlib import Path

from will.builder.builtins import built_in_registry
from will.reports.options import scope, topics

PAGE = Path(__file__).parents[1] / "docs" / "options.md"
COMMAND = "python -m tests.option_reference"
HEAD = f"""\
<!-- Generated from the options' declarations by `{COMMAND}`. -->

# Options

Every key that an INI file may hold. `will --options [WORD]` prints the same, with your plugins'
options. Keys and choices ignore case and underscores, and an empty value means the default;
[config.md](config.md) has the syntax.
"""


def page():
    return "\n".join([HEAD, *map(section, topics(built_in_registry()))])


def section(topic):
    parts = [f"## {topic.title}\n", f"In {escaped(topic.section)}.\n"]
    if topic.members:
        rows = [(names(member), escaped(member.meaning)) for member in topic.members]
        parts.append(table((f"`{topic.chooser}`", "Meaning"), rows))
    rows = [
        (
            names(key),
            *map(escaped, (key.default, key.accepts, f"{key.meaning} {scope(key, topic)}")),
        )
        for key in topic.keys
    ]
    return "\n".join([*parts, table(("Key", "Default", "Takes", "Meaning"), rows)])


def names(each):
    others = ", ".join(f"`{spelling}`" for spelling in each.spellings)
    return f"`{each.name}` (also {others})" if others else f"`{each.name}`"


def escaped(text):
    """Markdown's signs are maths here, except between backticks."""
    parts = text.strip().split("`")
    parts[::2] = [re.sub(r"([*<])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts).replace("|", r"\|")


def table(heads, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (heads, ["---"] * len(heads), *rows))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
