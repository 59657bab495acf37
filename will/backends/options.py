from will.config.option import Options, option


class DeviceOptions(Options):
    """Devices and arithmetic."""

    use_cuda: bool | str = option(
        True,
        "1: a GPU if one is usable, else the CPU. 0: the CPU. require: an error without a GPU.",
        choices=["require"],
        spellings=["gpu"],
    )
    mp: int = option(1, "Replicas that share each batch.", minimum=1, maximum=256)
    mp_device: tuple[int, ...] = option(
        (),
        "Their GPUs, as nvidia-smi numbers them; by default the idlest.",
        kind=int,
        many=True,
        minimum=0,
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
    tf32: bool = option(
        False, "On a GPU, let float products round their factors to 10 bits (TF32), for speed."
    )


OF_THIS_MACHINE = ("use_cuda", "mp", "mp_device", "threads")
"""Never taken from a checkpoint."""
