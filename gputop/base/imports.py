"""Keeps a library from loading a module that it imports and hardly uses. Together, those are a sixth of a snapshot."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

LIBRARIES = ("argparse", "msgspec")
# The modules that those can do without, each with all that they take from there.
SPARED = {
    "gettext": SimpleNamespace(gettext=str, ngettext=lambda one, many, n: one if n == 1 else many),  # no translations
    "platform": SimpleNamespace(system=lambda: os.uname().sysname),  # for uuid, which msgspec brings
    "textwrap": SimpleNamespace(),  # for msgspec's JSON schemas, which no command makes
    "typing_extensions": None,  # which would bring `inspect`
}


def import_libraries() -> None:
    """Imports the libraries that every command needs."""
    with ExitStack() as stack:
        for spared, stand_in in SPARED.items():
            stack.enter_context(left_out(spared, stand_in))
        for library in LIBRARIES:
            import_module(library)


@contextmanager
def left_out(name: str, stand_in: Any) -> Iterator[None]:
    """Within the block, an import of the module gives `stand_in`, or fails for None, unless it is loaded already.

    It is only for gputop's own commands. In someone else's program, another thread might want the real one meanwhile.
    """
    is_replaced = sys.modules.setdefault(name, stand_in) is stand_in
    try:
        yield
    finally:
        if is_replaced:
            del sys.modules[name]
