"""The nets of the benchmarks, as INI text."""

import random

from will.config.stack import find_config

SGD = "solver = sgd; learn_rate_base = 0.001; lr_bias_scale = 1"
GLOBAL_AVERAGE = "type = pool; pool_type = average; window = global"


class Ini:
    """Adds layers one after another."""

    def __init__(self, common, size, channels):
        self.common = common
        self.layers = {"layer_in": f"data = {size}; channel = {channels}"}
        self.readers = {"layer_in": []}
        self.last = "layer_in"

    def add(self, keys, *sources, name=None):
        name = name or f"layer_{len(self.layers):02}"
        self.layers[name], self.readers[name] = keys, []
        for source in sources or [self.last]:
            self.readers[source].append(name)
        self.last = name
        return name

    def classify(self):
        self.add("type = full; node = 10; active = softmax", name="layer_out")
        sections = [f"[will]; {self.common}"]
        for name, keys in self.layers.items():
            sections.append(f"[{name}]; {keys}; next = {', '.join(self.readers[name])}")
        return "\n".join(line.strip() for line in ";".join(sections).split(";"))


def conv_bn(channels, window=3, stride=1, active="bn, relu"):
    geometry = f"window = {window}; stride = {stride}; padding = {window // 2}"
    return f"type = conv; channel = {channels}; {geometry}; need_bias = 0; active = {active}"


def mnist_cv():
    return find_config("mnist-cv.ini").read_text(encoding="utf-8")


def unet():
    """Without augmentation or held-out images, which PyTorch's side lacks."""
    changes = "[will]; extends = unet.ini; validation_split = 0; [data_preparer]; trans = 0"
    return f"{changes}; [vars]; classes = 2; windows = 1000".replace("; ", "\n")


def vgg():
    net = Ini(f"batch = 64; {SGD}", "32, 32", 3)
    for channels in (32, 64, 128):
        net.add(conv_bn(channels))
        net.add(conv_bn(channels))
        net.add("type = pool; window = 2")
    return net.classify()


def mlp():
    net = Ini(f"batch = 100; {SGD}", "1, 1", 784)
    for nodes in (256, 128):
        net.add(f"type = full; node = {nodes}; active = relu")
    return net.classify()


def residual_stages(net, widths, depth):
    for channels in widths:
        for block in range(depth):
            shortcut, stride = net.last, 2 if block == 0 and channels > widths[0] else 1
            net.add(conv_bn(channels, stride=stride))
            branch = net.add(conv_bn(channels, active="bn"))
            if stride > 1:
                shortcut = net.add(conv_bn(channels, 1, stride, "bn"), shortcut)
            net.add("type = combine; active = relu", branch, shortcut)
    net.add(GLOBAL_AVERAGE)
    return net.classify()


def resnet20():
    net = Ini(f"batch = 64; {SGD}", "32, 32", 3)
    net.add(conv_bn(16))
    return residual_stages(net, (16, 32, 64), 3)


def resnet18():
    net = Ini(f"batch = 16; {SGD}", "224, 224", 3)
    net.add(conv_bn(64, 7, 2))
    net.add("type = pool; window = 3; stride = 2; padding = 1")
    return residual_stages(net, (64, 128, 256, 512), 2)


def mobilenet():
    """Inverted residual blocks: a 1 x 1 conv widens, a depthwise one filters, a 1 x 1 narrows."""
    net = Ini(f"batch = 32; {SGD}", "128, 128", 3)
    net.add(conv_bn(16, 3, 2))
    channels = 16
    blocks = [(24, 3, 2), (24, 3, 1), (40, 5, 2), (40, 5, 1), (80, 3, 2), (80, 3, 1)]
    for outputs, window, stride in [*blocks, (112, 5, 1), (160, 5, 2), (160, 5, 1)]:
        shortcut, wide = net.last, 4 * channels
        net.add(conv_bn(wide, 1))
        net.add(f"{conv_bn(wide, window, stride)}; groups = {wide}")
        net.add(conv_bn(outputs, 1, active="bn"))
        if (outputs, stride) == (channels, 1):
            net.add("type = combine", net.last, shortcut)
        channels = outputs
    net.add(conv_bn(640, 1))
    net.add(GLOBAL_AVERAGE)
    return net.classify()


ACTIVATIONS = ("relu", "bn, relu", "tanh", "sigmoid", "leaky_relu", "elu", "gelu", "silu", "none")


def random_net(seed):
    """Windows 1 to 7, strides, padding, groups, and odd sizes, channels and batches."""
    draw = random.Random(seed)
    width, height, channels = draw.randint(17, 45), draw.randint(17, 45), draw.choice([1, 3])
    net = Ini(f"batch = {draw.randint(7, 129)}; {SGD}", f"{width}, {height}", channels)
    side = min(width, height)
    for _ in range(draw.randint(2, 5)):
        window = draw.randint(1, min(7, side))
        stride, padding = draw.choice([1, 1, 1, 2]), draw.randint(0, window // 2)
        kind, outputs, groups = draw.random(), draw.randint(5, 96), 1
        if channels > 3 and kind < 0.15:
            outputs = groups = channels
        elif channels % 2 == 0 and kind < 0.3:
            outputs, groups = outputs + outputs % 2, 2
        geometry = f"window = {window}; stride = {stride}; padding = {padding}; groups = {groups}"
        active = draw.choice(ACTIVATIONS)
        net.add(f"type = conv; channel = {outputs}; {geometry}; active = {active}")
        channels, side = outputs, (side + 2 * padding - window) // stride + 1
        if side >= 6 and draw.random() < 0.5:
            window, pool_type = draw.choice([2, 3]), draw.choice(["max", "average"])
            net.add(f"type = pool; pool_type = {pool_type}; window = {window}; stride = 2")
            side = (side - window) // 2 + 1
    if draw.random() < 0.5:
        dropout = draw.choice(["", ", dropout"])
        net.add(f"type = full; node = {draw.randint(20, 200)}; active = relu{dropout}")
    return net.classify()


NAMED = {net.__name__: net for net in (mnist_cv, vgg, mlp, resnet20, resnet18, mobilenet, unet)}
RANDOM = [f"random{seed}" for seed in range(20)]


def text_of(name):
    return NAMED[name]() if name in NAMED else random_net(int(name.removeprefix("random")))
