"""The body of `--help`: how to begin, the main keys, and the flags in groups."""

from collections.abc import Iterable

import click

_EXAMPLES = (
    ("will --init DATA", "Write an INI for your own data."),
    ("will -c DATA.ini --train", "Train on it."),
    ("will -c DATA.ini --predict NEW", "Use the model."),
    ("will -c mnist-cv.ini --train", "Or try a shipped config."),
    ("will --options configs", "List the shipped configs."),
)
MAIN_KEYS = (
    ("train_data_file=pets", "The file or folder to learn from."),
    ("test_data_file=more-pets", "Data for --test to score."),
    ("label_column=price", "The column of a table to predict."),
    ("ignore_columns=name,phone", "Columns to leave out."),
    ("horizon=28", "The number of steps to forecast."),
    ("validation_split=0.2", "The share that is held out for scores."),
    ("split_by_group=patient", "Hold out whole groups of rows."),
    ("metric=f1", "The score that picks the best epoch."),
    ("train_epoches=10", "Passes over the training data."),
    ("batch=32", "Samples in each step."),
    ("learn_rate_base=0.001", "The learning rate."),
    ("layer_backbone.type=resnet18", "Another pretrained net, or hf://OWNER/NAME."),
)
MAIN_KEYS_TITLE = "The keys that most jobs need"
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


def write_main_keys(formatter: click.HelpFormatter) -> None:
    with formatter.section(MAIN_KEYS_TITLE):
        formatter.write_dl([(f"-s {key}", meaning) for key, meaning in MAIN_KEYS], col_max=32)


def write_help(
    flags: Iterable[click.Parameter], ctx: click.Context, formatter: click.HelpFormatter
) -> None:
    with formatter.section("Getting started"):
        formatter.write_dl(_EXAMPLES)
    write_main_keys(formatter)
    by_name = {max(flag.opts, key=len): flag.get_help_record(ctx) for flag in flags}
    groups = {
        title: [by_name.pop(name, None) for name in names] for title, names in _GROUPS.items()
    }
    for title, records in (groups | {_THE_REST: list(by_name.values())}).items():
        with formatter.section(title):
            formatter.write_dl(list(filter(None, records)), col_max=20)
