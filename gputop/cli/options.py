"""How options are declared, and those that several commands share."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import Struct, StructMeta

from gputop.base.errors import UsageError
from gputop.cli import values

SOURCES = ("demo", "replay", "at", "host", "job", "prometheus")
FILTERS = ("id", "user", "pid")
HEADINGS = {"source (this machine, unless told otherwise)": SOURCES, "filters (each takes a list with commas)": FILTERS}


class Option(Struct, frozen=True):
    """The declaration of one option. `settings` are those of argparse."""

    flags: tuple[str, ...]
    default: Any
    settings: dict[str, Any]


class _OptionsMeta(StructMeta):
    """Moves the declarations out of a class's body and into its `DECLARED`, and leaves their defaults."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **config: Any) -> Any:
        own = {key: value for key, value in body.items() if isinstance(value, Option)}
        defaults = {key: value.default for key, value in own.items()}
        declared = getattr(bases[0], "DECLARED", {}) | own
        return super().__new__(cls, name, bases, body | defaults | {"DECLARED": declared}, **config)


def option(*flags: str, default: Any = None, **settings: Any) -> Any:
    """Declares a field of a command's options, with argparse's settings. One with no flags is positional."""
    return Option(flags, default, settings)


def switch(*flags: str, help: str) -> Any:
    return option(*flags, default=False, action="store_true", help=help)


def pid_argument(help: str) -> Any:
    return option(nargs="?", type=values.positive, metavar="PID", help=help)


def _filter(short: str, long: str, kind: Any, help: str) -> Any:
    return option(short, long, default=(), type=values.list_of(kind), action="extend", help=help)


class SharedOptions(Struct, metaclass=_OptionsMeta, frozen=True):
    """The base of each command's options. A command takes `--timeout`, its own fields, and those that `TAKES` names."""

    DECLARED: ClassVar[dict[str, Option]]
    TAKES: ClassVar[tuple[str, ...]] = ()
    USAGE: ClassVar[str | None] = None
    """The first line of its help, where argparse's own would mislead."""
    PRINTS: ClassVar[bool] = True
    """Whether it needs standard output."""

    # A declaration reads best on one line.
    # ruff: noqa: E501
    # fmt: off
    json: bool = switch("--json", help="print JSON")
    csv: bool = switch("--csv", help="print CSV")
    ascii: bool | None = option("--ascii", action="store_true", help="write ASCII only")
    interval: float | None = option("-d", "--interval", type=values.seconds, metavar="SECONDS", help="time between snapshots (1)")
    notify: str | None = option("--notify", nargs="?", const="", metavar="URL", help="POST messages there; without URL, to $GPUTOP_NOTIFY_URL or [notify] url")
    store: Sequence[str] = option("--store", default=(), action="append", type=values.filled, metavar="DIR", help="where history is kept (~/.local/state/gputop)")
    timeout: float = option("--timeout", default=5, type=values.seconds, metavar="SECONDS", help="how long a GPU or host may stay silent (5)")

    demo: bool = switch("--demo", help="a simulated machine, which needs no driver")
    replay: str | None = option("--replay", type=values.filled, metavar="FILE", help="a recording of --json, or of nvidia-smi -q -x")
    at: float | None = option("--at", type=values.moment, metavar="MOMENT", help="the past, from the store: 90m, 03:10 or 2026-12-24T22:00")
    host: Sequence[str] = option("--host", default=(), action="append", metavar="A,B", help="other hosts, through ssh: a,b or gpu[01-08] or @list")
    job: Sequence[str] = option("--job", default=(), type=values.list_of(values.slurm_id), action="extend", metavar="ID", help="your jobs in Slurm, from a login node: 12345,12346_7 or all")
    prometheus: str | None = option("--prometheus", type=values.filled, metavar="URL", help="a cluster, from gputop's or dcgm-exporter's metrics")

    id: Sequence[str] = _filter("-i", "--id", str, "only these GPUs, by index or UUID")
    user: Sequence[str] = _filter("-u", "--user", str, "only the processes of these users, by name or uid")
    pid: Sequence[int] = _filter("-p", "--pid", values.positive, "only these processes")
    # fmt: on

    def __post_init__(self) -> None:
        """Raises `UsageError` for options that contradict each other."""
        self.allow_one_of(*(name for name in SOURCES if name != "at" or not self.host))  # hosts have a past too
        self.allow_one_of("json", "csv")

    def allow_one_of(self, *names: str) -> None:
        if len(given := [name for name in names if getattr(self, name)]) > 1:
            raise UsageError(f"--{given[0]} and --{given[1]} cannot be used together")

    @property
    def is_this_machine(self) -> bool:
        return not any(getattr(self, name) for name in SOURCES)
