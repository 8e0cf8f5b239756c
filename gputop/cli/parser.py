"""Finds the command that a command line names, and parses its options."""

import argparse
import re
from collections.abc import Collection, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from gputop import __version__
from gputop.base.errors import UsageError
from gputop.cli.options import HEADINGS, SharedOptions

# Each has a file of its name in `commands/`, which is imported only if the command is used.
COMMANDS = {
    "why": "what limits a job's speed, or why it ended",
    "doctor": "every finding in full; status 3 if there is a warning or worse",
    "run": "claim free GPUs and run a command on them",
    "pick": "print free GPUs, and hold nothing; status 75 if there are too few",
    "watch": "tell me when a job ends, hangs or nearly fills its GPU",
    "record": "keep this machine's history",
    "jobs": "past and running jobs, or one job's report",
    "usage": "GPU-hours held, worked and idle",
    "serve": "export metrics for Prometheus",
    "completion": "print the script that completes gputop in a shell",
}
DEFAULT_COMMAND = "show"
UNLISTED_COMMANDS = ("answer",)  # run by a gputop on another host, and not by people
SMI_COMMANDS = ("dmon", "pmon", "topo", "nvlink", "mig", "conf-compute")
SMI_OPTIONS = ("-L", "--list-gpus", "-q", "-l", "-lms")

QUESTIONS = """\
gputop shows NVIDIA GPUs and their jobs, and says why.

  What is going on?              gputop       (the dashboard; try --demo)
  Who is on which GPU?           gputop -c    (--host for a whole lab)
  What is wrong?                 gputop doctor
  Why is my job on the CPU?      gputop doctor PID
  Why is my job slow?            gputop why PID
  Why did it die?                gputop why PID, or gputop why --log FILE
  Which GPU can I have?          gputop run --wait -- COMMAND
  Will it tell me when it ends?  gputop watch PID
  What happened last night?      gputop jobs  (after gputop record --detach)
  Who used the GPUs?             gputop usage

usage: gputop [options] [COMMAND ...]"""


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        """Has a fixed width. argparse makes one for each option, and would import shutil to ask the terminal."""
        super().__init__(prog, width=80, max_help_position=26)


class Parser(argparse.ArgumentParser):
    """A parser that raises `UsageError`, and leaves the defaults to the classes of options."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, formatter_class=_Formatter, **settings)

    def read(self, arguments: Sequence[str]) -> dict[str, Any]:
        """Returns the options that are given. A mistyped one is the cause, whatever argparse makes of its value."""
        try:
            return vars(self.parse_args(arguments))
        except UsageError:
            known = [flag for flag in self._option_string_actions if flag.startswith("--")]
            flags = (word.partition("=")[0] for word in arguments if word.startswith("--"))
            for flag in (flag for flag in flags if flag not in known):
                if hint := _nearest(flag, known):
                    self.error(f"there is no option {flag}{hint}")
            raise

    def error(self, message: str) -> NoReturn:
        message = re.sub(r"://\S+", "://***", message)  # a webhook's URL is a secret
        raise UsageError(f"{message} (see {self.prog} --help)")


def _nearest(word: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    nearest = [each for each in known if len(word) > 2 and each.startswith(word)] or get_close_matches(
        word.lower()[:40], known, n=1, cutoff=0.7
    )
    return f": did you mean {nearest[0]}?" if nearest else ""


def command_named(name: str) -> ModuleType:
    return import_module(f"gputop.cli.commands.{name}")


def parse(arguments: Sequence[str]) -> tuple[ModuleType, SharedOptions]:
    """The command's module and its options. Those may stand before the command's name too."""
    if arguments and arguments[0] == "help":
        return parse([*arguments[1:2], "--help"])
    if arguments and arguments[0] in (*COMMANDS, *UNLISTED_COMMANDS):
        return _parse_command(arguments[0], arguments[1:], {})
    parser = main_parser()
    parser.add_argument("rest", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    given = parser.read(arguments)
    if not (rest := given.pop("rest", [])):
        return _with_options(DEFAULT_COMMAND, given, parser)
    if rest[0] not in COMMANDS:
        parser.error(f"there is no command {rest[0]!r}{_nearest(rest[0], COMMANDS)}")
    return _parse_command(rest[0], rest[1:], given)


def _parse_command(name: str, arguments: Sequence[str], earlier: dict[str, Any]) -> tuple[ModuleType, SharedOptions]:
    """Parses what follows a command's name. `earlier` has the options that stood before it."""
    parser = Parser(prog=f"gputop {name}", description=COMMANDS.get(name))
    taken = add_options(parser, name)
    if foreign := [key for key in earlier if key not in taken]:
        parser.error(f"{name} has no option --{foreign[0].replace('_', '-')}")
    if "--" not in arguments or "program" not in taken:
        return _with_options(name, earlier | parser.read(arguments), parser)
    # What follows `--` is none of ours, and argparse would drop a second `--` from it.
    end = arguments.index("--")
    given = earlier | parser.read(arguments[:end])
    given["program"] = [*given["program"], *arguments[end:]] if given["program"] else arguments[end + 1 :]
    return _with_options(name, given, parser)


def _with_options(name: str, given: dict[str, Any], parser: Parser) -> tuple[ModuleType, SharedOptions]:
    command = command_named(name)
    try:
        return command, command.Options(**given)
    except UsageError as contradiction:
        parser.error(str(contradiction))


def main_parser() -> Parser:
    """The parser of `gputop` with no command."""
    commands = "".join(f"\n  {name:<12}{summary}" for name, summary in COMMANDS.items())
    parser = Parser(
        prog="gputop",
        usage=argparse.SUPPRESS,
        description=f"{QUESTIONS}\n\ncommands:{commands}",
        epilog="nvidia-smi's -L, -l, -q, --query-*, dmon and topo work too: see gputop-smi -h.",
    )
    parser.add_argument("--version", action="version", version=f"gputop {__version__}")
    add_options(parser, DEFAULT_COMMAND)
    return parser


def add_options(parser: Parser, name: str) -> list[str]:
    """Adds the options that a command declares and the shared ones that it takes, and returns their names."""
    options: type[SharedOptions] = command_named(name).Options
    shared = SharedOptions.DECLARED
    own = [key for key, option in options.DECLARED.items() if option is not shared.get(key)]
    taken = [*sorted(own, key=lambda key: key in shared), *options.TAKES, "timeout"]
    groups = {heading: parser.add_argument_group(heading) for heading in HEADINGS}
    parser.usage = options.USAGE or parser.usage
    for key in taken:
        option = options.DECLARED[key]
        group = next((groups[heading] for heading in HEADINGS if key in HEADINGS[heading] and key not in own), parser)
        if option.flags:
            group.add_argument(*option.flags, dest=key, **option.settings)
        else:
            group.add_argument(key, default=option.default, **option.settings)
    return taken


def is_for_smi(arguments: Sequence[str]) -> bool:
    """Whether this is a command line of nvidia-smi's."""
    for position, word in enumerate(arguments):
        if word in COMMANDS or word == "--":
            break
        is_subcommand = position == 0 and word in SMI_COMMANDS
        if is_subcommand or word in SMI_OPTIONS or word.startswith(("--query", "--help-query", "--loop")):
            return True
    return False
