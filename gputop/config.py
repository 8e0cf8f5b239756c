"""Reads the optional configuration file. A mistake in it gets one line that names the key."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, ValidationError, convert
from msgspec.structs import replace

from gputop.base.choices import GROUPINGS
from gputop.base.errors import UsageError
from gputop.base.paths import expanded_path, xdg_folder
from gputop.base.text import clip
from gputop.base.units import LONGEST_SECONDS, MIB, SHORTEST_INTERVAL, parse_size
from gputop.findings.rule import RuleSettings

LARGEST_FILE = MIB
MOST_NESTING = 32  # a key with thousands of dots takes the parser minutes
# TOML's four kinds of string, and its comments. Each matches even if it is not closed, so none is searched twice.
STRING_OR_COMMENT = (
    r'''"""(?:[^"\\]+|\\[\s\S]|"(?!""))*"{0,5}|"(?:[^"\\\n]+|\\.)*"?|'''
    r"""'''(?:[^']+|'(?!''))*'{0,5}|'[^'\n]*'?|#.*"""
)
URL_ONWARD = r"(?i)(://|\burl\W).*"
ALWAYS_SHOWN = (
    "driver-missing",
    "driver-not-loaded",
    "driver-mismatch",
    "driver-error",
    "no-gpus",
    "source-unreadable",
)


class Config(Struct, frozen=True):
    """The user's settings. The dashboard's have the names of their flags, and None leaves a choice to the store."""

    rules: RuleSettings = RuleSettings()
    interval: float = 1
    group: str = "none"
    ascii: bool = False
    read_only: bool = False
    logs: bool = True
    store_path: str | None = None
    keep_days: float | None = None
    max_size: int | None = None
    notify_url: str | None = None
    notify_format: str = "json"
    hosts: Mapping[str, Sequence[str]] = MappingProxyType({})


class Key(Struct, frozen=True):
    """What a key of the file takes: as a type for msgspec, and in words for a message."""

    type: Any
    description: str
    parse: Callable[[Any], Any] = lambda value: value


def _seconds(least: float) -> Key:
    description = f"a number of seconds from {least} to {LONGEST_SECONDS}"
    return Key(Annotated[float, Meta(ge=least, le=LONGEST_SECONDS)], description)


def _one_of(*words: str) -> Key:
    return Key(Literal[words], f"one of {', '.join(words)}")


def _store_path(text: str) -> str | None:
    """Starts a relative path at the home folder, so that it names the same store wherever gputop is run."""
    return os.path.join(os.path.expanduser("~"), expanded_path(text)) if text else None


TABLE = Key(dict, "a table, written [{name}]")
TEXT = Key(Annotated[str, Meta(pattern=r"^[^\0]*$")], "text in quotes")
SWITCH = Key(bool, "true or false")
HOSTS = Key(
    str | list[str],
    'a list of names in quotes, such as ["gpu[01-04]", "big"]',
    lambda hosts: [hosts] if isinstance(hosts, str) else hosts,
)
# The name in the file, the field of `Config` that it sets, and what it takes.
SETTINGS = (
    ("dashboard.interval", "interval", _seconds(SHORTEST_INTERVAL)),
    ("dashboard.group", "group", _one_of(*GROUPINGS)),
    ("dashboard.ascii", "ascii", SWITCH),
    ("dashboard.read_only", "read_only", SWITCH),
    ("logs.enabled", "logs", SWITCH),
    ("store.path", "store_path", replace(TEXT, parse=_store_path)),
    ("store.keep_days", "keep_days", Key(Annotated[float, Meta(gt=0, lt=1e6)], "a number of days above 0")),
    ("store.max_size", "max_size", Key(str, 'a size with its unit, such as "2GiB"', parse_size)),
    ("notify.url", "notify_url", TEXT),
    ("notify.format", "notify_format", _one_of("json", "text")),
)


def load_config() -> Config:
    named = os.environ.get("GPUTOP_CONFIG")
    path = os.path.expanduser(
        named or os.path.join(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "gputop", "config.toml")
    )
    if not named and not os.path.exists(path):
        return Config()
    try:
        with open(path, "rb") as file:
            return parse_config(file.read(LARGEST_FILE + 1))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def parse_config(content: bytes) -> Config:
    from gputop.findings.diagnosis import RULES  # with no file, the rules are loaded while the driver starts

    switches = {name: f"findings.{name}.enabled" for name in (*RULES, *ALWAYS_SHOWN)}
    waits = {name: f"findings.{name}.after_seconds" for name in RULES if RULES[name].after_seconds}
    keys = dict.fromkeys(("dashboard", "logs", "store", "notify", "hosts", "findings"), TABLE)
    keys |= {name: key for name, _, key in SETTINGS} | {f"findings.{name}": TABLE for name in switches}
    keys |= dict.fromkeys(switches.values(), SWITCH) | dict.fromkeys(waits.values(), _seconds(0))
    given = dict(_checked(_toml(content), "", keys))
    return Config(
        rules=RuleSettings(
            disabled=frozenset(finding for finding, name in switches.items() if given.get(name) is False),
            after_seconds={finding: given[name] for finding, name in waits.items() if name in given},
        ),
        hosts={name.removeprefix("hosts."): hosts for name, hosts in given.items() if name.startswith("hosts.")},
        **{field: given[name] for name, field, _ in SETTINGS if name in given},
    )


def _toml(content: bytes) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    if len(content) > LARGEST_FILE:
        raise UsageError("the file is larger than 1 MiB")
    lines = re.split(r"\r\n?|\n", content.decode(json.detect_encoding(content), errors="replace"))
    text = "\n".join(lines)
    if any(line.count(".") > MOST_NESTING for line in re.sub(STRING_OR_COMMENT, "", text).split("\n")):
        raise UsageError(f"a key is nested more than {MOST_NESTING} deep")
    try:
        settings: dict[str, Any] = tomllib.loads(text)
    except RecursionError:
        raise UsageError("a value is nested too deeply") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = f": {_quoted(lines[int(place[1]) - 1].strip(), 60)}" if place else ""
        raise UsageError(f"broken TOML: {error}{line}") from None
    return settings


def _checked(table: Mapping[str, Any], prefix: str, keys: Mapping[str, Key]) -> Iterator[tuple[str, Any]]:
    """Yields each value with its dotted name. They are checked one by one, so that a message can name the key."""
    for word, value in table.items():
        name = prefix + _quoted(word, 60)
        if (key := HOSTS if prefix == "hosts." else keys.get(name)) is None:
            raise UsageError(f"unknown key {name}; the nearest valid one is {_nearest(name, keys)}")
        try:
            convert(value, key.type)
            parsed = key.parse(value)
        except ValidationError:
            raise UsageError(f"{name} must be {key.description.format(name=name)}, not {_shown(value)}") from None
        except UsageError as error:
            raise UsageError(f"{name}: {_quoted(str(error), 200)}") from None
        if key is TABLE:
            yield from _checked(value, f"{name}.", keys)
        else:
            yield prefix + word, parsed


def _quoted(text: str, cells: int) -> str:
    """Shortens text of the file for a message, and masks any URL: that of a webhook is a secret."""
    return clip(re.sub(URL_ONWARD, r"\1***", text[:1000]), cells)


def _shown(value: object) -> str:
    return _quoted(repr(value), 40) if isinstance(value, (str, float)) else f"this {type(value).__name__}"


def _nearest(name: str, keys: Mapping[str, Key]) -> str:
    """Looks in all tables, since the right key in the wrong table is as common as a misspelling."""
    from difflib import SequenceMatcher

    def likeness(valid: str) -> float:
        typed, meant = (key.rpartition(".")[2].lower() for key in (name, valid))
        return 2 * SequenceMatcher(None, typed, meant).ratio() + SequenceMatcher(None, name, valid).ratio()

    return max(keys, key=likeness)
