"""Keeps a library from loading a module that it imports and does not use. Two such are an eighth of a snapshot."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def left_out(name: str, stand_in: Any = None) -> Iterator[None]:
    """Within the block, an import of the module gives `stand_in`, or fails without one, unless it is loaded already.

    It is only for gputop's own commands. In someone else's program, another thread might want the real one meanwhile.
    """
    is_replaced = sys.modules.setdefault(name, stand_in) is stand_in
    try:
        yield
    finally:
        if is_replaced:
            del sys.modules[name]
