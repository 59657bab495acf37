"""The layer table of `--summary`."""

from typing import Any

from will.base.shape import Shape
from will.plan.program import Plan
from will.reports.table import table
from will.runtime.memory_estimate import amount, needed_bytes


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
            "inputs": [source.name for source in layer.inputs],
            "shape": list(layer.shape),
            "frozen": layer.nodes[0].frozen,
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
        "memory_bytes": needed_bytes(plan),
        "layers": layers,
        "pruned": net.links.pruned,
    }


def summary_text(facts: dict[str, Any], device: str) -> str:
    rows = [("layer", "type", "active", "output", "parameters", "FLOPs", "kernel")]
    for layer in facts["layers"]:
        first, *more = layer["kernels"] or [""]
        shape = str(Shape(*layer["shape"]))
        frozen = "frozen " if layer["frozen"] and layer["parameters"] else ""
        counts = (f"{frozen}{layer['parameters']:,}", f"{layer['flops']:,}")
        rows.append(
            (layer["name"], layer["type"], ", ".join(layer["active"]), shape, *counts, first)
        )
        rows += [("", "", "", "", "", "", kernel) for kernel in more]
    lines = [
        table(rows, "<<<>>><"),
        "",
        f"{facts['parameters']:,} parameters; {facts['flops']:,} FLOPs for one sample, forward",
        f"training at batch {facts['batch']} on {device}, needs about "
        f"{amount(facts['memory_bytes'])} beside the data",
    ]
    if facts["pruned"]:
        lines.append(f"pruned: {', '.join(facts['pruned'])}")
    return "\n".join(lines)
