"""Whole training steps through the command line and checkpoint files, against PyTorch modules."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import ROOT, assert_close, require, will_json, write

torch = require("torch")
nn, F = torch.nn, torch.nn.functional

BATCH, SAMPLES, EPOCHS = 3, 5, 2  # so that each epoch ends with a short batch


class ManualNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer_cv1, self.layer_cv2 = nn.Conv2d(1, 50, 5), nn.Conv2d(50, 50, 5)
        self.layer_full1, self.layer_out = nn.Linear(800, 100), nn.Linear(100, 10)

    def forward(self, x):
        x = F.max_pool2d(self.layer_cv2(F.max_pool2d(self.layer_cv1(x), 2)), 2)
        return self.layer_out(self.layer_full1(x.flatten(1)).relu())


class NormedConv(nn.Conv2d):
    def __init__(self, inputs, outputs, window, stride=1, padding=1):
        super().__init__(inputs, outputs, window, stride, padding, bias=False)
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, x):
        return self.bn(super().forward(x))


class ResidualNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer_stem = NormedConv(1, 16, 3)
        self.layer_a1, self.layer_a2 = NormedConv(16, 16, 3), NormedConv(16, 16, 3)
        self.layer_b1, self.layer_b2 = NormedConv(16, 32, 3, 2), NormedConv(32, 32, 3)
        self.layer_b_shortcut = NormedConv(16, 32, 1, 2, 0)
        self.layer_out = nn.Linear(32, 10)

    def forward(self, x):
        x = F.max_pool2d(self.layer_stem(x).relu(), 2)
        x = (x + self.layer_a2(self.layer_a1(x).relu())).relu()
        x = (self.layer_b_shortcut(x) + self.layer_b2(self.layer_b1(x).relu())).relu()
        return self.layer_out(x.mean((2, 3)))


NETS = {
    "mnist-cv.ini": (ManualNet, lambda tensors: torch.optim.Adadelta(tensors, rho=0.95)),
    "mnist-residual.ini": (ResidualNet, lambda tensors: torch.optim.SGD(tensors, 0.01, 0.9)),
}
# With these, no relu's input and no pool's runner-up comes within float's rounding of a tie. Where
# one does, float and double may take different sides, and their gradients differ by some percent.
SEEDS = {"mnist-cv.ini": 34, "mnist-residual.ini": 38}


def tensors_of(module):
    state = module.state_dict()
    return {name: state[name].numpy().copy() for name in state if "num_batches" not in name}


def train(module, optimiser, x, y):
    """Each epoch's training loss and test loss."""
    losses = []
    for _ in range(EPOCHS):
        total = 0
        for inputs, labels in zip(x.split(BATCH), y.split(BATCH), strict=True):
            optimiser.zero_grad()
            loss = F.cross_entropy(module.train()(inputs), labels)
            loss.backward()
            optimiser.step()
            total += loss.item() * len(labels)
        losses.append((total / SAMPLES, F.cross_entropy(module.eval()(x), y).item()))
    return losses


@pytest.mark.parametrize(
    ("kernels", "real", "tolerance"),
    [("reference", "double", 1e-9), ("reference", "float", 1e-3), ("fast", "float", 1e-3)],
)
@pytest.mark.parametrize("config", NETS)
def test_the_same_steps_from_the_same_file(config, kernels, real, tolerance):
    torch.manual_seed(SEEDS[config])
    make_module, make_optimiser = NETS[config]
    module = make_module()
    first = tensors_of(module)
    save_file(first, "start.safetensors")
    x, y = torch.randn(SAMPLES, 1, 28, 28), torch.arange(SAMPLES) * 2
    np.savez("data.npz", x=x.numpy(), y=y.numpy())
    run = f"""
        [will]
        use_mnist = 0
        use_cuda = 0
        train_data_file = data.npz
        test_data_file = data.npz
        batch = {BATCH}
        train_epoches = {EPOCHS}
        lr_bias_scale = 1
        kernels = {kernels}
        real = {real}
        load_net = 1
        load_file = start.safetensors
        [data_preparer]
        shuffle = 0
    """
    facts = will_json("-c", ROOT / "configs" / config, "-c", write("run.ini", run), "--train")

    module.double()
    expected_losses = train(module, make_optimiser(module.parameters()), x.double(), y)
    losses = [(epoch["train_loss"], epoch["test_loss"]) for epoch in facts["epochs"]]
    assert_close(losses, expected_losses, tolerance, "losses")
    trained = load_file(facts["checkpoint"])
    for name, expected in tensors_of(module).items():
        # The change is compared, since the weights would agree even if will had not trained.
        assert_close(trained[name] - first[name], expected - first[name], tolerance, name)
