"""What ops promise beyond their formulas: shapes, refusals, old spellings and first values."""

import math

import numpy as np
import pytest
import stand_in
from support import (
    assert_close,
    chain_ini,
    model_of,
    output_of,
    random_batch,
    settings_of,
    training_pass,
)
from support.op_cases import COSTS, OPS, around, ending_in

from will.activations.base import Elementwise
from will.backends.base import Backend
from will.backends.choice import choose_backend
from will.base.log import Notices
from will.base.shape import Shape
from will.builder.builtins import built_in_registry
from will.errors import InputError
from will.layers.initialisers import Initialiser
from will.ops.base import Op
from will.ops.registry import is_built_in
from will.ops.rng import key_for_step
from will.plan.frozen import frozen_backbones
from will.plan.reference import ReferenceKernel
from will.runtime.model import Model
from will.tracing.trace import trace

IMAGE = "width = 6; height = 4; channel = 3"


def fresh_model(*layers, common="", seed=0):
    return Model(settings_of(chain_ini(*layers, common=common)).net, Backend(np.float64), 3, seed)


@pytest.mark.parametrize(
    ("keys", "shape"),
    [
        ("data = 784", Shape.flat(784)),
        ("data = 28, 20", Shape(28, 20, 1)),
        ("data = 28, 20, 3", Shape(28, 20, 3)),
        ("channel = 3; data = 28, 20", Shape(28, 20, 3)),
        ("data = 28, 20, 3; height = 5", Shape(28, 5, 3)),
        ("height = 5; channel = 2; data = 28, 20, 3", Shape(28, 20, 3)),
        ("width = 28; data = 10", Shape.flat(10)),
        ("data = 10; node = 12", Shape.flat(12)),
        ("node = 784; image_width = 28", Shape(28, 28, 1)),
    ],
)
def test_ways_to_write_a_shape(keys, shape):
    assert settings_of(chain_ini(keys, "type = direct")).net.input.shape == shape


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("type = full; data = 1, 2, 3, 4", "a width, a height and channels at most"),
        (
            "type = full; reference = layer_im",
            "no such layer runs before this one; did you mean layer_in",
        ),
        ("type = full; reference = layer_out", "no such layer runs before this one"),
        ("type = direct; node = 71", "cannot reshape 72 values into 71"),
        ("type = direct; channel = 6", "channel is ignored"),
        ("type = extract; start = 2; channel = 2", "no channel 3 to extract; they run from 0 to 2"),
        ("type = extract; channels = 1, 3", "no channel 3 to extract"),
        ("type = extract; channels = -1", "at least 0"),
        ("type = pool; reverse = 1; pool_type = max", "cannot undo a maximum"),
        ("type = pool; reverse = 1; window = global", "not global"),
        ("type = pool; reverse = 1; window = 2; padding = 9", "leaves no output"),
        ("type = pool; window = 2; padding = 2", "nothing but padding"),
        ("type = conv; window = 5", "the window, 5x5, is larger than the input, 6x4"),
        ("type = conv; channel = 4; groups = 2", "must divide both"),
        ("type = combine; factors = 1, 2", "there are 2 factors"),
        ("type = full; node = 1; active = softmax", "use active = sigmoid, or two nodes"),
        ("type = full; node = 4; active = st", "st needs an image"),
        ("type = full; node = 4; active = lcn", "lcn needs an image"),
        ("type = full; node = 4; active = relu; cost = cross_entropy", "cannot follow relu"),
        ("type = resize", "has no size; set factor, reference"),
        ("type = resize; height = 5", "needs an image_width"),
        ("type = conv; active = pixel_softmax", "give each class a channel"),
        ("type = direct; active = softmax; cost = dice", "ends in active = pixel_softmax"),
        ("type = direct; active = pixel_softmax; cost = cross_entropy", "= pixel_cross_entropy"),
        ("type = direct; active = pixel_softmax; pixel_weights = 1, 2", "each of the 3 classes"),
    ],
)
def test_a_layer_that_cannot_be_meant_is_named_with_its_line(keys, message):
    with pytest.raises(InputError, match=rf"net.ini:\d+: \[layer_out\] .*{message}"):
        settings_of(chain_ini(IMAGE, keys), strict=True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("type = FullConnect; node = 2", "type = fc; node = 2"),
        ("type = conv2; weight_width = 3; window_h = 2", "type = conv; window = 3, 2"),
        ("type = pooling; pool_type = average_no_padding", "type = pool; pool_type = average"),
        ("type = combine; concat_type = concat", "type = combine; combine_type = concat"),
        *(
            (f"type = direct; active = {old}", f"type = direct; active = {new}")
            for old, new in [
                ("soft_max", "softmax"),
                ("softmax_fast", "softmax"),
                ("batch_normalization", "bn"),
                ("local_response_normalization", "lrn"),
                ("local_constrast_normalization", "lcn"),
                ("divisive_normalization", "dn"),
                ("spatial_transformer", "st"),
            ]
        ),
    ],
)
def test_old_spellings(old, new):
    first, second = (settings_of(chain_ini(IMAGE, keys), strict=False).net for keys in (old, new))
    assert [n.op.identity() for n in first.nodes] == [n.op.identity() for n in second.nodes]


def test_other_slices_of_padded_sequences_do_not_share_cached_features():
    def description(keys):
        frozen = ("type = conv", f"type = slice; {keys}; need_train = 0")
        text = chain_ini("data = 9, 1, 3; padding_value = nan", *frozen, "type = fc; node = 2")
        return frozen_backbones(settings_of(text).net)["layer_in"].describe()

    assert description("start = -1") != description("start = -2; stop = -1")


def test_costs_with_quantiles_can_be_told_apart():
    """A search refuses to compare the losses of costs whose identities differ."""
    commons = ["cost = l1; quantiles = 0.1", "cost = mse; quantiles = 0.1", "quantiles = 0.2"]
    texts = [chain_ini("node = 3", "type = fc; node = 1", common=each) for each in 2 * commons]
    assert len({settings_of(text).net.cost.identity() for text in texts}) == len(commons)


def test_an_op_that_takes_arguments_has_them_in_its_identity():
    kinds = [Op]
    for kind in kinds:
        kinds += kind.__subclasses__()
    with_arguments = [kind for kind in kinds if is_built_in(kind) and "__init__" in vars(kind)]
    assert with_arguments
    assert [kind for kind in with_arguments if "identity" not in vars(kind)] == []


def test_float_stays_float(monkeypatch):
    put, wider = ReferenceKernel._put, []

    def watch(kernel, result, *rest):
        is_long_sum = len(result.shape) == 1  # of a parameter's gradient, in float64 on purpose
        if result.dtype != np.float32 and not is_long_sum:
            wider.append(kernel.op.name)
        put(kernel, result, *rest)

    monkeypatch.setattr(ReferenceKernel, "_put", watch)
    for text in [*map(around, OPS), *map(ending_in, COSTS)]:
        model = model_of(text, 3, Backend(np.float32))
        training_pass(model, *random_batch(model.net, 3))
    assert wider == []


@pytest.mark.parametrize("text", [*map(around, OPS), *map(ending_in, COSTS)], ids=[*OPS, *COSTS])
def test_the_same_maths_runs_on_a_gpus_arrays(text):
    host = model_of(text)
    x, y = random_batch(host.net, 3)
    expected_loss, expected = training_pass(host, x, y)
    settings = settings_of(f"{text}[will]\nuse_cuda = require\nkernels = reference\nreal = double")
    with stand_in.installed():
        backend = choose_backend(settings.device, settings.net, 3, Notices(quiet=True))
        loss, gradients = training_pass(model_of(text, 3, backend), x, y)
    assert_close(loss, expected_loss, 1e-12)
    for name, gradient in expected.items():
        assert_close(gradients[name], gradient, 1e-12, name)


ELEMENTWISE = [
    name
    for name, kind in built_in_registry().members(Elementwise).items()
    if issubclass(kind, Elementwise) and name != "formula"
]


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_an_elementwise_activation_can_be_compiled_and_passes_nan(name):
    model = fresh_model("node = 2", f"type = direct; active = {name}")
    (op,) = model.net.layers["layer_out"].activations
    assert len(trace(op.value, 1).outputs) == len(trace(op.slope, 2).outputs) == 1
    assert np.isnan(output_of(model, np.array([[np.nan, 1]]))).ravel().tolist() == [True, False]


@pytest.mark.parametrize("threshold", [0, 0.5, -0.5])
def test_relu_at_its_threshold(threshold):
    model = fresh_model("node = 1", f"type = direct; active = relu; threshold = {threshold}")
    op, x = model.net.output.op, np.array([threshold])
    assert op.value(x) == threshold
    assert op.slope(x, op.value(x)) == 0


def test_findmax_takes_the_first_maximum_in_the_manuals_order():
    model = fresh_model("data = 2, 1, 2", "type = direct; active = findmax")
    assert output_of(model, np.array([[-9.0, 5, 5, 1]])).ravel().tolist() == [0, 1, 0, 0]


def test_st_starts_as_the_identity_and_shows_zeros_beyond_the_image():
    model = fresh_model(IMAGE, "type = direct; active = st")
    x, _ = random_batch(model.net, 3)
    assert_close(output_of(model, x), x, 1e-12)
    model.parameters.load({"layer_out.st.bias": np.array([1, 0, 1e30, 0, 1, -1e30])})
    assert not output_of(model, x).any()
    model.parameters.load({"layer_out.st.bias": np.full(6, np.nan)})
    assert np.isnan(output_of(model, x)).all()


def test_dropout_keeps_the_mean_changes_each_step_and_rests_outside_training():
    model = fresh_model("node = 10000", "type = direct; active = dropout; dropout_rate = 0.2")
    program = model.program([model.net.output], 3, training=True)
    masks = []
    for step in (0, 1):
        model.batch.rng_key[...], program.inputs["layer_in"].tensor[...] = key_for_step(0, step), 1
        program.run()
        masks += list(program.value(model.net.output).tensor.reshape(3, -1).copy())
    assert np.unique(masks).tolist() == [0, 1.25]
    assert np.abs(np.mean(masks, axis=1) - 1).max() < 0.02
    assert np.abs(np.corrcoef(masks) - np.eye(6)).max() < 0.04
    assert (output_of(model, np.ones((3, 10000))) == 1).all()


def test_bn_trains_on_a_batch_of_one_and_leaves_its_statistics_alone():
    model = model_of(chain_ini("node = 4", "type = full; node = 3; active = bn"))
    before = model.parameters.stored()
    loss, gradients = training_pass(model, *random_batch(model.net, 1))
    assert np.isfinite(loss)
    assert all(np.isfinite(each).all() and each.any() for each in gradients.values())
    assert all((values == before[name]).all() for name, values in model.parameters.stored().items())


FAN_IN, FAN_OUT = 40 * 15, 60 * 15
INITIALISERS = [  # keys, mean, deviation, largest value
    ("xavier", 0, math.sqrt(2 / (FAN_IN + FAN_OUT)), math.sqrt(6 / (FAN_IN + FAN_OUT))),
    ("msra", 0, math.sqrt(2 / FAN_IN), None),
    ("lecun", 0, math.sqrt(1 / FAN_IN), None),
    ("gaussian", 0, 1, None),
    ("gaussian; init_deviation = 0.01", 0, 0.01, None),
    ("uniform", 0, math.sqrt(1 / (3 * FAN_IN)), math.sqrt(1 / FAN_IN)),
    ("uniform; init_limit = 3", 0, math.sqrt(3), 3),
    ("constant", 0, 0, 0),
    ("constant; init_value = 0.25", 0.25, 0, 0.25),
]


@pytest.mark.parametrize(("keys", "mean", "deviation", "largest"), INITIALISERS)
def test_initialiser(keys, mean, deviation, largest):
    layers = ("data = 5, 3, 40", "type = conv; channel = 60; window = 5, 3")
    stored = fresh_model(*layers, common=f"init_weight = {keys}").parameters.stored()
    weight = stored["layer_out.weight"]
    assert abs(weight.mean() - mean) <= 0.03 * deviation
    assert weight.std() == pytest.approx(deviation, rel=0.02)
    if largest is None:
        assert weight.max() > 3 * deviation
    else:
        assert 0.99 * largest <= np.abs(weight).max() <= largest
    assert not stored["layer_out.bias"].any()


def test_no_initialiser_escapes():
    tested = {keys.partition(";")[0] for keys, *_ in INITIALISERS}
    assert tested == built_in_registry().members(Initialiser).keys()
