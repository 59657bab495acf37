"""What the costs for each pixel do with odd targets, and the sizes that resize takes."""

import numpy as np
import pytest
from support import assert_close, chain_ini, model_of, random_batch, settings_of, training_pass
from support.cuda import gpu, gpu_backend

from will.backends.base import Backend
from will.backends.cpu.backend import CompiledBackend
from will.base.log import Notices
from will.base.shape import Shape

__all__ = ["gpu"]

LAST = "type = conv; channel = 3; active = scale, pixel_softmax; dice_weight = 1"


@pytest.fixture(params=["reference", "compiled", "cuda"])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
        return gpu_backend()
    return CompiledBackend(2, Notices(quiet=True)) if request.param == "compiled" else Backend("f4")


def scored(backend, target=None, scale=1):
    """The loss and gradients, with one pixel's target replaced."""
    model = model_of(chain_ini("data = 21, 2, 2", f"{LAST}; scale = {scale}"), 3, backend)
    x, y = random_batch(model.net, 3)
    y[0] = -1
    if target is not None:
        y[1, 0, 1, 19] = target
    loss, gradients = training_pass(model, x, y)
    return np.concatenate([[loss], *(each.ravel() for each in gradients.values())])


def test_nan_and_any_negative_id_are_ignored_even_in_a_whole_image(backend):
    expected = scored(Backend("f8"), -1)
    for target in (-100, np.nan):
        assert_close(scored(backend, target), expected, 1e-5)


@pytest.mark.parametrize("target", [3, 0.5, 255])
def test_a_target_that_is_no_class_gives_no_loss(backend, target):
    assert np.isnan(scored(backend, target)).all()


def test_large_logits_do_not_overflow(backend):
    assert_close(scored(backend, scale=500), scored(Backend("f8"), scale=500), 1e-4)


def test_resize_takes_the_size_of_another_branch():
    text = chain_ini(
        "data = 13, 9, 2",
        "type = pool; window = 4",
        "type = resize; reference = layer_half",
        "type = combine",
    )
    text = text.replace("next = layer_1", "next = layer_half, layer_1")
    text += "[layer_half]\ntype = pool\nwindow = 2\nceil_mode = 1\nnext = layer_out"
    assert settings_of(text).net.output.shape == Shape(7, 5, 2)
