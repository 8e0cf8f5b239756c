"""The ways to deliver an event. Each raises `Undelivered`, whose message never holds the URL."""

import os
import re
import signal
import subprocess
from contextlib import suppress

from gputop.base.text import printable
from gputop.formats.to_json import json_text
from gputop.monitor.events import Event

POST_SECONDS, COMMAND_SECONDS = 5, 60
# Slack obeys <!channel> and <URL|words>, and Mattermost and Discord obey @channel. Look-alikes are only text.
HARMLESS = str.maketrans("<>[]", "‹›⟦⟧")
MENTION = re.compile(r"(?<![A-Za-z0-9])@")
STANDARD_ERROR = 2  # for what a command prints, which would break a stream of JSON
TRY_AGAIN = (408, 425, 429)


class Undelivered(Exception):
    def __init__(self, cause: str, *, may_pass: bool) -> None:
        super().__init__(cause)
        self.may_pass = may_pass


class Webhook:
    name = "notification"

    def __init__(self, url: str, *, as_text: bool) -> None:
        self._url, self._as_text = url, as_text

    def __repr__(self) -> str:
        return "<Webhook>"

    def deliver(self, event: Event) -> None:
        from http.client import HTTPException
        from urllib.error import HTTPError

        try:
            self._post(event)
        except HTTPError as error:
            raise Undelivered(f"HTTP {error.code}", may_pass=error.code >= 500 or error.code in TRY_AGAIN) from None
        except TimeoutError:  # urllib wraps one that comes before the request is sent
            raise Undelivered(f"no answer within {POST_SECONDS} s, so it may have arrived", may_pass=False) from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            # An error's own words may quote the URL, but those of the system do not.
            words = (
                os.strerror(cause.errno) if isinstance(cause, ConnectionError) and cause.errno else type(cause).__name__
            )
            raise Undelivered(words, may_pass=True) from None

    def _post(self, event: Event) -> None:
        """With no handler for redirections, which would turn it into a GET and call that a success."""
        from base64 import b64encode
        from urllib import request
        from urllib.parse import unquote, urlsplit

        text = harmless(f"{event.host}: {event.text}")
        document = event.document | {
            "host": harmless(event.host),
            "name": event.name and harmless(event.name),
            "text": text,
        }
        body = text if self._as_text else json_text(document)
        headers = {
            "Content-Type": "text/plain; charset=utf-8" if self._as_text else "application/json",
            "User-Agent": "gputop",
        }
        url = urlsplit(self._url)
        credentials, _, server = url.netloc.rpartition("@")
        if credentials:
            headers["Authorization"] = f"Basic {b64encode(unquote(credentials).encode()).decode()}"
        opener = request.OpenerDirector()
        handlers = (
            request.ProxyHandler,
            request.HTTPHandler,
            request.HTTPSHandler,
            request.HTTPErrorProcessor,
            request.HTTPDefaultErrorHandler,
        )
        for handler in handlers:
            opener.add_handler(handler())
        post = request.Request(url._replace(netloc=server).geturl(), body.encode(errors="replace"), headers)
        opener.open(post, timeout=POST_SECONDS).close()


def harmless(text: str) -> str:
    return MENTION.sub("＠", printable(text).translate(HARMLESS))


class Command:
    """The user's own command line. The event reaches it on standard input, and in no other way."""

    name = "command"

    def __init__(self, line: str) -> None:
        self._line = line

    def deliver(self, event: Event) -> None:
        """It is never run twice, since it may have done its work before it failed."""
        try:
            command = subprocess.Popen(
                ["/bin/sh", "-c", self._line], stdin=subprocess.PIPE, stdout=STANDARD_ERROR, start_new_session=True
            )
        except OSError as error:
            raise Undelivered(str(error.strerror), may_pass=True) from None
        try:
            command.communicate(f"{json_text(event.document)}\n".encode(), COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(command.pid, signal.SIGKILL)
            command.wait()
            raise Undelivered(f"it took over {COMMAND_SECONDS} s", may_pass=False) from None
        if command.returncode:
            raise Undelivered(f"status {command.returncode}", may_pass=False)


def desktop_notification(words: str) -> str:
    """The bell, and the escape sequence with which a terminal shows a message on the desktop, even over SSH."""
    text, term = printable(words)[:300], os.environ.get("TERM", "")
    uses_777 = "VTE_VERSION" in os.environ or term.startswith(("rxvt", "foot"))
    sequence = f"\x1b]777;notify;gputop;{text.replace(';', ',')}\a" if uses_777 else f"\x1b]9;gputop: {text}\a"
    return f"\a\x1bPtmux;\x1b{sequence}\x1b\\" if "TMUX" in os.environ else f"\a{sequence}"
