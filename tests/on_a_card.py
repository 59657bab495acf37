"""The tests that need a real GPU. pytest does not collect this file by itself, because of its name:
`python benchmarks/gpu.py` runs it.
"""

import numpy as np
import pytest
import test_cuda_kernels
import test_cuda_training
from cuda_support import card_backend
from support import will, will_json
from test_cuda_training import no_kernel_fails_its_trial, steps

from will.backends.cuda.cards import find_cards
from will.errors import InputError

__all__ = ["no_kernel_fails_its_trial", "steps"]

for shared in (test_cuda_kernels, test_cuda_training):
    globals().update({name: each for name, each in vars(shared).items() if name[:5] == "test_"})


@pytest.fixture
def card():
    """In place of the stand-in. Without a card it raises, so that no test passes on the CPU."""
    find_cards()


@pytest.fixture(autouse=True)
def no_real_card():
    """In place of the fixture that hides the cards from all other tests."""


def test_the_built_in_tests_pass(card):
    result = will("--test")
    assert result.exit_code == 0, result.output
    assert "GPU" in result.stdout


def test_mnist_is_learnt(card):
    settings = ("-s", "use_cuda=require", "-s", "train_epoches=2")
    assert will_json("-c", "mnist-cv.ini", *settings, "--train")["test_accuracy"] > 0.97


def test_running_out_of_memory_is_a_message(card):
    backend = card_backend()
    with pytest.raises(InputError, match="out of memory"):
        backend.zeros(64 * backend.identity.total_bytes)


def test_a_host_far_ahead_of_the_card_overwrites_no_upload(card):
    backend = card_backend()
    with backend.running():
        target, total = backend.zeros(1 << 20), backend.zeros(1 << 20)
        load = backend.zeros(1 << 24).reshape(4096, 4096)
        for value in range(100):
            load @ load
            backend.upload(target, np.full(target.size, value, np.float32))
            total += target
        assert (total.get() == sum(range(100))).all()
