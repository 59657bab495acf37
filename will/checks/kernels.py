"""Runs the built-in cases on one backend, and sees that none of its rules goes untested."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from will.backends.base import Backend
from will.checks.cases import Case
from will.checks.compare import Comparison, compare
from will.plan.kernel import Kernel, Rule, Site


@dataclass
class DeviceReport:
    device: str
    cases: dict[str, Comparison] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)


def check_kernels(backend: Backend, cases: Mapping[str, Case]) -> DeviceReport:
    report = DeviceReport(backend.describe())
    rules = list(backend.rules)
    reached: set[int] = set()

    def watched(place: int, rule: Rule) -> Rule:
        def ask(site: Site) -> Kernel | str | None:
            if isinstance(offer := rule(site), Kernel):
                reached.add(place)
            return offer

        return ask

    backend.rules[:] = [watched(place, rule) for place, rule in enumerate(rules)]
    try:
        for name, case in cases.items():
            _run_case(name, case, backend, report)
    finally:
        backend.rules[:] = rules
    report.failures += [
        f"no case reached the rule {_name(rule)}"
        for place, rule in enumerate(rules)
        if place not in reached
    ]
    return report


def _run_case(name: str, case: Case, backend: Backend, report: DeviceReport) -> None:
    settings = case.settings()
    try:
        result = compare(settings.net, backend, settings.run.batch, settings.run.clip_norm)
    except Exception as error:  # a driver or compiler may raise anything; the other cases go on
        report.failures.append(f"{name}: {type(error).__name__}: {error}")
        return
    report.cases[name] = result
    if not result.passed:
        report.failures.append(f"{name}: {result.mismatch}")


def _name(rule: Rule) -> str:
    function = getattr(rule, "func", rule)  # of a partial
    return getattr(function, "__qualname__", type(function).__name__)
