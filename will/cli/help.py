"""The body of `--help`: how to begin, and the flags in groups."""

from collections.abc import Iterable

import click

_EXAMPLES = (
    ("will --init DATA", "Write an INI for your own data."),
    ("will -c DATA.ini --train", "Train on it."),
    ("will -c DATA.ini --predict NEW", "Use the model."),
    ("will -c mnist-cv.ini --train", "Or try a shipped config."),
    ("will --options configs", "List the shipped configs."),
)
_GROUPS = {
    "Choose a net": ("--init", "--config", "--set", "--model", "--plugin"),
    "Train": ("--train", "--resume", "--search", "--runs"),
    "Use a trained model": ("--test", "--predict", "--embed", "--output", "--export"),
    "Inspect": (
        "--summary",
        "--graph",
        "--expand",
        "--print-config",
        "--options",
        "--profile",
        "--check",
    ),
}
_THE_REST = "General"


def write_help(
    flags: Iterable[click.Parameter], ctx: click.Context, formatter: click.HelpFormatter
) -> None:
    with formatter.section("Getting started"):
        formatter.write_dl(_EXAMPLES)
    by_name = {max(flag.opts, key=len): flag.get_help_record(ctx) for flag in flags}
    groups = {
        title: [by_name.pop(name, None) for name in names] for title, names in _GROUPS.items()
    }
    for title, records in (groups | {_THE_REST: list(by_name.values())}).items():
        with formatter.section(title):
            formatter.write_dl(list(filter(None, records)), col_max=20)
