"""Diagrams of a net, with each layer's shape. None needs Graphviz.

Pruned layers are grey. A block is one box, unless `expand` names it.
"""

import io
import math
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from will.layers.combine import Combine
from will.layers.pool import Pool
from will.layers.window import Window
from will.net import Group, Net, NetLayer
from will.reports.folding import Folding, Item
from will.reports.markup import escape
from will.reports.placement import Point, place
from will.reports.table import text_width


class _Colours(NamedTuple):
    fill: str
    line: str
    text: str = "#1c2433"


_PRUNED = _Colours("#f3f3f3", "#b4b4b4", "#8c8c8c")
_BY_TYPE = {
    "null": _Colours("#fff6dc", "#d9ae3c"),
    "conv": _Colours("#e4eeff", "#6d97e3"),
    "pool": _Colours("#e0f5ee", "#54b598"),
    "full_connect": _Colours("#f0e9ff", "#9d83dd"),
}
_OTHER = _Colours("#ffebe3", "#e39071")
_BLOCK = _Colours("#e9edf4", "#66708a")
_ARROW = "#66708a"
_HEIGHT, _PADDING, _TITLE_SIZE, _DETAIL_SIZE = 44, 11, 13, 11
_MOST_PIXELS = 40e6


class _Box(NamedTuple):
    name: str
    shape: str
    details: str
    size: str
    colours: _Colours
    group: Group | None = None


class _Text(NamedTuple):
    x: float
    y: float
    """The height of the baseline."""
    words: str
    size: int
    ends_at_x: bool


class _Diagram:
    """The boxes and edges of a net, or of the inside of one block."""

    def __init__(self, folding: Folding, inside: Group | None = None) -> None:
        items, links = folding.items(inside), folding.net.links
        prefix = f"{inside.name}." if inside else ""
        boxes = {item.name: _box_of(item, item.name.removeprefix(prefix)) for item in items}
        box_of = {name: item.name for item in items for name in item.names}
        outer = {
            source.name: source
            for item in items
            for layer in item.layers
            for source in layer.inputs
            if source.name not in box_of
        }
        if outer:
            shapes = ", ".join(dict.fromkeys(str(source.shape) for source in outer.values()))
            boxes = {"": _Box("in", shapes, "input", "", _BY_TYPE["null"]), **boxes}
        self.boxes, self.pruned = boxes, {item.name for item in items if not item.layers}
        edges: dict[str, dict[str, None]] = {}
        for name in [*outer, *box_of] if inside else filter(box_of.__contains__, links.readers):
            source = box_of.get(name, "")
            targets = (box_of[each] for each in links.readers[name] if each in box_of)
            edges.setdefault(source, {}).update(dict.fromkeys(targets))
            if boxes[source].group:
                edges[source].pop(source, None)
        self.edges = {source: list(targets) for source, targets in edges.items()}

    def is_pruned(self, *ends: str) -> bool:
        return not self.pruned.isdisjoint(ends)


def dot(net: Net, expand: Collection[str] = ()) -> str:
    """The net in Graphviz's language."""
    diagram = _Diagram(Folding(net, expand))
    lines = [
        "digraph net {",
        '  node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11];',
    ]
    for box in diagram.boxes.values():
        label = "\n".join(filter(None, (box.name, box.details, box.shape, box.size)))
        fill, line, text = box.colours
        colours = f'fillcolor="{fill}", color="{line}", fontcolor="{text}"'
        colours += ", peripheries=2" * bool(box.group)
        lines.append(f"  {_quoted(box.name)} [label={_quoted(label)}, {colours}];")
    for source, targets in diagram.edges.items():
        for target in targets:
            style = f' [color="{_PRUNED.line}", style=dashed]' * diagram.is_pruned(source, target)
            lines.append(f"  {_quoted(source)} -> {_quoted(target)}{style};")
    return "\n".join([*lines, "}\n"])


def svg(net: Net, expand: Collection[str] = ()) -> str:
    """One `<svg>` element, which is also a whole file."""
    return _svg(_Diagram(Folding(net, expand)), {})


def html(net: Net) -> str:
    """The diagram, and under it each block's own, which a click opens. It needs no script."""
    folding = Folding(net)
    anchors = {name: f"block-{at}" for at, name in enumerate(net.links.groups)}

    def level(inside: Group | None) -> str:
        diagram = _Diagram(folding, inside)
        groups = (box.group for box in diagram.boxes.values() if box.group)
        return _svg(diagram, anchors) + "".join(
            f"<details><summary>{escape(group.name)} <small>{escape(group.kind)}</small></summary>"
            f'<div id="{anchors[group.name]}">{level(group)}</div></details>'
            for group in groups
        )

    return level(None)


def _svg(diagram: _Diagram, anchors: dict[str, str]) -> str:
    drawing = _Drawing(diagram)
    width, height = drawing.size
    role = "group" if anchors else "img"  # a screen reader does not look for links in an image
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="{role}" aria-label="The layers of the net" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">'
    ]
    for line, head, colour in drawing.arrows():
        parts.append(f'<polyline points="{_points(line)}" fill="none" stroke="{colour}"/>')
        parts.append(f'<polygon points="{_points(head)}" fill="{colour}"/>')
    for corners, box, texts in drawing.boxes():
        fill, outline, ink = box.colours
        anchor = anchors.get(box.group.name) if box.group else None
        parts.append(f'<a href="#{anchor}">' * bool(anchor) + f'<g fill="{ink}">')
        parts += [
            f'<rect x="{x:.1f}" y="{y}" width="{drawing.box_width}" '
            f'height="{_HEIGHT}" rx="7" fill="{fill}" stroke="{outline}"/>'
            for x, y in corners
        ]
        for text in texts:
            style = ' font-weight="600"' if text.size == _TITLE_SIZE else ' opacity=".8"'
            style += ' text-anchor="end"' * text.ends_at_x
            parts.append(
                f'<text x="{text.x:.1f}" y="{text.y}" font-size="{text.size}"{style}>'
                f"{escape(text.words)}</text>"
            )
        parts.append("</g>" + "</a>" * bool(anchor))
    return "\n".join([*parts, "</svg>\n"])


def png(net: Net, expand: Collection[str] = ()) -> bytes:
    """A PNG, drawn large and reduced to smooth the edges. Pillow's own font has only ASCII."""
    from PIL import Image, ImageDraw, ImageFont

    drawing = _Drawing(_Diagram(Folding(net, expand)))
    zoom = min(4, math.sqrt(_MOST_PIXELS / math.prod(drawing.size)))
    width, height = (math.ceil(extent * zoom) for extent in drawing.size)
    image = Image.new("RGB", (width, height), "white")
    pen, stroke = ImageDraw.Draw(image), max(round(zoom), 1)
    fonts = {size: ImageFont.load_default(size * zoom + 1) for size in (_TITLE_SIZE, _DETAIL_SIZE)}

    def zoomed(*points: Point) -> list[float]:
        return [coordinate * zoom for point in points for coordinate in point]

    for line, head, colour in drawing.arrows():
        pen.line(zoomed(*line), colour, stroke)
        pen.polygon(zoomed(*head), colour)
    for corners, box, texts in drawing.boxes():
        fill, outline, ink = box.colours
        for x, y in corners:
            extent = zoomed((x, y), (x + drawing.box_width, y + _HEIGHT))
            pen.rounded_rectangle(extent, 7 * zoom, fill, outline, stroke)
        for text in texts:
            anchor = "rs" if text.ends_at_x else "ls"
            pen.text((text.x * zoom, text.y * zoom), text.words, ink, fonts[text.size], anchor)
    file = io.BytesIO()
    image.reduce(2 if zoom >= 2 else 1).save(file, "PNG")
    return file.getvalue()


class _Drawing:
    """The shapes that make up a diagram, for any output format."""

    def __init__(self, diagram: _Diagram) -> None:
        self._diagram = diagram
        self.box_width = 2 * _PADDING + max(map(_room_for_text, diagram.boxes.values()))
        self._placed = place(diagram.edges, diagram.pruned, self.box_width, _HEIGHT)
        self.size = math.ceil(self._placed.width), math.ceil(self._placed.height)

    def boxes(self) -> Iterator[tuple[list[Point], _Box, list[_Text]]]:
        """Each box with its rectangles' top left corners: a block looks like a pile of two."""
        for name, box in self._diagram.boxes.items():
            x, y = self._placed.corners[name]
            corners = [(x + 4, y + 4), (x, y)] if box.group else [(x, y)]
            left, right = x + _PADDING, x + self.box_width - _PADDING
            texts = [
                _Text(left, y + 19, box.name, _TITLE_SIZE, False),
                _Text(right, y + 19, box.shape, _TITLE_SIZE, True),
                _Text(left, y + 35, box.details, _DETAIL_SIZE, False),
                _Text(right, y + 35, box.size, _DETAIL_SIZE, True),
            ]
            yield corners, box, [text for text in texts if text.words]

    def arrows(self) -> Iterator[tuple[list[Point], list[Point], str]]:
        """Each arrow's line, head and colour."""
        for (source, target), (*route, (x, y)) in self._placed.routes.items():
            base = y - math.copysign(6, y - route[-1][1])
            colour = _PRUNED.line if self._diagram.is_pruned(source, target) else _ARROW
            yield _curved([*route, (x, base)]), [(x, y), (x - 3.5, base), (x + 3.5, base)], colour


def _box_of(item: Item, name: str) -> _Box:
    if not item.layers:
        return _Box(name, "", "pruned", "", _PRUNED)
    if item.group is None:
        return _box(item.layers[0], name)
    size = f"{item.parameter_count:,} weights" if item.parameter_count else ""
    return _Box(name, str(item.layers[-1].shape), item.group.kind, size, _BLOCK, item.group)


def _box(layer: NetLayer, name: str) -> _Box:
    connection = layer.connection
    kind = connection.name if layer.inputs else "input"
    if isinstance(connection, Pool):
        kind = f"{connection.pool_type} {kind}"
    elif isinstance(connection, Combine):
        kind = connection.combine_type
    if isinstance(window := getattr(connection, "window", None), Window):
        kind += f" {window.columns.size}x{window.rows.size}"
    details = ", ".join([kind, *(node.op.name for node in layer.nodes[1:])])
    size = f"{layer.parameter_count:,} weights" if layer.parameter_count else ""
    size = "shared weights" if layer.tied_to and any(n.parameters for n in layer.nodes) else size
    return _Box(name, str(layer.shape), details, size, _BY_TYPE.get(connection.name, _OTHER))


def _room_for_text(box: _Box) -> int:
    """An estimate that holds for wide fonts, since the viewer chooses the font."""
    title = text_width(f"{box.name}  {box.shape}") * _TITLE_SIZE * 0.66
    return math.ceil(max(title, text_width(f"{box.details}  {box.size}") * _DETAIL_SIZE * 0.58))


def _curved(route: list[Point]) -> list[Point]:
    """Turn each sideways move into an S curve, so that lines leave and reach boxes upright."""
    points = route[:1]
    for (x0, y0), (x1, y1) in pairwise(route):
        steps = 12 if abs(x1 - x0) > 1 else 1
        for t in (step / steps for step in range(1, steps + 1)):
            across, down = t * t * (3 - 2 * t), t * (1.5 - 1.5 * t + t * t)
            points.append((x0 + (x1 - x0) * across, y0 + (y1 - y0) * down))
    return points


def _points(points: list[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
