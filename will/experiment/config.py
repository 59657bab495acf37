"""A stack of INI files and overrides, resolved."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from will.backends.base import Backend
from will.backends.options import OF_THIS_MACHINE
from will.base.files import same_path
from will.base.log import Notices, to_stderr
from will.builder.auto import Auto
from will.builder.builtins import COMMON_GROUPS, Vocabularies, built_in_registry
from will.builder.rewording import without_rewording
from will.builder.settings import Settings, read_settings
from will.checkpoints.format import is_safetensors, read_checkpoint
from will.checkpoints.legacy import read_raw_weights
from will.checkpoints.weights import Weights
from will.config.difference import Difference, differences, full_name
from will.config.ini import COMMON, Entry, fold
from will.config.outline import BLOCK, VARS
from will.config.render import merge
from will.config.stack import Stack, is_override
from will.data.context import Context
from will.data.features.base import BaseFeature
from will.data.forecasting import SeriesSources, survey_series
from will.data.given import NOTHING, Handed
from will.data.inference.sizes import Sizes
from will.data.schema import Schema
from will.data.sources import Sources, Survey, survey
from will.errors import InputError
from will.ops.registry import Registry
from will.parallel.devices import replica_backend, run_threads
from will.parallel.mpi import join_world
from will.parallel.world import World
from will.plan.frozen import frozen_backbones
from will.plan.kernel import Rule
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
        sizes = self.auto.stored_in(stored_config)
        if sizes == (self.given_survey and self.auto.values(self.given_survey.sizes)):
            return self
        other = replace(self, given_survey=Survey(sizes) if sizes else None)
        vars(other).update(auto=self.auto, _built=self._built)
        return other

    def with_open_columns(self) -> Config:
        """A config for use without training data, in which inputs take any columns."""
        sizes = {(name, "columns"): "any" for name in self.auto.waiting}
        sizes |= {(name, "node"): "0" for name in self.auto.inputs if sizes}
        return replace(self, given_survey=Survey(sizes))

    @cached_property
    def auto(self) -> Auto:
        return Auto(self.stack)

    @cached_property
    def outline(self) -> Settings:
        """The settings as far as they are known without data: `auto` sizes are placeholders."""
        if self.stack.model and not self.stack.entries:
            raise InputError(f"{self.stack.model}: it holds no config; name the net's INI with -c")
        return self._sized({}, self.auto.inputs)

    @cached_property
    def settings(self) -> Settings:
        """Unless `auto` sizes were given, this reads the training data."""
        return self.outline if self.survey is None else self._sized(self.survey.sizes)

    @cached_property
    def _built(self) -> dict[object, Settings]:
        """The settings so far, by their sizes. They are often needed, and slow to build."""
        return {}

    def _sized(self, sizes: Sizes, unsized: Collection[str] = ()) -> Settings:
        if (key := (frozenset(sizes.items()), frozenset(unsized))) not in self._built:
            self._built[key] = self._read_settings(sizes, unsized)
        return self._built[key]

    def _read_settings(self, sizes: Sizes, unsized: Collection[str]) -> Settings:
        stack = self.auto.filled(sizes)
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

    def survey_data(self, schema: Schema | None, handed: Handed) -> Survey:
        read = survey_series if self.outline.data.horizon else survey
        if found := read(self.open_context, self.auto.waiting, schema, handed):
            if sizes := self.auto.describe(found.sizes):
                self.notices.notice(f"from the data: {sizes}")
            return found
        entry = next(iter(self.auto.entries.values()))
        raise InputError(
            f"{entry.origin}: [{entry.section}] {entry.key} = auto is taken from the training "
            "data, and there is none; set train_data_file, or name trained weights with -m"
        )

    def open_context(self, sizes: Sizes) -> Context:
        """The data's context with these values for `auto`, and the others still open."""
        is_outline = self.auto.values(sizes) == self.auto.values({})
        settings = self.outline if is_outline else self._sized(sizes, self.auto.inputs)
        return self._context(settings, are_open=True)

    def _context(self, settings: Settings, are_open: bool) -> Context:
        metric = "mae" if settings.data.quantiles else settings.run.metric  # it shows the task
        return Context(
            settings.data,
            settings.preparer,
            self.auto.ports(settings.net, metric, are_open),
            self.notices,
            self.registry.members(BaseFeature),
            settings.run.seed,
            run_threads(settings.device, self.world),
            settings.run.chooses_epoch,
        )

    @cached_property
    def backend(self) -> Backend:
        settings = self.settings
        device, batch = settings.device, settings.run.batch
        backend = replica_backend(device, settings.net, batch, self.notices, self.world)
        backend.rules[:0] = self.users_rules
        return backend

    @property
    def users_rules(self) -> Sequence[Rule]:
        return () if self.settings.device.kernels == "reference" else self.registry.rules

    @cached_property
    def sources(self) -> Sources:
        kind = SeriesSources if self.settings.data.horizon else Sources
        return kind(self._context(self.settings, are_open=False), self.survey)

    @property
    def may_cache_features(self) -> bool:
        """Whether the net has frozen backbones, or may get some, whose samples never vary."""
        net, run = self.settings.net, self.settings.run
        waiting = stages_of(net, run.train_epoches)[0].waiting
        frozen = (
            net.inputs
            if run.freeze_loaded
            else frozen_backbones(net.with_frozen(waiting) if waiting else net)
        )
        return bool(frozen) and not self.settings.preparer.before_frozen_layers(frozen).varies(
            frozen
        )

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
        settings = self.outline
        if settings.net.links.dormant and (sizes := self.auto.stored_in(stored_config)):
            with suppress(InputError):  # sizes that do not fit are another net's
                settings = self._sized(sizes)  # a model has a block only once its input has columns
        text = comparable(settings.text, stored_config)
        found = differences(stored_config, text, self._vocabulary)
        found = without_rewording(found, stored_config, text, self.registry)
        return [each for each in found if (each.section, fold(each.key)) not in self.auto.entries]

    def is_of_layers(self, change: Difference) -> bool:
        """Whether the change is to a layer, or to a block or variable that makes layers."""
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
        return Weights(path, read_raw_weights(path, self.settings.net, self.notices))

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
