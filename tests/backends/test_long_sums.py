"""Sums over a whole batch or image keep float32's digits, on data that would drift or cancel."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, chain_ini, model_of, output_of, training_pass
from support.cuda import gpu, gpu_backend

from will.backends.base import Backend
from will.backends.cpu.backend import CompiledBackend
from will.base.log import Notices

__all__ = ["gpu"]

BN = "type = direct; bn_momentum = 1; active = bn"
GLOBAL_POOL = "type = pool; pool_type = average; window = global"


def compiled(threads=2):
    return CompiledBackend(threads, Notices(quiet=True))


@pytest.fixture
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
        return gpu_backend(checks=False)
    return compiled() if request.param == "compiled" else Backend()


def on(*names):
    return pytest.mark.parametrize("backend", names, indirect=True)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def awkward_channels(samples=8, side=40):
    x = noise(samples, 7, side, side)
    x[:, 0] = 200 + 3 * x[:, 0]
    x[0, 0, 0, 0] = 0  # grey, with a black first pixel
    x[:, 1] = 1e6 + 0.1 * x[:, 1]  # a spread of about one unit in the last place
    x[0, 2, 0, 0] = 1e7
    x[-1, 3, -1, -1] = -1e7
    x[:, 4] = 1234.567
    x[:, 5] *= 1e-6
    x[:, 6] += 1e3 * np.arange(samples)[:, None, None]
    return x


def bn_model(x, backend, more=""):
    _, channels, height, width = x.shape
    text = chain_ini(f"data = {width}, {height}, {channels}", BN + more, GLOBAL_POOL)
    model = model_of(text, len(x), backend)
    zeros = np.zeros(channels)
    model.parameters.load({f"layer_1.bn.running_{key}": zeros for key in ("mean", "var")})
    return model


def train_once(model, x):
    return training_pass(model, x, np.ones((len(x), x.shape[1], 1, 1)))


def assert_statistics(model, x):
    stored, exact = model.parameters.stored(), x.astype(float)
    mean, variance = exact.mean(axis=(0, 2, 3)), exact.var(axis=(0, 2, 3), ddof=1)
    np.testing.assert_allclose(stored["layer_1.bn.running_var"], variance, 2e-7, 1e-25)
    np.testing.assert_allclose(stored["layer_1.bn.running_mean"], mean, 2e-7)


@pytest.mark.parametrize(("samples", "side"), [(64, 32), (32, 224), (8, 512)])
def test_the_variance_of_grey_images_with_a_black_first_pixel(samples, side):
    x = 200 + 3 * noise(samples, 1, side, side)
    x[0, 0, 0, 0] = 0
    model = bn_model(x, compiled(), ", relu")
    train_once(model, x)
    assert_statistics(model, x)


@on("compiled", "reference", "cuda")
@pytest.mark.parametrize("copies", [1, 10], ids=["narrow", "wide"])
def test_the_statistics_of_awkward_channels(backend, copies):
    x = np.tile(awkward_channels(side=40 // copies), (1, copies, 1, 1))
    model = bn_model(x, backend)
    train_once(model, x)
    assert_statistics(model, x)


@on("compiled", "reference")
def test_a_constant_channel_gives_the_bias(backend):
    x = np.full((4, 1, 4, 4), 1234.567, np.float32)
    model = bn_model(x, backend)
    train_once(model, x)
    assert_close(output_of(model, x)[0, 0, 0], model.parameters.stored()["layer_1.bn.bias"], 1e-6)


def test_the_statistics_over_replicas():
    x, barrier, offered = awkward_channels(), threading.Barrier(2, timeout=30), {}
    parts = np.split(x, [3])
    models = [bn_model(part, compiled(1)) for part in parts]

    def run(place):
        def sum_over_replicas(values):
            offered[place] = values.copy()
            barrier.wait()
            total = offered[0] + offered[1]
            barrier.wait()
            return total

        model, part = models[place], parts[place]
        model.batch.sum_over_replicas, model.batch.total = sum_over_replicas, len(x)
        program = model.program([model.net.loss], len(part), training=True)
        program.inputs["layer_in"].tensor[...] = part.transpose(0, 2, 3, 1)
        program.run()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, range(2)))
    for model in models:
        assert_statistics(model, x)


@pytest.mark.parametrize(
    ("layer", "tolerance"),
    [
        ("type = direct; active = bn, relu", 1e-6),
        ("type = conv; channel = 2", 1e-5),
        ("type = conv; channel = 2; groups = 2; window = 3", 3e-5),
    ],
)
def test_gradients_that_sum_many_like_terms(layer, tolerance):
    """Behind a global pool every pixel has the same gradient, so all roundings lean one way."""
    text = chain_ini("data = 96, 96, 2", layer, GLOBAL_POOL)
    x, y = 1 + noise(32, 2, 96, 96), np.full((32, 2, 1, 1), 5)
    found, wanted = (training_pass(model_of(text, 32, b), x, y)[1] for b in (compiled(), None))
    for name in wanted:
        assert_close(found[name], wanted[name], 1e-6 if "bias" in name else tolerance, name)


@on("compiled", "cuda")
def test_the_global_average_of_a_flat_image(backend):
    model = model_of(chain_ini("data = 224, 224", GLOBAL_POOL), 2, backend)
    assert_close(output_of(model, np.full((2, 1, 224, 224), 200.1)).ravel(), [200.1] * 2, 3e-7)


@pytest.mark.parametrize("active", ["none", "softmax"])
def test_the_loss_of_many_outputs(active):
    text = chain_ini("node = 1", f"type = full; node = 150000; active = {active}")
    x, y = np.zeros((2, 1, 1, 1)), np.full((2, 150000, 1, 1), 0.7)
    models = [model_of(text, 2, compiled()), model_of(text, 2)]
    for model in models:
        model.parameters.load({"layer_out.bias": np.append(1, np.full(149999, 0.1))})
    assert_close(*(training_pass(model, x, y)[0] for model in models), 5e-7)
