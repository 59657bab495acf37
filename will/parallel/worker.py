"""A thread that runs one replica for the leading thread."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from will.backends.base import Backend


class _Dismissed(BaseException):
    """Unwinds a job that is waiting for an answer."""


class Worker:
    """Takes strict turns with the leading thread, so a failure in either cannot deadlock."""

    def __init__(self, backend: Backend) -> None:
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._outbox: SimpleQueue[Any] = SimpleQueue()
        self._thread = threading.Thread(
            target=self._serve, args=[backend], name="will replica", daemon=True
        )
        self._thread.start()

    def start(self, job: Callable[[], Any]) -> None:
        self._inbox.put(job)

    def listen(self) -> Any:
        """The job's next question, or its result. Its failure is raised here."""
        message = self._outbox.get()
        if isinstance(message, BaseException):
            raise message
        return message

    def ask(self, question: Any) -> Any:
        """Called by the job: hands something to the leading thread, and waits for its answer."""
        self._outbox.put(question)
        return self._receive()

    def answer(self, value: Any) -> None:
        self._inbox.put(value)

    def dismiss(self) -> None:
        self._inbox.put(_Dismissed)
        self._thread.join()

    def _receive(self) -> Any:
        if (message := self._inbox.get()) is _Dismissed:
            raise _Dismissed
        return message

    def _serve(self, backend: Backend) -> None:
        try:
            with backend.running():
                while True:
                    self._outbox.put(self._receive()())
        except BaseException as error:
            self._outbox.put(error)
