"""PyTorch training the net of an INI: `peer.py net.ini data.npz threads`.

It reads lines of `MODE STEPS` and answers each with the seconds that so many steps took.
"""

import sys
import time

import numpy as np
import torch
from torch import nn

import will

PLAIN = {
    "relu": lambda: nn.ReLU(inplace=True),
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "dropout": nn.Dropout,
    "softmax": nn.Identity,  # the loss takes logits
    "pixel_softmax": nn.Identity,
}


class Add(nn.Module):
    def forward(self, first, second):
        return first + second


class Concat(nn.Module):
    def forward(self, *inputs):
        return torch.cat(inputs, 1)


def module_of(op):
    if op.name in PLAIN:
        return PLAIN[op.name]()
    if op.name == "combine":
        return Concat() if op.combine_type == "concat" else Add()
    if op.name == "resize":
        return nn.Upsample(op.output.hwc[:2], mode="bilinear")
    if op.name == "bn":
        return nn.BatchNorm2d(op.input.channels)
    if op.name == "full_connect":
        return nn.Sequential(nn.Flatten(), nn.Linear(op.input.size, op.output.size, op.need_bias))
    slides = (op.window.rows, op.window.columns)
    size, stride, padding = zip(*((s.size, s.stride, s.before) for s in slides), strict=True)
    if op.name == "conv":
        sides = (op.input.channels, op.channel)
        return nn.Conv2d(*sides, size, stride, padding, op.dilation, op.groups, op.need_bias)
    if op.window_width == "global":
        return nn.AdaptiveAvgPool2d(1)
    return (nn.MaxPool2d if op.pool_type == "max" else nn.AvgPool2d)(size, stride, padding)


class Twin(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.ops = nn.ModuleList(module_of(node.op) for node in net.nodes[1:])
        self.sources = [[net.nodes.index(each) for each in node.inputs] for node in net.nodes[1:]]
        self.last_reader = {at: step for step, each in enumerate(self.sources) for at in each}

    def forward(self, x):
        values = {0: x}
        for step, (op, sources) in enumerate(zip(self.ops, self.sources, strict=True)):
            values[step + 1] = op(*(values[at] for at in sources))
            for at in sources:
                if self.last_reader[at] == step:
                    del values[at]
        return values[len(self.ops)]


def optimiser_of(net, parameters):
    solver = net.layers["layer_out"].solver
    if solver.name == "ada_delta":  # which has no fused form
        return torch.optim.Adadelta(parameters, 1, solver.ada_rou, solver.ada_epsilon, foreach=True)
    if solver.name == "adam":
        return torch.optim.AdamW(parameters, solver.learn_rate_base, fused=True)
    return torch.optim.SGD(parameters, solver.learn_rate_base, solver.momentum, fused=True)


def dice(logits, labels):
    a = logits.softmax(1)
    y = labels[:, None] == torch.arange(a.shape[1])[:, None, None]
    return 1 - ((2 * (a * y).sum((2, 3)) + 1) / ((a + y).sum((2, 3)) + 1)).mean()


def loss_function(net, model):
    dice_weight = getattr(net.cost, "dice_weight", 0)

    def loss_of(inputs, labels):
        loss = nn.functional.cross_entropy(logits := model(inputs), labels)
        return loss + dice_weight * dice(logits, labels) if dice_weight else loss

    return loss_of


def trainer(settings, mode, x, y):
    layout = torch.channels_last if "channels_last" in mode else torch.contiguous_format
    model = Twin(settings.net).to(memory_format=layout)
    optimiser, batch = optimiser_of(settings.net, model.parameters()), settings.run.batch
    loss_of = loss_function(settings.net, model)
    loss_of = torch.compile(loss_of) if "compile" in mode else loss_of

    def train(steps):
        for indices in torch.randperm(len(x))[: steps * batch].split(batch):
            optimiser.zero_grad()
            inputs = x.index_select(0, indices).contiguous(memory_format=layout)
            loss_of(inputs, y[indices]).backward()
            optimiser.step()

    return train


def main(config, data, threads):
    torch.set_num_threads(int(threads))
    torch.set_flush_denormal(True)
    brain = will.Brain(quiet=True)
    brain.load(config)
    with np.load(data) as arrays:
        x, y = torch.from_numpy(arrays["x"]).float().div_(255), torch.from_numpy(arrays["y"]).long()
    trainers = {}
    for line in sys.stdin:
        mode, steps = line.split()
        if mode not in trainers:
            trainers[mode] = trainer(brain._config.settings, mode, x, y)
        began = time.perf_counter()
        trainers[mode](int(steps))
        print(time.perf_counter() - began, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
