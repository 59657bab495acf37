"""The INI files that will ships or prints are plain enough for other tools to read."""

import configparser

import iniconfig
import pytest
from support import ROOT, will, write

from will.config.ini import parse

CONFIGS = sorted({*(ROOT / "configs").glob("*.ini")} - {ROOT / "configs/table-sizes.ini"})
"""That one is printed with table.ini, which uses its variables."""


def read_by_will(text):
    entries, mistakes = parse(text, "net.ini")
    assert not mistakes
    sections = {entry.section: [] for entry in entries}
    for entry in entries:
        if entry.key:
            sections[entry.section].append((entry.key, entry.value))
    return sections


def on_one_line(items):
    """The libraries keep the line breaks of a long list."""
    return [(key, value.replace(",\n", ", ")) for key, value in items]


def read_by_iniconfig(text):
    sections = iniconfig.IniConfig.parse("net.ini", text).sections
    return {name: on_one_line(keys.items()) for name, keys in sections.items()}


def read_by_configparser(text):
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    parser.optionxform = str
    parser.read_string(text)
    return {name: on_one_line(parser.items(name)) for name in parser.sections()}


def assert_all_read_the_same(text):
    expected = read_by_will(text)
    assert any(expected.values())
    assert read_by_iniconfig(text) == expected
    assert read_by_configparser(text) == expected


def printed(*arguments):
    result = will(*arguments, "--print-config")
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.name)
def test_a_shipped_config_and_its_printed_form(config):
    assert_all_read_the_same(config.read_text(encoding="utf-8"))
    assert_all_read_the_same(printed("-c", config))


@pytest.mark.parametrize(
    "text",
    [
        "[will]\nbatch = 1\nBatch = 2\nbatch = 3\n",
        "[will]\nbatch = 1\n[layer_out]\nnode = 10\n[will]\nseed = 2\n",
        "batch = 1\n",
        "[will]\nbatch = 1\n  seed = 2\n",
        "[will]\n// a comment\nbatch = 1\n",
        "[will]\nbatch \uff1d 1\n",
    ],
    ids=["repeated key", "repeated section", "no section", "indented", "slashes", "full-width"],
)
def test_what_only_will_reads_is_printed_as_plain_ini(text):
    with pytest.raises((AssertionError, iniconfig.ParseError)):
        assert_all_read_the_same(text)
    assert_all_read_the_same(printed("-c", "mnist-mlp.ini", "-c", write("extra.ini", text)))
