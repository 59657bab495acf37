from will.backends.base import Backend
from will.checks.gradients import Verdict, check_net
from will.cli.request import Answer, Request
from will.experiment.experiment import Experiment
from will.reports.table import table


def run(experiment: Experiment, request: Request) -> Answer:
    config = experiment.config
    settings = config.settings

    def backend_for(device: str) -> Backend | None:
        if device == "cpu":
            return Backend("float64" if settings.device.real == "double" else "float32")
        return config.backend if config.backend.device == device else None

    verdicts = check_net(settings.net, config.registry.rules, backend_for)
    rows = [("layer", "op", "gradient's error", "")]
    for each in verdicts:
        error = "" if each.error is None else f"{each.error:.0e}"
        words = ["WRONG"] if each.mistakes else ["ok"] * (each.error is not None) + each.remarks
        rows.append((each.node.layer, _op(each), error, "; ".join(words)))
    mistakes = [f"[{v.node.layer}] {_op(v)}: {text}" for v in verdicts for text in v.mistakes]
    checked = sum(each.error is not None for each in verdicts)
    ending = mistakes or [f"passed: {checked} of {len(verdicts)} ops were checked, in float64"]
    facts = {
        "passed": not mistakes,
        "wrong_layers": list(dict.fromkeys(each.node.layer for each in verdicts if each.mistakes)),
        "mistakes": mistakes,
    }
    return Answer("\n".join([table(rows, "<<><"), "", *ending]), facts, status=int(bool(mistakes)))


def _op(verdict: Verdict) -> str:
    name = verdict.node.op.name
    return f"cost {name}" if verdict.node.op.chooser.name == "cost" else name
