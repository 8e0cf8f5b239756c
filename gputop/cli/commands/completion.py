"""`gputop completion`: a shell's script. It is static, so that pressing Tab starts no Python."""

import shtab

from gputop.cli.options import SharedOptions, option
from gputop.cli.parser import COMMANDS, add_options, main_parser
from gputop.cli.result import Plain
from gputop.config import Config

PATHS = {"replay": shtab.FILE, "store": shtab.DIRECTORY, "program": shtab.FILE, "log": shtab.FILE}


class Options(SharedOptions, frozen=True):
    shell: str = option(choices=("bash", "zsh", "fish"), help="the shell")


def run(options: Options, config: Config) -> Plain:
    parser = main_parser()
    subparsers = parser.add_subparsers(metavar="COMMAND", prog="gputop")
    commands = {name: subparsers.add_parser(name, help=summary) for name, summary in COMMANDS.items()}
    for name, command in commands.items():
        add_options(command, name)
    for action in (action for each in (parser, *commands.values()) for action in each._actions):
        if action.dest in PATHS:
            vars(action)["complete"] = PATHS[action.dest]
    return Plain(shtab.complete(parser, options.shell))
