"""Verifies every kernel that a backend chooses for a net, and its solvers' updates."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from will.backends.base import Backend
from will.backends.verification import Errors, mismatch, verify_kernel, verify_updates
from will.net import Net
from will.plan.kernel import Action, Kernel, Site
from will.plan.steps import Graph
from will.plan.update import Update
from will.runtime.model import Model
from will.runtime.optimiser import Optimiser


@dataclass
class Comparison:
    errors: Errors = field(default_factory=dict)
    kernels: list[str] = field(default_factory=list)
    """The descriptions of the kernels that ran."""

    @property
    def worst(self) -> float:
        return max(self.errors.values())

    @property
    def mismatch(self) -> str | None:
        return mismatch(self.errors)

    @property
    def passed(self) -> bool:
        return self.mismatch is None

    def note(self, errors: Errors, where: str = "") -> None:
        for name, error in errors.items():
            self.errors[where + name] = max(error, self.errors.get(where + name, 0))


def compare(net: Net, backend: Backend, batch: int = 5, clip_norm: float = 0) -> Comparison:
    """Verifies each kernel of training and evaluation, on a full batch and on a short one.

    The weights are new each time, so a kernel must renew whatever it derives from them.
    """
    result = Comparison()
    with backend.running():
        for place, (site, kernel) in enumerate(_kernels(net, backend, batch)):
            ops = " + ".join(node.op.name for node in kernel.nodes)
            if (description := f"{ops}: {kernel.description}") not in result.kernels:
                result.kernels.append(description)
            for short, samples in enumerate((batch, max(1, batch // 2))):
                errors = verify_kernel(
                    backend, site, kernel, samples, (0, place, short), as_replica=bool(short)
                )
                result.note(errors, f"[{kernel.nodes[0].layer}] {ops}: ")
        result.note(verify_updates(backend, _updates(net, clip_norm), backend.update))
    return result


def _kernels(net: Net, backend: Backend, batch: int) -> list[tuple[Site, Kernel]]:
    chosen = []

    def choose(site: Site) -> Kernel:
        chosen.append((site, kernel := backend.choose(site)))
        return kernel

    for results, training in ((net.losses, True), ([*net.results, *net.losses], False)):
        Graph(net, results, training).steps(choose, batch, backend.dtype, backend.device)
    return chosen


def _updates(net: Net, clip_norm: float) -> Sequence[Update]:
    asked: list[Update] = []

    class Recorder(Backend):
        def update(self, updates: Sequence[Update]) -> list[Action]:
            asked.extend(updates)
            return []

    Optimiser(Model(net, Recorder(np.float64), 1), clip_norm)
    return asked
