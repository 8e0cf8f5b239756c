"""Passes signals on to a child, so that it gets each once, as it would with no parent in between."""

import math
import os
import signal
import time
from contextlib import closing, suppress

PASSED_ON = {
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM,
    signal.SIGCONT, signal.SIGWINCH, signal.SIGXCPU, signal.SIGABRT, signal.SIGPWR, signal.SIGURG, signal.SIGIO,
    signal.SIGPROF, signal.SIGVTALRM, signal.SIGTSTP, *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}  # fmt: skip
AWAITED = {*PASSED_ON, signal.SIGCHLD}
# Jobs save a checkpoint on these, and many give up on a second one.
WITNESSED = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
SAME_SIGNAL_SECONDS, POLL_SECONDS = 0.2, 0.005


def relay_until_it_ends(child: int) -> int:
    """Returns the child's exit code. `AWAITED` must be blocked in every thread."""
    with closing(_Witness()) as witness:
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            received = signal.sigwaitinfo(AWAITED)
            number = received.si_signo
            if number == signal.SIGCHLD:
                witness.look()
                continue
            has_it_already = witness.has_had(number) and os.getpgid(child) == os.getpgrp()
            if _is_meant_for(child, received) and not has_it_already:
                os.kill(child, number)
            if number == signal.SIGTSTP and signal.SIGCONT not in signal.sigpending():
                _suspend()
    return os.waitstatus_to_exitcode(ended[1])


def _is_meant_for(child: int, received: signal.struct_siginfo) -> bool:
    """What the terminal sends, the kernel gives to the child too. Only a hang-up goes to the session's leader alone."""
    is_from_a_process = received.si_code <= 0
    is_hang_up_of_leader = received.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid()
    return (is_from_a_process and received.si_pid != child) or is_hang_up_of_leader


def _suspend() -> None:
    """So that the shell sees its job stop. Returns when it is continued."""
    signal.raise_signal(signal.SIGTSTP)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])


class _Witness:
    """An idle process beside the child. A signal that ends it went to the whole job, as one from Slurm or systemd does.

    It is `cat` and no fork of ours, so that `pkill gputop` passes it by. It reads from us, and so ends when we do.
    """

    def __init__(self) -> None:
        self._pipe = os.pipe()
        self._pid = self._start()
        self._ended_by, self._ended_at = 0, -math.inf

    def look(self) -> None:
        """If it has ended, notes by which signal, and starts the next."""
        if self._pid and (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            self._ended_by, self._ended_at = -os.waitstatus_to_exitcode(ended[1]), time.monotonic()
            self._pid = self._start() if self._ended_by in WITNESSED else None

    def has_had(self, number: int) -> bool:
        """Whether this signal, which we have just had, reaches it too. The sender may take a moment to come to it."""
        now = time.monotonic()
        while self._ended_by != number or self._ended_at < now - SAME_SIGNAL_SECONDS:
            if number not in WITNESSED or not self._pid or time.monotonic() > now + SAME_SIGNAL_SECONDS:
                return False
            time.sleep(POLL_SECONDS)
            self.look()
        self._ended_by = 0
        return True

    def close(self) -> None:
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)

    def _start(self) -> int | None:
        streams = [(os.POSIX_SPAWN_DUP2, self._pipe[0], 0), (os.POSIX_SPAWN_CLOSE, 2)]
        with suppress(OSError):  # without a witness, every signal is passed on
            return os.posix_spawnp(
                "cat", ["cat"], {}, file_actions=streams, setsigmask=PASSED_ON - WITNESSED, setsigdef=WITNESSED
            )
        return None
