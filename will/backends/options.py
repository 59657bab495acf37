from will.config.option import Options, option


class DeviceOptions(Options):
    """Devices and arithmetic."""

    use_cuda: bool | str = option(
        True,
        "1: a GPU if one is usable, else the CPU. 0: the CPU. require: an error without a GPU.",
        choices=["require"],
        spellings=["gpu"],
    )
    threads: int | None = option(
        None, "CPU threads; by default the usable cores.", kind=int, minimum=1, maximum=1024
    )
    kernels: str = option(
        "auto",
        "reference: each op's plain maths. fast: compiled kernels wherever one exists. "
        "auto: fast, but for tiny nets.",
        choices=["auto", "fast", "reference"],
    )
    real: str = option(
        "float", "The type of all numbers.", choices=["float", "double"], spellings=["data_type"]
    )


OF_THIS_MACHINE = ("use_cuda", "threads")
"""Never taken from a checkpoint."""
