from will.cli.request import Answer, Request
from will.experiment.experiment import Experiment
from will.reports.table import table
from will.runtime.memory_estimate import require_memory
from will.runtime.model import Model
from will.runtime.profiling import product_rate, profile


def run(experiment: Experiment, request: Request) -> Answer:
    config = experiment.config
    net, backend, batch = config.settings.net, config.backend, config.settings.run.batch
    require_memory(net, backend, batch, training=True)
    model = Model(net, backend, batch)  # its own, so that no trained weights are disturbed
    result, peak = profile(model), product_rate(model) / 1e9
    steps = [
        {
            "layers": list(dict.fromkeys(node.layer for node in timing.step.kernel.nodes)),
            "ops": [node.op.name for node in timing.step.kernel.nodes],
            "kernel": timing.step.kernel.description,
            "forward_ms": timing.forward * 1e3,
            "backward_ms": timing.backward * 1e3,
            "gflops": timing.flops / (timing.forward + timing.backward) / 1e9,
        }
        for timing in result.timings
    ]
    total = result.solver + sum(timing.forward + timing.backward for timing in result.timings)
    rows: list[tuple[str, ...]] = [
        ("layer", "ops", "forward ms", "backward ms", "share", "GFLOP/s", "kernel")
    ]
    for step, timing in zip(steps, result.timings, strict=True):
        nodes, share = timing.step.kernel.nodes, (timing.forward + timing.backward) / total
        times = (f"{step[key]:.3f}" for key in ("forward_ms", "backward_ms"))
        ops = " + ".join(node.op.name for node in nodes)
        figures = (*times, f"{share:.0%}", f"{step['gflops']:.0f}")
        rows.append((nodes[0].layer, ops, *figures, timing.step.kernel.description))
    rows.append(
        ("", "solver", "", f"{result.solver * 1e3:.3f}", f"{result.solver / total:.0%}", "", "")
    )
    lines = [
        table(rows, "<<>>>><"),
        "",
        f"a step of {batch} samples takes {result.whole * 1e3:.2f} ms on {backend.describe()}",
        f"a large matrix product runs at {peak:.0f} GFLOP/s here; "
        "a kernel that needs fewer FLOPs than the formula can exceed that",
    ]
    facts = {"steps": steps, "solver_ms": result.solver * 1e3, "step_ms": result.whole * 1e3}
    return Answer("\n".join(lines), facts | {"product_gflops": peak, "device": backend.device})
