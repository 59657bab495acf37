"""The layer table of `--summary`."""

from collections.abc import Iterable
from typing import Any

from will.base.shape import Shape
from will.plan.program import Plan
from will.reports.folding import Item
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
        "blocks": [
            {"name": name, "type": group.kind, "layers": group.layers}
            for name, group in net.links.groups.items()
        ],
        "inputs": list(net.inputs),
        "outputs": list(net.outputs),
        "pruned": net.links.pruned,
    }


def summary_text(facts: dict[str, Any], items: Iterable[Item], device: str) -> str:
    rows = [("layer", "type", "active", "output", "parameters", "FLOPs", "kernel")]
    by_name, items = {layer["name"]: layer for layer in facts["layers"]}, list(items)
    for item in (each for each in items if each.layers):
        layer = _as_one_layer(item, [by_name[each.name] for each in item.layers])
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
    if facts["inputs"][1:] or facts["outputs"][1:]:
        lines.append(
            f"inputs: {', '.join(facts['inputs'])}; outputs: {', '.join(facts['outputs'])}"
        )
    if facts["pruned"]:
        lines.append(f"pruned: {', '.join(facts['pruned'])}")
    if closed := next((item.name for item in items if item.group and item.layers), None):
        lines.append(f"--expand {closed} opens that block, and --expand alone opens all")
    return "\n".join(lines)


def _as_one_layer(item: Item, layers: list[dict[str, Any]]) -> dict[str, Any]:
    if item.group is None:
        return layers[0]
    return layers[-1] | {
        "name": item.name,
        "type": item.group.kind,
        "active": layers[-1]["active"] if len(layers) == 1 else [],
        "frozen": all(layer["frozen"] for layer in layers if layer["parameters"]),
        "parameters": item.parameter_count,
        "flops": sum(layer["flops"] for layer in layers),
        "kernels": layers[0]["kernels"] if len(layers) == 1 else [item.size],
    }
