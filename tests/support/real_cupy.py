"""Holds what ran on the stand-in against the real CuPy and NVRTC, neither of which needs a GPU."""

import functools
import inspect
import re


def resolve(root, dotted):
    return functools.reduce(getattr, dotted.split("."), root)


def parameter_names(function):
    """From the signature, or from the one that Cython puts at the head of the docstring.

    None if there is neither, or if it takes anything.
    """
    head = re.match(r"[\w.]+\((.*)\)( -> .*)?$", (function.__doc__ or "").split("\n")[0].strip())
    if head:
        words = [each.split("=")[0].split(":")[0].split()[-1] for each in _split(head[1])]
    else:
        try:
            words = list(map(str, inspect.signature(function).parameters.values()))
        except ValueError:
            return None
        words = [re.split("[=:]", word)[0] for word in words]
    if any(re.match(r"\*+\w", word) for word in words):
        return None
    return [word for word in words if word not in ("*", "/")]


def _split(parameters):
    return [each for each in re.sub(r"[(\[][^)\]]*[)\]]", "", parameters).split(",") if each]


def assert_cupy_takes(cupy, calls):
    """`calls` went through numpy's names, which CuPy answers with its function of that name."""
    for name, positional, keywords in calls:
        function = resolve(cupy, name)
        if positional is not None and (names := parameter_names(function)) is not None:
            assert positional <= len(names), f"cupy.{name} takes only {names}"
            assert set(keywords) <= set(names), f"cupy.{name} takes {names}, not {keywords}"


@functools.cache
def compile_with_nvrtc(cupy, code, options, architecture):
    """The cubin for `sm_..`, or the PTX for `compute_..`. A warning is an error."""
    nvrtc = cupy.cuda.nvrtc
    more = ("-ftz=true", f"-arch={architecture}", "--diag-suppress=177")  # 177: an unused constant
    if architecture.startswith("compute") and nvrtc.getVersion() >= (12, 9):
        more += ("--Ofast-compile=max", "--minimal")  # the same diagnostics, in a third of the time
    program = nvrtc.createProgram(code, "kernel.cu", [], [])
    try:
        try:
            nvrtc.compileProgram(program, [*options, *more])
        finally:
            log = nvrtc.getProgramLog(program)
            assert not re.search("error|warning", log), log
        return (nvrtc.getCUBIN if architecture.startswith("sm") else nvrtc.getPTX)(program)
    finally:
        nvrtc.destroyProgram(program)
