"""A real sshd on 127.0.0.1, whose logins land on a simulated machine."""

import os
import shlex
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from tests.support.programs import required

SETTINGS = """\
HostKey "{directory}/host_key"
AuthorizedKeysFile "{authorized_key}"
StrictModes no
UsePAM no
PermitUserRC no
PasswordAuthentication no
KbdInteractiveAuthentication no
SetEnv "HOME={directory}"
ForceCommand exec env -i {environment} /bin/bash --norc -c "$SSH_ORIGINAL_COMMAND"
"""


def make_key(path):
    """Returns the path of its public half."""
    subprocess.run([required("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub")


class Sshd:
    """Started for each connection, as inetd does it, so that a test can count connections and cut them."""

    def __init__(self, directory, authorized_key, environment):
        self.is_up = True
        self.connections = []
        self.public_key = make_key(directory / "host_key").read_text()
        settings = directory / "sshd_config"
        assignments = shlex.join(f"{name}={value}" for name, value in environment.items())
        settings.write_text(
            SETTINGS.format(directory=directory, authorized_key=authorized_key, environment=assignments)
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # root's sshd insists on it, and only its service makes it
        self._command = [required("sshd"), "-i", "-f", settings, "-E", directory / "sshd.log"]
        self._processes = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def go_down(self):
        self.is_up = False
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def come_back(self):
        self.is_up = True

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self.go_down()
        for each in self._listener, *self.connections:
            each.close()
        for process in self._processes:
            process.kill()
            process.wait()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.connections.append(connection)
                if self.is_up:
                    self._processes.append(subprocess.Popen(self._command, stdin=connection, stdout=connection))
                else:
                    connection.close()
