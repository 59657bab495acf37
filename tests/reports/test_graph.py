import itertools
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image
from support import chain_ini, settings_of, will, will_json, write

from will.reports import graph
from will.reports.placement import place

BRANCHED = """
[layer_in]
image_width = 6
image_height = 5
channel = 3
next = layer_a, layer_sum, layer_dead
[layer_a]
type = conv
window = 3
padding = 1
channel = 3
active = bn, relu
next = layer_sum
[layer_sum]
type = combine
next = layer_out
[layer_dead]
type = nonsense
next = layer_dead, layer_<&"\\>
[layer_<&"\\>]
next = layer_dead
[layer_out]
type = full_connect
node = 4
"""
SVG = "{http://www.w3.org/2000/svg}"


def is_grey(colour):
    return colour[1:3] == colour[3:5] == colour[5:]


def test_svg_shows_shapes_and_greys_pruned_layers():
    assert will_json("-c", write("n.ini", BRANCHED), "--graph", "new/n.svg")["graph"]
    root = ElementTree.parse("new/n.svg").getroot()
    boxes = {box.find(f"{SVG}text").text: box for box in root.iter(f"{SVG}g")}
    grey = {name for name, box in boxes.items() if is_grey(box.find(f"{SVG}rect").get("fill"))}
    assert grey == {"layer_dead", 'layer_<&"\\>'}
    texts = [text.text for text in boxes["layer_a"].iter(f"{SVG}text")]
    assert texts == ["layer_a", "6x5x3", "conv 3x3, bn, relu", "90 weights"]
    assert len(root.findall(f"{SVG}polygon")) == 7


def test_dot_has_every_link_and_quotes_names():
    assert will("-c", write("n.ini", BRANCHED), "--graph", "n.DOT").exit_code == 0
    text = Path("n.DOT").read_text()
    assert '"layer_a" [label="layer_a\\nconv 3x3, bn, relu\\n6x5x3\\n90 weights"' in text
    assert '"layer_in" -> "layer_sum";' in text
    assert re.search(r'"layer_dead" -> "layer_<&\\"\\\\>" \[.*dashed', text)
    assert text.count(" -> ") == 8


def test_png_needs_no_other_program(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert will("-c", write("n.ini", BRANCHED), "--graph", "n.png").exit_code == 0
    with Image.open("n.png") as image:
        areas = {colour: count for count, colour in image.getcolors(1 << 24)}
    assert areas[243, 243, 243] > 1.5 * areas[228, 238, 255] > 0  # two pruned layers, one conv


def test_another_format_is_refused_with_the_choices():
    result = will("-c", write("n.ini", BRANCHED), "--graph", "n.pdf")
    assert result.exit_code == 2
    assert ".dot, .svg, .png" in result.stderr
    assert not Path("n.pdf").exists()


def test_a_long_chain_is_drawn_without_recursion():
    net = settings_of(chain_ini("node = 2", *["type = direct"] * 1500)).net
    assert graph.svg(net).count("<rect") == 1501


@pytest.mark.parametrize("seed", range(10))
def test_boxes_never_overlap_and_arrows_join_them(seed):
    choose = random.Random(seed)
    names = list("abcdefghijkl")
    edges = {name: choose.sample(names, choose.randint(0, 3)) for name in names}
    placed = place(edges, set(names[6:]), 100, 40)
    for (x0, y0), (x1, y1) in itertools.combinations(placed.corners.values(), 2):
        assert abs(x0 - x1) > 100 or abs(y0 - y1) > 40
    for x, y in placed.corners.values():
        assert 0 < x < placed.width - 100
        assert 0 < y < placed.height - 40
    assert set(placed.routes) == {(a, b) for a in names for b in edges[a] if a != b}
    for ends, route in placed.routes.items():
        for name, (x, y) in zip(ends, (route[0], route[-1]), strict=True):
            left, top = placed.corners[name]
            assert left < x < left + 100
            assert y in (top, top + 40)
