"""The layer table of `--summary`."""

from typing import Any

from will.parameters import lay_out
from will.plan.program import Plan
from will.reports.table import table


def summarise(plan: Plan) -> dict[str, Any]:
    """The facts about a training plan, as `--json` gives them."""
    net = plan.net
    kernels: dict[str, list[str]] = {name: [] for name in net.layers}
    for step in plan.steps:
        first, *fused = step.kernel.nodes
        kernels[first.layer].append(f"{first.op.name}: {step.kernel.description}")
        for node in fused:
            kernels[node.layer].append(f"{node.op.name}: fused into {first.layer}")
    layers = [
        {
            "name": name,
            "type": layer.connection.name,
            "active": [node.op.name for node in layer.nodes[1:]],
            "shape": list(layer.shape),
            "parameters": layer.parameter_count,
            "flops": sum(node.op.flops() for node in layer.nodes if node.inputs),
            "kernels": kernels[name],
        }
        for name, layer in net.layers.items()
    ]
    return {
        "parameters": net.parameter_count,
        "flops": net.flops,
        "batch": plan.batch,
        "memory_bytes": plan.bytes + _parameter_bytes(plan),
        "layers": layers,
        "pruned": net.links.pruned,
    }


def _parameter_bytes(plan: Plan) -> int:
    """Weights, and for those that learn, gradients and solver state."""
    count = 0
    for slot in lay_out(plan.net).values():
        solver = slot.layer.solver
        count += slot.parameter.size * (2 + len(solver.state) if slot.learns and solver else 1)
    return count * plan.backend.dtype.itemsize


def summary_text(facts: dict[str, Any], device: str) -> str:
    rows = [("layer", "type", "active", "output", "parameters", "FLOPs", "kernel")]
    for layer in facts["layers"]:
        first, *more = layer["kernels"] or [""]
        shape = "x".join(map(str, layer["shape"])).removeprefix("1x1x")
        counts = (f"{layer['parameters']:,}", f"{layer['flops']:,}")
        rows.append(
            (layer["name"], layer["type"], ", ".join(layer["active"]), shape, *counts, first)
        )
        rows += [("", "", "", "", "", "", kernel) for kernel in more]
    lines = [
        table(rows, "<<<>>><"),
        "",
        f"{facts['parameters']:,} parameters; {facts['flops']:,} FLOPs for one sample, forward",
        f"training at batch {facts['batch']} on {device}, needs about "
        f"{facts['memory_bytes'] / 1e6:,.1f} MB beside the data",
    ]
    if facts["pruned"]:
        lines.append(f"pruned: {', '.join(facts['pruned'])}")
    return "\n".join(lines)
