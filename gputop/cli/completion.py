"""`gputop completion`. The script is static, so that pressing Tab starts no Python and no start pays for it."""

from argparse import Namespace

import shtab

from gputop.cli import status
from gputop.cli.arguments import COMMANDS, build_parser
from gputop.config import Config

PATHS = {"replay": shtab.FILE, "store": shtab.DIRECTORY, "program": shtab.FILE}


def run(options: Namespace, config: Config) -> int:
    parser, commands = build_parser(COMMANDS)
    for action in (action for each in (parser, *commands.values()) for action in each._actions):
        if action.dest in PATHS:
            vars(action)["complete"] = PATHS[action.dest]
    print(shtab.complete(parser, options.shell), flush=True)
    return status.OK
