import numpy as np
from support import chain_ini, write

from will import Brain
from will.checkpoints.format import read_checkpoint

X = np.random.default_rng(0).normal(size=(8, 3))
Y = X @ [[1.0], [2.0], [3.0]]
NET = chain_ini(
    "node = 3", "type = fc; node = 1", common="batch = 8; solver = adam; save_epoch = 1"
)


def trained(folder, epochs, average, resume=False):
    """The weight after each epoch, which is one step."""
    brain = Brain(quiet=True)
    brain.load(write("net.ini", NET))
    brain.set_options(output_dir=folder, train_epoches=epochs, weight_average=average)
    brain.train(X, Y, resume=resume)
    files = [brain._experiment.own_run / f"epoch-{at + 1}.safetensors" for at in range(epochs)]
    weights = [read_checkpoint(file).tensors["layer_out.weight"] for file in files]
    np.testing.assert_allclose(
        brain.predict(np.eye(3)) - brain.predict(X[:1] * 0), weights[-1].T, 1e-4
    )
    return weights


def test_the_result_is_the_moving_average_of_an_undisturbed_run_and_it_resumes():
    average, expected = 0, []
    for step, weight in enumerate(trained("plain", 14, 0)):
        average += max(0.5, 10 / (step + 10)) * (weight - average)
        expected.append(average.copy())
    np.testing.assert_allclose(whole := trained("whole", 14, 0.5), expected, rtol=1e-6)
    trained("parts", 6, 0.5)
    np.testing.assert_array_equal(trained("parts", 14, 0.5, resume=True), whole)
