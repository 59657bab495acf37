"""On random branching nets, the optimised plan gives what running each op on its own gives."""

import random
from collections import Counter

import numpy as np
import pytest
from support import assert_close, model_of, random_batch

from will.backends.base import Backend
from will.backends.cpu import tasks
from will.backends.cpu.backend import CompiledBackend
from will.backends.verification import TOLERANCE
from will.base.log import Notices
from will.base.shape import to_nhwc
from will.matrix import Matrix
from will.ops.base import Tensors
from will.ops.rng import key_for_step
from will.plan.reference import ReferenceKernel

BATCH = 4
ACTIVATIONS = [
    *("relu", "relu", "tanh", "sigmoid", "elu", "silu", "gelu", "leaky_relu", "softplus", "none"),
    *("scale", "bn", "bn", "dropout", "dropout", "lrn", "softmax", "recurrent"),
]
ENDINGS = ["softmax", "sigmoid", "none", "tanh", "tanh, softmax", "relu, dropout"]


def random_layer(dice, shapes, large):
    """The keys, the inputs and the (width, height, channels) of a layer that reads `shapes`."""
    source = dice.choice(list(shapes)[-3:])
    width, height, channels = shape = shapes[source]
    count = dice.choice([5, 16, 19, 35]) if large else dice.randint(2, 4)
    start, half = dice.randrange(channels), (-(-width // 2), -(-height // 2))
    alike = [name for name in shapes if shapes[name] == shape][-dice.randint(2, 3) :]
    stacked = [name for name in shapes if shapes[name][:2] == shape[:2]][-dice.randint(2, 3) :]
    factors = ", ".join(dice.choice(["1", "1", "-0.5"]) for _ in alike)
    window = dice.choice([1, 3, 3, 5] if large else [1, 3])
    conv = f"type = conv; window = {window}; padding = same; channel = "
    pool = f"type = pool; pool_type = {dice.choice(['max', 'average'])}; window = 2; padding = same"
    picked = f"type = extract; channels = {start}, 0, {start}"
    choices = [
        (conv + str(channels), [source], shape),
        (conv + str(count), [source], (width, height, count)),
        (f"{conv}{channels}; groups = {channels}", [source], shape),
        (f"{conv}{count}; stride = 2; need_bias = 0", [source], (*half, count)),
        (f"type = full; data = 3, 2, {count}", [source], (3, 2, count))
        if large
        else (f"type = full; data = {width}, {height}, {channels}", [source], shape),
        (pool, [source], (*half, channels)),
        ("type = pool; reverse = 1; window = 2, 1", [source], (2 * width, height, channels)),
        ("type = direct", [source], shape),
        (
            f"type = direct; data = {height}, {width}, {channels}",
            [source],
            (height, width, channels),
        ),
        (picked, [source], (width, height, 3)),
        (f"type = combine; factors = {factors}", alike, shape),
        ("type = combine", alike, shape),
        (
            "type = combine; combine_type = concat",
            stacked,
            (width, height, sum(shapes[name][2] for name in stacked)),
        ),
    ]
    return dice.choice(choices)


def random_net(seed, large=False):
    """A large one has room for Winograd's tiles, and several vectors of channels."""
    dice = random.Random(seed)
    shapes = {"layer_in": (dice.randint(2, 5), dice.randint(2, 4), 2)}
    if large:
        shapes = {"layer_in": (dice.randint(7, 14), dice.randint(6, 12), dice.choice([3, 24]))}
    keys = {"layer_in": "data = {}, {}, {}".format(*shapes["layer_in"])}
    readers = {"layer_in": []}

    def add(name, text, inputs):
        if len(inputs) == 1 and "combine" in text and "factors" not in text:
            text += "; factors = 1"  # so that a single input is no warning
        keys[name], readers[name] = text, []
        for source in inputs:
            readers[source].insert(dice.randint(0, 2), name)

    for at in range(dice.randint(3, 9)):
        text, inputs, shapes[f"layer_{at}"] = random_layer(dice, shapes, large)
        active = ", ".join(dice.choices(ACTIVATIONS, k=dice.choice([0, 1, 1, 2, 3])))
        text += f"; active = {active}; scale = 0.7; rnn_type = gru; rnn_num_layers = 1"
        add(f"layer_{at}", f"{text}; need_train = {int(dice.random() > 0.07)}", inputs)
    ends = [name for name in shapes if not readers[name]]
    for name in ends:
        add(f"{name}_head", "type = full; node = 3", [name])
    ending = f"type = combine; active = {dice.choice(ENDINGS)}"
    add("layer_out", ending, [f"{name}_head" for name in ends])
    lines = (f"[{name}]; {keys[name]}; next = {', '.join(readers[name])}" for name in keys)
    return "; ".join(lines).replace("; ", "\n")


def plain_pass(model, x, y, training):
    """Every op runs, and every value and gradient has memory of its own."""
    net, samples = model.net, len(x)
    values = {
        node: Matrix.sharing(to_nhwc(given, node.shape).copy())
        for node, given in ((net.input, x), (net.outputs["layer_out"].target, y))
    }
    tensors = {}
    for node in [*net.nodes[1:], net.loss]:
        saved = {
            name: Matrix(*each.shape.hwc[::-1], samples if each.per_sample else 1, dtype=float)
            for name, each in node.op.saved().items()
        }
        values[node], dy = (Matrix(*node.shape.hwc[::-1], samples, dtype=float) for _ in "yd")
        trains = training and not (node.frozen and node.parameters)
        inputs = [values[source] for source in node.inputs]
        named = model.parameters.of(node) | saved
        t = tensors[node] = Tensors(inputs, values[node], dy, trains, model.batch, node.salt, named)
        accumulate(t.y, t.x if node.op.is_identity(training) else node.op.forward(t))
    gradients = {}
    tensors[net.loss].dy[:] = 1 / samples
    for node, t in reversed(tensors.items()) if training else ():
        dx, of_parameters = node.op.gradients(t, True, True)
        for source, gradient in zip(
            node.inputs, dx if isinstance(dx, list) else [dx], strict=False
        ):
            if source in tensors:
                accumulate(tensors[source].dy, gradient)
        for key, parameter in node.parameters.items():
            if parameter.trainable and not node.frozen:
                gradients[f"{node.name}.{key}"] = parameter.to_stored(plain(of_parameters[key]))
    return values, gradients


def plain(result):
    return result.tensor if isinstance(result, Matrix) else result


def accumulate(target, result):
    target.tensor += plain(result).reshape(target.tensor.shape)


def spoil_dead_buffers(program, time):
    """Fill with NaN whatever the plan says that nothing after pass `time` will read."""
    plan, buffers = program.plan, program.plan.memory.buffers
    spaces = {buffer: plan.view(buffer, program.samples).tensor for buffer in buffers}
    live = {each: spaces[each].copy() for each in buffers if each.first <= time < each.last}
    for buffer in buffers:
        if buffer not in live:
            spaces[buffer].view(np.uint8)[...] = 255
    for buffer, values in live.items():  # some lie where dead ones did
        spaces[buffer][...] = values


def planned_pass(model, x, y, results, training):
    net, parameters = model.net, model.parameters
    program = model.program(results, len(x), training)
    program.inputs["layer_in"].tensor[...] = to_nhwc(x, net.input.shape)
    program.targets["layer_out"].tensor[...] = to_nhwc(y, net.output.shape)
    if training:
        program.weights["layer_out"].tensor[...] = 1 / len(x)
    for slot in parameters.learning():
        slot.view(parameters.gradients)[:] = np.nan
    spoil_dead_buffers(program, -1)
    model.backend.link([action for each in program.preparations for action in each.actions])()
    steps = program.plan.steps
    for step, direction, actions in program.passes:
        model.backend.link(actions)()
        place = steps.index(step)
        spoil_dead_buffers(program, place if direction == "forward" else 2 * len(steps) - 1 - place)
    gradients = {slot.name: slot.fetch(parameters.gradients) for slot in parameters.learning()}
    return {node: program.value(node) for node in results}, gradients


def flat(tensors, names):
    return np.concatenate([np.ravel(tensors[name]) for name in names])


def assert_plan_matches_plain(seed, backend, tolerance, large=False):
    text = random_net(seed, large)
    print(text)
    model, reference = model_of(text, BATCH, backend), model_of(text, BATCH)
    net, twin = model.net, dict(zip(model.net.nodes, reference.net.nodes, strict=True))
    twin[net.loss] = reference.net.loss
    watched = [net.loss, net.output, random.Random(seed).choice(net.nodes)]
    for step, (samples, training) in enumerate([(BATCH, True), (BATCH - 1, True), (2, False)]):
        x, y = random_batch(net, samples, seed + step)
        for each in (model, reference):
            each.batch.total, each.batch.rng_key[...] = samples, key_for_step(seed, step)
        expected_values, expected = plain_pass(reference, x, y, training)
        with backend.running():
            values, gradients = planned_pass(model, x, y, watched[: 1 if training else 3], training)
        for node, value in values.items():
            assert_close(value.tensor, expected_values[twin[node]].tensor, tolerance, node.name)
        if training:
            # Taken together, since some are 0 but for rounding, such as a bias's in front of bn.
            assert gradients.keys() == expected.keys()
            assert_close(
                flat(gradients, expected), flat(expected, expected), tolerance, "gradients"
            )
        stored = reference.parameters.stored()
        assert_close(flat(model.parameters.stored(), stored), flat(stored, stored), tolerance)
    return model


@pytest.mark.slow
def test_the_plan_matches_the_plain_one():
    seen = Counter()
    for seed in range(100):
        model = assert_plan_matches_plain(seed, Backend(np.float64), 1e-10)
        plan = model.program([model.net.loss], BATCH, training=True).plan
        memory = plan.memory
        seen["add"] += any(map(any, memory.adds.values()))
        seen["in place"] += len(set(memory.values.values())) < len(memory.values)
        seen["shared"] += len({(b.region, b.offset) for b in memory.buffers}) < len(memory.buffers)
        seen["skipped"] += not all(step.has_backward for step in plan.steps)
        seen["frozen"] += any(node.frozen and node.parameters != {} for node in model.net.nodes)
    assert min(seen.values()) >= 10, f"the nets leave a case of the plan untried: {seen}"


def test_an_op_that_reads_what_it_did_not_declare_is_caught(monkeypatch):
    monkeypatch.setattr("will.activations.softmax.Softmax.reads_output", False)
    with pytest.raises(AssertionError, match="relative error"):
        test_the_plan_matches_the_plain_one()


def assert_compiled_plan_matches_plain(seed, large):
    """Gives the training plan's kernels, after seeing that all that can be compiled are."""
    backend = CompiledBackend(1 + seed % 3, Notices(quiet=True))
    model = assert_plan_matches_plain(seed, backend, TOLERANCE, large)
    steps = model.program([model.net.loss], BATCH, training=True).plan.steps
    plain_ops = {step.output.op.name for step in steps if isinstance(step.kernel, ReferenceKernel)}
    assert plain_ops <= {"direct", "extract", "lrn", "softmax", "cross_entropy"}
    return [step.kernel for step in steps]


@pytest.mark.slow
def test_the_compiled_plan_matches_the_plain_one(monkeypatch):
    monkeypatch.setattr(tasks, "_LEAST_WORK", 1)  # so that every thread gets a share
    nets = [*((seed, False) for seed in range(20)), *((seed, True) for seed in range(6))]
    kernels = [kernel for net in nets for kernel in assert_compiled_plan_matches_plain(*net)]
    assert sum(len(kernel.nodes) > 2 for kernel in kernels) >= 10
    described = " ".join(kernel.description for kernel in kernels)
    for method in ("Winograd F", "direct", "depthwise", "batch statistics", "pooling", "copies"):
        assert method in described
