"""Hosts that a machine reaches by name, through the real ssh."""

import shutil
from contextlib import ExitStack, suppress

import psutil

from tests.support.machine import GPUTOP, Machine
from tests.support.programs import required
from tests.support.sshd import Sshd, make_key
from tests.support.web import dead_address

REAL_PROGRAMS = {
    "gputop": GPUTOP,
    "nvidia-smi": GPUTOP.with_name("gputop-smi"),
    **{name: shutil.which(name) for name in ("sh", "cat", "sleep")},
}
CLIENT_SETTINGS = """\
HostName 127.0.0.1
IdentityFile "{directory}/key"
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile "{directory}/known_hosts"
GlobalKnownHostsFile /dev/null
"""


class Host(Machine):
    """Its PATH has only what is installed on it, so that a real nvidia-smi is never found."""

    def __init__(self, directory, authorized_key):
        directory.mkdir()
        super().__init__(directory)
        self.bashrc = self.home / ".bashrc"
        self.bashrc.touch()
        self.install("sh", "cat", "sleep")
        login = {"PATH": self.programs, "BASH_ENV": self.bashrc}
        self.sshd = Sshd(directory, authorized_key, self.environment | self.driver.environment | login)
        self._cleanup.callback(end_processes_of, self)
        self._cleanup.callback(self.sshd.close)

    def install(self, *names, folder=None):
        folder = folder or self.programs
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            (folder / name).symlink_to(REAL_PROGRAMS[name])


class Fleet:
    """The client's `ssh` reads only the files made here, and never the user's own."""

    def __init__(self, client):
        self._directory = client.directory / "fleet"
        self._directory.mkdir()
        self._public_key = make_key(self._directory / "key")
        self._settings = self._directory / "config"
        self._settings.write_text(CLIENT_SETTINGS.format(directory=self._directory))
        self._cleanup = ExitStack()
        self._cleanup.callback(end_processes_of, client)
        client.add_program("ssh", f'exec {required("ssh")} -F "{self._settings}" "$@"')

    def close(self):
        self._cleanup.close()

    def add_host(self, name, *, programs=("gputop",), gpus=1, known=True):
        host = Host(self._directory / name, self._public_key)
        self._cleanup.callback(host.close)
        host.install(*programs)
        for _ in range(gpus):
            host.add_gpu()
        host.publish()
        self._add_alias(name, host.sshd.port)
        if known:
            with (self._directory / "known_hosts").open("a") as known_hosts:
                known_hosts.write(f"[127.0.0.1]:{host.sshd.port} {host.sshd.public_key}")
        return host

    def add_dead_host(self, name, *, silent=False):
        address = self._cleanup.enter_context(dead_address(silent=silent))
        self._add_alias(name, address.rpartition(":")[2])

    def _add_alias(self, name, port):
        with self._settings.open("a") as settings:
            settings.write(f"Host {name}\n  Port {port}\n")


def processes_of(machine):
    """The living processes that were started on a simulated machine, known by its HOME."""
    everyone = psutil.process_iter(["environ"])
    return [process for process in everyone if (process.info["environ"] or {}).get("HOME") == str(machine.home)]


def end_processes_of(machine):
    for process in processes_of(machine):
        with suppress(psutil.NoSuchProcess):
            process.kill()
