"""Threads, in every process, that work on their own and put questions to one leading object."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from will.parallel.world import World

Ask = Callable[..., Any]
"""`ask("name", *arguments)` calls that method of the leader's object, and gives its result."""

_PAUSE_ALONE, _PAUSE_WITH_RANKS = 0.1, 0.004  # seconds; a blocking MPI receive would spin a core


class _Stoppable(Protocol):
    wanted: bool
    by_signal: bool


class _Dismissed(BaseException):
    """Unwinds a job that is waiting for an answer."""


def run_workers(
    world: World, target: object, jobs: Sequence[Callable[[Ask], None]], stop: _Stoppable
) -> None:
    """Runs each job in a thread, until all the jobs of all the processes have ended.

    Only the calling thread uses MPI and `target`. A job's failure sets `stop`, and is raised here.
    """
    questions: SimpleQueue[tuple[int, Any]] = SimpleQueue()
    answers: list[SimpleQueue[Any]] = [SimpleQueue() for _ in jobs]

    def work(slot: int) -> None:
        def ask(*question: Any) -> Any:
            questions.put((slot, question))
            if (answer := answers[slot].get()) is _Dismissed:
                raise _Dismissed
            return answer

        try:
            jobs[slot](ask)
            questions.put((slot, None))
        except BaseException as error:
            questions.put((slot, error))

    threads = [
        threading.Thread(target=work, args=[slot], name="will worker", daemon=True)
        for slot in range(len(jobs))
    ]
    working = sum(world.from_all(len(jobs)))
    for thread in threads:
        thread.start()
    try:
        if world.leads:
            _lead(world, target, questions, answers, working)
        else:
            _follow(world, questions, answers)
    except Exception:
        stop.wanted = stop.by_signal = True
        for thread, queue in zip(threads, answers, strict=True):
            queue.put(_Dismissed)
            thread.join()
        raise


def _lead(
    world: World,
    target: object,
    questions: SimpleQueue[tuple[int, Any]],
    answers: Sequence[SimpleQueue[Any]],
    working: int,
) -> None:
    while working:
        if message := world.receive():
            rank, (slot, question) = message
        elif own := _next_question(world, questions):
            rank, (slot, question) = 0, own
        else:
            continue
        if question is None:
            working -= 1
            continue
        answer = getattr(target, question[0])(*question[1:])
        if rank:
            world.send(rank, (slot, answer))
        else:
            answers[slot].put(answer)
    for rank in range(1, world.size):
        world.send(rank, None)


def _follow(
    world: World, questions: SimpleQueue[tuple[int, Any]], answers: Sequence[SimpleQueue[Any]]
) -> None:
    while True:
        if message := world.receive():
            if message[1] is None:
                return
            slot, answer = message[1]
            answers[slot].put(answer)
        elif own := _next_question(world, questions):
            world.send(0, own)


def _next_question(world: World, questions: SimpleQueue[tuple[int, Any]]) -> tuple[int, Any] | None:
    """The question of a job that has ended is None."""
    with suppress(Empty):
        slot, question = questions.get(
            timeout=_PAUSE_WITH_RANKS if world.size > 1 else _PAUSE_ALONE
        )
        if isinstance(question, BaseException):
            raise question
        return slot, question
    return None
