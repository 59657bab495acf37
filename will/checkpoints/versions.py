"""Which format number a checkpoint needs.

The first release reads format 1, and ignores stored keys that it does not know. It would so build
another net from a config with later keys or blocks, and such a config makes the file format 2.
So does a later kind of preprocessing, which that release would take for damage.
"""

from will.config import dialect, ini
from will.data.preprocessing import Preprocessing

LATEST_FORMAT = 2

_FORMAT_1_KEYS = """
    active ada_beta1 ada_beta2 ada_epsilon ada_rou adjust_lr aem batch bn_epsilon bn_momentum
    bn_type ceil_mode channel channels class_weights clip_norm clipped_relu combine_type cost
    cutout d_brightness d_channel d_contrast d_noise data decimal_mark dilation dn_alpha dn_beta
    dn_k dn_n dropout_rate early_stop elu_alpha extra_test_data_file factors fine_tune flip
    flip_transpose formula freeze_loaded gamma groups huber_delta ignore_columns image_fit
    image_height image_width init_deviation init_limit init_value init_weight kernels
    label_column label_smoothing lcn_alpha lcn_beta lcn_k lcn_n learn_rate_base load_file
    load_ini load_net lr_bias_scale lr_inter_set lr_step lr_step_rate lr_weight_scale lrn_alpha
    lrn_beta lrn_k lrn_n missing_values mnist_path mode momentum mp mp_device nearest need_bias
    need_train negative_slope next node normalize normalized_dweight out_interval output_dir
    padding padding_height padding_width plugins pool_type power real reference reverse
    rnn_num_layers rnn_type rotate save_epoch save_file save_format save_minutes scale seed
    shift shuffle skip_bad_images solver start stride stride_height stride_width tensorboard
    test_data_file test_data_label_file test_epoch test_max test_test test_train text_columns
    tf32 threads threshold train_data_file train_data_label_file train_epoches trans type
    use_cuda use_mnist validation_data_file validation_data_label_file validation_split
    warmup_epoches weight_decay weight_decay_l1 weight_decay_mode window window_height
    window_width zoom
"""
_KNOWN = frozenset(map(ini.fold, _FORMAT_1_KEYS.split()))


def format_for(config: str, preprocessing: Preprocessing | None = None) -> int:
    """The lowest that no release misreads."""
    if preprocessing and not preprocessing.fits_format_1:
        return 2
    for entry in ini.parse(config, "")[0]:
        known = ini.fold(entry.key) in _KNOWN or dialect.is_harmless(entry.key, entry.value)
        if (
            (entry.key and not known)
            or entry.section == "vars"
            or entry.section.startswith("block.")
        ):
            return 2
    return 1
