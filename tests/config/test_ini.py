"""Files and values are read as meant, however they were typed and saved."""

from pathlib import Path

import pytest
from support import chain_ini, settings_of, will

from will.config.ini import Origin, parse
from will.config.option import InputPath, Options, option
from will.config.stack import Stack
from will.errors import InputError

CLEAN = chain_ini(
    "image_width = 6",
    "type = conv; channel = 2; window = 3, 2; active = relu, tanh",
    "type = full_connect; node = 3; active = softmax",
    common="batch = 64; learn_rate_base = 0.05",
)
CHINESE_COMMENT = "# \u5377\u79ef\u7f51\u7edc \u8bd1\n"


def summary(content):
    Path("net.ini").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = will("-c", "net.ini", "--strict", "--summary", "--json", "-s", "use_cuda=0")
    assert result.exit_code == 0, result.output
    return result.stdout


def each_line(form):
    pairs = (line.partition(" = ") for line in CLEAN.splitlines())
    return "\n".join(form.format(key, value) if value else key for key, _, value in pairs)


SAVED = {
    "comment": each_line("{} = {} # fits memory"),
    "tight comment": each_line("{} = {};fits, I hope"),
    "commented heading": CLEAN.replace("]", "] ; a part"),
    "slashes": "// a net\n" + CLEAN,
    "double quotes": each_line('{} = "{}" ; why'),
    "single quotes": each_line("{} = '{}'"),
    "curled quotes": each_line("{} = \u201c{}\u201d"),
    "quoted items": CLEAN.replace("relu, tanh", '"relu", "tanh"'),
    "indented": each_line("    {} = {}"),
    "tabs": each_line("\t{}\t=\t{}\t"),
    "colons": each_line("{}: {}"),
    "upper case": CLEAN.upper(),
    "no underscores": CLEAN.replace("full_connect", "FullConnect").replace("_width", "Width"),
    "spaces in headings": CLEAN.replace("[", "[ ").replace("]", " ]"),
    "train section": CLEAN.replace("[will]", "[Train]"),
    "no first heading": CLEAN.replace("[will]", ""),
    "wrapped list": CLEAN.replace("relu, ", "relu, # first\n    "),
    "trailing comma": CLEAN.replace("tanh", "tanh,"),
    "times": CLEAN.replace("3, 2", "3x2"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "GBK": (CHINESE_COMMENT + CLEAN).encode("gbk"),
    "GBK with full-width signs": (CHINESE_COMMENT + CLEAN.replace("=", "\uff1d")).encode("gbk"),
    "Windows-1252": ("; r\xe9seau\n" + CLEAN).encode("cp1252"),
    "full-width signs": CLEAN.translate(str.maketrans("=,[]", "\uff1d\uff0c\u3010\u3011")),
    "all full-width": CLEAN.translate({code: code + 0xFEE0 for code in range(0x21, 0x7F)}),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "zero-width spaces": CLEAN.replace(" = ", "\u200b = \u200b"),
    "end-of-file mark": CLEAN + "\x1a",
}


@pytest.mark.parametrize("way", SAVED)
def test_the_same_net_as_from_the_clean_file(way):
    assert summary(SAVED[way]) == summary(CLEAN)
    assert '"batch": 64' in summary(CLEAN)


class Sample(Options):
    count = option(1, "", minimum=0)
    rate = option(0.5, "", above=0, below=10)
    flag = option(False, "")
    mode = option("max", "", choices={"max": "max", "average": "average", "mean": "average"})
    rates = option((1.0,), "")
    text = option("", "")
    file = option(None, "", kind=InputPath)


def read(line):
    (entry,), mistakes = parse(line, "a.ini")
    assert not mistakes
    return Sample.declared[entry.key].parse(entry.value, entry.origin)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("count = 1e3", 1000),
        ("count = 01", 1),
        ("count = 64.0", 64),
        ("count = 10_000", 10000),
        ("count = 18446744073709551615", 2**64 - 1),
        ("count =", 1),
        ("count = # none yet", 1),
        ('count = ""', 1),
        ("rate = 5E\u22124", 5e-4),
        ("rate = .25", 0.25),
        *((f"flag = {word}", True) for word in ("1", "True", "YES", "on", "1.0")),
        *((f"flag = {word}", False) for word in ("0", "false", "No", "OFF")),
        ("mode = Aver_Age", "average"),
        ("mode = mean#why", "average"),
        ("rates = 1, 0.1 0.01,", (1, 0.1, 0.01)),
        ("rates = 1;0.1;0.01", (1, 0.1, 0.01)),
        ("rates = 1 ;0.1", (1,)),
        ("rates = ,", (1,)),
        ("text = 100% of %(x)s ${y}", "100% of %(x)s ${y}"),
        ("text = item#2", "item#2"),
        ('text = "price #1; net" # a column', "price #1; net"),
        ("text = where(x >= 0, x, 0)", "where(x >= 0, x, 0)"),
        ("text = it's", "it's"),
        (r"file = My Data\Run#1;a,b.CSV ; the table", Path("My Data/Run#1;a,b.CSV")),
        (r"file: C:\data\x.csv", Path("C:/data/x.csv")),
        ("file = ~/x.csv", Path.home() / "x.csv"),
    ],
)
def test_values(line, value):
    assert read(line) == value
    assert type(read(line)) is type(value)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("rate = 0,01", "comma"),
        ("rate = 0\uff0c01", "comma"),
        ("count = 1,000", "comma"),
        *((f"rate = {word}", "above 0 and below 10") for word in ("0", "10", "nan", "inf", "5%")),
        *((f"count = {word}", "whole number") for word in ("2.5", "-1", "1e400", "3 4", "0x10")),
        ("count = " + "9" * 5000, "whole number"),
        ("flag = 2", "1 or 0"),
        ("flag = maybe", "1 or 0"),
        ("mode = avrage", "one of max, average; did you mean average?"),
        ("rates = 1, two", "a number"),
        ("rates = 0x10", "a number"),
        ("file = a\x01b", "control character"),
    ],
)
def test_a_bad_value_never_becomes_a_default(line, said):
    with pytest.raises(ValueError, match=said.replace("?", r"\?")):
        read(line)


def test_a_list_of_windows_paths_can_be_wrapped():
    (entry,), _ = parse("plugins = a.py,\n  C:\\ops\\b.py,\n\n  c.py", "a.ini")
    assert entry.value == r"a.py, C:\ops\b.py, c.py"


@pytest.mark.parametrize(
    "line", ["batch 64", "= 3", "[layer_a", "[]", "[a] node = 3", "  + where(x >= 0, 1, 0)", "<b>"]
)
def test_a_line_that_is_no_ini_is_one_mistake(line):
    _, mistakes = parse(f"[will]\nformula = x\n{line}\nbatch = 3", "a.ini")
    assert [each.origin for each in mistakes] == [Origin("a.ini", 3)]


def test_a_window_with_three_extents_is_refused():
    with pytest.raises(InputError, match="window = 3, 2, 2: it takes 2 values at most"):
        settings_of(CLEAN.replace("3, 2", "3, 2, 2"))


def test_a_binary_file_is_named():
    Path("net.ini").write_bytes(bytes(range(256)) + bytes(64))
    with pytest.raises(InputError, match=r"net\.ini: this is not a text file"):
        Stack().with_file("net.ini")


def test_a_subclass_can_give_an_option_another_default():
    class Eager(Sample):
        count = 5

    assert (Eager().count, Sample().count) == (5, 1)


def test_an_option_without_a_kind_is_refused_where_it_is_declared():
    with pytest.raises(TypeError, match="needs kind"):
        option(None, "Anything.")
