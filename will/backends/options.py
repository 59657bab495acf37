from will.config.option import Options, option


class DeviceOptions(Options):
    """Devices and arithmetic."""

    use_cuda: bool | str = option(
        True,
        "1: a GPU if one is usable, else the CPU. 0: the CPU. require: an error without a GPU.",
        choices=["require"],
        spellings=["gpu"],
    )
    mp: int = option(
        1,
        "The number of data-parallel replicas, each on its own GPU or CPU threads.",
        minimum=1,
        maximum=256,
    )
    mp_device: tuple[int, ...] = option(
        (),
        "The GPUs to use, as nvidia-smi numbers them; by default the least busy.",
        kind=int,
        many=True,
        minimum=0,
    )
    threads: int | None = option(
        None,
        "CPU threads; by default OMP_NUM_THREADS, or one for each physical performance core, "
        "within any CPU quota.",
        kind=int,
        minimum=1,
        maximum=1024,
    )
    kernels: str = option(
        "auto",
        "reference: each op's numpy code. fast: compiled kernels wherever one exists. "
        "auto: like fast, except that tiny nets on the CPU are not compiled.",
        choices=["auto", "fast", "reference"],
    )
    real: str = option(
        "float",
        "Compute in float32 (float) or float64 (double).",
        choices=["float", "double"],
        spellings=["data_type"],
    )
    tf32: bool = option(False, "On a GPU, allow TF32 in matrix products: faster, but less precise.")


OF_THIS_MACHINE = ("use_cuda", "mp", "mp_device", "threads")
"""The keys that are never taken from a checkpoint."""
