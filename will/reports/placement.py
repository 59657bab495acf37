"""Where the boxes and arrows of a directed graph go: rows from the top, edges between rows."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

Point = tuple[float, float]
Edges = Mapping[str, list[str]]

_ROW_GAP, _COLUMN_GAP, _MARGIN = 24, 18, 8
_MAIN, _ASIDE, _PASSING = 1e8, 1e4, 1.0  # how firmly each kind of thing holds its place


@dataclass(frozen=True)
class Placement:
    width: float
    height: float
    corners: dict[str, Point]
    """Each box's top left."""
    routes: dict[tuple[str, str], list[Point]]
    """For each edge, the points that it passes, from its source to its target."""


@dataclass(eq=False)
class _Spot:
    """A box, or the place where a long edge passes a row."""

    row: int
    width: float
    weight: float
    above: list["_Spot"] = field(default_factory=list)
    x: float = 0.0
    """The position of its middle."""


def place(edges: Edges, aside: Collection[str], width: float, height: float) -> Placement:
    """Boxes all have one size. Those in `aside` give way to the others, and may form cycles."""
    rows = _rows(edges, aside)
    boxes = {name: _Spot(rows[name], width, _ASIDE if name in aside else _MAIN) for name in edges}
    spots, chains = list(boxes.values()), {}
    for source, targets in edges.items():
        for target in filter(source.__ne__, targets):
            top, bottom = sorted((boxes[source], boxes[target]), key=lambda spot: spot.row)
            passing = [_Spot(row, 0, _PASSING) for row in range(top.row + 1, bottom.row)]
            spots += passing
            chains[source, target] = chain = [top, *passing, bottom]
            for upper, lower in pairwise(chain):
                lower.above.append(upper)
    by_row: list[list[_Spot]] = [[] for _ in range(max(rows.values()) + 1)]
    for spot in spots:
        by_row[spot.row].append(spot)
    for members in by_row:
        _spread(members)
    left = min(spot.x - spot.width / 2 for spot in spots) - _MARGIN
    right = max(spot.x + spot.width / 2 for spot in spots) + _MARGIN

    def ends(spot: _Spot, toward: _Spot) -> tuple[Point, Point]:
        """Its top and bottom, on the side of the box that faces the edge's next spot."""
        lean = max(-0.3, min(0.3, (toward.x - spot.x) / width * 0.6)) * spot.width
        x, y = spot.x - left + lean, _MARGIN + spot.row * (height + _ROW_GAP)
        return (x, y), (x, y + height)

    routes = {}
    for (source, target), chain in chains.items():
        between = [point for spot in chain[1:-1] for point in ends(spot, spot)]
        route = [ends(chain[0], chain[1])[1], *between, ends(chain[-1], chain[-2])[0]]
        routes[source, target] = route if chain[0] is boxes[source] else route[::-1]
    corners = {
        name: (box.x - left - width / 2, ends(box, box)[0][1]) for name, box in boxes.items()
    }
    total = 2 * _MARGIN + len(by_row) * (height + _ROW_GAP) - _ROW_GAP
    return Placement(right - left, total, corners, routes)


def _rows(edges: Edges, aside: Collection[str]) -> dict[str, int]:
    """Each box lies below its sources; one that is aside lies just above its first target."""
    order = {name: at for at, name in enumerate(reversed(list(_finished(edges))))}
    below: dict[str, list[str]] = {name: [] for name in order}
    for source, targets in edges.items():
        for target in filter(source.__ne__, targets):
            upper, lower = sorted((source, target), key=order.__getitem__)
            below[upper].append(lower)
    rows = dict.fromkeys(order, 0)
    for name in order:
        for lower in below[name]:
            rows[lower] = max(rows[lower], rows[name] + 1)
    for name in reversed(order):
        if name in aside and below[name]:
            rows[name] = min(rows[lower] for lower in below[name]) - 1
    return rows


def _finished(edges: Edges) -> Iterator[str]:
    """The order in which a depth-first walk leaves the boxes."""
    seen: set[str] = set()
    path: list[tuple[str | None, Iterator[str]]] = [(None, iter(edges))]
    while path:
        fresh = next((name for name in path[-1][1] if name not in seen), None)
        if fresh is not None:
            seen.add(fresh)
            path.append((fresh, iter(edges[fresh])))
        elif (left := path.pop()[0]) is not None:
            yield left


def _spread(row: list[_Spot]) -> None:
    """Put each spot under those above it, as nearly as its neighbours allow."""
    for spot in row:
        pull = sum(upper.weight for upper in spot.above)
        spot.x = sum(upper.x * upper.weight for upper in spot.above) / (pull or 1)
    row.sort(key=lambda spot: (round(spot.x / _COLUMN_GAP), -spot.weight))
    offsets = [0.0]
    for first, second in pairwise(row):
        offsets.append(offsets[-1] + (first.width + second.width) / 2 + _COLUMN_GAP)
    # Spots that would overlap move as one block, to the weighted mean of their targets.
    blocks: list[tuple[float, float, int]] = []
    for spot, offset in zip(row, offsets, strict=True):
        start, weight, count = spot.x - offset, spot.weight, 1
        while blocks and blocks[-1][0] > start:
            other_start, other_weight, others = blocks.pop()
            start = (start * weight + other_start * other_weight) / (weight + other_weight)
            weight, count = weight + other_weight, count + others
        blocks.append((start, weight, count))
    starts = (start for start, _, count in blocks for _ in range(count))
    for spot, start, offset in zip(row, starts, offsets, strict=True):
        spot.x = start + offset
