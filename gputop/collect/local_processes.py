"""Reads a process's details and sends signals in the background, so that the screen never waits for either."""

import os
import threading
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from gputop.collect.ownership import may_look_into
from gputop.collect.proc.processes import details_of
from gputop.collect.task import Task
from gputop.model import Process, ProcessDetails, ProcessKey, SignalOrder
from gputop.model.process import OutputDetails

FRESH_SECONDS = 0.9
MOST_KEPT = 32


class LocalProcesses:
    """What the dashboard can do with this machine's processes. `on_answer` is called when new details have come."""

    def __init__(self, on_answer: Callable[[], object], *, reads_logs: bool = True) -> None:
        self._on_answer = on_answer
        self._reads_logs = reads_logs
        self._output: _LiveOutput | None = None
        self._questions: dict[ProcessKey, Task[None]] = {}
        self._answers: dict[ProcessKey, ProcessDetails | None] = {}

    def details(self, process: Process) -> ProcessDetails | None:
        """Returns the details that are known so far, and starts to read them again if they are old."""
        question = self._questions.get(process.key)
        if question is None or question.is_stale(FRESH_SECONDS):
            if len(self._questions) > MOST_KEPT:
                self._questions = {key: task for key, task in self._questions.items() if not task.finished}
                self._answers.clear()
            self._questions[process.key] = Task(partial(self._answer, process))
        output = self._output_of(process)
        answer = self._answers.get(process.key)
        return answer and replace(answer, output=output)

    def may_signal(self, process: Process) -> bool:
        """Asks the kernel, which checks signal 0 as it does any other and sends nothing."""
        try:
            os.kill(process.pid, 0)
        except OSError as refusal:
            return not isinstance(refusal, PermissionError)
        return True

    def send_signal(self, order: SignalOrder, report: Callable[[str | OSError], object]) -> None:
        """Sends it on a thread. `report` then gets the system's refusal, or else a caveat that may be empty."""
        from gputop.collect.signals import send_signal

        def send() -> None:
            try:
                report(send_signal(order) or "")
            except OSError as refusal:
                report(refusal)

        threading.Thread(target=send, daemon=False).start()  # quitting does not take back a confirmed signal

    def _output_of(self, process: Process) -> OutputDetails | None:
        if not self._reads_logs or not may_look_into(process, is_named=True):
            return None
        if self._output is None or self._output.key != process.key:
            self._output = _LiveOutput(process.key, self._on_answer)
        return self._output.latest(process)

    def _answer(self, process: Process) -> None:
        is_first = process.key not in self._answers
        self._answers[process.key] = details_of(process)
        if is_first:
            self._on_answer()


class _LiveOutput:
    """The output of the process that is shown. It has a thread of its own, since a log's file system may hang."""

    def __init__(self, key: ProcessKey, on_answer: Callable[[], object]) -> None:
        from gputop.collect.logs.details import OutputReader

        self.key = key
        self._on_answer = on_answer
        self._reader = OutputReader()
        self._task: Task[None] | None = None
        self._latest: OutputDetails | None = None

    def latest(self, process: Process) -> OutputDetails | None:
        if self._task is None or self._task.is_stale(FRESH_SECONDS):
            self._task = Task(partial(self._read, process))
        return self._latest

    def _read(self, process: Process) -> None:
        before, self._latest = self._latest, self._reader.read(process) or self._latest
        if self._latest and (before is None or before.last_lines != self._latest.last_lines):
            self._on_answer()
