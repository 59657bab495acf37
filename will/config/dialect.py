"""Keys that the original's files carry, and that do not change what is trained."""

from will.config.ini import fold

DEAD_KEYS = frozenset(
    map(
        fold,
        (
            # The original had stopped reading these, or parsed them to no effect.
            *("WorkType", "Tol", "Dtol", "maxgroup", "generate", "work_mode", "output"),
            *("sparse_beta", "sparse_rou", "diverse_beta", "diverse_epsilon"),
            # These steered its console, its memory use or how it told file formats apart.
            *("output_net", "output_log", "force_output", "cuda_max_train_space", "data_in_txt"),
        ),
    )
)
