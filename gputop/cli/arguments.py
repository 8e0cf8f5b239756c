"""The command line."""

import argparse
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from gputop import __version__
from gputop.base.choices import GROUPINGS
from gputop.base.errors import UsageError
from gputop.cli import values

SOURCES = ("demo", "replay", "host", "prometheus")
SOURCES_OF = {"why": ("demo", "replay", "host"), "pick": ("demo", "host"), "serve": ("demo",), "run": ()}
DEFAULTS = {
    **dict.fromkeys(("once", "json", "demo"), False),
    **dict.fromkeys(("count", "interval", "ascii", "read_only", "group", "replay", "prometheus")),
    **dict.fromkeys(("id", "user", "pid", "host"), ()),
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
    if options.command == "run":
        options.program = options.program + program if options.program else program[1:]
    if problem := _contradiction(options):
        parser.error(problem)
    return options


def _contradiction(options: argparse.Namespace) -> str | None:
    sources = [name for name in SOURCES if getattr(options, name)]
    if len(sources) > 1:
        return f"--{sources[0]} and --{sources[1]} cannot be used together"
    if sources and sources[0] not in SOURCES_OF.get(options.command, SOURCES):
        return f"{options.command} does not take --{sources[0]}"
    if options.count and (options.once or not options.json):
        return "--count goes with --json, and not with --once"
    if options.command in ("pick", "run") and (options.id or options.user or options.pid):
        return f"{options.command} takes no filter; CUDA_VISIBLE_DEVICES limits its choice"
    if options.command == "run" and not options.program:
        return "run needs a command, as in: gputop run -- python train.py"
    return None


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
    return not any(getattr(options, name) for name in SOURCES)


def _split_off_program(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """What follows `run ... --` is none of ours, and argparse would drop a second `--` from it."""
    if "--" not in arguments or "run" not in arguments[: (end := arguments.index("--"))]:
        return list(arguments), []
    return list(arguments[:end]), list(arguments[end:])


def _add_show(parser: Parser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("-1", "--once", action="store_true", help="print one snapshot and exit")
    add("--json", action="store_true", help="print JSON: one document a line, each interval")
    add("--count", type=values.positive, metavar="N", help="with --json, stop after N snapshots")
    add("-d", "--interval", type=values.seconds, metavar="SECONDS", help="time between snapshots (1)")
    add("--group", choices=GROUPINGS, help="how the dashboard groups processes at first")
    add("--ascii", action=argparse.BooleanOptionalAction, help="draw with ASCII only")
    add("--read-only", action=argparse.BooleanOptionalAction, help="never send a signal from the dashboard")
    _add_source(parser)
    _add_filters(parser)


def _add_process(parser: Parser, question: str) -> None:
    parser.add_argument("process", nargs="?", type=values.positive, default=None, metavar="PID", help=question)


def _add_doctor(parser: Parser) -> None:
    _add_process(parser, "is it on a GPU, and if not, why not?")
    parser.add_argument("--json", action="store_true", help="print the snapshot")
    parser.add_argument("--ascii", action="store_true", help="write ASCII only")
    _add_source(parser)
    _add_filters(parser)


def _add_why(parser: Parser) -> None:
    _add_process(parser, "a job's rank, worker or launcher; without it, every job")
    add = parser.add_argument
    add("--seconds", type=values.window, default=8, metavar="N", help="how long to watch, or to look back (8)")
    add("--json", action="store_true", help="print the verdicts as JSON")
    add("--ascii", action="store_true", help="write ASCII only")
    _add_source(parser, SOURCES_OF["why"])
    _add_filters(parser)


def _add_request(parser: Parser) -> None:
    add = parser.add_argument
    add("-n", dest="gpus", type=values.positive, default=1, metavar="N", help="how many GPUs (1)")
    add("--free", type=values.size, default=None, metavar="SIZE", help="share GPUs that have so much free")


def _add_pick(parser: Parser) -> None:
    _add_request(parser)
    parser.add_argument("--index", action="store_true", default=False, help="print NVML's indices, not UUIDs")
    _add_source(parser, SOURCES_OF["pick"])


def _add_run(parser: Parser) -> None:
    parser.usage = "gputop run [-n N] [--free SIZE] [--wait[=TIME]] -- COMMAND ..."
    _add_request(parser)
    add = parser.add_argument
    add(
        "--wait",
        nargs="?",
        type=values.wait,
        const=math.inf,
        default=0,
        metavar="TIME",
        help="queue, for so long at most",
    )
    _add_timeout(add)
    add("program", nargs=argparse.REMAINDER, default=[], metavar="COMMAND", help="what gputop becomes")


def _add_serve(parser: Parser) -> None:
    add = parser.add_argument
    add("--listen", type=values.address, default="127.0.0.1:9847", metavar="ADDRESS:PORT", help="(%(default)s)")
    add("-d", "--interval", type=values.seconds, metavar="SECONDS", help="time between snapshots (1)")
    _add_source(parser, SOURCES_OF["serve"])
    _add_filters(parser)


COMMANDS = {
    "why": ("what limits a job's speed, how much faster it could go, and what to change", _add_why),
    "doctor": ("every finding in full; status 3 if there is a warning or worse", _add_doctor),
    "run": ("claim free GPUs and run a command on them", _add_run),
    "pick": ("print free GPUs, and hold nothing; status 75 if there are too few", _add_pick),
    "serve": ("export metrics for Prometheus", _add_serve),
}


def _add_source(parser: Parser, names: Sequence[str] = SOURCES) -> None:
    add = parser.add_argument_group("source (this machine, unless told otherwise)").add_argument
    settings: dict[str, dict[str, Any]] = {
        "demo": {"action": "store_true", "help": "a simulated machine, which needs no driver"},
        "replay": {"type": values.filled, "metavar": "FILE", "help": "a recording of --json, or of nvidia-smi -q -x"},
        "host": {
            "type": values.list_of(values.host),
            "action": "extend",
            "metavar": "A,B",
            "help": "other hosts, through ssh",
        },
        "prometheus": {
            "type": values.filled,
            "metavar": "URL",
            "help": "a cluster, from gputop's or dcgm-exporter's metrics",
        },
    }
    for name in names:
        add(f"--{name}", **settings[name])
    _add_timeout(add)


def _add_timeout(add: Callable[..., object]) -> None:
    add("--timeout", type=values.seconds, metavar="SECONDS", help="how long a GPU or host may stay silent (5)")


def _add_filters(parser: Parser) -> None:
    group = parser.add_argument_group("filters (each takes a list with commas)")
    for short, long, kind, metavar, text in (
        ("-i", "--id", str, "GPU", "only these GPUs, by index or UUID"),
        ("-u", "--user", str, "USER", "only the processes of these users, by name or uid"),
        ("-p", "--pid", values.positive, "PID", "only these processes"),
    ):
        group.add_argument(short, long, type=values.list_of(kind), action="extend", metavar=metavar, help=text)
