"""A block is one row or box, until it is opened."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import settings_of, will, will_json, write

from will.reports import graph

NET = """
kernels = reference
[block.pair.in]
next = a, out
[block.pair.a]
type = fc
node = 4
next = out
[block.pair.out]
type = combine
[layer_in]
node = 4
next = layer_x
[layer_x]
type = pair
repeat = 2
next = layer_out
[layer_out]
type = fc
node = 1
repeat = 2
"""


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], ["x", "out"]),
        (["--expand", "layer_x"], ["x.0", "x.1", "out"]),
        (["--expand", "layer_x.1"], ["x.0", "x.1.a", "x.1.out", "out"]),
        (["--expand"], ["x.0.a", "x.0.out", "x.1.a", "x.1.out", "out.0", "out"]),
    ],
)
def test_the_summary_and_the_graph_open_the_same_blocks(flags, names):
    names = [f"layer_{name}" for name in ("in", *names)]
    text = will("-c", write("net.ini", NET), *flags, "--summary", "--graph", "net.dot").stdout
    assert re.findall(r"^layer_\S+", text, re.MULTILINE) == names
    assert re.findall(r'^  "(\S+)" \[label', Path("net.dot").read_text(), re.MULTILINE) == names


def test_a_closed_block_sums_its_layers_and_takes_their_edges():
    stack = ("-c", write("net.ini", NET))
    text = will(*stack, "--summary", "--graph", "net.dot").stdout
    assert re.search(r"layer_x +2 x pair +4 +40 +\d+ +4 layers", text)
    edges = re.findall(r'"(\S+)" -> "(\S+)"', Path("net.dot").read_text())
    assert edges == [("layer_in", "layer_x"), ("layer_x", "layer_out")]
    facts = will_json(*stack, "--summary", "--graph", "net.png")
    assert len(facts["layers"]) == 7
    assert facts["blocks"][1] == {
        "name": "layer_x.0",
        "type": "pair",
        "layers": ["layer_x.0.a", "layer_x.0.out"],
    }


def test_a_name_that_is_no_block_is_refused():
    result = will("-c", write("net.ini", NET), "--summary", "--expand", "layer_y")
    assert result.exit_code == 2
    assert "did you mean layer_x?" in result.stderr


def test_in_the_report_each_blocks_box_links_to_its_own_diagram():
    pruned = "[layer_spare]\ntype = pair\nnext = layer_x\n[block.pair.idle]\nnext = out\n"
    page = ElementTree.fromstring(f"<p>{graph.html(settings_of(NET + pruned).net)}</p>")
    links = {each.get("href") for each in page.findall(".//{*}a")}
    assert links == {f"#{each.get('id')}" for each in page.iter("div")}
    shown = {each[0].text.strip(): each[1][0] for each in page.iter("details")}
    assert list(shown) == ["layer_x", "layer_x.0", "layer_x.1", "layer_out"]
    assert {"in", "a", "out", "idle"} <= {*shown["layer_x.1"].itertext()}
