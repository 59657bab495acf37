"""Linking, pruning and ordering layers."""

import cProfile
import pstats

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import chain_ini, settings_of, will, will_json, write

from will.builder.topology import MOST_LAYERS
from will.errors import InputError


def graph_ini(edges):
    """Every layer but the first adds its inputs."""
    keys = {"layer_in": "node = 2"}
    return "".join(
        f"[{name}]\n{keys.get(name, 'type = combine')}\nnext = {', '.join(targets)}\n"
        for name, targets in edges.items()
    )


def test_order_is_depth_first_and_inputs_are_sorted_by_name():
    edges = {"layer_out": [], "b": ["b2"], "b2": ["layer_out"], "A": ["Layer_OUT"]}
    net = settings_of(graph_ini(edges | {"layer_in": ["B", "a", "b"]}), strict=False).net
    assert list(net.layers) == ["layer_in", "b", "b2", "a", "layer_out"]
    assert [source.name for source in net.layers["layer_out"].inputs] == ["a", "b2"]


def test_layers_off_the_path_are_pruned_unread_and_named():
    text = graph_ini({"layer_in": ["layer_out", "end"], "layer_out": ["after"]})
    text = text.replace("combine", "direct")
    text += "[end]\ntype = junk\n[after]\nnext = after\n[layer_lost]\nwhat = 1\nnext = layer_out\n"
    result = will("-c", write("net.ini", text), "--summary", "--strict")
    assert result.exit_code == 0
    assert "pruned, being on no path from layer_in to layer_out: layer_lost, end, after" in (
        result.stderr
    )


@pytest.mark.parametrize(
    ("edges", "said"),
    [
        (
            {"layer_in": ["b"], "b": ["a"], "a": ["b", "layer_out"], "layer_out": []},
            "net.ini:9: [a] the layers form a cycle: b -> a -> b",
        ),
        (
            {"layer_in": ["a"], "a": ["b"], "b": ["c"], "c": ["a"], "layer_out": []},
            "net.ini:12: [c] the layers form a cycle: a -> b -> c -> a",
        ),
        ({"layer_in": ["layer_out"], "layer_out": ["layer_out"]}, "layer_out -> layer_out"),
        (
            {"layer_in": ["layer_out"], "layer_out": ["layer_in"]},
            "layer_in -> layer_out -> layer_in",
        ),
        ({"layer_in": ["a"], "a": [], "layer_out": []}, "never reaches layer_out: it ends at a"),
        ({"layer_in": ["layer_ot"], "layer_ot": []}, "net.ini: there is no [layer_out]"),
        ({"layer_1": []}, "no [layer_in] and no [layer_out]"),
        ({"layer_in": ["will", "layer_out"], "layer_out": []}, "next names will, but there is no"),
    ],
)
def test_a_bad_graph_shows_its_layers(edges, said):
    with pytest.raises(InputError) as caught:
        settings_of(graph_ini(edges))
    assert said in str(caught.value)


def test_only_a_combine_takes_two_inputs():
    text = graph_ini({"layer_in": ["a", "layer_out"], "a": ["layer_out"]}) + "[layer_out]\n"
    with pytest.raises(InputError, match=r":8: \[layer_out\] has several inputs \(a, layer_in\)"):
        settings_of(text + "type = fc\nnode = 2")


@pytest.mark.parametrize(
    ("layers", "said"),
    [
        (("type = fc; node = 2", "type = direct"), "its type must be null"),
        (("node = 2", "node = 2"), "needs a type"),
        (("node = 2", "type = fc"), "has no size"),
    ],
)
def test_a_layer_without_a_fitting_type_or_size(layers, said):
    with pytest.raises(InputError, match=said):
        settings_of(chain_ini(*layers))


def test_two_layers_cannot_share_a_tensors_name():
    text = chain_ini("node = 2; active = bn", "type = fc; node = 2", "type = direct")
    with pytest.raises(InputError, match=r"would both save layer_in\.bn\.weight"):
        settings_of(text.replace("layer_1", "layer_in.bn"))


def test_freezing_reaches_all_that_feed_a_layer_and_no_other():
    edges = {"layer_in": ["a", "c"], "a": ["b"], "b": ["layer_out"], "c": ["layer_out"]}
    net = settings_of(graph_ini(edges | {"layer_out": []}) + "[b]\nneed_train = 0", False).net
    assert [name for name, each in net.layers.items() if not each.nodes[0].frozen] == [
        "c",
        "layer_out",
    ]


NAMES = ["layer_in", "layer_a", "layer_b", "layer_c", "layer_d", "layer_out"]
LINKS = st.tuples(st.integers(0, 5), st.integers(0, 5))


@settings(max_examples=150)
@given(
    st.lists(LINKS, min_size=4, max_size=12), st.lists(LINKS, max_size=1), st.permutations(NAMES)
)
def test_any_graph_agrees_with_its_transitive_closure(downward, anywhere, file_order):
    linked = np.zeros((6, 6), int)
    for source, target in [*(sorted(pair) for pair in downward if len(set(pair)) > 1), *anywhere]:
        linked[source, target] = 1
    reaches = np.linalg.matrix_power(linked + np.eye(6, dtype=int), 6) > 0
    kept = reaches[0] & reaches[:, 5]
    on_a_cycle = np.diag(linked @ reaches) > 0
    edges = {
        name: [NAMES[at] for at in linked[NAMES.index(name)].nonzero()[0]] for name in file_order
    }
    if not kept.any() or (kept & on_a_cycle).any():
        with pytest.raises(InputError, match=r"cycle|never reaches"):
            settings_of(graph_ini(edges))
        return
    net = settings_of(graph_ini(edges), strict=False).net
    order = list(net.layers)
    assert sorted(order) == sorted(np.array(NAMES)[kept])
    assert sorted(net.links.pruned) == sorted(np.array(NAMES)[~kept])
    for at, name in enumerate(order):
        sources = [source.name for source in net.layers[name].inputs]
        assert sources == sorted(each for each in order if name in edges[each])
        assert set(sources) <= set(order[:at])


def long_chain(length):
    common = "train_data_file = data.npz; train_epoches = 1; kernels = reference; use_cuda = 0"
    return write("net.ini", chain_ini("node = 2", *["type = fc; node = 2"] * length, common=common))


@pytest.fixture
def tiny_data():
    np.savez("data.npz", x=np.eye(2, dtype=np.float32), y=np.arange(2))


def test_a_chain_of_2000_layers_trains(tiny_data):
    assert will_json("-c", long_chain(2000), "--train")["parameters"] == 12_000


def test_work_grows_linearly_with_the_chain(tiny_data):
    def calls(length):
        with cProfile.Profile() as profile:
            will_json("-c", long_chain(length), "--summary", "--train")
        return pstats.Stats(profile).total_calls

    _, short, middle, long = map(calls, (1, 20, 120, 220))  # the first pays for imports
    assert long - middle < 1.1 * (middle - short)


@pytest.mark.parametrize("prefix", ["layer_", "named_by_next_"])
def test_too_many_layers_are_refused(prefix):
    names = [f"{prefix}{at}" for at in range(MOST_LAYERS)]
    text = f"[layer_in]\nnext = {','.join(names)}\n" + "".join(f"[{name}]\n" for name in names)
    with pytest.raises(InputError, match=r"net\.ini:10002: .* may have 10,000"):
        settings_of(text)
