"""Keeps a library from loading a module that it imports and hardly uses. Together, those are a sixth of a snapshot."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

# A library, the module that it can do without, and all that it takes from there. gputop has no translations.
SPARED = (
    ("argparse", "gettext", SimpleNamespace(gettext=str, ngettext=lambda one, many, n: one if n == 1 else many)),
    ("uuid", "platform", SimpleNamespace(system=lambda: os.uname().sysname)),  # msgspec brings uuid
    ("msgspec", "typing_extensions", None),  # which would bring `inspect`
)


def import_libraries() -> None:
    """Imports the libraries that every command needs."""
    for library, spared, stand_in in SPARED:
        with left_out(spared, stand_in):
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
