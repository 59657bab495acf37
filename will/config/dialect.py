"""Keys and sections of the original will that this one does not read."""

import re

from will.config.ini import fold, without_comment

_DEAD = (
    # The original had stopped reading these, or parsed them to no effect.
    "WorkType Tol Dtol maxgroup generate output "
    "sparse_beta sparse_rou diverse_beta diverse_epsilon "
    # These steered its console, its memory or how it told file formats apart.
    "output_net output_log force_output data_in_txt need_free_mem save_sign save_checkpoint_data "
    "test_train_origin test_test_origin pre_test_train test_type test_group save_solver_state"
)

# These changed what the original trained or saved, unless they had the value after the `=`.
_IGNORED = {
    "cuda_max_train_space=1e9": "an epoch is always one pass over all the training data",
    "work_mode=normal": "will trains one net on one cost, with no gan or prune mode",
    "time_limited=0 stop_no_effective_grad=0": "end training with train_epoches or early_stop",
    "save_all_layers=1 save=1": "a checkpoint always holds every layer",
    "separate_update_weight=0": "all weights are updated together, after the backward pass",
    "x_file y_file data_file file": "name the data with train_data_file",
    "cost_rate loss_weight": "use class_weights, or cost = formula",
    "weight_special=0 weight_special_zoom=1": "init_weight treats all inputs alike",
    "use_simple_weight=0": "every channel reads every input channel, or those of its groups",
    "pooling_ref": "see will --options pool for how reverse upsamples",
    "coef": "each activation has keys of its own; see will --options active",
    "bn_rate dn_rate st_train_rate": "activations learn through the layer's solver",
    "bn_exp_aver_factor": "running statistics are averaged as in PyTorch",
    "dropout_seed": "use seed, in [will]",
    "zero_channels": "choose channels with type = extract",
    "fill=0 force_group=-1 fill_group fill_period library function remove59=0 reverse_color=0": (
        "to make or change data, write a DataPreparer and name it in mode"
    ),
    "random_diff=0": "use shift, in [data_preparer]",
    "transpose=0": "use flip_transpose, in [data_preparer]",
    "BatchMode MiniBatch": "use batch",
    "Layer NodePerLayer NodeCount": "give each layer a section, with type, node and next",
    "TrainTimes": "use train_epoches",
    "OutputInterval": "use out_interval",
    "LearnSpeed": "use learn_rate_base",
    "Regular": "use weight_decay",
}

# The original read these in a section where will does not. There they are no slips.
_ELSEWHERE = {
    "will": (
        "bn_type bn_epsilon clipped_relu dropout_rate elu_alpha "
        "lrn_n lrn_alpha lrn_beta lrn_k lcn_n lcn_alpha lcn_beta lcn_k dn_n dn_alpha dn_beta dn_k "
        "rnn_num_layers rnn_type rnn_direction rnn_input"
    ),
    "data_preparer": "type path format mnist",
}

IGNORED = "comes from the original will, and is ignored here"
IGNORED_SECTIONS = {
    "data_preparer_test": "test data is never augmented",
    "data_preparer2": "test data is never augmented",
    "extra_test": "use extra_test_data_file, in [will]",
}

_DEAD_KEYS = frozenset(map(fold, _DEAD.split()))
_NEUTRAL_AND_REMEDY = {
    fold(key): (neutral, remedy)
    for words, remedy in _IGNORED.items()
    for key, _, neutral in (word.partition("=") for word in words.split())
}


def is_harmless(key: str, value: str) -> bool:
    """Whether the original would have trained the same without this line."""
    if fold(key) not in _NEUTRAL_AND_REMEDY:
        return fold(key) in _DEAD_KEYS
    neutral, value = _NEUTRAL_AND_REMEDY[fold(key)][0], without_comment(value)
    try:
        return float(value) == float(neutral)
    except ValueError:
        return fold(value) in ("", neutral)


def is_the_originals(section: str, key: str) -> bool:
    return fold(key) in map(fold, _ELSEWHERE.get(section, "").split())


def remedy(key: str) -> str:
    """What to do instead of a key that mattered to the original; nothing for any other key."""
    key = "use_simple_weight" if re.fullmatch(r"channel\d+", fold(key)) else key
    return _NEUTRAL_AND_REMEDY.get(fold(key), ("", ""))[1]
