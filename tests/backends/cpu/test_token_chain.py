"""What comparing the transformer's kernels with the reference on ordinary values cannot show."""

import numpy as np
import pytest
from support import assert_close, chain_ini, model_of, output_of, random_batch

from will.backends.cpu.backend import CompiledBackend
from will.backends.cpu.tasks import Stage
from will.base.log import Notices
from will.checks.cases import CASES


def compiled(threads=2):
    return CompiledBackend(threads, Notices(quiet=True))


@pytest.mark.parametrize("training", [False, True])
def test_each_residual_branch_is_one_kernel(training):
    model = model_of(CASES["transformer"].settings().text, 4, compiled())
    model.backend.link = lambda actions: None
    steps = model.program([model.net.loss], 4, training).plan.steps
    fused = [" ".join(node.op.name for node in step.kernel.nodes) for step in steps]
    assert "layer_norm attention layer_scale combine" in fused
    assert f"layer_norm conv gelu conv {'dropout ' * training}layer_scale combine" in fused


def test_huge_scores_stay_finite_and_nan_stays_in_its_sample():
    text = chain_ini("data = 19, 1, 6", "type = attention; heads = 2")
    fast, plain = model_of(text, 3, compiled()), model_of(text, 3)
    x = 1e6 * random_batch(plain.net, 3)[0]
    assert_close(output_of(fast, x), output_of(plain, x), 1e-4)
    x[1, 0, 0, 0] = np.nan
    assert np.isnan(output_of(fast, x)).mean(axis=(1, 2, 3)).tolist() == [0, 1, 0]


def test_layer_norm_keeps_small_differences_between_large_values():
    text = chain_ini("data = 3, 1, 37", "type = direct; active = layer_norm")
    x = np.float32(1000 + random_batch(model_of(text).net, 3)[0])
    assert_close(output_of(model_of(text, 3, compiled()), x), output_of(model_of(text), x), 1e-3)


def test_repeated_calls_must_move_by_even_steps():
    def copied(place):
        context, source = compiled(1).context, np.arange(30, dtype="f")[:, None, None]
        (task,), result = context.tasks(1), np.zeros((5, 1, 1), "f")
        task.repeat(5, lambda at: task.copy(source[place(at)], result[at]))
        Stage(context, [task])()
        return result.ravel().tolist()

    assert copied(lambda at: 20 - 3 * at) == [20, 17, 14, 11, 8]
    with pytest.raises(ValueError, match="even steps"):
        copied(lambda at: at * at)
