"""Every layer, activation and cost as a line of INI, beside the same maths in PyTorch.

An oracle takes torch.nn.functional, its (N, C, H, W) input, and its layer's tensors by name.
"""

import will
from support import chain_ini, require

IMAGE = "width = 8; height = 6; channel = 2"
# A layer with weights comes first, so that the gradient of each op's input is checked as well.
FRONT = "type = conv; channel = 4; window = 2; active = tanh, scale; scale = 3"


@will.register("digit")
class LastDigit(will.IdLayer):
    """A plugin's layer that shows whether an id was rounded."""

    in_place = True  # which the plan must decline, as the dtype changes

    def forward(self, t):
        assert t.x.dtype == "int64"
        return t.x.tensor % 10


def around(op, common=""):
    """A net in which `op` is layer_2, and reads 7 x 5 x 4 values; a recurrent layer, 7 x 1 x 4."""
    front = f"{FRONT}; window_height = global" if op in RECURRENT_OPS else FRONT
    return chain_ini(IMAGE, front, op, "type = full; node = 3", common=common)


def ending_in(cost):
    """A net whose layer_out has these keys."""
    size = "data = 5, 2, 3" if "pixel_softmax" in cost else "node = 4"
    return chain_ini(IMAGE, FRONT, f"type = full; {size}; {cost}")


def whole_sample(function):
    return lambda F, x, w: function(x.flatten(1)).reshape(x.shape)


def one_hot_with_straight_gradient(x):
    return (x == x.amax(1, keepdim=True)) + (x - x.detach())


def batch_norm(F, x, w, name="bn", training=True, **more):
    tensors = [w[f"{name}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")]
    return F.batch_norm(x, *tensors, training, **more)


def spread(F, x, window, stride, padding):
    ones = x.new_ones(x.shape[1], 1, *window)
    return F.conv_transpose2d(x, ones, None, stride, padding, groups=x.shape[1])


def local_mean(F, x, n):
    return F.avg_pool2d(x, n, 1, n // 2, count_include_pad=False)[..., : x.shape[2], : x.shape[3]]


def divisive(F, x, n=5, alpha=1, beta=0.5, k=1e-5):
    return x / (k + alpha * local_mean(F, x * x, n)) ** beta


def transformer(F, x, w):
    affine = F.linear(x.flatten(1), w["st.weight"], w["st.bias"]).reshape(-1, 2, 3)
    grid = F.affine_grid(affine, x.shape, align_corners=False)
    return F.grid_sample(x, grid, align_corners=False)


def recurrent(kind, skip=False, **options):
    def oracle(F, x, w):
        import torch

        rows = x.transpose(1, 2)
        size = rows[0, 0].numel()
        module = getattr(torch.nn, kind)(size, size, batch_first=True, dtype=x.dtype, **options)
        tensors = {name.removeprefix("recurrent."): tensor for name, tensor in w.items()}
        for name, weight in module.named_parameters():
            if skip and name.startswith("weight_ih_l0"):
                tensors[name] = torch.eye(size, dtype=x.dtype).repeat(len(weight) // size, 1)
        states, _ = torch.func.functional_call(module, tensors, rows.flatten(2), strict=True)
        return states.unflatten(2, (-1, size)).sum(2).reshape(rows.shape).transpose(1, 2)

    return oracle


def recurrent_layer(kind, hidden, **options):
    """With `lengths`, the oracle packs its sequences."""

    def oracle(F, x, w, lengths=None):
        import torch
        from torch.nn.utils import rnn

        steps = x[:, :, 0].permute(2, 0, 1)
        module = getattr(torch.nn, kind)(x.shape[1], hidden, dtype=x.dtype, **options)
        packed = rnn.pack_padded_sequence(steps, lengths or [len(steps)] * len(x), False, False)
        states, _ = torch.func.functional_call(module, w, (packed,), strict=True)
        states, _ = rnn.pad_packed_sequence(states, total_length=len(steps))
        return states.permute(1, 2, 0)[:, :, None]

    return oracle


def t5_attention(heads, size, buckets, distance):
    def oracle(F, x, w):
        t5 = require("transformers.models.t5.modeling_t5").T5Attention
        tokens, places = x.flatten(2).mT, require("torch").arange(x[0, 0].numel())
        chosen = t5._relative_position_bucket(places - places[:, None], True, buckets, distance)
        projected = F.linear(tokens, w["in_proj_weight"], w["in_proj_bias"])
        parts = projected.unflatten(2, (3, heads, size)).permute(2, 0, 3, 1, 4)
        bias = w["position_bias"][chosen].permute(2, 0, 1)
        mixed = F.scaled_dot_product_attention(*parts, bias, scale=1).transpose(1, 2).flatten(2)
        return F.linear(mixed, w["out_proj_weight"], w["out_proj_bias"]).mT.reshape(x.shape)

    return oracle


def attention(heads):
    def oracle(F, x, w):
        tokens = x.flatten(2).permute(2, 0, 1)
        into, out = ([w[f"{n}_proj_weight"], w.get(f"{n}_proj_bias")] for n in ("in", "out"))
        y, _ = F.multi_head_attention_forward(
            *[tokens] * 3, x.shape[1], heads, *into, None, None, False, 0, *out
        )
        return y.permute(1, 2, 0).reshape(x.shape)

    return oracle


def statistics(x, groups):
    pixels = x.flatten(2).unflatten(1, (groups, -1))
    both = pixels.new_zeros(len(x), groups, 2, pixels.shape[2])
    both[:, :, 0], both[:, :, 1] = pixels.mean(3), pixels.std(3)
    return both.reshape(len(x), -1, 1, 1)


def positions(rows, columns):
    def oracle(F, x, w):
        grid = w["weight"][:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns))
        y = x + F.interpolate(grid, x.shape[2:], mode="bicubic", align_corners=False)
        if "class_token" not in w:
            return y
        first = (w["class_token"] + w["weight"][:, :1]).transpose(1, 2)
        return F.pad(y.flatten(2), (1, 0)) + F.pad(first, (0, y[0, 0].numel()))

    return oracle


def layer_norm(eps):
    def oracle(F, x, w):
        tensors = w["layer_norm.weight"], w["layer_norm.bias"]
        return F.layer_norm(x.movedim(1, 3), x.shape[1:2], *tensors, eps).movedim(3, 1)

    return oracle


def conv(**options):
    return lambda F, x, w: F.conv2d(x, w["weight"], w.get("bias"), **options)


def bilinear(height, width):
    return lambda F, x, w: F.interpolate(x, (height, width), mode="bilinear", align_corners=False)


def pixel_cost(entropy, dice, weights=(1, 1, 1)):
    def of_image(F, x, ids):
        a, y = x.softmax(1)[ids >= 0], F.one_hot(ids[ids >= 0], 3)
        scores = (2 * (a * y).sum(0) + 1) / ((a + y).sum(0) + 1)
        mean = F.cross_entropy(x, ids, x.new_tensor(weights), ignore_index=-1)
        return entropy * mean + dice * (1 - scores.mean())

    return lambda F, x, y: sum(map(of_image, [F] * len(x), x.unflatten(1, (3, -1)).mT, y.long()))


LAYERS = {
    "full_connect; node = 5": lambda F, x, w: F.linear(x.flatten(1), w["weight"], w["bias"]),
    "full_connect; data = 3, 2, 4": lambda F, x, w: F.linear(
        x.flatten(1), w["weight"], w["bias"]
    ).reshape(-1, 4, 2, 3),
    "full_connect; reference = layer_in; need_bias = 0": lambda F, x, w: F.linear(
        x.flatten(1), w["weight"]
    ).reshape(-1, 2, 6, 8),
    "conv; channel = 3; window = 3, 2": conv(),
    "corr; channel = 3; window = 3; stride = 2, 1; padding = 1, 2": conv(
        stride=(1, 2), padding=(2, 1)
    ),
    "conv; channel = 6; window = 2; groups = 2; dilation = 2; padding = same": conv(
        groups=2, dilation=2, padding="same"
    ),
    "conv; channel = 4; window = 4, 2; groups = 4; padding = same; need_bias = 0": (
        lambda F, x, w: F.conv2d(F.pad(x, (1, 2, 0, 1)), w["weight"], groups=4)
    ),
    "conv; channel = 3; window = 3; dilation = 2; stride = 2, 1; padding = causal, same": (
        lambda F, x, w: conv(stride=(1, 2), dilation=2)(F, F.pad(x, (4, 0, 2, 2)), w)
    ),
    "pool; window = 3, 1; stride = 1; padding = causal": lambda F, x, w: F.max_pool2d(
        F.pad(x, (2, 0), value=-9), (1, 3), 1
    ),
    "pool; window = 2": lambda F, x, w: F.max_pool2d(x, 2),
    "pool; window = 2; ceil_mode = 1": lambda F, x, w: F.max_pool2d(x, 2, ceil_mode=True),
    "pool; window = 3; stride = 2; padding = 1; ceil_mode = 1": lambda F, x, w: F.max_pool2d(
        x, 3, 2, 1, ceil_mode=True
    ),
    "pool; pool_type = average; window = 3, 2; padding = 1; ceil_mode = 1": (
        lambda F, x, w: F.avg_pool2d(x, (2, 3), None, 1, True, count_include_pad=False)
    ),
    "pool; pool_type = average_padding; window = 4; stride = 3; padding = 1; ceil_mode = 1": (
        lambda F, x, w: F.avg_pool2d(x, 4, 3, 1, True)
    ),
    "pool; pool_type = average; window = global": lambda F, x, w: F.adaptive_avg_pool2d(x, 1),
    "pool; reverse = 1; window = 2, 3": lambda F, x, w: F.interpolate(x, scale_factor=(3, 2)),
    "pool; reverse = 1; window = 2; nearest = 0": lambda F, x, w: (
        F.interpolate(x, scale_factor=2) / 4
    ),
    "pool; reverse = 1; window = 3; stride = 2; padding = 1, 0": lambda F, x, w: spread(
        F, x, (3, 3), 2, (0, 1)
    ),
    "pool; reverse = 1; window = 4; stride = 2; padding = same": lambda F, x, w: spread(
        F, x, (4, 4), 2, 1
    ),
    "resize; factor = 2": lambda F, x, w: F.interpolate(x, scale_factor=2, mode="bilinear"),
    "resize; factor = 0.3": bilinear(1, 2),
    "resize; width = 3; height = 23": bilinear(23, 3),
    "resize; reference = layer_in": bilinear(6, 8),
    "direct; width = 2; height = 10; channel = 7": lambda F, x, w: x.reshape(-1, 7, 10, 2),
    "direct; node = 140": lambda F, x, w: x.flatten(1),
    "combine; factors = -0.5": lambda F, x, w: -0.5 * x,
    "extract; start = 1; channel = 2": lambda F, x, w: x[:, 1:3],
    "extract; channels = 3, 0, 1, 1": lambda F, x, w: x[:, [3, 0, 1, 1]],
    "slice; start = 1; stop = -2": lambda F, x, w: x[..., 1:-2],
    "slice; start = -1": lambda F, x, w: x[..., -1:],
    "attention": attention(1),
    "attention; heads = 2; need_bias = 0": attention(2),
    "attention; heads = 3; head_dim = 2; scale_scores = 0; relative_buckets = 12; "
    "relative_distance = 20": t5_attention(3, 2, 12, 20),
    "patches; patch_size = 7": lambda F, x, w: x.transpose(2, 3).flatten(1, 2)[..., None],
    "append_token": lambda F, x, w: (
        F.pad(x.flatten(2), (0, 1)) + F.pad(w["token"][:, None], (35, 0))
    )[:, :, None],
    "append_token; token_value = 2": lambda F, x, w: F.pad(x.flatten(2), (0, 1), value=2)[
        :, :, None
    ],
    "blend": lambda F, x, w: x.flatten(1),
    "statistics_pool": lambda F, x, w: statistics(x, 1),
    "statistics_pool; groups = 2": lambda F, x, w: statistics(x, 2),
    "position_embedding": positions(5, 7),
    "position_embedding; class_token = 1": positions(5, 7),
    "position_embedding; grid = 3, 8": positions(8, 3),
    "position_embedding; class_token = 1; grid = 12": positions(12, 12),
}

ACTIVATIONS = {
    "none": lambda F, x, w: x,
    **{
        name: lambda F, x, w, name=name: getattr(F, name)(x)
        for name in ("relu", "sigmoid", "tanh", "softplus", "leaky_relu", "elu", "selu", "gelu")
    },
    "silu": lambda F, x, w: F.silu(x),
    "relu; threshold = 0.4": lambda F, x, w: F.threshold(x, 0.4, 0),
    "relu; threshold = -0.4": lambda F, x, w: F.threshold(x, -0.4, 0),
    "lrelu; coef = 1.5": lambda F, x, w: F.leaky_relu(x, 1.5),
    "elu; elu_alpha = 0.3": lambda F, x, w: F.elu(x, 0.3),
    "clipped_relu": lambda F, x, w: x.clamp(0, 0.5),
    "clipped_relu; clipped_relu = 0.7": lambda F, x, w: x.clamp(0, 0.7),
    "scale; scale = -2.5": lambda F, x, w: -2.5 * x,
    "formula; formula = x * sigmoid(1.702 * x)": lambda F, x, w: x * (1.702 * x).sigmoid(),
    "softmax": whole_sample(lambda x: x.softmax(1)),
    "softmax_log": whole_sample(lambda x: x.log_softmax(1)),
    "pixel_softmax": lambda F, x, w: x.softmax(1),
    "findmax": whole_sample(one_hot_with_straight_gradient),
    "dropout; dropout_rate = 0.3": None,  # PyTorch draws other masks
    "bn": batch_norm,
    "bn; bn_type = per_active; bn_epsilon = 0.1; bn_momentum = 0.5": lambda F, x, w: batch_norm(
        F, x.flatten(1), w, momentum=0.5, eps=0.1
    ),
    "bn, sigmoid, bn": lambda F, x, w: batch_norm(F, batch_norm(F, x, w).sigmoid(), w, "bn2"),
    "l2_normalize": lambda F, x, w: F.normalize(x),
    "layer_norm": layer_norm(1e-5),
    "layer_norm; layer_norm_epsilon = 0.1": layer_norm(0.1),
    "rms_norm; layer_norm_epsilon = 0.1": lambda F, x, w: F.rms_norm(
        x.movedim(1, 3), x.shape[1:2], w["rms_norm.weight"], 0.1
    ).movedim(3, 1),
    "layer_scale; layer_scale = 0.5": lambda F, x, w: x * w["layer_scale.weight"][:, None, None],
    "normalize; normalize_mean = 1, 2, 3, -4; normalize_std = 2": lambda F, x, w: (
        (x - x.new_tensor([1, 2, 3, -4])[:, None, None]) / 2
    ),
    "lrn": lambda F, x, w: F.local_response_norm(x, 5, 1e-4, 0.75, 2),
    "lrn; lrn_n = 2; lrn_alpha = 3; lrn_beta = 0.6; lrn_k = 1": (
        lambda F, x, w: F.local_response_norm(x, 2, 3, 0.6, 1)
    ),
    "dn": lambda F, x, w: divisive(F, x),
    "dn; dn_n = 4; dn_alpha = 2; dn_beta = 0.7; dn_k = 0.1": lambda F, x, w: divisive(
        F, x, 4, 2, 0.7, 0.1
    ),
    "lcn": lambda F, x, w: divisive(F, x - local_mean(F, x, 5)),
    "lcn; lcn_n = 2": lambda F, x, w: divisive(F, x - local_mean(F, x, 2), 2),
    "st": transformer,
    "recurrent": recurrent("RNN", num_layers=2, nonlinearity="relu"),
    "recurrent; rnn_type = tanh; rnn_num_layers = 1": recurrent("RNN"),
    "recurrent; rnn_type = lstm": recurrent("LSTM", num_layers=2),
    "recurrent; rnn_type = gru; rnn_num_layers = 3": recurrent("GRU", num_layers=3),
    "recurrent; rnn_type = lstm; rnn_direction = bi": recurrent(
        "LSTM", num_layers=2, bidirectional=True
    ),
    "recurrent; rnn_type = gru; rnn_direction = bi; rnn_input = skip": recurrent(
        "GRU", skip=True, num_layers=2, bidirectional=True
    ),
}

RECURRENT_OPS = {
    "type = lstm; node = 5": recurrent_layer("LSTM", 5),
    "type = lstm; node = 3; bidirectional = 1; rnn_num_layers = 2": recurrent_layer(
        "LSTM", 3, bidirectional=True, num_layers=2
    ),
    "type = gru; node = 5; bidirectional = 1; rnn_num_layers = 3": recurrent_layer(
        "GRU", 5, bidirectional=True, num_layers=3
    ),
    "type = gru; node = 2; need_bias = 0": recurrent_layer("GRU", 2, bias=False),
    "type = rnn; node = 5": recurrent_layer("RNN", 5),
    "type = rnn; node = 6; rnn_type = relu; bidirectional = 1": recurrent_layer(
        "RNN", 6, nonlinearity="relu", bidirectional=True
    ),
}

OPS = {f"type = {keys}": oracle for keys, oracle in LAYERS.items()} | RECURRENT_OPS
OPS |= {f"type = direct; active = {keys}": oracle for keys, oracle in ACTIVATIONS.items()}

SUM = {"reduction": "sum"}
COSTS = {
    "active = none": lambda F, x, y: F.mse_loss(x, y, **SUM) / 2,
    "active = softmax; cost = rmse": lambda F, x, y: F.mse_loss(x.softmax(1), y, **SUM) / 2,
    "active = tanh; cost = l1": lambda F, x, y: F.l1_loss(x.tanh(), y, **SUM),
    "cost = huber": lambda F, x, y: F.huber_loss(x, y, **SUM),
    "cost = huber; huber_delta = 2.5": lambda F, x, y: F.huber_loss(x, y, delta=2.5, **SUM),
    "cost = pinball; pinball_level = 0.8": lambda F, x, y: (
        (0.8 * (y - x)).maximum(0.2 * (x - y)).sum()
    ),
    "cost = formula; formula = (a - y) ** 4": lambda F, x, y: ((x - y) ** 4).sum(),
    "active = softmax": lambda F, x, y: F.cross_entropy(x, y, **SUM),
    "active = softmax_log": lambda F, x, y: F.cross_entropy(x, y, **SUM),
    "cost = cross_entropy": lambda F, x, y: F.cross_entropy(x, y, **SUM),
    "active = tanh, softmax; label_smoothing = 0.2": lambda F, x, y: F.cross_entropy(
        x.tanh(), y, label_smoothing=0.2, **SUM
    ),
    "active = sigmoid": lambda F, x, y: F.binary_cross_entropy(x.sigmoid(), y, **SUM),
    "active = sigmoid; label_smoothing = 0.2": lambda F, x, y: F.binary_cross_entropy(
        x.sigmoid(), 0.8 * y + 0.1, **SUM
    ),
    "active = pixel_softmax": pixel_cost(1, 0),
    "active = pixel_softmax; cost = dice": pixel_cost(0, 1),
    "active = pixel_softmax; dice_weight = 3; pixel_weights = 2, 0, 5": pixel_cost(1, 3, (2, 0, 5)),
}
"""These oracles take layer_out's X and the target, and give the batch's summed loss."""
