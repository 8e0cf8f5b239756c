"""This machine, for a screen that must never wait for it."""

import signal
import threading
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import Generic, TypeVar

from gputop.collect import details
from gputop.collect.nvml.driver import start_driver
from gputop.collect.task import Task
from gputop.model import Gpu, Process, ProcessDetails, Traffic

T = TypeVar("T")

FRESH_SECONDS = 0.9
MOST_SUBJECTS = 32


class Inspector:
    """A question is answered with what is known so far, and `on_answer` is called when there is more."""

    def __init__(self, on_answer: Callable[[], object]) -> None:
        self._details = _Questions[ProcessDetails | None](on_answer)
        self._traffic = _Questions[Traffic](on_answer)

    def details(self, process: Process) -> ProcessDetails | None:
        return self._details.ask(process.key, partial(details.process_details, process))

    def traffic(self, gpu: Gpu) -> Traffic | None:
        if gpu.state != "ok":
            return Traffic()
        return self._traffic.ask(gpu.index, lambda: details.traffic(start_driver().result(), gpu.index))

    def send_signal(self, process: Process, number: signal.Signals, report: Callable[[str | OSError], object]) -> None:
        """`report` gets the system's refusal, or else a caveat that may be empty."""
        from gputop.collect.proc.signals import send_signal

        def send() -> None:
            try:
                report(send_signal(process, number) or "")
            except OSError as refusal:
                report(refusal)

        threading.Thread(target=send, daemon=False).start()  # quitting does not take back a confirmed signal


class _Questions(Generic[T]):
    """At most one is out about each subject."""

    def __init__(self, on_answer: Callable[[], object]) -> None:
        self._on_answer = on_answer
        self._tasks: dict[Hashable, Task[None]] = {}
        self._answers: dict[Hashable, T] = {}

    def ask(self, subject: Hashable, question: Callable[[], T]) -> T | None:
        task, now = self._tasks.get(subject), time.monotonic()
        if task is None or (task.finished and now - task.started > FRESH_SECONDS):
            if len(self._tasks) > MOST_SUBJECTS:
                self._tasks = {other: task for other, task in self._tasks.items() if not task.finished}
                self._answers.clear()
            self._tasks[subject] = Task(partial(self._answer, subject, question))
        return self._answers.get(subject)

    def _answer(self, subject: Hashable, question: Callable[[], T]) -> None:
        is_first = subject not in self._answers
        self._answers[subject] = question()
        if is_first:
            self._on_answer()
