"""`--options`, and the page that is generated from the same declarations."""

import option_reference
import pytest
from support import will, will_json, write

from will.builder.builtins import Vocabularies, built_in_registry
from will.builder.open_values import SearchOptions
from will.cli.help import MAIN_KEYS
from will.config.ini import Origin, fold

PLUGIN = '''
from will.activations.base import Elementwise
from will.config.option import option
from will.ops.registry import register

@register("tilt")
class Tilt(Elementwise):
    """Leans on x."""

    tilt_angle = option(0.25, "How far it leans.", minimum=0, spellings=["lean"])

    def value(self, x):
        return self.tilt_angle * x

    def slope(self, x, a):
        return self.tilt_angle + 0 * x
'''


def keys(*arguments):
    return [key for topic in will_json(*arguments)["options"] for key in topic["keys"]]


def test_the_page_is_current():
    current = option_reference.PAGE.read_text(encoding="utf-8") == option_reference.page()
    assert current, f"docs/reference/options.md is stale; renew it with: {option_reference.COMMAND}"


@pytest.mark.parametrize("flag", ["--help", "--options"])
def test_the_main_keys_come_first(flag):
    top = "\n".join(will(flag).stdout.splitlines()[:26])
    assert len(MAIN_KEYS) == 12
    assert all(f"-s {example} " in top for example, _ in MAIN_KEYS)


@pytest.mark.parametrize("example", dict(MAIN_KEYS))
def test_a_main_key_can_be_typed_as_shown(example):
    result = will("-c", "photos.ini", "-s", example, "--print-config")
    assert result.exit_code == 0, result.stderr


def test_every_key_that_is_read_is_listed():
    vocabulary = Vocabularies(built_in_registry())
    known = {key for section in ("will", "layer", "data_preparer") for key in vocabulary(section)}
    listed = {fold(word) for key in keys("--options") for word in (key["name"], *key["spellings"])}
    assert listed == known | set(SearchOptions.declared)


def test_every_default_is_in_range_and_reads_back():
    vocabulary = Vocabularies(built_in_registry())
    for key in keys("--options"):
        sections = ("will", "layer", "data_preparer")
        declared = [each for s in sections for each in vocabulary(s).get(fold(key["name"]), [])]
        declared += SearchOptions.declared.values()
        each = next(each for each in declared if each.meaning == key["meaning"])
        if key["default"] and " for " not in key["default"]:
            assert each.parse(key["default"], Origin("")) == each.default, key


@pytest.mark.parametrize("word", ["train_epoches", "TrainEpoches", "train_epochs"])
def test_a_key_is_found_by_any_spelling(word):
    (key,) = keys("--options", word)
    assert (key["name"], key["default"]) == ("train_epoches", "20")
    assert key["spellings"] == ["train_epochs"]
    assert "at least 0" in will("--options", word).stdout


def test_a_type_brings_its_own_keys():
    names = {key["name"] for key in keys("--options", "pool")}
    assert {"pool_type", "window_width"} <= names
    assert not {"groups", "batch"} & names


def test_a_key_shows_each_of_its_meanings_and_defaults():
    assert [key["used_by"] for key in keys("--options", "gamma")] == [["inv"], ["exp"]]
    (scale,) = keys("--options", "lr_bias_scale")
    assert "2 for sgd, nag" in scale["default"]


def test_part_of_a_word_finds_what_mentions_it():
    assert {"weight_decay", "weight_decay_l1"} <= {
        key["name"] for key in keys("--options", "decay")
    }


@pytest.mark.parametrize(
    ("word", "said"), [("momentun", "did you mean momentum?"), ("WorkType", "original will")]
)
def test_a_word_that_is_not_found(word, said):
    result = will("--options", word)
    assert result.exit_code == 2
    assert said in result.stderr


@pytest.mark.parametrize("how", [("--plugin", "ops.py"), ("-s", "plugins=ops.py")])
def test_a_plugins_options_are_shown(how):
    write("ops.py", PLUGIN)
    text = will(*how, "--options", "tilt").stdout
    for words in ("Leans on x.", "tilt_angle  (also lean)", "at least 0", "Default: 0.25"):
        assert words in text
