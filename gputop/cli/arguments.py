"""The command line."""

import argparse
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from gputop import __version__
from gputop.errors import UsageError
from gputop.units import SHORTEST_INTERVAL, parse_seconds, parse_size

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
    arguments, program = _split_off_program(arguments)
    parser = Parser(
        prog="gputop",
        usage="%(prog)s [options] [COMMAND ...]",
        description="Shows NVIDIA GPUs and their processes, and says why. With no option, the dashboard.",
        epilog="nvidia-smi's -L, -q, --query-*, dmon, pmon and topo work too: see gputop-smi -h.",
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
    if options.command == "run":
        options.program = options.program + program if options.program else program[1:]
        if not options.program:
            parser.error("run needs a command, as in: gputop run -- python train.py")
        if not is_this_machine(options):
            parser.error("run works on this machine only")
    if options.command in ("pick", "run") and (options.id or options.user or options.pid):
        parser.error(f"{options.command} takes no filter; CUDA_VISIBLE_DEVICES limits its choice")
    return options


def is_for_smi(arguments: Sequence[str]) -> bool:
    """Whether this is a command line of nvidia-smi's."""
    for position, word in enumerate(arguments):
        if word in COMMANDS or word == "--":
            break
        is_subcommand = position == 0 and word in ("dmon", "pmon", "topo")
        if is_subcommand or word in ("-L", "--list-gpus", "-q") or word.startswith(("--query", "--help-query")):
            return True
    return False


def is_this_machine(options: argparse.Namespace) -> bool:
    return not options.demo


def _split_off_program(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """What follows `run ... --` is none of ours, and argparse would drop a second `--` from it."""
    if "--" not in arguments or "run" not in arguments[: (end := arguments.index("--"))]:
        return list(arguments), []
    return list(arguments[:end]), list(arguments[end:])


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


def _add_request(parser: Parser) -> None:
    add = parser.add_argument
    add("-n", dest="gpus", type=_positive, default=1, metavar="N", help="how many GPUs (1)")
    add("--free", type=_checked(parse_size), default=None, metavar="SIZE", help="share GPUs that have so much free")


def _add_pick(parser: Parser) -> None:
    _add_request(parser)
    parser.add_argument("--index", action="store_true", default=False, help="print NVML's indices, not UUIDs")
    _add_source(parser)


def _add_run(parser: Parser) -> None:
    parser.usage = "gputop run [-n N] [--free SIZE] [--wait[=TIME]] -- COMMAND ..."
    _add_request(parser)
    add = parser.add_argument
    add(
        "--wait",
        nargs="?",
        type=_checked(_wait),
        const=math.inf,
        default=0,
        metavar="TIME",
        help="queue, for so long at most",
    )
    _add_timeout(add)
    add("program", nargs=argparse.REMAINDER, default=[], metavar="COMMAND", help="what gputop becomes")


COMMANDS = {
    "doctor": ("every finding in full; status 3 if there is a warning or worse", _add_doctor),
    "run": ("claim free GPUs and run a command on them", _add_run),
    "pick": ("print free GPUs, and hold nothing; status 75 if there are too few", _add_pick),
}


def _add_source(parser: Parser) -> None:
    add = parser.add_argument_group("source (this machine, unless told otherwise)").add_argument
    add("--demo", action="store_true", help="a simulated machine, which needs no driver")
    _add_timeout(add)


def _add_timeout(add: Callable[..., object]) -> None:
    add("--timeout", type=_seconds, metavar="SECONDS", help="how long a GPU may stay silent (5)")


def _add_filters(parser: Parser) -> None:
    group = parser.add_argument_group("filters (each takes a list with commas)")
    for short, long, kind, metavar, text in (
        ("-i", "--id", str, "GPU", "only these GPUs, by index or UUID"),
        ("-u", "--user", str, "USER", "only the processes of these users, by name or uid"),
        ("-p", "--pid", _positive, "PID", "only these processes"),
    ):
        group.add_argument(short, long, type=_list_of(kind), action="extend", metavar=metavar, help=text)


def _checked(parse_value: Callable[[str], T]) -> Callable[[str], T]:
    """argparse would put words of its own in place of the message."""

    def convert(text: str) -> T:
        try:
            return parse_value(text)
        except UsageError as error:
            raise argparse.ArgumentTypeError(error) from None

    return convert


def _wait(text: str) -> float:
    try:
        return parse_seconds(text)
    except UsageError as error:
        raise UsageError(f"{error}; if it is the command, put -- before it") from None


def _seconds(text: str) -> float:
    seconds = _checked(parse_seconds)(text)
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
