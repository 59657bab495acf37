"""Flags in, one answer out. A user's mistake ends in a message, never a traceback."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import click

from will.cli.request import Answer, Request
from will.errors import WillError
from will.version import __version__

INTERRUPTED = 130
_ACTIONS = (
    *("options", "print_config", "summary", "graph", "profile", "check"),
    *("train", "test", "predict", "export"),
)
"""In the order in which they run when several are given."""
_FILE = click.Path(path_type=Path, readable=False)


@click.command(
    context_settings={"help_option_names": ["--help", "-h", "-?"]},
    no_args_is_help=True,
    epilog="Try:  will -c mnist-cv.ini --train",
)
@click.option(
    "-c",
    "--config",
    "configs",
    multiple=True,
    metavar="FILE",
    help="An INI file; repeat it or use commas. Later files win.",
)
@click.option(
    "-s",
    "--set",
    "overrides",
    multiple=True,
    metavar="[SECTION.]KEY=VALUE",
    help="One value, above all files.",
)
@click.option("-m", "--model", type=_FILE, help="A checkpoint: its weights, and its config.")
@click.option("--train", is_flag=True, help="Train.")
@click.option("--resume", is_flag=True, help="With --train: continue this config's latest run.")
@click.option("--test", is_flag=True, help="Evaluate trained weights. Alone: check the kernels.")
@click.option("--predict", multiple=True, type=_FILE, help="Predict an image, folder or data file.")
@click.option("-o", "--output", type=_FILE, help="With --predict: write the CSV here.")
@click.option("--summary", is_flag=True, help="Show the layers, their kernels and the memory.")
@click.option("--profile", is_flag=True, help="Time each layer of a training step.")
@click.option("--check", is_flag=True, help="Check this net's gradients numerically.")
@click.option("--graph", type=_FILE, help="Draw the net: .dot, .svg or .png.")
@click.option("--export", type=_FILE, help="Write the model: .onnx, .safetensors or .bin.")
@click.option("--print-config", is_flag=True, help="Show the merged config, and who set what.")
@click.option("--options", is_flag=False, flag_value="", metavar="[WORD]", help="List the options.")
@click.option(
    "--plugin", "plugins", multiple=True, type=_FILE, help="Run a Python file of your ops."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@click.option("--strict", is_flag=True, help="Treat config warnings as errors.")
@click.option("--quiet", is_flag=True, help="No progress and no notices.")
@click.version_option(__version__, message="will %(version)s")
def main(**flags: Any) -> None:
    """Train a neural net that INI files describe."""
    actions = [name for name in _ACTIONS if flags[name] not in (False, None, ())]
    if not actions:
        raise click.UsageError("name an action, such as --train, --test or --summary")
    try:
        answers = _perform(actions, flags)
    except WillError as error:
        for line in str(error).splitlines():
            click.echo(f"error: {line}", err=True)
        answers = [Answer("", {"error": str(error)}, error.exit_status)]
    except KeyboardInterrupt:
        answers = [Answer("", {"error": "interrupted"}, INTERRUPTED)]
    if flags["as_json"]:
        click.echo(json.dumps({k: v for answer in answers for k, v in answer.facts.items()}))
    sys.exit(max(answer.status for answer in answers))


def _perform(actions: list[str], flags: dict[str, Any]) -> list[Answer]:
    from will.brain import Brain

    brain = Brain(strict=flags["strict"], quiet=flags["quiet"])
    brain.stack.plugins += flags["plugins"]
    if flags["model"]:
        brain.load_model(flags["model"])
    for names in flags["configs"]:
        for name in [names] if Path(names).is_file() else filter(str.strip, names.split(",")):
            brain.load(name.strip())
    for override in flags["overrides"]:
        brain.stack.override(override)
    request = Request(**{name: flags[name] for name in Request.__dataclass_fields__})
    answers = []
    for action in actions:
        answers.append(importlib.import_module(f"will.cli.{action}").run(brain, request))
        if answers[-1].text and not request.as_json:
            click.echo(answers[-1].text)
    return answers
