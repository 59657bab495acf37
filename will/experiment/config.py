"""A stack of INI files and overrides, resolved."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from will.backends.base import Backend
from will.backends.options import OF_THIS_MACHINE
from will.base.log import Notices, to_stderr
from will.builder.builtins import Vocabularies, built_in_registry
from will.builder.settings import Settings, read_settings
from will.checkpoints.weights import Weights
from will.config.difference import Difference, differences, full_name
from will.config.ini import COMMON, Entry, fold
from will.config.render import merge
from will.config.stack import Stack, is_override
from will.data.sources import Sources
from will.errors import InputError
from will.ops.registry import Registry
from will.parallel.devices import replica_backend
from will.parallel.mpi import join_world
from will.parallel.world import World
from will.training.options import OF_ONE_RUN
from will.training.runs import Runs


@dataclass(frozen=True, eq=False)
class Config:
    """What follows from the stack alone, worked out when first needed. A change gives a new one."""

    stack: Stack
    registry: Registry
    notices: Notices
    world: World
    strict: bool = False

    @classmethod
    def blank(cls, strict: bool = False, quiet: bool = False) -> Config:
        world = join_world()
        notices = Notices(to_stderr if world.leads else lambda _: None, quiet or not world.leads)
        return cls(Stack(), built_in_registry(), notices, world, strict)

    def with_stack(self, stack: Stack) -> Config:
        return replace(self, stack=stack)

    def on_model(self, path: Path, stored_config: str) -> Config:
        banned = self._spellings(*OF_ONE_RUN, *OF_THIS_MACHINE)
        return self.with_stack(self.stack.on_model(stored_config, path, banned))

    @cached_property
    def settings(self) -> Settings:
        if self.stack.model and not self.stack.entries:
            raise InputError(f"{self.stack.model}: it holds no config; name the net's INI with -c")
        return read_settings(self.stack, self.registry, self.notices, self.strict)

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
            threads=self.backend.threads,
        )

    @property
    def runs(self) -> Runs:
        files = self.stack.files or ((self.stack.model,) if self.stack.model else ())
        return Runs(files, self.settings.run.output_dir)

    @property
    def input_files(self) -> list[Path]:
        """The INI, data and pretrained files, which no output may replace."""
        pretrained = (layer.pretrained for layer in self.settings.net.layers.values())
        named = [*vars(self.settings.data).values(), *{p.pretrained for p in pretrained if p}]
        return [*self.stack.files, *(each for each in named if isinstance(each, Path))]

    @property
    def load_file(self) -> Path | None:
        """The weights that `load_file` names, unless a model was named above it."""
        run = self.settings.run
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
        return differences(stored_config, self.settings.text, self._vocabulary)

    def read_weights(self, path: Path) -> Weights:
        run = self.settings.run
        if path == run.load_file and not os.path.exists(path):  # noqa: PTH110 - it never raises
            raise InputError(
                f"{run.where('load_file')}load_file = {path}: there is no such file of weights; "
                "fix the name, or set load_net = 0"
            )
        return Weights.read(path, self.settings.net, self.notices)

    @cached_property
    def _vocabulary(self) -> Vocabularies:
        return Vocabularies(self.registry)

    @cached_property
    def _deciding(self) -> list[Entry]:
        merged = merge(self.stack.entries, self._vocabulary)
        return [entry for entries in merged.values() for entry in entries]

    def _spellings(self, *names: str) -> set[str]:
        known = Vocabularies(self.registry)(COMMON)
        return {key for key, options in known.items() if any(o.name in names for o in options)}
