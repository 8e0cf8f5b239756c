"""gputop's Python API. Each name is imported on first use, so that `import gputop` costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gputop.api import snapshot
    from gputop.errors import GputopError
    from gputop.model import Finding, Gpu, MigDevice, Process, Snapshot

__version__ = "0.1.0"
__all__ = ["Finding", "Gpu", "GputopError", "MigDevice", "Process", "Snapshot", "snapshot"]

_HOMES = {"snapshot": "api", "GputopError": "errors"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gputop' has no attribute {name!r}")
    return getattr(import_module(f"gputop.{_HOMES.get(name, 'model')}"), name)
