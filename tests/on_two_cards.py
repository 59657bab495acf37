"""The tests that need two real GPUs. `python benchmarks/gpu.py` runs them where it finds two."""

import pytest
from parallel_support import assert_same_training, outcome, trained, training, write_job
from support import will


@pytest.fixture(autouse=True)
def no_real_card():
    """In place of the fixture that hides the cards from all other tests."""


@pytest.mark.parametrize("kernels", ["auto", "reference"])
@pytest.mark.parametrize("nccl", [True, False])
def test_two_cards_give_the_weights_of_one_cpu(monkeypatch, nccl, kernels):
    def absent(self, cards):
        raise ImportError("it is switched off")

    write_job()
    if not nccl:
        monkeypatch.setattr("will.parallel.cards.Nccl.__init__", absent)
    result = will(*training("mp=2", "use_cuda=require", f"kernels={kernels}"), "--json")
    assert result.exit_code == 0, result.stderr
    assert "warning" not in result.stderr
    assert ("cannot use NCCL" not in result.stderr) == nccl, result.stderr
    assert_same_training(outcome(result.stdout), trained())
