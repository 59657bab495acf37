"""Keeps every output off the files that an experiment reads or was trained on, and off runs."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from will.base.files import real_path, require_writable, same_path
from will.builder.builtins import Vocabularies, built_in_registry
from will.builder.expansion import Expansion
from will.builder.neighbours import PREFIX
from will.checkpoints.format import is_safetensors, read_record
from will.config.ini import fold
from will.config.option import InputPath
from will.config.stack import Stack
from will.data.read.members import is_member
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.training.numbering import numbered_path
from will.training.options import OF_ONE_RUN, RunOptions
from will.training.runs import BEST, BEST_INI, CONFIG, LAST, REFIT, STUDY
from will.training.sharing import was_trained_on

_OF_A_RUN = {LAST, BEST, REFIT, CONFIG, "log.csv", "report.html"}
_OF_A_SEARCH = {STUDY, BEST_INI, "search.html"}
_NUMBERED = re.compile(r"(epoch-\d+|frozen-[0-9a-f]{8})\.safetensors")
_ACCURACY = re.compile(r"%[\d.]*l?[efg]")
_MOST_SAVES = 10_000  # with early_stop, train_epoches may be as good as endless


def require_outputs(experiment: Experiment) -> None:
    """Refuses a `save_file` or `save_format` that would fail, or do harm, once training runs."""
    options = experiment.config.outline.run
    if path := options.save_file:
        require_savable(path, experiment, f"{options.where('save_file')}save_file")
    if numbered := numbered_paths(options):
        taken = list(filter(os.path.exists, numbered))
        require_harmless(taken, experiment, f"{options.where('save_format')}save_format")
        for path in (numbered[0], *taken):
            require_writable(path)


def require_savable(path: Path, experiment: Experiment, writer: str) -> None:
    """Saved weights may replace those that they started from: that is how a model is updated."""
    require_harmless([path], experiment, writer, updates_weights=True)
    require_writable(path)


def numbered_paths(options: RunOptions) -> list[Path]:
    """What `save_format` may write. An accuracy is not known yet, so it matches any file's."""
    pattern, period = options.save_format, options.numbering_period
    if not (pattern and period):
        return []
    epochs = range(period, options.train_epoches + 1, period)[:_MOST_SAVES]
    paths = [numbered_path(pattern, epoch, None) for epoch in epochs]
    wildcard, fields = _ACCURACY.subn("*", glob.escape(str(pattern)))
    for epoch in epochs if fields else ():
        paths += map(Path, glob.glob(str(numbered_path(Path(wildcard), epoch, None))))  # noqa: PTH207 - it may be absolute
    return paths


def require_harmless(
    outputs: list[Path], experiment: Experiment, writer: str, updates_weights: bool = False
) -> None:
    """`writer` is the flag or key that names the `outputs`, for the message."""
    config, held = experiment.config, experiment.weights
    for output in outputs:
        if folder := _run_that_owns(output):
            raise _refusal(writer, output, f"belongs to the run in {folder}")
    if not (outputs := list(filter(os.path.isfile, outputs))):
        return
    weights = [*filter(None, (config.stack.model, config.load_file, held.path if held else None))]
    require_unread(outputs, chain(_named_by(config), [] if updates_weights else weights), writer)
    # Which run is in use depends on the action, so the data of all of them is kept.
    runs = [folder / LAST for folder in config.runs.folders()]
    require_untrained_on(outputs, [*weights, *runs], writer)


def require_unread(outputs: list[Path], inputs: Iterable[Path], writer: str) -> None:
    if output := _first_among(outputs, inputs):
        raise _refusal(writer, output, "is an input")


def require_untrained_on(outputs: list[Path], checkpoints: Iterable[Path], writer: str) -> None:
    for checkpoint in checkpoints:
        names = _stored_names(checkpoint)
        places = (place for name in names for place in _places_of(name, checkpoint, outputs))
        by_name = (each for each in outputs if was_trained_on(each, _stored_text(checkpoint)))
        if output := _first_among(outputs, chain(places, by_name)):
            raise _refusal(writer, output, f"{checkpoint} was trained with")


def _refusal(writer: str, output: Path, why: str) -> InputError:
    return InputError(f"{writer} would overwrite {output}, which {why}; choose another name")


def _first_among(outputs: list[Path], sources: Iterable[Path]) -> Path | None:
    files = list(filter(os.path.isfile, outputs))  # writing to a device or a pipe loses nothing
    pairs = ((file, source) for source in dict.fromkeys(sources if files else ()) for file in files)
    return next((file for file, s in pairs if same_path(file, s) or is_member(file, s)), None)


def _named_by(config: Config) -> Iterator[Path]:
    """The INIs with all that they include, the data, the pretrained files and the plugins."""
    stack, outline = config.stack, config.outline
    yield from stack.files
    yield from (Path(entry.origin.source) for entry in stack.entries if entry.origin.folder)
    pretrained = (layer.pretrained for layer in outline.net.layers.values())
    named = [*vars(outline.data).values(), *(keys.pretrained for keys in pretrained if keys)]
    yield from (each for each in named if isinstance(each, Path))
    if outline.data.use_mnist:
        yield Path("mnist")
    plugins = (module for name, module in list(sys.modules.items()) if name.startswith(PREFIX))
    yield from (Path(file) for each in plugins if (file := getattr(each, "__file__", None)))


def _stored_text(checkpoint: Path) -> str:
    with suppress(InputError):
        return read_record(checkpoint)[0] if is_safetensors(checkpoint) else ""
    return ""


def _stored_names(checkpoint: Path) -> Iterator[Path]:
    """The files that a checkpoint's run read, as it spelt them. Other weights name none."""
    with suppress(InputError, ValueError):
        if not is_safetensors(checkpoint):
            return
        text, progress = read_record(checkpoint)
        if isinstance(inis := progress.get("files"), list):
            yield from (real_path(checkpoint).parent / str(name) for name in inis)
        stack, registry = Stack().on_model(text, checkpoint, OF_ONE_RUN), built_in_registry()
        yield from map(Path, stack.stored_plugins)
        vocabulary = Vocabularies(registry)
        for entry in Expansion(stack.entries, registry, vocabulary).expanded.entries:
            options = vocabulary(entry.section).get(fold(entry.key), [])
            if entry.value and any(each.kind is InputPath for each in options):
                yield Path(entry.value.replace("\\", "/"))


def _places_of(name: Path, checkpoint: Path, outputs: list[Path]) -> list[Path]:
    """Where a stored name may lead, as no checkpoint records the folder that it was trained from.

    That folder is usually above the checkpoint. If the name is not found from there, the model has
    moved or was saved elsewhere, and any output whose path ends in the name is taken for that file.
    """
    tail = Path(*(part for part in name.parts if part != os.pardir))
    if name.is_absolute() or not tail.parts:
        return [name]

    def found_above(*files: Path) -> list[Path]:
        spellings = (each for file in files for each in (file.absolute(), real_path(file)))
        places = (folder / tail for each in spellings for folder in each.parents)
        return list(filter(os.path.exists, places))

    return [name, *(found_above(checkpoint) or found_above(*outputs))]


def _run_that_owns(path: Path) -> Path | None:
    """The run or search whose own file this is. Other names in its folder are free to use."""
    with suppress(InputError, OSError, ValueError):
        file = real_path(path)
        folder, name = file.parent, file.name.lower()
        if name in _OF_A_SEARCH and (folder / STUDY).is_file():
            return folder
        if (name in _OF_A_RUN or _NUMBERED.fullmatch(name)) and is_safetensors(folder / LAST):
            return folder if "history" in read_record(folder / LAST)[1] else None
    return None
