"""Options that contradict each other are refused. One that only has nothing to do is named, and the command goes on."""

import os
from argparse import Namespace
from collections.abc import Collection, Iterator

from gputop.base.terminal import is_capable_terminal

SOURCES = ("demo", "replay", "at", "host", "prometheus")
SOURCES_OF = {
    "why": ("demo", "replay", "at", "host"),
    "watch": ("demo", "replay", "host"),
    "record": ("replay",),
    "jobs": ("demo",),
    "usage": ("demo",),
    "pick": ("demo", "host"),
    "serve": ("demo",),
    "run": (),
    "completion": (),
}


def sources_of(options: Namespace) -> list[str]:
    return [name for name in SOURCES if getattr(options, name)]


def opens_dashboard(options: Namespace) -> bool:
    prints = options.command or options.once or options.json or options.compact
    return not prints and os.isatty(0) and os.isatty(1) and is_capable_terminal()


def contradiction(options: Namespace) -> str | None:
    sources = sources_of(options)
    if len(sources) > 1:
        return f"--{sources[0]} and --{sources[1]} cannot be used together"
    if sources and sources[0] not in SOURCES_OF.get(options.command, SOURCES):
        return f"{options.command} does not take --{sources[0]}"
    if options.count and (options.once or not options.json):
        return "--count goes only with a stream of --json"
    if options.json and (options.csv or options.compact):
        return f"--json and --{'csv' if options.csv else 'compact'} cannot be used together"
    if options.since is not None and options.until is not None and options.since > options.until:
        return "--since is later than --until"
    if options.command == "record" and options.stop + options.detach + bool(options.replay) > 1:
        return "record takes only one of --detach, --stop and --replay"
    if options.command in ("pick", "run") and (options.id or options.user or options.pid):
        return f"{options.command} takes no filter; CUDA_VISIBLE_DEVICES limits its choice"
    if options.command == "run" and not options.program:
        return "run needs a command, as in: gputop run -- python train.py"
    return None


def idle_options(options: Namespace) -> list[str]:
    """A sentence for each option that was given and changes nothing."""
    occasions = dict(_occasions(options))
    return [
        f"--{name.replace('_', '-')} has no effect {occasions[name]}" for name in options.given if name in occasions
    ]


def _occasions(options: Namespace) -> Iterator[tuple[str, str]]:
    def each(names: Collection[str], occasion: str) -> Iterator[tuple[str, str]]:
        return ((name, occasion) for name in names)

    source = next(iter(sources_of(options)), None)
    if options.command:
        yield from each(set(options.given) - options.taken, f"on {options.command}")
    elif not opens_dashboard(options):
        yield "read_only", "outside the dashboard"
        if options.once or not options.json:
            yield "interval", "on a single snapshot"
        if options.json:
            yield "ascii", "with --json, which is ASCII already"
        if options.json or options.compact:
            yield "group", f"with --{'json' if options.json else 'compact'}"
    if source in ("replay", "at"):
        yield "interval", "on snapshots that are recorded already"
    if source not in (None, "at") and options.command != "record":
        yield "store", f"with --{source}"
    if options.command == "record" and options.stop:
        yield from each(("interval", "shared"), "with --stop")
    if options.command in ("jobs", "doctor", "why", "watch") and options.process:
        yield "pid", "beside the argument PID"
