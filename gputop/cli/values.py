"""Reads the values of options. Each function raises the error that argparse passes on word for word."""

import re
import time
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from gputop.base.errors import UsageError
from gputop.base.units import SHORTEST_INTERVAL, checked_window, parse_seconds, parse_size

T = TypeVar("T")


def _checked(parse: Callable[[str], T], text: str, advice: str = "") -> T:
    try:
        return parse(text)
    except UsageError as error:
        raise ArgumentTypeError(f"{error}{advice}") from None


def size(text: str) -> int:
    return _checked(parse_size, text)


def wait(text: str) -> float:
    return _checked(parse_seconds, text, "; if it is the command, put -- before it")


def seconds(text: str) -> float:
    if (value := _checked(parse_seconds, text)) < SHORTEST_INTERVAL:
        raise ArgumentTypeError(f"{text!r} is too short: the least is {SHORTEST_INTERVAL} s")
    return value


def window(text: str) -> float:
    return _checked(lambda text: checked_window(parse_seconds(text)), text)


def moment(text: str) -> float:
    from gputop.base.moments import parse_moment

    return _checked(lambda text: parse_moment(text, time.time()), text)


def positive(text: str) -> int:
    if not text.isdecimal() or len(text) > 18 or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def slurm_id(text: str) -> str:
    if waiting := re.match(r"([0-9]{1,10})_\[", text):
        raise ArgumentTypeError(f"tasks in brackets have not started: name their array, {waiting[1]}, or one task")
    if text.lower() != "all" and not re.fullmatch(r"[1-9][0-9]{0,9}([_+][0-9]{1,10})?", text):
        raise ArgumentTypeError(f"{text[:40]!r} is not all, nor the id of a Slurm job, such as 12345 or 12345_7")
    return text.lower()


def filled(text: str) -> str:
    """Refuses an empty value, since an unset variable in a script must not fall back to this machine."""
    if not text:
        raise ArgumentTypeError("it is empty")
    return text


def address(text: str) -> tuple[str, int]:
    """An address and a port. A port alone stays on this machine, and `:PORT` is on every address."""
    name, colon, port = text.rpartition(":")
    if not port.isdecimal() or len(port) > 5 or int(port) > 65535:
        raise ArgumentTypeError(f"{text!r} is not an address and a port, such as 0.0.0.0:9847")
    return name.strip("[]") or ("0.0.0.0" if colon else "127.0.0.1"), int(port)


def list_of(kind: Callable[[str], T]) -> Callable[[str], list[T]]:
    def convert(text: str) -> list[T]:
        if not (items := [item.strip() for item in text.split(",") if item.strip()]):
            raise ArgumentTypeError("the list is empty")
        return [kind(item) for item in items]

    return convert


class JobName(Struct, frozen=True):
    """A job as it is typed: by its pid, which may be on another host, or else by its name or title."""

    pid: int | None = None
    host: str | None = None
    name: str | None = None


def job_name(text: str) -> JobName:
    """A model's name can have a colon too, as `llama3:8b` does, but no bare number after it."""
    host, _, pid = filled(text).rpartition(":")
    return JobName(positive(pid), host or None) if pid.lstrip("+-").isdecimal() else JobName(name=text)
