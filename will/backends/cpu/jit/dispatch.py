"""The compiled loops in which threads take tasks, so that a step needs no Python per op.

A stage is posted on the board as one word: a rising ticket, and the number of tasks. A thread
claims a task by raising that task's word to the posted one. Whoever ends a stage's last task posts
the next stage, so a thread that is asleep or has no core delays only the task that it holds.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from llvmlite import ir

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.values import INDEX, INT, Pointer, Value

LINE = 16  # words; what different threads write lies on different cache lines
POSTED, STAGE, RUNNING, STOP, THREADS, YIELD, NAP = range(7)
DONE, CLAIMS = LINE, 2 * LINE
TASK_BITS = 16
MOST_WORDS = 256  # of one call
_SPINS_PER_YIELD = 64
_BUSY_SPINS = 30_000  # about a millisecond
_IDLE_NAPS = 50  # a few milliseconds
_NAP_MICROSECONDS = 30
_FLUSH_DENORMALS = 0x8040


@dataclass(frozen=True)
class Lead(Microkernel):
    """Runs the `stages`: for each, a number of tasks and the address of their streams; then 0."""

    def emit(self, code: Code, board: Pointer, stages: Value) -> None:
        thread = _Thread(code, board, code.index(0))
        with _without_denormals(code):
            _atomic(board + RUNNING, "xchg", code.index(1))
            thread.begin(stages)
            thread.work_while(lambda _: _read(board + RUNNING).differs(0))


@dataclass(frozen=True)
class Follow(Microkernel):
    """Takes tasks until the stages have ended, and no more have come for a while."""

    def emit(self, code: Code, board: Pointer, number: Value) -> None:
        def is_wanted(spins: Value) -> Value:
            recent = _read(board + RUNNING).differs(0) | (spins < _BUSY_SPINS + _IDLE_NAPS)
            return recent & _read(board + STOP).equals(0)

        with _without_denormals(code):
            _Thread(code, board, number).work_while(is_wanted)


class _Thread:
    def __init__(self, code: Code, board: Pointer, number: Value) -> None:
        self.code, self.board, self.number = code, board, number
        self._words = code.local(INDEX, MOST_WORDS)

    def work_while(self, condition: Callable[[Value], Value]) -> None:
        code = self.code
        seen, spins = code.variable(code.index(0)), code.variable(code.index(0))
        for _ in code.while_(lambda: condition(spins.value)):
            posted = _read(self.board + POSTED)
            spins.value += 1
            with code.if_(posted.equals(seen.value)):
                self._rest(spins.value)
            with code.if_(posted.differs(seen.value)):
                self._take_tasks(posted)
                seen.value, spins.value = posted, code.index(0)

    def begin(self, address: Value) -> None:
        """Run stages from this one on, until one has tasks to share."""
        code, board, at = self.code, self.board, self.code.variable(address)
        for _ in code.while_(lambda: code.pointer(at.value)[0].equals(1)):
            self._run(at.value, code.index(0))
            at.value += 16
        tasks = code.pointer(at.value)[0]
        with code.if_(tasks.equals(0)):
            _atomic(board + RUNNING, "xchg", tasks)
        with code.if_(tasks > 1):
            ticket = (_read(board + POSTED) >> TASK_BITS) + 1
            _atomic(board + STAGE, "xchg", at.value)
            _atomic(board + DONE, "xchg", code.index(0))
            _atomic(board + POSTED, "xchg", ticket << TASK_BITS | tasks)

    def _take_tasks(self, posted: Value) -> None:
        """Runs the thread's own tasks, whose data is probably cached, then steals from others."""
        code, board, tasks = self.code, self.board, posted & (2**TASK_BITS - 1)
        threads = board[THREADS]
        first, end = (((self.number + at) * tasks + threads - 1) // threads for at in (0, 1))
        for turn in code.range(tasks):
            task = (first + turn < end).choose(first + turn, (end + tasks - 1 - turn) % tasks)
            claim = board + CLAIMS + task * LINE
            with code.if_(_read(claim) < posted), code.if_(_atomic(claim, "umax", posted) < posted):
                # The stage cannot end while a task is held, so the board still describes it.
                stage = _read(board + STAGE)
                self._run(stage, task)
                with code.if_(_atomic(board + DONE, "add", code.index(1)).equals(tasks - 1)):
                    self.begin(stage + 16)

    def _run(self, stage: Value, task: Value) -> None:
        """Runs a task's calls, each a function, a count and that many words. A zero ends them.

        Each word has a stride beside it, which leads to the next thread's scratch.
        """
        code = self.code
        at = code.variable(code.pointer(code.pointer(stage)[1])[task])
        for _ in code.while_(lambda: code.pointer(at.value)[0].differs(0)):
            call = code.pointer(at.value)
            for word in code.range(call[2]):
                self._words[word] = call[word * 2 + 4] + call[word * 2 + 5] * self.number
            _call(code, call[0], self._words.ir)
            at.value += (call[2] + 2) * 16

    def _rest(self, spins: Value) -> None:
        """Spin gently at first. Then leave the core, so that a thread without one can move here."""
        code = self.code
        if code.target.is_x86:
            code.builder.intrinsic("llvm.x86.sse2.pause", ir.VoidType())
        with code.if_((spins % _SPINS_PER_YIELD).equals(0)):
            _call(code, self.board[YIELD])
        with code.if_(spins > _BUSY_SPINS):
            _call(code, self.board[NAP], INT(_NAP_MICROSECONDS))


def _call(code: Code, address: Value, *arguments: ir.Value) -> None:
    kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
    code.builder.call(code.builder.inttoptr(address.ir, kind.as_pointer()), arguments)


def _read(word: Pointer) -> Value:
    return Value(word.builder, word.builder.load_atomic(word.ir, "acquire", 8, typ=INDEX))


def _atomic(word: Pointer, operation: str, value: Value) -> Value:
    return Value(word.builder, word.builder.atomic_rmw(operation, word.ir, value.ir, "acq_rel"))


@contextmanager
def _without_denormals(code: Code) -> Iterator[None]:
    """Flushes denormals to 0. Solver state decays into them, and x86 is slow on them."""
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
