"""The compiled loops in which threads take tasks, so that a step needs no Python per op.

The leader posts a stage on the board as one word: a rising ticket, and the number of tasks. A
thread claims a task by raising that task's word to the posted one, its own task first. The leader
takes whatever is left, so a helper that is asleep or has no core delays nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from llvmlite import ir

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.values import ADDRESS, INDEX, INT, Pointer, Value

LINE = 16  # words; what different threads write lies on different cache lines
POSTED, TASKS, STOP, YIELD, DONE, CLAIMS = 0, 1, 2, 3, LINE, 2 * LINE
TASK_BITS = 16
_SPINS_PER_YIELD = 64
_IDLE_SPINS = 200_000  # a few milliseconds
_FLUSH_DENORMALS = 0x8040


@dataclass(frozen=True)
class Lead(Microkernel):
    """`stages` holds a number of tasks, and the address of their addresses, for each."""

    def emit(self, code: Code, board: Pointer, stages: Pointer, count: Value) -> None:
        with _without_denormals(code):
            for stage in code.range(count):
                tasks, streams = stages[stage * 2], stages[stage * 2 + 1]
                with code.if_(tasks.equals(1)):
                    _run_stream(code, code.pointer(streams)[0])
                with code.if_(tasks > 1):
                    posted = ((_read(board + POSTED) >> TASK_BITS) + 1) << TASK_BITS | tasks
                    _atomic(board + TASKS, "xchg", streams)
                    _atomic(board + DONE, "xchg", code.index(0))
                    _atomic(board + POSTED, "xchg", posted)
                    _take_tasks(code, board, posted, code.index(0))
                    _wait_for(code, board, tasks)


@dataclass(frozen=True)
class Follow(Microkernel):
    """Take tasks until none has come for a while."""

    def emit(self, code: Code, board: Pointer, thread: Value) -> None:
        seen, idle = code.variable(code.index(0)), code.variable(code.index(0))
        with _without_denormals(code):
            for _ in code.while_(
                lambda: (idle.value < _IDLE_SPINS) & _read(board + STOP).equals(0)
            ):
                posted = _read(board + POSTED)
                with code.if_(posted.differs(seen.value)):
                    _take_tasks(code, board, posted, thread)
                    seen.value, idle.value = posted, code.index(0)
                idle.value += 1
                _rest(code, board, idle.value)


def _take_tasks(code: Code, board: Pointer, posted: Value, thread: Value) -> None:
    tasks = posted & (2**TASK_BITS - 1)
    for turn in code.range(tasks):
        task = (thread + turn) % tasks
        claim = board + CLAIMS + task * LINE
        with code.if_(_read(claim) < posted), code.if_(_atomic(claim, "umax", posted) < posted):
            # The stage cannot end while a task is held, so the board still describes it.
            _run_stream(code, code.pointer(_read(board + TASKS))[task])
            _atomic(board + DONE, "add", code.index(1))


def _wait_for(code: Code, board: Pointer, tasks: Value) -> None:
    spins = code.variable(code.index(0))
    for _ in code.while_(lambda: _read(board + DONE) < tasks):
        spins.value += 1
        _rest(code, board, spins.value)


def _run_stream(code: Code, address: Value) -> None:
    """A stream is calls, each a function, a count and so many words, and then a zero."""
    at = code.variable(address)
    for _ in code.while_(lambda: code.pointer(at.value)[0].differs(0)):
        call = code.pointer(at.value)
        _call(code, call[0], (call + 2).ir)
        at.value += (call[1] + 2) * 8


def _rest(code: Code, board: Pointer, spins: Value) -> None:
    """Spin gently, and now and then give the core to any thread that needs it."""
    if code.target.is_x86:
        code.builder.intrinsic("llvm.x86.sse2.pause", ir.VoidType())
    with code.if_((spins % _SPINS_PER_YIELD).equals(0)):
        _call(code, board[YIELD])


def _call(code: Code, address: Value, *arguments: ir.Value) -> None:
    kind = ir.FunctionType(ir.VoidType(), [ADDRESS] * len(arguments))
    code.builder.call(code.builder.inttoptr(address.ir, kind.as_pointer()), arguments)


def _read(word: Pointer) -> Value:
    return Value(word.builder, word.builder.load_atomic(word.ir, "acquire", 8, typ=INDEX))


def _atomic(word: Pointer, operation: str, value: Value) -> Value:
    return Value(word.builder, word.builder.atomic_rmw(operation, word.ir, value.ir, "acq_rel"))


@contextmanager
def _without_denormals(code: Code) -> Iterator[None]:
    """Solver state decays into denormal numbers, on which x86 is many times slower."""
    if not code.target.is_x86:
        yield
        return
    builder = code.builder
    old, new = builder.alloca(INT), builder.alloca(INT)
    builder.intrinsic("llvm.x86.sse.stmxcsr", ir.VoidType(), old)
    builder.store(builder.or_(builder.load(old, typ=INT), INT(_FLUSH_DENORMALS)), new)
    builder.intrinsic("llvm.x86.sse.ldmxcsr", ir.VoidType(), new)
    yield
    builder.intrinsic("llvm.x86.sse.ldmxcsr", ir.VoidType(), old)
