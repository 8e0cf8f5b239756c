"""Gives each MPS client its limits: the tighter of its own settings and what its daemon answers."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gputop.collect.mps import Settings, ask_daemon
from gputop.collect.task import Task
from gputop.model import Gpu, MpsLimits, Process, ProcessKey
from gputop.model.mps import (
    LIMIT_SLACK,
    daemons_ordinal,
    own_memory_limit,
    own_thread_limit,
    parse_memory_limit,
    parse_thread_limit,
)

PATIENCE_SECONDS = 0.5  # how long a snapshot waits for a new answer, which usually takes 30 ms
DEADLINE_SECONDS = 5  # a later answer is given up
PAUSE_SECONDS = 3  # clients that start within this time share a question, since each goes into the daemon's log
RETRY_SECONDS = 30  # after no answer


class _Question(Struct, frozen=True):
    """A command that was sent to a daemon, and the clients for which its answer counts."""

    task: Task[str | None]
    clients: frozenset[ProcessKey]
    waits_until: float

    @property
    def answer(self) -> str | None:
        return None if self.task.finished is None else self.task.result()

    @property
    def may_be_repeated(self) -> bool:
        return self.task.is_stale(RETRY_SECONDS if self.answer is None else PAUSE_SECONDS)


class _Daemon(Struct, frozen=True):
    """How to reach a server's daemon, and the commands that ask it for the limits on one GPU, as far as known."""

    settings: Settings = None
    thread_command: str = ""
    memory_command: str = ""


class _Client(NamedTuple):
    gpu: Gpu
    process: Process
    daemon: _Daemon


class MpsLimitReader:
    """Asks the daemon only when a client is new, and keeps the answer: a later change does not reach that client."""

    def __init__(self) -> None:
        self._questions: dict[str, _Question] = {}
        self._answers: dict[tuple[str, ProcessKey], str] = {}

    def add(self, gpus: tuple[Gpu, ...], deadline: float) -> tuple[Gpu, ...]:
        """Returns the GPUs with the limits of their clients."""
        clients = list(_clients(gpus))
        self._ask(clients, deadline)
        limits = {(client.gpu.index, client.process.pid): self._limits(client, gpus) for client in clients}

        def with_limits(gpu: Gpu) -> Gpu:
            processes = (replace(each, mps_limits=limits.get((gpu.index, each.pid))) for each in gpu.processes or ())
            return replace(gpu, processes=tuple(processes))

        with_clients = {index for index, _ in limits}
        return tuple(with_limits(gpu) if gpu.index in with_clients else gpu for gpu in gpus)

    def _ask(self, clients: Sequence[_Client], deadline: float) -> None:
        """Sends the commands to which a client lacks an answer, and forgets those that no client needs."""
        askers: dict[str, list[_Client]] = {}
        for client in clients:
            for command in filter(None, (client.daemon.thread_command, client.daemon.memory_command)):
                askers.setdefault(command, []).append(client)
        self._note_answers()
        needed = {(command, client.process.key) for command in askers for client in askers[command]}
        self._answers = {key: answer for key, answer in self._answers.items() if key in needed}
        self._questions = {
            command: question
            for command, question in self._questions.items()
            if command in askers or not question.may_be_repeated
        }
        for command, its_clients in askers.items():
            lacking = frozenset(c.process.key for c in its_clients if (command, c.process.key) not in self._answers)
            last = self._questions.get(command)
            if lacking and (last is None or last.may_be_repeated):
                task = Task(partial(ask_daemon, command, its_clients[0].daemon.settings, DEADLINE_SECONDS))
                has_failed = last is not None and last.answer is None
                self._questions[command] = _Question(
                    task, lacking, 0 if has_failed else task.started + PATIENCE_SECONDS
                )
        for question in self._questions.values():
            question.task.wait(min(question.waits_until, deadline))
        self._note_answers()

    def _note_answers(self) -> None:
        for command, question in self._questions.items():
            if (answer := question.answer) is not None:
                for client in question.clients:
                    self._answers.setdefault((command, client), answer)

    def _limits(self, client: _Client, gpus: Sequence[Gpu]) -> MpsLimits:
        gpu, process, daemon = client
        threads = parse_thread_limit(self._answers.get((daemon.thread_command, process.key), ""))
        memory = parse_memory_limit(self._answers.get((daemon.memory_command, process.key), ""))
        if memory and (process.gpu_memory_bytes or 0) > memory + LIMIT_SLACK:
            # The limit was set after this client had started, and before gputop did.
            memory, self._answers[daemon.memory_command, process.key] = None, ""
        own = own_memory_limit(process, gpu, gpus)
        return MpsLimits(
            thread_percent=min(filter(None, (threads, own_thread_limit(process))), default=None),
            memory_bytes=min(filter(None, (memory, own and own[1])), default=None),
        )


def _clients(gpus: Sequence[Gpu]) -> Iterator[_Client]:
    """Yields each client on each of its GPUs. Before Volta, MPS has no limits."""
    for gpu in gpus:
        processes = () if gpu.before_volta else gpu.processes or ()
        daemons = {each.pid: _daemon(each, gpu, gpus) for each in processes if each.mps_role == "server"}
        for process in (each for each in processes if each.mps_role == "client"):
            yield _Client(gpu, process, daemons.get(process.mps_server_pid or 0, _Daemon()))


def _daemon(server: Process, gpu: Gpu, gpus: Sequence[Gpu]) -> _Daemon:
    """Takes the pipe directory from the server's settings, or from a client's if those are closed."""
    clients = (each for each in gpu.processes or () if each.mps_server_pid == server.pid)
    settings = next((each.settings for each in (server, *clients) if not each.is_closed_to_us), None)
    ordinal = daemons_ordinal(server, gpu, gpus)
    device = gpu.uuid if ordinal is None else str(ordinal)  # some drivers take only an ordinal
    memory_command = f"get_device_pinned_mem_limit {server.pid} {device}" if device else ""
    return _Daemon(settings, f"get_active_thread_percentage {server.pid}", memory_command)
