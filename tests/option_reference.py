"""Writes docs/reference/options.md from the declarations. In the project's folder:

python tests/option_reference.py
"""

import re
from pathlib import Path

from will.builder.builtins import built_in_registry
from will.cli.help import MAIN_KEYS, MAIN_KEYS_TITLE
from will.reports.options import scope, topics

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "options.md"
COMMAND = "python tests/option_reference.py"
HEAD = f"""\
<!-- Generated from the options' declarations by `{COMMAND}`. -->

# Options

This page lists every key that an INI file may hold. To look one up from the command line, along
with your plugins' keys, run `will --options WORD`.

Keys and choices ignore case and underscores, and an empty value means the default. A key that takes
1 or 0 also takes true or false, yes or no, and on or off. [Configs](config.md) has the syntax.
In formulas, x is an activation's input, a its output, y the target and g the gradient.
"""


def page():
    main = table(("Example", "Meaning"), [(f"`-s {key}`", says) for key, says in MAIN_KEYS])
    return "\n".join(
        [HEAD, f"## {MAIN_KEYS_TITLE}\n", main, *map(section, topics(built_in_registry()))]
    )


def section(topic):
    parts = [f"## {topic.title}\n", f"In {escaped(topic.section)}.\n"]
    if topic.members:
        rows = [(names(member), escaped(member.meaning)) for member in topic.members]
        parts.append(table((f"`{topic.chooser}`", "Meaning"), rows))
    rows = [
        (
            names(key),
            *map(escaped, (key.default, takes(key), f"{key.meaning} {scope(key, topic)}")),
        )
        for key in topic.keys
    ]
    return "\n".join([*parts, table(("Key", "Default", "Takes", "Meaning"), rows)])


def takes(key):
    """The page's head gives the other spellings of a flag, once."""
    return key.accepts.replace(" (true or false, yes or no, on or off)", "")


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
