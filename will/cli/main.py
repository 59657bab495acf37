"""Flags in, one answer out. A user's mistake ends in a message, never a traceback."""

import importlib
import json
import os
import sys
import traceback
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from will.base.files import reason
from will.builder.plugins import blame_plugin
from will.cli.console import INTERRUPTED, Console
from will.cli.help import write_help
from will.cli.request import Request
from will.errors import InputError, Interrupted, WillError, lack_of_memory
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.parallel.mpi import join_world
from will.parallel.world import World

_ACTIONS = (
    *("version", "init", "options", "search"),
    *("print_config", "summary", "graph", "profile", "check"),
    *("train", "test", "predict", "embed", "export", "runs"),
)
"""The actions, in the order in which they run when several are given."""
_OF_ALL_RANKS = ("search", "train")
_GOES_WITH = {
    "resume": ("train", "search"),
    "output": ("predict", "embed"),
    "expand": ("summary", "graph"),
}
_FILE = click.Path(path_type=Path, readable=False)


class _Command(click.Command):
    """Under `--json`, even a mistake in the flags is answered with a JSON object."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        as_json = "--json" in args
        try:
            _require_once(self.make_parser(ctx).parse_args(list(args))[2])
            rest = super().parse_args(ctx, args)
            _require_sense(ctx.params)
        except click.UsageError as error:
            if as_json:
                click.echo(json.dumps({"error": error.format_message()}))
            error.ctx = ctx
            raise
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_help(self.get_params(ctx), ctx, formatter)


@click.command(
    cls=_Command,
    context_settings={"help_option_names": ["--help", "-h", "-?"]},
    no_args_is_help=True,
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
    help="Set one value, overriding all files.",
)
@click.option("-m", "--model", type=_FILE, help="A checkpoint: its weights, and its config.")
@click.option("--init", type=_FILE, metavar="DATA", help="Write an INI for this data.")
@click.option("--train", is_flag=True, help="Train.")
@click.option("--search", is_flag=True, help="Find the best value for each search(...).")
@click.option("--resume", is_flag=True, help="Continue this config's latest run or search.")
@click.option(
    "--runs", is_flag=False, flag_value="", metavar="[FOLDER]", help="List and compare runs."
)
@click.option("--test", is_flag=True, help="Evaluate trained weights. Alone: check the kernels.")
@click.option("--predict", multiple=True, type=_FILE, help="Predict a file or folder; - is stdin.")
@click.option("--embed", multiple=True, type=_FILE, help="Give layer_backbone's vectors for it.")
@click.option("-o", "--output", type=_FILE, help="Write those here: .csv, .npy or .parquet.")
@click.option("--summary", is_flag=True, help="Show the layers, the memory and the data.")
@click.option("--profile", is_flag=True, help="Time each layer of a training step.")
@click.option("--check", is_flag=True, help="Check this net's gradients numerically.")
@click.option("--graph", type=_FILE, help="Draw the net: .dot, .svg or .png.")
@click.option(
    "--expand",
    multiple=True,
    is_flag=False,
    flag_value="",
    metavar="[LAYER]",
    help="With --summary or --graph: open this block, or all blocks.",
)
@click.option(
    "--export", multiple=True, type=_FILE, help="Write the model: .onnx, .safetensors or .bin."
)
@click.option(
    "--print-config", is_flag=True, help="Show the merged config, as an INI to run or edit."
)
@click.option(
    "--options",
    is_flag=False,
    flag_value="",
    metavar="[WORD]",
    help="List the INI keys, or search them.",
)
@click.option(
    "--plugin", "plugins", multiple=True, type=_FILE, help="Run a Python file of your ops."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@click.option("--strict", is_flag=True, help="Treat config warnings as errors.")
@click.option("--quiet", is_flag=True, help="No progress and no notices.")
@click.option("--version", is_flag=True, help="Show the version.")
def main(**flags: Any) -> None:
    """Train a neural net that INI files describe."""
    console = Console(flags["as_json"])
    world = World()
    try:
        with console.guarding():
            world = join_world()
            console.muted = not world.leads
            _perform(flags, console)
    except BaseException as error:
        message, facts, status = _explain(error)
        console.muted = not world.must_report()
        console.fail(message, facts, status, world.label)
        console.finish()
        world.abort(status)
    else:
        console.finish()
    sys.exit(console.status)


def _actions(flags: dict[str, Any]) -> list[str]:
    return [name for name in _ACTIONS if flags[name] not in (False, None, ())]


def _require_once(given: list[click.Parameter]) -> None:
    """click would keep the last value, and drop the others in silence."""
    for flag, count in Counter(given).items():
        if count > 1 and isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag):
            raise click.UsageError(f"{' or '.join(flag.opts)} takes one value; give it only once")


def _require_sense(flags: dict[str, Any]) -> None:
    actions = _actions(flags)
    for flag, needed in _GOES_WITH.items():
        if flags[flag] and set(needed).isdisjoint(actions):
            raise click.UsageError(f"--{flag} goes with --{' or --'.join(needed)}")
    if flags["predict"] and flags["embed"]:
        raise click.UsageError("--predict and --embed each give a table; run them one at a time")
    if not actions:
        raise click.UsageError("name an action, such as --train, --test or --summary")


def _experiment(flags: dict[str, Any]) -> Experiment:
    experiment = Experiment(Config.blank(flags["strict"], flags["quiet"]))
    if flags["model"]:
        experiment = experiment.with_model(flags["model"])
    stack = replace(experiment.config.stack, plugins=flags["plugins"])
    for names in flags["configs"]:
        for name in [names] if os.path.isfile(names) else filter(str.strip, names.split(",")):  # noqa: PTH113 - it never raises
            stack = stack.with_file(Path(name.strip()))
    for override in flags["overrides"]:
        stack = stack.with_override(override)
    return experiment.with_stack(stack)


def _perform(flags: dict[str, Any], console: Console) -> None:
    experiment = _experiment(flags)
    if flags["output"] == Path("-"):  # the usual name for stdout
        flags["output"] = None
    request = Request(**{name: flags[name] for name in Request.__dataclass_fields__})
    leads = experiment.config.world.leads
    names = [name for name in _actions(flags) if leads or name in _OF_ALL_RANKS]
    actions = {name: importlib.import_module(f"will.cli.{name}") for name in names}
    example = actions["search"].example(experiment, request) if request.search else experiment
    for action in actions.values():  # a mistyped name must not wait for the end of training
        if hasattr(action, "require_files"):
            action.require_files(example, request)
    prints_csv = bool(request.inputs) and not request.output
    if prints_csv:
        console.carry_csv()
    for name, action in actions.items():
        answer = action.run(experiment, request)
        console.answer(answer, aside=prints_csv and name not in ("predict", "embed"))
        experiment = answer.experiment or experiment


def _explain(error: BaseException) -> tuple[str, dict[str, Any], int]:
    """The message, the facts for `--json`, and the exit status."""
    if isinstance(error, Interrupted):
        return str(error), error.facts, INTERRUPTED
    if isinstance(error, KeyboardInterrupt):
        return "interrupted", {}, INTERRUPTED
    if isinstance(error, WillError):
        return str(error), error.facts, error.exit_status
    if isinstance(error, MemoryError):
        return lack_of_memory(error), {}, InputError.exit_status
    if blamed := blame_plugin(error):
        return blamed, {}, WillError.exit_status
    if isinstance(error, OSError):
        return f"{error.filename or 'the system'}: {reason(error)}", {}, WillError.exit_status
    traceback.print_exception(error)
    message = f"{type(error).__name__}: {error}; this is a bug in will"
    return message, {}, WillError.exit_status
