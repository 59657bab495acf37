"""The processor that code is generated for."""

from dataclasses import dataclass
from functools import cached_property

from will.backends.cpu.jit.sizes import round_up


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    """The features as LLVM spells them: `+avx2,+fma,-avx512f`."""

    @classmethod
    def host(cls) -> "Target":
        import llvmlite.binding as llvm

        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # some systems do not tell; the processor's name then implies them
            features = ""
        return cls(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @cached_property
    def lanes(self) -> int:
        """Floats in a vector register."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    def padded(self, floats: int) -> int:
        """A row's length, rounded up to whole vectors."""
        return round_up(floats, self.lanes)

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and self.lanes < 16 else 32

    @property
    def has_byte_dot(self) -> bool:
        """Whether one instruction adds four products of bytes to each lane."""
        if self.is_arm:
            return self.has("dotprod") or self.cpu.startswith("apple-m")
        return self.has("avx512vnni" if self.lanes == 16 else "avxvnni")

    @property
    def has_signed_tokens(self) -> bool:
        """Arm multiplies signed bytes by signed ones, and x86 by unsigned ones."""
        return self.is_arm

    @property
    def name(self) -> str:
        if self.is_x86:
            return {16: "AVX-512", 8: "AVX2" if self.has("avx2") else "AVX", 4: "SSE"}[self.lanes]
        return "NEON" if self.is_arm else self.cpu
