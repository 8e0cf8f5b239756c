"""Finds where the processes of one job write, and reads their progress from there."""

import os
import re
import stat
import time
from collections.abc import Container, Hashable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from gputop.collect.logs.log_file import Identity, LogFile, identity_of
from gputop.collect.logs.pane import Pane, pane_of
from gputop.collect.logs.pipes import Pipes
from gputop.collect.proc import procfs
from gputop.logs.progress import ProgressReader
from gputop.model import Process
from gputop.model.progress import Progress
from gputop.model.serving import ServerLog

if TYPE_CHECKING:
    from gputop.logs.serving import ServingReader

STREAMS = (2, 1)  # standard error names the log
LONGEST_PIPELINE = 3
CLOCK_SLACK_SECONDS = 2
SRUN_FILE_OPTION = re.compile("-[oe]|--output|--error")
RARE_MARKS = (b"poch", b"oss")  # lines with an epoch or a loss may be few among many

Place = LogFile | Pane
Places = tuple[Place, ...]


class Reading(Struct, frozen=True):
    """What a process's output says. `places` identify the files and panes that it comes from."""

    log: str | None
    progress: Progress | None
    server_log: ServerLog | None
    places: tuple[Hashable, ...]


class Readers:
    """What reads the lines of some places. A script that has a model server inside may print progress too."""

    def __init__(self, process: Process) -> None:
        self.progress = ProgressReader()
        self.rare_marks: tuple[bytes, ...] = RARE_MARKS
        self._serving: ServingReader | None = None
        self._has_progress = not process.only_serves
        if process.is_server or process.program.serves:
            from gputop.logs import serving

            self._serving, self.rare_marks = serving.ServingReader(), (*RARE_MARKS, *serving.RARE_MARKS)

    def feed(self, lines: Sequence[str], at: float) -> None:
        if self._has_progress:
            self.progress.feed(lines, at)
        if self._serving:
            self._serving.feed(lines, at)

    def reading(self, places: Places, now: float) -> Reading:
        server_log = self._serving.read(now) if self._serving else None
        identities = tuple(place.identity for place in places)
        return Reading(_path(places), self.progress.progress(now), server_log, identities)


class JobOutput:
    """The output of one job. What several of its processes share is read once. Any method may hang."""

    def __init__(self, *, samples_whole_run: bool = False) -> None:
        """With `samples_whole_run`, the first reading also takes a few lines from all over each file."""
        self.places: dict[int, Places] = {}
        """Where each process writes, by its pid. That stays known after its end."""
        self.is_relayed = False
        """Whether some of it passes through another program, and so comes a moment late."""
        self._samples_whole_run = samples_whole_run
        self._by_stream: dict[Identity, Place] = {}
        self._sruns: dict[int, int | None] = {}
        self._readers: dict[Places, Readers] = {}
        self._writers: Sequence[Process] = ()
        self._launcher_pid: int | None = None

    def find(self, processes: Sequence[Process], launcher_pid: int | None, pipes: Pipes) -> None:
        """Looks where these living processes write now, which changes when a log is rotated."""
        self._writers, self._launcher_pid = processes, launcher_pid
        for pid in dict.fromkeys(filter(None, [*(process.pid for process in processes), launcher_pid])):
            found = [self._place(pid, stream, pipes) for stream in STREAMS]
            places = tuple(dict.fromkeys(filter(None, found)))
            if places != self.places.get(pid, places) and _is_ending(pid):
                continue
            self.places[pid] = places
        self._close_unused()

    def read(self, limit: int) -> dict[int, Reading]:
        """Reads the last `limit` bytes of what is new, and returns the reading of each process that has one."""
        wanted = {each.pid: places for each in self._writers if (places := self.places_of(each.pid))}
        known = {place for places in self._readers for place in places}
        self._readers = {places: self._readers.get(places) or Readers(self._writers[0]) for places in wanted.values()}
        now = time.time()
        # Standard error comes last, since a bar there is newer than the buffered lines of standard output.
        for place in dict.fromkeys(place for places in self._readers for place in reversed(places)):
            with suppress(OSError):
                self._feed(place, limit, now, is_first=place not in known)
        readings = {places: readers.reading(places, now) for places, readers in self._readers.items()}
        return {pid: readings[places] for pid, places in wanted.items()}

    def places_of(self, pid: int) -> Places:
        """A rank that writes nowhere else is taken to write through its launcher."""
        return self.places.get(pid) or self.places.get(self._launcher_pid or 0, ())

    def losses(self) -> tuple[float, ...]:
        return next((readers.progress.losses for readers in self._readers.values()), ())

    def forget_all_but(self, pids: Container[int]) -> None:
        self.places = {pid: places for pid, places in self.places.items() if pid in pids}

    def close(self) -> None:
        for place in self._by_stream.values():
            place.close()

    def _feed(self, place: Place, limit: int, now: float, *, is_first: bool) -> None:
        batches = list(place.earlier_lines(limit)) if is_first and self._samples_whole_run else []
        readers = [each for places, each in self._readers.items() if place in places]
        batches.append(place.new_lines(limit, readers[0].rare_marks))
        at = min(place.written_at, now) if is_first else now  # a file server's clock may differ from ours
        for reader in readers:
            for lines in filter(None, batches):
                reader.feed(lines, at)

    def _place(self, pid: int, descriptor: int, pipes: Pipes, depth: int = 0) -> Place | None:
        link = f"/proc/{pid}/fd/{descriptor}"
        with suppress(OSError):
            status = os.stat(link)
            identity = identity_of(status)
            if identity not in self._by_stream and (place := self._new_place(pid, link, status, pipes, depth)):
                self._by_stream[identity] = place
                self.is_relayed |= not stat.S_ISREG(status.st_mode)
            return self._by_stream.get(identity)
        return None

    def _new_place(self, pid: int, link: str, status: os.stat_result, pipes: Pipes, depth: int) -> Place | None:
        lead = self._writers[0]
        if (uid := lead.uid) is None:
            return None
        if stat.S_ISFIFO(status.st_mode) and depth < LONGEST_PIPELINE:
            outlets = (self._place(*outlet, pipes, depth + 1) for outlet in pipes.outlets(status.st_ino, uid))
            place = next(filter(None, outlets), None)
            return place or (self._behind_slurm(pid, status, pipes, depth) if lead.slurm_job_id else None)
        if stat.S_ISREG(status.st_mode) and procfs.real_uid(pid) == uid:
            return LogFile(link, status, uid, self._first_byte(status))
        # Root does not talk to a user's tmux.
        if uid == os.getuid() and (terminal := os.readlink(link)).startswith("/dev/pts/"):
            return pane_of(pid, terminal, lead.name or "")
        return None

    def _behind_slurm(self, pid: int, pipe: os.stat_result, pipes: Pipes, depth: int) -> Place | None:
        """A task's pipe leads to where its srun writes. On another node, that is taken to be its job's file."""
        from gputop.collect.logs import slurm_job
        from gputop.collect.proc import srun

        lead, task = self._writers[0], srun.task_of(pid)
        if not task or not (stream := srun.stream_of(task, pipe)):
            return None
        if task not in self._sruns:
            self._sruns[task] = srun.srun_of(task)
        if starter := self._sruns[task]:
            has_own_files = any(map(SRUN_FILE_OPTION.match, _own_options(starter, task)))
            return None if has_own_files else self._place(starter, stream, pipes, depth + 1)
        if not (path := slurm_job.output_path(lead, stream)) or (file := os.stat(path)).st_uid != lead.uid:
            return None
        if (identity := identity_of(file)) not in self._by_stream:
            self._by_stream[identity] = LogFile(path, file, file.st_uid, self._first_byte(file))
        return self._by_stream[identity]

    def _first_byte(self, file: os.stat_result) -> int:
        """Where the job's part of a file starts at the earliest. It is no longer than all that the job has written."""
        pids = {pid for each in self._writers for pid in (each.pid, *(each.worker_pids or ()))}
        written = [_bytes_written(pid) for pid in pids | {self._launcher_pid} if pid]
        started = min((each.start_timestamp or 0 for each in self._writers), default=0)
        if file.st_mtime < started - CLOCK_SLACK_SECONDS:
            return file.st_size
        return 0 if None in written else max(file.st_size - sum(filter(None, written)), 0)

    def _close_unused(self) -> None:
        used = {place for places in self.places.values() for place in places}
        for identity, place in list(self._by_stream.items()):
            if place not in used:
                self._by_stream.pop(identity).close()


def _path(places: Places) -> str | None:
    return next((place.path for place in places if place.path), None)


def _own_options(srun: int, task: int) -> list[str]:
    """The words of srun's command line that are not those of its task."""
    of_task = set(procfs.arguments(task))
    return [word for word in procfs.arguments(srun) if word not in of_task]


def _is_ending(pid: int) -> bool:
    """Whether it has begun to exit, which takes its memory away before its descriptors."""
    found = procfs.stat(pid)
    return not (found and found.mapped_bytes)


def _bytes_written(pid: int) -> int | None:
    """All that it has written, to any file or pipe. Some kernels lack the count."""
    return procfs.number(procfs.read(pid, "io"), b"wchar")
