"""Compiles microkernels, and keeps their machine code on disk for later runs."""

import functools
import hashlib
import itertools
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call
from will.backends.cpu.jit.target import Target
from will.base.cache import cache_dir
from will.base.files import write_atomically
from will.base.log import Notices
from will.errors import WillError

_CHECKSUM_BYTES = 32
_LOCK = threading.Lock()


class Compiler:
    def __init__(self, target: Target, notices: Notices) -> None:
        self.target, self._notices = target, notices
        self._folder = cache_dir() / "kernels"
        self._addresses: dict[Any, int] = {}
        with _LOCK:
            llvm.check_jit_execution()
            self._engine = _engine()

    def address(self, call: Call) -> int:
        key = (call.microkernel, call.kinds)
        if key not in self._addresses:
            recipe = repr((key, self.target, _generator_version()))
            digest = hashlib.sha256(recipe.encode()).hexdigest()[:24]
            name = f"{type(call.microkernel).__name__}_{digest}"
            with _LOCK:
                self._addresses[key] = self._load(name, call)
        return self._addresses[key]

    def _load(self, name: str, call: Call) -> int:
        engine = self._engine
        if not engine.get_function_address(name):
            machine_code = self._cached(name) or self._compile(name, call)
            engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
            engine.finalize_object()
        return engine.get_function_address(name)

    def _cached(self, name: str) -> bytes | None:
        with suppress(OSError):
            stored = (self._folder / name).read_bytes()
            checksum, machine_code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(name, machine_code):
                return machine_code
            self._notices.notice(f"some kernels in {self._folder} are damaged; compiling them anew")
        return None

    def _compile(self, name: str, call: Call) -> bytes:
        self._notices.notice(
            f"compiling {self.target.name} kernels for this net, once; "
            f"they are kept in {self._folder}"
        )
        machine_code = compile_call(name, call, self.target)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._folder / name, _checksum(name, machine_code) + machine_code)
        except (OSError, WillError):
            self._notices.notice(
                f"{self._folder} cannot be written, so every run compiles anew; "
                "set WILL_CACHE_DIR to a folder that can"
            )
        return machine_code


def compile_call(name: str, call: Call, target: Target) -> bytes:
    """An object file for any target that LLVM knows, whether or not it can run here."""
    code = Code(name, target)
    call.microkernel.emit(code, *code.arguments(call.kinds, itertools.count()))
    code.builder.ret_void()
    module, machine = llvm.parse_assembly(str(code.module)), _machine(target)
    module.data_layout = str(machine.target_data)
    module.verify()
    # The generators have unrolled and vectorised already, so a few tidying passes suffice.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_object(module)


def _checksum(name: str, machine_code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + machine_code).digest()


@functools.cache
def _generator_version() -> str:
    """A hash of the code generator's source, so that any change to it empties the cache."""
    package = Path(__file__).parents[1]
    sources = [*package.glob("jit/*.py"), *package.glob("microkernels/*.py")]
    imported = ("tracing/trace", "ops/rng", "ops/int8", "ops/cells", "layers/attention")
    sources += [package.parents[1] / f"{name}.py" for name in imported]
    digest = hashlib.sha256(llvmlite.__version__.encode())
    for source in sorted(sources):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # Loaded code may lie anywhere in memory; these are the models that allow it.
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu,
        target.features,
        opt=2,
        reloc="static" if target.is_x86 else "default",
        codemodel="jitdefault",
        jit=True,
    )


@functools.cache
def _engine() -> Any:
    """Holds all loaded code. It is never freed, since a thread may be inside it at exit."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(Target.host()))
