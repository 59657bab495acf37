"""A stack of INI files and overrides, resolved."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from will.backends.base import Backend
from will.backends.options import OF_THIS_MACHINE
from will.base.files import same_path
from will.base.log import Notices, to_stderr
from will.builder.auto import (
    FRAMES,
    INPUTS,
    PLACEHOLDERS,
    Place,
    auto_entries,
    describe,
    open_ends,
    stored_sizes,
    with_sizes,
)
from will.builder.builtins import COMMON_GROUPS, Vocabularies, built_in_registry
from will.builder.settings import Settings, read_settings
from will.checkpoints.format import is_safetensors, read_checkpoint
from will.checkpoints.weights import Weights
from will.config.difference import Difference, differences, full_name
from will.config.ini import COMMON, Entry, fold
from will.config.outline import BLOCK, VARS
from will.config.render import merge
from will.config.stack import Stack, is_override
from will.data.context import Context
from will.data.given import NOTHING, Handed
from will.data.preprocessing import Preprocessing
from will.data.sizes import Sizes, Survey
from will.data.sources import Sources, survey, survey_frames
from will.errors import InputError
from will.ops.registry import Registry
from will.parallel.devices import replica_backend, run_threads
from will.parallel.mpi import join_world
from will.parallel.world import World
from will.plan.frozen import frozen_front
from will.training.options import OF_ONE_RUN
from will.training.runs import Runs
from will.training.sharing import comparable
from will.training.stages import stages_of


@dataclass(frozen=True, eq=False)
class Config:
    """What follows from the stack alone, worked out when first needed. A change gives a new one."""

    stack: Stack
    registry: Registry
    notices: Notices
    world: World
    strict: bool = False
    given_survey: Survey | None = None
    """The values for `auto`, if the config's training data is not to decide them."""
    variation: Mapping[str, Any] = field(default_factory=dict)
    """A side run's own values of the data's options. They are no part of the stored config."""

    @classmethod
    def blank(cls, strict: bool = False, quiet: bool = False) -> Config:
        world = join_world()
        notices = Notices(to_stderr if world.leads else lambda _: None, quiet or not world.leads)
        return cls(Stack(), built_in_registry(), notices, world, strict)

    def with_stack(self, stack: Stack) -> Config:
        return replace(self, stack=stack, given_survey=None)

    def on_model(self, path: Path, stored_config: str) -> Config:
        banned = self._spellings(*OF_ONE_RUN, *OF_THIS_MACHINE)
        return self.with_stack(self.stack.on_model(stored_config, path, banned)).like(stored_config)

    def like(self, stored_config: str) -> Config:
        """A config whose `auto` sizes are those of a checkpoint, if that states them."""
        if not self.auto:
            return self
        sizes = stored_sizes(stored_config, set(self.auto))
        if sizes == (self.given_survey.sizes if self.given_survey else None):
            return self
        return replace(self, given_survey=Survey(sizes) if sizes else None)

    @cached_property
    def auto(self) -> dict[Place, Entry]:
        return auto_entries(self.stack)

    @cached_property
    def outline(self) -> Settings:
        """The settings as far as they are known without data: `auto` sizes are placeholders."""
        if self.stack.model and not self.stack.entries:
            raise InputError(f"{self.stack.model}: it holds no config; name the net's INI with -c")
        return self._sized(PLACEHOLDERS, unsized=INPUTS in self.auto)

    @cached_property
    def settings(self) -> Settings:
        """Unless `auto` sizes were given, this reads the training data."""
        return self.outline if self.survey is None else self._sized(self.survey.sizes)

    def _sized(self, sizes: Sizes, unsized: bool = False) -> Settings:
        stack = with_sizes(self.stack, sizes)
        settings = read_settings(stack, self.registry, self.notices, self.strict, unsized)
        data = settings.data
        vars(data).update(self.variation)
        if settings.run.chooses_epoch and same_path(data.validation_data_file, data.test_data_file):
            self.notices.notice("validation_data_file is the test data, so it chooses no epoch")
            data.validation_data_file = data.validation_data_label_file = None
        return settings

    @cached_property
    def survey(self) -> Survey | None:
        return (self.given_survey or self.survey_data(None, NOTHING)) if self.auto else None

    def survey_data(self, preprocessing: Preprocessing | None, handed: Handed) -> Survey:
        context, frames = self._open_context(self.outline), PLACEHOLDERS.frames
        if FRAMES in self.auto:  # they shape layer_in, which the recordings are then read for
            frames = survey_frames(context, preprocessing, handed.train) or frames
            outline = self._sized(replace(PLACEHOLDERS, frames=frames), INPUTS in self.auto)
            context = self._open_context(outline)
        if found := survey(context, preprocessing, handed):
            found.sizes = replace(found.sizes, frames=frames)
            self.notices.notice(f"from the data: {describe(found.sizes, set(self.auto))}")
            return found
        entry = next(iter(self.auto.values()))
        raise InputError(
            f"{entry.origin}: [{entry.section}] {entry.key} = auto is taken from the training "
            "data, and there is none; set train_data_file, or name trained weights with -m"
        )

    def _open_context(self, outline: Settings) -> Context:
        ends = open_ends(outline.net, outline.run, set(self.auto))
        threads, lazy = run_threads(outline.device, self.world), self.may_cache_features
        seed, chooses = outline.run.seed, outline.run.chooses_epoch
        return Context(
            outline.data, outline.preparer, ends, seed, self.notices, threads, lazy, chooses
        )

    @cached_property
    def backend(self) -> Backend:
        settings = self.settings
        device, batch = settings.device, settings.run.batch
        backend = replica_backend(device, settings.net, batch, self.notices, self.world)
        if device.kernels != "reference":
            backend.rules[:0] = self.registry.rules
        return backend

    @cached_property
    def sources(self) -> Sources:
        settings = self.settings
        net = settings.net
        return Sources(
            settings.data,
            settings.preparer,
            (net.input.shape, net.output.shape),
            settings.run.seed,
            self.notices,
            net=net,
            threads=run_threads(settings.device, self.world),
            survey=self.survey,
            lazy=self.may_cache_features,
            for_sound=FRAMES in self.auto,
            chooses=settings.run.chooses_epoch,
        )

    @property
    def may_cache_features(self) -> bool:
        """Whether the net has a frozen front, or may get one, and its samples never vary."""
        outline = self.outline
        if INPUTS in self.auto or outline.preparer.before_frozen_layers().varies:
            return False
        waiting = stages_of(outline.net, outline.run.train_epoches)[0].waiting
        first = outline.net.with_frozen(waiting) if waiting else outline.net
        return outline.run.freeze_loaded or frozen_front(first) is not None

    @property
    def runs(self) -> Runs:
        files = self.stack.files or ((self.stack.model,) if self.stack.model else ())
        return Runs(files, self.outline.run.output_dir)

    @property
    def load_file(self) -> Path | None:
        """The weights that `load_file` names, unless a model was named above it."""
        run = self.outline.run
        keys = self._spellings("load_net", "load_file")
        set_since = (
            e.section == COMMON and fold(e.key) in keys for e in self.stack.set_since_model
        )
        return run.load_file if run.load_net and (not self.stack.model or any(set_since)) else None

    @cached_property
    def given(self) -> frozenset[str]:
        """The keys that `-s` or `set_options` decide."""
        return frozenset(full_name(e.section, e.key) for e in self._deciding if is_override(e))

    @property
    def beside_the_files(self) -> list[str]:
        """The keys that the INI files do not decide. A run records them as its overrides."""
        stored = {full_name(e.section, e.key) for e in self._deciding if e.origin.stored}
        return sorted(self.given | stored)

    def changes_since(self, stored_config: str) -> list[Difference]:
        text = comparable(self.outline.text, stored_config)
        found = differences(stored_config, text, self._vocabulary)
        return [each for each in found if (each.section, each.key) not in self.auto]

    def is_of_layers(self, change: Difference) -> bool:
        """Whether it is of a layer, or of a block or variable that makes layers."""
        net, section = self.outline.net, change.section
        if section in net.layers or section in net.links.groups or section.startswith(BLOCK):
            return True
        return section == VARS and fold(change.key) in self.outline.layer_variables

    def read_weights(self, path: Path) -> Weights:
        run = self.outline.run
        if path == run.load_file and not os.path.exists(path):  # noqa: PTH110 - it never raises
            raise InputError(
                f"{run.where('load_file')}load_file = {path}: there is no such file of weights; "
                "fix the name, or set load_net = 0"
            )
        if is_safetensors(path):
            return Weights.of(read_checkpoint(path), path)
        return Weights.read(path, self.settings.net, self.notices)

    @cached_property
    def _vocabulary(self) -> Vocabularies:
        return Vocabularies(self.registry)

    @cached_property
    def _deciding(self) -> list[Entry]:
        merged = merge(self.stack.entries, self._vocabulary)
        return [entry for entries in merged.values() for entry in entries]

    def _spellings(self, *names: str) -> set[str]:
        options = (each for group in COMMON_GROUPS for each in group.declared.values())
        return {key for each in options if each.name in names for key in each.keys}
