"""will's calls, the stand-in and the kernels, against the real CuPy, NVML and NVRTC."""

import ast
import inspect
import re
import tomllib
from importlib import metadata

import numpy as np
import pytest
import stand_in
from stand_in.modules import cupy_modules, nvml_module
from support import ROOT, chain_ini, model_of, random_batch, require, training_pass
from support.cuda import branching_ini, gpu_backend, require_compiler
from support.real_cupy import assert_cupy_takes, compile_with_nvrtc, parameter_names, resolve

from will.backends.cuda.augmentation import CudaAugmenter
from will.backends.cuda.gpus import mixed_versions
from will.data.augmentation.images import Augmenter
from will.data.preparer import ImagePreparer
from will.runtime.optimiser import Optimiser


def names_used(package):
    """Each dotted name in the source that starts at the package, or at an attribute holding it."""
    for path in (ROOT / "will").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(text)) if package in text else ():
            if isinstance(node, ast.Attribute):
                found = re.fullmatch(rf"(?:self\._?)?{package}\.([\w.]+)", ast.unparse(node))
                yield from found.groups() if found else ()


@pytest.mark.parametrize(("package", "least"), [("cupy", 25), ("pynvml", 7)])
def test_every_name_that_will_calls_exists(package, least):
    require("nvidia.cublas")
    real, names = require(package), set(names_used(package))
    assert len(names) >= least
    for name in names:
        resolve(real, name)


def assert_agrees(fake, real, name):
    if isinstance(fake, bool):
        assert isinstance(real, bool), name
    elif isinstance(fake, int):
        assert fake == real, name
    elif inspect.isclass(fake) and issubclass(fake, Exception):
        assert issubclass(real, fake.__base__), name
    elif inspect.isclass(fake):
        for key, member in vars(fake).items():
            if not key.startswith("_") and key != "ptr":  # CuPy sets that on each object
                assert hasattr(real, key), f"{name}.{key}"
                if inspect.isfunction(member):
                    assert_agrees(member, getattr(real, key), f"{name}.{key}")
    if inspect.isfunction(fake) or (inspect.isclass(fake) and name.endswith(_CONSTRUCTED)):
        ours, theirs = inspect.signature(fake).parameters.values(), parameter_names(real)
        if theirs is not None:
            by_place = [p.name for p in ours if p.kind == p.POSITIONAL_OR_KEYWORD]
            assert by_place == theirs[: len(by_place)], name
            assert {p.name for p in ours if p.kind == p.KEYWORD_ONLY} <= set(theirs), name


_CONSTRUCTED = ("RawModule", "Device", "Event")


def test_the_stand_in_has_only_what_the_real_ones_have():
    require("nvidia.cublas")
    real = {"cupy": require("cupy"), "pynvml": require("pynvml")}
    machine = stand_in.Machine([stand_in.FakeGpu(0)])
    for dotted, module in (cupy_modules(machine) | {"pynvml": nvml_module(machine)}).items():
        package, *path = dotted.split(".")
        for key, fake in vars(module).items():
            if not key.startswith("_") and "nccl" not in (*path, key):  # a library of its own
                found = resolve(real[package], ".".join([*path, key]))
                assert_agrees(fake, found, f"{dotted}.{key}")


def test_products_pass_every_argument_of_the_real_cublas():
    require("nvidia.cublas")
    cublas = require("cupy").cuda.cublas
    fakes = vars(cupy_modules(stand_in.Machine([]))["cupy.cuda.cublas"])
    for name in ("gemmEx", "gemmStridedBatchedEx"):
        assert parameter_names(fakes[name]) == parameter_names(getattr(cublas, name))


def test_the_installed_libraries_are_those_of_cupys_own_cuda():
    require("cupy")
    require("nvidia.cuda_nvrtc")
    assert not mixed_versions()


@pytest.mark.parametrize("version", [12, 13])
def test_each_extra_brings_the_toolkit_and_nccl(version):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = " ".join(project["optional-dependencies"][f"cuda{version}"])
    assert f"cupy-cuda{version}x[ctk]" in wanted and f"nvidia-nccl-cu{version}" in wanted
    require("cupy")
    (toolkit,) = (each for each in metadata.requires("cupy-cuda12x") if '"ctk"' in each)
    assert all(part in toolkit for part in ("cublas", "cudart", "nvrtc"))


def test_a_call_that_cupy_lacks_is_noticed():
    cupy = require("cupy")
    with pytest.raises(AttributeError):
        assert_cupy_takes(cupy, [("no_such_function", 1, ())])
    for name in ("sum", "ndarray.sum"):
        with pytest.raises(AssertionError):
            assert_cupy_takes(cupy, [(name, 1, ("where",))])


def test_every_kernel_compiles_to_machine_code():
    """In double. The `gpu` fixture compiles whatever the other tests build, most of it float."""
    cupy = require("cupy")
    require("nvidia.cuda_nvrtc")
    require_compiler()
    with stand_in.installed() as machine:
        columns = "type = column_embedding; layout = 2, 1, 3, 1, 3; node = 2"
        table = chain_ini("node = 6", columns, "type = full; node = 2")
        masks = chain_ini("node = 6", "type = conv; channel = 2", "type = resize; factor = 2")
        for text in (table, f"{masks}active = pixel_softmax", branching_ini()):
            model = model_of(text, 1, gpu_backend(np.float64, checks=False))
            training_pass(model, *random_batch(model.net, 1))
        Optimiser(model)
        draws = Augmenter(ImagePreparer(random_crop=0.5, rotate=9), 0, 0, np.arange(1))
        image = model.backend.zeros(24).reshape(1, 2, 4, 3)
        CudaAugmenter(draws, model.backend, model.backend.tools).move(image)
    cubins = b"".join(compile_with_nvrtc(cupy, *each, "sm_80") for each in machine.sources)
    texts = [path.read_text() for path in (ROOT / "will/backends/cuda/kernels").glob("*.cu")]
    for name in ["update", *re.findall(r"^KERNEL (\w+)", "\n".join(texts), re.M)]:
        assert f".text.{name}\0".encode() in cubins
    with pytest.raises(AssertionError, match="undefined"):
        compile_with_nvrtc(cupy, "__global__ void wrong() { unknown(); }", (), "sm_80")
