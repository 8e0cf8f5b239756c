"""The command line."""

import argparse
import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NoReturn

from gputop import __version__
from gputop.base.choices import GROUPINGS
from gputop.base.errors import UsageError
from gputop.cli import values
from gputop.cli.combinations import SOURCES, SOURCES_OF, contradiction, sources_of

QUESTIONS = """\
gputop shows NVIDIA GPUs and their jobs, and says why.

  What is going on?              gputop       (the dashboard; try --demo)
  Who is on which GPU?           gputop -c    (--host for a whole lab)
  What is wrong?                 gputop doctor
  Why is my job on the CPU?      gputop doctor PID
  Why is my job slow?            gputop why PID
  Which GPU can I have?          gputop run --wait -- COMMAND
  Will it tell me when it ends?  gputop watch PID
  What happened last night?      gputop jobs  (after gputop record --detach)
  Who used the GPUs?             gputop usage

usage: gputop [options] [COMMAND ...]"""
DEFAULTS = {
    **dict.fromkeys(("once", "compact", "json", "csv", "demo", "report"), False),
    **dict.fromkeys(("count", "interval", "ascii", "read_only", "group", "replay", "prometheus")),
    **dict.fromkeys(("at", "store", "notify", "since", "until")),
    **dict.fromkeys(("id", "user", "pid", "host"), ()),
    "timeout": 5,
}


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        """argparse makes one for each option, and would import shutil to ask for the terminal's width."""
        super().__init__(prog, width=80, max_help_position=26)


class Parser(argparse.ArgumentParser):
    """It sets no defaults, so that a command does not undo the options that stand before it."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, formatter_class=_Formatter, **settings)

    def error(self, message: str) -> NoReturn:
        message = re.sub(r"://\S+", "://***", message)  # a webhook's URL is a secret
        raise UsageError(f"{message} (see {self.prog} --help)")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """`given` has the names of the options that were typed, and `taken` of those that the command has."""
    arguments, program = _split_off_program(arguments)
    parser, commands = build_parser(arguments)
    parsed = vars(parser.parse_args(arguments))
    options = argparse.Namespace(**DEFAULTS | parsed)
    options.given = [name for name, value in parsed.items() if name != "command" and value not in (None, False)]
    options.taken = {action.dest for action in commands[options.command]._actions} if options.command else set()
    if options.command == "run":
        options.program = options.program + program if options.program else program[1:]
    if options.command == "watch" and not options.process and (options.notify or "").isdecimal():
        options.process, options.notify = values.positive(options.notify), ""  # as in `watch --notify 4370`
    if problem := contradiction(options):
        parser.error(problem)
    return options


def build_parser(words: Collection[str]) -> tuple[Parser, dict[str, Parser]]:
    """With its commands' parsers, as far as a line of these `words` needs them: each costs time."""
    parser = Parser(
        prog="gputop",
        usage=argparse.SUPPRESS,
        description=QUESTIONS,
        epilog="nvidia-smi's -L, -q, --query-*, dmon, pmon and topo work too: see gputop-smi -h.",
    )
    parser.add_argument("--version", action="version", version=f"gputop {__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", prog="gputop")
    may_name_a_command = any(not word.startswith("-") or word in ("-h", "--help") for word in words)
    commands = {}
    for name, (summary, add_options) in COMMANDS.items() if may_name_a_command else ():
        commands[name] = subparsers.add_parser(name, help=summary, description=summary)
        if name in words:
            add_options(commands[name])
    _add_show(parser)
    return parser, commands


def is_for_smi(arguments: Sequence[str]) -> bool:
    """Whether this is a command line of nvidia-smi's."""
    for position, word in enumerate(arguments):
        if word in COMMANDS or word == "--":
            break
        is_subcommand = position == 0 and word in ("dmon", "pmon", "topo", "nvlink", "mig", "conf-compute")
        if is_subcommand or word in ("-L", "--list-gpus", "-q") or word.startswith(("--query", "--help-query")):
            return True
    return False


def is_this_machine(options: argparse.Namespace) -> bool:
    return not sources_of(options)


def needs_the_driver(options: argparse.Namespace) -> bool:
    """Whether this very process will ask it. One that forks first must not have started it."""
    leaves_it_to_a_child = options.report or (options.command == "run" and options.notify is not None)
    only_tends_the_store = options.command in ("jobs", "usage", "completion") or (
        options.command == "record" and (options.stop or options.detach)
    )
    return is_this_machine(options) and not leaves_it_to_a_child and not only_tends_the_store


def _split_off_program(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """What follows `run ... --` is none of ours, and argparse would drop a second `--` from it."""
    if "--" not in arguments or "run" not in arguments[: (end := arguments.index("--"))]:
        return list(arguments), []
    return list(arguments[:end]), list(arguments[end:])


def _add_show(parser: Parser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("-1", "--once", action="store_true", help="print one snapshot and exit")
    add("-c", "--compact", action="store_true", help="print one line a GPU, with who is on it, and exit")
    add("--json", action="store_true", help="print JSON: one document a line, each interval")
    add("--count", type=values.positive, metavar="N", help="with --json, stop after N snapshots")
    add("-d", "--interval", type=values.seconds, metavar="SECONDS", help="time between snapshots (1)")
    add("--group", choices=GROUPINGS, help="how processes are grouped")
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
    _add_wait(parser, "wait until it can print, for so long at most")
    _add_source(parser, SOURCES_OF["pick"])


def _add_run(parser: Parser) -> None:
    parser.usage = "gputop run [-n N] [--free SIZE] [--wait[=TIME]] [options] -- COMMAND ..."
    _add_request(parser)
    add = parser.add_argument
    _add_wait(parser, "queue, for so long at most")
    add("--index", action="store_true", default=False, help="give the command indices, not UUIDs")
    add("--quiet", action="store_true", default=False, help="say nothing while it waits")
    add("--report", action="store_true", help="print the job's report on standard error when it ends")
    _add_notify(parser, "a message when it ends")
    _add_timeout(add)
    add("program", nargs=argparse.REMAINDER, default=[], metavar="COMMAND", help="what gputop becomes")


def _add_wait(parser: Parser, meaning: str) -> None:
    parser.add_argument("--wait", nargs="?", type=values.wait, const=math.inf, default=0, metavar="TIME", help=meaning)


def _add_notify(parser: Parser, what: str) -> None:
    meaning = f"POST {what} there; without URL, to $GPUTOP_NOTIFY_URL or [notify] url"
    parser.add_argument("--notify", nargs="?", const="", metavar="URL", help=meaning)


def _add_store(add: Callable[..., object]) -> None:
    add("--store", type=values.filled, metavar="DIR", help="where history is kept (~/.local/state/gputop)")


def _add_record(parser: Parser) -> None:
    add = parser.add_argument
    add("-d", "--interval", type=values.seconds, metavar="SECONDS", help="time between snapshots (10)")
    add("--detach", action="store_true", default=False, help="leave it running in the background")
    add("--stop", action="store_true", default=False, help="end the recorder that runs")
    add("--shared", action="store_true", default=False, help="keep only what any user can see, and let all read it")
    add("--replay", type=values.filled, metavar="FILE", help="take this recording in, and exit")
    _add_store(add)
    _add_timeout(add)


def _add_past(parser: Parser, usual: str) -> None:
    add = parser.add_argument
    add("--since", type=values.moment, metavar="MOMENT", help=f"as 90m, 7d, 03:10 or 2026-12-24 ({usual})")
    add("--until", type=values.moment, metavar="MOMENT", help="(now)")
    add("--json", action="store_true", help="print one JSON array")
    add("--csv", action="store_true", help="print CSV")
    add("--ascii", action="store_true", help="write ASCII only")
    add("--demo", action="store_true", help="a simulated machine, which needs no store")
    _add_store(add)
    _add_timeout(add)
    _add_filters(parser)


def _add_jobs(parser: Parser) -> None:
    _add_process(parser, "this job's report")
    _add_past(parser, "7d")


def _add_usage(parser: Parser) -> None:
    parser.add_argument("--by", choices=("user", "gpu", "day"), default="user", help="what a row is (user)")
    _add_past(parser, "30d")


def _add_watch(parser: Parser) -> None:
    _add_process(parser, "end when this job does, with its report")
    add = parser.add_argument
    add("--json", action="store_true", help="print each event as JSON")
    _add_notify(parser, "each event")
    add("--exec", type=values.filled, default=None, metavar="COMMAND", help="run it with each event on standard input")
    add("-d", "--interval", type=values.seconds, metavar="SECONDS", help="time between snapshots (1)")
    add("--ascii", action="store_true", help="write ASCII only")
    _add_source(parser, SOURCES_OF["watch"])
    _add_filters(parser)


def _add_serve(parser: Parser) -> None:
    add = parser.add_argument
    add("--listen", type=values.address, default="127.0.0.1:9847", metavar="ADDRESS:PORT", help="(%(default)s)")
    add("-d", "--interval", type=values.seconds, metavar="SECONDS", help="time between snapshots (1)")
    _add_source(parser, SOURCES_OF["serve"])
    _add_filters(parser)


def _add_completion(parser: Parser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell")


COMMANDS = {
    "why": ("what limits a job's speed, how much faster it could go, and what to change", _add_why),
    "doctor": ("every finding in full; status 3 if there is a warning or worse", _add_doctor),
    "run": ("claim free GPUs and run a command on them", _add_run),
    "pick": ("print free GPUs, and hold nothing; status 75 if there are too few", _add_pick),
    "watch": ("tell me when a job ends, hangs or nearly fills its GPU", _add_watch),
    "record": ("keep this machine's history", _add_record),
    "jobs": ("past and running jobs, or one job's report", _add_jobs),
    "usage": ("GPU-hours held, worked and idle", _add_usage),
    "serve": ("export metrics for Prometheus", _add_serve),
    "completion": ("print the script that completes gputop in a shell", _add_completion),
}


def _add_source(parser: Parser, names: Sequence[str] = SOURCES) -> None:
    add = parser.add_argument_group("source (this machine, unless told otherwise)").add_argument
    settings: dict[str, dict[str, Any]] = {
        "demo": {"action": "store_true", "help": "a simulated machine, which needs no driver"},
        "replay": {"type": values.filled, "metavar": "FILE", "help": "a recording of --json, or of nvidia-smi -q -x"},
        "at": {
            "type": values.moment,
            "metavar": "MOMENT",
            "help": "the past, from the store: 90m, 03:10 or 2026-12-24T22:00",
        },
        "host": {
            "action": "append",
            "metavar": "A,B",
            "help": "other hosts, through ssh: a,b or gpu[01-08] or @list",
        },
        "prometheus": {
            "type": values.filled,
            "metavar": "URL",
            "help": "a cluster, from gputop's or dcgm-exporter's metrics",
        },
    }
    for name in names:
        add(f"--{name}", **settings[name])
    _add_store(add)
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
