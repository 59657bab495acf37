"""`will --test` alone: every kernel of every usable device, against the reference."""

from typing import Any

from will.backends.choice import usable_backends
from will.backends.host import host_backend
from will.backends.options import DeviceOptions
from will.backends.verification import TOLERANCE
from will.checks.cases import CASES
from will.checks.kernels import DeviceReport, check_kernels
from will.cli.request import Answer, Request
from will.experiment.experiment import Experiment
from will.reports.table import table


def run(experiment: Experiment, request: Request) -> Answer:
    config = experiment.config
    first = next(iter(CASES.values())).settings()
    cpu = host_backend(DeviceOptions(kernels="fast"), first.net, first.run.batch, config.notices)
    reports = []
    for backend in (cpu, *usable_backends(config.notices)):
        config.notices.notice(f"testing {len(CASES)} small nets on {backend.describe()}")
        reports.append(check_kernels(backend, CASES))
    failures = [f"FAILED on {each.device}: {text}" for each in reports for text in each.failures]
    ending = failures or [f"passed: every kernel is within {TOLERANCE:.0e} of the reference"]
    text = "\n\n".join([*map(_table, reports), "\n".join(ending)])
    facts = {"passed": not failures, "devices": list(map(_facts, reports))}
    return Answer(text, facts, status=int(bool(failures)))


def _table(report: DeviceReport) -> str:
    rows = [("case", "error", "", f"kernels on {report.device}")]
    for name, result in report.cases.items():
        first, *more = result.kernels
        rows.append((name, f"{result.worst:.0e}", "ok" if result.passed else "FAILED", first))
        rows += [("", "", "", kernel) for kernel in more]
    return table(rows, "<><<")


def _facts(report: DeviceReport) -> dict[str, Any]:
    cases = [
        {"name": name, "passed": result.passed, "kernels": result.kernels}
        for name, result in report.cases.items()
    ]
    return {"device": report.device, "cases": cases, "failures": report.failures}
