import json

import pytest
from support import will


@pytest.mark.parametrize("flag", ["-o", "-m", "--graph", "--init", "--runs", "--options"])
def test_a_flag_that_takes_one_value_is_refused_twice(flag):
    result = will("--predict", "x.csv", flag, "a", flag, "b", "--json")
    assert result.exit_code == 2
    assert json.loads(result.stdout)["error"].endswith("takes one value; give it only once")
    assert flag in result.stderr


def test_two_spellings_are_one_flag_and_a_switch_may_be_repeated():
    assert "only once" in will("--predict", "x.csv", "-o", "a", "--output=b").stderr
    assert will("--version", "--quiet", "--quiet").exit_code == 0
