"""The command line."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from gputop import __version__
from gputop.errors import UsageError
from gputop.units import SHORTEST_INTERVAL, parse_seconds

T = TypeVar("T")


DEFAULTS = {
    **dict.fromkeys(("once", "json", "demo"), False),
    **dict.fromkeys(("count", "interval", "ascii", "read_only", "group")),
    **dict.fromkeys(("id", "user", "pid"), ()),
    "timeout": 5,
}


class Parser(argparse.ArgumentParser):
    """It sets no defaults, so that a command does not undo the options that stand before it."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser(
        prog="gputop",
        usage="%(prog)s [options] [COMMAND ...]",
        description="Shows NVIDIA GPUs and their processes, and says why. With no option, the dashboard.",
    )
    parser.add_argument("--version", action="version", version=f"gputop {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", prog="gputop")
    for name, (summary, add_options) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in arguments:  # else its options would only cost time
            add_options(command)
    _add_show(parser)
    options = argparse.Namespace(**DEFAULTS | vars(parser.parse_args(arguments)))
    if options.count and (options.once or not options.json):
        parser.error("--count goes with --json, and not with --once")
    return options


def _add_show(parser: Parser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("-1", "--once", action="store_true", help="print one snapshot and exit")
    add("--json", action="store_true", help="print JSON: one document a line, each interval")
    add("--count", type=_positive, metavar="N", help="with --json, stop after N snapshots")
    add("-d", "--interval", type=_seconds, metavar="SECONDS", help="time between snapshots (1)")
    add("--group", choices=("none", "gpu", "job", "user"), help="how the dashboard groups processes at first")
    add("--ascii", action=argparse.BooleanOptionalAction, help="draw with ASCII only")
    add("--read-only", action=argparse.BooleanOptionalAction, help="never send a signal from the dashboard")
    _add_source(parser)
    _add_filters(parser)


def _add_doctor(parser: Parser) -> None:
    add = parser.add_argument
    add("process", nargs="?", type=_positive, default=None, metavar="PID", help="is it on a GPU, and if not, why not?")
    add("--json", action="store_true", help="print the snapshot")
    add("--ascii", action="store_true", help="write ASCII only")
    _add_source(parser)
    _add_filters(parser)


COMMANDS = {"doctor": ("every finding in full; status 3 if there is a warning or worse", _add_doctor)}


def _add_source(parser: Parser) -> None:
    add = parser.add_argument_group("source (this machine, unless told otherwise)").add_argument
    add("--demo", action="store_true", help="a simulated machine, which needs no driver")
    add("--timeout", type=_seconds, metavar="SECONDS", help="how long a GPU may stay silent (5)")


def _add_filters(parser: Parser) -> None:
    group = parser.add_argument_group("filters (each takes a list with commas)")
    for short, long, kind, metavar, text in (
        ("-i", "--id", str, "GPU", "only these GPUs, by index or UUID"),
        ("-u", "--user", str, "USER", "only the processes of these users, by name or uid"),
        ("-p", "--pid", _positive, "PID", "only these processes"),
    ):
        group.add_argument(short, long, type=_list_of(kind), action="extend", metavar=metavar, help=text)


def _seconds(text: str) -> float:
    try:
        seconds = parse_seconds(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(error) from None
    if seconds < SHORTEST_INTERVAL:
        raise argparse.ArgumentTypeError(f"{text!r} is too short: the least is {SHORTEST_INTERVAL} s")
    return seconds


def _positive(text: str) -> int:
    if not text.isdecimal() or len(text) > 18 or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _list_of(kind: Callable[[str], T]) -> Callable[[str], list[T]]:
    def convert(text: str) -> list[T]:
        if not (items := text.replace(",", " ").split()):
            raise argparse.ArgumentTypeError("the list is empty")
        return [kind(item) for item in items]

    return convert
